"""Canopy clustering (McCallum, Nigam and Ungar, 2000), computed exactly in batches.

In input order, a candidate joins every canopy whose seed is nearer than T1, and becomes a new
seed unless some seed is nearer than T2. The result therefore depends on the input order.
"""

import sys
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from softcanopy.algorithms.weighted_points import WeightedPoints
from softcanopy.core.arrays import (
    Bools,
    Floats,
    Ints,
    Points,
    build_selection,
    cast_points,
    compute_squares,
    divide_safely,
    is_sparse,
    scale_rows,
    slice_rows,
    stack_rows,
    take_rows,
    to_csr,
)
from softcanopy.core.parallel import map_in_order
from softcanopy.distances.deviations import sum_weighted_deviations
from softcanopy.distances.measures import Measure
from softcanopy.distances.pairwise import TILE_VALUES, PairwiseDistances

BATCH_ROWS = 2**14
BATCH_PAIRS = 2**18
MAX_UNCOVERED_ROWS = 256  # per batch; these rows are processed one at a time
DENSE_PAIR_FRACTION = 1 / 24  # of all (canopy, row) pairs; above it, a matrix product is faster


@dataclass(frozen=True)
class CanopyCandidates(WeightedPoints):
    """The input of canopy clustering: rows in a mapper, and local canopies in the reducer.

    Thresholds apply to `points`. `centers` defaults to `points`, and `variances` to zero.
    """

    positions: Ints  # the input row index of each point
    centers: Points | None = None
    variances: Points | None = None

    def slice_rows(self, start: int, stop: int) -> CanopyCandidates:
        """Return a view of the candidates from `start` to `stop`."""
        fields: tuple[Any, ...] = (
            self.points,
            self.weights,
            self.positions,
            self.centers,
            self.variances,
        )
        parts: list[Any] = [None if f is None else slice_rows(f, start, stop) for f in fields]
        return CanopyCandidates(*parts)


@dataclass(frozen=True)
class Canopies:
    """The seeds and member sums of a set of canopies.

    Dense sums are of deviations from the seed, so that variances do not cancel. Sparse sums are
    of the points themselves, so that they stay sparse.
    """

    seeds: Points
    positions: Ints
    counts: Floats  # the weight of all members; a candidate can belong to several canopies
    exclusive_counts: Floats  # the weight of the members whose nearest seed is this one
    sums: Any  # dense or sparse, like `seeds`
    squares: Any

    @classmethod
    def from_seeds(cls, seeds: Points, positions: Ints) -> Canopies:
        """Build canopies without members."""
        zeros = to_csr(seeds.shape) if is_sparse(seeds) else np.zeros(seeds.shape)
        counts = np.zeros(len(positions))
        return cls(seeds, positions, counts, counts, zeros, zeros)

    def __len__(self) -> int:
        return len(self.counts)

    @property
    def centers(self) -> Points:
        means = self._divide_by_counts(self.sums)
        return means if is_sparse(means) else means + self.seeds

    @property
    def variances(self) -> Points:
        means, second_moments = map(self._divide_by_counts, (self.sums, self.squares))
        if not is_sparse(means):
            return np.asarray(np.maximum(second_moments - means**2, 0))
        variances = to_csr(second_moments - compute_squares(means))
        variances.data.clip(min=0, out=variances.data)
        return variances

    def select_canopies(self, mask: Bools) -> Canopies:
        return Canopies(*(field[np.flatnonzero(mask)] for field in vars(self).values()))

    def append_canopies(self, other: Canopies) -> Canopies:
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return Canopies(*(stack_rows(list(pair)) for pair in pairs))

    def merge(self, other: Canopies) -> Canopies:
        """Add the members that the same seeds have among other candidates."""
        return replace(
            self,
            counts=self.counts + other.counts,
            exclusive_counts=self.exclusive_counts + other.exclusive_counts,
            sums=self.sums + other.sums,
            squares=self.squares + other.squares,
        )

    def to_candidates(self) -> CanopyCandidates:
        """Convert for a second stage, weighted by `exclusive_counts` so that rows count once."""
        weights = self.exclusive_counts
        return CanopyCandidates(self.seeds, weights, self.positions, self.centers, self.variances)

    def _divide_by_counts(self, totals: Points) -> Any:
        if is_sparse(totals):
            return scale_rows(totals, divide_safely(1, self.counts))
        return divide_safely(totals, self.counts[:, None])


