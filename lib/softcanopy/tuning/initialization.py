"""Initial centers: fine canopies of the whole data and the sample, merged into k clusters."""

from dataclasses import dataclass, replace

import numpy as np

from softcanopy.algorithms.canopy.builder import Canopies
from softcanopy.algorithms.canopy.scans import CanopyScan
from softcanopy.algorithms.canopy.subsampling import Coverage
from softcanopy.algorithms.canopy.thresholds import compute_distance_matrix, search_threshold
from softcanopy.algorithms.microclusters import (
    build_microclusters,
    choose_microcluster_count,
    merge_microclusters,
)
from softcanopy.algorithms.weighted_points import WeightedPoints
from softcanopy.core.arrays import Bools, Floats, Ints, Points, stack_rows, to_dense
from softcanopy.core.blocks import Block
from softcanopy.core.settings import CanopySettings, KRange
from softcanopy.distances.pairwise import PairwiseDistances
from softcanopy.preprocessing.imputation import impute_missing_values
from softcanopy.preprocessing.sampling import sample_indices
from softcanopy.tuning.cluster_count import (
    choose_k,
    get_max_cluster_count,
    search_k,
    search_subsample,
)
from softcanopy.tuning.decision import Decision
from softcanopy.tuning.distinct_rows import find_distinct_rows
from softcanopy.tuning.outliers import (
    MAX_HANDFUL_ROWS,
    FarGroup,
    SummaryPoints,
    find_far_groups,
    find_isolated_points,
)
from softcanopy.tuning.sample import ScanRunner, TuningSample

SPARE_CANOPIES = 15
CANOPIES_WITHOUT_K = 60
AMPLE_ROWS = 50  # of the sample, for each cluster
START_ROWS = 250  # for each cluster
MIN_START_ROWS = 6000
THRESHOLD_ROWS = 500
PROVISIONAL_K = 10  # sets the scale of the outlier test until k is chosen
MIN_GROUP_SHARE = 0.05
MIN_ORDINARY_SIZE = 0.25  # of an average cluster; a tight group this large is an ordinary one
GROUP_EXTENT = 3  # of a far group, in its radii


@dataclass(frozen=True)
class Initialization:
    """A hard partition of the data without their outliers.

    Attributes
    ----------
    inliers, isolated : TuningSample
        The sampled rows that have many neighbors and few, with missing values imputed.
    centers : ndarray of shape (clusters, columns)
        The means of the inliers' clusters.
    group_centers : ndarray of shape (groups, columns)
        The means of the compact far groups that get a center.
    group_extent : float
        The Euclidean distance from such a center that covers its group.
    isolation_radius : float
        The Euclidean radius of the outlier test.
    has_structure : bool or None
        Whether the search for k found separated clusters; None if k was given.
    canopy_centers : array of shape (canopies, columns)
        The fine canopies, largest first.
    """

    inliers: TuningSample
    isolated: TuningSample
    centers: Floats
    group_centers: Floats
    group_extent: float
    isolation_radius: float
    has_structure: bool | None
    canopy_centers: Points


def initialize_centers(
    sample: TuningSample, k: int | KRange | None, ignore_outliers: bool, run_scan: ScanRunner
) -> Decision[Initialization]:
    """Find `k` initial centers, or choose k as well if it is None or an inclusive range."""
    min_k, max_k = k if isinstance(k, tuple) else (k, k)
    distinct = find_distinct_rows(sample, min_k or 1, run_scan)
    canopies = _find_fine_canopies(sample, max_k, run_scan)
    if max_k and not sample.profile.sample_is_complete:  # the warm start uses the whole sample
        indices = sample_indices(len(sample), max(MIN_START_ROWS, START_ROWS * max_k), sample.seed)
        sample = (
            sample.select_sample_rows(np.sort(indices)) if len(indices) < len(sample) else sample
        )
    rows, summary = _build_summary(sample, canopies)
    # Between sparse unit vectors all distances are alike, so none of them is isolated.
    ignore_outliers &= not (sample.space.sparse and sample.space.measure.needs_direction)
    if min_k and min_k == max_k:
        partition = _partition_with_k(summary, min_k, ignore_outliers, sample.seed)
        decision = Decision(partition)
    else:
        k_range = (min_k, max_k) if min_k and max_k else None
        decision = _partition_without_k(summary, k_range, ignore_outliers, sample.seed)
        partition = decision.value
    inliers = rows.select_rows(np.flatnonzero(partition.inlier_mask))
    centers = to_dense(inliers.aggregate_groups(partition.labels).points)
    group_centers = np.zeros((len(partition.groups), centers.shape[1]))
    for center, group in zip(group_centers, partition.groups, strict=True):
        members = rows.select_rows(group.indices)
        center[:] = members.weights @ members.points / members.weights.sum()
    if len(centers) + len(group_centers) < distinct.shape[0]:
        centers = add_farthest_centers(sample, centers, distinct)
    canopy_count = len(summary.canopy_sizes)
    inlier_mask = partition.inlier_mask[canopy_count:]
    if sample.missing_mask is not None:
        sample = replace(sample, points=rows.points[canopy_count:], missing_mask=None)
    return decision.with_value(
        Initialization(
            sample if inlier_mask.all() else sample.select_sample_rows(np.flatnonzero(inlier_mask)),
            sample.select_sample_rows(np.flatnonzero(~inlier_mask)),
            centers,
            group_centers,
            GROUP_EXTENT * max((group.radius for group in partition.groups), default=0),
            partition.isolation_radius,
            partition.has_structure,
            rows.points[np.argsort(-summary.canopy_sizes, kind="stable")],
        )
    )


