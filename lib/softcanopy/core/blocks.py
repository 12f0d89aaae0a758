"""Blocks: the unit in which parsed rows are stored, transferred and scanned."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from softcanopy.core.arrays import (
    MAX_VECTOR_PRODUCTS,
    Floats,
    Ints,
    Points,
    compute_squared_norms,
    is_sparse,
    slice_rows,
    stack_rows,
    take_rows,
)
from softcanopy.core.limits import MAX_MAGNITUDE

BLOCK_BYTES = 4 * 2**20


@dataclass(frozen=True)
class Block:
    """Consecutive input rows.

    Attributes
    ----------
    points : array of shape (rows, features)
        In the input's units: an ndarray with NaN for missing values, or a SciPy CSR array.
        Any real dtype; scans convert one tile at a time.
    weights : ndarray of shape (rows,) or None
    passthrough_columns : bytes
        The non-feature columns as an Arrow IPC stream; empty if there are none.
    first_row : int
        The 0-based index of the first row across all inputs, set once every block is counted.
    norms : ndarray of shape (rows,) or None
        The cached squared norms of `points`.
    """

    points: Points
    weights: Floats | None = None
    passthrough_columns: bytes | memoryview = b""
    first_row: int = 0
    norms: Floats | None = None

    @property
    def row_count(self) -> int:
        return int(self.points.shape[0])

    def split_rows(self, max_rows: int) -> Iterator[Block]:
        """Yield views of about equal size, at most `max_rows`, without passthrough columns."""
        count = -(-self.row_count // max_rows)
        for index in range(count):
            start, stop = index * self.row_count // count, (index + 1) * self.row_count // count
            yield self.slice_rows(start, stop)

    def slice_rows(self, start: int, stop: int) -> Block:
        """Return a view of the rows from `start` to `stop`, without passthrough columns."""
        weights = None if self.weights is None else self.weights[start:stop]
        norms = None if self.norms is None else self.norms[start:stop]
        points = slice_rows(self.points, start, stop)
        return Block(points, weights, b"", self.first_row + start, norms)

    def select_rows(self, indices: Ints) -> Block:
        """Return a copy of the points and weights at `indices`."""
        weights = None if self.weights is None else self.weights[indices]
        return Block(take_rows(self.points, indices), weights)

    def with_norms(self) -> Block:
        """Cache the squared norms, which every pass needs, if they are small next to the rows."""
        points = self.points
        is_narrow = not is_sparse(points) and points.shape[1] <= MAX_VECTOR_PRODUCTS
        if self.norms is not None or is_narrow or points.dtype not in (np.float32, np.float64):
            return self
        with np.errstate(over="ignore"):  # an infinite float32 norm selects float64 arithmetic
            return replace(self, norms=compute_squared_norms(points))


def find_invalid_weight(weights: Floats) -> tuple[int, str] | None:
    """Return the index of the first invalid weight and a description, or None if all are valid."""
    valid_mask = (weights >= 0) & (weights <= MAX_MAGNITUDE)
    if valid_mask.all():
        return None
    row = int(valid_mask.argmin())
    description = "is missing" if math.isnan(weights[row]) else f"is {weights[row]:g}"
    return row, f"{description}; give one from 0 to {MAX_MAGNITUDE:g}"


def concatenate_blocks(blocks: list[Block]) -> Block:
    """Concatenate the points, weights and norms of `blocks`."""
    if len(blocks) == 1:
        return blocks[0]
    weights = [block.weights for block in blocks if block.weights is not None]
    dtype = np.result_type(*(block.points.dtype for block in blocks))
    norms = [b.norms for b in blocks if b.norms is not None and b.points.dtype == dtype]
    return Block(
        stack_rows([block.points for block in blocks]),
        stack_rows(weights) if weights else None,
        norms=stack_rows(norms) if len(norms) == len(blocks) else None,
    )


def coalesce_blocks(blocks: Iterable[Block], min_values: int) -> Iterator[Block]:
    """Concatenate consecutive small blocks until each result holds `min_values` values."""
    return map(concatenate_blocks, batch_blocks(blocks, min_values))


def batch_blocks(blocks: Iterable[Block], min_values: int) -> Iterator[list[Block]]:
    """Yield lists of consecutive blocks that hold `min_values` values, except for the last."""
    parts, value_count = [], 0
    for block in blocks:
        parts.append(block)
        value_count += block.points.size + block.row_count
        if value_count >= min_values:
            yield parts
            parts, value_count = [], 0
    if parts:
        yield parts
