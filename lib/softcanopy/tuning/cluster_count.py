"""The choice of k: the cut of the Ward tree with the highest separation score."""

from dataclasses import dataclass

import numpy as np

from softcanopy.algorithms.microclusters import build_microclusters, choose_microcluster_count
from softcanopy.algorithms.split_merge import refine_by_split_merge
from softcanopy.algorithms.ward import WardTree
from softcanopy.algorithms.weighted_points import WeightedPoints
from softcanopy.core.arrays import Ints, is_sparse, slice_rows
from softcanopy.core.diagnostics import Choice
from softcanopy.core.formatting import format_count
from softcanopy.preprocessing.sampling import sample_indices
from softcanopy.tuning.decision import Decision
from softcanopy.tuning.separation import ScoredRows, Separation

SCORE_NAME = "separation score"
NO_STRUCTURE = "no cluster structure"  # the start of each such warning
BASELINE = 1.6  # between the separation of a Gaussian's halves and a uniform distribution's
ABOVE_GAUSSIAN = 1.5
ABOVE_UNIFORM = 1.76
SIGNIFICANT_SEPARATION = 1.9
GRID_STEP = 1.4
JUMP_COUNT = 3
QUICK_ROUNDS = 3
NEAR_TIE = 0.2  # in the sum that the score is based on; halving a true cluster costs about 1


@dataclass(frozen=True)
class Candidate:
    """A partition and its separation."""

    labels: Ints
    separation: Separation

    @property
    def score(self) -> float:
        """The clusters' excess separation, combined as z-scores are: more clusters are more
        evidence, but splitting a true cluster costs more than the extra cluster adds."""
        weights, lower_bound = self.separation.weights, self.separation.lower_bound
        return float(weights @ (lower_bound - BASELINE) / np.sqrt(len(weights)))


@dataclass(frozen=True)
class KSearch:
    """The candidates that a search evaluated, by k. It has none if all rows are equal."""

    candidates: dict[int, Candidate]
    best_k: int = 1
    has_structure: bool = False

    @property
    def score(self) -> float:
        return self.candidates[self.best_k].score if self.candidates else -np.inf

    def count_separated_clusters(self) -> int:
        """Count the clusters that need a center each; overlapping ones may share one."""
        if not self.has_structure:
            return 1
        measured = self.candidates[self.best_k].separation.measured
        return min(self.best_k, 1 + int(np.sum(measured > SIGNIFICANT_SEPARATION)))


