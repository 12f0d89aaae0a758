"""An index over many centers, which skips those that are provably too far from a point.

The centers are divided into small groups. A point's distance to one promising group is an upper
bound on its nearest distance, and it skips every group whose lower bound exceeds that.
"""

import math
from collections.abc import Iterator
from functools import cached_property
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from softcanopy.core.arrays import (
    Bools,
    Floats,
    Ints,
    Points,
    compute_squared_norms,
    divide_safely,
    scale_rows,
    slice_rows,
    take_rows,
    to_dense,
)
from softcanopy.core.labels import split_indices
from softcanopy.core.limits import MIN_LARGE_K
from softcanopy.distances.center_bounds import GroupBound, bound_rounding_error, iter_group_bounds
from softcanopy.distances.measures import SQUARED_EUCLIDEAN, Cosine, SquaredEuclidean
from softcanopy.distances.pairwise import MIN_TILE_ROWS, PairwiseDistances, estimate_origin

SECTION_CENTERS = 1024  # a tile of distances to this many centers fits in the CPU cache
MIN_SELECTED_CENTERS = 4096  # with fewer, the points of a tile together need most of them
MIN_GROUP_SIZE = 16
MAX_BOUND_VALUES = 2**24  # groups x points
MAX_BATCH_ROWS = 2**15
MAX_TILE_VALUES = 2**18  # of the points that are copied for a section
ROW_COST = 32  # of selecting a point for a group, in distances
GROUP_COST = 1e7  # of the calls for one group, in multiplications
MIN_PILOT_ROWS, MAX_PILOT_ROWS, ROWS_PER_PILOT_ROW = 16, 64, 128
MAX_COST_FRACTION = 0.7  # of all distances, on the pilot rows; above it no bound is used


class Section(NamedTuple):
    """Some of the centers, by ascending index, and the distances to them."""

    center_indices: Ints
    distances: PairwiseDistances


