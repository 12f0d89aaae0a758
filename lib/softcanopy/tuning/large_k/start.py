"""Everything that is decided before the first iteration, at a cost that suits a large k."""

import math
from dataclasses import dataclass, replace

import numpy as np

from softcanopy.algorithms.large_k.convergence import MeanShiftRule
from softcanopy.algorithms.large_k.grouping import partition_points
from softcanopy.algorithms.large_k.objective import CenterCanopies, PrunedFuzzyCMeans
from softcanopy.algorithms.objectives.fuzzy_cmeans import FuzzyCMeans
from softcanopy.algorithms.objectives.mahout import build_fuzzy_objective
from softcanopy.algorithms.weighted_points import WeightedPoints, compress_labels
from softcanopy.core.arrays import (
    Floats,
    Ints,
    Points,
    cast_points,
    compute_squared_norms,
    is_sparse,
    to_dense,
)
from softcanopy.core.blocks import Block
from softcanopy.core.diagnostics import Choice
from softcanopy.core.progress import get_listener
from softcanopy.core.settings import RELATIVE_DELTA, FuzzySettings
from softcanopy.distances.center_index import CenterIndex
from softcanopy.distances.measures import EUCLIDEAN
from softcanopy.distances.nearest import find_exact_nearest
from softcanopy.preprocessing.sampling import sample_indices
from softcanopy.tuning.decision import Decision
from softcanopy.tuning.distinct_rows import find_distinct_rows
from softcanopy.tuning.initialization import add_farthest_centers, initialize_centers
from softcanopy.tuning.large_k.pruning import (
    Pruning,
    build_pruning,
    choose_low_fuzziness,
)
from softcanopy.tuning.large_k.sample import (
    append_missed_centers,
    draw_large_sample,
    find_isolated_rows,
)
from softcanopy.tuning.outliers import estimate_outlier_distance
from softcanopy.tuning.sample import ScanRunner, TuningSample

COARSE_K = 12  # of the ordinary start that finds the outliers and the rare, far groups
COARSE_SAMPLE_ROWS = 2000
PROBES_PER_CLUSTER = 6
MIN_PROBES = 2000
MAX_PROBE_FRACTION = 1 / 8  # of all rows, and so of an exact pass
MAX_SAMPLE_ITERATIONS = 2
MIN_REASSIGNED_FRACTION = 0.02
RADIUS_TILE_ROWS = 128
MIN_RELATIVE_SHIFT, MAX_RELATIVE_SHIFT = 0.01, 0.1  # to the clusters' radius


@dataclass(frozen=True)
class LargeStart:
    """The initial centers, the objective, and a rule that replaces the default delta, if any."""

    centers: Floats
    objective: FuzzyCMeans
    convergence: MeanShiftRule | None


def choose_large_start(
    sample: TuningSample, settings: FuzzySettings, k: int, run_scan: ScanRunner
) -> Decision[LargeStart]:
    """Choose `k` centers, whether to prune, and whatever `settings` leaves open."""
    space, seed = sample.identity_space, sample.seed
    rows, missing_mask = draw_large_sample(sample, k, run_scan)

    def find_distinct() -> Points:
        """The result is as large as the centers and rarely needed, so it is not kept."""
        return find_distinct_rows(
            sample, k, run_scan, rows.points if missing_mask is None else None
        )

    find_distinct()
    coarse_centers, coarse_cutoff = _find_coarse_centers(sample, settings, run_scan)
    get_listener().start_stage(f"choosing {k:,} initial centers")
    if coarse_cutoff < math.inf:
        isolated_mask = find_isolated_rows(rows, space, coarse_centers, coarse_cutoff, seed)
        if k <= len(inliers := np.flatnonzero(~isolated_mask)) < len(rows):
            rows = rows.select_rows(inliers)
            missing_mask = None if missing_mask is None else missing_mask[inliers]
    probe_count = min(PROBES_PER_CLUSTER * k, int(MAX_PROBE_FRACTION * sample.profile.row_count))
    probe_indices = sample_indices(len(rows), max(probe_count, MIN_PROBES), seed)
    probes = rows.select_rows(probe_indices)
    if missing_mask is not None:  # missing values can send a row to another canopy
        probes.points[missing_mask[probe_indices]] = np.nan
    if len(rows) < sample.profile.row_count:
        rows = append_missed_centers(rows, space, coarse_centers)
    labels = partition_points(rows, k, space.measure, seed)

    get_listener().start_stage("choosing m and the canopies")
    for remaining_iterations in range(MAX_SAMPLE_ITERATIONS, -1, -1):
        clusters = rows.aggregate_groups(labels)
        centers = to_dense(cast_points(clusters.points, float))
        if len(centers) < k:
            centers = add_farthest_centers(sample, centers, find_distinct())
        index = CenterIndex(space.build_distances(centers, "float32"))
        fuzziness = choose_low_fuzziness(index.distances, probes, settings.fuzziness)
        pruning = build_pruning(space, index, probes, fuzziness.value)
        if pruning.is_worthwhile or not remaining_iterations:
            break
        # Where the coarse groups cut many clusters, a k-means step separates the centers.
        nearest = np.maximum(find_exact_nearest(index, rows.points, rows.norms)[0], 0)
        if np.mean(nearest != labels) < MIN_REASSIGNED_FRACTION:
            break
        labels = compress_labels(nearest)
        del index  # it holds several copies of the centers

    noise_distance = pruning.estimate_outlier_distance() if coarse_cutoff < math.inf else math.inf
    objective = _choose_objective(settings, fuzziness, noise_distance, pruning, k)
    if settings.delta is not None or not isinstance(objective.value, PrunedFuzzyCMeans):
        return objective.with_value(LargeStart(centers, objective.value, None))
    radius = _estimate_radius(probes, clusters, labels[probe_indices])
    delta = _choose_delta(sample, radius, k)
    weights = np.append(clusters.weights, np.ones(k - len(clusters)))
    start = LargeStart(centers, objective.value, MeanShiftRule(EUCLIDEAN, delta.value, weights))
    return objective.merge(delta).with_value(start)


