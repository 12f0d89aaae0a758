"""A faster pass for separated clusters, in which most rows belong wholly to one center.

A row is crisp if each of its other memberships is below float32's resolution. Such a row needs no
powers, and is added to one cluster's sums instead of to all.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from softcanopy.algorithms.objectives.fuzzy_cmeans import (
    FuzzyCMeans,
    SufficientStatistics,
    compute_max_distance_ratio,
)
from softcanopy.algorithms.scans import configure_tile_arithmetic
from softcanopy.core.arrays import Floats, Ints, count_true, find_first_true, take_rows, to_dense
from softcanopy.core.blocks import Block
from softcanopy.distances.pairwise import PairwiseDistances
from softcanopy.preprocessing.feature_space import FeatureSpace

NEGLIGIBLE_MEMBERSHIP = 2.0**-24
# The weight that a cluster loses is relative to all rows, so it must not have too few itself.
MIN_CLUSTER_SHARE = 5e-4
MIN_CRISP_FRACTION = 0.85  # the other rows' distances are computed twice
MIN_CLUSTERS = 16  # with fewer, a matrix product is faster than sorting the rows
MAX_SUMMED_ROWS = 1024  # in float32, whose rounding errors add up where values repeat
MIN_BATCH_VALUES = 2**17  # the soft rows of a whole batch form one tile


@dataclass(frozen=True)
class CrispRows:
    """The crisp rows of a batch, and their sums. The other rows are soft.

    Attributes
    ----------
    labels : ndarray of shape (rows,)
        Each crisp row's cluster; the number of clusters for a soft row.
    nearest_squared : ndarray of shape (rows,)
        Each crisp row's squared distance to its center; 0 for a soft row.
    sizes : ndarray of shape (clusters,)
    statistics : SufficientStatistics
    squared_deviations : ndarray of shape (clusters, features), or 0.0 unless requested
    """

    labels: Ints
    nearest_squared: Floats
    sizes: Ints
    statistics: SufficientStatistics
    squared_deviations: Any

    @classmethod
    def from_labels(
        cls,
        rows: Block,
        labels: Ints,
        squared: Floats,
        centers: Floats,
        origin: Floats | float,
        with_squares: bool,
    ) -> CrispRows:
        """Sum `rows` by cluster. `origin` has been subtracted from them and from `centers`."""
        count = len(centers)
        sizes = np.bincount(labels, minlength=count + 1)[:count]
        bounds = [0, *np.cumsum(sizes).tolist()]
        order = np.argsort(labels.astype(np.min_scalar_type(count)), kind="stable")[: bounds[-1]]
        points = take_rows(np.ascontiguousarray(rows.points), order)
        factors = np.ones(len(order), points.dtype)
        weight, objective = sizes.astype(float), squared.astype(float).sum()
        if rows.weights is not None:
            factors, objective = rows.weights[order], squared.astype(float) @ rows.weights
            weight = np.bincount(labels, rows.weights, count + 1)[:count].astype(float)

        sections = [
            (cluster, start, min(start + MAX_SUMMED_ROWS, stop))
            for cluster, (first, stop) in enumerate(pairwise(bounds))
            for start in range(first, stop, MAX_SUMMED_ROWS)
        ]

        def sum_by_cluster(values: Floats) -> Floats:
            sums = np.zeros((count, values.shape[1]))
            if sections:
                partial_sums = np.array(
                    [factors[a:b].dot(values[a:b]) for _, a, b in sections], float
                )
                np.add.at(sums, [cluster for cluster, _, _ in sections], partial_sums)
            return sums

        total = sum_by_cluster(points)
        squares: Any = 0.0
        if with_squares:
            points -= np.repeat(centers.astype(points.dtype), sizes, axis=0)
            squares = sum_by_cluster(np.square(points, out=points))
        statistics = SufficientStatistics(len(order), objective, weight, total, 0.0, origin)
        return cls(labels, squared, sizes, statistics, squares)

    @property
    def soft_indices(self) -> Ints:
        return np.flatnonzero(self.labels == len(self.sizes))


@dataclass(frozen=True)
class CrispFuzzyCMeans(FuzzyCMeans):
    """Fuzzy c-means on dense rows, in float32, that treats negligible memberships as 0."""

    @property
    def min_tile_values(self) -> int:
        return MIN_BATCH_VALUES

    def find_fallback(self, statistics: SufficientStatistics) -> Any:
        adapted = self.adapt_to_weights(statistics.weight)
        return None if adapted is self else adapted

    def adapt_to_weights(self, weights: Floats) -> FuzzyCMeans:
        """Return plain fuzzy c-means if one of the clusters' `weights` is too small for this."""
        is_balanced = weights.min() >= MIN_CLUSTER_SHARE * weights.sum()
        return self if is_balanced else FuzzyCMeans(**vars(self))

    def compute_statistics(self, kernel: PairwiseDistances, tile: Block) -> SufficientStatistics:
        crisp = self.sum_crisp_rows(kernel, tile)
        statistics = crisp.statistics
        for rows in tile.select_rows(crisp.soft_indices).split_rows(kernel.tile_rows):
            statistics = statistics.merge(super().compute_statistics(kernel, rows))
        return statistics

    def sum_crisp_rows(
        self, kernel: PairwiseDistances, batch: Block, with_squares: bool = False
    ) -> CrispRows:
        """Find the crisp rows of `batch`, which is in feature space, and sum them by cluster."""
        tiles = batch.split_rows(kernel.tile_rows)
        parts = (self._label_rows(kernel, tile) for tile in tiles)
        labels, squared, points = map(np.concatenate, zip(*parts, strict=True))
        centers = to_dense(kernel.centers) - kernel.origin
        rows = Block(points, batch.weights)
        return CrispRows.from_labels(rows, labels, squared, centers, kernel.origin, with_squares)

    def _label_rows(self, kernel: PairwiseDistances, rows: Block) -> tuple[Any, ...]:
        """Return the `labels` and `nearest_squared` of `CrispRows`, and the shifted points.

        Outliers, and rows whose distances are undefined or inaccurate, are soft.
        """
        tile = kernel.compute_tile(rows.points, rows.norms, allows_offsets=True)
        matrix, power = tile.distance_matrix, kernel.measure.matrix_power
        nearest, errors = matrix.min(axis=0) + tile.offsets, tile.max_errors
        max_ratio = compute_max_distance_ratio(self.fuzziness, NEGLIGIBLE_MEMBERSHIP) ** power
        near_mask = matrix <= max_ratio * nearest + errors - tile.offsets
        squared = nearest if power == 2 else np.square(nearest)
        soft_mask = (count_true(near_mask) != 1) | (nearest <= errors)
        soft_mask |= squared > self.noise_distance**2
        if tile.invalid_mask is not None:
            soft_mask |= tile.invalid_mask
        if tile.missing_mask is not None:
            soft_mask |= tile.missing_mask.any(axis=1)
        labels, soft_indices = find_first_true(near_mask), np.flatnonzero(soft_mask)
        labels[soft_indices], squared[soft_indices] = len(matrix), 0
        return labels, squared, np.ascontiguousarray(tile.shifted_points)


def choose_crisp_objective(
    objective: FuzzyCMeans, space: FeatureSpace, centers: Floats, sample: Block
) -> FuzzyCMeans:
    """Return `objective` as a `CrispFuzzyCMeans` if that is faster on `sample`, else unchanged."""
    is_plain = type(objective) is FuzzyCMeans and objective.dtype == "float32"
    if not is_plain or space.sparse or len(centers) < MIN_CLUSTERS:
        return objective
    crisp = CrispFuzzyCMeans(**vars(objective))
    (batch,) = space.iter_tiles(sample, sample.row_count)
    with configure_tile_arithmetic():
        statistics = crisp.sum_crisp_rows(crisp.build_kernel(centers, space), batch).statistics
    is_faster = statistics.row_count >= MIN_CRISP_FRACTION * sample.row_count
    return crisp if is_faster and not crisp.find_fallback(statistics) else objective
