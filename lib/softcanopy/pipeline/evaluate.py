"""The pass at the final parameters: sizes, radii and the sums that the validity indices need."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any, Self, cast

import numpy as np

from softcanopy.algorithms.objectives.fuzzy_cmeans import (
    FuzzyCMeans,
    FuzzyMemberships,
    compute_present_weight,
)
from softcanopy.algorithms.scans import configure_tile_arithmetic
from softcanopy.core.arrays import (
    Floats,
    Ints,
    Points,
    divide_safely,
    is_sparse,
    multiply_matrices,
    scale_rows,
)
from softcanopy.core.blocks import Block
from softcanopy.core.parallel import map_in_order
from softcanopy.core.schema import Schema
from softcanopy.distances.deviations import sum_weighted_deviations
from softcanopy.models.label_summary import LabelSummary
from softcanopy.models.scoring import RowScores, Scorer, concatenate_scores
from softcanopy.pipeline.ambiguous_rows import AmbiguousCandidate, find_candidates, rank_candidates
from softcanopy.pipeline.labels import summarize_labels

# Runs a scan over all rows and returns its summary. It may also output the rows' scores.
type EvaluationRunner = Callable[[ClusterSizeScan], Any]


@dataclass(frozen=True)
class ClusterSizes:
    row_count: int
    sizes: Ints  # rows by best cluster, outliers included and unassigned rows excluded
    outlier_count: int

    def merge(self, other: Self) -> Self:
        sums = {name: value + getattr(other, name) for name, value in vars(self).items()}
        return type(self)(**sums)


@dataclass(frozen=True)
class EvaluationStatistics(ClusterSizes):
    objective: float
    weight: Floats  # (clusters,)
    squared_deviations: Points  # (clusters, features), from each cluster's center
    missing_weight: Floats | float
    row_weight: float  # of the rows that have a cluster
    squared_memberships: float
    entropy: float
    ambiguous_rows: list[AmbiguousCandidate]
    label_summary: LabelSummary = LabelSummary()
    # These two are summed only under `EvaluationScan.sums_deviations`.
    deviations: Points | float = 0.0  # as `squared_deviations`
    noise_excess: float = 0.0  # the part of `objective` that is beyond the noise distance

    @property
    def mean_deviations(self) -> Floats:
        """The step by which the update rule would move each center."""
        present_weight = compute_present_weight(self.weight, self.missing_weight)
        return divide_safely(self.deviations, present_weight)

    @property
    def radii(self) -> Points:
        if is_sparse(self.squared_deviations):
            return scale_rows(self.squared_deviations, divide_safely(1, self.weight)) ** 0.5
        present_weight = compute_present_weight(self.weight, self.missing_weight)
        variances = divide_safely(self.squared_deviations, present_weight)
        return np.asarray(np.sqrt(variances, out=variances))

    def merge(self, other: Self) -> Self:
        merged = super().merge(other)
        return replace(merged, ambiguous_rows=rank_candidates(merged.ambiguous_rows))


@dataclass(frozen=True)
class ClusterSizeScan:
    """Counts the rows of each cluster, and the outliers, for any kind of model."""

    scorer: Scorer

    def summarize(self, blocks: Iterable[Block]) -> Any:
        return self.merge(map_in_order(lambda block: self.evaluate_block(block)[0], blocks))

    def summarize_with_labels(self, blocks: Iterable[Block]) -> tuple[Any, Ints]:
        """Return the summary and each row's best cluster."""
        labels = []

        def iter_summaries() -> Iterator[Any]:
            for summary, scores in map_in_order(self.evaluate_block, blocks):
                labels.append(scores.clusters)
                yield summary

        return self.merge(iter_summaries()), np.concatenate(labels)

    def merge(self, summaries: Iterable[Any]) -> Any:
        return reduce(lambda left, right: left.merge(right), summaries)

    def evaluate_block(
        self, block: Block, with_matrix: bool = False, parent: Block | None = None
    ) -> tuple[ClusterSizes, RowScores]:
        """Return the summary of `block` and its rows' scores, from one distance computation.

        `parent` is the block that `block` was split from, which holds the passthrough columns.
        """
        scores = self.scorer.score_block(block, with_matrix)
        return self._count_rows(scores, self.scorer.cluster_count), scores

    def _count_rows(self, scores: RowScores, cluster_count: int) -> ClusterSizes:
        sizes = np.bincount(scores.clusters + 1, minlength=cluster_count + 1)[1:]
        outlier_count = int(np.count_nonzero(self.scorer.detect_outliers(scores)))
        return ClusterSizes(len(scores.clusters), sizes, outlier_count)


