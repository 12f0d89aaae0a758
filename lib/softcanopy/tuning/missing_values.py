"""Codes that stand for missing values, and the range in which missing values may lie."""

import re
from collections.abc import Sequence

import numpy as np

from softcanopy.algorithms.weighted_points import WeightedPoints
from softcanopy.core.arrays import Bools, Floats, Ints
from softcanopy.core.diagnostics import Choice
from softcanopy.core.formatting import format_list
from softcanopy.preprocessing.imputation import impute_missing_values
from softcanopy.preprocessing.profile import DataProfile
from softcanopy.preprocessing.robust import RobustStatistics, sample_column_rows
from softcanopy.preprocessing.sampling import sample_indices
from softcanopy.tuning.decision import Decision

OUTER_LEVEL_COUNT = 3  # the distinct values at each end of a column that may be codes
# The minimum distance of a code from the other values, as a multiple of their range:
MIN_NEGATIVE_DISTANCE = 0.05  # a negative integer among non-negative values
MIN_NINES_DISTANCE = 0.5  # 99, -999, 9999.9 and the like
MIN_OTHER_DISTANCE = 4
MAX_OTHER_FRACTION = 0.2  # of the rows; a more frequent arbitrary value is a category
MIN_STEP_COUNT = 10  # a negative code is also this many typical steps from the other values
MIN_RANK_SHIFT = 0.15  # of a group's mean rank, from 0.5
MIN_Z_SCORE = 3.5
MAX_RANK_VARIANCE = 0.2 / 12  # a fifth of that of random rows
MIN_GROUP_ROWS = 8  # for a variance to be evidence
MAX_BOUNDED_COLUMNS = 16
PROBE_ROWS = 50
MIN_MUTUAL_FRACTION = 0.7

_NINES = re.compile(r"-?9{2,}(\.9+|\.25)?")


def find_missing_codes(
    profile: DataProfile, robust: RobustStatistics, names: Sequence[str]
) -> Decision[Floats | None]:
    """Find repeated values far outside their column whose rows form no group in other columns.

    Returns
    -------
    Decision
        Its value is `FeatureSpace.missing_codes`, or None without any code.
    """
    points, statistics = profile.sample.points, profile.statistics
    extremes = np.stack([statistics.minimum, statistics.maximum])
    suspect_mask = robust.find_outliers(extremes)
    for side, values in enumerate(extremes):  # a frequent code is no outlier
        suspect_mask[side] |= ((robust.inliers == values).sum(axis=0) > 1) & (values != 0)
    counts: dict[tuple[int, float], int] = {}
    for column in np.flatnonzero(suspect_mask.any(axis=0)).tolist():
        for code, count in _find_far_levels(points[:, column].astype(float), extremes[:, column]):
            counts[column, code] = count
    totals = {code: sum(n for (_, c), n in counts.items() if c == code) for _, code in counts}
    for code in totals:
        if not _is_nines(code):  # one far row may hold the same value in several columns
            far_columns = [column for column, value in counts if value == code]
            totals[code] = int((points[:, far_columns] == code).any(axis=1).sum())
    # A code that is too rare to repeat in the sample is recognized by its digits alone.
    masks = {
        (column, code): points[:, column] == code
        for column, code in counts
        if totals[code] > 1 or (_is_nines(code) and not profile.sample_is_complete)
    }
    if not masks:
        return Decision(None)
    masked = points.astype(float)
    for (column, _), row_mask in masks.items():
        masked[row_mask, column] = np.nan
    reference = np.sort(sample_column_rows(masked), axis=0)
    found = [key for key, row_mask in masks.items() if not _is_group(masked[row_mask], reference)]
    if not found:
        return Decision(None)
    codes = sorted({code for _, code in found})
    matrix = np.full((len(codes), points.shape[1]), np.nan)
    for column, code in found:
        matrix[codes.index(code), column] = code
    columns = format_list([names[c] for c in sorted({column for column, _ in found})], 4)
    reason = f"a repeated value far outside {columns}, so it is treated as a missing value"
    value = format_list([f"{code:.10g}" for code in codes], 4)
    # Moving NaN to the end of each column leaves as many rows as one column has codes.
    matrix = np.sort(matrix, axis=0)[: np.isfinite(matrix).sum(axis=0).max()]
    return Decision(matrix, [Choice("missing", value, reason, "outliers")])


