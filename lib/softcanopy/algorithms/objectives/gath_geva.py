"""Gath-Geva clustering (1989): each cluster is an ellipsoid with its own covariance and prior."""

from dataclasses import dataclass, replace

import numpy as np

from softcanopy.algorithms.gaussians import MIN_WEIGHT, compute_likelihood_ratios
from softcanopy.algorithms.objectives.ellipsoid_kernels import (
    DiagonalKernel,
    EllipsoidKernel,
    FullKernel,
)
from softcanopy.algorithms.objectives.shaped import CostMemberships, ShapedObjective
from softcanopy.core.arrays import Floats, find_first_true, to_dense
from softcanopy.core.blocks import Block
from softcanopy.distances.measures import Measure
from softcanopy.preprocessing.feature_space import FeatureSpace

MAX_FULL_COVARIANCE_COLUMNS = 64


@dataclass(frozen=True)
class EllipsoidStatistics:
    """The weighted moments of each cluster, in the kernel's normalized coordinates."""

    row_count: int
    weighted_row_count: int  # the rows whose weight is above 0
    objective: float
    moments: Floats  # the last entry of each cluster's moments is its weight

    @property
    def weight(self) -> Floats:
        return self.moments[:, -1, -1]

    def merge(self, other: EllipsoidStatistics) -> EllipsoidStatistics:
        sums = {name: value + getattr(other, name) for name, value in vars(self).items()}
        return replace(self, **sums)


@dataclass(frozen=True, kw_only=True)
class GathGeva(ShapedObjective[EllipsoidKernel, EllipsoidStatistics]):
    """Minimizes the negative log-likelihood of a Gaussian mixture.

    Rows weigh on a cluster by their posterior probability, so an update is one step of
    expectation-maximization. Memberships are proportional to `(prior * density) ** (1 / (m - 1))`,
    which at m = 2 is the posterior. A row's distance is the Mahalanobis distance.

    Attributes
    ----------
    min_variances : ndarray of shape (d,)
        Added to each column's variance in every cluster.
    """

    shape = "ellipsoid"
    relative_delta = 1e-3  # the sampling error of a covariance is larger up to a million rows

    min_variances: Floats

    def pack_parameters(self, centers: Floats, factors: Floats, priors: Floats) -> Floats:
        """Return one row per cluster: its center, its covariance's square root and its prior's.

        Any extrapolation of square roots is a valid model. The prior is scaled to a length like
        the other entries.
        """
        factors = factors.reshape(len(centers), -1)
        return np.column_stack([centers, factors, np.sqrt(priors) * np.abs(factors).max()])

    def unpack_parameters(self, parameters: Floats) -> tuple[Floats, Floats, Floats]:
        """Return the arguments of `pack_parameters`."""
        width = len(self.min_variances)
        factors, roots = parameters[:, width:-1], np.abs(parameters[:, -1])
        if width <= MAX_FULL_COVARIANCE_COLUMNS:
            factors = factors.reshape(-1, width, width)
        priors = np.maximum(np.square(roots / roots.max()), MIN_WEIGHT)
        return parameters[:, :width], factors, priors / priors.sum()

    def get_centers(self, parameters: Floats) -> Floats:
        return parameters[:, : len(self.min_variances)]

    def build_kernel(
        self, parameters: Floats, space: FeatureSpace | None = None
    ) -> EllipsoidKernel:
        centers, factors, priors = self.unpack_parameters(parameters)
        return (FullKernel if factors.ndim == 3 else DiagonalKernel)(centers, factors, priors)

    def compute_memberships(self, kernel: EllipsoidKernel, tile: Block) -> CostMemberships:
        ratios = np.empty((len(kernel.centers), tile.row_count))
        nearest_squared, row_costs = np.empty((2, tile.row_count))
        for group in kernel.iter_groups(to_dense(tile.points)):
            posterior, min_costs = compute_likelihood_ratios(group.costs.copy())
            row_costs[group.indices] = min_costs - np.log(posterior.sum(axis=0))
            best = find_first_true(posterior == 1), np.arange(len(min_costs))
            offsets = np.broadcast_to(group.offsets, posterior.shape)[best]
            nearest_squared[group.indices] = np.maximum(2 * (min_costs - offsets), 0)
            if self.fuzziness != 2:
                posterior, _ = compute_likelihood_ratios(group.costs, self.fuzziness - 1)
            ratios[:, group.indices] = posterior
        invalid_mask = _find_empty_rows(to_dense(tile.points))
        totals = ratios.sum(axis=0)
        return CostMemberships(ratios, totals, nearest_squared, invalid_mask, row_costs)

    def compute_statistics(self, kernel: EllipsoidKernel, tile: Block) -> EllipsoidStatistics:
        row_weights = np.ones(tile.row_count) if tile.weights is None else tile.weights
        if (invalid_mask := _find_empty_rows(to_dense(tile.points))) is not None:
            row_weights = row_weights * ~invalid_mask
        objective, moments = 0.0, []
        for group in kernel.iter_groups(to_dense(tile.points)):
            # The noise cluster has the density of the widest cluster at `noise_distance`.
            max_costs = group.offsets.max(axis=0) + self.noise_distance**2 / 2
            ratios, min_costs = compute_likelihood_ratios(group.costs)
            totals, weights = ratios.sum(axis=0), row_weights[group.indices]
            objective += float(weights @ np.minimum(min_costs - np.log(totals), max_costs))
            ratios *= weights * (min_costs <= max_costs) / totals
            moments.append(group.sum_moments(ratios))
        weighted_count = int(np.count_nonzero(row_weights))
        return EllipsoidStatistics(
            tile.row_count, weighted_count, objective, np.add.reduce(moments)
        )

    def update_parameters(self, parameters: Floats, statistics: EllipsoidStatistics) -> Floats:
        if not (total := statistics.weight.sum()):
            return parameters
        # A weight counts as that many rows, unless the weights average below 1.
        moments = statistics.moments * max(1, statistics.weighted_row_count / total)
        kernel = self.build_kernel(parameters)
        centers, factors = kernel.estimate_clusters(moments, self.min_variances)
        empty_mask = moments[:, -1, -1] < MIN_WEIGHT
        centers[empty_mask] = self.get_centers(parameters)[empty_mask]
        return self.pack_parameters(centers, factors, statistics.weight / total)

    def compute_shift(self, previous: Floats, current: Floats, measure: Measure) -> Floats:
        """Return the larger of each center's shift and the mean shift of its ellipsoid's axes."""
        width = len(self.min_variances)
        axis_shifts = np.linalg.norm((current - previous)[:, width:-1], axis=1) / width**0.5
        return np.asarray(np.fmax(super().compute_shift(previous, current, measure), axis_shifts))


def _find_empty_rows(points: Floats) -> np.ndarray | None:
    """Return a mask of the rows whose values are all missing, or None if there are none."""
    if not np.isnan(points[:, 0]).any():
        return None
    mask = np.asarray(np.isnan(points).all(axis=1))
    return mask if mask.any() else None