@dataclass(frozen=True)
class EvaluationScan(ClusterSizeScan):
    """Evaluates a fuzzy model. `scorer.rule` has `FuzzyCMeans.compute_center_weights`."""

    centers: Points  # (clusters, features), in feature space
    schema: Schema
    # Mahout weights radii and counts by the memberships at the previous iteration's centers.
    weighting_parameters: Floats | None = None
    index_dtype: str = "float64"  # of the partition coefficient and entropy
    sums_deviations: bool = False  # whether the pass also serves as an iteration of `FuzzyCMeans`

    def evaluate_block(
        self, block: Block, with_matrix: bool = False, parent: Block | None = None
    ) -> tuple[EvaluationStatistics, RowScores]:
        with configure_tile_arithmetic():
            statistics, scores = self._evaluate_rows(block, with_matrix)
        ambiguous_rows = find_candidates(
            self.schema, block, parent or block, scores.best_memberships
        )
        k = self.scorer.cluster_count
        labels = summarize_labels(self.schema, block, parent or block, scores, k)
        return replace(statistics, ambiguous_rows=ambiguous_rows, label_summary=labels), scores

    @cached_property
    def _weighting_kernel(self) -> Any:
        return self.scorer.rule.build_kernel(self.weighting_parameters, self.scorer.space)

    def _evaluate_rows(
        self, block: Block, with_matrix: bool
    ) -> tuple[EvaluationStatistics, RowScores]:
        tile_scores = []

        def evaluate_tile(tile: Block) -> EvaluationStatistics:
            statistics, scores = self._evaluate_tile(tile, with_matrix)
            tile_scores.append(scores)
            return statistics

        statistics = self.merge(map(evaluate_tile, self.scorer.iter_tiles(block)))
        return statistics, concatenate_scores(tile_scores)

    def _evaluate_tile(
        self, tile: Block, with_matrix: bool
    ) -> tuple[EvaluationStatistics, RowScores]:
        rule = cast(FuzzyCMeans, self.scorer.rule)
        memberships = rule.compute_memberships(self.scorer.kernel, tile)
        scores = RowScores.from_memberships(memberships, with_matrix)
        return self._sum_memberships(tile, memberships, scores, self.centers), scores

    def _sum_memberships(
        self, tile: Block, memberships: FuzzyMemberships, scores: RowScores, centers: Points
    ) -> EvaluationStatistics:
        rule = cast(FuzzyCMeans, self.scorer.rule)
        row_weights = np.ones(tile.row_count) if tile.weights is None else tile.weights
        if memberships.invalid_mask is not None:
            row_weights = row_weights * ~memberships.invalid_mask
        squared_memberships, entropy = memberships.sum_partition_indices(
            row_weights, self.index_dtype
        )
        weights, factors, objective = rule.compute_center_weights(memberships, tile.weights)
        if self.weighting_parameters is not None:
            memberships = rule.compute_memberships(self._weighting_kernel, tile)
            weights, factors, _ = rule.compute_center_weights(memberships, tile.weights)
        weights *= factors
        weight = multiply_matrices(weights, np.ones(tile.row_count, weights.dtype))
        deviations: Points | float = 0.0
        noise_excess = 0.0
        if self.sums_deviations:
            noise_excess = rule.sum_noise_excess(memberships, tile.weights)
            deviations, squares, missing_weight = sum_weighted_deviations(
                weights, tile.points, centers, weight
            )
        else:
            squares, missing_weight = self._sum_squared_deviations(weights, tile.points, centers)
        return EvaluationStatistics(
            **vars(self._count_rows(scores, centers.shape[0])),
            objective=objective,
            weight=weight,
            squared_deviations=squares,
            missing_weight=missing_weight,
            deviations=deviations,
            noise_excess=noise_excess,
            row_weight=float(row_weights.sum()),
            squared_memberships=float(squared_memberships),
            entropy=float(entropy),
            ambiguous_rows=[],
        )

    def _sum_squared_deviations(
        self, weights: Floats, points: Points, centers: Any
    ) -> tuple[Points, Floats | float]:
        return sum_weighted_deviations(weights, points, centers)[1:]
