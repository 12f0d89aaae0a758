"""Subsample the regions that contain many sampled rows, and keep every other row."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from softcanopy.algorithms.canopy.builder import Canopies, select_greedy_seeds
from softcanopy.algorithms.weighted_points import WeightedPoints, compress_labels
from softcanopy.core.arrays import Bools, Floats, Points, is_sparse, take_rows
from softcanopy.core.blocks import Block
from softcanopy.distances.pairwise import FLOAT32_CANCELLATION, PairwiseDistances
from softcanopy.preprocessing.feature_space import FeatureSpace

KEPT_ROWS = 4096  # of the covered rows of the whole input, unless `MAX_FACTOR` keeps more
MAX_FACTOR = 128
MIN_KEPT_ROWS = 10  # of a covered canopy; with fewer, its estimated count is unreliable
MIN_COVERED_PROBES = 3  # that each center adds to the coverage


@dataclass(frozen=True)
class Coverage:
    """The region of `space` within `radius` of `centers`, where one row stands for `factor`."""

    space: FeatureSpace
    centers: Points
    radius: float
    factor: int

    @classmethod
    def from_probes(
        cls, space: FeatureSpace, probes: Points, distances: Floats, radius: float, row_count: int
    ) -> Coverage | None:
        """Cover most of an input's rows with few centers; None if no region has enough rows.

        Parameters
        ----------
        space : FeatureSpace
        probes : array of shape (probes, features)
            A random sample of the input's `row_count` rows, in `space`.
        distances : ndarray of shape (probes, probes)
        radius : float
        row_count : int
        """
        if (factor := min(row_count // KEPT_ROWS, MAX_FACTOR)) < 2:
            return None
        seeds = select_greedy_seeds(distances < radius)
        centers, distances = probes[seeds], distances[seeds]
        # A mean covers more of a cluster than a seed does, but a sparse one costs more.
        if not is_sparse(probes):
            labels = compress_labels(distances.argmin(axis=0))
            centers = WeightedPoints(probes, np.ones(len(labels))).aggregate_groups(labels).points
            distances = space.build_distances(centers).compute_distances(probes).T
        near_masks, uncovered_mask, kept = distances < radius, np.ones(probes.shape[0], bool), []
        for index in np.argsort(-near_masks.sum(axis=1), kind="stable"):
            if np.count_nonzero(near_masks[index] & uncovered_mask) >= MIN_COVERED_PROBES:
                kept.append(index)
                uncovered_mask &= ~near_masks[index]
        return cls(space, centers[np.array(kept)], radius, factor) if kept else None

    def subsample_rows(self, block: Block) -> Block:
        """Return the uncovered rows of `block`, and a reweighted subsample of the covered ones."""
        tiles = self.space.iter_tiles(block, self._distances.tile_rows)
        covered_mask = np.concatenate(list(map(self._find_covered_rows, tiles)))
        # Multiplicative hashing selects evenly spaced rows without aliasing periodic data.
        hashes = np.arange(block.row_count, dtype=np.uint32) + np.uint32(block.first_row % 2**32)
        hashes *= np.uint32(0x9E3779B1)
        kept = np.flatnonzero(~covered_mask | (hashes < 2**32 // self.factor))
        weights = np.where(covered_mask[kept], float(self.factor), 1.0)
        if block.weights is not None:
            weights *= block.weights[kept]
        return Block(take_rows(block.points, kept), weights)

    def drop_unreliable_canopies(self, canopies: Canopies, mean_weight: float) -> Canopies:
        """Drop the covered canopies under `MIN_KEPT_ROWS`, which could become false far groups.

        `mean_weight` is that of an input row.
        """
        min_count = min(MIN_KEPT_ROWS * self.factor * mean_weight, canopies.counts.max())
        covered_mask = self._find_covered_rows(Block(canopies.centers))
        return canopies.select_canopies(~covered_mask | (canopies.counts >= min_count))

    @cached_property
    def _distances(self) -> PairwiseDistances:
        return self.space.build_distances(self.centers, "float32")

    def _find_covered_rows(self, tile: Block) -> Bools:
        """`tile` is in feature space."""
        max_entry = np.float64(min(self.radius, 1e154)) ** self.space.measure.matrix_power
        result = self._distances.compute_tile(tile.points, tile.norms, allows_offsets=True)
        nearest = result.distance_matrix.min(axis=0) + result.offsets
        return np.asarray(nearest + FLOAT32_CANCELLATION * result.error_scale < max_entry)
