"""The report's charts as matplotlib figures, for notebooks and publications."""

from collections.abc import Callable

from softcanopy.core.parallel import use_threads
from softcanopy.errors import InputError
from softcanopy.models.base import Model
from softcanopy.report.overlap import draw_overlap_map
from softcanopy.report.plots import charts
from softcanopy.report.plots.canvas import Chart, ReportFigure, use_report_style
from softcanopy.report.plots.maps import draw_row_map
from softcanopy.report.plots.profiles import draw_profile_grid
from softcanopy.report.report_data import ReportData

# Each function returns None for a model that has no such chart.
FIGURE_KINDS: dict[str, Callable[[ReportData], Chart | ReportFigure | None]] = {
    "map": draw_row_map,
    "sizes": charts.draw_size_chart,
    "memberships": charts.draw_membership_chart,
    "profiles": draw_profile_grid,
    "overlap": draw_overlap_map,
    "k": charts.draw_k_chart,
    "thresholds": charts.draw_threshold_chart,
    "convergence": charts.draw_convergence_chart,
}


def draw_figures(model: Model, threshold: float = 0) -> dict[str, ReportFigure]:
    """Return every figure that the model has, by kind."""
    with use_threads(), use_report_style():
        data = ReportData.from_model(model, threshold=threshold)
        return {kind: figure for kind in FIGURE_KINDS if (figure := _draw_kind(data, kind))}


def draw_figure(model: Model, kind: str, threshold: float = 0) -> ReportFigure:
    with use_threads(), use_report_style():
        figure = _draw_kind(ReportData.from_model(model, threshold=threshold), kind)
    if figure is None:
        kinds = ", ".join(map(repr, draw_figures(model)))
        raise InputError(f"this model has no figure of kind {kind!r}; use one of {kinds}")
    return figure


def _draw_kind(data: ReportData, kind: str) -> ReportFigure | None:
    drawing = FIGURE_KINDS[kind](data) if kind in FIGURE_KINDS else None
    return drawing.to_figure() if isinstance(drawing, Chart) else drawing
