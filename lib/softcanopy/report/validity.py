"""The validity indices and the clusters' stability, in plain words."""

import math

from softcanopy.models.fuzzy import FuzzyModel
from softcanopy.models.stability import LOW_STABILITY
from softcanopy.report.markup import (
    Html,
    format_number,
    join_html,
    render_note,
    render_table,
    render_tag,
)
from softcanopy.report.report_data import ReportData
from softcanopy.tuning.structure import check_cluster_sizes

HIGH_STABILITY = 0.75  # Hennig's (2007) limit for a recovered cluster
MAX_STABILITY_ROWS = 40


def render_validity(data: ReportData) -> Html:
    if not isinstance(model := data.model, FuzzyModel) or model.k == 1:
        return Html()
    return join_html([_render_index_table(model), _render_stability(data, model)])


def _render_stability(data: ReportData, model: FuzzyModel) -> Html:
    """List the least stable clusters. Without scored rows, only a stored result is shown."""
    indices = model.compute_stability() if data.sample.ranking else model.validity.get("stability")
    ranked = sorted((value, c) for c, value in enumerate(indices or ()) if value is not None)
    rows = [
        (data.render_badge(cluster), f"{value:.2f}", _describe_stability(value))
        for value, cluster in ranked[:MAX_STABILITY_ROWS]
    ]
    note = render_note(
        "The sample was resampled and clustered again. The Jaccard index is the overlap of a "
        "cluster with its best match, from 0 to 1. The least stable clusters come first."
    )
    header = ("Cluster", "Mean Jaccard index", "What it says")
    return join_html([render_table("Stability", header, rows), note] if rows else [])


def _describe_stability(value: float) -> str:
    if value < LOW_STABILITY:
        return "Unreliable: other rows of the same kind would give another cluster."
    return "Stable." if value >= HIGH_STABILITY else "A pattern, with an uncertain boundary."


def _render_index_table(model: FuzzyModel) -> Html:
    caveat = "One cluster holds nearly all rows, so this index says little."
    is_unbalanced = bool(check_cluster_sizes(model.sizes))
    rows = [
        (
            name,
            render_tag("span", format_number(value), css_class="nowrap"),
            caveat if is_unbalanced else describe(value, model.k),
        )
        for key, (name, describe) in _INDICES.items()
        if (value := model.validity.get(key)) is not None
    ]
    return render_table("How well the clusters fit", ("Index", "Value", "What it says"), rows)


def _describe_silhouette(value: float, k: int) -> str:
    # Kaufman and Rousseeuw's bands for the plain silhouette.
    bands = {0.7: "well separated", 0.5: "fairly distinct", 0.25: "weakly separated"}
    rating = next((text for minimum, text in bands.items() if value > minimum), "barely separated")
    return (
        f"The clusters are {rating}. At 1, rows are far nearer their own cluster than the next; "
        "at 0, no nearer. Many columns push it toward 0."
    )


def _describe_coefficient(value: float, k: int) -> str:
    crispness = (value - 1 / k) / (1 - 1 / k)
    rating = "mostly clear-cut" if crispness > 0.7 else "mixed" if crispness > 0.3 else "diffuse"
    return (
        f"Memberships are {rating}. At 1, each row is wholly in one cluster; at {1 / k:.2g}, "
        "equally in all. A lower m raises it."
    )


def _describe_entropy(value: float, k: int) -> str:
    return f"A typical row is spread over about {math.exp(value):.1f} of the {k:,} clusters."


def _describe_xie_beni(value: float, k: int) -> str:
    rating = "stand clear of each other" if value < 1 else "are closer than a cluster is wide"
    return f"The two nearest centers {rating}. Lower is better."


def _describe_fukuyama_sugeno(value: float, k: int) -> str:
    rating = "between the clusters than within" if value < 0 else "within the clusters than between"
    return f"More of the spread lies {rating} them. Lower is better, on the same data."


_INDICES = {
    "fuzzy_silhouette": ("Fuzzy silhouette", _describe_silhouette),
    "partition_coefficient": ("Partition coefficient", _describe_coefficient),
    "partition_entropy": ("Partition entropy", _describe_entropy),
    "xie_beni": ("Xie–Beni", _describe_xie_beni),
    "fukuyama_sugeno": ("Fukuyama–Sugeno", _describe_fukuyama_sugeno),
}
