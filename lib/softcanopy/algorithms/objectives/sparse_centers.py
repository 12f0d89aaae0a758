"""Fuzzy c-means whose centers stay sparse, for sparse rows with many columns."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from softcanopy.algorithms.objectives.fuzzy_cmeans import (
    FuzzyCMeans,
    FuzzyMemberships,
    SufficientStatistics,
)
from softcanopy.core.arrays import Floats, Points, divide_safely, scale_rows, to_csr
from softcanopy.core.blocks import Block
from softcanopy.distances.pairwise import PairwiseDistances

CLUSTERS_PER_ROW = 4


@dataclass(frozen=True)
class SparseFuzzyCMeans(FuzzyCMeans):
    """Each row has weight in only its `CLUSTERS_PER_ROW` best centers, which form a CSR array.

    A row's next largest weight is subtracted from these, so that the update stays continuous
    where two clusters swap ranks. The memberships are those of `FuzzyCMeans`.
    """

    can_extrapolate = has_mean_update = False

    def choose_dtype(self, *arguments: Any, **options: Any) -> Self:
        return self

    def compute_center_weights(
        self, memberships: FuzzyMemberships, row_weights: Floats | None
    ) -> tuple[Floats, Floats, float]:
        weights, factors, objective = super().compute_center_weights(memberships, row_weights)
        rank = len(weights) - CLUSTERS_PER_ROW - 1
        weights -= np.partition(weights, rank, axis=0)[rank]
        return np.maximum(weights, 0, out=weights), factors, objective

    def compute_statistics(self, kernel: PairwiseDistances, tile: Block) -> SufficientStatistics:
        memberships = self.compute_memberships(kernel, tile, resolve_ties=False)
        weights, factors, objective = self.compute_center_weights(memberships, tile.weights)
        weights *= factors
        total = to_csr(weights) @ tile.points
        return SufficientStatistics(tile.row_count, objective, weights.sum(axis=1), total, 0.0, 0.0)

    def update_parameters(self, parameters: Points, statistics: SufficientStatistics) -> Any:
        means = to_csr(scale_rows(statistics.total, divide_safely(1, statistics.weight)))
        centers = means + scale_rows(parameters, (statistics.weight == 0).astype(float))
        centers.sort_indices()
        return centers