def add_farthest_centers(sample: TuningSample, centers: Floats, distinct: Points) -> Floats:
    """Add the rows of `distinct` that are farthest from any center, until there are as many.

    Too few microclusters form when k nears the sample size, or rows differ by rounding error.
    """
    pairwise = PairwiseDistances(sample.space.measure, centers, sample.space.sparse)
    distances = [
        pairwise.compute_corrected_distances(rows.points)[1]
        for rows in Block(distinct).split_rows(pairwise.tile_rows)
    ]
    farthest = np.argsort(np.concatenate(distances), kind="stable")[len(centers) :]
    return np.vstack([centers, to_dense(distinct[farthest])])


@dataclass(frozen=True)
class _Partition:
    inlier_mask: Bools
    isolation_radius: float
    groups: list[FarGroup]
    labels: Ints  # of the inliers
    has_structure: bool | None = None


def _exclude_outliers(
    summary: SummaryPoints, k: int, ignore_outliers: bool, seed: int
) -> _Partition:
    """Return the inliers as a single cluster, and all compact far groups."""
    isolated_mask, radius, groups = np.zeros(len(summary.data), dtype=bool), np.inf, []
    if ignore_outliers:
        isolated_mask, radius = find_isolated_points(summary, k, 0)  # whatever `seed`
    if isolated_mask.any():
        groups = find_far_groups(summary, isolated_mask, radius, seed)
    if summary.sampling_rate < 1:  # a wide canopy's center may lie where no row does
        isolated_mask[np.flatnonzero(summary.canopy_variances > (radius / 2) ** 2)] = True
    far_groups, min_weight = [], MIN_ORDINARY_SIZE * summary.sample_row_count / k
    for group in groups:
        is_large = summary.data.weights[group.indices].sum() >= min_weight
        is_ordinary = group.is_adjacent or (is_large and group.radius <= radius / 2)
        isolated_mask[group.indices] = not is_ordinary
        if not is_ordinary:
            far_groups.append(group)
    return _Partition(
        ~isolated_mask, radius, far_groups, np.zeros((~isolated_mask).sum(), dtype=np.int64)
    )


def _partition_with_k(
    summary: SummaryPoints, k: int, ignore_outliers: bool, seed: int
) -> _Partition:
    partition = _exclude_outliers(summary, k, ignore_outliers, seed)
    inliers, groups = summary.select_points(partition.inlier_mask), partition.groups
    if groups:
        # A far group gets a center only if no separated cluster loses its own.
        search = search_subsample(inliers.data, AMPLE_ROWS * (k + 20), 2 * k, seed, refine=True)
        groups = groups[: max(k - search.count_separated_clusters(), 0)]
    labels = merge_microclusters(
        k - len(groups), inliers.data, _build_microclusters(inliers, k, seed)
    )
    if labels.max() + 1 + len(groups) < k and not partition.inlier_mask.all():
        return _partition_with_k(summary, k, False, seed)  # the inliers have too few distinct rows
    return replace(partition, groups=groups, labels=labels)