def _choose_objective(
    settings: FuzzySettings,
    fuzziness: Decision[float],
    noise_distance: float,
    pruning: Pruning,
    k: int,
) -> Decision[FuzzyCMeans]:
    if not settings.accelerate or (settings.fuzziness and not pruning.is_worthwhile):
        return fuzziness.with_value(
            build_fuzzy_objective(fuzziness.value, settings.mahout, noise_distance)
        )
    canopies, choices = pruning.canopies, [*fuzziness.choices, pruning.to_choice()]
    if not pruning.is_worthwhile:
        # One canopy with every center prunes nothing, but has the same cheap evaluation.
        canopies = CenterCanopies(canopies.seeds[:1], [np.arange(k)], math.inf)
        choices = fuzziness.choices
    return Decision(PrunedFuzzyCMeans(fuzziness.value, noise_distance, canopies=canopies), choices)


def _find_coarse_centers(
    sample: TuningSample, settings: FuzzySettings, run_scan: ScanRunner
) -> tuple[Floats, float]:
    """Return a few centers from the canopies of all rows, and their outlier distance."""
    indices = np.sort(sample_indices(len(sample), COARSE_SAMPLE_ROWS, sample.seed))
    subsample = replace(
        sample,
        points=sample.points[indices],
        weights=sample.weights[indices],
        missing_mask=None if sample.missing_mask is None else sample.missing_mask[indices],
    )
    ignore_outliers = settings.outliers == "auto"
    initial = initialize_centers(subsample, COARSE_K, ignore_outliers, run_scan).value
    centers = np.vstack([initial.centers, initial.group_centers])
    if not ignore_outliers:
        return centers, math.inf
    clusters, distances = initial.inliers.assign_rows(centers)
    return centers, estimate_outlier_distance(distances, clusters)


def _estimate_radius(rows: WeightedPoints, clusters: WeightedPoints, labels: Ints) -> float:
    """Return the root mean square Euclidean radius of the clusters, given the labels of `rows`.

    All clusters count equally: a small one has less weight in the mean shift, but its center has a
    correspondingly larger standard error.
    """
    squared = np.empty(len(rows))
    for tile in Block(rows.points).split_rows(RADIUS_TILE_ROWS):
        span = slice(tile.first_row, tile.first_row + tile.row_count)
        deviations = cast_points(tile.points - clusters.points[labels[span]], float)
        squared[span] = compute_squared_norms(
            deviations if is_sparse(deviations) else np.nan_to_num(deviations)
        )
    return math.sqrt(np.average(squared, weights=rows.weights / clusters.weights[labels]))


def _choose_delta(sample: TuningSample, radius: float, k: int) -> Decision[float]:
    """Return the standard error of a mean cluster's center, within the relative limits."""
    ratio = math.sqrt(k / sample.profile.row_count)
    ratio = min(max(ratio, MIN_RELATIVE_SHIFT), MAX_RELATIVE_SHIFT)
    delta = float(f"{max(ratio * radius, RELATIVE_DELTA * sample.spread):.2g}")
    reason = (
        f"the mean shift of the centers at which to stop; about {ratio:.0%} of a cluster's radius"
    )
    return Decision(delta, [Choice("delta", delta, reason, "delta")])
