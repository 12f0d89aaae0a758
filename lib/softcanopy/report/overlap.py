"""The overlap section: cluster pairs that share rows, and the most ambiguous rows."""

import numpy as np

from softcanopy.core.arrays import Floats, Ints
from softcanopy.report.markup import (
    Html,
    format_percent,
    join_html,
    render_columns,
    render_note,
    render_section,
    render_table,
    render_tag,
    truncate_label,
)
from softcanopy.report.plots.canvas import Chart, render_chart
from softcanopy.report.plots.maps import draw_link_map
from softcanopy.report.report_data import ReportData
from softcanopy.report.scored_sample import Ranking

MAX_LINKS = 2000
MAX_PAIRS = 6
FULL_WIDTH_SHARE = 0.1  # the share of rows that a pair needs for the maximum line width
UNAMBIGUOUS_MEMBERSHIP = 0.9


def render_overlap(data: ReportData) -> Html:
    if data.model.k == 1:
        return Html()
    return render_section(
        "Overlap", render_columns(_render_shared_rows(data), _render_ambiguous_rows(data))
    )


def find_overlapping_pairs(ranking: Ranking, k: int) -> tuple[Ints, Ints, Floats]:
    """Return cluster pairs, their shared row counts and shares, by descending count."""
    row_pairs = np.sort(np.column_stack([ranking.best, ranking.second])[ranking.shared], axis=1)
    pairs, counts = np.unique(row_pairs, axis=0, return_counts=True)
    shares = counts / np.bincount(ranking.best, minlength=k)[pairs].sum(axis=1)
    order = np.lexsort((-shares, -counts))[:MAX_LINKS]
    return pairs[order], counts[order], shares[order]


def draw_overlap_map(data: ReportData) -> Chart | None:
    if data.sample.ranking is None or data.model.k == 1:
        return None
    pairs, counts, shares = find_overlapping_pairs(data.sample.ranking, data.model.k)
    strengths = counts / counts.max(initial=1) * min(1, shares.max(initial=0) / FULL_WIDTH_SHARE)
    return draw_link_map(data, pairs, strengths)


def _render_shared_rows(data: ReportData) -> Html:
    if (ranking := data.sample.ranking) is None:
        return Html()
    pairs, counts, shares = find_overlapping_pairs(ranking, data.model.k)
    rows = [
        (
            render_tag(
                "span", join_html(map(data.render_badge, pair), " and "), css_class="nowrap"
            ),
            f"{count:,}",
            format_percent(share),
        )
        for pair, count, share in zip(pairs[:MAX_PAIRS], counts, shares, strict=False)
    ]
    header = (data.nouns.capitalize(), "Shared rows", "Of the pair's rows")
    rule = (
        "its second membership is over half its first"
        if data.is_fuzzy
        else "the loose threshold of a second canopy reaches it"
    )
    shared = format_percent(ranking.shared.mean())
    summary = f"A row is shared when {rule}: {shared} of {data.sample_description}."
    table = render_table("The pairs that share most", header, rows)
    return render_tag("div", render_chart(draw_overlap_map(data)), table, render_note(summary))


def _render_ambiguous_rows(data: ReportData) -> Html:
    candidates = data.model.data_sample.ambiguous_rows if data.model.data_sample else []
    ambiguous = [row for row in candidates if row.memberships[0] < UNAMBIGUOUS_MEMBERSHIP]
    if candidates and not ambiguous:
        return render_tag(
            "div",
            render_tag("h3", "No ambiguous rows"),
            render_note(f"Every row has a membership of {UNAMBIGUOUS_MEMBERSHIP} or more."),
        )
    has_labels = any(row.label for row in ambiguous)
    rows = [
        [
            f"{row.row:,}",
            *([render_tag("bdi", truncate_label(row.label, 100))] if has_labels else []),
            *(
                render_tag(
                    "span", data.render_badge(cluster), f" at {membership:.2f}", css_class="nowrap"
                )
                for cluster, membership in zip(row.clusters, row.memberships, strict=True)
            ),
        ]
        for row in ambiguous
    ]
    header = ["Row", *(["Id or label"] if has_labels else []), "Best", "Second"]
    text = "Of all the rows, these have the lowest best membership. Rows count from 1."
    return (
        render_tag("div", render_table("The most ambiguous rows", header, rows), render_note(text))
        if rows
        else Html()
    )
