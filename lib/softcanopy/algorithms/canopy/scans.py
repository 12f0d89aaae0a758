"""Canopy clustering as scans: the mappers with their single reducer, and the counting pass."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import chain, islice
from typing import Any

import numpy as np

from softcanopy.algorithms.canopy.builder import (
    BATCH_ROWS,
    Canopies,
    CanopyBuilder,
    CanopyCandidates,
    add_members,
    find_leading_pairs,
)
from softcanopy.algorithms.canopy.subsampling import Coverage
from softcanopy.algorithms.canopy.thresholds import find_threshold
from softcanopy.core.arrays import (
    Floats,
    Points,
    compute_squared_norms,
    divide_safely,
    is_sparse,
)
from softcanopy.core.blocks import Block, coalesce_blocks
from softcanopy.core.parallel import map_in_order
from softcanopy.core.settings import CanopySettings
from softcanopy.distances.pairwise import PairwiseDistances
from softcanopy.errors import TooManyCanopiesError
from softcanopy.preprocessing.feature_space import FeatureSpace

MIN_SUBSAMPLED_BATCH_VALUES = 2**17


@dataclass(frozen=True)
class CanopySummary:
    """The canopies of one or more consecutive splits."""

    canopies: Canopies
    row_count: int
    invalid_row_count: int  # rows without features, or zero vectors under cosine distance
    exact: bool = True  # False if counts and centers were computed from local canopies


@dataclass(frozen=True)
class CanopyScan:
    """`summarize` builds a split's canopies under T1/T2, and `merge` clusters those under T3/T4.

    Attributes
    ----------
    space : FeatureSpace
    settings : CanopySettings
    fill : ndarray of shape (features,) or None
        Replaces missing values; the default is each block's column means.
    budget : int or None
        Selects fine canopies, which only initialize fuzzy k-means: a row joins its nearest
        canopy only, and the threshold rises whenever there are more than `budget` canopies.
    coverage : Coverage or None
        Rows in this region are subsampled, so that the sums of their canopies are estimates, and
        `positions` are not meaningful.
    """

    space: FeatureSpace
    settings: CanopySettings
    fill: Floats | None = None
    budget: int | None = None
    coverage: Coverage | None = None

    def summarize(self, blocks: Iterable[Block]) -> CanopySummary:
        builder: Any = None
        row_count = invalid_count = 0

        def count_rows() -> Iterator[Block]:
            nonlocal row_count
            for block in blocks:
                row_count += block.row_count
                yield block

        batches = count_rows()
        if self.coverage:
            subsamples = map_in_order(self.coverage.subsample_rows, batches)
            batches = coalesce_blocks(subsamples, MIN_SUBSAMPLED_BATCH_VALUES)
        for batch in batches:
            candidates = to_candidates(batch, self.space, self.fill)
            weighted = batch.row_count if batch.weights is None else np.count_nonzero(batch.weights)
            invalid_count += int(weighted) - len(candidates)
            builder = self._add_candidates(builder, candidates, *self.settings.mapper_thresholds)
        canopies = (
            self.filter_canopies(builder.canopies) if self.settings.mahout else builder.canopies
        )
        return CanopySummary(canopies, row_count, invalid_count)

    def merge(self, summaries: Iterable[CanopySummary]) -> CanopySummary:
        settings, summaries = self.settings, iter(summaries)
        first = list(islice(summaries, 2))
        same_thresholds = settings.reducer_thresholds == settings.mapper_thresholds
        if len(first) == 1 and same_thresholds and not settings.mahout:
            return first[0]  # its seeds are already T2 apart, so each would be a seed again
        builder: Any = None
        row_count = invalid_count = 0
        for summary in chain(first, summaries):
            row_count += summary.row_count
            invalid_count += summary.invalid_row_count
            candidates = self._to_reducer_input(summary.canopies)
            builder = self._add_candidates(builder, candidates, *settings.reducer_thresholds)
        return CanopySummary(builder.canopies, row_count, invalid_count, exact=settings.mahout)

    def filter_canopies(self, canopies: Canopies) -> Canopies:
        """Keep the canopies whose count exceeds `settings.cluster_filter`."""
        return canopies.select_canopies(canopies.counts > self.settings.cluster_filter)

    def _to_reducer_input(self, local: Canopies) -> CanopyCandidates:
        if self.settings.mahout:
            return CanopyCandidates(local.centers, np.ones(len(local)), local.positions)
        return local.to_candidates()

    def _add_candidates(
        self,
        builder: CanopyBuilder | None,
        candidates: CanopyCandidates,
        loose: float,
        tight: float,
    ) -> CanopyBuilder:
        """Return the builder that holds the result; without one, create it with the thresholds."""
        builder = builder or self._create_builder(candidates.points[:0], loose, tight)
        max_canopies = self.budget or self.settings.max_canopies
        while len(candidates):
            consumed = builder.add_candidates(candidates, max_canopies)
            candidates = candidates.slice_rows(consumed, len(candidates))
            if len(builder.canopies) > max_canopies:
                builder = self._raise_threshold(builder)
        return builder

    def _raise_threshold(self, builder: CanopyBuilder) -> CanopyBuilder:
        if self.budget is None:
            raise TooManyCanopiesError(
                f"a tight threshold of {builder.tight:g} makes more than "
                f"{self.settings.max_canopies:,} canopies, the limit that `max_canopies=` sets"
            )
        seeds = builder.canopies.seeds
        tight = max(builder.tight, find_threshold(seeds, builder.measure, self.budget // 2))
        coarser = self._create_builder(seeds[:0], tight, tight)
        coarser.add_candidates(builder.canopies.to_candidates())
        return coarser

    def _create_builder(self, empty_points: Points, loose: float, tight: float) -> CanopyBuilder:
        exclusive = self.budget is not None
        return CanopyBuilder(self.space.measure, empty_points, loose, tight, exclusive)


@dataclass(frozen=True)
class CountScan:
    """Recomputes the members of the reducer's canopies from the rows.

    A row joins each seed that is nearer than `loose` and does not follow it in the input.
    """

    space: FeatureSpace
    canopies: Canopies
    loose: float
    fill: Floats | None = None

    def summarize(self, blocks: Iterable[Block]) -> Canopies:
        return self.merge(map_in_order(self._summarize_block, blocks))

    def merge(self, summaries: Iterable[Canopies]) -> Canopies:
        return reduce(Canopies.merge, summaries)

    @cached_property
    def _distances(self) -> PairwiseDistances:
        return PairwiseDistances(self.space.measure, self.canopies.seeds, self.space.sparse)

    def _summarize_block(self, block: Block) -> Canopies:
        canopies = Canopies.from_seeds(self.canopies.seeds, self.canopies.positions)
        rows = to_candidates(block, self.space, self.fill)
        while len(rows):
            batch = rows.slice_rows(0, BATCH_ROWS)
            pairs, stop = find_leading_pairs(self._distances, batch, self.loose, self.loose)
            order_mask = rows.positions[pairs.rows] >= canopies.positions[pairs.canopies]
            canopies = add_members(
                canopies, rows.slice_rows(0, stop), pairs.select_pairs(order_mask)
            )
            rows = rows.slice_rows(stop, len(rows))
        return canopies


def to_candidates(block: Block, space: FeatureSpace, fill: Floats | None) -> CanopyCandidates:
    """Transform `block` into `space` and replace its missing values with `fill`.

    Rows with zero weight or undefined distances are dropped.
    """
    points = space.transform(block.points)
    weights = np.ones(block.row_count) if block.weights is None else block.weights
    valid_mask = weights > 0
    if space.measure.needs_direction:
        values = points if is_sparse(points) else np.nan_to_num(points)
        valid_mask &= compute_squared_norms(values) > 0
    if not is_sparse(points) and np.isnan(points.max(initial=0)):
        missing_mask = np.isnan(points)
        valid_mask &= ~missing_mask.all(axis=1)
        if fill is None:
            fill = divide_safely(np.nansum(points, axis=0), (~missing_mask).sum(axis=0))
        points = np.where(missing_mask, fill, points)
    rows = np.flatnonzero(valid_mask)
    if len(rows) < block.row_count:
        points, weights = points[rows], weights[rows]
    return CanopyCandidates(points, weights, block.first_row + rows)
