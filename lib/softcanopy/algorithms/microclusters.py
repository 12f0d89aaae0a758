"""Partition weighted points into microclusters, and merge those into k clusters."""

import numpy as np

from softcanopy.algorithms.split_merge import refine_by_split_merge
from softcanopy.algorithms.ward import WardTree
from softcanopy.algorithms.weighted_points import WeightedPoints, compress_labels
from softcanopy.core.arrays import Ints, divide_safely

MAX_MICROCLUSTERS = 3000  # the Ward distance matrix then takes 72 MB
SAMPLING_ROUNDS = 4
FINAL_ROUND_EXPONENT = 4


def choose_microcluster_count(k: int) -> int:
    """Return the number of microclusters from which `k` clusters are merged."""
    return min(4 * k + 100, max(k, MAX_MICROCLUSTERS))


def build_microclusters(points: WeightedPoints, count: int, seed_indices: Ints, seed: int) -> Ints:
    """Return each point's label among at most `count` microclusters.

    The points at `seed_indices` are the first centers, and k-means++ sampling with the random
    `seed` adds the others. Canopies alone, which all have one radius, would oversample
    low-density regions and leave a dense region undivided.
    """
    if len(points) <= count:
        return np.arange(len(points))
    random = np.random.default_rng(seed)
    if not len(seed_indices):
        seed_indices = random.integers(len(points), size=1)
    labels, squared = points.find_nearest_centers(points.points[seed_indices])
    center_count = len(seed_indices)
    for remaining_rounds in range(SAMPLING_ROUNDS, 0, -1):
        scores = points.weights * squared
        if remaining_rounds == 1:
            # In high dimensions, distances between points concentrate, so a small cluster without
            # a center is detectable only from the distances to the microcluster means.
            means = points.aggregate_groups(compress_labels(labels)).points
            labels, squared = points.find_nearest_centers(means)
            scores = points.weights * divide_safely(squared, squared.max()) ** FINAL_ROUND_EXPONENT
        size = min(-((center_count - count) // remaining_rounds), int(np.count_nonzero(scores)))
        if size <= 0:
            break
        drawn = np.argpartition(-scores / random.exponential(size=len(scores)), size - 1)[:size]
        new_labels, new_squared = points.find_nearest_centers(points.points[drawn])
        labels = np.where(new_squared < squared, center_count + new_labels, labels)
        squared, center_count = np.minimum(squared, new_squared), center_count + size
    return compress_labels(labels)


def merge_microclusters(k: int, points: WeightedPoints, labels: Ints) -> Ints:
    """Merge the microclusters in `labels` into `k` clusters, or fewer if there are fewer."""
    if labels.max() >= MAX_MICROCLUSTERS:
        return labels  # at such a high k, the microcluster count equals k
    if labels.max() >= k:
        labels = WardTree.from_points(points.aggregate_groups(labels)).cut_tree(k)[labels]
    return refine_by_split_merge(points, points.run_lloyd(labels))
