"""The report: one HTML file with no scripts and no network requests."""

from softcanopy.core.formatting import format_parameters
from softcanopy.core.parallel import use_threads
from softcanopy.models.base import Model
from softcanopy.report import run_summary
from softcanopy.report.feature_statistics import Vocabulary
from softcanopy.report.feature_tables import render_center_table, render_feature_table
from softcanopy.report.labels import render_crosstabs, render_typical_rows
from softcanopy.report.markup import (
    Html,
    join_html,
    render_columns,
    render_note,
    render_section,
    render_tag,
)
from softcanopy.report.overlap import render_overlap
from softcanopy.report.plots import charts
from softcanopy.report.plots.canvas import render_chart, use_report_style
from softcanopy.report.plots.maps import draw_row_map
from softcanopy.report.plots.profiles import render_profiles
from softcanopy.report.report_data import ReportData
from softcanopy.report.style import STYLE
from softcanopy.report.validity import render_validity
from softcanopy.version import VERSION

_HEAD = """<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
 content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<link rel="icon" href="data:,">
"""


def render(model: Model, *, vocabulary: Vocabulary | None = None, threshold: float = 0) -> str:
    """Render the report of a model.

    Parameters
    ----------
    model : Model
        A fitted or loaded model. The cost depends on its data sample, not on `model.rows`.
    vocabulary : sequence of str or mapping of str to int, optional
        The terms of sparse input's columns, for each cluster's top terms.
    threshold : float
        The minimum membership of the rows in the profile panels.

    Returns
    -------
    str
        A complete HTML page, to be written as UTF-8.
    """
    with use_threads(), use_report_style():
        data = ReportData.from_model(model, vocabulary, threshold)
        body = render_tag("main", join_html(_render_sections(data), "\n"))
    head = (
        _HEAD
        + render_tag("title", run_summary.format_headline(model))
        + render_tag("style", Html(STYLE))
    )
    page = f"{head}</head>\n{render_tag('body', body)}</html>\n"
    return page.encode(errors="replace").decode()  # a file's name may not be valid Unicode


def _render_sections(data: ReportData) -> list[Html]:
    model, notes = data.model, data.model.notes
    warnings = [text[:1].upper() + text[1:] for text in map(format_parameters, notes.warnings)]
    histograms = (charts.draw_size_chart, charts.draw_membership_chart)
    sizes = render_tag("div", *(render_chart(draw(data)) for draw in histograms))
    curves = (charts.draw_k_chart, charts.draw_threshold_chart, charts.draw_convergence_chart)
    return [
        render_tag("h1", run_summary.format_headline(model)),
        render_tag("p", run_summary.format_settings(model)),
        *(
            render_tag("p", text, css_class="warning")
            for text in (*warnings, data.sample.caveat)
            if text
        ),
        render_columns(render_chart(draw_row_map(data)), sizes),
        render_profiles(data),
        render_feature_table(data),
        render_typical_rows(data),
        render_center_table(data),
        render_crosstabs(data),
        render_overlap(data),
        render_section(
            "Choices and fit",
            run_summary.render_choice_table(model),
            render_columns(*(render_chart(draw(data)) for draw in curves)),
            render_validity(data),
            run_summary.render_run_table(model),
        ),
        render_note(f"Made by softcanopy {VERSION}."),
    ]
