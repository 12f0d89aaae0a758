"""Cross-validated canopy thresholds, and warnings about given ones."""

from dataclasses import dataclass

import numpy as np

from softcanopy.algorithms.canopy.builder import Canopies, select_greedy_seeds
from softcanopy.algorithms.canopy.thresholds import compute_distance_matrix, increment_threshold
from softcanopy.core.arrays import Floats, Points, is_sparse, to_csr
from softcanopy.core.diagnostics import Choice
from softcanopy.core.limits import MAX_CANOPIES
from softcanopy.distances.measures import Measure
from softcanopy.distances.pairwise import PairwiseDistances
from softcanopy.preprocessing.sampling import sample_indices
from softcanopy.tuning.decision import Decision
from softcanopy.tuning.sample import TuningSample

MAX_FOLD_ROWS = 1000
MIN_FOLD_ROWS = 250
FOLD_VALUES = 300_000
CURVE_POINTS = 30
MIN_KNEE_DEPTH = 0.15  # below the curve's chord, as a fraction of the curve's total decrease
LOOSE_FACTORS = (1.5, 1.25, 1.1, 1.05, 1.0)  # T1 / T2
MAX_MEAN_OVERLAP = 1.5  # canopies per row
SINGLETON_FRACTION = 0.9  # canopies per row from which nearly every row has its own
MIN_ROW_COUNT = 20  # below this, one canopy per row may be intended
FULL_OVERLAP = 0.8  # the mean fraction of the canopies that contain a row

Curve = list[tuple[float, float, float]]  # (T2, canopy count, held-out distance), T2 decreasing