class CenterIndex:
    """Splits the distances to all centers into tiles. Threads can share one instance.

    Centers are skipped for dense points under (squared) Euclidean and cosine distance.
    """

    def __init__(self, distances: PairwiseDistances) -> None:
        self.distances = distances
        self.center_count: int = distances.centers.shape[0]
        self.group_count = choose_group_count(*distances.centers.shape)
        self.batch_rows = min(MAX_BOUND_VALUES // self.group_count, MAX_BATCH_ROWS)

    @property
    def in_float64(self) -> CenterIndex:
        # Caching `self` would form a reference cycle, which keeps large arrays alive.
        return self if self.distances.dtype == np.float64 else self._float64_index

    def iter_tiles(
        self, points: Points, max_ratio: float = 1, has_exclusion: bool = False
    ) -> Iterator[tuple[Section, Ints, Points]]:
        """Yield sections, each with the indices of some points and those points.

        A point meets each center at most once, and meets all that are within `max_ratio` times
        its nearest distance; with `has_exclusion`, times its second nearest distance.
        """
        bound = self._choose_bound(points, max_ratio, has_exclusion)
        for start in range(0, points.shape[0], self.batch_rows):
            batch = slice_rows(points, start, start + self.batch_rows)
            remaining = np.arange(batch.shape[0])
            if bound:
                mask = self._find_candidates(bound, batch, max_ratio, has_exclusion)
                is_cheaper = self._compute_costs(mask) < self.center_count
                mask &= is_cheaper
                remaining = np.flatnonzero(~is_cheaper)
                for group, row_mask in zip(self._groups, mask, strict=True):
                    for rows, tile in _iter_rows(batch, row_mask.nonzero()[0], group):
                        yield group, start + rows, tile
            if len(remaining):
                for rows, tile in _iter_rows(batch, remaining, self._sections[0]):
                    yield from ((section, start + rows, tile) for section in self._sections)

    def can_skip_centers(self, points: Points, max_ratio: float) -> bool:
        """Return whether `iter_tiles` would use a bound for these arguments."""
        return self._choose_bound(points, max_ratio, has_exclusion=False) is not None

    def select_section(self, points: Points, max_ratio: float) -> Section:
        """Return a section with all centers within `max_ratio` times any point's nearest one."""
        if self.center_count >= MIN_SELECTED_CENTERS and self._has_bounds:
            mask = self._find_candidates(self._bounds[0], to_dense(points), max_ratio).any(axis=1)
            parts = [group.center_indices for group in compress(self._groups, mask)]
            if 2 * sum(map(len, parts)) < self.center_count:
                return self._build_section(np.sort(np.concatenate(parts)))
        return Section(np.arange(self.center_count), self.distances)

    @cached_property
    def _float64_index(self) -> CenterIndex:
        return CenterIndex(self.distances.in_float64)

    @cached_property
    def _has_bounds(self) -> bool:
        distances = self.distances
        if distances.sparse or self.center_count < MIN_LARGE_K:
            return False
        if isinstance(distances.measure, Cosine):
            return bool(compute_squared_norms(distances.centers).all())
        return isinstance(distances.measure, SquaredEuclidean)

    @cached_property
    def _sections(self) -> list[Section]:
        indices = np.arange(self.center_count)
        if self.distances.sparse or self.center_count <= SECTION_CENTERS:
            return [Section(indices, self.distances)]
        parts = np.array_split(indices, math.ceil(self.center_count / SECTION_CENTERS))
        return list(map(self._build_section, parts))

    @cached_property
    def _groups(self) -> list[Section]:
        labels = group_centers(
            self._embed_points(to_dense(self.distances.centers)), self.group_count
        )
        return list(map(self._build_section, sorted(split_indices(labels), key=len, reverse=True)))

    @cached_property
    def _bounds(self) -> list[GroupBound]:
        groups = [group.center_indices for group in self._groups]
        centers = self._embed_points(to_dense(self.distances.centers))
        return list(iter_group_bounds(centers, groups, self.distances.dtype))

    def _build_section(self, indices: Ints) -> Section:
        parent, first, last = self.distances, indices[0], indices[-1]
        centers = parent.centers[slice(first, last + 1) if last - first < len(indices) else indices]
        arguments = (parent.measure, centers, parent.sparse, parent.dtype, parent.missing_bounds)
        return Section(indices, PairwiseDistances(*arguments, not np.any(parent.origin)))

    def _embed_points(self, points: Floats) -> Floats:
        """Return points whose squared Euclidean distances equal the distance matrix's entries."""
        if not isinstance(self.distances.measure, Cosine):
            return points
        points = points.astype(float, copy=False)
        lengths = np.sqrt(2 * compute_squared_norms(points))
        return to_dense(scale_rows(points, divide_safely(1, lengths)))

    @np.errstate(all="ignore")
    def _choose_bound(
        self, points: Points, max_ratio: float, has_exclusion: bool
    ) -> GroupBound | None:
        """Return the bound that is cheapest for a few of `points`, if that saves time."""
        row_count, width = points.shape
        multiplications = row_count * self.center_count * (width + ROW_COST)
        if multiplications < GROUP_COST * self.group_count or not self._has_bounds:
            return None
        pilot_rows = min(max(row_count // ROWS_PER_PILOT_ROW, MIN_PILOT_ROWS), MAX_PILOT_ROWS)
        pilot = to_dense(points)[:: math.ceil(row_count / pilot_rows)]
        entries = np.stack([_bound_nearest(group, pilot, has_exclusion) for group in self._groups])
        costs = []
        for bound in self._bounds:
            matrix, anchors = bound.compute_bounds(self._embed_points(pilot))
            max_entries = entries[anchors, np.arange(len(pilot))] * self._to_entry_ratio(max_ratio)
            row_costs = self._compute_costs(~(matrix > max_entries))
            costs.append(bound.cost + np.minimum(row_costs, self.center_count).mean())
        best = int(np.argmin(costs))
        return self._bounds[best] if costs[best] < MAX_COST_FRACTION * self.center_count else None

    @np.errstate(all="ignore")
    def _find_candidates(
        self, bound: GroupBound, points: Floats, max_ratio: float, has_exclusion: bool = False
    ) -> Bools:
        """Return the (groups, points) mask of the pairs that `bound` does not exclude."""
        row_count, step = len(points), bound.tile_rows
        spans = [slice(start, start + step) for start in range(0, row_count, step)]
        results = [bound.compute_bounds(self._embed_points(points[span])) for span in spans]
        anchors = np.concatenate([anchors for _, anchors in results])
        max_entries = np.empty(row_count)
        for group, indices in zip(self._groups, split_indices(anchors), strict=False):
            for rows, tile in _iter_rows(points, indices, group):
                max_entries[rows] = _bound_nearest(group, tile, has_exclusion)
        max_entries *= self._to_entry_ratio(max_ratio)
        mask = np.empty((len(self._groups), row_count), dtype=bool)
        for span, (matrix, _) in zip(spans, results, strict=True):
            mask[:, span] = matrix > max_entries[span].astype(matrix.dtype)
        return np.logical_not(mask, out=mask)  # a NaN excludes nothing

    def _compute_costs(self, mask: Bools) -> Floats:
        """Return the cost of each point's groups in `mask`, in distances."""
        costs = [len(group.center_indices) + ROW_COST for group in self._groups]
        return np.asarray(np.einsum("i,ij->j", np.array(costs, dtype=np.float32), mask))

    def _to_entry_ratio(self, ratio: float) -> float:
        return float(np.power(ratio, self.distances.measure.matrix_power))


def choose_group_count(center_count: int, width: int) -> int:
    """Balance the cost of a group's bound against that of a distance, which grows with `width`."""
    balanced_count = math.isqrt(center_count * (width + 4)) // 2
    return max(1, min(center_count // MIN_GROUP_SIZE, balanced_count))


def group_centers(centers: Floats, count: int) -> Ints:
    """Return each center's label among at most `count` groups of small Euclidean radius.

    Half of the seeds are drawn at random, which divides dense regions. A farthest-first
    traversal (Gonzalez, 1985) adds the others, which covers every remote region.
    """
    points: Any = np.empty(centers.shape, dtype=np.float32)
    origin, scale = estimate_origin(centers), np.ptp(centers, axis=0).max() or 1.0
    for start in range(0, len(centers), SECTION_CENTERS):
        rows = slice(start, start + SECTION_CENTERS)
        points[rows] = (centers[rows] - origin) / scale
    norms = compute_squared_norms(points)

    def find_nearest(seeds: Floats) -> tuple[Ints, Floats]:
        distances = PairwiseDistances(SQUARED_EUCLIDEAN, seeds, dtype=np.float32)
        return distances.find_nearest_centers(points, norms)

    random_count = math.ceil(count / 2)
    drawn = np.random.default_rng(0).choice(len(points), random_count, replace=False)
    labels, nearest = find_nearest(points[drawn])
    for label in range(random_count, count):
        index = nearest.argmax()
        squared = norms + norms[index] - 2 * (points @ points[index])
        closer = np.flatnonzero(squared < nearest)
        labels[closer], nearest[closer] = label, squared[closer]
    means = [points[members].mean(axis=0) for members in split_indices(labels) if len(members)]
    return np.unique(find_nearest(np.stack(means))[0], return_inverse=True)[1]


def _bound_nearest(section: Section, points: Points, has_exclusion: bool) -> Floats:
    """Return an upper bound on each point's smallest matrix entry in `section`, or on its second
    smallest. It is infinite for an incomplete or invalid point, which has no lower bounds."""
    tile = section.distances.compute_tile(points)
    matrix = tile.distance_matrix
    if has_exclusion:
        matrix[matrix.argmin(axis=0), np.arange(matrix.shape[1])] = np.inf
    nearest = matrix.min(axis=0)
    nearest += bound_rounding_error(nearest, tile.error_scale)
    if tile.missing_mask is not None:
        nearest[tile.missing_mask.any(axis=1)] = np.inf
    if tile.invalid_mask is not None:
        nearest[tile.invalid_mask] = np.inf
    return np.asarray(nearest)


def _iter_rows(points: Points, indices: Ints, section: Section) -> Iterator[tuple[Ints, Points]]:
    """Yield the ascending `indices` in tiles for `section`, each with its points."""
    step, is_subset = section.distances.tile_rows, len(indices) < points.shape[0]
    if is_subset:
        step = min(step, max(MIN_TILE_ROWS, MAX_TILE_VALUES // points.shape[1]))
    for start in range(0, len(indices), step):
        rows = indices[start : start + step]
        if is_subset:
            yield rows, take_rows(points, rows)
        else:
            yield rows, slice_rows(points, start, start + step)
