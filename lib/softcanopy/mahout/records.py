"""Clusters and clustered points in the form that clusterdump prints, from Mahout or softcanopy."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from softcanopy.core.arrays import Floats, Ints, Points, is_sparse

type Kind = Literal["canopy", "fuzzy", "kmeans"]


@dataclass(frozen=True)
class Vector:
    """Dense if `indices` is None; otherwise `values` belong to those indices, which ascend."""

    size: int
    values: Floats
    indices: Ints | None = None
    name: str = ""

    def find_nonzero(self) -> tuple[Ints, Floats]:
        kept = self.values.nonzero()[0]
        return kept if self.indices is None else self.indices[kept], self.values[kept]

    def to_dense(self) -> Floats:
        indices, values = self.find_nonzero()
        dense = np.zeros(self.size)
        dense[indices] = values
        return dense


@dataclass(frozen=True)
class ClusterRecord:
    id: int
    kind: Kind
    count: float  # shown rounded down
    center: Vector
    radius: Vector | None = None
    converged: bool = False


@dataclass(frozen=True)
class PointRecord:
    cluster: int  # the cluster's id
    weight: float
    distance: float | None = None
    name: str | None = None
    vector: Vector | None = None


def iter_row_vectors(points: Points) -> Iterator[Vector]:
    """Yield the rows of an array, or of a canonical CSR array."""
    size = points.shape[1]
    if is_sparse(points):
        spans = map(slice, points.indptr[:-1].tolist(), points.indptr[1:].tolist(), strict=True)
        return (Vector(size, points.data[span], points.indices[span]) for span in spans)
    return (Vector(size, row) for row in points)
