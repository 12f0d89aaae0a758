"""The check that the data have at least k distinct rows."""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from softcanopy.algorithms.canopy.scans import to_candidates
from softcanopy.algorithms.weighted_points import DIGITS, normalize_rows
from softcanopy.core.arrays import Floats, Points, is_sparse, slice_rows, stack_rows
from softcanopy.core.blocks import Block
from softcanopy.core.formatting import format_count
from softcanopy.errors import InputError
from softcanopy.preprocessing.feature_space import FeatureSpace
from softcanopy.tuning.sample import ScanRunner, TuningSample

CHUNK_VALUES = 2**22
CHUNK_ROWS = 4096


@dataclass(frozen=True)
class DistinctScan:
    """The first `max_row_count` distinct rows in feature space, or all if there are fewer."""

    space: FeatureSpace
    fill: Floats
    max_row_count: int

    def summarize(self, blocks: Iterable[Block]) -> Points:
        return self.merge(to_candidates(block, self.space, self.fill).points for block in blocks)

    def merge(self, summaries: Iterable[Points]) -> Points:
        seen: set[bytes] = set()
        distinct_parts = []
        for points in summaries:
            rows = []
            for row, key in self._iter_keys(points) if len(seen) < self.max_row_count else ():
                if (digest := hashlib.sha256(key).digest()) not in seen:  # a row can be long
                    seen.add(digest)
                    rows.append(row)
                if len(seen) == self.max_row_count:
                    break
            distinct_parts.append(points[np.array(rows, dtype=int)])
        return stack_rows(distinct_parts)

    def _iter_keys(self, points: Points) -> Iterator[tuple[int, bytes]]:
        max_step = CHUNK_VALUES * points.shape[0] // max(points.size, 1) + 1
        start, step = 0, min(2 * self.max_row_count, max_step)  # the first rows usually suffice
        while start < points.shape[0]:
            chunk = slice_rows(points, start, start + step)
            if self.space.measure.needs_direction:
                chunk = normalize_rows(chunk)
            elif self.space.scaling.method == "rows":
                chunk = chunk.round(DIGITS)  # equal profiles differ by rounding error
            for row, key in _iter_row_keys(chunk):
                yield start + row, key
            start, step = start + step, min(CHUNK_ROWS, max_step)


def find_distinct_rows(
    sample: TuningSample, k: int, run_scan: ScanRunner, points: Points | None = None
) -> Points:
    """Return `k` distinct rows, scanning the whole dataset only if the sample has too few.

    `points` are the rows of a larger sample, to search instead of those of `sample`.
    """
    scan = DistinctScan(sample.space, sample.mean, k)
    rows = scan.merge([sample.points if points is None else points])
    if rows.shape[0] < k and not sample.profile.sample_is_complete:
        rows = run_scan("counting distinct rows", scan)
    if (count := rows.shape[0]) < k:
        noun = "distinct direction" if sample.space.measure.needs_direction else "distinct row"
        raise InputError(
            f"k is {k:,}, but the data have only {format_count(count, noun)}; "
            f"lower k to {count:,}{' or less' * (count != 1)}"
        )
    return rows


def _iter_row_keys(points: Points) -> Iterator[tuple[int, bytes]]:
    if is_sparse(points):
        points = points.sorted_indices()
        values = points.data
        for row in range(points.shape[0]):
            span = slice(*points.indptr[row : row + 2])
            pairs = np.array([points.indices[span], values[span]])
            yield row, pairs[:, values[span] != 0].tobytes()
        return
    values = np.ascontiguousarray(points) + 0.0  # -0.0 is 0.0
    whole_rows = values.view(f"V{values.shape[1] * values.itemsize}").ravel()
    for row in np.sort(np.unique(whole_rows, return_index=True)[1]).tolist():
        yield row, values[row].tobytes()
