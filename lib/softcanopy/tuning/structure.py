"""Whether the data have clusters at all, and whether a result is lopsided."""

from dataclasses import dataclass

import numpy as np

from softcanopy.algorithms.weighted_points import WeightedPoints
from softcanopy.core.arrays import Floats, Ints
from softcanopy.preprocessing.sampling import sample_indices
from softcanopy.tuning.cluster_count import NO_STRUCTURE, has_structure, search_subsample
from softcanopy.tuning.decision import Decision
from softcanopy.tuning.sample import TuningSample
from softcanopy.tuning.separation import CLEAR_SEPARATION, ScoredRows

MIN_SCORED_ROWS = 2000
SCORED_ROWS_PER_CLUSTER = 50
MIN_ROWS_PER_CLUSTER = 10
EXACT_DISTANCE = 1e-6  # relative to the spread
SEARCH_VALUES = 200_000
MIN_SEARCH_ROWS = 1000
MAX_SEARCH_ROWS = 5000
QUICK_MAX_K = 12
MAX_SHARE = 0.95  # of the rows, in the largest cluster
MAX_SHARE_OF_SEVERAL = 0.85  # the same from k = 3


@dataclass(frozen=True)
class Structure:
    """What the sample shows about one partition.

    Attributes
    ----------
    k : int
    min_size : int
        The sampled rows in the smallest cluster.
    min_separation : float
        That of the least separated cluster.
    fits_partition : bool
        Whether the clusters are on average more separated than slices of one cluster.
    exists : bool
        Whether that is so for this or another k.
    """

    k: int
    min_size: int
    min_separation: float
    fits_partition: bool
    exists: bool

    @property
    def is_separated(self) -> bool:
        """Whether every cluster is clearly separated, so that no other start can be better."""
        return self.min_separation >= CLEAR_SEPARATION


def evaluate_structure(
    sample: TuningSample, k: int, labels: Ints, distances: Floats, exists: bool | None
) -> Decision[Structure]:
    """Measure a partition into `k` clusters, and warn if no k has structure.

    `labels` and `distances` are the result of `sample.assign_rows`.
    `exists` is the result of an earlier search for k, which has warned already, or None.
    """
    if k < 2:
        return Decision(Structure(k, len(sample), np.inf, False, True))
    row_count = max(MIN_SCORED_ROWS, SCORED_ROWS_PER_CLUSTER * k)
    indices = np.sort(sample_indices(len(sample), row_count, 0))
    measure = sample.space.measure
    scored = ScoredRows.from_points(
        WeightedPoints.from_measure(sample.points[indices], sample.weights[indices], measure)
    )
    separation = scored.compute_separation(labels[indices])
    fits_partition, warnings = has_structure(separation, scored.data), []
    is_exact = distances.max() <= EXACT_DISTANCE * sample.spread
    if exists is None and (is_exact or len(scored.data) < MIN_ROWS_PER_CLUSTER * k):
        exists = True  # each cluster is one distinct row, or too few rows can refute it
    if exists is None and not (exists := fits_partition or _search_structure(sample)):
        warnings.append(
            f"{NO_STRUCTURE}: neither these clusters nor those of another k are more "
            "separated than slices of one cluster"
        )
    min_separation = float(separation.measured.min())
    min_size = int(np.bincount(labels, minlength=k).min())
    return Decision(
        Structure(k, min_size, min_separation, fits_partition, bool(exists)), [], warnings
    )


def check_cluster_sizes(sizes: Ints) -> list[str]:
    """Return a warning if one cluster holds nearly all the rows."""
    share = sizes.max() / max(int(sizes.sum()), 1)
    if len(sizes) < 2 or share <= (MAX_SHARE if len(sizes) == 2 else MAX_SHARE_OF_SEVERAL):
        return []
    return [
        f"lopsided result: cluster {sizes.argmax()} holds {np.floor(1000 * share) / 10:g}% of the "
        "rows, so the other clusters only set a few rows apart; try other columns, another "
        "`scale=` or another `k=`"
    ]


def _search_structure(sample: TuningSample) -> bool:
    row_count = SEARCH_VALUES * len(sample) // max(sample.points.size, 1)
    row_count = int(np.clip(row_count, MIN_SEARCH_ROWS, MAX_SEARCH_ROWS))
    points = WeightedPoints.from_measure(sample.points, sample.weights, sample.space.measure)
    return (
        search_subsample(points, MIN_SEARCH_ROWS, QUICK_MAX_K, 0).has_structure
        or search_subsample(points, row_count, None, 0, refine=True).has_structure
    )
