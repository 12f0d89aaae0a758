"""Products of sparse points with sparse centers.

A sparse product costs over ten times as much per multiplication as a product with a dense array.
In text and similar data, most multiplications come from a few frequent columns, so only those are
made dense.
"""

import math
from typing import Any

import numpy as np

from softcanopy.core.arrays import Floats, SparsePoints, to_csr

DENSE_CENTER_VALUES = 2**20  # up to this size, every column is dense
MIN_DENSE_FRACTION = 1 / 20  # of the centers, that have a value in a frequent column
MIN_BLAS_FRACTION = 1 / 8  # of the points' values in those columns, for a wholly dense product


class SparseCenterMatrix:
    """The transpose of `centers`, as the right operand of products."""

    def __init__(self, centers: SparsePoints) -> None:
        self._frequent_columns: Any = None
        self._rare_part: SparsePoints | None = None
        if math.prod(centers.shape) <= DENSE_CENTER_VALUES:
            self._frequent_part = centers.T.toarray(order="C")
            return
        columns = centers.T.tocsr()
        counts = np.diff(columns.indptr)
        frequent_mask = counts > max(MIN_DENSE_FRACTION * centers.shape[0], 1)
        self._frequent_columns = np.flatnonzero(frequent_mask)
        self._frequent_part = columns[self._frequent_columns].toarray()
        kept = np.flatnonzero(~np.repeat(frequent_mask, counts))
        offsets = np.zeros_like(columns.indptr)
        np.cumsum(np.where(frequent_mask, 0, counts), out=offsets[1:])
        self._rare_part = to_csr(
            (columns.data[kept], columns.indices[kept], offsets), columns.shape
        )

    def multiply_points(self, points: SparsePoints) -> Floats:
        """Return the dot products, of shape (points, centers)."""
        if self._rare_part is None:
            return np.asarray(points @ self._frequent_part)
        frequent = points[:, self._frequent_columns]
        if frequent.nnz > MIN_BLAS_FRACTION * math.prod(frequent.shape):
            frequent = frequent.toarray()
        dots: Floats = frequent @ self._frequent_part
        dots += (points @ self._rare_part).toarray()
        return dots