@dataclass(frozen=True)
class Fold:
    """Training rows that form canopies, and the held-out rows that evaluate them."""

    measure: Measure
    points: Points
    weights: Floats
    held_out_points: Points
    held_out_weights: Floats
    distances: Floats  # between the rows of `points`

    def evaluate_threshold(self, t2: float, max_count: int) -> tuple[int, float]:
        """Return the canopy count and the held-out rows' mean distance to the nearest center."""
        seeds = select_greedy_seeds(self.distances < t2, max_count)
        weights = (self.distances[seeds] < t2) * self.weights
        weights[np.arange(len(seeds)), seeds] = self.weights[seeds]
        weights /= weights.sum(axis=1, keepdims=True)
        sparse = is_sparse(self.points)
        centers = (to_csr(weights) if sparse else weights) @ self.points
        pairwise = PairwiseDistances(self.measure, centers, sparse)
        nearest = pairwise.compute_distances(self.held_out_points).min(axis=1)
        # Winsorize, or one outlier would dominate the mean.
        nearest = nearest.clip(max=np.sort(nearest)[-1 - len(nearest) // 100])
        return len(seeds), float(np.average(nearest, weights=self.held_out_weights))

    def estimate_canopy_count(self, row_count: int, t2: float) -> float:
        """Extrapolate the growth over the second half of `points` to `row_count` rows."""
        seeds, size = select_greedy_seeds(self.distances < t2), len(self.distances)
        growth = np.clip(len(seeds) / (np.count_nonzero(seeds < size / 2) + 1), 1, 2)
        return float(len(seeds) * growth ** np.log2(row_count / size))

    def compute_overlap(self, t1: float, t2: float) -> float:
        """Return the mean number of canopies that contain a row."""
        seeds = select_greedy_seeds(self.distances < t2)
        return float((self.distances[seeds] < t1).sum(axis=0).mean())


def choose_thresholds(
    sample: TuningSample, max_canopies: int = MAX_CANOPIES
) -> Decision[tuple[float, float]]:
    """Choose (T1, T2), with T2 at the knee of the held-out distance against the canopy count."""
    folds = _build_folds(sample)
    curve = _compute_curve(folds)
    index = knee_index = _find_knee(curve)
    row_count = sample.profile.row_count
    while index and folds[0].estimate_canopy_count(row_count, curve[index][0]) > max_canopies / 2:
        index -= 1
    t2, canopy_count, _ = curve[index]
    candidates = (_round_threshold(factor * t2) for factor in LOOSE_FACTORS)
    t1 = next((t1 for t1 in candidates if folds[0].compute_overlap(t1, t2) <= MAX_MEAN_OVERLAP), t2)
    overlap = folds[0].compute_overlap(t1, t2)
    t1_reason = f"{t1 / t2:.2g} x T2, which puts a sampled row in {overlap:.2g} canopies"
    t2_reason = f"more than about {canopy_count:.0f} canopies barely reduce the held-out distance"
    if index != knee_index:
        t2_reason = f"with a lower T2 the whole data might exceed {max_canopies:,} canopies"
    choices = [Choice("T1", t1, t1_reason, "t1"), Choice("T2", t2, t2_reason, "t2")]
    return Decision((t1, t2), choices, threshold_curve=curve)


def suggest_threshold(sample: TuningSample, max_canopies: int = MAX_CANOPIES) -> float:
    """Return the T2 that `choose_thresholds` would choose."""
    return choose_thresholds(sample, max_canopies).value[1]


def check_canopies(sample: TuningSample, canopies: Canopies, thresholds_chosen: bool) -> list[str]:
    """Return a warning for a single canopy, nearly one per row, or almost complete overlap."""
    count, row_count = len(canopies), sample.profile.row_count
    overlap = canopies.counts.sum() / canopies.exclusive_counts.sum()
    if count == 1 and sample.spread:
        message = "one canopy holds every row"
    elif count >= SINGLETON_FRACTION * row_count >= MIN_ROW_COUNT:
        message = f"{row_count:,} rows make {count:,} canopies, nearly one each"
    elif count > 1 and overlap >= FULL_OVERLAP * count:
        return [
            f"the canopies overlap almost wholly: on average a row is in {overlap:.3g} of the "
            f"{count:,}, which moves their centers together; lower T1 toward T2"
        ]
    else:
        return []
    if thresholds_chosen:
        return [f"{message}; the sample showed no scale at which they form groups"]
    return [f"{message}; try T2 = {suggest_threshold(sample):g}"]


def _build_folds(sample: TuningSample) -> list[Fold]:
    """Split a subsample in two, each half held out from the other.

    Below `MIN_ROW_COUNT` rows a half would miss whole groups, so both folds hold all rows.
    """
    measure = sample.space.measure
    size = FOLD_VALUES * len(sample) // max(sample.points.size, 1)
    size = np.clip(size, MIN_FOLD_ROWS, MAX_FOLD_ROWS)
    indices = sample_indices(len(sample), 2 * size, sample.seed)
    halves = [indices, indices] if len(indices) < MIN_ROW_COUNT else np.array_split(indices, 2)
    first, second = ((sample.points[half], sample.weights[half]) for half in halves)
    return [
        Fold(measure, *training, *held_out, compute_distance_matrix(training[0], measure))
        for training, held_out in ((first, second), (second, first))
    ]


def _compute_curve(folds: list[Fold]) -> Curve:
    """Evaluate decreasing T2 values, from one canopy to one for every few rows."""
    size = len(folds[0].distances)
    max_threshold = 1.1 * max(fold.distances.max() for fold in folds) or 1.0
    distances = folds[0].distances[:: size // 100 + 1]
    distances = np.sort(np.append(0.99 * distances[distances > 0], max_threshold))
    # The fraction of the pairs within T2 is about 1 / canopy count, hence quantiles. Geometric
    # steps cover the ranges between groups, which contain no pairwise distance.
    ranks = np.geomspace(len(distances), max(len(distances) / size, 1), CURVE_POINTS)
    quantiles = distances[ranks.round().astype(int) - 1]
    steps = np.geomspace(max_threshold, quantiles[-1], 12)
    threshold_grid = set(map(_round_threshold, [*quantiles, *steps]))
    max_count, curve = max(size // 4, min(size // 2 + 1, MIN_ROW_COUNT), 2), []
    for t2 in sorted(threshold_grid, reverse=True):
        results = [fold.evaluate_threshold(t2, max_count) for fold in folds]
        canopy_count, distance = np.mean(results, axis=0).tolist()
        if canopy_count >= max_count:
            break
        curve.append((t2, canopy_count, distance))
    return curve


def _find_knee(curve: Curve) -> int:
    """Return the index of the knee on log-log axes, or else with only the counts logarithmic.

    Without groups the curve is straight on log-log axes, so a knee there marks their size.
    """
    _, counts, distances = np.array(curve).T
    if not (counts[-1] > counts[0] and distances.min() < distances[0]):
        return 0
    chord = np.log(counts / counts[0]) / np.log(counts[-1] / counts[0])
    if not distances.all():
        return int(distances.argmin())
    for heights in (np.log(distances), distances):
        depths = (heights[0] - heights) / (heights[0] - heights.min()) - chord
        if depths.max() >= MIN_KNEE_DEPTH:
            break
    best = depths.argmax() if depths.max() > 0 else distances.argmin()
    # Row order matters least in the middle of the thresholds that give the same canopies.
    ties = np.flatnonzero((counts == counts[best]) & (distances <= 1.01 * distances[best]))
    return int(ties[len(ties) * 2 // 3])


def _round_threshold(threshold: float) -> float:
    return float(f"{increment_threshold(threshold):.3g}")
