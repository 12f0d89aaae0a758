"""The exact nearest of many centers, found in float32 wherever its rounding error allows."""

import numpy as np

from softcanopy.core.arrays import Floats, Ints, Points, find_first_true
from softcanopy.distances.center_index import CenterIndex, Section
from softcanopy.distances.measures import CANCELLATION
from softcanopy.distances.minima import find_two_smallest
from softcanopy.distances.pairwise import FLOAT32_CANCELLATION, FLOAT32_MIN_NORM, PairwiseDistances


class RunningNearest:
    """Each point's nearest center among those that it has met, the first on a tie."""

    def __init__(self, row_count: int) -> None:
        self.labels = np.full(row_count, -1)
        self.distances = np.full(row_count, np.inf)

    def merge_tile(self, rows: Ints, labels: Ints, distances: Floats) -> Floats:
        """Merge the nearest centers of `rows` in one section; return their previous distances."""
        previous: Floats = self.distances[rows]
        if len(closer := (distances <= previous).nonzero()[0]):
            rows, labels, distances = rows[closer], labels[closer], distances[closer]
            is_tie = distances == previous[closer]
            self.labels[rows] = np.where(is_tie, np.minimum(self.labels[rows], labels), labels)
            self.distances[rows] = distances
        return previous


def find_exact_nearest(
    distances: PairwiseDistances | CenterIndex,
    points: Points,
    norms: Floats | None = None,
    excluded: Ints | None = None,
) -> tuple[Ints, Floats]:
    """Find the nearest center that corrected float64 distances give, in `distances.dtype`.

    Parameters
    ----------
    distances : PairwiseDistances or CenterIndex
        An index is worth keeping for repeated searches.
    points : array of shape (rows, features)
    norms : ndarray of shape (rows,), optional
        The squared norms of `points`.
    excluded : ndarray of shape (rows,), optional
        For each point, the index of a center to ignore.

    Returns
    -------
    labels : ndarray of shape (rows,)
        The first center on a tie, and -1 where distances are undefined.
    nearest : ndarray of shape (rows,)
        The distance to that center, with the rounding error of `distances.dtype`; NaN for -1.
    """
    index = distances if isinstance(distances, CenterIndex) else CenterIndex(distances)
    result, inexact = _search_uncorrected(index, points, norms, excluded)
    if len(inexact):
        excluded = None if excluded is None else excluded[inexact]
        exact = _search_corrected(index.in_float64, points[inexact], excluded)
        result.labels[inexact], result.distances[inexact] = exact.labels, exact.distances
    return result.labels, result.distances ** (1 / index.distances.measure.matrix_power)


def _search_uncorrected(
    index: CenterIndex, points: Points, norms: Floats | None, excluded: Ints | None
) -> tuple[RunningNearest, Ints]:
    """Also return the points that are within the rounding error of a center, or of a tie."""
    row_count = points.shape[0]
    result, second = RunningNearest(row_count), np.full(row_count, np.inf)
    error_scales, invalid_mask = np.zeros(row_count), np.zeros(row_count, dtype=bool)
    for section, rows, tile_points in index.iter_tiles(points, has_exclusion=excluded is not None):
        tile = section.distances.compute_tile(tile_points, None if norms is None else norms[rows])
        _exclude_centers(tile.distance_matrix, section, rows, excluded)
        positions, smallest, next_smallest = find_two_smallest(tile.distance_matrix)
        previous = result.merge_tile(rows, section.center_indices[positions], smallest)
        next_smallest = np.minimum(next_smallest, np.maximum(smallest, previous))
        second[rows] = np.minimum(second[rows], next_smallest)
        error_scales[rows] = np.maximum(error_scales[rows], tile.error_scale)
        if tile.invalid_mask is not None:
            invalid_mask[rows] = tile.invalid_mask
    nearest = result.distances
    result.labels[invalid_mask], nearest[invalid_mask] = -1, np.nan
    tolerance = FLOAT32_CANCELLATION if index.distances.dtype == np.float32 else CANCELLATION
    errors = tolerance * (error_scales + np.abs(nearest)) + FLOAT32_MIN_NORM**1.5
    return result, np.flatnonzero(np.minimum(nearest, second - nearest) <= errors)


def _search_corrected(index: CenterIndex, points: Points, excluded: Ints | None) -> RunningNearest:
    result = RunningNearest(points.shape[0])
    for section, rows, tile_points in index.iter_tiles(points, has_exclusion=excluded is not None):
        matrix = section.distances.compute_corrected_distances(tile_points)[0].distance_matrix
        _exclude_centers(matrix, section, rows, excluded)
        smallest = matrix.min(axis=0)
        positions = find_first_true(matrix == smallest)
        result.merge_tile(rows, section.center_indices[positions], smallest)
    return result


def _exclude_centers(matrix: Floats, section: Section, rows: Ints, excluded: Ints | None) -> None:
    if excluded is not None:
        indices = section.center_indices
        positions = np.minimum(np.searchsorted(indices, excluded[rows]), len(indices) - 1)
        columns = np.flatnonzero(indices[positions] == excluded[rows])
        matrix[positions[columns], columns] = np.inf
