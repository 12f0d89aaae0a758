"""Weighted points in memory, and their hard partitions under Euclidean distance.

A center is a mean under every measure, so initialization uses Euclidean geometry. Sparse points
and their means stay sparse.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from softcanopy.core.arrays import (
    Floats,
    Ints,
    Points,
    build_selection,
    compute_squared_norms,
    divide_safely,
    is_sparse,
    scale_rows,
    take_rows,
)
from softcanopy.distances.measures import SQUARED_EUCLIDEAN, Measure, Tanimoto
from softcanopy.distances.pairwise import PairwiseDistances, estimate_origin, needs_shift

DIGITS = 12
MIN_FLOAT32_SIZE = 1e7  # multiplications; below it, float32 saves less than its setup costs
ROUNDING_ERROR = 1e-14  # relative to a squared norm
LLOYD_TOLERANCE = 2e-3  # the minimum relative decrease in inertia per iteration


@dataclass(frozen=True)
class WeightedPoints:
    """Rows of shape (rows, features) without missing values, and their positive weights."""

    points: Points
    weights: Floats

    @staticmethod
    def from_measure(points: Points, weights: Floats, measure: Measure) -> WeightedPoints:
        """Normalize the rows if `measure` compares directions, and center dense points."""
        if measure.needs_direction or (isinstance(measure, Tanimoto) and is_sparse(points)):
            points = normalize_rows(points)
        if not is_sparse(points):
            points = np.ascontiguousarray(points - estimate_origin(points))
        return WeightedPoints(points, weights)

    def __len__(self) -> int:
        return len(self.weights)

    @cached_property
    def norms(self) -> Floats:
        """The squared norm of each point."""
        return compute_squared_norms(self.points)

    def select_rows(self, indices: Ints) -> WeightedPoints:
        return WeightedPoints(take_rows(self.points, indices), self.weights[indices])

    def find_nearest_centers(self, centers: Points) -> tuple[Ints, Floats]:
        """Return the index of each point's nearest center and the squared distance to it."""
        is_large = centers.shape[0] * (self.points.size + 8 * len(self)) >= MIN_FLOAT32_SIZE
        dtype = np.float32 if is_large else np.float64
        distances = PairwiseDistances(
            SQUARED_EUCLIDEAN,
            centers,
            is_sparse(self.points),
            dtype,
            are_centered=self._is_centered,
        )
        return distances.find_nearest_centers(self.points, self.norms)

    def aggregate_groups(self, labels: Ints) -> WeightedPoints:
        """Return each group's mean and weight. `labels` are consecutive integers from 0."""
        weights = np.bincount(labels, self.weights).astype(float)
        fractions = self.weights / weights[labels]
        count, width = len(weights), self.points.shape[1]
        if is_sparse(self.points) or min(count, width) >= 32:
            fractions = fractions.astype(self.points.dtype)
            means = (
                build_selection(fractions, labels, np.arange(len(self)), (count, len(self)))
                @ self.points
            )
        elif count < width:
            matrix = np.zeros((count, len(self)), self.points.dtype)
            matrix[labels, np.arange(len(self))] = fractions
            means = matrix @ self.points
        else:
            means = np.stack([np.bincount(labels, fractions * c) for c in self._columns], axis=1)
        return WeightedPoints(means, weights)

    def compute_inertia(self, labels: Ints, groups: WeightedPoints) -> Floats:
        """Return each group's weighted sum of squared distances from its mean.

        `groups` is the result of `aggregate_groups(labels)`.
        """
        second_moments = np.bincount(labels, self.weights * self.norms)
        return np.maximum(second_moments - groups.weights * groups.norms, 0)

    def run_lloyd(self, labels: Ints, max_iter: int = 10) -> Ints:
        """Run k-means from `labels` until it converges or a group would become empty."""
        inertia = np.inf
        for _ in range(max_iter):
            groups = self.aggregate_groups(labels)
            new_labels, squared = self.find_nearest_centers(groups.points)
            if not np.bincount(new_labels, minlength=len(groups)).all():
                break
            labels, previous_inertia, inertia = new_labels, inertia, float(self.weights @ squared)
            if inertia >= previous_inertia * (1 - LLOYD_TOLERANCE):
                break
        return labels

    def compute_squared_distances(self) -> Floats:
        """Return the (rows, rows) squared distances; those within rounding error are 0."""
        distances = PairwiseDistances(SQUARED_EUCLIDEAN, self.points, is_sparse(self.points))
        squared = distances.compute_tile(self.points, self.norms).distance_matrix
        squared[squared <= ROUNDING_ERROR * np.maximum(self.norms[:, None], self.norms)] = 0
        return squared

    @cached_property
    def _is_centered(self) -> bool:
        return is_sparse(self.points) or not needs_shift(self.points)

    @cached_property
    def _columns(self) -> Floats:
        return np.ascontiguousarray(self.points.T)


def normalize_rows(points: Points) -> Points:
    """Scale rows to unit length, rounded so that parallel rows become equal."""
    points = scale_rows(points, divide_safely(1, np.sqrt(compute_squared_norms(points))))
    values = points.data if is_sparse(points) else points
    values.round(DIGITS, out=values)
    return points


def compress_labels(labels: Ints) -> Ints:
    """Relabel the same partition with consecutive integers from 0."""
    return np.asarray((np.cumsum(np.bincount(labels) > 0) - 1)[labels])
