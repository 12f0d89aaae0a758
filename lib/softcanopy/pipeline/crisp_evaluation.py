"""The evaluation of separated clusters, in which only the soft rows need the general formulas."""

from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from softcanopy.algorithms.objectives.crisp_rows import (
    NEGLIGIBLE_MEMBERSHIP,
    CrispFuzzyCMeans,
    CrispRows,
)
from softcanopy.algorithms.objectives.fuzzy_cmeans import FuzzyCMeans
from softcanopy.core.arrays import cast_points, compute_squared_norms, to_dense
from softcanopy.core.blocks import Block
from softcanopy.models.scoring import RowScores
from softcanopy.pipeline.evaluate import EvaluationScan, EvaluationStatistics


@dataclass(frozen=True)
class CrispEvaluationScan(EvaluationScan):
    """Finds the crisp rows in float32 if `scorer.rule` can, and otherwise from their scores."""

    def _evaluate_rows(
        self, block: Block, with_matrix: bool
    ) -> tuple[EvaluationStatistics, RowScores]:
        (batch,) = self.scorer.space.iter_tiles(block, block.row_count)
        rule = self.scorer.rule
        scores_only_soft_rows = isinstance(rule, CrispFuzzyCMeans) and not with_matrix
        if scores_only_soft_rows:
            crisp = cast(CrispFuzzyCMeans, rule).sum_crisp_rows(
                self.scorer.kernel, batch, with_squares=True
            )
            distances = np.sqrt(crisp.nearest_squared)
            scores = RowScores(crisp.labels, np.ones_like(distances), distances, None)
        else:
            tiles = batch.split_rows(self.scorer.kernel.tile_rows)
            scores = self.scorer.score_tiles(tiles, with_matrix)
            crisp = self._sum_scored_rows(batch, scores)
        statistics = self._to_statistics(crisp)
        if len(indices := crisp.soft_indices):
            soft_statistics, soft_scores = super()._evaluate_rows(block.select_rows(indices), False)
            statistics = statistics.merge(soft_statistics)
            if scores_only_soft_rows:
                for values, soft_values in zip(scores[:3], soft_scores[:3], strict=True):
                    values[indices] = soft_values
        outlier_count = int(np.count_nonzero(self.scorer.detect_outliers(scores)))
        return replace(statistics, outlier_count=outlier_count), scores

    def _sum_scored_rows(self, batch: Block, scores: RowScores) -> CrispRows:
        points, centers = cast_points(batch.points, float), to_dense(self.centers)
        crisp_mask = scores.best_memberships >= 1 - NEGLIGIBLE_MEMBERSHIP
        crisp_mask &= scores.distances <= cast(FuzzyCMeans, self.scorer.rule).noise_distance
        crisp_mask &= ~np.isnan(
            compute_squared_norms(points) if batch.norms is None else batch.norms
        )
        labels = np.where(crisp_mask, scores.clusters, len(centers))
        squared = np.where(crisp_mask, np.square(scores.distances), 0)
        return CrispRows.from_labels(
            Block(points, batch.weights), labels, squared, centers, 0.0, True
        )

    def _to_statistics(self, crisp: CrispRows) -> EvaluationStatistics:
        sums = crisp.statistics
        return EvaluationStatistics(
            row_count=sums.row_count,
            sizes=crisp.sizes,
            outlier_count=0,
            objective=sums.objective,
            weight=sums.weight,
            squared_deviations=crisp.squared_deviations,
            missing_weight=0.0,
            row_weight=float(sums.weight.sum()),
            squared_memberships=float(sums.weight.sum()),
            entropy=0.0,
            ambiguous_rows=[],
            deviations=sums.total - sums.weight[:, None] * (self.centers - sums.origin),
        )