class CanopyPairs(NamedTuple):
    """(canopy, row) index pairs nearer than T1. Each row's pairs are in canopy order."""

    canopies: Ints
    rows: Ints
    tight_mask: Bools  # nearer than T2 as well
    entries: Floats  # of the distance matrix

    def select_pairs(self, selection: Any) -> CanopyPairs:
        return CanopyPairs(*(field[selection] for field in self))


NO_PAIRS = CanopyPairs(np.zeros(0, int), np.zeros(0, int), np.zeros(0, bool), np.zeros(0))


def concatenate_pairs(parts: list[CanopyPairs]) -> CanopyPairs:
    return CanopyPairs(*map(np.concatenate, zip(*parts, strict=True)))


def find_near_pairs(
    distances: PairwiseDistances, points: Points, loose: float, tight: float
) -> CanopyPairs:
    """Pair one tile of `points` with the seeds nearer than `loose`.

    Entries within rounding error of a threshold are decided by the exact formula.
    """
    if distances.sections:
        parts = {i: find_near_pairs(s, points, loose, tight) for i, s in distances.sections.items()}
        return concatenate_pairs([p._replace(canopies=p.canopies + i) for i, p in parts.items()])
    tile, exponent = distances.compute_tile(points), distances.measure.matrix_power
    loose_entry, tight_entry = (min(threshold, 1e154) ** exponent for threshold in (loose, tight))
    relative_error = 32 * (min(points.shape[1], 10_000) + 8) * sys.float_info.epsilon
    max_entry = loose_entry + relative_error * (tile.max_error_scale + loose_entry)
    flat_indices = np.flatnonzero(tile.distance_matrix < max_entry)
    canopies, rows = np.divmod(flat_indices, points.shape[0])
    entries = tile.distance_matrix.ravel()[flat_indices]
    loose_mask, tight_mask = entries < loose_entry, entries < tight_entry
    margins = np.minimum(np.abs(entries - loose_entry), np.abs(entries - tight_entry))
    borderline = np.flatnonzero(margins <= relative_error * (tile.max_error_scale + entries))
    if len(borderline):
        exact = distances.compute_exact_distances(points, canopies[borderline], rows[borderline])
        loose_mask[borderline], tight_mask[borderline] = exact < loose, exact < tight
        entries[borderline] = exact**exponent
    pairs = CanopyPairs(canopies, rows, tight_mask, entries)
    return pairs if loose_mask.all() else pairs.select_pairs(loose_mask)


def find_leading_pairs(
    distances: PairwiseDistances,
    candidates: CanopyCandidates,
    loose: float,
    tight: float,
    max_uncovered: float = np.inf,
) -> tuple[CanopyPairs, int]:
    """Return the pairs of a prefix of `candidates`, and the length of that prefix.

    The prefix ends with the tile at which the pairs exceed `BATCH_PAIRS`, or more than
    `max_uncovered` candidates have no seed nearer than `tight`.
    """

    def find_tile_pairs(start: int) -> CanopyPairs:
        points = slice_rows(candidates.points, start, start + step)
        pairs = find_near_pairs(distances, points, loose, tight)
        return pairs._replace(rows=pairs.rows + start)

    step, parts, covered_mask = distances.tile_rows, [], np.zeros(len(candidates), dtype=bool)
    stop = pair_count = 0
    for pairs in map_in_order(find_tile_pairs, range(0, len(candidates), step)):
        parts.append(pairs)
        covered_mask[pairs.rows[pairs.tight_mask]] = True
        stop, pair_count = min(stop + step, len(candidates)), pair_count + len(pairs.rows)
        if pair_count > BATCH_PAIRS or stop - np.count_nonzero(covered_mask) > max_uncovered:
            break
    return concatenate_pairs(parts), stop


