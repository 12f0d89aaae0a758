"""Scatter plots of the projected rows and centers, and of the clusters that overlap."""

from typing import Any

import numpy as np

from softcanopy.core.arrays import Floats, Ints
from softcanopy.core.formatting import format_count
from softcanopy.models.shaped import ConnectedModel
from softcanopy.report.plots.canvas import BACKGROUND, FOREGROUND, GRAY, Axes, Chart, create_axes
from softcanopy.report.plots.outlines import compute_outlines
from softcanopy.report.projection import Projection
from softcanopy.report.report_data import ReportData

MAX_RINGED_CENTERS = 30
MAX_NUMBERED_CENTERS = 120
MAX_VECTOR_POINTS = 500
HEIGHT = 4.1
RING_DIAMETER = 16  # in points


def draw_row_map(data: ReportData) -> Chart:
    projection, ranking, row_count = (
        data.projection,
        data.sample.ranking,
        len(data.projection.points),
    )
    axes, clipped_count = _create_framed_axes(projection)
    style = {"s": np.clip(20_000 / max(row_count, 1), 5, 22), "linewidths": 0}
    if ranking:
        order = np.argsort(ranking.membership, kind="stable")
        colors = [data.colors[cluster] for cluster in ranking.best[order]]
        # Relative to the highest membership, because all memberships are low at large k.
        opacity = 0.1 + 0.85 * (ranking.membership[order] / ranking.membership.max()) ** 1.5
        _draw_points(axes, projection.points[order], c=colors, alpha=opacity, **style)
        opacity_rule = "membership is lower" if data.is_fuzzy else "more canopies share them"
        caption = f"The dots are {data.sample_description}, fainter where {opacity_rule}. "
    else:
        _draw_points(axes, projection.points, c=GRAY, alpha=0.5, **style)
        caption = f"The dots are {data.sample_description}. " if row_count else ""
    outlines, outline_caption = compute_outlines(data)
    for path, color in zip(outlines, data.colors, strict=False):
        axes.plot(*path.T, color=FOREGROUND, linewidth=2, alpha=0.35)
        axes.plot(*path.T, color=color, linewidth=1)
    _draw_centers(axes, data, outlines if isinstance(data.model, ConnectedModel) else [])
    marker_name = "Numbers" if data.model.k <= MAX_NUMBERED_CENTERS else "Rings"
    marked = "clusters" if isinstance(data.model, ConnectedModel) else "centers"
    caption += f"{marker_name} mark the {marked}. {outline_caption}{projection.caption}"
    if clipped_count:
        caption += f" Outside the frame: {format_count(clipped_count, 'distant row')}."
    description = f"Scatter plot of {row_count:,} rows and {format_count(data.model.k, 'center')}"
    return Chart(axes, "Rows and centers" if row_count else "Centers", description, caption)


def draw_link_map(data: ReportData, pairs: Ints, strengths: Floats) -> Chart:
    """Draw a line for each row of `pairs`, shape (n, 2); `strengths` in [0, 1] set the widths."""
    axes, _ = _create_framed_axes(data.projection)
    positions = _draw_centers(axes, data, [])
    max_width = 7 if data.model.k <= MAX_RINGED_CENTERS else 3
    levels = np.ceil(6 * strengths) / 6
    for level in np.unique(levels):
        ends = positions[pairs[levels == level]]
        path = np.concatenate([ends, np.full_like(ends[:, :1], np.nan)], axis=1).reshape(-1, 2)
        axes.plot(*path.T, color=FOREGROUND, alpha=0.1 + 0.4 * level, linewidth=max_width * level)
    description = f"The centers, with lines between {format_count(len(pairs), 'pair')} that overlap"
    caption = "A thicker line marks more shared rows." if len(pairs) else "No pair shares a row."
    return Chart(axes, f"Which {data.nouns} overlap", description, caption)


def _create_framed_axes(projection: Projection) -> tuple[Axes, int]:
    """Return axes whose limits ignore distant outliers, and the number of rows clipped."""
    margin = 0.5 if projection.in_units else 0.25
    axes = create_axes(HEIGHT, left=margin, bottom=margin)
    points = projection.points[~np.isnan(projection.points).any(axis=1)]
    bounds = np.quantile(points, [0.01, 0.99], axis=0) if len(points) else points
    bounds = np.vstack([projection.centers, bounds])
    extent = np.ptp(bounds, axis=0)
    visible_mask = (
        (points >= bounds.min(axis=0) - extent) & (points <= bounds.max(axis=0) + extent)
    ).all(axis=1)
    axes.update_datalim(np.vstack([projection.centers, points[visible_mask]]))
    axes.autoscale_view()
    axes.set(xlabel=projection.labels[0], ylabel=projection.labels[1], autoscale_on=False)
    axes.tick_params("y", labelrotation=90)  # so that a long number needs no wider margin
    if not projection.in_units:
        axes.set_xticks([])
    if not (projection.in_units and projection.labels[1]):
        axes.set_yticks([])
    return axes, int((~visible_mask).sum())


def _draw_centers(axes: Axes, data: ReportData, paths: list[Floats]) -> Floats:
    """Draw the center markers and return their positions after collision resolution.

    A marker moves to the nearest vertex of its cluster's entry in `paths`, if there is one,
    because the center of a curved cluster lies outside it.
    """
    positions, k = data.projection.centers.copy(), data.model.k
    for cluster, path in enumerate(paths):
        positions[cluster] = path[np.nanargmin(np.abs(path - positions[cluster]).sum(axis=1))]
    if k > MAX_NUMBERED_CENTERS:
        _draw_points(axes, positions, s=7, c="none", edgecolors=GRAY, linewidths=0.5)
        return positions
    if k <= MAX_RINGED_CENTERS:
        scale = 72 / axes.figure.dpi
        page_positions = _resolve_collisions(axes.transData.transform(positions) * scale)
        positions = axes.transData.inverted().transform(page_positions / scale)
        font_size, ring_style = 9, {"s": 210, "edgecolors": data.colors, "linewidths": 1.8}
    else:  # solid rings would hide the rows
        font_size, ring_style = 7, {"s": 95, "alpha": 0.55, "linewidths": 0}
    _draw_points(axes, positions, c=BACKGROUND, zorder=3, clip_on=False, **ring_style)
    for cluster, (x, y) in enumerate(positions):
        axes.text(x, y, str(cluster), size=font_size, ha="center", va="center_baseline", zorder=4)
    return positions


def _resolve_collisions(positions: Floats) -> Floats:
    """Move overlapping markers apart until they are `RING_DIAMETER` points from each other."""
    positions = positions + np.random.default_rng(0).normal(0, 0.01, positions.shape)
    for _ in range(40):
        offsets = positions[:, None] - positions
        distances = np.linalg.norm(offsets, axis=2, keepdims=True).clip(min=1e-9)
        positions += (offsets / distances * (RING_DIAMETER - distances).clip(min=0)).sum(axis=1) / 4
    return positions


def _draw_points(axes: Axes, points: Floats, **style: Any) -> None:
    """Draw a scatter plot, rasterized above `MAX_VECTOR_POINTS` to limit the page size."""
    axes.scatter(points[:, 0], points[:, 1], rasterized=len(points) > MAX_VECTOR_POINTS, **style)
