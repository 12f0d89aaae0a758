"""Scorers for many centers, which never hold a row's distances to all of them at once."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import cast

import numpy as np

from softcanopy.algorithms.objectives.fuzzy_cmeans import FuzzyCMeans, compute_max_distance_ratio
from softcanopy.algorithms.scans import configure_tile_arithmetic
from softcanopy.core.arrays import divide_safely
from softcanopy.core.blocks import Block
from softcanopy.core.limits import MIN_LARGE_K
from softcanopy.distances.center_index import CenterIndex
from softcanopy.distances.nearest import RunningNearest, find_exact_nearest
from softcanopy.models.scoring import RowScores, Scorer

# The total membership of the skipped centers; float64 distances have errors of this order too.
MAX_SKIPPED_MEMBERSHIP = 1e-12


@dataclass(frozen=True)
class BestMembershipScorer(Scorer):
    """Finds each row's best cluster and its membership in it, one section of centers at a time."""

    @cached_property
    def index(self) -> CenterIndex:
        return CenterIndex(self.kernel)

    def score_block(self, block: Block, with_matrix: bool = False) -> RowScores:
        if with_matrix:
            return super().score_block(block, with_matrix)
        with configure_tile_arithmetic():
            (tile,) = self.space.iter_tiles(block, block.row_count)
            return self._score_rows(tile)

    def _score_rows(self, block: Block) -> RowScores:
        rule = cast(FuzzyCMeans, self.rule)
        exponent = 1 / (rule.fuzziness - 1)
        max_ratio = compute_max_distance_ratio(
            rule.fuzziness, MAX_SKIPPED_MEMBERSHIP / self.cluster_count
        )
        nearest, totals = RunningNearest(block.row_count), np.zeros(block.row_count)
        for section, rows, points in self.index.iter_tiles(block.points, max_ratio):
            memberships = rule.score_tile(section.distances, Block(points))
            positions, squared = memberships.find_best_clusters()[0], memberships.nearest_squared
            clusters = np.where(positions < 0, -1, section.center_indices[positions])
            previous = nearest.merge_tile(rows, clusters, squared)
            # A total is relative to its own nearest distance, so the farther one is scaled down.
            smaller, larger = np.minimum(previous, squared), np.maximum(previous, squared)
            factors = divide_safely(smaller, larger, 1.0) ** exponent
            totals[rows] = np.where(
                squared < previous,
                totals[rows] * factors + memberships.totals,
                totals[rows] + memberships.totals * factors,
            )
        scores = np.where(nearest.labels < 0, np.nan, [1 / totals, np.sqrt(nearest.distances)])
        return RowScores(nearest.labels, scores[0], scores[1], None)


@dataclass(frozen=True)
class NearestCenterScorer(BestMembershipScorer):
    """Scores rows by their nearest center, and leaves `best_memberships` NaN."""

    def _score_rows(self, block: Block) -> RowScores:
        clusters, distances = find_exact_nearest(self.index, block.points, block.norms)
        return RowScores(clusters, np.full(len(clusters), np.nan), distances, None)


def build_membership_scorer(scorer: Scorer) -> Scorer:
    """Return the fastest scorer that gives the results of `scorer`, up to rounding."""
    return _convert_scorer(scorer, BestMembershipScorer, "float64")


def build_label_scorer(scorer: Scorer) -> Scorer:
    """Return the fastest scorer that gives each row the same cluster as `scorer` does."""
    return _convert_scorer(scorer, NearestCenterScorer, "float32")


def _convert_scorer(scorer: Scorer, scorer_class: type[Scorer], dtype: str) -> Scorer:
    if scorer.cluster_count < MIN_LARGE_K or not isinstance(scorer.rule, FuzzyCMeans):
        return scorer
    scorer = replace(scorer, rule=replace(scorer.rule, dtype=dtype))
    return scorer_class(*(getattr(scorer, field.name) for field in fields(scorer)))
