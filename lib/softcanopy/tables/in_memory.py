"""Validate the points that Python callers pass, and convert them to a block."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np

from softcanopy.core.arrays import Floats, Points, is_sparse, to_csr
from softcanopy.core.blocks import Block, find_invalid_weight
from softcanopy.core.limits import MAX_DENSE_COLUMNS, MAX_MAGNITUDE
from softcanopy.core.schema import Schema
from softcanopy.errors import InputError
from softcanopy.tables.validation import MAGNITUDE_LIMIT, has_out_of_range_value
lazy from softcanopy.tables.frames import from_frame


def is_frame(points: Any) -> bool:
    """Return whether `points` is a pandas, polars or Arrow table, without evaluating a lazy one."""
    return hasattr(type(points), "columns") or hasattr(points, "columns")


def to_block(
    points: Any,
    weights: Any = None,
    expected_features: tuple[str, ...] | None = None,
    match_by_name: bool = True,
    *,
    columns: Sequence[Hashable] | None = None,
    categorical: Sequence[Hashable] | None = None,
    label: Hashable = None,
) -> tuple[Block, Schema]:
    """Convert an array, a sparse matrix or a data frame to a block and its schema.

    Parameters
    ----------
    points : array-like, sparse matrix or data frame of shape (rows, columns)
    weights : array-like of shape (rows,), optional
    expected_features : tuple of str, optional
        A fitted model's features, which select a data frame's columns.
    match_by_name : bool
        Whether those are the user's own names. Otherwise they are matched by position.
    columns : sequence, optional
        The labels, or the indices from 0, of the only columns to cluster on.
    categorical : sequence, optional
        Those of the columns of text, booleans or codes to cluster on as well.
    label : hashable, optional
        That of the column that names the rows.
    """
    columns, categorical = _to_list(columns), _to_list(categorical)
    if columns or categorical or label is not None or is_frame(points):
        block, schema = from_frame(
            points, expected_features, match_by_name, columns, categorical, label
        )
    else:
        matrix = _convert_matrix(points, "points", keep_dtype=True)
        block = Block(matrix).with_norms()
        if block.norms is None or not block.norms.max() <= MAGNITUDE_LIMIT**2:
            _check_values(matrix, "points")
        numbers = () if is_sparse(matrix) else range(1, matrix.shape[1] + 1)
        schema = Schema((), tuple(f"column_{n}" for n in numbers), sparse=is_sparse(matrix))
    if weights is not None:
        block = replace(block, weights=_validate_weights(weights, block.row_count))
    return block, schema


def _to_list(items: Any) -> list[Hashable]:
    return [] if items is None else [items] if isinstance(items, str | int) else list(items)


def to_matrix(points: Any, name: str = "points") -> Points:
    """Return a float64 array or a canonical CSR array. `points` is never modified."""
    matrix = _convert_matrix(points, name, keep_dtype=False)
    _check_values(matrix, name)
    return matrix


def _convert_matrix(points: Any, name: str, keep_dtype: bool) -> Points:
    """With `keep_dtype`, float32 values and dense integers or booleans are not converted."""
    dtype = getattr(points, "dtype", None)
    is_plain = isinstance(dtype, np.dtype) and dtype.isnative and keep_dtype
    if hasattr(points, "tocsr"):
        matrix: Any = to_csr(points, dtype=dtype if is_plain and dtype == np.float32 else float)
        if not matrix.has_canonical_format:
            matrix = matrix.copy()
            matrix.sum_duplicates()
    elif (
        is_plain and (points.dtype.kind in "biu" or dtype == np.float32) and not np.ma.isMA(points)
    ):
        matrix = np.asarray(points)
    else:
        try:
            if np.iscomplexobj(points):
                raise TypeError("they are complex")
            matrix = np.ma.filled(np.asanyarray(points, dtype=float), np.nan).view(np.ndarray)
        except (TypeError, ValueError) as error:
            raise InputError(
                f"{name} must be real numbers in rows of one length: {error}"
            ) from None
    if matrix.ndim != 2 or 0 in matrix.shape:
        hint = "; for a single column use reshape(-1, 1)" if matrix.ndim == 1 else ""
        raise InputError(f"{name} must have shape (rows, features), got {matrix.shape}{hint}")
    if not is_sparse(matrix) and matrix.shape[1] > MAX_DENSE_COLUMNS:
        raise InputError(
            f"{name} have {matrix.shape[1]:,} columns, and the limit for dense data is "
            f"{MAX_DENSE_COLUMNS:,}; pass a sparse matrix"
        )
    return cast(Points, matrix)


def _check_values(matrix: Points, name: str) -> None:
    values = matrix.data if is_sparse(matrix) else matrix
    if values.dtype.kind != "f":
        return
    if not has_out_of_range_value(values) and not (is_sparse(matrix) and np.isnan(values).any()):
        return
    invalid = (
        ~(np.abs(values) <= MAGNITUDE_LIMIT)
        if is_sparse(matrix)
        else np.abs(values) > MAGNITUDE_LIMIT
    )
    if invalid.any():
        index = np.argwhere(invalid)[0]
        row = (
            np.searchsorted(matrix.indptr, index[0], "right") - 1 if is_sparse(matrix) else index[0]
        )
        raise InputError(
            f"{name}[{row}] holds {values[tuple(index)]}; values must be finite and within "
            f"{MAX_MAGNITUDE:g} (in a dense array, NaN is a missing value)"
        )


def _validate_weights(weights: Any, row_count: int) -> Floats:
    try:
        array = np.asarray(weights, dtype=float)
    except TypeError, ValueError:
        raise InputError("weights must be numbers, one for each row") from None
    if array.shape != (row_count,):
        raise InputError(
            f"expected one weight for each of {row_count} rows, got shape {array.shape}"
        )
    if invalid := find_invalid_weight(array):
        row, reason = invalid
        raise InputError(f"weights[{row}] {reason}")
    return array
