"""Escape the usual k-means local minimum: two centers in one cluster, and one between two."""

import numpy as np

from softcanopy.algorithms.ward import WardTree
from softcanopy.algorithms.weighted_points import WeightedPoints
from softcanopy.core.arrays import Bools, Ints, divide_safely, to_dense

MAX_ROUNDS = 6
MIN_GAIN_RATIO = 0.7  # to a merge's cost, which reassignment to neighboring clusters reduces
MIN_SPLIT_CANDIDATES = 8


def refine_by_split_merge(points: WeightedPoints, labels: Ints) -> Ints:
    """Bisect the clusters that gain most and merge as many others, while the inertia falls."""
    groups = points.aggregate_groups(labels)
    inertia = points.compute_inertia(labels, groups)
    k = len(inertia)
    for _ in range(MAX_ROUNDS):
        costs = WardTree.from_points(groups).costs
        candidates = np.argsort(-inertia, kind="stable")[: MIN_SPLIT_CANDIDATES + k // 8]
        # A cut gains at most the cluster's inertia.
        candidates = candidates[inertia[candidates] > MIN_GAIN_RATIO * costs.min(initial=np.inf)]
        members = [np.flatnonzero(labels == cluster) for cluster in candidates]
        splits = [(*bisect_cluster(points.select_rows(rows)), rows) for rows in members]
        splits.sort(key=lambda split: -split[0])
        split_labels = labels.copy()
        for label, ((gain, side_mask, rows), cost) in enumerate(
            zip(splits, costs, strict=False), k
        ):
            if gain <= MIN_GAIN_RATIO * cost:
                break
            split_labels[rows[side_mask]] = label
        if split_labels.max() < k:
            break
        split_labels = points.run_lloyd(split_labels, 2)
        tree = WardTree.from_points(points.aggregate_groups(split_labels))
        merged_labels = points.run_lloyd(tree.cut_tree(k)[split_labels])
        groups = points.aggregate_groups(merged_labels)
        merged_inertia = points.compute_inertia(merged_labels, groups)
        if merged_inertia.sum() >= inertia.sum() * (1 - 0.01 / k):
            break
        labels, inertia = merged_labels, merged_inertia
    return labels


def bisect_cluster(cluster: WeightedPoints) -> tuple[float, Bools]:
    """Find the best cut across the approximate principal axis.

    Returns
    -------
    gain : float
        The decrease in inertia.
    side_mask : ndarray of shape (rows,)
        True for the points on the positive side of the cut.
    """
    points, weights = cluster.points, cluster.weights
    fractions = weights / weights.sum()
    mean = fractions @ points
    farthest = np.argmax(weights * (cluster.norms - 2 * (points @ mean) + mean @ mean))
    axis = to_dense(points[[farthest]])[0] - mean
    for _ in range(4):  # power iteration
        axis = divide_safely(axis, np.linalg.norm(axis))
        projections = points @ axis - mean @ axis
        axis = (fractions * projections) @ points
        axis = divide_safely(axis, np.abs(axis).max())
    order = np.argsort(projections, kind="stable")
    below = np.cumsum(fractions[order])
    partial_sums = np.cumsum((fractions * projections)[order])
    gains = divide_safely(partial_sums**2, below * (1 - below - 1e-9))
    side_mask = projections > projections[order[gains.argmax()]]
    return float(gains.max() * weights.sum() * side_mask.any()), side_mask
