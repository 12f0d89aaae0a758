"""The most typical rows of each cluster, and the cross-tabulations."""

import numpy as np

from softcanopy.models.label_summary import Crosstab
from softcanopy.report.markup import (
    Html,
    format_percent,
    join_html,
    render_note,
    render_table,
    render_tag,
    truncate_label,
)
from softcanopy.report.report_data import ReportData

MAX_LISTED_CLUSTERS = 100
MAX_LABEL_LENGTH = 160


def render_typical_rows(data: ReportData) -> Html:
    if not (sample := data.model.data_sample) or not sample.label_summary.typical_rows:
        return Html()
    summary = sample.label_summary
    lines: dict[int, list[Html]] = {c: [] for c in data.find_largest_clusters(MAX_LISTED_CLUSTERS)}
    for cluster, _, row, label in summary.typical_rows:
        text = render_tag("bdi", truncate_label(label, MAX_LABEL_LENGTH))
        lines.get(cluster, []).append(render_tag("div", text, render_tag("small", f" row {row:,}")))
    rows = [
        (data.render_badge(cluster), f"{data.sizes[cluster]:,.0f}", join_html(cluster_lines))
        for cluster, cluster_lines in lines.items()
    ]
    header = (data.noun.capitalize(), "Rows", truncate_label(summary.label_column))
    title = f"The most typical rows{data.format_truncation_suffix(MAX_LISTED_CLUSTERS)}"
    note = render_note("Of all the rows, these are the nearest to their cluster's center.")
    return join_html([render_table(title, header, rows, "compact"), note])


def render_crosstabs(data: ReportData) -> Html:
    crosstabs = sample.label_summary.crosstabs if (sample := data.model.data_sample) else {}
    return join_html(
        _render_crosstab(data, name, table) for name, table in crosstabs.items() if table
    )


def _render_crosstab(data: ReportData, column: str, crosstab: Crosstab) -> Html:
    values = sorted(crosstab, key=lambda value: (-sum(crosstab[value]), value))
    counts = np.array([crosstab[value] for value in values]).T
    shares = counts / counts.sum(axis=1, keepdims=True).clip(min=1)
    rows = [
        [
            data.render_badge(cluster),
            *map(_render_count, counts[cluster], shares[cluster], strict=True),
        ]
        for cluster in data.find_largest_clusters(MAX_LISTED_CLUSTERS)
    ]
    names = (render_tag("bdi", truncate_label(value, 30) or "(empty)") for value in values)
    title = f"Rows by {truncate_label(column)}{data.format_truncation_suffix(MAX_LISTED_CLUSTERS)}"
    return render_table(title, [data.noun.capitalize(), *names], rows, "heatmap")


def _render_count(count: int, share: float) -> Html:
    share_text = render_tag("small", f" {format_percent(share)}") if count else ""
    style = f"--intensity:{0.7 * share:.0%}"
    return render_tag("td", f"{count:,}", share_text, css_class="up nowrap", style=style)