def add_members(
    canopies: Canopies, candidates: CanopyCandidates, pairs: CanopyPairs, exclusive: bool = False
) -> Canopies:
    """Add `candidates` to the canopies in `pairs`; if `exclusive`, to the nearest one only."""
    count, nearest = len(canopies), _select_nearest_pairs(pairs, len(candidates))
    pairs = nearest if exclusive else pairs
    weights = candidates.weights[pairs.rows]
    counts: Any = np.bincount(pairs.canopies, weights, count)
    exclusive_counts: Any = np.bincount(nearest.canopies, candidates.weights[nearest.rows], count)
    sums = _sum_deviations(canopies.seeds, candidates, pairs, weights)
    return canopies.merge(
        Canopies(canopies.seeds, canopies.positions, counts, exclusive_counts, *sums)
    )


class CanopyBuilder:
    """Builds canopies from candidates in order, for the mapper, reducer and sequential mode.

    `empty_points` is an array of zero rows with the type and width of the candidates' points.
    """

    def __init__(
        self,
        measure: Measure,
        empty_points: Points,
        loose: float,
        tight: float,
        exclusive: bool = False,
    ) -> None:
        self.measure, self.loose, self.tight, self.exclusive = measure, loose, tight, exclusive
        self.canopies = Canopies.from_seeds(
            cast_points(empty_points, float), np.zeros(0, dtype=np.int64)
        )
        self._distances: PairwiseDistances | None = None

    def add_candidates(self, candidates: CanopyCandidates, max_canopies: float = np.inf) -> int:
        """Consume candidates until `max_canopies` is exceeded; return how many were consumed."""
        start = 0
        while start < len(candidates) and len(self.canopies) <= max_canopies:
            start += self._add_batch(candidates.slice_rows(start, start + BATCH_ROWS))
        return start

    def _add_batch(self, candidates: CanopyCandidates) -> int:
        """Consume a prefix with at most `MAX_UNCOVERED_ROWS` uncovered rows; return its length."""
        pairs, stop = NO_PAIRS, len(candidates)
        if self._distances is not None:
            pairs, stop = find_leading_pairs(
                self._distances, candidates, self.loose, self.tight, MAX_UNCOVERED_ROWS
            )
        covered_mask = np.zeros(stop, dtype=bool)
        covered_mask[pairs.rows[pairs.tight_mask]] = True
        uncovered = np.flatnonzero(~covered_mask)
        if len(uncovered) > MAX_UNCOVERED_ROWS:
            stop, uncovered = int(uncovered[MAX_UNCOVERED_ROWS]), uncovered[:MAX_UNCOVERED_ROWS]
            pairs = pairs.select_pairs(pairs.rows < stop)
        candidates = candidates.slice_rows(0, stop)
        if len(uncovered):
            pairs = concatenate_pairs([pairs, self._create_canopies(candidates, uncovered)])
        self.canopies = add_members(self.canopies, candidates, pairs, self.exclusive)
        return stop

    def _create_canopies(self, candidates: CanopyCandidates, uncovered: Ints) -> CanopyPairs:
        """Select seeds among the `uncovered` rows, and pair them with the rows that follow."""
        points = candidates.points
        seed_rows = uncovered[find_seeds(self._build_distances(points[uncovered]), self.tight)]
        seeds, count, offset = points[seed_rows], len(seed_rows), len(self.canopies)
        pairs = find_near_pairs(self._build_distances(seeds), points, self.loose, self.tight)
        pairs = pairs.select_pairs(pairs.rows > seed_rows[pairs.canopies])
        # A seed is always a member of its own canopy; the entry -1 makes that its nearest one.
        seed_pairs = CanopyPairs(np.arange(count), seed_rows, np.ones(count, bool), -np.ones(count))
        pairs = concatenate_pairs([seed_pairs, pairs])
        created = Canopies.from_seeds(seeds, candidates.positions[seed_rows])
        self.canopies = self.canopies.append_canopies(created)
        self._distances = self._build_distances(self.canopies.seeds)
        return pairs._replace(canopies=pairs.canopies + offset)

    def _build_distances(self, seeds: Points) -> PairwiseDistances:
        return PairwiseDistances(self.measure, seeds, is_sparse(seeds))


