"""A sample-based approximation of the fuzzy c-means objective, used between full passes."""

from dataclasses import dataclass, replace

import numpy as np

from softcanopy.algorithms.objectives.fuzzy_cmeans import (
    FuzzyCMeans,
    SufficientStatistics,
    compute_present_weight,
)
from softcanopy.algorithms.scans import Pass, build_pass
from softcanopy.core.arrays import Bools, Floats
from softcanopy.core.dataset import InMemoryDataset
from softcanopy.preprocessing.feature_space import FeatureSpace

MIN_WARM_START_ROWS = 10  # sample rows per cluster
MIN_CLUSTER_ROWS = 3  # sample rows that a center needs to move in the warm start
COUNTED_ROWS_PER_CLUSTER = 200  # at a time, as the first rows usually suffice
MIN_GUIDING_ROWS = 400  # sample rows per cluster
MAX_SAMPLE_FRACTION = 1 / 4
DAMPING = 0.01  # fraction of a cluster's weight; limits steps where the objective is flat
MAX_UNDERSAMPLING = 1.5  # a cluster this much rarer in the sample is damped by the deficit


@dataclass(frozen=True)
class SampleSurrogate:
    """Passes of `objective` over a `sample` of the data's `full_row_count` rows.

    The centers in `fixed_mask` do not move in these passes.
    """

    sample: InMemoryDataset
    space: FeatureSpace
    objective: FuzzyCMeans
    full_row_count: int
    fixed_mask: Bools | None = None

    @property
    def row_count(self) -> int:
        return self.sample.row_count

    @property
    def is_whole(self) -> bool:
        return self.row_count == self.full_row_count

    def can_warm_up(self, k: int) -> bool:
        return self.is_whole or MIN_WARM_START_ROWS * k <= self.row_count

    def can_guide(self, k: int) -> bool:
        return can_guide(self.row_count, self.full_row_count, k)

    def lock_rare_centers(self, centers: Floats) -> SampleSurrogate:
        """Fix the `centers` that are nearest to too few rows of an incomplete sample.

        Their clusters can exist in the full data, and the sample would move them elsewhere.
        """
        if self.is_whole:
            return self
        kernel, counts = self.objective.build_kernel(centers, self.space), np.zeros(len(centers))
        row_count = min(kernel.tile_rows, COUNTED_ROWS_PER_CLUSTER * len(centers))
        blocks = self.sample.blocks
        for tile in (tile for block in blocks for tile in self.space.iter_tiles(block, row_count)):
            labels, _ = kernel.find_nearest_centers(tile.points, tile.norms)
            counts += np.bincount(labels, minlength=len(centers))
            if counts.min() >= MIN_CLUSTER_ROWS:
                return self
        return replace(self, fixed_mask=counts < MIN_CLUSTER_ROWS)

    def run_pass(self, candidates: list[Floats]) -> list[SufficientStatistics]:
        """Return the sample's statistics at each candidate."""
        statistics = build_pass(self.sample, self.space, self.objective)(candidates)
        if self.fixed_mask is None:
            return statistics
        return [replace(entry, weight=entry.weight * ~self.fixed_mask) for entry in statistics]

    def build_corrected_pass(
        self, anchor: Floats, full: SufficientStatistics
    ) -> Pass[SufficientStatistics]:
        """Return a sample pass whose update at `anchor` equals the full data's.

        The sample supplies the curvature, so the fixed point resembles a Newton step.
        """
        factor = self.full_row_count / self.row_count
        (sampled,) = self.run_pass([anchor])
        deficit = np.maximum(full.weight - MAX_UNDERSAMPLING * factor * sampled.weight, 0)
        damping = (deficit + DAMPING * full.weight)[:, None]
        weight = factor * compute_present_weight(sampled.weight, sampled.missing_weight) + damping
        # With this gradient, clusters that do not overlap converge with the full data's update.
        gradient = weight * (anchor - full.compute_centers(anchor))
        error = gradient - factor * _compute_gradient(sampled, anchor)

        def correct_statistics(centers: Floats, raw: SufficientStatistics) -> SufficientStatistics:
            shift = centers - anchor
            return SufficientStatistics(
                raw.row_count,
                factor * raw.objective + float(np.vdot(2 * error + damping * shift, shift)),
                factor * raw.weight + damping[:, 0],
                factor * raw.total + damping * (anchor - raw.origin) - error,
                factor * raw.missing_weight,
                raw.origin,
            )

        return lambda candidates: list(
            map(correct_statistics, candidates, self.run_pass(candidates), strict=True)
        )


def can_guide(row_count: int, full_row_count: int, k: int) -> bool:
    """Return whether a sample resolves `k` clusters and is small relative to the full data."""
    return MIN_GUIDING_ROWS * k <= row_count <= MAX_SAMPLE_FRACTION * full_row_count


def _compute_gradient(statistics: SufficientStatistics, centers: Floats) -> Floats:
    """Return half the objective's gradient at the `centers` that produced `statistics`."""
    weight = compute_present_weight(statistics.weight, statistics.missing_weight)
    return np.asarray(weight * (centers - statistics.origin) - statistics.total)
