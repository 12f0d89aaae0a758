"""The two-dimensional projection in which rows and centers are drawn."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from softcanopy.algorithms.weighted_points import normalize_rows
from softcanopy.core.arrays import (
    Floats,
    Ints,
    Points,
    compute_squared_norms,
    divide_safely,
    is_sparse,
    stack_rows,
    to_csr,
)
from softcanopy.report.feature_statistics import FeatureStatistics
from softcanopy.report.markup import format_percent
from softcanopy.report.scored_sample import ScoredSample

OVERSAMPLING = 8
POWER_ITERATIONS = 5
ROUNDING_NOISE = 1e-9  # as a fraction of the variance


@dataclass(frozen=True)
class Projection:
    points: Floats  # (rows, 2); NaN for a row with a missing value in a plotted column
    centers: Floats
    labels: tuple[str, str]
    transform: Callable[[Floats], Floats]  # from dense points in the feature space
    directions: Floats  # (features, 2): the axes in the feature space
    caption: str = ""
    in_units: bool = True  # whether the axes are the user's own columns

    @classmethod
    def from_sample(cls, sample: ScoredSample, columns: FeatureStatistics) -> Projection:
        space, row_count = sample.space, sample.points.shape[0]
        if space.sparse or len(columns.mean) > 2:
            return _project_on_components(sample, columns)
        directions = np.eye(len(columns.mean), 2)

        def transform(points: Points) -> Floats:
            return np.asarray(space.scaling.inverse_transform(points) @ directions)

        points, centers = transform(sample.points), columns.centers @ directions
        if len(columns.mean) == 2:
            labels = columns.get_name(0, 44), columns.get_name(1, 36)
            return cls(points, centers, labels, transform, directions)
        points[:, 1] = np.random.default_rng(0).uniform(-1, 1, row_count)
        caption = "Height is random, to spread the rows out."
        return cls(points, centers, (columns.get_name(0, 44), ""), transform, directions, caption)


def _project_on_components(sample: ScoredSample, columns: FeatureStatistics) -> Projection:
    """Project on the first two principal components of the rows, or else of the centers."""
    row_count = sample.points.shape[0]
    stacked, column_indices, normalize = _stack_normalized(sample)
    fitted = stacked[:row_count] if row_count else stacked
    mean = np.asarray(fitted.mean(axis=0))
    axes = _compute_principal_axes(fitted, mean)
    projected = stacked @ axes - mean @ axes
    total_variance = compute_squared_norms(fitted).mean() - mean @ mean
    variance_ratios = divide_safely(projected[: fitted.shape[0]].var(axis=0), total_variance)
    projected[:, variance_ratios < ROUNDING_NOISE] = 0
    x_label, y_label = (
        f"{format_percent(ratio)} of the spread, led by "
        + columns.get_name(column_indices[np.abs(axis).argmax()], 24)
        if ratio >= ROUNDING_NOISE
        else ""
        for ratio, axis in zip(variance_ratios, axes.T, strict=True)
    )
    caption = "The axes are the two directions of widest spread (principal components)."
    if variance_ratios.sum() < 0.6:
        caption += " They miss much of it, so clusters that overlap here may still lie apart."
    points, centers = projected[:row_count], projected[row_count:]
    if sample.space.measure.needs_direction and sample.ranking:
        # At unit length, a center's direction would lie far beyond its own rows.
        for cluster in np.unique(sample.ranking.best):
            centers[cluster] = points[sample.ranking.best == cluster].mean(axis=0)
    visible_axes = axes * (variance_ratios >= ROUNDING_NOISE)

    def transform(points: Floats) -> Floats:
        return np.asarray((normalize(points) - mean) @ visible_axes)

    return Projection(points, centers, (x_label, y_label), transform, axes, caption, in_units=False)


def _stack_normalized(sample: ScoredSample) -> tuple[Points, Ints, Callable[[Floats], Floats]]:
    """Stack imputed rows above centers, centered and rescaled.

    Also returns their column indices, and the same normalization for other dense points.
    """
    points, centers = sample.points, sample.centers
    if not is_sparse(points):
        fill_values = centers[sample.ranking.best] if sample.ranking else centers.mean(axis=0)
        points = np.where(np.isnan(points), fill_values, points)
    stacked, column_indices = stack_rows([points, centers]), np.arange(centers.shape[1])
    to_directions = normalize_rows if sample.space.measure.needs_direction else lambda rows: rows
    origin: Floats | float = 0
    stacked = to_directions(stacked)
    if is_sparse(stacked):
        column_indices = np.union1d(to_csr(points if points.size else centers).indices, [0])
        stacked = to_csr(stacked)[:, column_indices]
    else:
        stacked = stacked - (origin := stacked.mean(axis=0))
    scale = abs(stacked).max() or 1
    return stacked / scale, column_indices, lambda rows: (to_directions(rows) - origin) / scale


def _compute_principal_axes(points: Points, mean: Floats) -> Floats:
    """Return (columns, 2) components by subspace iteration, which keeps sparse rows sparse."""
    basis = np.random.default_rng(0).normal(size=(points.shape[0], 2 + OVERSAMPLING))
    for _ in range(POWER_ITERATIONS):
        directions = points.T @ (basis - basis.mean(axis=0))
        basis = np.linalg.qr(points @ directions - mean @ directions).Q
    components = np.linalg.svd(points.T @ (basis - basis.mean(axis=0)), full_matrices=False).U[
        :, :2
    ]
    components *= np.sign(components[np.abs(components).argmax(axis=0), range(components.shape[1])])
    return np.pad(components, [(0, 0), (0, 2 - components.shape[1])])
