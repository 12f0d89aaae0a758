"""A model as a data frame, an HTML table or a figure: the bodies of its display methods."""

from typing import Any

from softcanopy.core.formatting import format_parameters
from softcanopy.models.base import Model
from softcanopy.report.cluster_sizes import find_largest_clusters, get_sizes
from softcanopy.report.feature_statistics import FeatureStatistics, Vocabulary
from softcanopy.report.markup import format_percent, render_table, render_tag
from softcanopy.report.run_summary import format_headline, format_settings
from softcanopy.report.scored_sample import ScoredSample
lazy from softcanopy.report.figures import draw_figure

__all__ = ["build_summary_frame", "draw_figure", "render_html"]

MAX_HTML_CLUSTERS = 20
MAX_FEATURES = 3
MAX_TERMS = 10


def build_summary_frame(model: Model, vocabulary: Vocabulary | None = None) -> Any:
    import pandas

    columns = FeatureStatistics.from_model(model, ScoredSample.from_model(model), vocabulary)
    max_count = MAX_TERMS if columns.has_terms else MAX_FEATURES
    sizes = get_sizes(model)
    descriptions = ["; ".join(columns.describe_cluster(i, max_count)) for i in range(model.k)]
    frame = pandas.DataFrame({"rows": sizes, "share": sizes / model.rows, "traits": descriptions})
    if not model.space.sparse:
        centers = pandas.DataFrame(model.stored_centers, columns=model.features)
        frame = frame.join(centers, suffixes=("", "_center"))
    return frame.rename_axis("cluster")


def render_html(model: Model) -> str:
    columns = FeatureStatistics.from_model(model, ScoredSample.from_model(model))
    sizes = get_sizes(model)
    clusters = find_largest_clusters(sizes, MAX_HTML_CLUSTERS)
    rows = [
        (
            str(cluster),
            f"{sizes[cluster]:,.0f}",
            format_percent(sizes[cluster] / model.rows),
            "; ".join(columns.describe_cluster(cluster, MAX_FEATURES)),
        )
        for cluster in clusters
    ]
    suffix = f" (the {len(clusters)} largest)" if len(clusters) < model.k else ""
    header = ("cluster", "rows", "share", "what sets it apart")
    warnings = (f"Warning: {format_parameters(text)}" for text in model.notes.warnings)
    return render_tag(
        "div",
        render_table(format_headline(model) + suffix, header, rows),
        *(render_tag("p", text) for text in (format_settings(model), *warnings)),
    )
