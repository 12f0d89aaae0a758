"""The small charts: sizes, memberships, the choice of k and of T2, and convergence."""

import numpy as np

from softcanopy.models.fuzzy import FuzzyModel
from softcanopy.report.markup import format_number, format_percent
from softcanopy.report.plots.canvas import ACCENT, FOREGROUND, GRAY, Axes, Chart, create_axes
from softcanopy.report.report_data import ReportData

MAX_BARS = 20
HEIGHT = 2.5


def draw_size_chart(data: ReportData) -> Chart:
    sizes, k = data.sizes, data.model.k
    axes = create_axes(1.85)
    if k <= MAX_BARS:
        bars = axes.bar(range(k), sizes, color=data.colors)
        axes.set(
            xticks=range(k),
            xlabel=data.noun,
            xlim=(min(-0.6, k / 2 - 2), max(k - 0.4, k / 2 + 1)),
        )
        if k <= 6:
            axes.bar_label(bars, [f"{size:,.0f}" for size in sizes], padding=2)
    else:
        axes.stairs(np.sort(sizes)[::-1], fill=True, color=ACCENT)
        axes.set(xlabel=f"{data.nouns}, largest first", xlim=(0, k))
    _label_row_axis(axes)
    size_range = f"from {sizes.min():,.0f} to {sizes.max():,.0f} rows"
    counting_rule = "its best cluster" if data.is_fuzzy else "every canopy that it joined"
    description = f"Bar chart of the sizes, {size_range}"
    return Chart(axes, "Sizes", description, f"A row counts in {counting_rule}.")


def draw_membership_chart(data: ReportData) -> Chart | None:
    if (ranking := data.sample.ranking) is None or data.model.k == 1:
        return None
    axes = create_axes(1.85)
    if data.is_fuzzy:
        counts, edges = np.histogram(ranking.membership.clip(0, 1), 25, (0, 1))
        axes.set(xlabel="membership in the best cluster", xlim=(0, 1))
        title, median = "Memberships", np.median(ranking.membership)
        caption = f"Among {data.sample_description}, the median is {median:.2f}."
    else:
        canopies = np.round(1 / ranking.membership).astype(int)
        counts, edges = np.bincount(canopies)[1:], np.arange(canopies.max() + 1) + 0.5
        axes.set_xlabel("canopies whose loose threshold reaches the row")
        axes.locator_params("x", integer=True, min_n_ticks=1)
        title = "Canopies for each row"
        shared = format_percent((canopies > 1).mean())
        caption = f"{shared} of {data.sample_description} lie in more than one."
    axes.stairs(counts, edges, fill=True, color=ACCENT)
    _label_row_axis(axes)
    return Chart(axes, title, f"Histogram. {caption}", caption)


def draw_k_chart(data: ReportData) -> Chart | None:
    notes, k = data.model.notes, data.model.k
    if not notes.k_scores:
        return None
    k_values, scores = np.array(sorted(notes.k_scores)).T
    axes = _plot_curve(k_values, scores, "k, the number of clusters", notes.k_score_name or "score")
    axes.locator_params("x", integer=True, nbins=8)
    _draw_marker(axes, k, f"k = {k:,}")
    caption = "Higher is better. A k that scores nearly as high is also worth a try."
    description = f"Line chart of the score for k from {k_values[0]:.0f} to {k_values[-1]:.0f}"
    return Chart(axes, "The score for each k tried", description, caption)


def draw_threshold_chart(data: ReportData) -> Chart | None:
    notes, k = data.model.notes, data.model.k
    if not notes.threshold_curve:
        return None
    _, canopies, distances = np.array(sorted(notes.threshold_curve)).T
    axes = _plot_curve(canopies, distances, "canopies, as T2 falls", "distance")
    _draw_marker(axes, k, f"{k:,} found")
    caption = "The mean distance from held-out rows to their nearest center, for each T2 tried."
    return Chart(axes, "The thresholds tried", f"Line chart. {caption}", caption)


def draw_convergence_chart(data: ReportData) -> Chart | None:
    """Plot the largest center shift of each pass; return None for fewer than two passes."""
    if not isinstance(model := data.model, FuzzyModel):
        return None
    shifts = np.array([shift for _, shift in model.history])
    if (shifts > 0).sum() < 2:
        return None
    min_positive = min(value for value in (*shifts, model.delta) if value > 0)
    # Drawn as exponents, because matplotlib's log axis labels itself in mathtext.
    exponents = np.log10(shifts.clip(min=min_positive / 10))
    axes = _plot_curve(
        np.arange(len(exponents)) + 1, exponents, "pass over all the rows", "largest move"
    )
    caption = "How far the centers moved in each pass, on a log scale."
    if model.delta:
        axes.axhline(np.log10(model.delta), color=GRAY, linestyle="--", linewidth=1)
        caption += f" They stop under the dashed line, the delta of {format_number(model.delta)}."
    low, high = axes.get_ylim()
    axes.set_ylim(np.floor(low), np.ceil(high))
    axes.locator_params(integer=True)
    axes.yaxis.set_major_formatter(lambda exponent, _: f"{10.0**exponent:g}")
    return Chart(axes, "Convergence", f"Line chart. {caption}", caption)


def _plot_curve(x: np.ndarray, y: np.ndarray, x_label: str, y_label: str) -> Axes:
    axes = create_axes(HEIGHT, left=0.8)
    axes.plot(x, y, color=ACCENT, marker="o" if len(y) <= 40 else "", markersize=3.5)
    axes.set(xlabel=x_label, ylabel=y_label)
    return axes


def _draw_marker(axes: Axes, x: float, label: str) -> None:
    axes.axvline(x, color=GRAY, linestyle="--", linewidth=1)
    axes.text(x, 1.02, label, transform=axes.get_xaxis_transform(), ha="center", color=FOREGROUND)


def _label_row_axis(axes: Axes) -> None:
    axes.set_ylabel("rows")
    axes.locator_params("y", integer=True, nbins=3)
    axes.yaxis.set_major_formatter(lambda count, _: _format_abbreviated(count))


def _format_abbreviated(count: float) -> str:
    for unit, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if count >= unit:
            return f"{count / unit:g}{suffix}"
    return f"{count:g}"
