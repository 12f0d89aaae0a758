"""The interface between a clustering model and the scan, solver and assignment code."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import ClassVar, Protocol, Self

import numpy as np

from softcanopy.core.arrays import Bools, Floats, Ints, find_first_true
from softcanopy.core.blocks import Block
from softcanopy.distances.measures import Measure
from softcanopy.preprocessing.feature_space import FeatureSpace


class TileKernel(Protocol):
    """Values precomputed from the parameters once per scan. Threads share one instance."""

    @property
    def tile_rows(self) -> int:
        """The row count at which a tile's temporary arrays fit in the CPU cache."""


class MergeableStatistics(Protocol):
    """The contribution of a set of rows to the next parameters."""

    @property
    def row_count(self) -> int: ...

    @property
    def objective(self) -> float:
        """The value that the solver minimizes."""

    @property
    def weight(self) -> Floats:
        """The total weight of each cluster, shape (clusters,)."""

    def merge(self, other: Self) -> Self:
        """Combine the statistics of disjoint rows without modifying either."""


@dataclass
class Memberships:
    """The memberships of one tile of rows, stored as `unnormalized_memberships / totals`.

    Attributes
    ----------
    unnormalized_memberships : ndarray of shape (clusters, rows)
        Scaled so that the maximum of each column is exactly 1.
    totals : ndarray of shape (rows,)
        The column sums of `unnormalized_memberships`.
    nearest_squared : ndarray of shape (rows,)
        The squared distance from each row to its best cluster.
    invalid_mask : ndarray of shape (rows,) or None
        True for rows whose distances are undefined; None if there are no such rows.
    outlier_mask : ndarray of shape (rows,) or None
        True for rows in the noise cluster; None if there are no such rows.
    """

    unnormalized_memberships: Floats
    totals: Floats
    nearest_squared: Floats
    invalid_mask: Bools | None
    outlier_mask: Bools | None = field(default=None, kw_only=True)

    def to_matrix(self) -> Floats:
        """Return the normalized memberships, shape (clusters, rows)."""
        return self.unnormalized_memberships / self.totals

    def sum_partition_indices(self, row_weights: Floats, dtype: str) -> tuple[float, float]:
        """Return the weighted sums over all rows of `sum(u ** 2)` and of `-sum(u * log(u))`.

        `dtype` is the precision of each row's terms.
        """
        values, totals = self.unnormalized_memberships, self.totals
        epsilon, factors = float(np.finfo(dtype).eps), row_weights / totals.astype(float)
        entropy = row_weights @ np.log(totals).astype(float)
        # Smaller values are below the rounding error of their total.
        if 5 * np.count_nonzero(mask := values > epsilon / 2) < mask.size:
            indices = np.flatnonzero(mask)
            rows = indices - indices // len(totals) * len(totals)  # `%` is several times slower
            entries = values.take(indices).astype(dtype, copy=False)
            weighted = factors.take(rows) * entries.astype(float)
            memberships = entries.astype(totals.dtype) / totals.take(rows)
            logarithms = np.log(entries)
            return float(weighted @ memberships), float(entropy - weighted @ logarithms)
        # The offset avoids log(0) and subnormal squares.
        terms = (values + epsilon**2).astype(dtype, copy=False)
        squares = np.einsum("ij,ij->j", terms, terms).astype(totals.dtype) / totals
        values = values if values.dtype == terms.dtype else terms.copy()  # mixed types are slow
        logarithms = np.einsum("ij,ij->j", values, np.log(terms, out=terms))
        return float(factors @ squares), float(entropy - factors @ logarithms)

    def find_best_clusters(self) -> tuple[Ints, Floats]:
        """Return each row's best cluster (the first on a tie) and its membership.

        An invalid row has cluster -1 and membership NaN.
        """
        clusters, values = find_first_true(self.unnormalized_memberships == 1), 1 / self.totals
        if self.invalid_mask is not None:
            clusters[self.invalid_mask], values[self.invalid_mask] = -1, np.nan
        return clusters, values


class Objective[Kernel: TileKernel, Statistics: MergeableStatistics](ABC):
    """A membership rule and an update rule.

    The parameters are one float64 array with a row per cluster: the center, followed by any
    other values that the objective estimates. An implementation is a frozen dataclass, so that
    it is serialized with the scan. A `tile` is a block of at most `kernel.tile_rows` rows in the
    feature space, with NaN for missing values.

    Attributes
    ----------
    can_extrapolate : bool
        Whether the solver may combine parameter arrays.
    has_mean_update : bool
        Whether the update is the mean of all rows under the weights that the evaluation uses.
    is_pruned : bool
        Whether a row meets only the centers of its canopy.
    """

    can_extrapolate: ClassVar[bool] = True
    has_mean_update: ClassVar[bool] = False
    is_pruned: ClassVar[bool] = False

    @abstractmethod
    def build_kernel(self, parameters: Floats, space: FeatureSpace) -> Kernel:
        """Precompute what all tiles of one scan share."""

    @abstractmethod
    def compute_memberships(self, kernel: Kernel, tile: Block) -> Memberships:
        """Apply the membership rule to `tile`."""

    def score_tile(self, kernel: Kernel, tile: Block) -> Memberships:
        """As `compute_memberships`, for a caller that computes no weights from the result."""
        return self.compute_memberships(kernel, tile)

    @abstractmethod
    def compute_statistics(self, kernel: Kernel, tile: Block) -> Statistics:
        """Return the sums over `tile` that `update_parameters` needs."""

    @abstractmethod
    def update_parameters(self, parameters: Floats, statistics: Statistics) -> Floats:
        """Apply the update rule to the `statistics` that were computed at `parameters`."""

    def estimate_rounding_error(self, parameters: Floats, statistics: Statistics) -> float:
        """Return the change in the objective's value that rounding alone can cause."""
        return 1e-10 * abs(statistics.objective)

    @property
    def min_tile_values(self) -> int:
        """If positive, a tile holds about this many values, whatever `kernel.tile_rows` is."""
        return 0

    def find_fallback(self, statistics: Statistics) -> Self | None:
        """Return a more precise objective if `statistics` are too inaccurate, otherwise None."""
        return None

    def get_centers(self, parameters: Floats) -> Floats:
        """Return the centers in `parameters`, shape (clusters, features)."""
        return parameters

    def compute_shift(self, previous: Floats, current: Floats, measure: Measure) -> Floats:
        """Return how far each cluster moved between two parameter arrays, under `measure`."""
        return measure.distance(self.get_centers(previous), self.get_centers(current))
