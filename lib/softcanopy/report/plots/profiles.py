"""For a series of columns: each cluster's rows as lines, colored by membership, as in Mfuzz."""

import math

import numpy as np

from softcanopy.core.formatting import format_count
from softcanopy.report.markup import Html, join_html, render_note, render_tag, truncate_label
from softcanopy.report.plots.canvas import FOREGROUND, Axes, ReportFigure, create_axes, render_svg
from softcanopy.report.report_data import ReportData

MAX_PANELS = 20
MAX_COLUMNS = 100
MAX_VERTICES = 30_000  # in all the panels
MAX_LINES = 120  # in a panel
PANELS_PER_ROW = 4
PANEL_WIDTH, PANEL_HEIGHT = 3.0, 2.1  # inches
MEMBERSHIP_COLORS = {
    "0–0.2": "#b9d65a",
    "0.2–0.4": "#45c0a2",
    "0.4–0.6": "#3f8fe0",
    "0.6–0.8": "#a351d6",
    "0.8–1": "#e8304f",
}


def render_profiles(data: ReportData) -> Html:
    if not data.column_order.is_series:
        return Html()
    plotter, panels = _ProfilePlotter(data), []
    # Axes and their ticks cost more than the lines, so all the panels reuse one.
    plotter.configure_axes(axes := create_axes(PANEL_HEIGHT, PANEL_WIDTH, left=0.5))
    for cluster in plotter.clusters:
        plotter.draw_lines(axes, cluster)
        size = plotter.format_size(cluster)
        svg = render_svg(axes, f"Profile lines of {data.noun} {cluster}, which has {size}")
        for line in list(axes.lines):
            line.remove()
        heading = render_tag("p", data.render_badge(cluster), " ", render_tag("small", size))
        panels.append(render_tag("figure", heading, svg))
    title = render_tag("h3", f"Profiles{data.format_truncation_suffix(MAX_PANELS)}")
    return join_html(
        [title, plotter.render_legend(), render_tag("div", *panels, css_class="panels")]
    )


def draw_profile_grid(data: ReportData) -> ReportFigure | None:
    """Return the panels as one figure; None unless the columns form a series."""
    if not data.column_order.is_series:
        return None
    plotter = _ProfilePlotter(data)
    column_count = min(len(plotter.clusters), PANELS_PER_ROW)
    row_count = math.ceil(len(plotter.clusters) / column_count)
    size = (PANEL_WIDTH * column_count, PANEL_HEIGHT * row_count + 0.4)
    figure = ReportFigure(size, layout="constrained")
    for index, cluster in enumerate(plotter.clusters, 1):
        plotter.configure_axes(axes := figure.add_subplot(row_count, column_count, index))
        plotter.draw_lines(axes, cluster)
        axes.set_title(f"{data.noun} {cluster}: {plotter.format_size(cluster)}", loc="left")
    handles = [axes.plot([], color=color)[0] for color in MEMBERSHIP_COLORS.values()]
    labels = list(MEMBERSHIP_COLORS)
    figure.legend(handles, labels, title="membership", loc="outside lower center", ncols=5)
    return figure


class _ProfilePlotter:
    """Draws panels that share their columns and their vertical limits."""

    def __init__(self, data: ReportData) -> None:
        self._data, sample, width = data, data.sample, len(data.columns.mean)
        self.clusters = data.find_largest_clusters(MAX_PANELS)
        self._columns = np.linspace(0, width - 1, min(width, MAX_COLUMNS)).round().astype(int)
        positions = data.column_order.positions
        self._x = self._columns if positions is None else positions[self._columns]
        self._max_lines = min(MAX_LINES, MAX_VERTICES // (len(self.clusters) * len(self._columns)))
        self._points = sample.points[:, self._columns]
        self._centers = sample.centers[:, self._columns]
        quantiles = np.nanquantile(np.vstack([self._points, self._centers]), [0.002, 0.998])
        values = np.append(quantiles, self._centers[self.clusters])
        margin = 0.05 * np.ptp(values) or max(1, abs(values[0]))
        self._limits = (values.min() - margin, values.max() + margin)

    def format_size(self, cluster: int) -> str:
        return format_count(round(self._data.sizes[cluster]), "row")

    def draw_lines(self, axes: Axes, cluster: int) -> None:
        data, x = self._data, self._x
        if ranking := data.sample.ranking:
            core_mask = (ranking.best == cluster) & (ranking.membership >= data.min_membership)
            rows = np.flatnonzero(core_mask)
            rows = rows[np.linspace(0, len(rows) - 1, min(len(rows), self._max_lines)).astype(int)]
            levels = np.digitize(ranking.membership[rows], [0.2, 0.4, 0.6, 0.8])
            for level, color in enumerate(MEMBERSHIP_COLORS.values()):
                if len(values := self._points[rows[levels == level]]):
                    # One NaN-separated line per color draws much faster than one line per row.
                    y = np.pad(values, [(0, 0), (0, 1)], constant_values=np.nan).ravel()
                    line_x = np.tile(np.append(x, x[0]), len(values))
                    axes.plot(line_x, y, color=color, linewidth=0.5, alpha=0.8)
        axes.plot(x, self._centers[cluster], color=FOREGROUND, linewidth=1.8)

    def configure_axes(self, axes: Axes) -> None:
        data, order, x = self._data, self._data.column_order, self._x
        axes.set(xlim=(x[0], x[-1]), ylim=self._limits)
        axes.ticklabel_format(axis="y", scilimits=(-2, 4))
        if order.positions is not None:
            axes.set_xlabel(truncate_label(order.axis_label, 30))
            return
        axes.set_xticks(x[[0, -1]], [data.columns.get_name(i, 16) for i in x[[0, -1]]])
        for label, side in zip(axes.get_xticklabels(), ("left", "right"), strict=True):
            label.set(horizontalalignment=side)

    def render_legend(self) -> Html:
        data, width = self._data, len(self._data.columns.mean)
        units = (
            "the input's units" if data.sample.space.scaling.method == "none" else "scaled units"
        )
        text = f"The bold line is the center, in {units}"
        text += f", at {MAX_COLUMNS} of the {width:,} columns." if width > MAX_COLUMNS else "."
        if not data.sample.ranking:
            return render_note(text)
        cutoff = f" of {data.min_membership:g} or more" if data.min_membership else ""
        text += f" Up to {self._max_lines} rows each, colored by membership{cutoff}: "
        badges = (
            render_tag("span", label, css_class="badge", style=f"--color:{color}")
            for label, color in MEMBERSHIP_COLORS.items()
        )
        return render_note(text, join_html(badges, " "))
