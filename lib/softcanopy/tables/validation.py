"""Checks of the values that every format reads."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from softcanopy.core import limits
from softcanopy.core.arrays import Floats
from softcanopy.errors import InputError

MAGNITUDE_LIMIT = np.float64(limits.MAX_MAGNITUDE)  # a Python float would be cast to float32


class RowError(Exception):
    """An error in a row of a block, counted from 0. The reader converts it to a file position."""

    def __init__(self, row: int, reason: str) -> None:
        super().__init__(row, reason)
        self.row, self.reason = row, reason


@contextmanager
def locate_row_errors(path: str, rows_before: int = 0) -> Iterator[None]:
    """Convert a `RowError` to an `InputError`, for input that has rows but no lines."""
    try:
        yield
    except RowError as error:
        raise InputError(f"{path}, row {rows_before + error.row + 1}: {error.reason}") from None


def check_width(path: str, column_count: int) -> None:
    if column_count > limits.MAX_DENSE_COLUMNS:
        raise InputError(
            f"{path} has {column_count:,} columns, and the limit is {limits.MAX_DENSE_COLUMNS:,}; "
            "use a sparse matrix or the svmlight format for wider data"
        )


def has_out_of_range_value(points: Floats) -> bool:
    """Return whether a value other than NaN is out of range."""
    with np.errstate(over="ignore"):  # one pass accepts the usual input, and two accept NaN
        if points.flags.forc and np.dot(flat := points.ravel("K"), flat) <= MAGNITUDE_LIMIT**2:
            return False
    highest, lowest = (f.reduce(points, axis=None, initial=0) for f in (np.fmax, np.fmin))
    return bool(max(highest, -lowest) > MAGNITUDE_LIMIT)


def check_points(points: Floats, names: Sequence[object]) -> None:
    """Raise a `RowError` for the first value that is out of range. NaN is a missing value."""
    if has_out_of_range_value(points):
        row, column = np.argwhere(np.abs(points) > MAGNITUDE_LIMIT)[0].tolist()
        raise RowError(row, _describe_range_error(names[column], points[row, column]))


def check_sparse_values(values: Floats, indices: np.ndarray, row_starts: np.ndarray) -> None:
    """Check the arrays of a CSR matrix. Sparse data have no missing values, so NaN is an error."""
    valid = np.abs(values) <= MAGNITUDE_LIMIT
    if not valid.all():
        entry = int(valid.argmin())
        reason = _describe_range_error(int(indices[entry]), values[entry])
        raise make_entry_error(row_starts, entry, reason)


def make_entry_error(row_starts: np.ndarray, entry: int, reason: str) -> RowError:
    """Return the error for a stored entry of a CSR matrix."""
    return RowError(int(np.searchsorted(row_starts, entry, side="right")) - 1, reason)


def _describe_range_error(column: object, value: float) -> str:
    return (
        f"column {column!r} holds {value:g}, but values must be finite and within "
        f"{limits.MAX_MAGNITUDE:g} of zero; correct it or leave it out"
    )