def get_max_cluster_count(row_count: int) -> int:
    return max(2, min(round(1.5 * row_count**0.5), row_count // 3))


def search_k(
    points: WeightedPoints,
    microclusters: Ints,
    row_count: int,
    k_range: tuple[int, int] | None = None,
    refine: bool = True,
) -> KSearch:
    """Score cuts of the Ward tree of `microclusters` on the last `row_count` points, the sample.

    `k_range` is inclusive. Without `refine`, only a coarse grid of k is evaluated.
    """
    rows = slice_rows(points.points, len(points) - row_count, len(points))
    scored = ScoredRows.from_points(WeightedPoints(rows, points.weights[-row_count:]))
    tree = WardTree.from_points(points.aggregate_groups(microclusters))
    min_k, max_k = k_range or (2, get_max_cluster_count(len(scored.data)))
    if (max_k := min(max_k, tree.distinct_groups)) < 2:
        return KSearch({})
    min_k = min(max(min_k, 2), max_k)

    def evaluate_partition(labels: Ints) -> Candidate:
        return Candidate(labels, scored.compute_separation(labels[-row_count:]))

    def evaluate_cuts(counts: set[int]) -> dict[int, Candidate]:
        cuts = {k: tree.cut_tree(k)[microclusters] for k in counts}
        return {
            k: evaluate_partition(points.run_lloyd(cut, QUICK_ROUNDS)) for k, cut in cuts.items()
        }

    candidates = evaluate_cuts(_list_initial_candidates(tree, min_k, max_k))
    # A rough partition locates the peak; only a refined one distinguishes it from k - 1 and k + 1.
    refined: set[int] = set()
    while best_k := _select_best_k(candidates):
        neighbors = {*range(max(best_k - 1, min_k), min(best_k + 1, max_k) + 1)} - refined
        if not (refine and neighbors):
            break
        if midpoints := _find_midpoints(best_k, sorted(candidates)) - {*candidates}:
            candidates |= evaluate_cuts(midpoints)
            continue
        for k in neighbors:
            labels = points.run_lloyd(candidates[k].labels)
            candidates[k] = evaluate_partition(refine_by_split_merge(points, labels))
        refined |= neighbors
    return KSearch(candidates, best_k, has_structure(candidates[best_k].separation, scored.data))


def search_subsample(
    points: WeightedPoints, row_count: int, max_k: int | None, seed: int, refine: bool = False
) -> KSearch:
    """Run `search_k` on at most `row_count` of the points."""
    points = points.select_rows(np.sort(sample_indices(len(points), row_count, seed)))
    max_k = min(max_k or get_max_cluster_count(len(points)), max(len(points) // 3, 2))
    count = min(choose_microcluster_count(max_k), 3 * max_k + 10)
    microclusters = build_microclusters(points, count, np.zeros(0, dtype=np.int64), seed)
    return search_k(points, microclusters, len(points), (2, max_k), refine)


def choose_k(search: KSearch, far_group_count: int, may_be_one: bool) -> Decision[int]:
    """Return the number of clusters apart from the far groups, which the explanations include.

    With `may_be_one`, rows without structure form one cluster rather than the fewest searched.
    """
    extra = far_group_count
    suffix = f", including {format_count(extra, 'compact far group')}" if extra else ""
    if not search.candidates or (may_be_one and not search.has_structure):
        reason = "the other rows form one cluster" if extra else "the rows are all alike"
        warnings = [] if extra else [f"{NO_STRUCTURE}: {reason}, so k = 1 was used"]
        reason = f"{format_count(extra, 'compact far group')}, and {reason}" if extra else reason
        return Decision(1, [Choice("k", 1 + extra, reason, "k")], warnings)
    scores = [(k + extra, search.candidates[k].score) for k in sorted(search.candidates)]
    k, bounds, warnings = search.best_k, f"from {scores[0][0]} to {scores[-1][0]}", []
    top_k = max(scores, key=lambda entry: entry[1])[0]
    if not search.has_structure:
        k, reason = min(search.candidates), "no k gives separated clusters, so the fewest are used"
        warnings.append(
            f"{NO_STRUCTURE}: for no k {bounds} are the clusters more separated than "
            f"slices of one cluster; k = {k} was used all the same, and `k=` sets another"
        )
    elif top_k == k + extra:
        reason = f"the highest separation score of {len(scores)} candidates {bounds}{suffix}"
    else:
        reason = f"its score nearly ties with that of {top_k}, and the larger k wins ties{suffix}"
    return Decision(k, [Choice("k", k + extra, reason, "k")], warnings, scores)


def has_structure(separation: Separation, sample: WeightedPoints) -> bool:
    """Whether a partition is more separated than slices of one cluster are.

    Overlapping clusters and a uniform distribution are equally separated, so the distribution
    of the columns decides between those.
    """
    lower_bound = separation.compute_mean(separation.lower_bound)
    if lower_bound > SIGNIFICANT_SEPARATION:
        return True
    measured = separation.compute_mean(separation.measured)
    return measured > ABOVE_UNIFORM and lower_bound > ABOVE_GAUSSIAN and not _is_uniform(sample)


def _list_initial_candidates(tree: WardTree, min_k: int, max_k: int) -> set[int]:
    """Return a geometric grid, and the k at which the cost of one more merge jumps most."""
    grid = np.geomspace(min_k, max_k, int(np.log(max_k / min_k) / np.log(GRID_STEP)) + 2)
    costs = np.append(tree.costs[::-1], 0)[min_k - 2 : max_k]
    jumps = min_k + np.argsort(costs[1:] / costs[:-1], kind="stable")[:JUMP_COUNT]
    return {*grid.round().astype(int).tolist(), *jumps.tolist()}


def _find_midpoints(best_k: int, counts: list[int]) -> set[int]:
    index = counts.index(best_k)
    return {(best_k + k) // 2 for k in counts[max(index - 1, 0) : index + 2]}


def _select_best_k(candidates: dict[int, Candidate]) -> int:
    """Return the k of the highest score, and on a near tie the larger k: merging two overlapping
    clusters barely changes the score, whereas halving a true one lowers it clearly."""
    best_k = max(sorted(candidates), key=lambda k: candidates[k].score)
    min_score = candidates[best_k].score - NEAR_TIE / best_k**0.5
    while best_k + 1 in candidates and candidates[best_k + 1].score > min_score:
        best_k += 1
    return best_k


def _is_uniform(sample: WeightedPoints) -> bool:
    """Whether every column passes Kolmogorov's test of uniformity, at 1% for all together."""
    if is_sparse(sample.points):
        return False
    row_count, column_count = sample.points.shape
    values = np.sort(sample.points, axis=0)
    expected = np.linspace(values[0], values[-1], row_count)
    limit = np.sqrt(np.log(2 * column_count / 0.01) / (2 * row_count))
    return bool((np.abs(values - expected) <= limit * (values[-1] - values[0])).all())