def find_seeds(distances: PairwiseDistances, tight: float) -> Ints:
    """Return the indices of `distances.centers` that become seeds when processed in order."""
    count = distances.centers.shape[0]
    pairs = find_near_pairs(distances, distances.centers, tight, tight)
    coverage = np.zeros((count, count), dtype=bool)
    coverage[pairs.canopies, pairs.rows] = True
    return select_greedy_seeds(coverage)


def select_greedy_seeds(coverage: Bools, max_count: float = np.inf) -> Ints:
    """Return the first `max_count` points that no earlier seed covers, by coverage[seed, point]."""
    covered_mask = np.zeros(len(coverage), dtype=bool)
    seeds: list[int] = []
    while len(seeds) < max_count and not covered_mask[seed := int(covered_mask.argmin())]:
        seeds.append(seed)
        covered_mask |= coverage[seed]
        covered_mask[seed] = True
    return np.array(seeds, dtype=np.int64)


def _select_nearest_pairs(pairs: CanopyPairs, row_count: int) -> CanopyPairs:
    """Keep one pair per row: its nearest canopy, and on a tie the earliest."""
    if np.bincount(pairs.rows, minlength=1).max() <= 1:
        return pairs
    min_entries = np.full(row_count, np.inf)
    np.minimum.at(min_entries, pairs.rows, pairs.entries)
    indices = np.flatnonzero(pairs.entries == min_entries[pairs.rows])
    first_indices = np.full(row_count, len(pairs.rows))
    np.minimum.at(first_indices, pairs.rows[indices], indices)
    return pairs.select_pairs(indices[first_indices[pairs.rows[indices]] == indices])


def _sum_deviations(
    seeds: Points, candidates: CanopyCandidates, pairs: CanopyPairs, weights: Floats
) -> tuple[Points, Points]:
    """Return the `sums` and `squares` of `Canopies` for the members in `pairs`."""
    centers = cast_points(
        candidates.points if candidates.centers is None else candidates.centers, float
    )
    variances, shape = candidates.variances, (seeds.shape[0], len(candidates))
    if is_sparse(seeds):
        selection = build_selection(weights, pairs.canopies, pairs.rows, shape)
        squared = compute_squares(centers)
        if variances is not None:
            squared = squared + variances
        return selection @ centers, selection @ squared
    if len(weights) > max(DENSE_PAIR_FRACTION * shape[0], 1) * shape[1]:
        matrix = np.zeros(shape)
        matrix[pairs.canopies, pairs.rows] = weights
        sums, squares, _ = sum_weighted_deviations(matrix, centers, seeds)
        return sums, squares if variances is None else squares + matrix @ variances
    sums, squares = np.zeros(seeds.shape), np.zeros(seeds.shape)
    # A stable sort of 16-bit keys is a radix sort.
    keys = pairs.canopies.astype(np.uint16) if len(seeds) <= 2**16 else pairs.canopies
    order, step = np.argsort(keys, kind="stable"), TILE_VALUES // seeds.shape[1] + 1
    for chunk in np.split(order, range(step, len(order), step)) if len(order) else ():
        canopies, rows, factors = pairs.canopies[chunk], pairs.rows[chunk], weights[chunk, None]
        starts = np.flatnonzero(np.diff(canopies, prepend=-1))
        deviations = take_rows(centers, rows)
        deviations -= take_rows(seeds, canopies)
        weighted = deviations if (factors == 1).all() else deviations * factors
        sums[canopies[starts]] += np.add.reduceat(weighted, starts)
        weighted *= deviations
        if variances is not None:
            weighted += variances[rows] * factors
        squares[canopies[starts]] += np.add.reduceat(weighted, starts)
    return sums, squares
