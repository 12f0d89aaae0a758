"""The evaluation of a fit with canopy pruning: pruned sums, and exact assignments."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import Any, cast

import numpy as np

from softcanopy.algorithms.large_k.objective import (
    MAX_TILE_VALUES,
    PrunedFuzzyCMeans,
    add_missing_weight,
)
from softcanopy.algorithms.objectives.base import Memberships
from softcanopy.algorithms.scans import configure_tile_arithmetic
from softcanopy.core.arrays import Floats, Ints, Points, cast_points, is_sparse, to_dense
from softcanopy.core.blocks import Block, batch_blocks, concatenate_blocks
from softcanopy.core.parallel import map_in_order
from softcanopy.core.schema import Schema
from softcanopy.models.label_summary import LabelSummary
from softcanopy.models.nearest_scorer import build_label_scorer, build_membership_scorer
from softcanopy.models.scoring import RowScores
from softcanopy.pipeline.ambiguous_rows import (
    MAX_AMBIGUOUS_ROWS,
    AmbiguousCandidate,
    find_candidates,
)
from softcanopy.pipeline.evaluate import (
    ClusterSizes,
    ClusterSizeScan,
    EvaluationRunner,
    EvaluationScan,
    EvaluationStatistics,
)
from softcanopy.pipeline.labels import summarize_labels
from softcanopy.pipeline.prepare import FitContext

MIN_RELATIVE_WEIGHT = 1e-3  # to a row's largest weight; smaller ones are left out of the radii

_SCALAR_SUMS = ("objective", "row_weight", "squared_memberships", "entropy")


@dataclass(frozen=True)
class PrunedEvaluationScan(EvaluationScan):
    """Sums over the pairs that `scorer.rule`, a `PrunedFuzzyCMeans`, keeps. It counts no sizes."""

    def summarize(self, blocks: Iterable[Block]) -> Any:
        batches = batch_blocks(blocks, cast(PrunedFuzzyCMeans, self.scorer.rule).min_tile_values)
        return self.merge(map_in_order(self._evaluate_batch, batches))

    def _evaluate_batch(self, blocks: list[Block]) -> EvaluationStatistics:
        rule, shape = cast(PrunedFuzzyCMeans, self.scorer.rule), self.centers.shape
        batch = concatenate_blocks(blocks)
        (tile,) = self.scorer.space.iter_tiles(batch, batch.row_count)
        sums: dict[str, Any] = dict.fromkeys(_SCALAR_SUMS, 0.0)
        best_memberships = np.ones(tile.row_count)
        weight, squares = np.zeros(shape[0]), np.zeros(shape)
        missing_weight: Floats | float = 0.0
        with configure_tile_arithmetic():
            for row_indices, indices, rows, _, memberships in rule.iter_canopy_tiles(
                self.scorer.kernel, tile
            ):
                scores = _score_without_clusters(memberships)
                part = self._sum_memberships(rows, memberships, scores, self.centers[indices])
                best_memberships[row_indices] = np.fmin(scores.best_memberships, 1)
                sums = {name: total + getattr(part, name) for name, total in sums.items()}
                weight[indices] += part.weight
                squares[indices] += to_dense(part.squared_deviations)
                missing_weight = add_missing_weight(
                    missing_weight, shape, indices, part.missing_weight
                )
        return EvaluationStatistics(
            row_count=tile.row_count,
            sizes=np.zeros(shape[0], dtype=np.int64),
            outlier_count=0,
            weight=weight,
            squared_deviations=squares,
            missing_weight=missing_weight,
            ambiguous_rows=list(self._iter_ambiguous_rows(blocks, best_memberships)),
            **sums,
        )

    def _sum_squared_deviations(
        self, weights: Floats, points: Points, centers: Floats
    ) -> tuple[Points, Floats | float]:
        """Subtract only for the few pairs that have a weight, which avoids cancellation."""
        if is_sparse(points):
            return super()._sum_squared_deviations(weights, points, centers)
        pairs = np.flatnonzero(weights > MIN_RELATIVE_WEIGHT * weights.max(axis=0))
        clusters, rows = np.divmod(pairs, weights.shape[1])
        dtype = np.result_type(points, weights)
        pair_weights, centers = cast_points(weights.take(pairs), dtype), cast_points(centers, dtype)
        points = np.ascontiguousarray(points, dtype)
        squares = np.zeros(centers.shape, dtype)
        missing_weight = np.zeros(centers.shape) if np.isnan(points.max()) else None
        offsets = np.searchsorted(clusters, np.arange(len(centers) + 1)).tolist()
        for cluster, (start, stop) in enumerate(pairwise(offsets)):
            if start == stop:
                continue
            deviations = points.take(rows[start:stop], axis=0)
            deviations -= centers[cluster]
            if missing_weight is not None:
                missing_weight[cluster] = pair_weights[start:stop] @ np.isnan(deviations)
                np.nan_to_num(deviations, copy=False)
            squares[cluster] = pair_weights[start:stop] @ np.square(deviations, out=deviations)
        return squares, 0.0 if missing_weight is None else missing_weight

    def _iter_ambiguous_rows(
        self, blocks: list[Block], best_memberships: Floats
    ) -> Iterator[AmbiguousCandidate]:
        """Yield the most ambiguous rows of the batch of `blocks`."""
        best_memberships[np.argsort(best_memberships, kind="stable")[MAX_AMBIGUOUS_ROWS:]] = 1
        stops = accumulate(block.row_count for block in blocks)
        for block, stop in zip(blocks, stops, strict=True):
            values = best_memberships[stop - block.row_count : stop]
            yield from find_candidates(self.schema, block, block, values)


def _score_without_clusters(memberships: Memberships) -> RowScores:
    """Give each valid row cluster 0, since finding the best one costs as much as the sums."""
    valid_mask = np.ones(len(memberships.totals), dtype=bool)
    if memberships.invalid_mask is not None:
        valid_mask = ~memberships.invalid_mask
    best_memberships = np.where(valid_mask, 1 / memberships.totals, np.nan)
    return RowScores(valid_mask - 1, best_memberships, np.sqrt(memberships.nearest_squared), None)


@dataclass(frozen=True)
class AssignmentSummary(ClusterSizes):
    label_summary: LabelSummary


@dataclass(frozen=True)
class AssignmentSummaryScan(ClusterSizeScan):
    """Computes the part of an evaluation that depends only on each row's best cluster."""

    schema: Schema

    def summarize_with_labels(self, blocks: Iterable[Block]) -> tuple[Any, Ints]:
        results = map_in_order(self._evaluate_batch, batch_blocks(blocks, MAX_TILE_VALUES))
        summaries, labels = zip(*results, strict=True)
        return self.merge(summaries), np.concatenate(labels)

    def evaluate_block(
        self, block: Block, with_matrix: bool = False, parent: Block | None = None
    ) -> tuple[AssignmentSummary, RowScores]:
        scores = self.scorer.score_block(block, with_matrix)
        return self._summarize_scores(block, parent or block, scores), scores

    def _evaluate_batch(self, blocks: list[Block]) -> tuple[AssignmentSummary, Ints]:
        """Score the blocks together, so that each group of centers meets enough rows."""
        scores = self.scorer.score_block(concatenate_blocks(blocks))
        spans = pairwise(accumulate((block.row_count for block in blocks), initial=0))
        summaries = (
            self._summarize_scores(block, block, _slice_scores(scores, slice(*span)))
            for block, span in zip(blocks, spans, strict=True)
        )
        return self.merge(summaries), scores.clusters

    def _summarize_scores(
        self, block: Block, parent: Block, scores: RowScores
    ) -> AssignmentSummary:
        k = self.scorer.cluster_count
        labels = summarize_labels(self.schema, block, parent, scores, k)
        return AssignmentSummary(**vars(self._count_rows(scores, k)), label_summary=labels)


def _slice_scores(scores: RowScores, rows: slice) -> RowScores:
    return RowScores(
        scores.clusters[rows], scores.best_memberships[rows], scores.distances[rows], None
    )


def evaluate_with_pruning(
    context: FitContext,
    scan: EvaluationScan,
    run_evaluation: EvaluationRunner,
    needs_memberships: bool,
) -> EvaluationStatistics:
    """Return the result of `scan` from a pruned pass, and an exact one by `run_evaluation`.

    Unless `needs_memberships`, the exact pass finds only each row's nearest center.
    """
    # A copy of the scorer, so that the kernel that it caches is freed after the pass.
    scorer, rule = replace(scan.scorer), cast(PrunedFuzzyCMeans, scan.scorer.rule)
    statistics = context.run_scan(
        "measuring the radii",
        PrunedEvaluationScan(scorer, scan.centers, scan.schema, None, rule.dtype),
    )
    scorer = replace(scorer, rule=rule.to_exact())
    scorer = (build_membership_scorer if needs_memberships else build_label_scorer)(scorer)
    summary = run_evaluation(AssignmentSummaryScan(scorer, scan.schema))
    return cast(EvaluationStatistics, replace(statistics, **vars(summary)))
