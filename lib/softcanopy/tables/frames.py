"""Data frames (pandas, polars or Arrow), with features selected as in a file."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import pyarrow as pa

from softcanopy.core.blocks import Block
from softcanopy.core.schema import ColumnRole, FileLayout, Schema
from softcanopy.errors import InputError
from softcanopy.tables import arrow
from softcanopy.tables.arrow import Array
from softcanopy.tables.categories import collect_categories
from softcanopy.tables.column_types import SAMPLE_ROWS, infer_typed_column
from softcanopy.tables.features import build_block
from softcanopy.tables.inference.column_roles import infer_text_column, select_columns
from softcanopy.tables.inference.feature_columns import FeatureColumns, set_features
from softcanopy.tables.inference.preview import ColumnPreview, make_column_names
from softcanopy.tables.layout import ReadOptions
from softcanopy.tables.validation import check_width, locate_row_errors

_SOURCE_NAME = "the data frame"


def from_frame(
    frame: Any,
    expected_features: tuple[str, ...] | None = None,
    match_by_name: bool = True,
    columns: Sequence[Hashable] = (),
    categorical: Sequence[Hashable] = (),
    label: Hashable = None,
) -> tuple[Block, Schema]:
    """Return the frame's features as a block, and its schema. See `to_block` for the parameters.

    Columns that are labeled 0 to n - 1, in that order, count as unnamed.
    """
    labels, arrays = _extract_columns(frame)
    if not arrays or not len(arrays[0]):
        raise InputError(f"{_SOURCE_NAME} is empty")
    check_width(_SOURCE_NAME, len(arrays))
    named = labels != list(range(len(labels)))
    names = make_column_names(list(map(str, labels)) if named else (), len(labels))
    previews = [
        replace(_infer_column(name, array), named=named)
        for name, array in zip(names, arrays, strict=True)
    ]
    numeric = [i for i, preview in enumerate(previews) if preview.content == ColumnRole.NUMERIC]
    selected, categorical, label_names = (
        _resolve_labels(items, labels, names)
        for items in (columns, categorical, [] if label is None else [label])
    )
    if expected_features and not selected:
        selected = _match_integer_labels(expected_features, labels, names, numeric)
    match_by_name = match_by_name and named and not (selected and not columns)
    is_array = not named and not any(preview.measure_vectors() for preview in previews)
    if is_array and not selected:  # no numeric column is taken for an id
        encoded = FeatureColumns.from_features(expected_features or (), names).categories
        included = {*(names[index] for index in numeric), *categorical, *encoded}
        selected = tuple(name for name in names if name in included)
    options = ReadOptions(columns=selected, categorical=categorical, label=min(label_names or [""]))
    selection = select_columns(_SOURCE_NAME, previews, options, expected_features, match_by_name)
    features, encoding = selection.features, selection.encoding
    encoded_columns = encoding.find_encoded_columns(features)
    if encoding.categories and not expected_features:
        batch = [arrays[names.index(name)] for name in encoding.categories]
        encoding = replace(encoding, categories=collect_categories([*encoding.categories], [batch]))
    label_columns = tuple(i for i, role in selection.roles.items() if role == ColumnRole.LABEL)
    roles: dict[str, str] = {names[index]: role for index, role in selection.roles.items()}
    schema = Schema((), (), tuple(names[index] for index in label_columns), roles, named)
    feature_previews = [previews[index] for index in features]
    schema = set_features(schema, _SOURCE_NAME, encoding, feature_previews, expected_features)
    layout = FileLayout(
        _SOURCE_NAME,
        0,
        names=names,
        features=tuple(features),
        encoded_columns=encoded_columns,
        passthrough_columns=label_columns,
        mixed_type_columns=label_columns,
    )
    with locate_row_errors(_SOURCE_NAME):
        return build_block(schema, layout, dict(enumerate(arrays))), schema


def _extract_columns(frame: Any) -> tuple[list[Hashable], list[Array]]:
    if hasattr(frame, "iloc"):
        return list(frame.columns), [_from_objects(series) for _, series in frame.items()]
    if hasattr(frame, "tocsr"):
        raise InputError("`columns=`, `categorical=` and `label=` do not apply to a sparse matrix")
    if isinstance(frame, np.ndarray | list | tuple):
        if (matrix := np.asarray(frame)).ndim != 2:
            raise InputError(f"points must have shape (rows, features), got {matrix.shape}")
        return list(range(matrix.shape[1])), list(map(_from_objects, matrix.T))
    if hasattr(frame, "collect_schema"):  # polars, whose 128-bit integers Arrow cannot import
        types = frame.collect_schema().items()
        wide = {name: float for name, dtype in types if str(dtype) in ("Int128", "UInt128")}
        frame = frame.lazy().cast(wide).collect()
    table = pa.table(frame)
    return table.column_names, [arrow.combine_chunks(column) for column in table.columns]


def _from_objects(values: Any) -> Array:
    try:
        array = pa.array(values, from_pandas=True)
    except pa.ArrowException, TypeError, OverflowError:  # objects of several types
        array = arrow.from_strings(["" if value is None else str(value) for value in values])
    return arrow.combine_chunks(array) if isinstance(array, pa.ChunkedArray) else array


def _infer_column(name: str, array: Array) -> ColumnPreview:
    if array.null_count == len(array):
        return ColumnPreview(name, ColumnRole.EMPTY)
    column = infer_typed_column(name, pa.field(name, array.type), lambda: array)
    if column.content == ColumnRole.TEXT and not pa.types.is_dictionary(array.type):
        # One non-numeric cell makes pandas read a whole column of numbers as text.
        first = arrow.find_first_true(array.is_valid())
        cells = arrow.to_strings(array[first : first + SAMPLE_ROWS]).to_pylist()
        return infer_text_column(name, True, cells)
    return column


def _resolve_labels(
    items: Sequence[Hashable], labels: list[Hashable], names: Sequence[str]
) -> tuple[str, ...]:
    """Convert labels to column names. An integer that is not a label is an index from 0."""
    by_label = dict(enumerate(names)) | dict(zip(labels[::-1], names[::-1], strict=True))
    return tuple(by_label.get(item, str(item)) for item in items)


def _match_integer_labels(
    features: Sequence[str], labels: list[Any], names: Sequence[str], numeric: list[int]
) -> tuple[str, ...]:
    """Return the numeric columns in a model's order, if their integer labels are its features."""
    numbers = {names[i]: int(labels[i]) for i in numeric if isinstance(labels[i], Integral)}
    for by_feature in (
        {str(number): name for name, number in numbers.items()},
        {f"column_{number + 1}": name for name, number in numbers.items()},
    ):
        if by_feature.keys() == set(features):
            return tuple(by_feature[feature] for feature in features)
    return ()
