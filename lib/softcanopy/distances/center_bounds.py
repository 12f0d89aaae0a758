"""Lower bounds on the squared Euclidean distance from a point to any center of a group."""

import math
from collections.abc import Iterator
from typing import Protocol

import numpy as np

from softcanopy.core.arrays import Floats, Ints, compute_squared_norms
from softcanopy.distances.measures import SQUARED_EUCLIDEAN
from softcanopy.distances.minima import find_two_smallest
from softcanopy.distances.pairwise import PairwiseDistances, needs_shift

ERROR_EPSILONS = 256  # the allowance for rounding, relative to a squared norm
PROJECTED_WIDTHS = (16, 32, 48, 64, 128)
MAX_PROJECTED_FRACTION = 0.4  # of the columns
MIN_BASIS_CENTERS, BASIS_VALUES = 256, 2**19  # the size of the subset that gives the directions
PROJECTED_TILE_VALUES = 2**20
MIN_PROJECTED_ROWS = 64


class GroupBound(Protocol):
    """A bound for each of a fixed list of groups, which holds despite rounding.

    Attributes
    ----------
    tile_rows : int
    cost : float
        Of one point's bounds, in distances.
    """

    tile_rows: int
    cost: float

    def compute_bounds(self, points: Floats) -> tuple[Floats, Ints]:
        """Return the (groups, points) bounds, and the group most likely to be each point's best."""


class MeanBound:
    """A bound from the distances to the groups' means, which suits well separated groups.

    Take a group with mean s and radius R, one of its centers c, a point x, and the mean a that
    is nearest to x. By Cauchy-Schwarz,

        |x - c|^2  >=  |x - s|^2 + (|a - c|^2 - |a - s|^2) - 2 |x - a| R.

    The minimum of the term in parentheses is tabulated for each pair of groups. In many dimensions
    this is much tighter than the triangle inequality, because R multiplies only |x - a|. In few
    dimensions it is looser, so the higher of the two is used.
    """

    def __init__(self, centers: Floats, groups: list[Ints], dtype: np.dtype) -> None:
        means = np.stack([centers[indices].mean(axis=0) for indices in groups])
        self._distances = PairwiseDistances(SQUARED_EUCLIDEAN, means, dtype=dtype)
        self.tile_rows, self.cost = self._distances.tile_rows, 3.0 * len(groups)
        dtype = self._distances.dtype
        self._offsets = np.empty((len(groups), len(groups)), dtype)
        self._radii = np.empty((len(groups), 1), dtype)
        tolerance = _get_tolerance(dtype)
        for index, (mean, indices) in enumerate(zip(means, groups, strict=True)):
            tile = self._distances.in_float64.compute_tile(np.vstack([mean, centers[indices]]))
            to_mean, to_centers = tile.distance_matrix[:, 0], tile.distance_matrix[:, 1:]
            errors = tolerance * (to_mean + tile.max_error_scale)
            self._offsets[index] = to_centers.min(axis=1) - to_mean - errors
            squared_radius = compute_squared_norms(centers[indices] - mean).max()
            self._radii[index] = (1 + tolerance) * math.sqrt(squared_radius)

    def compute_bounds(self, points: Floats) -> tuple[Floats, Ints]:
        tile = self._distances.compute_tile(points)
        matrix = tile.distance_matrix
        anchors, nearest, _ = find_two_smallest(matrix)
        errors = bound_rounding_error(nearest, tile.error_scale)
        matrix -= errors
        differences = np.sqrt(np.maximum(matrix, np.zeros_like(errors)))
        differences *= 1 - _get_tolerance(matrix.dtype)
        differences -= self._radii
        differences *= np.abs(differences)
        matrix += self._offsets.take(anchors, axis=1)
        matrix -= self._radii * (2 * np.sqrt(np.abs(nearest) + errors))
        return np.maximum(matrix, differences, out=matrix), anchors


