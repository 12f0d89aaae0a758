"""The smallest entries of each column of a distance matrix."""

import math

import numpy as np

from softcanopy.core.arrays import Floats, Ints, find_first_true

MIN_FOLDED_ROWS = 128


def find_two_smallest(matrix: Floats) -> tuple[Ints, Floats, Floats]:
    """Return the row index of each column's minimum, the minimum and the next smallest entry.

    A tall matrix is folded to about the square root of its height, so that only this first
    reduction reads all of it. The index is arbitrary among ties, and in a column with a NaN.
    """
    height, columns = len(matrix), np.arange(matrix.shape[1])
    if height < MIN_FOLDED_ROWS:
        smallest = matrix.min(axis=0)
        indices = np.minimum(find_first_true(matrix == smallest), height - 1)
        matrix[indices, columns] = np.inf
        second = matrix.min(axis=0)
        matrix[indices, columns] = smallest
        return indices, smallest, second
    period = 2 * math.isqrt(height)
    fold_count, remainder = divmod(height, period)
    folded = matrix[: height - remainder].reshape(fold_count, period, -1).min(axis=0)
    np.minimum(folded[:remainder], matrix[height - remainder :], out=folded[:remainder])
    phases, smallest, second = find_two_smallest(folded)
    candidates = phases + period * np.arange(fold_count + 1)[:, None]
    entries = matrix[np.minimum(candidates, height - 1), columns]
    entries[-1, phases >= remainder] = np.inf
    folds, _, second_in_phase = find_two_smallest(entries)
    return (
        np.minimum(phases + period * folds, height - 1),
        smallest,
        np.minimum(second, second_in_phase),
    )