def find_missing_bounds(points: Floats, robust: RobustStatistics) -> Floats | None:
    """Return `FeatureSpace.missing_bounds` for `points`, the sample in feature space.

    A column is bounded to its inliers' range if its outliers resemble ordinary rows in the other
    columns. Their cluster, if they get one, then attracts no row that lacks the column.
    """
    far_mask = robust.find_outliers(points)
    far_counts = far_mask.sum(axis=0)
    if points.shape[1] < 2 or far_counts.max() < 2:
        return None
    bounds = np.repeat([[-np.inf], [np.inf]], points.shape[1], axis=1)
    filled = impute_missing_values(np.nan_to_num(points - robust.median), np.isnan(points), 0)
    reference = sample_indices(len(points), len(robust.inliers), 0)
    for column in np.argsort(-far_counts, kind="stable")[:MAX_BOUNDED_COLUMNS]:
        if far_counts[column] < 2:
            break
        known = reference[~np.isnan(points[reference, column])]
        if not _are_mutual_neighbors(filled, column, far_mask[:, column], known):
            inliers = robust.inliers[:, column]
            bounds[:, column] = np.nanmin(inliers), np.nanmax(inliers)
    return bounds if np.isfinite(bounds).any() else None


def _find_far_levels(values: Floats, extremes: Floats) -> list[tuple[float, int]]:
    """Return the (value, count) pairs at the ends of a column that are far enough to be codes."""
    values = values[~np.isnan(values)]
    levels, counts = np.unique(np.append(values, extremes), return_counts=True)
    counts[[0, -1]] -= 1
    far_levels = []
    for ordered, ordered_counts in (levels, counts), (levels[::-1], counts[::-1]):
        for index in range(min(OUTER_LEVEL_COUNT, len(levels) - 2)):
            code, others = float(ordered[index]), ordered[index + 1 :]
            # The other end may hold codes or outliers too.
            others = others[: len(others) - min(len(others) // 5, 2) - len(others) // 100]
            distance, extent = abs(others[0] - code), abs(others[-1] - others[0])
            min_distance = np.inf
            if _is_nines(code):
                inner = others[min(len(others) // 10, 2)]  # one outlier must not hide the code
                min_distance = MIN_NINES_DISTANCE * abs(others[-1] - inner) - abs(inner - others[0])
            elif ordered_counts[index] <= MAX_OTHER_FRACTION * len(values):
                min_distance = MIN_OTHER_DISTANCE * extent
            if code < 0 <= others[0] and code.is_integer():
                step = MIN_STEP_COUNT * np.median(np.diff(others))
                min_distance = min(min_distance, max(MIN_NEGATIVE_DISTANCE * extent, step))
            if code and distance >= min_distance:
                far_levels.append((code, int(ordered_counts[index])))
    return far_levels


def _is_nines(value: float) -> bool:
    return bool(_NINES.fullmatch(f"{value:.7g}" if value % 1 else f"{value:.0f}"))


def _is_group(rows: Floats, sorted_reference: Floats) -> bool:
    """Whether the ranks of `rows` are shifted or concentrated in some column."""
    for values, reference in zip(rows.T, sorted_reference.T, strict=True):
        values, reference = values[~np.isnan(values)], reference[~np.isnan(reference)]
        if len(values) < 2 or not len(reference):
            continue
        below, through = (np.searchsorted(reference, values, side) for side in ("left", "right"))
        ranks, tie_widths = (
            (below + through) / 2 / len(reference),
            (through - below) / len(reference),
        )
        if abs(ranks.mean() - 0.5) >= max(MIN_RANK_SHIFT, MIN_Z_SCORE / np.sqrt(12 * len(ranks))):
            return True
        variance = ranks.var() + np.mean(tie_widths**2) / 12  # as if ties were broken at random
        if len(ranks) >= MIN_GROUP_ROWS and variance <= MAX_RANK_VARIANCE:
            return True
    return False


def _are_mutual_neighbors(points: Floats, column: int, group_mask: Bools, reference: Ints) -> bool:
    """Whether, without `column`, a group's rows are nearest to `reference` rows of the group."""
    members = np.flatnonzero(group_mask)
    probes = members[:: max(len(members) // PROBE_ROWS, 2)]
    if not len(reference := np.setdiff1d(reference, probes)):
        return False
    queries, candidates = (np.delete(points[rows], column, axis=1) for rows in (probes, reference))
    nearest, _ = WeightedPoints(queries, np.ones(len(probes))).find_nearest_centers(candidates)
    return bool(group_mask[reference[nearest]].mean() >= MIN_MUTUAL_FRACTION)
