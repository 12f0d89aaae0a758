"""Convert the Arrow columns that a format has parsed to a block."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from softcanopy.core.arrays import Floats, Points, is_sparse
from softcanopy.core.blocks import BLOCK_BYTES, Block, find_invalid_weight
from softcanopy.core.schema import Dialect, FileLayout, Schema
from softcanopy.tables import arrow
from softcanopy.tables.arrow import Array
from softcanopy.tables.categories import encode_categories
from softcanopy.tables.cells import parse_numbers
from softcanopy.tables.column_types import is_numeric
from softcanopy.tables.validation import RowError, check_points, check_sparse_values
from softcanopy.tables.vectors import parse_vectors


def compute_block_row_count(feature_count: int) -> int:
    """A sparse schema has no features, and its caller must limit the block's bytes."""
    return max(1, BLOCK_BYTES // (8 * max(feature_count, 1)))


def build_block(
    schema: Schema, layout: FileLayout, columns: Mapping[int, Array], features: Floats | None = None
) -> Block:
    """Build a block from columns keyed by their index in the file. Raises `RowError`.

    If `features`, of shape (rows, features) and in `schema.dtype`, is given, `columns` needs only
    the other columns.
    """
    numbers, errors = {}, []
    for index in filter(columns.__contains__, layout.numeric_columns):
        data_type = pa.float64() if index == layout.weights else pa.type_for_alias(schema.dtype)
        try:
            numbers[index] = _to_numbers(
                columns[index], layout.names[index], layout.dialect, data_type
            )
        except RowError as error:
            errors.append(error)
    if errors:
        raise min(errors, key=lambda error: error.row)
    points = _build_points(schema, layout, {**columns, **numbers}, features)
    weights = None
    if layout.weights is not None:
        weights = _to_weights(numbers[layout.weights], layout.names[layout.weights])
    passthrough = [
        arrow.to_strings(columns[index]) if index in layout.mixed_type_columns else columns[index]
        for index in layout.passthrough_columns
    ]
    return Block(points, weights, pack_passthrough(schema, layout, passthrough, points.shape[0]))


def pack_passthrough(
    schema: Schema, layout: FileLayout, columns: Sequence[Array], row_count: int
) -> bytes:
    """Serialize a block's passthrough columns, followed by its file's partition values."""
    partitions = [
        pa.nulls(row_count, type_name)
        if value is None
        else pa.repeat(arrow.make_string_scalar(value).cast(type_name), row_count)
        for value, type_name in zip(layout.partition_values, schema.partition_types, strict=True)
    ]
    return arrow.pack_columns(schema.passthrough_columns, [*columns, *partitions])


def _build_points(
    schema: Schema, layout: FileLayout, columns: Mapping[int, Array], features: Floats | None
) -> Points:
    missing = layout.dialect.missing
    if not layout.encoded_columns:
        if features is None:
            features = arrow.to_points([columns[index] for index in layout.features])
        points = _mask_markers(features, missing)
        check_points(points, [layout.names[index] for index in layout.features])
        return points
    parts = []
    for name, index in zip(schema.feature_columns, layout.features, strict=True):
        if name in schema.categories:
            parts.append(encode_categories(columns[index], schema.categories[name], missing))
        elif name in schema.vector_sizes:
            vectors = parse_vectors(columns[index], name, schema.vector_sizes[name], schema.sparse)
            if is_sparse(vectors):  # then it is the only feature column
                check_sparse_values(vectors.data, vectors.indices, vectors.indptr)
                return vectors
            parts.append(_mask_markers(vectors, missing))
        else:
            parts.append(_mask_markers(arrow.to_points([columns[index]]), missing))
    if len(parts) > 1:
        parts = [np.concatenate([part.T for part in parts], dtype=schema.dtype).T]
    check_points(points := parts[0].astype(schema.dtype, copy=False), schema.features)
    return points


def _mask_markers(points: Floats, markers: Sequence[str]) -> Floats:
    """Apply the numeric markers of a missing value, so that -999 also matches -999.0."""
    for marker in markers:
        if marker.lstrip("-").replace(".", "", 1).isdecimal():
            points = np.where(points == float(marker), np.nan, points)
    return points


def _to_numbers(column: Array, name: str, dialect: Dialect, data_type: object) -> Array:
    if not (is_numeric(column.type) or pa.types.is_boolean(column.type)):
        column = parse_numbers(arrow.to_strings(column), name, dialect.decimal, dialect.missing)
    return column if column.type == data_type else pc.cast(column, data_type, safe=False)


def _to_weights(column: Array, name: str) -> Floats:
    weights = arrow.to_points([column])[:, 0]
    if invalid := find_invalid_weight(weights):
        row, reason = invalid
        raise RowError(row, f"the weight in column {name!r} {reason}")
    return weights
