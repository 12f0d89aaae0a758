"""A sample with enough rows for each of many clusters."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from softcanopy.algorithms.canopy.scans import to_candidates
from softcanopy.algorithms.large_k.grouping import find_coarse_groups
from softcanopy.algorithms.weighted_points import WeightedPoints
from softcanopy.core.arrays import (
    Bools,
    Floats,
    Ints,
    cast_points,
    is_sparse,
    stack_rows,
    to_csr,
    to_dense,
)
from softcanopy.core.blocks import Block, concatenate_blocks
from softcanopy.core.labels import split_indices
from softcanopy.core.parallel import map_in_order
from softcanopy.distances.nearest import find_exact_nearest
from softcanopy.preprocessing.feature_space import FeatureSpace
from softcanopy.preprocessing.imputation import impute_missing_values
from softcanopy.preprocessing.robust import estimate_cutoff
from softcanopy.preprocessing.sampling import sample_indices
from softcanopy.tuning.sample import ScanRunner, TuningSample

ROWS_PER_CLUSTER = 40
MIN_ROWS_PER_CLUSTER = 4  # this many are drawn even if they exceed `MAX_SAMPLE_BYTES`
MAX_SAMPLE_BYTES = 2**27
MAX_SAMPLE_ROWS = 1_000_000
NEIGHBOR_PROBES = 128


@dataclass(frozen=True)
class RowSampleScan:
    """The usable rows among the sorted `row_numbers`, in feature space and in `dtype`."""

    space: FeatureSpace
    row_numbers: Ints
    fill: Floats  # replaces missing values
    dtype: str

    def summarize(self, blocks: Iterable[Block]) -> Block:
        return self.merge(map_in_order(self._select_rows, blocks))

    def merge(self, summaries: Iterable[Block]) -> Block:
        return concatenate_blocks(list(summaries))

    def _select_rows(self, block: Block) -> Block:
        bounds = block.first_row + np.array([0, block.row_count])
        indices = self.row_numbers[slice(*np.searchsorted(self.row_numbers, bounds))]
        # One row is always transformed, which gives an empty result its columns.
        selected = indices - block.first_row if len(indices) else np.zeros(1, dtype=np.int64)
        weights = np.ones(len(selected)) if block.weights is None else block.weights[selected]
        rows = Block(block.points[selected], weights * bool(len(indices)))
        candidates = to_candidates(rows, self.space, self.fill)
        return Block(cast_points(candidates.points, self.dtype), candidates.weights)


def draw_large_sample(
    sample: TuningSample, k: int, run_scan: ScanRunner
) -> tuple[WeightedPoints, Bools | None]:
    """Return rows for `k` clusters with a mean weight of 1, and the mask of their imputed values.

    The rows of `sample` serve if they suffice. float32 input stays float32.
    """
    raw = sample.profile.sample
    dtype = np.result_type(raw.points.dtype, np.float32)
    max_rows = MAX_SAMPLE_BYTES * raw.row_count // max(raw.points.size * dtype.itemsize, 1)
    size = max(MIN_ROWS_PER_CLUSTER * k, min(ROWS_PER_CLUSTER * k, max_rows, MAX_SAMPLE_ROWS))
    points, weights, missing_mask = sample.points, sample.weights, sample.missing_mask
    if not sample.profile.sample_is_complete and size > len(sample):
        # Unusable rows are dropped, so more are drawn in proportion.
        size = size * raw.row_count // len(sample)
        row_numbers = np.sort(sample_indices(sample.profile.row_count, size, sample.seed))
        fill = sample.mean if missing_mask is None else np.full_like(sample.mean, np.nan)
        scan = RowSampleScan(sample.space, row_numbers, fill, dtype.name)
        rows = run_scan(f"sampling rows for {k:,} clusters", scan)
        if rows.weights is not None and rows.row_count > len(sample):
            points, weights = rows.points, rows.weights
            if missing_mask is not None:
                points = to_dense(points)
                missing_mask = np.isnan(points)
                points = np.where(missing_mask, sample.mean.astype(dtype), points)
    if missing_mask is not None:
        points = _impute_by_group(to_dense(points), missing_mask, k, sample.seed)
    return WeightedPoints(cast_points(points, dtype), weights / weights.mean()), missing_mask


def _impute_by_group(points: Floats, missing_mask: Bools, k: int, seed: int) -> Floats:
    """Impute within coarse groups, since one set of donors would miss most of the `k` clusters."""
    imputed = impute_missing_values(points, missing_mask, seed).copy()
    groups, _ = find_coarse_groups(
        WeightedPoints(imputed, np.ones(len(points))), math.isqrt(k), seed
    )
    for indices in split_indices(groups):
        imputed[indices] = impute_missing_values(points[indices], missing_mask[indices], seed)
    return imputed


def find_isolated_rows(
    rows: WeightedPoints, space: FeatureSpace, centers: Floats, max_distance: float, seed: int
) -> Bools:
    """Mark the rows that are farther than `max_distance` from all `centers`, unless another such
    row is within an ordinary distance, as in a remote cluster."""
    distances = find_exact_nearest(space.build_distances(centers, "float32"), rows.points)[1]
    isolated_mask = distances > max_distance
    suspects = np.flatnonzero(isolated_mask)
    if 1 < len(suspects) < len(rows):
        inliers = np.flatnonzero(~isolated_mask)
        probes = inliers[sample_indices(len(inliers), NEIGHBOR_PROBES, seed)]
        kernel = space.build_distances(rows.points[probes], "float32")
        minima = np.full(len(probes), np.inf)
        for tile in Block(rows.points).split_rows(kernel.tile_rows):
            matrix = kernel.compute_corrected_distances(tile.points)[0].distance_matrix
            minima = np.minimum(minima, np.where(matrix > 0, matrix, np.inf).min(axis=1))
        cutoff = min(
            float(estimate_cutoff(minima ** (1 / space.measure.matrix_power))), max_distance
        )
        points = rows.points[suspects]
        neighbors = space.build_distances(points, "float32")
        isolated_mask[suspects] = (
            find_exact_nearest(neighbors, points, excluded=np.arange(len(suspects)))[1] > cutoff
        )
    return np.asarray(isolated_mask)


def append_missed_centers(
    rows: WeightedPoints, space: FeatureSpace, centers: Floats
) -> WeightedPoints:
    """Return `rows` and, with a weight of 1, each of `centers` that is nearest to none of them.

    Such a center stands for a rare group that the sample missed. The others are left out because
    they depend on the input splits, and any change to the sample changes all initial centers.
    """
    labels, _ = find_exact_nearest(space.build_distances(centers, "float32"), rows.points)
    if not len(points := np.delete(centers, labels[labels >= 0], axis=0)):
        return rows
    extra = cast_points(to_csr(points) if is_sparse(rows.points) else points, rows.points.dtype)
    weights = np.append(rows.weights, np.ones(len(points)))
    return WeightedPoints(stack_rows([rows.points, extra]), weights)
