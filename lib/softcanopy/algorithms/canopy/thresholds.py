"""Find the tight threshold that yields a given number of canopies."""

import numpy as np

from softcanopy.algorithms.canopy.builder import select_greedy_seeds
from softcanopy.core.arrays import Floats, Points, is_sparse
from softcanopy.distances.measures import Measure
from softcanopy.distances.pairwise import PairwiseDistances

MIN_THRESHOLD = 1e-150  # only equal points are nearer than this
MAX_POINTS = 2000  # their distance matrix takes 32 MB
MAX_CANDIDATES = 20_000


def find_threshold(points: Points, measure: Measure, max_canopies: int) -> float:
    """Return about the smallest T2 at which `points` form at most `max_canopies` canopies."""
    if (stride := -(-points.shape[0] // MAX_POINTS)) > 1:
        points, max_canopies = points[::stride], max(1, max_canopies // stride)
    return search_threshold(compute_distance_matrix(points, measure), max_canopies)


def search_threshold(distances: Floats, max_canopies: int) -> float:
    """As `find_threshold`, from the (rows, rows) `distances` between the points."""
    if len(distances) <= max_canopies:
        return MIN_THRESHOLD
    sampled_rows = distances[:: max(1, distances.size // MAX_CANDIDATES)]
    candidates = np.unique(np.append(sampled_rows, distances.max()))
    low, high = 0, len(candidates) - 1
    while high - low > high // 16:
        # The canopy count is about inversely proportional to the rank, so bisect geometrically.
        middle = min(int(np.sqrt((low + 1) * high)), high - 1)
        coverage = distances < increment_threshold(candidates[middle])
        if len(select_greedy_seeds(coverage, max_canopies + 1)) <= max_canopies:
            high = middle
        else:
            low = middle + 1
    return increment_threshold(candidates[high])


def compute_distance_matrix(points: Points, measure: Measure) -> Floats:
    """Return the (rows, rows) distances between `points`."""
    return PairwiseDistances(measure, points, is_sparse(points)).compute_distances(points).T


def increment_threshold(distance: float) -> float:
    """Return a threshold slightly above `distance`, because threshold tests are strict."""
    return max(float(distance) * (1 + 1e-9), MIN_THRESHOLD)
