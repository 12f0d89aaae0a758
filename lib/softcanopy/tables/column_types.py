"""Columns that have Arrow types, as those of Parquet files and data frames do."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import pyarrow as pa

from softcanopy.core.schema import ColumnRole
from softcanopy.tables import arrow
from softcanopy.tables.arrow import Array
from softcanopy.tables.inference.preview import ColumnPreview
from softcanopy.tables.vectors import get_item_type, measure_vectors

SAMPLE_ROWS = 2000


def is_numeric(data_type: Any) -> bool:
    tests = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal
    return any(test(data_type) for test in tests)


def infer_typed_column(name: str, field: Any, read_values: Callable[[], Array]) -> ColumnPreview:
    """Describe the column of an Arrow field. `read_values` is called only where needed."""

    def read_sample() -> Sequence[str]:
        return [cell for cell in arrow.to_strings(read_values()[:SAMPLE_ROWS]).to_pylist() if cell]

    content = _classify_field(field)
    sample = read_sample if content == ColumnRole.NUMERIC else tuple
    item_type = get_item_type(field.type)
    column = ColumnPreview(
        name,
        content,
        sample=sample,
        storage_type=str(field.type),
        is_single_precision=(item_type or field.type) in (pa.float32(), pa.float16()),
    )
    if item_type is None:
        return column
    measure = cache(lambda: measure_vectors(read_values()[:SAMPLE_ROWS]))
    return replace(column, measure_vectors=measure)


def _classify_field(field: Any) -> ColumnRole:
    # An extension type that is not registered appears as its storage type, with metadata.
    extension = (field.metadata or {}).get(b"ARROW:extension:name", b"").decode()
    data_type = getattr(field.type, "storage_type", field.type)
    if getattr(field.type, "extension_name", extension) == "pandas.period":
        return ColumnRole.DATE
    if is_numeric(data_type):
        return ColumnRole.NUMERIC
    if pa.types.is_null(data_type):
        return ColumnRole.EMPTY
    if pa.types.is_boolean(data_type):
        return ColumnRole.BOOLEAN
    if pa.types.is_nested(data_type):
        return ColumnRole.NESTED
    return ColumnRole.DATE if pa.types.is_temporal(data_type) else ColumnRole.TEXT


def normalize_type(column: Array) -> Array:
    """Convert a column to a type that is cheap to slice, serialize and cast."""
    if pa.types.is_dictionary(column.type):  # otherwise every block stores the whole dictionary
        column = column.dictionary.take(column.indices)
    # Any type can be cast to a string, and Arrow cannot take rows from polars' string views.
    if pa.types.is_null(column.type) or pa.types.is_string_view(column.type):
        return column.cast(pa.string())
    return column
