"""The choice of m for a large k, and of the canopies that prune the iteration.

Both come from probe rows, whose distances to all centers are computed.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from softcanopy.algorithms.large_k.objective import MIN_RELATIVE_MEMBERSHIP, CenterCanopies
from softcanopy.algorithms.objectives.fuzzy_cmeans import FuzzyCMeans, compute_max_distance_ratio
from softcanopy.algorithms.scans import configure_tile_arithmetic
from softcanopy.algorithms.weighted_points import WeightedPoints, normalize_rows
from softcanopy.core.arrays import Floats, Ints, to_dense
from softcanopy.core.blocks import Block
from softcanopy.core.diagnostics import Choice
from softcanopy.core.labels import split_indices
from softcanopy.core.parallel import map_in_order
from softcanopy.distances.center_index import CenterIndex, Section, group_centers
from softcanopy.distances.nearest import find_exact_nearest
from softcanopy.distances.pairwise import PairwiseDistances
from softcanopy.preprocessing.feature_space import FeatureSpace
from softcanopy.tuning.decision import Decision
from softcanopy.tuning.outliers import estimate_outlier_distance

MAX_POWER = 512  # m is 1 + 1/p, where p is a power of 2 and so needs only squaring
FUZZINESS_PROBES = 256
MIN_BEST_MEMBERSHIP = 0.9  # on average; below it, neighboring centers draw together
LEADING_CENTERS = 8
MAX_TAIL_WEIGHT = 0.002  # a row's mean membership beyond its `LEADING_CENTERS` best centers

MIN_CANOPY_PROBES = 64
# A center joins a canopy if a probe has this membership in it. The cheapest value is used.
CANDIDATE_MEMBERSHIPS = (1e-2, 1e-5, 1e-8)
MAX_DROPPED_WEIGHT = 0.01
MAX_EXCESS_INERTIA = 0.01  # relative to the inertia at the nearest centers
MAX_PAIR_FRACTION = 0.5  # of an exact pass's distances; beyond it pruning saves too little


def choose_low_fuzziness(
    kernel: PairwiseDistances, probes: WeightedPoints, given: float | None
) -> Decision[float]:
    """Return the `given` m, or the highest at which a row belongs to only a few centers."""
    if given:
        return Decision(given)
    rows = probes.select_rows(np.arange(min(len(probes), FUZZINESS_PROBES)))
    with configure_tile_arithmetic():
        powers = FuzzyCMeans(2).compute_memberships(kernel, Block(rows.points)).distance_ratios.T
        powers, power = np.sort(powers, axis=1), 1
        while power < MAX_POWER:
            totals = powers.sum(axis=1)
            best = np.average(1 / totals, weights=rows.weights)
            tails = powers[:, :-LEADING_CENTERS].sum(axis=1) / totals
            tail = np.average(tails, weights=rows.weights)
            if best >= MIN_BEST_MEMBERSHIP and tail <= MAX_TAIL_WEIGHT:
                break
            powers, power = np.square(powers), 2 * power
    reason = f"a higher m spreads a row over too many of the {powers.shape[1]:,} clusters"
    return Decision(1 + 1 / power, [Choice("m", 1 + 1 / power, reason, "m")])


@dataclass(frozen=True)
class CanopyTrial:
    """The centers that one canopy's probes need, and a leave-one-out test on some of the probes.

    Attributes
    ----------
    center_indices : ndarray of shape (candidates,)
    weights, dropped_weights : ndarray of shape (tested,)
        A probe's weight, and its membership of the centers that the other probes do not need.
    canopy_distances, nearest_distances : ndarray of shape (tested,)
        Its distance to the nearest of the remaining centers, and to the nearest of all.
    """

    center_indices: Ints
    weights: Floats
    dropped_weights: Floats
    canopy_distances: Floats
    nearest_distances: Floats


@dataclass(frozen=True)
class Pruning:
    """Canopies, with their cost and their error on the probes."""

    canopies: CenterCanopies
    pair_fraction: float  # of an exact pass's distances
    dropped_weight: float
    trials: list[CanopyTrial]

    @property
    def is_worthwhile(self) -> bool:
        return self.pair_fraction <= MAX_PAIR_FRACTION

    def to_choice(self) -> Choice:
        reason = (
            f"a row meets about {self.pair_fraction:.0%} of the centers in the iteration, which "
            f"drops {self.dropped_weight:.1%} of its membership on a sample; assignments are exact"
        )
        return Choice("pruning", f"{len(self.trials):,} canopies", reason, "accelerate=False")

    def estimate_outlier_distance(self) -> float:
        """Use the widest canopy's cutoff, since a single cluster has too few probes."""
        distances = [trial.nearest_distances for trial in self.trials]
        labels = np.repeat(np.arange(len(distances)), list(map(len, distances)))
        return estimate_outlier_distance(np.concatenate(distances), labels)


