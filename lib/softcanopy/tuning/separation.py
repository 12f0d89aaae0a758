"""The separation of the groups of a partition.

The separation of two groups is the distance between their means, divided by the sum of their
standard deviations along the line that joins the means. It does not depend on the column count
or the group sizes: the halves of a Gaussian have 1.32, the halves of a uniform distribution
1.73, and Gaussians four standard deviations apart 2.06.
"""

import math
from dataclasses import dataclass

import numpy as np

from softcanopy.algorithms.weighted_points import WeightedPoints, compress_labels
from softcanopy.core.arrays import (
    Floats,
    Ints,
    divide_safely,
    is_sparse,
    slice_rows,
    to_dense,
)
from softcanopy.core.blocks import Block
from softcanopy.distances.sparse_products import SparseCenterMatrix
from softcanopy.preprocessing.robust import sample_column_rows
from softcanopy.preprocessing.sampling import hash_rows

MIN_DISTINCT_ROWS = 20  # fewer distinct rows are categories, whose copies are observations
MAX_SEPARATION = 3.0  # without a cap, groups of groups would outscore the groups themselves
CLEAR_SEPARATION = 2.0  # from this, a cluster keeps its center whatever the objective
PRIOR_ROWS = 5  # the weight of the pair's pooled variance in each group's variance
NOISE_ALLOWANCE = 2  # k-means overfits, which inflates the distance between the means
# In many columns a slice of a Gaussian has many neighbors, and most of its rows lie far from
# any one border. Its separation then grows by about CROWDING times the log of their number.
CROWDING = 0.15
MAX_UNCORRECTED_NEIGHBORS = 5
NEIGHBOR_FACTOR = 1.25  # a neighbor counts if its separation is within this factor of the least


@dataclass(frozen=True)
class Separation:
    """Each group's separation from its least separated neighbor, at most `MAX_SEPARATION`."""

    measured: Floats
    lower_bound: Floats  # less about two standard errors
    weights: Floats  # 0 for a single row, which has no variance, and near 1 for many

    @classmethod
    def from_partition(
        cls, data: WeightedPoints, labels: Ints, resolutions: Floats | None = None
    ) -> Separation:
        """`resolutions` are the steps of discrete columns. Each value then counts as spread
        over its step, so adjacent values are as separated as halves of a uniform distribution."""
        labels = compress_labels(labels)
        groups = data.aggregate_groups(labels)
        fractions = data.weights / groups.weights[labels]
        row_counts = 1 / np.bincount(labels, fractions**2)[:, None]  # Kish's effective size
        freedom = np.maximum(row_counts - 1, 0)

        def combine_variances(sums: Floats) -> Floats:
            return divide_safely(sums + sums.T, freedom + freedom.T)

        squared_radii = data.compute_inertia(labels, groups) / groups.weights
        inverse_counts = 1 / row_counts + 1 / row_counts.T
        noise = combine_variances(row_counts * squared_radii[:, None]) * inverse_counts
        squared_distances = groups.compute_squared_distances()
        inverse_distances = divide_safely(1, np.sqrt(squared_distances))
        distances = np.maximum(squared_distances - NOISE_ALLOWANCE * noise, 0) * inverse_distances
        scatter = row_counts * _compute_directional_variances(
            data, labels, fractions, groups, inverse_distances
        )
        variances = (scatter + PRIOR_ROWS * combine_variances(scatter)) / (freedom + PRIOR_ROWS)
        if resolutions is not None:
            variances += _compute_step_variances(
                to_dense(groups.points), inverse_distances, resolutions
            )
        spreads = np.sqrt(variances)
        pairs = divide_safely(distances, spreads + spreads.T, np.where(distances > 0, np.inf, 0))
        np.fill_diagonal(pairs, np.inf)
        neighbor_count = (pairs <= NEIGHBOR_FACTOR * pairs.min(axis=1, keepdims=True)).sum(
            axis=1, keepdims=True
        )
        pairs -= CROWDING * np.log(np.maximum(neighbor_count / MAX_UNCORRECTED_NEIGHBORS, 1))
        lower_bound = pairs / (1 + np.sqrt(inverse_counts))
        measured, lower_bound = (
            matrix.min(axis=1).clip(max=MAX_SEPARATION) for matrix in (pairs, lower_bound)
        )
        return cls(measured, lower_bound, (freedom / row_counts).ravel())

    def compute_mean(self, values: Floats) -> float:
        return float(divide_safely(self.weights @ values, self.weights.sum()))


