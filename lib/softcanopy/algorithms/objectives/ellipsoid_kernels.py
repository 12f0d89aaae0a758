"""The costs and moments of a tile under full or diagonal covariances, with missing values.

A row's cost in a cluster is `-log(prior * density)`. With missing values the density is the
marginal one of the row's other columns, and the moments are the expected ones given those columns.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from softcanopy.algorithms.gaussians import (
    MIN_VARIANCE,
    MIN_WEIGHT,
    Gaussians,
    compute_quadratic_features,
    compute_ridge,
    estimate_shrunk_covariances,
    sum_moments,
)
from softcanopy.core.arrays import Floats, Ints

TILE_VALUES = 2**18
MIN_TILE_ROWS = 256
LOG_NORMALIZER = math.log(2 * math.pi) / 2  # of a density, per column


@dataclass(frozen=True)
class RowGroup:
    """The rows of a tile at `indices`, which one formula evaluates together."""

    indices: Ints | slice
    costs: Floats  # (clusters, rows)
    offsets: Floats  # the costs at zero distance, shape (clusters, 1) or (clusters, rows)
    sum_moments: Callable[[Floats], Floats]  # from (clusters, rows) weights


class EllipsoidKernel(ABC):
    """Evaluates tiles in normalized coordinates, `(x - origin) / unit`.

    Parameters
    ----------
    centers : ndarray of shape (clusters, d)
    factors : ndarray of shape (clusters, d, d), or (clusters, d) for diagonal covariances
        The square roots of the covariances.
    priors : ndarray of shape (clusters,)
    """

    def __init__(self, centers: Floats, factors: Floats, priors: Floats, row_values: int) -> None:
        self.origin, self.priors = priors @ centers, priors
        extents = np.abs(factors).reshape(*centers.shape, -1).max(axis=(0, 2))
        self.unit = np.maximum(extents, np.ptp(centers, axis=0))
        self.centers = (centers - self.origin) / self.unit
        self.log_units = np.log(self.unit) + LOG_NORMALIZER
        self.tile_rows = max(MIN_TILE_ROWS, TILE_VALUES // (len(centers) + row_values))

    @abstractmethod
    def iter_groups(self, points: Floats) -> Iterator[RowGroup]:
        """Evaluate `points`, given in the feature space; each row is in one group."""

    @abstractmethod
    def estimate_clusters(self, moments: Floats, min_variances: Floats) -> tuple[Floats, Floats]:
        """Return the centers and covariance factors in the feature space."""

    def compute_distances(self, points: Floats) -> Floats:
        """Return (rows, clusters) Mahalanobis distances; NaN for a row with no values."""
        squared = np.empty((len(self.centers), len(points)))
        for group in self.iter_groups(points):
            squared[:, group.indices] = 2 * (group.costs - group.offsets)
        squared[:, np.isnan(points).all(axis=1)] = np.nan
        return np.sqrt(squared.clip(min=0)).T

    def _normalize_points(self, points: Floats) -> Floats:
        columns = np.subtract(points.T, self.origin[:, None], order="C")
        columns /= self.unit[:, None]
        return np.asarray(columns.T)


class FullKernel(EllipsoidKernel):
    def __init__(self, centers: Floats, factors: Floats, priors: Floats) -> None:
        width = centers.shape[1]
        super().__init__(centers, factors, priors, (width + 1) * (width + 2) // 2)
        factors = factors / self.unit[:, None]
        covariances = factors @ factors.mT + MIN_VARIANCE * np.eye(width)
        self.gaussians = Gaussians(self.centers, covariances, priors)
        self._coefficients = self.gaussians.coefficients.copy()
        self._coefficients[:, -1] += self.log_units.sum()
        self._offsets = self.gaussians.offsets[:, None] + self.log_units.sum()

    def iter_groups(self, points: Floats) -> Iterator[RowGroup]:
        points = self._normalize_points(points)
        if not np.isnan(points.sum()):
            yield self._evaluate_complete_rows(points, slice(None))
            return
        missing_counts = np.isnan(points).sum(axis=1)
        for count in np.unique(missing_counts).tolist():
            indices = np.flatnonzero(missing_counts == count)
            if not count:
                yield self._evaluate_complete_rows(points[indices], indices)
                continue
            size = max(1, 4 * TILE_VALUES // (self.centers.size + len(self.centers) * count**2))
            for batch in np.split(indices, range(size, len(indices), size)):
                yield self._evaluate_incomplete_rows(points[batch], batch)

    def estimate_clusters(self, moments: Floats, min_variances: Floats) -> tuple[Floats, Floats]:
        gaussians = Gaussians.from_moments(moments, min_variances / self.unit**2)
        factors = np.linalg.cholesky(gaussians.covariances) * self.unit[:, None]
        return gaussians.centers * self.unit + self.origin, factors

    def _evaluate_complete_rows(self, points: Floats, indices: Ints | slice) -> RowGroup:
        features = compute_quadratic_features(points)
        costs = self._coefficients @ features
        return RowGroup(indices, costs, self._offsets, lambda u: sum_moments(u, features))

    def _evaluate_incomplete_rows(self, points: Floats, indices: Ints) -> RowGroup:
        """All `points` lack the same number of values.

        The conditional covariance of the missing columns is the inverse of their block of the
        precision matrix, so only small matrices are inverted, once per pattern.
        """
        missing_mask, precisions = np.isnan(points), self.gaussians.precisions
        missing = np.nonzero(missing_mask)[1].reshape(len(points), -1)
        patterns, pattern_indices = np.unique(missing, axis=0, return_inverse=True)
        block = (slice(None), patterns[:, :, None], patterns[:, None, :])
        conditional_covariances = np.linalg.inv(precisions[block])
        deviations = np.where(missing_mask, 0, points - self.centers[:, None])
        gradients = deviations @ precisions
        missing_gradients = np.take_along_axis(gradients, missing[None], axis=2)
        expected = -np.matvec(conditional_covariances[:, pattern_indices], missing_gradients)
        squared = np.vecdot(deviations, gradients) + np.vecdot(expected, missing_gradients)
        log_volumes = np.linalg.slogdet(conditional_covariances).logabsdet / 2
        log_volumes += self.log_units[patterns].sum(axis=1)
        offsets = self._offsets - log_volumes[:, pattern_indices]

        def sum_expected_moments(weights: Floats) -> Floats:
            np.put_along_axis(deviations, missing[None], expected, axis=2)
            completed = np.ones((*weights.shape, points.shape[1] + 1))
            completed[..., :-1] = deviations + self.centers[:, None]
            moments = (completed * weights[..., None]).mT @ completed
            pattern_weights = np.zeros((len(patterns), len(weights)))
            np.add.at(pattern_weights, pattern_indices, weights.T)
            np.add.at(moments, block, conditional_covariances * pattern_weights.T[..., None, None])
            return np.asarray(moments)

        return RowGroup(indices, squared / 2 + offsets, offsets, sum_expected_moments)


class DiagonalKernel(EllipsoidKernel):
    """Its moments have shape (clusters, 3, d): the sums of `x ** 2`, `x` and 1 by column."""

    def __init__(self, centers: Floats, factors: Floats, priors: Floats) -> None:
        super().__init__(centers, factors, priors, 3 * centers.shape[1])
        variances = np.square(factors / self.unit) + MIN_VARIANCE
        means, ones = self.centers, np.ones_like(variances)
        self._log_deviations = np.log(variances) / 2 + self.log_units
        self._expected_moments = np.stack([variances + means**2, means, ones], axis=1)
        coefficients = np.stack([ones, -2 * means, means**2], axis=1) / (2 * variances[:, None])
        self._coefficients = coefficients.reshape(len(centers), -1)

    def iter_groups(self, points: Floats) -> Iterator[RowGroup]:
        columns = self._normalize_points(points).T
        present_mask = ~np.isnan(columns)
        columns[~present_mask] = 0
        features = np.concatenate([columns**2, columns, present_mask])
        offsets = self._log_deviations @ features[-len(columns) :] - np.log(self.priors)[:, None]

        def sum_expected_moments(weights: Floats) -> Floats:
            moments = (weights @ features.T).reshape(len(weights), 3, -1)
            missing_weights = weights.sum(axis=1)[:, None, None] - moments[:, 2:]
            return np.asarray(moments + missing_weights * self._expected_moments)

        costs = self._coefficients @ features + offsets
        yield RowGroup(slice(None), costs, offsets, sum_expected_moments)

    def estimate_clusters(self, moments: Floats, min_variances: Floats) -> tuple[Floats, Floats]:
        weights = np.maximum(moments[:, 2], MIN_WEIGHT)
        centers = moments[:, 1] / weights
        scatters = moments[:, 0] - moments[:, 1] * centers
        pooled = scatters.sum(axis=0) / weights.sum(axis=0)
        # Each variance is estimated on its own, like a covariance matrix of one column.
        variances = estimate_shrunk_covariances(scatters, weights, pooled[None])
        variances += compute_ridge(pooled, min_variances / self.unit**2)
        return centers * self.unit + self.origin, np.sqrt(variances) * self.unit
