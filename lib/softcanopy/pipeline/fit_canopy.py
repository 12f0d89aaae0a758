"""Fitting a canopy model."""

from dataclasses import replace

from softcanopy.algorithms.canopy.scans import CanopyScan, CountScan
from softcanopy.core.dataset import InMemoryDataset, check_row_count
from softcanopy.core.settings import CanopySettings
from softcanopy.errors import InputError, TooManyCanopiesError
from softcanopy.models.canopy import CanopyMembershipRule, CanopyModel
from softcanopy.models.scoring import Scorer
from softcanopy.pipeline.evaluate import ClusterSizeScan, EvaluationRunner
from softcanopy.pipeline.model_fields import (
    build_common_fields,
    estimate_sample_outlier_distance,
    select_scored_sample,
)
from softcanopy.pipeline.prepare import FitContext
from softcanopy.tuning.canopy_thresholds import check_canopies, choose_thresholds, suggest_threshold


def fit_canopies(
    context: FitContext, settings: CanopySettings, run_evaluation: EvaluationRunner | None = None
) -> CanopyModel:
    """Find the canopies. Sizes come from the sample, unless `run_evaluation` scans all rows."""
    if is_automatic := settings.t1 is None:
        t1, t2 = context.record_decision(choose_thresholds(context.sample, settings.max_canopies))
        settings = replace(settings, t1=t1, t2=t2)
    (t1, t2), (t3, t4) = settings.mapper_thresholds, settings.reducer_thresholds
    scan = CanopyScan(context.space, settings, context.mean)
    try:
        summary = context.run_scan("finding canopies", scan)
    except TooManyCanopiesError as error:
        # The sample can miss the outliers that produced the extra canopies.
        suggestion = max(suggest_threshold(context.sample, settings.max_canopies), 2 * min(t2, t4))
        raise TooManyCanopiesError(f"{error}; try T2 = {suggestion:g}") from None
    check_row_count(summary.row_count, context.dataset)
    canopies = summary.canopies
    if not summary.exact:
        count_scan = CountScan(context.space, canopies, t3, context.mean)
        canopies = context.run_scan("counting each canopy's rows", count_scan)
    if not len(kept := scan.filter_canopies(canopies)):
        raise InputError(
            f"no canopy has more than {settings.cluster_filter:g} points; lower the cluster "
            "filter (`cluster_filter=`)"
            if settings.cluster_filter
            else "no row can found a canopy: under cosine distance a zero vector cannot"
        )
    notes = replace(context.diagnostics, unassigned_row_count=summary.invalid_row_count)
    if not settings.mahout:
        notes.warnings = notes.warnings + check_canopies(context.sample, canopies, is_automatic)
    scorer = Scorer(context.space, CanopyMembershipRule(), kept.centers, len(kept))
    scorer = replace(scorer, outlier_distance=estimate_sample_outlier_distance(context, scorer))
    sample = InMemoryDataset.from_block(select_scored_sample(context, len(kept)))
    sizes = (run_evaluation or sample.run)(ClusterSizeScan(scorer))
    scale = summary.row_count / sizes.row_count
    return CanopyModel(
        **build_common_fields(context, kept.centers, kept.variances**0.5),
        counts=kept.counts,
        notes=notes,
        sizes=sizes.sizes * scale,
        outlier_distance=scorer.outlier_distance,
        outlier_count=round(sizes.outlier_count * scale),
        seeds=context.space.inverse_transform(kept.seeds),
        t1=t1,
        t2=t2,
        t3=t3,
        t4=t4,
    )
