"""Validity indices of a fuzzy partition, in feature space and under its measure."""

import math

import numpy as np

from softcanopy.algorithms.objectives.fuzzy_cmeans import FuzzyCMeans
from softcanopy.algorithms.scans import configure_tile_arithmetic
from softcanopy.core.arrays import Floats, Points, divide_safely, is_sparse
from softcanopy.core.blocks import Block
from softcanopy.core.limits import MIN_LARGE_K
from softcanopy.distances.nearest import find_exact_nearest
from softcanopy.distances.neighbors import compute_nearest_center_distances
from softcanopy.distances.pairwise import PairwiseDistances
from softcanopy.models.scoring import Scorer
from softcanopy.pipeline.evaluate import EvaluationScan, EvaluationStatistics
from softcanopy.preprocessing.sampling import sample_indices
from softcanopy.tuning.sample import TuningSample

SILHOUETTE_ROWS = 1000
SILHOUETTE_ROWS_PER_CLUSTER = 10
MAX_SILHOUETTE_PAIRS = SILHOUETTE_ROWS**2
MAX_SILHOUETTE_OPERATIONS = 2e8  # pairs x values per row
MIN_SCORED_ROWS = 200
MIN_ROWS_PER_CLUSTER = 4


def compute_validity_indices(
    sample: TuningSample, scan: EvaluationScan, statistics: EvaluationStatistics
) -> dict[str, float | None]:
    """Return the indices by name; None where undefined, as for one or coincident centers."""
    measure, centers, row_weight = sample.space.measure, scan.centers, statistics.row_weight
    with np.errstate(all="ignore"):
        separation = compute_nearest_center_distances(centers, measure).min()
        distances_to_mean = _compute_distances_to_mean(sample, centers)
        indices = {
            "partition_coefficient": statistics.squared_memberships / row_weight,
            "partition_entropy": max(0.0, statistics.entropy / row_weight),
            "xie_beni": (
                statistics.objective / row_weight / separation**2
                if centers.shape[0] > 1
                else math.nan
            ),
            "fukuyama_sugeno": statistics.objective - statistics.weight @ distances_to_mean**2,
            "fuzzy_silhouette": compute_fuzzy_silhouette(sample, scan.scorer),
        }
    return {name: float(value) if math.isfinite(value) else None for name, value in indices.items()}


def compute_fuzzy_silhouette(sample: TuningSample, scorer: Scorer) -> float:
    """Return the mean silhouette, weighted by the margin between a row's two best memberships.

    A subset of the sampled rows is scored against a larger one; for small inputs both are all
    rows. A row alone in its cluster scores 0. NaN if fewer than two clusters have a row,
    or if k is large and the sample has under `MIN_ROWS_PER_CLUSTER` rows per cluster.
    """
    max_rows = max(SILHOUETTE_ROWS, SILHOUETTE_ROWS_PER_CLUSTER * scorer.cluster_count)
    indices = sample_indices(len(sample), max_rows, sample.seed)
    points, weights = sample.points[indices], sample.weights[indices]
    max_pairs = min(
        MAX_SILHOUETTE_PAIRS, MAX_SILHOUETTE_OPERATIONS * len(indices) / max(points.size, 1)
    )
    if len(indices) < len(sample):  # the result is an estimate anyway
        max_pairs /= 2
    scored = np.arange(min(len(indices), max(MIN_SCORED_ROWS, int(max_pairs / len(indices)))))
    is_large_k = scorer.cluster_count >= MIN_LARGE_K and isinstance(scorer.rule, FuzzyCMeans)
    if is_large_k and len(indices) < MIN_ROWS_PER_CLUSTER * scorer.cluster_count:
        return math.nan
    with configure_tile_arithmetic():
        tiles = Block(points[scored] if is_large_k else points).split_rows(scorer.kernel.tile_rows)
        parts = [_compute_membership_margins(scorer, tile) for tile in tiles]
    labels, margins = map(np.concatenate, zip(*parts, strict=True))
    if is_large_k:  # only the scored rows need memberships
        labels = find_exact_nearest(scorer.kernel, points)[0]
    _, labels, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    if len(sizes) < 2:
        return math.nan
    order = np.argsort(labels, kind="stable")
    kernel = PairwiseDistances(sample.space.measure, points[scored], sample.space.sparse)
    distances = kernel.compute_distances(points[order]).T
    distances *= weights[order]
    sums = np.add.reduceat(distances, np.cumsum(sizes) - sizes, axis=1).T
    cluster_weights, scored_labels = np.bincount(labels, weights), labels[scored]
    within = divide_safely(
        sums[scored_labels, scored], cluster_weights[scored_labels] - weights[scored]
    )
    sums[scored_labels, scored] = np.inf
    between = (sums / cluster_weights[:, None]).min(axis=0)
    silhouettes = divide_safely(between - within, np.maximum(within, between))
    silhouettes *= sizes[scored_labels] > 1
    row_weights = margins[scored] * weights[scored]
    return float(divide_safely(row_weights @ silhouettes, row_weights.sum(), math.nan))


def _compute_distances_to_mean(sample: TuningSample, centers: Points) -> Floats:
    if is_sparse(centers):
        return sample.space.build_distances(sample.mean[None]).compute_distances(centers)[:, 0]
    return sample.space.measure.distance(centers, sample.mean[None])


def _compute_membership_margins(scorer: Scorer, tile: Block) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's best cluster, and its best membership minus its second best."""
    memberships = scorer.rule.score_tile(scorer.kernel, tile)
    clusters, best = memberships.find_best_clusters()
    others = memberships.to_matrix()
    others[clusters, np.arange(len(clusters))] = 0
    return clusters, best - others.max(axis=0)
