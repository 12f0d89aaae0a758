"""Fit a Gaussian mixture to a sample, escaping local optima by splitting and merging clusters."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from softcanopy.algorithms.gaussians import (
    PRIOR_ROWS_PER_COLUMN,
    Gaussians,
    compute_likelihood_ratios,
    compute_quadratic_features,
    sum_moments,
)
from softcanopy.algorithms.microclusters import (
    build_microclusters,
    choose_microcluster_count,
    merge_microclusters,
)
from softcanopy.algorithms.weighted_points import WeightedPoints
from softcanopy.core.arrays import Floats, Ints

# Log-likelihoods are in nats per row.
TOLERANCE = 1e-3  # the gain per EM iteration at which a fit stops, for every four columns
MIN_GAIN = 0.01  # the gain for which a fit replaces another one
MAX_ITERATIONS = 60
TRIAL_ITERATIONS = 15  # for fits that are only merged or compared
MAX_SEARCH_ROUNDS = 8
WHITENING_ROUNDS = 6


@dataclass(frozen=True)
class MixtureFit:
    """Gaussians, with the memberships and moments of the sample under them."""

    gaussians: Gaussians
    memberships: Floats  # (clusters, rows)
    moments: Floats
    log_likelihood: float

    @property
    def k(self) -> int:
        return len(self.moments)

    @cached_property
    def labels(self) -> Ints:
        return np.asarray(self.memberships.argmax(axis=0))


@dataclass(frozen=True)
class MixtureSample:
    """Centered rows of about unit variance, their weights with mean 1, and variance floors."""

    points: Floats
    weights: Floats
    min_variances: Floats
    seed: int

    @cached_property
    def overfit_per_cluster(self) -> float:
        """The log-likelihood that one superfluous cluster is expected to gain on these rows."""
        return len(self._features) / (2 * len(self.points))

    def sum_label_moments(self, labels: Ints, k: int = 0) -> Floats:
        """Return the moments of the hard partition `labels`, for at least `k` clusters."""
        indicators = labels == np.arange(max(k, int(labels.max()) + 1))[:, None]
        return sum_moments(indicators * self.weights, self._features)

    def estimate_gaussians(self, moments: Floats) -> Gaussians:
        return Gaussians.from_moments(moments, self.min_variances)

    def run_em(self, moments: Floats, max_iter: int = MAX_ITERATIONS) -> MixtureFit:
        """Run expectation-maximization from the clusters that `moments` describe."""
        log_likelihood = -np.inf
        for _ in range(max_iter):
            gaussians = self.estimate_gaussians(moments)
            costs = gaussians.coefficients @ self._features
            ratios, min_costs = compute_likelihood_ratios(costs, dtype=np.float32)
            totals, previous = ratios.sum(axis=0), log_likelihood
            log_likelihood = float(self.weights @ (np.log(totals) - min_costs)) / len(totals)
            ratios *= self.weights / totals
            moments = sum_moments(ratios, self._features)
            if log_likelihood - previous < TOLERANCE * max(1, self.points.shape[1] / 4):
                break
        return MixtureFit(gaussians, ratios / self.weights, moments, log_likelihood)

    def split_clusters(self, fit: MixtureFit, whiten: bool = False) -> MixtureFit:
        """Bisect every cluster of `fit` across its longest axis, and refit.

        With `whiten`, lengths are relative to the pooled covariance, which separates parallel
        clusters that share one Gaussian.
        """
        gaussians = fit.gaussians
        basis = np.eye(self.points.shape[1])
        if whiten:
            basis = _compute_whitening(gaussians.pooled_covariance)
        axes = np.linalg.eigh(basis.T @ gaussians.covariances @ basis).eigenvectors[..., -1]
        axes = axes @ basis.T
        side_mask = axes @ self.points.T > np.vecdot(axes, gaussians.centers)[:, None]
        halves = sum_moments(fit.memberships * self.weights * side_mask, self._features)
        return self.run_em(np.concatenate([halves, fit.moments - halves]), TRIAL_ITERATIONS)

    def merge_clusters(self, fit: MixtureFit, k: int, max_iter: int = MAX_ITERATIONS) -> MixtureFit:
        """Greedily merge the pair that loses the least likelihood until `k` remain, and refit."""
        pooled, moments = fit.gaussians.pooled_covariance, fit.moments.copy()
        prior_rows = PRIOR_ROWS_PER_COLUMN * len(pooled)
        pooled_log_volume = np.linalg.slogdet(pooled).logabsdet / 2

        def compute_costs(moments: Floats) -> Floats:
            covariances = Gaussians.from_moments(moments, self.min_variances, pooled).covariances
            weights = np.maximum(moments[:, -1, -1], 1)
            log_volumes = np.linalg.slogdet(covariances).logabsdet / 2 - pooled_log_volume
            return np.asarray((weights + prior_rows) * log_volumes - weights * np.log(weights))

        def update_losses(cluster: int, others: Ints) -> None:
            merged = compute_costs(moments[cluster] + moments[others])
            losses[cluster, others] = merged - costs[cluster] - costs[others]
            losses[others, cluster] = losses[cluster, others]

        costs, losses = compute_costs(moments), np.full((fit.k, fit.k), np.inf)
        active = np.arange(fit.k)
        for cluster in range(1, fit.k):
            update_losses(cluster, active[:cluster])
        while len(active) > k:
            kept, removed = divmod(int(losses.argmin()), fit.k)
            moments[kept] += moments[removed]
            costs[kept] += costs[removed] + losses[kept, removed]
            losses[removed] = losses[:, removed] = np.inf
            active = active[active != removed]
            update_losses(kept, active[active != kept])
        return self.run_em(moments[active], max_iter)

    def fit_parallel_clusters(self, k: int, max_iter: int = MAX_ITERATIONS) -> MixtureFit:
        """Fit from a k-means partition in which all clusters share one covariance.

        Spheres cut across parallel elongated clusters, and no split or merge undoes that.
        """
        labels = np.zeros(len(self.points), dtype=np.int64)
        points = self._standardize_points(self.estimate_gaussians(self.sum_label_moments(labels)))
        no_seeds = np.empty(0, dtype=np.int64)
        labels = build_microclusters(points, choose_microcluster_count(k), no_seeds, self.seed)
        labels = merge_microclusters(k, points, labels)
        for _ in range(WHITENING_ROUNDS):
            points = self._standardize_points(
                self.estimate_gaussians(self.sum_label_moments(labels))
            )
            labels = points.run_lloyd(labels, 2)
        return self.run_em(self.sum_label_moments(labels, k), max_iter)

    def refine_fit(self, fit: MixtureFit) -> MixtureFit:
        """Split and merge the clusters of `fit` for as long as the likelihood rises."""
        for _ in range(MAX_SEARCH_ROUNDS):
            finer_fits = (self.split_clusters(fit, whiten) for whiten in (False, True))
            trials = (self.merge_clusters(finer, fit.k) for finer in finer_fits)
            improved = next((trial for trial in trials if self.is_better(trial, fit)), None)
            if improved is None:
                break
            fit = improved
        return fit

    def measure_kurtosis(self, fit: MixtureFit) -> float:
        """Return Mardia's kurtosis within the clusters, relative to that of a Gaussian."""
        gaussians, width = fit.gaussians, self.points.shape[1]
        squared = 2 * (gaussians.coefficients @ self._features - gaussians.offsets[:, None])
        weights = fit.memberships * self.weights / len(self.points)
        second, fourth = np.vdot(weights, squared), np.vdot(weights, squared**2)
        return float(fourth / second**2 * width / (width + 2))

    def is_better(self, trial: MixtureFit, fit: MixtureFit) -> bool:
        """Return whether `trial` gains more over `fit` than sampling noise explains."""
        noise = 2 * (fit.k * len(self._features)) ** 0.5 / len(self.points)
        return bool(trial.log_likelihood - fit.log_likelihood > max(MIN_GAIN, noise))

    def _standardize_points(self, gaussians: Gaussians) -> WeightedPoints:
        whitening = _compute_whitening(gaussians.pooled_covariance)
        return WeightedPoints(self.points @ whitening, self.weights)

    @cached_property
    def _features(self) -> Floats:
        return compute_quadratic_features(self.points)


def _compute_whitening(covariance: Floats) -> Floats:
    """Return a matrix W for which `points @ W` turns `covariance` into the identity."""
    return np.asarray(np.linalg.inv(np.linalg.cholesky(covariance)).T)