class ProjectionBound:
    """A bound from the leading directions, which suits a variance that decays over directions.

    The dot product of a point and a center is at most that of their projections, plus the
    product of the lengths of their residuals.
    """

    def __init__(
        self, centers: Floats, groups: list[Ints], origin: Floats, basis: Floats, dtype: np.dtype
    ) -> None:
        """`basis` has orthonormal columns. `groups` are in order of decreasing size."""
        self._origin, self._basis = origin, basis.astype(dtype)
        (count, width), projected_width = centers.shape, basis.shape[1] + 2
        self.tile_rows = max(MIN_PROJECTED_ROWS, PROJECTED_TILE_VALUES // max(count, width))
        self.cost = projected_width + count * (projected_width + 4) / width
        # The first center of every group, then every second center, and so on: the minimum of
        # each group then takes one operation per rank.
        ranks = np.concatenate([np.arange(len(indices)) for indices in groups])
        self._rank_sizes = np.bincount(ranks).tolist()
        order = np.concatenate(groups)[np.argsort(ranks, kind="stable")]
        parts = np.array_split(order, math.ceil(count / self.tile_rows))
        projections, norms = zip(
            *(self._project_points(centers[part]) for part in parts), strict=True
        )
        self._centers = -2 * np.concatenate(projections)
        self._centers[:, -1] = np.concatenate(norms)

    def compute_bounds(self, points: Floats) -> tuple[Floats, Ints]:
        projections, norms = self._project_points(points)
        products, start = self._centers @ projections.T, self._rank_sizes[0]
        matrix = products[:start].copy()
        for size in self._rank_sizes[1:]:
            np.minimum(matrix[:size], products[start : start + size], out=matrix[:size])
            start += size
        matrix += norms
        return matrix, find_two_smallest(matrix)[0]

    def _project_points(self, points: Floats) -> tuple[Floats, Floats]:
        """Return rows of `[projection, residual length, 1]` and the squared norms. The lengths are
        rounded up and the norms down."""
        dtype = self._basis.dtype
        shifted = (points - self._origin).astype(dtype, copy=False)
        projections, norms = shifted @ self._basis, compute_squared_norms(shifted)
        errors = bound_rounding_error(norms, 0.0)
        lengths = np.sqrt(np.abs(norms - compute_squared_norms(projections)) + errors)
        return np.column_stack([projections, lengths, np.ones_like(lengths)]), norms - errors


def iter_group_bounds(centers: Floats, groups: list[Ints], dtype: np.dtype) -> Iterator[GroupBound]:
    """Yield the bounds that can be cheaper than the distances. `groups` decrease in size."""
    yield MeanBound(centers, groups, dtype)
    max_width = MAX_PROJECTED_FRACTION * centers.shape[1]
    if not (widths := [width for width in PROJECTED_WIDTHS if width <= max_width]):
        return
    subset_size = max(MIN_BASIS_CENTERS, BASIS_VALUES // centers.shape[1])
    subset = centers[:: math.ceil(len(centers) / subset_size)]
    origin = subset[0] + (subset - subset[0]).mean(axis=0)  # exact in a constant column
    basis = _estimate_leading_directions(subset - origin, widths[-1])
    if not needs_shift(subset):  # then rounding barely moves it, and float32 points stay float32
        origin = origin.astype(dtype)
    for width in widths:
        yield ProjectionBound(centers, groups, origin, basis[:, : width - 2], dtype)


def bound_rounding_error(entries: Floats, error_scale: Floats | float) -> Floats:
    """Return an upper bound on the error of `entries` of a `DistanceTile`."""
    minimum = np.finfo(entries.dtype).tiny / np.finfo(entries.dtype).eps
    return np.asarray(_get_tolerance(entries.dtype) * (np.abs(entries) + error_scale) + minimum)


def _estimate_leading_directions(rows: Floats, count: int) -> Floats:
    """Return `count` orthonormal columns by decreasing variance, from a randomized SVD."""
    rows /= np.abs(rows).max() or 1.0
    sketch = np.random.default_rng(0).standard_normal((len(rows), count))
    basis = np.linalg.qr(rows.T @ (rows @ (rows.T @ sketch)))[0]
    projections = rows @ basis
    return np.asarray(basis @ np.linalg.eigh(projections.T @ projections)[1][:, ::-1])


def _get_tolerance(dtype: np.dtype) -> float:
    return ERROR_EPSILONS * float(np.finfo(dtype).eps)
