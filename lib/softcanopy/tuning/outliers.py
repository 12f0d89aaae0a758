"""Outliers: rows far from every cluster, and the compact groups among them."""

from dataclasses import dataclass

import numpy as np

from softcanopy.algorithms.microclusters import build_microclusters
from softcanopy.algorithms.ward import WardTree
from softcanopy.algorithms.weighted_points import MIN_FLOAT32_SIZE, WeightedPoints
from softcanopy.core.arrays import Bools, Floats, Ints, Points, is_sparse
from softcanopy.distances.measures import SQUARED_EUCLIDEAN
from softcanopy.distances.pairwise import PairwiseDistances
from softcanopy.preprocessing.robust import estimate_cutoff

MIN_SAMPLE_ROWS = 20  # fewer rows cannot show what is ordinary
MAX_HANDFUL_ROWS = 5
MAX_SCALE_CLUSTERS = 64  # a higher k is treated as this one, which makes the test more lenient
REFERENCE_ROWS = 1024
REFERENCE_VALUES = 200_000
PROBE_ROWS = 192
NEIGHBORHOOD_FRACTION = 1 / 2  # of an average cluster; the radius that holds it sets the scale
MIN_NEIGHBOR_FRACTION = 1 / 6  # of an average cluster; a row with fewer neighbors is isolated
GROUP_MICROCLUSTERS = 100
MAX_CANOPY_ROWS = 20  # expected in the sample, for a canopy that may be evidence of a group
CLEARANCE = 2.3  # the radius around a compact group that is nearly empty, in its own radii
CLEARANCE_ROWS = 10  # at this size the clearance is doubled, as small groups arise by chance
MAX_INTRUDER_FRACTION = 0.1  # other rows within the clearance, relative to the group's weight
MIN_BACKGROUND_CANOPIES = 10
MIN_BACKGROUND_RADIUS = 1 / 4  # of a typical scattered canopy's; a tighter group is not one
MIN_CLUSTER_DISTANCES = 10
MAX_EXAMINED_CLUSTERS = 16


@dataclass(frozen=True)
class SummaryPoints:
    """The whole dataset in brief: the centers of fine canopies, followed by the sample.

    The canopies show the groups that are too rare for the sample.

    Attributes
    ----------
    data : WeightedPoints
        Weighted so that a sampled row has a mean weight of 1.
    canopy_sizes, canopy_variances : ndarray of shape (canopies,)
        Each canopy's row count, and its rows' mean squared distance from its center.
    sampling_rate : float
        The fraction of the rows that are in the sample.
    """

    data: WeightedPoints
    canopy_sizes: Floats
    canopy_variances: Floats
    sampling_rate: float

    @property
    def sample_row_count(self) -> int:
        return len(self.data) - len(self.canopy_sizes)

    def select_points(self, mask: Bools) -> SummaryPoints:
        if mask.all():
            return self
        canopy_mask = mask[: len(self.canopy_sizes)]
        return SummaryPoints(
            self.data.select_rows(np.flatnonzero(mask)),
            self.canopy_sizes[canopy_mask],
            self.canopy_variances[canopy_mask],
            self.sampling_rate,
        )


@dataclass(frozen=True)
class FarGroup:
    """A compact group of isolated points."""

    indices: Ints
    row_count: float
    radius: float  # the root mean square distance from its mean
    is_adjacent: bool = False  # a small ordinary cluster, too near other clusters to be far


