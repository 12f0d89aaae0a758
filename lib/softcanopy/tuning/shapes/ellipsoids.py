"""Initial ellipsoids, and the evidence that they describe a sample better than spheres do."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from softcanopy.algorithms.gaussians import Gaussians, get_pair_indices
from softcanopy.algorithms.mixture import MIN_GAIN, TRIAL_ITERATIONS, MixtureFit, MixtureSample
from softcanopy.algorithms.weighted_points import compress_labels
from softcanopy.core.arrays import Floats, Ints

MAX_CHOSEN_K = 32
ROWS_PER_COLUMN = 8  # in each cluster, when k is chosen
# Log-likelihoods are in nats per row.
NEGLIGIBLE_GAIN = 0.025  # what doubling k gains on true Gaussians through sampling noise
MAX_NOISE_LEVEL = 0.25
KURTOSIS_TOLERANCE = 0.1  # a piece of a curve has 0.85, and real tables have far over 1
MIN_ELBOW_RATIO = 6  # without clusters, each doubling of k gains a third to a half of the last
MIN_ELONGATION = 0.2  # in two columns, an axis ratio of 1.9
MIN_ACCURACY_GAIN = 0.005  # as a share of the rows
MIN_SEPARATION = 2.0  # of two Gaussians that are four standard deviations apart
MIN_SEPARATION_GAIN = 0.15
MAX_SLICE_SEPARATION = 1.75  # the halves of a uniform distribution have 1.73
MAX_SEPARATION = 3.0


@dataclass(frozen=True)
class EllipsoidCandidate:
    """A mixture on a sample, and measurements that compare it with coarser and finer ones."""

    sample: MixtureSample
    fit: MixtureFit

    @cached_property
    def finer_fit(self) -> MixtureFit:
        return self.sample.split_clusters(self.fit)

    @property
    def noise_level(self) -> float:
        """The smallest gain from doubling k that the sample can resolve."""
        return max(NEGLIGIBLE_GAIN, self.fit.k * self.sample.overfit_per_cluster)

    @property
    def doubling_gain(self) -> float:
        return self._compute_gain(self.fit, self.finer_fit)

    @cached_property
    def halving_loss(self) -> float:
        coarser = self.sample.merge_clusters(self.fit, -(-self.fit.k // 2), TRIAL_ITERATIONS)
        return self._compute_gain(coarser, self.fit)

    @property
    def has_elbow(self) -> bool:
        """Whether k ellipsoids fit far better than k / 2 do, and 2k hardly fit better."""
        return self.halving_loss >= MIN_ELBOW_RATIO * max(self.doubling_gain, self.noise_level)

    @property
    def fits_closely(self) -> bool:
        """Whether the clusters are Gaussian: 2k of them fit no better, and k / 2 fit worse."""
        noise = self.noise_level
        if self.doubling_gain > max(NEGLIGIBLE_GAIN, noise / 2) or noise > MAX_NOISE_LEVEL:
            return False
        if abs(self.sample.measure_kurtosis(self.fit) - 1) > KURTOSIS_TOLERANCE:
            return False
        return self.halving_loss >= max(MIN_ELBOW_RATIO * NEGLIGIBLE_GAIN, noise)

    @property
    def is_elongated(self) -> bool:
        return compute_elongation(self.sample, self.fit.gaussians) >= MIN_ELONGATION

    def is_more_accurate(self, labels: Ints) -> bool:
        """Return whether the ellipsoids expect to misassign fewer rows than `labels` do."""
        weights = self.fit.memberships * self.sample.weights / len(labels)
        overlaps = weights @ np.eye(labels.max() + 1)[labels]
        accuracy = min(overlaps.max(axis=0).sum(), overlaps.max(axis=1).sum())
        # Overfitted ellipsoids are too confident about the rows of the sample.
        min_gain = MIN_ACCURACY_GAIN * (1 + self.noise_level / MAX_NOISE_LEVEL)
        return bool(weights.max(axis=0).sum() - accuracy >= min_gain)

    def is_consistent_with(self, labels: Ints) -> bool:
        """Return whether the ellipsoids agree with `labels`, whose groups are not mere slices."""
        return not self.is_more_accurate(labels) and _are_separated(self.sample, labels)

    def is_better_separated(self, labels: Ints) -> bool:
        """Return whether all ellipsoids are separated, and more so than the groups in `labels`."""
        own, own_mean = compute_separations(self.sample, self.fit.labels)
        _, other_mean = compute_separations(self.sample, labels)
        return bool(own.min() >= MIN_SEPARATION and own_mean >= other_mean + MIN_SEPARATION_GAIN)

    def _compute_gain(self, coarse: MixtureFit, fine: MixtureFit) -> float:
        overfit = (fine.k - coarse.k) * self.sample.overfit_per_cluster
        return fine.log_likelihood - coarse.log_likelihood - overfit


def search_ellipsoids(candidate: EllipsoidCandidate, exhaustive: bool) -> EllipsoidCandidate:
    """Improve `candidate`. Unless `exhaustive`, stop where more clusters always fit better."""
    sample, is_stalled = candidate.sample, False
    while (gain := candidate.doubling_gain) > 2 * candidate.noise_level and not exhaustive:
        trial = sample.merge_clusters(candidate.finer_fit, candidate.fit.k)
        # At a poor local optimum, merging the finer fit recovers much of its gain.
        if trial.log_likelihood - candidate.fit.log_likelihood < gain / 4:
            is_stalled = True
            break
        candidate = EllipsoidCandidate(sample, trial)
    if not exhaustive and sample.measure_kurtosis(candidate.fit) > 1 + KURTOSIS_TOLERANCE:
        return candidate  # merged or sliced Gaussians do not have such heavy tails
    fit, parallel = candidate.fit, sample.fit_parallel_clusters(candidate.fit.k)
    if sample.is_better(parallel, fit):
        fit = parallel
    elif is_stalled:
        return candidate
    fit = sample.refine_fit(fit)
    return candidate if fit is candidate.fit else EllipsoidCandidate(sample, fit)


def fit_excess_ellipsoids(sample: MixtureSample, k_range: range) -> EllipsoidCandidate:
    """Fit half as many clusters as can be chosen; the candidate's finer fit has them all."""
    fit = sample.fit_parallel_clusters(get_initial_count(sample, k_range), TRIAL_ITERATIONS)
    return EllipsoidCandidate(sample, fit)


