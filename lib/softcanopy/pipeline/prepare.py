"""The first step of every fit: profile the dataset and build its feature space."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress

import numpy as np

from softcanopy.algorithms.canopy.builder import CanopyCandidates
from softcanopy.algorithms.canopy.scans import to_candidates
from softcanopy.core.arrays import Floats, Ints, to_dense
from softcanopy.core.dataset import Dataset, Scan, check_row_count
from softcanopy.core.diagnostics import Diagnostics
from softcanopy.core.limits import MAX_MAGNITUDE
from softcanopy.core.progress import get_listener
from softcanopy.core.schema import Schema
from softcanopy.distances.measures import EUCLIDEAN, Measure
from softcanopy.errors import InputError
from softcanopy.preprocessing.feature_space import FeatureSpace, mask_missing_codes
from softcanopy.preprocessing.profile import (
    MIN_SAMPLE_ROWS,
    ColumnStatistics,
    DataProfile,
    ProfileScan,
    ProfileSummary,
)
from softcanopy.preprocessing.robust import RobustStatistics, sample_column_rows
from softcanopy.tables.inference.totals import reject_totals
from softcanopy.tuning.cluster_count import SCORE_NAME
from softcanopy.tuning.column_data import ColumnData
from softcanopy.tuning.decision import Decision
from softcanopy.tuning.distinct_rows import DistinctScan
from softcanopy.tuning.measure import choose_measure
from softcanopy.tuning.missing_values import find_missing_bounds, find_missing_codes
from softcanopy.tuning.sample import TuningSample
from softcanopy.tuning.scaling import choose_scaling


@dataclass
class FitContext:
    """The dataset, its profile and feature space, and the diagnostics of the fit."""

    dataset: Dataset
    schema: Schema
    profile: DataProfile
    space: FeatureSpace
    seed: int
    diagnostics: Diagnostics
    ignore_outliers: bool = False

    @classmethod
    def from_dataset(
        cls,
        dataset: Dataset,
        schema: Schema,
        measure: Measure | None,
        scale: str,
        seed: int = 0,
        *,
        outliers: str = "none",
        inherited_space: FeatureSpace | None = None,
        summary: ProfileSummary | None = None,
    ) -> FitContext:
        """Profile `dataset` and build its feature space.

        Parameters
        ----------
        measure : Measure or None
            None chooses cosine distance for sparse non-negative input, and Euclidean otherwise.
        outliers : {"auto", "none"}
            With "auto", outliers do not affect the transform, and missing-value codes are detected.
        inherited_space : FeatureSpace, optional
            An earlier model's space, whose transform replaces `scale`.
        summary : ProfileSummary, optional
            The result of `ProfileScan.from_schema(schema, seed)`, if it has run already.
        """
        scan = ProfileScan.from_schema(schema, seed)
        if summary is None:
            get_listener().start_stage("surveying the columns", dataset.row_count)
            summary = dataset.run(scan)
        profile = scan.finalize_profile(summary)
        check_row_count(profile.row_count, dataset)
        statistics = profile.statistics
        if not statistics.weight.any():
            raise InputError("there is nothing to cluster: every row is empty or has zero weight")
        reject_totals(statistics, schema)
        if 0 < (extent := (statistics.maximum - statistics.minimum).max()) < 1 / MAX_MAGNITUDE:
            raise InputError(f"the values differ by only {extent:g}, too little to square; rescale")
        diagnostics = Diagnostics(
            excluded_columns=dict(schema.column_roles),
            inputs=[(file.path, file.size) for file in schema.files],
        )
        context = cls(
            dataset, schema, profile, FeatureSpace(EUCLIDEAN), seed, diagnostics, outliers == "auto"
        )
        measure = measure or context.record_decision(choose_measure(profile, schema))
        if inherited_space is None:
            context._choose_space(measure, scale)
        else:
            context._use_inherited_space(replace(inherited_space, measure=measure))
        constant_mask = context.profile.statistics.constant_mask
        diagnostics.constant_columns = list(compress(schema.features, constant_mask))
        diagnostics.incomplete_row_count = context.profile.incomplete_row_count
        context._check_overflow()
        return context

    def _choose_space(self, measure: Measure, scale: str) -> None:
        data, codes = ColumnData(self.profile, self.schema, self.ignore_outliers), None
        robust = self.ignore_outliers and not self.profile.sparse and not self.schema.vector_column
        if robust:
            codes = self.record_decision(
                find_missing_codes(self.profile, data.robust, self.schema.features)
            )
        if codes is not None:
            self._mask_codes(codes)
            data = replace(data, profile=self.profile)
        scaling = self.record_decision(choose_scaling(scale, data, measure))
        self.space = replace(
            FeatureSpace.from_profile(self.profile, measure, scaling), missing_codes=codes
        )
        if robust and scaling.is_identity and self.profile.sample.weights is None:
            self._robust_statistics = data.robust  # of the same rows
        if robust and scaling.method not in ("rows", "sphere"):
            bounds = find_missing_bounds(self._transformed_sample, self._robust_statistics)
            self.space = replace(self.space, missing_bounds=bounds)

    def _use_inherited_space(self, space: FeatureSpace) -> None:
        self.space = replace(space, width=max(space.width, self.profile.column_count))
        if space.missing_codes is not None:
            self._mask_codes(space.missing_codes)
        if (columns := self.profile.statistics.columns) is not None:
            self.include_columns(columns)

    def _mask_codes(self, codes: Floats) -> None:
        self.profile = self.profile.replace_sample(
            to_dense(mask_missing_codes(self.profile.sample.points, codes))
        )

    def record_decision[Value](self, decision: Decision[Value]) -> Value:
        """Add the explanations of `decision` to the diagnostics, and return its value."""
        diagnostics = self.diagnostics
        diagnostics.choices += decision.choices
        diagnostics.warnings += decision.warnings
        diagnostics.threshold_curve += decision.threshold_curve
        if decision.k_scores:
            diagnostics.k_scores, diagnostics.k_score_name = decision.k_scores, SCORE_NAME
        return decision.value

    def _check_overflow(self) -> None:
        """Reject data whose objective, a weighted sum of squared distances, could overflow."""
        if not self.space.measure.shift_invariant or not self.space.scaling.is_linear:
            return
        statistics = self._statistics
        span = ((statistics.maximum - statistics.minimum) * self.space.scaling.factors)[None]
        with np.errstate(over="ignore"):
            max_objective = (
                self.space.measure.distance(span, 0 * span) ** 2 * statistics.weight.max()
            )
        if not np.isfinite(max_objective).all():
            raise InputError("the values or weights are too large to square and add up; rescale")

    def run_scan[Summary](self, title: str, scan: Scan[Summary]) -> Summary:
        get_listener().start_stage(title, self.dataset.row_count)
        return self.dataset.run(scan)

    def include_columns(self, columns: Ints) -> None:
        """Extend a sparse space with the columns of given centers that the data lack."""
        self.space = self.space.include_columns(columns)

    @cached_property
    def sample(self) -> TuningSample:
        """The input of the automatic choices."""
        candidates = to_candidates(self.profile.sample, self.space, self.mean)
        missing_mask = None
        if self.profile.incomplete_row_count:
            fill = np.where(np.isnan(self._transformed_sample).all(axis=0), self.mean, np.nan)
            missing_mask = np.isnan(
                to_dense(to_candidates(self.profile.sample, self.space, fill).points)
            )
        if not len(candidates) and not self.profile.sample_is_complete:
            # The few rows that have a weight, or a value, are all outside the sample.
            scan = DistinctScan(self.space, self.mean, MIN_SAMPLE_ROWS)
            rows = self.run_scan("looking for usable rows", scan)
            candidates = CanopyCandidates(rows, np.ones(rows.shape[0]), np.arange(rows.shape[0]))
            missing_mask = None
        if not len(candidates):
            raise InputError(
                "there is nothing to cluster: the rows are empty, have zero weight, or are zero "
                "vectors, which have no cosine distance"
            )
        return TuningSample(
            candidates.points,
            candidates.weights,
            missing_mask=missing_mask,
            mean=self.mean,
            spread=self.spread,
            space=self.space,
            profile=self.profile,
            seed=self.seed,
        )

    @cached_property
    def mean(self) -> Floats:
        """The mean of the rows, in feature space."""
        return self._moments[0]

    @cached_property
    def spread(self) -> float:
        """The root mean square distance of the rows from their mean, in feature space."""
        if self.space.scaling.method == "rows":
            return float(np.sqrt(len(self.mean)))
        return float(np.linalg.norm(self._moments[1]))

    @cached_property
    def _moments(self) -> tuple[Floats, Floats]:
        """Each column's mean and standard deviation in feature space, without ignored outliers."""
        scaling = self.space.scaling
        if scaling.is_linear or self.space.sparse:
            mean = scaling.transform(self._statistics.mean[None])[0]
            std = (
                scaling.transform(self._statistics.std[None])[0]
                if not scaling.is_linear
                else self._statistics.std * scaling.factors
            )
        else:
            values = np.ma.masked_invalid(self._transformed_sample)
            mean, std = values.mean(axis=0).filled(0), values.std(axis=0).filled(0)
        if self.ignore_outliers and not self.space.sparse:
            return self._robust_statistics.correct_moments(mean, std)
        return mean, std

    @cached_property
    def _transformed_sample(self) -> Floats:
        return np.asarray(self.space.transform(self.profile.sample.points))

    @cached_property
    def _robust_statistics(self) -> RobustStatistics:
        return RobustStatistics.from_points(sample_column_rows(self._transformed_sample))

    @property
    def _statistics(self) -> ColumnStatistics:
        statistics, columns = self.profile.statistics, self.space.columns
        return statistics if columns is None else statistics.expand_columns(columns)
