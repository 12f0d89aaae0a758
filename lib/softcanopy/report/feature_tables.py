"""Tables of each cluster's distinctive features, in the input's names and units."""

import numpy as np

from softcanopy.report.markup import (
    Html,
    format_percent,
    join_html,
    render_note,
    render_table,
    render_tag,
)
from softcanopy.report.report_data import ReportData

MAX_LISTED_CLUSTERS = 300
MAX_FEATURES = 3
MAX_TERMS = 10
MAX_CENTERS = 100
MAX_COLUMNS = 20
MAX_HORIZONTAL_CHARACTERS = 100  # a longer header is rotated
FULL_SHADE_Z_SCORE = 2.0  # standard deviations


def render_feature_table(data: ReportData) -> Html:
    if data.column_order.is_embedding:
        return Html()
    rows = []
    for cluster in data.find_largest_clusters(MAX_LISTED_CLUSTERS):
        size = data.sizes[cluster]
        share = f" ({format_percent(size / data.model.rows)})" if size <= data.model.rows else ""
        size_cell = render_tag(
            "span", f"{size:,.0f}", render_tag("small", share), css_class="nowrap"
        )
        rows.append((data.render_badge(cluster), size_cell, _render_features(data, cluster)))
    ranking = "Top terms" if data.columns.has_terms else "Furthest above ▲ or below ▼ the average"
    header = (data.noun.capitalize(), "Rows", ranking)
    title = f"What sets each {data.noun} apart" + data.format_truncation_suffix(MAX_LISTED_CLUSTERS)
    is_row_scaled = data.model.space.scaling.method == "rows"
    units = (
        render_note("Values are in standard deviations of a row from its own mean.")
        if is_row_scaled
        else ""
    )
    return join_html([render_table(title, header, rows, "compact"), units])


def render_center_table(data: ReportData) -> Html:
    """Render dense centers as a table shaded by z-score; skip sparse input and embeddings."""
    columns, width = data.columns, len(data.columns.mean)
    if data.model.space.sparse or data.column_order.is_embedding:
        return Html()
    clusters = data.find_largest_clusters(MAX_CENTERS)
    z_scores = columns.compute_z_scores(columns.centers[clusters], np.arange(width))
    shown_columns = np.sort(
        np.argsort(-np.square(z_scores).sum(axis=0), kind="stable")[:MAX_COLUMNS]
    )
    rows = [
        [data.render_badge(cluster)]
        + [
            _render_shaded_cell(
                columns.format_value(i, columns.centers[cluster, i]), row_z_scores[i]
            )
            for i in shown_columns
        ]
        for cluster, row_z_scores in zip(clusters, z_scores, strict=True)
    ]
    average = ["Average", *(columns.format_value(i, columns.mean[i]) for i in shown_columns)]
    header = [
        data.noun.capitalize(),
        *(render_tag("span", columns.get_name(i, 30)) for i in shown_columns),
    ]
    css_class = (
        "heatmap vertical"
        if sum(len(columns.get_name(i, 30)) for i in shown_columns) > MAX_HORIZONTAL_CHARACTERS
        else "heatmap"
    )
    text = "Orange is above the average and blue below; the deeper, the further."
    if len(shown_columns) < width:
        text += (
            f" These are the {len(shown_columns)} of {width:,} columns "
            "in which the centers differ most."
        )
    title = f"The centers{data.format_truncation_suffix(MAX_CENTERS)}"
    return join_html([render_table(title, header, [average, *rows], css_class), render_note(text)])


def _render_features(data: ReportData, cluster: int) -> Html:
    columns, items = data.columns, []
    if columns.has_terms:
        terms = columns.find_top_terms(cluster, MAX_TERMS)
        return join_html((render_tag("bdi", term) for term in terms), ", ")
    for column, value in columns.find_distinctive_features(cluster, MAX_FEATURES):
        mean = columns.mean[column]
        mean_text = render_tag("small", f" vs {columns.format_value(column, mean)}")
        value_text = render_tag(
            "span",
            render_tag("b", columns.format_value(column, value)),
            mean_text,
            css_class="nowrap",
        )
        name = render_tag("bdi", columns.get_name(column))
        items.append(render_tag("span", "▲ " if value > mean else "▼ ", name, " ", value_text))
    return (
        render_tag("div", *items, css_class="features")
        if items
        else render_tag("small", "near it in every column")
    )


def _render_shaded_cell(text: str, z_score: float) -> Html:
    intensity = min(abs(z_score) / FULL_SHADE_Z_SCORE, 1)
    return render_tag(
        "td", text, css_class="up" if z_score > 0 else "down", style=f"--intensity:{intensity:.0%}"
    )