def find_isolated_points(summary: SummaryPoints, k: int, seed: int) -> tuple[Bools, float]:
    """Return the mask of the points that have few neighbors, and the radius of that test.

    The radius is the outlier cutoff of the distances within which rows find half of an average
    cluster, so it needs no partition, which outliers would distort.
    """
    data, row_count = summary.data, summary.sample_row_count
    isolated_mask = np.zeros(len(data), dtype=bool)
    if row_count < max(MIN_SAMPLE_ROWS, 4 * k):
        return isolated_mask, np.inf
    k = min(k, MAX_SCALE_CLUSTERS)
    reference = _draw_reference(summary, k, seed)
    cluster_size = reference.shape[0] / k
    min_count = round(
        max(MIN_NEIGHBOR_FRACTION * cluster_size, min(MAX_HANDFUL_ROWS + 1, cluster_size / 3), 2)
    )
    rank = max(round(NEIGHBORHOOD_FRACTION * cluster_size), min_count) - 1
    probes = reference[:PROBE_ROWS]
    squared = _compute_squared_distances(probes, reference)
    radii = np.partition(squared, rank, axis=1)[:, rank]
    # Where rows are tied, the nearest distinct row sets the scale.
    tied = squared[tied_mask := radii == 0]
    radii[tied_mask] = np.where(tied > 0, tied, np.inf).min(axis=1)
    radii = np.sqrt(radii, dtype=float)
    cutoff = float(estimate_cutoff(radii))
    if not np.isfinite(cutoff):
        return isolated_mask, cutoff
    # A point near a probe of a dense region is not isolated, which settles nearly all of them.
    anchors = probes[np.flatnonzero(radii <= np.median(radii))[: 2 * k + 8]]
    suspects = np.flatnonzero(data.find_nearest_centers(anchors)[1] > (cutoff / 1.5) ** 2)
    for indices in np.array_split(suspects, len(suspects) // 512 + 1) if len(suspects) else ():
        squared = _compute_squared_distances(data.points[indices], reference)
        isolated_mask[indices] = np.count_nonzero(squared <= cutoff**2, axis=1) < min_count
    return isolated_mask, cutoff


def find_far_groups(
    summary: SummaryPoints, isolated_mask: Bools, cutoff: float, seed: int
) -> list[FarGroup]:
    """Return the compact groups of isolated points, largest first.

    The candidates are the nodes of a Ward tree. A node is compact if the space around it is
    nearly empty, and it gives way to its descendants if they hold several compact groups.
    """
    # The sample shows what a large canopy holds, and better than its center does.
    expected_rows = summary.canopy_sizes * summary.sampling_rate
    redundant_mask = (expected_rows > MAX_CANOPY_ROWS) | (summary.sampling_rate == 1)
    indices = np.setdiff1d(np.flatnonzero(isolated_mask), np.flatnonzero(redundant_mask))
    if not len(indices):
        return []
    isolated = summary.data.select_rows(indices)
    no_seeds = np.zeros(0, dtype=np.int64)
    labels = build_microclusters(isolated, GROUP_MICROCLUSTERS, no_seeds, seed)
    members = [indices[labels == label] for label in range(labels.max() + 1)]
    groups = [_evaluate_group(summary, leaf, indices, cutoff) for leaf in members]
    tree = WardTree.from_points(isolated.aggregate_groups(labels))
    for kept, absorbed in zip(tree.kept, tree.absorbed, strict=True):
        members[kept] = np.append(members[kept], members[absorbed])
        groups[kept], groups[absorbed] = groups[kept] + groups[absorbed], []
        if sum(group.row_count > MAX_HANDFUL_ROWS for group in groups[kept]) < 2:
            groups[kept] = _evaluate_group(summary, members[kept], indices, cutoff) or groups[kept]
    found = sorted((group for node in groups for group in node), key=lambda g: -g.row_count)
    # Among many scattered rows, a few lie close together by chance.
    scattered_count = len(indices) - sum(len(group.indices) for group in found)
    if 2 * scattered_count > len(indices):  # an adjacent group is then part of a long tail
        found = [group for group in found if not group.is_adjacent]
    min_row_count = MAX_HANDFUL_ROWS if scattered_count > 2 * MAX_HANDFUL_ROWS else 1
    found = [group for group in found if group.row_count > min_row_count]
    return _drop_background_groups(summary, found, indices)


def _drop_background_groups(
    summary: SummaryPoints, groups: list[FarGroup], isolated_indices: Ints
) -> list[FarGroup]:
    """Drop the `groups` whose size and radius resemble the median canopy of scattered rows."""
    canopies = isolated_indices[isolated_indices < len(summary.canopy_sizes)]
    for group in groups:
        canopies = np.setdiff1d(canopies, group.indices)
    if len(canopies) < MIN_BACKGROUND_CANOPIES:
        return groups
    size = np.median(summary.canopy_sizes[canopies])
    radius = MIN_BACKGROUND_RADIUS * np.sqrt(np.median(summary.canopy_variances[canopies]))
    return [group for group in groups if group.row_count > size or group.radius < radius]


def estimate_outlier_distance(distances: Floats, clusters: Ints) -> float:
    """Return the distance from the nearest center beyond which a row is an outlier.

    It is the largest cutoff of any cluster, so an outlier is far from every cluster.

    Parameters
    ----------
    distances : ndarray of shape (rows,)
        Each sampled row's distance to its nearest center; NaN for a row without one.
    clusters : ndarray of int, shape (rows,)
        The index of that center.

    Returns
    -------
    float
        Infinite if there are too few distinct distances for an estimate.
    """
    valid_mask = distances > 0
    distances, clusters = distances[valid_mask], clusters[valid_mask]
    sizes = np.bincount(clusters)
    means = np.bincount(clusters, distances) / np.maximum(sizes, 1)
    widest = np.argsort(-means * (sizes >= MIN_CLUSTER_DISTANCES))[:MAX_EXAMINED_CLUSTERS]
    # Repeated rows count once, or a frequent row would make its neighbors outliers.
    subsets = [np.unique(distances[clusters == cluster]) for cluster in widest]
    if not any(len(subset) >= MIN_CLUSTER_DISTANCES for subset in subsets):
        subsets = [np.unique(distances)]
    if not (subsets := [subset for subset in subsets if len(subset) >= MIN_CLUSTER_DISTANCES]):
        return np.inf
    columns = np.zeros((max(map(len, subsets)), len(subsets)), order="F")  # zeros are ignored
    for column, subset in zip(columns.T, subsets, strict=True):
        column[: len(subset)] = subset
    return float(estimate_cutoff(columns).max())


def _draw_reference(summary: SummaryPoints, k: int, seed: int) -> Points:
    """Draw sampled rows in random order, with probabilities proportional to their weights."""
    data, row_count = summary.data, summary.sample_row_count
    max_count = REFERENCE_VALUES * len(data) // max(data.points.size, 1)
    count = min(max(min(REFERENCE_ROWS, max_count), 16 * k, PROBE_ROWS), row_count)
    weights, rng = data.weights[-row_count:], np.random.default_rng(seed)
    if weights.min() == weights.max():
        indices = rng.choice(row_count, count, replace=False)
    else:
        indices = rng.choice(row_count, count, p=weights / weights.sum())
    return data.points[indices + len(summary.canopy_sizes)]


def _compute_squared_distances(points: Points, centers: Points) -> Floats:
    """Return shape (points, centers), with exact zeros."""
    dtype = np.float32 if points.size * centers.shape[0] >= MIN_FLOAT32_SIZE else np.float64
    pairwise = PairwiseDistances(SQUARED_EUCLIDEAN, points, is_sparse(points), dtype)
    return pairwise.compute_corrected_distances(centers)[0].distance_matrix


def _evaluate_group(
    summary: SummaryPoints, indices: Ints, isolated_indices: Ints, cutoff: float
) -> list[FarGroup]:
    """Return the group of the points at `indices` if it is compact, or else nothing."""
    data, canopy_count = summary.data, len(summary.canopy_sizes)
    canopies, rows = indices[indices < canopy_count], indices[indices >= canopy_count]
    canopy_size, sampled_weight = summary.canopy_sizes[canopies].sum(), data.weights[rows].sum()
    row_count = max(canopy_size, sampled_weight, len(rows))
    # A canopy's center may lie where none of its rows does, as the sample then shows.
    expected = canopy_size * summary.sampling_rate
    min_weight = (expected - 4 * np.sqrt(expected * (1 - summary.sampling_rate))) / 2
    if row_count < 2 or sampled_weight < min_weight:
        return []
    group = data.select_rows(indices)
    mean = group.aggregate_groups(np.zeros(len(group), dtype=np.int64))
    variances = group.find_nearest_centers(mean.points)[1]
    variances[indices < canopy_count] += summary.canopy_variances[canopies]
    radius = float(np.sqrt(np.average(variances, weights=group.weights)))
    if row_count <= MAX_HANDFUL_ROWS and radius > cutoff / 2:
        return []
    clearance = max(CLEARANCE * (1 + CLEARANCE_ROWS / row_count) * radius, cutoff)
    max_weight = MAX_INTRUDER_FRACTION * mean.weights[0]
    is_cluster = len(rows) > 2 * MAX_HANDFUL_ROWS and radius <= cutoff / 2
    adjacent = [FarGroup(indices, float(row_count), radius, True)] if is_cluster else []
    if len(others := data.select_rows(np.setdiff1d(isolated_indices, indices))):  # a cheap test
        squared = others.find_nearest_centers(mean.points)[1]
        if others.weights @ (squared <= (CLEARANCE * radius) ** 2) > max_weight:
            return []
        if others.weights @ (squared <= clearance**2) > max_weight:
            return adjacent
    squared = data.find_nearest_centers(mean.points)[1]
    intruder_mask = squared <= clearance**2
    intruder_mask[indices] = False
    intruder_mask[:canopy_count] = False
    if data.weights[intruder_mask].sum() > max_weight:
        return adjacent
    # The middle of a wide group may be too dense to be isolated.
    indices = np.append(indices, np.flatnonzero(intruder_mask & (squared <= (2 * radius) ** 2)))
    return [FarGroup(indices, float(row_count), radius)]