def get_initial_count(sample: MixtureSample, k_range: range) -> int:
    """Return half the largest k that `k_range` and the number of rows allow, rounded up."""
    row_count, width = sample.points.shape
    max_k = min(k_range[-1], MAX_CHOSEN_K, row_count // (ROWS_PER_COLUMN * (width + 1)))
    return -(-max(max_k, k_range[0]) // 2)


def prune_ellipsoids(candidate: EllipsoidCandidate, k_range: range) -> EllipsoidCandidate:
    """Merge the finer fit of `candidate` until a merge loses more than overfitting explains."""
    sample, fit = candidate.sample, candidate.finer_fit
    fit, step = sample.merge_clusters(fit, k_range[-1], 1), max(fit.k // 4, 1)
    while step and fit.k > k_range[0]:
        coarser = sample.merge_clusters(fit, max(fit.k - step, k_range[0]), TRIAL_ITERATIONS)
        max_loss = MIN_GAIN + 2 * (step + 1) * sample.overfit_per_cluster
        if fit.log_likelihood - coarser.log_likelihood > max_loss:
            step //= 2
        else:
            fit = coarser
    return EllipsoidCandidate(sample, sample.run_em(fit.moments))


def are_clusters_round(sample: MixtureSample, labels: Ints) -> bool:
    """Return whether the groups in `labels` are round, and not slices of parallel clusters."""
    fit = sample.run_em(sample.sum_label_moments(labels), 1)
    if compute_elongation(sample, fit.gaussians) >= MIN_ELONGATION / 2:
        return False
    # A group that holds parts of crossing clusters has a round covariance, but heavy tails.
    if sample.measure_kurtosis(fit) > 1 + KURTOSIS_TOLERANCE:
        return False
    if _are_separated(sample, labels):
        return True
    parallel = sample.fit_parallel_clusters(fit.k, TRIAL_ITERATIONS)
    return not EllipsoidCandidate(sample, parallel).is_elongated


def _are_separated(sample: MixtureSample, labels: Ints) -> bool:
    return bool(compute_separations(sample, labels)[0].min() > MAX_SLICE_SEPARATION)


def compute_elongation(sample: MixtureSample, gaussians: Gaussians) -> float:
    """Return the log-likelihood that `gaussians` gain over spheres of the same total variance."""
    count, width = gaussians.centers.shape
    mean_variances = np.trace(gaussians.covariances, axis1=1, axis2=2) / width
    gains = width * np.log(mean_variances) - np.linalg.slogdet(gaussians.covariances).logabsdet
    return float(gaussians.priors @ gains / 2 - count * sample.overfit_per_cluster)


def compute_separations(sample: MixtureSample, labels: Ints) -> tuple[Floats, float]:
    """Return each group's separation from its closest neighbor, and the mean over the rows.

    The separation is that of `tuning.separation`, but along Fisher's discriminant direction.
    """
    gaussians = sample.estimate_gaussians(sample.sum_label_moments(compress_labels(labels)))
    first, second = get_pair_indices(count := len(gaussians.priors))
    first, second = first[first != second], second[first != second]
    offsets = gaussians.centers[first] - gaussians.centers[second]
    covariances = gaussians.covariances[np.stack([first, second])]
    directions = np.linalg.solve(covariances.sum(axis=0), offsets[..., None])[..., 0]
    deviations = np.sqrt(np.vecdot(directions, np.matvec(covariances, directions))).sum(axis=0)
    pairs = np.full((count, count), MAX_SEPARATION)
    pairs[first, second] = np.vecdot(directions, offsets) / (deviations + np.finfo(float).tiny)
    separations = np.minimum(pairs, pairs.T).min(axis=1)
    return separations, float(gaussians.priors @ separations)