def build_pruning(
    space: FeatureSpace, index: CenterIndex, probes: WeightedPoints, fuzziness: float
) -> Pruning:
    """Group the centers of `index`, and extend each group to the canopy that its probes need."""
    centers, k = to_dense(index.distances.centers), index.center_count
    count = min(max(index.group_count, math.isqrt(k)), max(1, len(probes) // MIN_CANOPY_PROBES))
    embedded = centers if space.measure.shift_invariant else to_dense(normalize_rows(centers))
    groups = split_indices(group_centers(embedded, count))
    seeds = np.stack([centers[indices].mean(axis=0) for indices in groups])
    labels, _ = find_exact_nearest(space.build_distances(seeds, "float32"), probes.points)
    max_ratio = compute_max_distance_ratio(fuzziness, MIN_RELATIVE_MEMBERSHIP)
    objective = FuzzyCMeans(fuzziness)

    def run_trials(own_centers: Ints, probe_indices: Ints) -> list[CanopyTrial]:
        if not len(probe_indices):
            return [CanopyTrial(own_centers, *np.zeros((4, 0)))] * len(CANDIDATE_MEMBERSHIPS)
        with configure_tile_arithmetic():
            rows = probes.select_rows(probe_indices)
            section = index.select_section(rows.points, max_ratio)
            return list(_iter_trials(objective, section, own_centers, rows))

    members = zip(groups, split_indices(labels, len(seeds)), strict=True)
    trials = zip(*map_in_order(lambda pair: run_trials(*pair), members), strict=True)
    results = [_evaluate_trials(seeds, list(entries), k) for entries in trials]
    return min(results, key=lambda result: result.pair_fraction)


def _iter_trials(
    objective: FuzzyCMeans, section: Section, own_centers: Ints, probes: WeightedPoints
) -> Iterator[CanopyTrial]:
    """Yield one canopy's trial for each of `CANDIDATE_MEMBERSHIPS`. The last tile is tested."""
    # Each center's two highest memberships decide whether it joins without any one probe.
    highest = np.zeros((len(section.center_indices), 2), dtype=np.float32)
    highest[np.isin(section.center_indices, own_centers)] = np.inf
    for tile in Block(probes.points).split_rows(section.distances.tile_rows):
        memberships = objective.compute_memberships(section.distances, tile, resolve_ties=False)
        matrix = memberships.to_matrix()
        indices = np.flatnonzero(matrix.max(axis=1) >= min(CANDIDATE_MEMBERSHIPS))
        highest[indices] = np.sort(np.hstack([highest[indices], matrix[indices]]))[:, -2:]
    nearest = np.sqrt(memberships.nearest_squared, dtype=float)
    for min_membership in CANDIDATE_MEMBERSHIPS:
        indices = np.flatnonzero(highest[:, 1] >= min_membership)
        candidates = matrix[indices]
        kept_mask = (highest[indices, :1] >= min_membership) | (candidates < min_membership)
        best_ratios = (memberships.distance_ratios[indices] * kept_mask).max(axis=0, initial=0)
        yield CanopyTrial(
            np.union1d(section.center_indices[indices], own_centers),
            probes.weights[-tile.row_count :],
            np.maximum(1 - (candidates * kept_mask).sum(axis=0, dtype=float), 0),
            np.where(best_ratios > 0, nearest / np.sqrt(best_ratios), np.inf),
            nearest,
        )


def _evaluate_trials(seeds: Floats, trials: list[CanopyTrial], k: int) -> Pruning:
    """Set the highest distance limit under which the canopies drop little enough."""
    distances = np.concatenate([trial.canopy_distances for trial in trials])
    order = np.argsort(distances, kind="stable")
    weights = np.concatenate([trial.weights for trial in trials])[order]
    dropped = np.concatenate([trial.dropped_weights for trial in trials])[order]
    dropped = np.append(0, np.cumsum(dropped * weights) / weights.sum())
    # A row that misses a distant nearest center has little weight, but a large effect.
    nearest = np.concatenate([trial.nearest_distances for trial in trials])[order]
    excess = np.cumsum(np.maximum(distances[order] ** 2 - nearest**2, 0) * weights)
    count = min(
        int(np.searchsorted(dropped, MAX_DROPPED_WEIGHT, side="right")) - 1,
        int(np.searchsorted(excess, MAX_EXCESS_INERTIA * (weights @ nearest**2), side="right")),
    )
    # Beyond the farthest probe nothing is known, so such rows meet every center too.
    max_distance = float(distances[order[count - 1]]) if count else 0.0
    sizes = [len(trial.center_indices) for trial in trials]
    mean_size = np.average(sizes, weights=[len(trial.weights) for trial in trials])
    pair_fraction = (len(seeds) + mean_size) / k + 1 - count / len(order)
    canopies = CenterCanopies(seeds, [trial.center_indices for trial in trials], max_distance)
    return Pruning(canopies, float(pair_fraction), float(dropped[count]), trials)