@dataclass(frozen=True)
class ScoredRows:
    """The rows on which partitions are scored, prepared so that ties are no evidence of groups.

    Attributes
    ----------
    data : WeightedPoints
        The distinct rows, each with the total weight of its copies.
    indices : ndarray of int
        Their indices among the original rows.
    resolutions : ndarray of shape (columns,) or None
        The step between the values of each discrete column, and 0 for a continuous one.
    """

    data: WeightedPoints
    indices: Ints
    resolutions: Floats | None

    @classmethod
    def from_points(cls, data: WeightedPoints) -> ScoredRows:
        resolutions, grid_size = None, np.inf
        if not is_sparse(data.points):
            resolutions, grid_size = _measure_grid(sample_column_rows(data.points))
        hashes = hash_rows(Block(data.points))
        _, indices, inverse = np.unique(hashes, return_index=True, return_inverse=True)
        # On a small grid, equal rows are independent observations rather than copies.
        if len(indices) == len(data) or len(indices) < MIN_DISTINCT_ROWS or grid_size <= len(data):
            return cls(data, np.arange(len(data)), resolutions)
        distinct = WeightedPoints(
            data.points[indices], np.bincount(inverse, data.weights).astype(float)
        )
        return cls(distinct, indices, resolutions)

    def compute_separation(self, labels: Ints) -> Separation:
        """`labels` are those of the original rows."""
        return Separation.from_partition(self.data, labels[self.indices], self.resolutions)


def measure_resolution(values: Floats) -> float:
    """Return the median over the rows of the distance to the nearest other distinct value."""
    levels, counts = np.unique(values, return_counts=True)
    if len(levels) < 2:
        return 0.0
    steps = np.diff(levels, prepend=-np.inf, append=np.inf)
    return float(np.median(np.repeat(np.minimum(steps[:-1], steps[1:]), counts)))


def _measure_grid(points: Floats) -> tuple[Floats | None, float]:
    """Return each column's resolution, and the number of grid points if all are evenly spaced."""
    steps = np.diff(np.sort(points, axis=0), axis=0)
    level_counts = 1 + np.count_nonzero(steps, axis=0)
    discrete_mask = (level_counts > 1) & (level_counts <= len(points) / 2)
    if not discrete_mask.any():
        return None, np.inf
    resolutions = np.zeros(points.shape[1])
    resolutions[discrete_mask] = list(map(measure_resolution, points.T[discrete_mask]))
    min_steps = np.where(steps > 0, steps, np.inf).min(axis=0)
    even_mask = (discrete_mask & (resolutions <= 1.01 * min_steps)) | (level_counts == 1)
    # Between categories two indicator columns change at once, yet that is a single step.
    binary_mask, high_mask = level_counts == 2, points == points.max(axis=0)
    exclusive_mask = binary_mask[1:] & binary_mask[:-1]
    exclusive_mask &= ~(high_mask[:, 1:] & high_mask[:, :-1]).any(axis=0)
    resolutions[np.append(exclusive_mask, False) | np.append(False, exclusive_mask)] *= 2
    return resolutions, math.prod(level_counts.tolist()) if even_mask.all() else np.inf


def _compute_step_variances(
    means: Floats, inverse_distances: Floats, resolutions: Floats
) -> Floats:
    """[a, b]: the variance of a uniform distribution over one step along the line from a to b.

    On a line that involves q discrete columns equally, the steps are `sqrt(q)` times finer.
    """
    columns = np.flatnonzero(resolutions)
    means, variances = means[:, columns], np.empty_like(inverse_distances)
    for group, mean in enumerate(means):
        squares = np.square((means - mean) * inverse_distances[group, :, None])
        variances[group] = np.square(squares) @ np.square(resolutions[columns]) / 12
    return variances


def _compute_directional_variances(
    data: WeightedPoints,
    labels: Ints,
    fractions: Floats,
    groups: WeightedPoints,
    inverse_distances: Floats,
) -> Floats:
    """[a, b]: the variance of group a along the line to the mean of b."""
    order = np.argsort(labels, kind="stable")
    points, fractions = data.points[order], fractions[order]
    means = groups.points
    matrix = SparseCenterMatrix(means) if is_sparse(means) else np.ascontiguousarray(means.T)
    variances, start = np.empty((len(groups), len(groups))), 0
    for group, stop in enumerate(np.cumsum(np.bincount(labels)).tolist()):
        rows = slice_rows(points, start, stop)
        products = rows @ matrix if isinstance(matrix, np.ndarray) else matrix.multiply_points(rows)
        products -= products[:, [group]]
        products -= fractions[start:stop] @ products
        products *= inverse_distances[group]
        variances[group] = fractions[start:stop] @ np.square(products, out=products)
        start = stop
    return variances
