"""Column statistics of dense input, and the scalings that are estimated from them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from softcanopy.algorithms.weighted_points import WeightedPoints
from softcanopy.core.arrays import Bools, Floats, divide_safely, to_dense
from softcanopy.core.schema import Schema, find_category_ranges
from softcanopy.preprocessing.imputation import impute_missing_values
from softcanopy.preprocessing.profile import DataProfile
from softcanopy.preprocessing.robust import RobustStatistics, compute_quantiles, sample_column_rows
from softcanopy.preprocessing.transforms import Scaling
from softcanopy.tuning.cluster_count import KSearch, search_subsample

NEGLIGIBLE_STD = 1e-13  # relative to the widest column, or to the column's own magnitude
ZERO_ORIGIN_QUANTILE = 0.05  # of the positive values, as the log origin of a column with zeros
TRIAL_ROWS = 1000
TRIAL_MAX_K = 12


@dataclass(frozen=True)
class ColumnData:
    """The dense input from which scalings are estimated.

    With `ignore_outliers`, values far outside their column do not enter the parameters.
    """

    profile: DataProfile
    schema: Schema
    ignore_outliers: bool

    @cached_property
    def rows(self) -> Floats:
        """A subsample of the rows that have a positive weight."""
        points, weights = self.profile.sample.points, self.profile.sample.weights
        if weights is not None and weights.any():
            points = points[weights > 0]
        return sample_column_rows(to_dense(points))

    @cached_property
    def category_ranges(self) -> list[range]:
        return list(find_category_ranges(self.schema.features, self.schema.categories).values())

    @cached_property
    def numeric_mask(self) -> Bools:
        """False for the indicator features of categorical columns."""
        indicators = [column for columns in self.category_ranges for column in columns]
        return ~np.isin(np.arange(self.profile.column_count), indicators)

    @cached_property
    def robust(self) -> RobustStatistics:
        return RobustStatistics.from_points(self.rows)

    @cached_property
    def inlier_stds(self) -> Floats:
        """Each column's standard deviation without outliers; 0 for noise or an indicator."""
        statistics = self.profile.statistics
        stds = self.robust.correct_moments(statistics.mean, statistics.std)[1] * self.numeric_mask
        return np.where(
            stds > NEGLIGIBLE_STD * np.maximum(np.abs(self.robust.median), stds.max()), stds, 0
        )

    def build_standard_scaling(self) -> Scaling:
        mean, std = self.profile.statistics.mean, self.profile.statistics.std
        if self.ignore_outliers:
            mean, std = self.robust.correct_moments(mean, std)
        return Scaling("standard", mean, np.where(std > NEGLIGIBLE_STD * np.abs(mean), std, 0))

    def build_minmax_scaling(self) -> Scaling:
        minimum, maximum = self.profile.statistics.minimum, self.profile.statistics.maximum
        if self.ignore_outliers:
            far_below, far_above = self.robust.find_outliers(np.stack([minimum, maximum]))
            minimum = np.where(far_below, np.fmin.reduce(self.robust.inliers), minimum)
            maximum = np.where(far_above, np.fmax.reduce(self.robust.inliers), maximum)
        return Scaling("minmax", minimum, maximum - minimum)

    def build_robust_scaling(self) -> Scaling:
        """The median and the interquartile range, or the standard deviation where that is 0."""
        values = np.sort(to_dense(self.profile.sample.points), axis=0)
        lower, median, upper = (compute_quantiles(values, q) for q in (0.25, 0.5, 0.75))
        spread = np.where(upper > lower, upper - lower, self.inlier_stds)
        return Scaling("robust", median, np.where(self.inlier_stds > 0, spread, 0))

    def build_log_scaling(self, log_mask: Bools) -> Scaling:
        """Logarithms of the masked columns. They have no unit, so only a mix is standardized."""
        scaling = Scaling("log", log_origin=np.where(log_mask, self.log_origins, 0))
        varying_mask = self.inlier_stds > 0
        if log_mask[varying_mask].all():
            return scaling
        robust = RobustStatistics.from_points(to_dense(scaling.transform(self.rows)))
        spread = np.where(robust.std > 0, robust.std, self.inlier_stds) * varying_mask
        return replace(scaling, offset=robust.mean, spread=spread)

    @cached_property
    def log_origins(self) -> Floats:
        """The lowest value, or a low positive one beside zeros; 0 for a column without a log."""
        positive = np.sort(np.where(self.rows > 0, self.rows, np.nan), axis=0)
        minimum = self.profile.statistics.minimum
        origins = np.where(minimum > 0, minimum, compute_quantiles(positive, ZERO_ORIGIN_QUANTILE))
        return np.where((minimum >= 0) & self.numeric_mask, origins, 0)

    @cached_property
    def skewness(self) -> Floats:
        scores = divide_safely(self.robust.inliers - self.robust.mean, self.robust.std)
        counts = np.count_nonzero(~np.isnan(self.robust.inliers), axis=0)
        return divide_safely(np.nansum(scores * scores * scores, axis=0), counts)

    def scale_categories(self, scaling: Scaling) -> Scaling:
        """Give each categorical column's indicators together the variance of a numeric column."""
        if not self.category_ranges or scaling.method == "rows":
            return scaling
        stds = RobustStatistics.from_points(to_dense(scaling.transform(self.rows))).std[
            self.inlier_stds > 0
        ]
        target_std = np.sqrt(np.mean(stds**2)) if stds.any() else 1.0
        width = self.profile.column_count
        spread = np.ones(width) if scaling.spread is None else scaling.spread.copy()
        for columns in self.category_ranges:
            spread[columns] = np.linalg.norm(self.profile.statistics.std[columns]) / target_std
        offset = np.zeros(width) if scaling.offset is None else scaling.offset
        return replace(
            scaling,
            offset=np.where(spread > 0, offset, self.profile.statistics.mean),
            spread=spread,
        )

    def evaluate_scaling(self, scaling: Scaling) -> KSearch:
        """Search for clusters in the numeric columns of a few inliers, under `scaling`."""
        points = to_dense(scaling.transform(self.rows))[:, self.numeric_mask]
        robust = RobustStatistics.from_points(points)
        inlier_mask = ~robust.find_outliers(points).any(axis=1)
        points = points[inlier_mask] if inlier_mask.mean() > 0.5 else points
        filled = np.nan_to_num(points - robust.median)
        filled = impute_missing_values(filled, np.isnan(points), 0)
        return search_subsample(
            WeightedPoints(filled, np.ones(len(filled))), TRIAL_ROWS, TRIAL_MAX_K, 0
        )
