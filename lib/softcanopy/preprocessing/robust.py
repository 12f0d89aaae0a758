"""Statistics that outliers do not affect, all based on one cutoff rule."""

from dataclasses import dataclass

import numpy as np

from softcanopy.core.arrays import Bools, Floats, divide_safely
from softcanopy.preprocessing.sampling import sample_indices

MIN_INLIER_FRACTION = 0.8
CUTOFF_STDS = 8  # of the distances; about 6 standard deviations of a Gaussian in few columns
MIN_CUTOFF_RATIO = 2  # to the mean distance; in many columns, distances barely vary
SMALL_SAMPLE_COUNT = 10  # at this many distances, the margin is doubled
MAX_INFLATION = 1.5  # of a standard deviation, relative to that of the inliers
COLUMN_VALUES = 64_000
MIN_COLUMN_ROWS = 250
MAX_COLUMN_ROWS = 2000
MAX_COLUMN_VALUES = 4_000_000  # overrides MIN_COLUMN_ROWS, down to MIN_WIDE_ROWS
MIN_WIDE_ROWS = 40
CHUNK_VALUES = 2**18


def estimate_cutoff(distances: Floats) -> Floats:
    """Return the distance beyond which a value is an outlier, along the first axis.

    The lowest `MIN_INLIER_FRACTION` of the positive distances are inliers. The next one joins
    them as long as it is within the cutoff that the inliers so far give. So a heavy tail stays,
    and whatever lies beyond a wide empty range does not. Zeros (ties) and NaN are ignored, and
    with nothing else the result is infinite.
    """
    values = np.sort(np.where(distances > 0, distances, np.inf), axis=0)
    valid_mask = np.isfinite(values)
    first_index = np.ceil(MIN_INLIER_FRACTION * valid_mask.sum(axis=0, keepdims=True)) - 1
    unit = np.take_along_axis(values, first_index.astype(int), axis=0)
    counts = np.arange(1, len(values) + 1).reshape(-1, *[1] * (values.ndim - 1))
    with np.errstate(invalid="ignore", over="ignore"):
        values = values / unit
        means = np.cumsum(values, axis=0) / counts
        stds = np.sqrt(np.maximum(np.cumsum(values**2, axis=0) / counts - means**2, 0))
        margins = np.maximum(CUTOFF_STDS * stds, (MIN_CUTOFF_RATIO - 1) * means)
        cutoffs = means + margins * (1 + SMALL_SAMPLE_COUNT / counts)
    stop_mask = np.ones(values.shape, dtype=bool)
    stop_mask[:-1] = (values[1:] > cutoffs[:-1]) & (counts[:-1] > first_index)
    cutoff = np.take_along_axis(cutoffs, stop_mask.argmax(axis=0, keepdims=True), axis=0) * unit
    return np.asarray(np.where(valid_mask[0], cutoff[0], np.inf))


def compute_quantiles(sorted_values: Floats, fraction: float) -> Floats:
    """Return a quantile of each sorted column, whose NaN come last; 0 for an empty column."""
    position = fraction * np.maximum(np.count_nonzero(~np.isnan(sorted_values), axis=0) - 1, 0)
    columns = np.arange(sorted_values.shape[1])
    lower, upper = (sorted_values[f(position).astype(int), columns] for f in (np.floor, np.ceil))
    return np.asarray(np.nan_to_num(lower + (upper - lower) * (position % 1)))


@dataclass(frozen=True)
class RobustStatistics:
    """Statistics of each column's inliers: the values within `cutoff` of its `median`."""

    median: Floats
    cutoff: Floats
    inliers: Floats  # sorted by column, with NaN for missing values and outliers
    mean: Floats
    std: Floats

    @classmethod
    def from_points(cls, points: Floats) -> RobustStatistics:
        if points.size > CHUNK_VALUES and points.shape[1] > 1:  # the temporaries are 15x as large
            parts = [vars(cls.from_points(half)) for half in np.array_split(points, 2, axis=1)]
            return cls(**{name: np.hstack([part[name] for part in parts]) for name in parts[0]})
        values = np.sort(np.asfortranarray(points), axis=0)
        median = compute_quantiles(values, 0.5)
        deviations = values - median
        cutoff = estimate_cutoff(np.abs(deviations))
        inlier_mask = np.abs(deviations) <= cutoff
        counts = inlier_mask.sum(axis=0)
        shift = divide_safely(np.where(inlier_mask, deviations, 0).sum(axis=0), counts)
        squares = np.square(np.where(inlier_mask, deviations - shift, 0)).sum(axis=0)
        inliers = np.where(inlier_mask, values, np.nan)
        return cls(median, cutoff, inliers, median + shift, np.sqrt(divide_safely(squares, counts)))

    def find_outliers(self, points: Floats) -> Bools:
        """Return the mask of the entries of `points` that are outliers in their column."""
        return np.asarray(np.abs(points - self.median) > self.cutoff)

    def correct_moments(self, mean: Floats, std: Floats) -> tuple[Floats, Floats]:
        """Replace the whole data's `mean` and `std` in the columns where outliers inflate `std`."""
        inflated_mask = (std > MAX_INFLATION * self.std) & (self.std > 0)
        return np.where(inflated_mask, self.mean, mean), np.where(inflated_mask, self.std, std)


def sample_column_rows(points: Floats) -> Floats:
    """Return enough rows for statistics of single columns. The choice depends on no seed."""
    count = int(np.clip(COLUMN_VALUES // points.shape[1], MIN_COLUMN_ROWS, MAX_COLUMN_ROWS))
    count = min(count, max(MAX_COLUMN_VALUES // points.shape[1], MIN_WIDE_ROWS))
    if len(points) > count:
        points = points[sample_indices(len(points), count, 0)]
    return points.astype(float, copy=False)
