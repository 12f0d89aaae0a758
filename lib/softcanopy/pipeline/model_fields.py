"""The fields that every kind of model takes from its fit."""

from collections.abc import Sequence
from typing import Any

from softcanopy.core.arrays import Points
from softcanopy.core.blocks import Block
from softcanopy.models.data_sample import AmbiguousRow, DataSample
from softcanopy.models.label_summary import LabelSummary
from softcanopy.models.scoring import Scorer
from softcanopy.pipeline.prepare import FitContext
from softcanopy.preprocessing.sampling import sample_indices
from softcanopy.tuning.outliers import estimate_outlier_distance

MAX_SCORED_PAIRS = 20_000_000  # sampled rows x clusters
MIN_SCORED_ROWS = 2000


def select_scored_sample(context: FitContext, cluster_count: int) -> Block:
    """Return the profile's sample, thinned so that scoring it stays cheap for large k."""
    sample = context.profile.sample
    max_rows = max(MIN_SCORED_ROWS, MAX_SCORED_PAIRS // cluster_count)
    if sample.row_count <= max_rows:
        return sample
    return sample.select_rows(sample_indices(sample.row_count, max_rows, context.seed))


def estimate_sample_outlier_distance(context: FitContext, scorer: Scorer) -> float:
    scores = scorer.score_block(select_scored_sample(context, scorer.cluster_count))
    return estimate_outlier_distance(scores.distances, scores.clusters)


def build_common_fields(
    context: FitContext,
    centers: Points,
    radii: Points,
    ambiguous_rows: Sequence[AmbiguousRow] = (),
    label_summary: LabelSummary | None = None,
) -> dict[str, Any]:
    """Return keyword arguments of `Model`; `centers` and `radii` are in feature space."""
    schema, space, statistics = context.schema, context.space, context.profile.statistics
    one_based = any(file.format == "svmlight" for file in schema.files)
    if one_based and statistics.columns is not None and statistics.columns[0] == 0:
        one_based = bool(statistics.minimum[0] == statistics.maximum[0] == 0)
    data_sample = DataSample.from_profile(
        context.profile, list(ambiguous_rows), label_summary or LabelSummary()
    )
    return {
        "space": space,
        "stored_centers": space.inverse_transform(centers),
        "radii": space.inverse_transform_lengths(radii, centers),
        "features": schema.features,
        "has_feature_names": schema.named,
        "categories": dict(schema.categories),
        "vector_column": schema.vector_column,
        "rows": context.profile.row_count,
        "one_based": one_based,
        "data_sample": data_sample,
    }
