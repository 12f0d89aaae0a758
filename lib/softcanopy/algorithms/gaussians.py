"""Weighted Gaussians with full covariance matrices: their densities and regularized estimates.

The negative log density of a Gaussian is linear in the pairwise products of `(x, 1)`. Those
products are the quadratic features of a row, so one matrix product gives the costs of all
clusters, and a second one gives their moments. The functions expect points that are centered and
scaled to about unit variance.
"""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from softcanopy.core.arrays import Floats, Ints

PRIOR_ROWS_PER_COLUMN = 0.5  # the pooled covariance counts as this many rows of every cluster
RIDGE = 1e-6  # relative to a column's pooled variance; makes collinear columns invertible
MIN_VARIANCE = 1e-12  # below it, the quadratic features cancel in float64
MIN_WEIGHT = 1e-12
MAX_COST = 80  # relative to a row's best cluster; larger costs would give subnormal memberships


@dataclass(frozen=True)
class Gaussians:
    """`centers` (clusters, d), `covariances` (clusters, d, d) and `priors` (clusters,)."""

    centers: Floats
    covariances: Floats
    priors: Floats

    @classmethod
    def from_moments(
        cls, moments: Floats, min_variances: Floats, pooled: Floats | None = None
    ) -> Gaussians:
        """Estimate one Gaussian from each matrix of `moments`.

        Parameters
        ----------
        moments : ndarray of shape (clusters, d + 1, d + 1)
            The sums of the outer products of `(x, 1)`, with weights in units of rows.
        min_variances : ndarray of shape (d,)
            Added to the diagonal of every covariance.
        pooled : ndarray of shape (d, d), optional
            The shrinkage target; by default the pooled covariance of `moments`.
        """
        weights = np.maximum(moments[:, -1, -1], MIN_WEIGHT)
        centers = moments[:, -1, :-1] / weights[:, None]
        scatters = moments[:, :-1, :-1] - moments[:, :-1, -1:] * centers[:, None]
        if pooled is None:
            pooled = scatters.sum(axis=0) / weights.sum()
        covariances = estimate_shrunk_covariances(scatters, weights[:, None, None], pooled)
        covariances += np.diag(compute_ridge(np.diag(pooled), min_variances))
        return cls(centers, covariances, weights / weights.sum())

    @cached_property
    def pooled_covariance(self) -> Floats:
        return np.tensordot(self.priors, self.covariances, axes=1)

    @cached_property
    def precisions(self) -> Floats:
        return np.asarray(np.linalg.inv(self.covariances))

    @cached_property
    def offsets(self) -> Floats:
        """Each cluster's cost at its own center."""
        return np.asarray(np.linalg.slogdet(self.covariances).logabsdet / 2 - np.log(self.priors))

    @cached_property
    def coefficients(self) -> Floats:
        """The matrix that maps quadratic features to costs, `-log(prior * density)`, without the
        constant `d * log(2 * pi) / 2`."""
        count, width = self.centers.shape
        linear = np.matvec(self.precisions, self.centers)
        forms = np.zeros((count, width + 1, width + 1))
        forms[:, :-1, :-1], forms[:, :-1, -1] = self.precisions, -linear
        forms[:, -1, -1] = np.vecdot(linear, self.centers) + 2 * self.offsets
        rows, columns = get_pair_indices(width + 1)
        return np.asarray(forms[:, rows, columns] * np.where(rows == columns, 0.5, 1))


def estimate_shrunk_covariances(scatters: Floats, weights: Floats, pooled: Floats) -> Floats:
    """Return `scatters / weights`, shrunk toward `pooled` so that few rows give a full rank."""
    prior_rows = PRIOR_ROWS_PER_COLUMN * len(pooled)
    return (scatters + prior_rows * pooled) / (weights + prior_rows)


def compute_ridge(pooled_variances: Floats, min_variances: Floats) -> Floats:
    """Return the amount to add to each column's variance."""
    return RIDGE * np.abs(pooled_variances) + min_variances + MIN_VARIANCE


@cache
def get_pair_indices(size: int) -> tuple[Ints, Ints]:
    """Return the row and column indices of the upper triangle of a `size` x `size` matrix."""
    rows, columns = np.triu_indices(size)
    return rows, columns


def compute_quadratic_features(points: Floats) -> Floats:
    """Return the pairwise products of `(x, 1)` for each row x, shape (pairs, rows)."""
    augmented = np.ones((points.shape[1] + 1, len(points)))
    augmented[:-1] = points.T
    features, start = np.empty((len(get_pair_indices(len(augmented))[0]), len(points))), 0
    for index, column in enumerate(augmented):
        stop = start + len(augmented) - index
        np.multiply(augmented[index:], column, out=features[start:stop])
        start = stop
    return features


def sum_moments(weights: Floats, features: Floats) -> Floats:
    """Return (clusters, d + 1, d + 1) moments from (clusters, rows) `weights`."""
    size = int((2 * len(features)) ** 0.5)
    rows, columns = get_pair_indices(size)
    moments = np.empty((len(weights), size, size))
    moments[:, rows, columns] = moments[:, columns, rows] = weights @ features.T
    return moments


def compute_likelihood_ratios(
    costs: Floats, temperature: float = 1, dtype: type = float
) -> tuple[Floats, Floats]:
    """Overwrite (clusters, rows) `costs` with `exp((min_cost - cost) / temperature)`.

    Returns that array, whose maximum in each column is exactly 1, and each row's minimum cost.
    `dtype` is the precision of the exponential, which is several times faster in float32.
    """
    min_costs = costs.min(axis=0)
    np.subtract(min_costs, costs, out=costs)
    if temperature != 1:
        costs /= temperature
    np.maximum(costs, -MAX_COST, out=costs)
    return np.exp(costs, out=costs, dtype=dtype), min_costs
