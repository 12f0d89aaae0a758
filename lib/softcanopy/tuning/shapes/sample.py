"""The rows on which cluster shapes are compared and initialized."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from softcanopy.algorithms.mixture import MixtureSample
from softcanopy.algorithms.weighted_points import WeightedPoints
from softcanopy.core.arrays import Bools, Floats, Ints, divide_safely, to_dense
from softcanopy.distances.pairwise import PairwiseDistances
from softcanopy.preprocessing.imputation import impute_missing_values
from softcanopy.preprocessing.sampling import sample_indices
from softcanopy.tuning.sample import TuningSample
from softcanopy.tuning.start import Start

MIN_COMPLETE_ROWS = 500
MIN_CLUSTER_ROWS = 2


@dataclass(frozen=True, kw_only=True)
class ShapeSample(WeightedPoints):
    """Distinct rows without missing values, in feature space, and their spherical clusters.

    Attributes
    ----------
    labels : ndarray of shape (rows,)
        Each row's cluster among the spheres that are not rare, numbered consecutively.
    rare_mask : ndarray of shape (spheres,)
        True for a sphere with too few rows here to have a shape. It remains a cluster as it is.
    """

    labels: Ints
    rare_mask: Bools
    seed: int

    @classmethod
    def from_spheres(cls, sample: TuningSample, spheres: Start, max_rows: int) -> ShapeSample:
        """Draw up to `max_rows` rows: complete ones if there are enough, else imputed ones.

        Outliers are left out.
        """
        points, weights, missing_mask = sample.points, sample.weights, sample.missing_mask
        if missing_mask is not None and has_complete_rows(sample):
            points, weights = (array[~missing_mask.any(axis=1)] for array in (points, weights))
        else:
            points = impute_missing_values(to_dense(points), missing_mask, sample.seed)
        indices = sample_indices(len(points), max_rows, sample.seed)
        points = np.ascontiguousarray(points[indices], dtype=float)
        keys = (points + 0.0).view(f"V{points.strides[0]}").ravel()  # adding 0.0 turns -0.0 into it
        _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
        points, weights = points[first], np.bincount(inverse, weights[indices])
        pairwise = PairwiseDistances(sample.space.measure, spheres.centers)
        labels, nearest = pairwise.find_nearest_centers(points)
        distances = nearest.clip(min=0) ** (1 / pairwise.measure.matrix_power)
        inlier_mask = distances <= max(spheres.noise_distance, distances.min())
        sizes = np.bincount(labels[inverse][inlier_mask[inverse]], minlength=len(spheres.centers))
        rare_mask = sizes < min(MIN_CLUSTER_ROWS, int(sizes.max()))
        kept = inlier_mask & ~rare_mask[labels]
        labels = (np.cumsum(~rare_mask) - 1)[labels[kept]]
        weights = weights[kept] / weights[kept].mean()
        return cls(points[kept], weights, labels=labels, rare_mask=rare_mask, seed=sample.seed)

    @property
    def k(self) -> int:
        return int(self.labels.max()) + 1

    @cached_property
    def mean(self) -> Floats:
        return np.asarray(self.weights @ self.points / len(self))

    @cached_property
    def resolutions(self) -> Floats:
        """The typical step between adjacent values of each column; 0 for a constant column."""
        steps = np.diff(np.sort(self.points.T, axis=1))
        return np.array([np.median(row[row > 0]) if row.any() else 0.0 for row in steps])

    @cached_property
    def unit(self) -> float:
        """The root mean square deviation of a value from its column's mean."""
        return float(np.sqrt(np.square(self.points - self.mean).mean())) or 1.0

    @cached_property
    def mixture(self) -> MixtureSample:
        """The columns that vary, normalized by `mean` and `unit`.

        A value that is rounded to a step has an error of variance `step ** 2 / 12`. That is the
        floor for the variances, so that no cluster collapses on one value of a discrete column.
        """
        varying_mask = self.resolutions > 0
        points = (self.points - self.mean)[:, varying_mask] / self.unit
        min_variances = np.square(self.resolutions[varying_mask] / self.unit) / 12
        return MixtureSample(points, self.weights, min_variances, self.seed)

    def add_jitter(self) -> Floats:
        """Return the points with uniform noise that closes the gaps between discrete values."""
        noise = np.random.default_rng(self.seed).uniform(-0.5, 0.5, self.points.shape)
        return np.asarray(self.points + noise * self.resolutions)

    def measure_disagreement(self, labels: Ints) -> float:
        """Return the share of the weight that `labels` groups differently from the spheres."""
        count = int(labels.max()) + 1
        pairs = np.bincount(self.labels * count + labels, self.weights, self.k * count)
        overlaps = pairs.reshape(self.k, count)
        matched = min(overlaps.max(axis=0).sum(), overlaps.max(axis=1).sum())
        return float(1 - divide_safely(matched, overlaps.sum()))


def has_complete_rows(sample: TuningSample) -> bool:
    """Return whether enough rows have no missing value to represent the sample."""
    if sample.missing_mask is None:
        return True
    count = np.count_nonzero(~sample.missing_mask.any(axis=1))
    return bool(count >= min(MIN_COMPLETE_ROWS, len(sample) / 2))
