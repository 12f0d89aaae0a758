"""Hot-deck imputation of the sample, for the choices that need complete rows."""

import numpy as np

from softcanopy.core.arrays import Bools, Floats
from softcanopy.distances.measures import SQUARED_EUCLIDEAN
from softcanopy.distances.pairwise import PairwiseDistances
from softcanopy.preprocessing.sampling import sample_indices

DONOR_COUNT = 500
DONOR_FRACTION = 1 / 3  # the largest fraction of the rows that are donors despite missing values


def impute_missing_values(
    points: Floats, missing_mask: Bools | None, seed: int, first_donor: int = 0
) -> Floats:
    """Return `points` with each entry in `missing_mask` copied from a similar row.

    `points` has the column mean in those entries, with which rows would leave their cluster
    and form false ones. The donors are the rows with the fewest missing values, from index
    `first_donor` on.
    """
    if missing_mask is None or not missing_mask.any():
        return points
    missing_counts = missing_mask.sum(axis=1)
    order = first_donor + sample_indices(len(points) - first_donor, len(points), seed)
    count = max(np.count_nonzero(missing_counts[order] == 0), round(DONOR_FRACTION * len(order)), 1)
    indices = order[np.argsort(missing_counts[order], kind="stable")[: min(count, DONOR_COUNT)]]
    donors = _impute_donors(points[indices], missing_mask[indices])
    pairwise = PairwiseDistances(SQUARED_EUCLIDEAN, donors)
    points, incomplete_indices = points.copy(), np.flatnonzero(missing_counts)
    for rows in np.array_split(
        incomplete_indices, len(incomplete_indices) // pairwise.tile_rows + 1
    ):
        tile = pairwise.compute_tile(np.where(missing_mask[rows], np.nan, points[rows]))
        nearest = tile.distance_matrix.argmin(axis=0)
        points[rows] = np.where(missing_mask[rows], donors[nearest], points[rows])
    return points


def _impute_donors(donors: Floats, missing_mask: Bools) -> Floats:
    """Copy each missing entry from the nearest donor that has its column.

    A candidate's own missing entries count with their expected squared difference, so that a
    row with few columns in common is not nearest by chance.
    """
    if not missing_mask.any():
        return donors
    partial = np.where(missing_mask, np.nan, donors)
    distances = PairwiseDistances(SQUARED_EUCLIDEAN, donors).compute_tile(partial).distance_matrix
    distances += (missing_mask * donors.var(axis=0)) @ ~missing_mask.T
    order = np.argsort(distances.T, axis=1, kind="stable")
    rows, columns = np.nonzero(missing_mask & ~missing_mask.all(axis=0))
    completed = donors.copy()
    for candidates in order.T:
        if not len(rows):
            break
        found = ~missing_mask[candidates[rows], columns]
        completed[rows[found], columns[found]] = donors[candidates[rows[found]], columns[found]]
        rows, columns = rows[~found], columns[~found]
    return completed