def _partition_without_k(
    summary: SummaryPoints, k_range: KRange | None, ignore_outliers: bool, seed: int
) -> Decision[_Partition]:
    min_k, max_k = k_range or (2, get_max_cluster_count(summary.sample_row_count))
    scale_k, previous_mask = min(max(PROVISIONAL_K, min_k), max_k), None
    for _ in range(2):
        partition = _exclude_outliers(summary, scale_k, ignore_outliers, seed)
        if previous_mask is not None and (partition.inlier_mask >= previous_mask).all():
            break
        groups = [g for g in partition.groups if g.row_count > MAX_HANDFUL_ROWS]
        inliers = summary.select_points(partition.inlier_mask)
        microclusters = _build_microclusters(inliers, max_k, seed)
        search = search_k(
            inliers.data,
            microclusters,
            inliers.sample_row_count,
            k_range and (min_k - len(groups), max_k),
        )
        inlier_k = search.best_k if search.has_structure else min(search.candidates, default=1)
        groups = groups[: max_k - inlier_k] if k_range else groups
        # Beside far groups, one cluster is a result unless that is lopsided and has a long tail.
        group_weight = sum(summary.data.weights[group.indices].sum() for group in groups)
        scattered_weight = summary.data.weights[~partition.inlier_mask].sum() - group_weight
        is_clean = scattered_weight <= MAX_HANDFUL_ROWS
        is_balanced = group_weight >= MIN_GROUP_SHARE * summary.sample_row_count
        decision = choose_k(
            search, len(groups), len(groups) >= min_k - 1 > 0 and bool(is_clean or is_balanced)
        )
        labels = partition.labels
        if decision.value > 1:
            labels = inliers.data.run_lloyd(search.candidates[decision.value].labels)
        result = decision.with_value(
            replace(partition, groups=groups, labels=labels, has_structure=search.has_structure)
        )
        if decision.value <= 2 * scale_k:
            break
        # With so many clusters, rows are isolated at a smaller radius.
        scale_k, previous_mask = decision.value, partition.inlier_mask
    return result


def _build_microclusters(summary: SummaryPoints, k: int, seed: int) -> Ints:
    count = choose_microcluster_count(k)
    largest = np.argsort(-summary.canopy_sizes, kind="stable")[: count * 2 // 3]
    return build_microclusters(summary.data, count, largest, seed)


def _find_fine_canopies(sample: TuningSample, k: int | None, run_scan: ScanRunner) -> Canopies:
    """T2 is set on a subsample; the whole data may make three times as many canopies."""
    canopy_count = CANOPIES_WITHOUT_K
    if k:
        # Every canopy slows this pass, and fewer suffice where the sample shows the clusters.
        canopy_count = SPARE_CANOPIES + (k // 2 if len(sample) >= AMPLE_ROWS * k else k)
    indices = sample_indices(len(sample), max(THRESHOLD_ROWS, 3 * canopy_count), sample.seed)
    probes, profile = sample.points[indices], sample.profile
    distances = compute_distance_matrix(probes, sample.space.measure)
    t2 = search_threshold(distances, canopy_count)
    usable_row_count = profile.row_count * len(sample) // profile.sample.row_count
    coverage = Coverage.from_probes(sample.space, probes, distances, t2, usable_row_count)
    scan = CanopyScan(sample.space, CanopySettings(t2, t2), sample.mean, 3 * canopy_count, coverage)
    canopies = run_scan("finding canopies", scan).canopies
    if coverage is None:
        return canopies
    return coverage.drop_unreliable_canopies(canopies, sample.weights.mean())


def _build_summary(
    sample: TuningSample, canopies: Canopies
) -> tuple[WeightedPoints, SummaryPoints]:
    """Return the canopy centers and the sample in feature space, and as Euclidean points."""
    complete = sample.profile.sample_is_complete
    rate = 1.0 if complete else len(sample) / sample.profile.row_count
    sizes = canopies.counts / sample.weights.mean()
    # No canopy outweighs a sampled row, or heavy ones would fix the means.
    weights = np.minimum(sizes / sizes.sum() * len(sample), 1e-9 if complete else 1.0)
    points = stack_rows([canopies.centers, sample.points])
    if (missing_mask := sample.missing_mask) is not None:
        # The scan replaced missing values with the mean, which some canopies consist of.
        filled_mask = np.abs(canopies.centers - sample.mean) <= 1e-9 * sample.spread
        missing_mask = np.vstack(
            [filled_mask & ~filled_mask.all(axis=1, keepdims=True), missing_mask]
        )
        points = impute_missing_values(to_dense(points), missing_mask, sample.seed, len(canopies))
    rows = WeightedPoints(points, np.append(weights, sample.weights / sample.weights.mean()))
    data = WeightedPoints.from_measure(rows.points, rows.weights, sample.space.measure)
    variances = np.asarray(canopies.variances.sum(axis=1))
    if sample.space.measure.needs_direction:
        variances = np.zeros(len(canopies))  # they measure lengths, which the measure ignores
    return rows, SummaryPoints(data, sizes, variances, rate)
