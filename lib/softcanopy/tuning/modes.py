"""Separated modes within one column."""

import numpy as np

from softcanopy.core.arrays import Floats
from softcanopy.tuning.separation import measure_resolution

MAX_MODE_COUNT = 12
MIN_MODE_ROWS = 10
MIN_STEP_VARIANCES = 8  # a narrower segment is mostly one level, such as the zeros of a count
MIN_MODE_SEPARATION = 2.5  # Gaussians five standard deviations apart


def estimate_mode_std(sorted_values: Floats) -> float | None:
    """Return the pooled standard deviation within a column's modes, or None if it has only one.

    The values are bisected greedily, as in k-means. The result is that of the finest partition
    whose adjacent segments are all separated. The levels of a discrete column are not modes.
    """
    values = sorted_values[~np.isnan(sorted_values)]
    if len(values) < 2 * MIN_MODE_ROWS or not (unit := values.std()):
        return None
    values = (values - values.mean()) / unit
    sums, squares = (np.append(0, np.cumsum(v)) for v in (values, values**2))
    step_variance = measure_resolution(values) ** 2 / 12
    bounds, positions, result = np.array([0, len(values)]), np.arange(1, len(values)), None
    for _ in range(MAX_MODE_COUNT - 1):
        segments = np.searchsorted(bounds, positions, side="right")
        starts, stops = bounds[segments - 1], bounds[segments]
        left, right = np.maximum(positions - starts, 1), stops - positions
        shifts = (sums[positions] - sums[starts]) / left - (sums[stops] - sums[positions]) / right
        gains = (
            shifts**2 * left * right / (left + right) * (np.minimum(left, right) >= MIN_MODE_ROWS)
        )
        if not gains.any():
            break
        bounds = np.sort(np.append(bounds, positions[gains.argmax()]))
        counts = np.diff(bounds)
        means = np.diff(sums[bounds]) / counts
        variances = np.maximum(np.diff(squares[bounds]) / counts - means**2, 0) + step_variance
        stds = np.sqrt(variances)
        separated = (np.diff(means) >= MIN_MODE_SEPARATION * (stds[1:] + stds[:-1])).all()
        if separated and variances.min() > MIN_STEP_VARIANCES * step_variance:
            result = float(unit * np.sqrt(counts @ variances / len(values)))
    return result
