"""Invertible transforms from the input's units to feature space."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, override

import numpy as np

from softcanopy.core.arrays import (
    Floats,
    Points,
    apply_by_column,
    compute_squared_norms,
    divide_safely,
    is_sparse,
    optimize_layout,
    to_csr,
    to_dense,
)

EARTH_RADIUS = 6371.0  # km


@dataclass(frozen=True)
class Scaling:
    """The transform `(f(value) - offset) / spread`, with one parameter value per column.

    Attributes
    ----------
    method : str
        The value of `scale` that this transform implements.
    offset, spread : ndarray or None
        A column whose spread is 0 becomes 0, so it has no effect. None means no rescaling.
    log_origin : ndarray or None
        Where it is positive, f is `1 + log(value / log_origin)` above `log_origin`, and the
        tangent `value / log_origin` below it, so that 0 and negative values are defined.
        Elsewhere f is the identity.
    """

    method: str = "none"
    offset: Floats | None = None
    spread: Floats | None = None
    log_origin: Floats | None = None

    @property
    def is_linear(self) -> bool:
        """Whether the column statistics of the input determine those of the result."""
        return self.log_origin is None

    @property
    def is_identity(self) -> bool:
        return self.is_linear and self.offset is None

    @cached_property
    def factors(self) -> Any:
        return 1.0 if self.spread is None else divide_safely(1, self.spread)

    def transform(self, points: Points) -> Points:
        if self.log_origin is not None:
            points = _map_columns(_compute_log, points, self.log_origin)
        if self.offset is None:
            return points
        if is_sparse(points):
            return _map_columns(np.multiply, points, self.factors)
        shifted = apply_by_column(np.subtract, points, self.offset)
        return apply_by_column(np.multiply, shifted, self.factors, out=shifted)

    def inverse_transform(self, points: Points) -> Points:
        if self.offset is not None and self.spread is not None:
            points = _map_columns(np.multiply, points, self.spread)
            if is_sparse(points):
                points = points + to_csr(np.ones((points.shape[0], 1))) @ to_csr(self.offset[None])
            else:
                points = points + self.offset
        if self.log_origin is None:
            return points
        return _map_columns(_invert_log, points, self.log_origin)

    def inverse_transform_lengths(self, lengths: Points, centers: Points) -> Points:
        """Convert per-column lengths at `centers`, to first order for a nonlinear transform."""
        if self.spread is not None:
            lengths = _map_columns(np.multiply, lengths, self.spread)
        if self.log_origin is None:
            return lengths
        values = to_dense(self.inverse_transform(centers))
        return lengths * np.where(self.log_origin > 0, np.maximum(values, self.log_origin), 1)


@dataclass(frozen=True)
class RowScaling(Scaling):
    """Standardizes each row on its own. It has no inverse, so centers stay standardized."""

    method: str = "rows"

    @property
    @override
    def is_linear(self) -> bool:
        return False

    @override
    def transform(self, points: Any) -> Floats:
        points = optimize_layout(points)
        # Relative to one of its own values, a constant row is exactly 0, not rounding error.
        centered, ones = points - points[:, :1], np.ones(points.shape[1])
        sums, counts, missing_mask = centered @ ones, ones.sum(), None
        if np.isnan(sums).any():
            missing_mask = np.isnan(points)
            maxima = np.fmax.reduce(points, axis=1, keepdims=True)
            centered = np.where(missing_mask, 0.0, points - maxima)
            sums, counts = centered @ ones, ~missing_mask @ ones
        centered -= divide_safely(sums, counts)[:, None]
        if missing_mask is not None:
            centered[missing_mask] = 0
        stds = np.sqrt(divide_safely(compute_squared_norms(centered), counts))
        centered *= divide_safely(1, stds)[:, None]
        if missing_mask is not None:
            centered[missing_mask] = np.nan
        return np.asarray(centered)


@dataclass(frozen=True, kw_only=True)
class SphereScaling(Scaling):
    """Maps latitude and longitude in degrees to 3 coordinates in kilometers.

    The axes point east, north and up from the location `offset`, so the first two are a local
    map. A row that lacks either angle has no coordinates.
    """

    method: str = "sphere"
    latitude_index: int = 0

    @property
    @override
    def is_linear(self) -> bool:
        return False

    @override
    def transform(self, points: Any) -> Floats:
        up = self._compute_axes(points)[2]
        return np.asarray(EARTH_RADIUS * (up @ self._frame.T - [0, 0, 1]))

    @override
    def inverse_transform(self, points: Any) -> Floats:
        """Return the locations on the surface that are nearest to `points`."""
        assert self.offset is not None
        x, y, z = ((points / EARTH_RADIUS + [0, 0, 1]) @ self._frame).T
        latitudes, longitudes = np.degrees([np.arctan2(z, np.hypot(x, y)), np.arctan2(y, x)])
        if self.offset[1 - self.latitude_index] > 180:  # the input counts from 0 to 360
            longitudes %= 360
        return self._order_columns(np.column_stack([latitudes, longitudes]))

    @override
    def inverse_transform_lengths(self, lengths: Any, centers: Any) -> Floats:
        east, north, up = self._compute_axes(self.inverse_transform(centers))
        angles = np.column_stack(
            [np.linalg.norm(lengths * (axis @ self._frame.T), axis=1) for axis in (north, east)]
        )
        angles[:, 1] = divide_safely(angles[:, 1], np.hypot(up[:, 0], up[:, 1]))
        return self._order_columns(np.degrees(angles / EARTH_RADIUS).clip(max=180))

    @cached_property
    def _frame(self) -> Floats:
        assert self.offset is not None
        return np.vstack(self._compute_axes(self.offset[None]))

    def _compute_axes(self, points: Floats) -> tuple[Floats, Floats, Floats]:
        """Return the unit vectors east, north and up at each location."""
        angles = np.radians(self._order_columns(points), dtype=float).T
        (sin_lat, sin_lon), (cos_lat, cos_lon) = np.sin(angles), np.cos(angles)
        return (
            np.column_stack([-sin_lon, cos_lon, np.zeros(len(points))]),
            np.column_stack([-sin_lat * cos_lon, -sin_lat * sin_lon, cos_lat]),
            np.column_stack([cos_lat * cos_lon, cos_lat * sin_lon, sin_lat]),
        )

    def _order_columns(self, points: Floats) -> Floats:
        """Convert between the input's column order and (latitude, longitude)."""
        return points[:, ::-1] if self.latitude_index else points


def _map_columns(function: Any, points: Points, parameters: Floats) -> Points:
    """Apply `function(value, parameter)`, which must map 0 to 0, with one parameter per column."""
    if not is_sparse(points):
        return np.asarray(function(points, parameters))
    values = function(points.data, parameters[points.indices])
    return to_csr((values, points.indices, points.indptr), shape=points.shape)


def _compute_log(values: Floats, origins: Floats) -> Floats:
    ratios = values / np.where(origins > 0, origins, 1)
    return np.where(origins > 0, np.log(np.maximum(ratios, 1)) + np.minimum(ratios, 1), values)


def _invert_log(values: Floats, origins: Floats) -> Floats:
    exponents = np.where(origins > 0, np.maximum(values - 1, 0), 0)
    return np.where(origins > 0, origins * np.exp(exponents) * np.minimum(values, 1), values)
