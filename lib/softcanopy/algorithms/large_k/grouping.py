"""A k-means partition in about `rows * sqrt(k)` distance computations.

Coarse groups are clustered separately into more microclusters than k. Ward linkage across the
groups then decides how many clusters each region keeps, and joins those that a boundary cut.
"""

import math

import numpy as np

from softcanopy.algorithms.microclusters import build_microclusters
from softcanopy.algorithms.ward import WardTree
from softcanopy.algorithms.weighted_points import WeightedPoints, compress_labels
from softcanopy.core.arrays import Floats, Ints, cast_points, divide_safely, stack_rows
from softcanopy.core.labels import split_indices
from softcanopy.core.parallel import map_in_order
from softcanopy.distances.center_index import choose_group_count
from softcanopy.distances.measures import EUCLIDEAN, Measure
from softcanopy.preprocessing.sampling import sample_indices

TRAINING_ROWS = 64  # per coarse group
COARSE_ITERATIONS = 4
# Microclusters per cluster. The first share follows the groups' weights, so that no group goes
# short, and the second their inertia.
WEIGHT_SHARE, INERTIA_SHARE = 0.75, 1.5
WARD_POINTS = 500  # the mean size of a Ward tree, whose time and memory are quadratic
MAX_WARD_POINTS = 1200
NEIGHBORHOOD_POINTS = 32  # the mean size of the sets of microclusters that stay in one tree

_NO_SEEDS = np.zeros(0, dtype=np.int64)


def partition_points(points: WeightedPoints, k: int, measure: Measure, seed: int) -> Ints:
    """Return each point's label among `k` clusters, or fewer if too few points are distinct."""
    if not measure.shift_invariant:
        points = WeightedPoints.from_measure(points.points, points.weights, measure)
    # In many columns, too few groups would cut through clusters that have no near neighbors.
    group_count = max(2 * math.isqrt(k), choose_group_count(k, points.points.shape[1]))
    groups, squared = find_coarse_groups(points, group_count, seed)
    members = split_indices(groups)
    counts = _allocate_microclusters(groups, points.weights, squared, k)

    def cluster_group(group: int) -> tuple[Ints, WeightedPoints]:
        rows = points.select_rows(members[group])
        centered = _center_points(rows)
        labels = build_microclusters(centered, counts[group], _NO_SEEDS, seed)
        if len(rows) > counts[group]:
            labels = centered.run_lloyd(labels, 1)
        return labels, rows.aggregate_groups(labels)

    group_labels, parts = zip(*map_in_order(cluster_group, range(len(members))), strict=True)
    microclusters = WeightedPoints(
        stack_rows([part.points for part in parts]),
        np.concatenate([part.weights for part in parts]),
    )
    del parts
    return _merge_microclusters(microclusters, k, seed)[_combine_labels(members, group_labels)]


def find_coarse_groups(points: WeightedPoints, count: int, seed: int) -> tuple[Ints, Floats]:
    """Return each point's label among at most `count` groups, and its squared distance from the
    group's center. The centers are fitted on a subsample."""
    training = points.select_rows(sample_indices(len(points), TRAINING_ROWS * count, seed))
    labels = build_microclusters(training, count, _NO_SEEDS, seed)
    centers = training.aggregate_groups(training.run_lloyd(labels, COARSE_ITERATIONS)).points
    labels, squared = points.find_nearest_centers(centers)
    return compress_labels(labels), squared


def _allocate_microclusters(groups: Ints, weights: Floats, squared: Floats, k: int) -> list[int]:
    """Return a count for each group; what exceeds a group's size goes to the other groups."""
    sizes, weight = np.bincount(groups), np.bincount(groups, weights)
    inertia = np.bincount(groups, weights * squared)
    shares = WEIGHT_SHARE * weight / weight.sum()
    shares += INERTIA_SHARE * divide_safely(inertia, inertia.sum())
    shares = np.maximum(k * shares, 1)
    while (counts := np.minimum(np.ceil(shares), sizes)).sum() < min(2 * k, len(groups)):
        shares *= 1.1
    return list(map(int, counts))


def _merge_microclusters(microclusters: WeightedPoints, k: int, seed: int) -> Ints:
    """Apply the cheapest merges of one Ward tree per region, and those of equal points."""
    members = _split_into_regions(microclusters, np.arange(len(microclusters)), seed)

    def build_tree(indices: Ints) -> WardTree:
        points = cast_points(_center_points(microclusters.select_rows(indices)).points, float)
        return WardTree.from_points(WeightedPoints(points, microclusters.weights[indices]))

    trees = list(map_in_order(build_tree, members))
    costs = np.concatenate([tree.costs for tree in trees])
    owners = np.repeat(np.arange(len(trees)), [len(tree.costs) for tree in trees])
    merge_count = max(len(microclusters) - k, np.count_nonzero(costs == 0))
    counts = np.bincount(
        owners[np.argsort(costs, kind="stable")[:merge_count]], minlength=len(trees)
    )
    cuts = [
        tree.cut_tree(len(tree.costs) + 1 - count)
        for tree, count in zip(trees, counts.tolist(), strict=True)
    ]
    return _combine_labels(members, cuts)


def _split_into_regions(points: WeightedPoints, indices: Ints, seed: int) -> list[Ints]:
    """Split `indices` into sets of nearby points, each of at most `MAX_WARD_POINTS`."""
    if len(indices) <= MAX_WARD_POINTS:
        return [indices]
    unweighted = WeightedPoints(points.points[indices], np.ones(len(indices)))
    # The border of a large region would otherwise separate many close pairs.
    count = min(len(indices) // NEIGHBORHOOD_POINTS, 4 * math.isqrt(len(indices)))
    neighborhoods, _ = find_coarse_groups(unweighted, count, seed)
    means = unweighted.aggregate_groups(neighborhoods)
    regions, _ = find_coarse_groups(means, len(indices) // WARD_POINTS, seed)
    members = split_indices(regions[neighborhoods])
    if max(map(len, members)) > 0.9 * len(indices):  # equal or equidistant points
        members = np.array_split(np.concatenate(members), 2)
    return [part for rows in members for part in _split_into_regions(points, indices[rows], seed)]


def _center_points(points: WeightedPoints) -> WeightedPoints:
    return WeightedPoints.from_measure(points.points, points.weights, EUCLIDEAN)


def _combine_labels(members: list[Ints], group_labels: tuple[Ints, ...] | list[Ints]) -> Ints:
    """Number the clusters of all groups consecutively. `members` are each group's indices."""
    labels, offset = np.empty(sum(map(len, members)), dtype=np.int64), 0
    for indices, local_labels in zip(members, group_labels, strict=True):
        labels[indices] = offset + local_labels
        offset += int(local_labels.max()) + 1
    return labels
