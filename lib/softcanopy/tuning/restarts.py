"""Better local minima on the sample: several starts, and a swap search.

The initial centers minimize the k-means inertia. Where clusters overlap, that has many local
minima, and the lowest seldom minimizes the fuzzy objective.
"""

import numpy as np

from softcanopy.algorithms.convergence import ConvergenceRule
from softcanopy.algorithms.microclusters import (
    build_microclusters,
    choose_microcluster_count,
    merge_microclusters,
)
from softcanopy.algorithms.objectives.base import Memberships
from softcanopy.algorithms.objectives.fuzzy_cmeans import FuzzyCMeans
from softcanopy.algorithms.scans import configure_tile_arithmetic
from softcanopy.algorithms.solver import FixedPointSolver, SolverState
from softcanopy.algorithms.surrogate import can_guide
from softcanopy.algorithms.weighted_points import WeightedPoints
from softcanopy.core.arrays import Bools, Floats, to_dense
from softcanopy.core.labels import split_indices
from softcanopy.distances.measures import EUCLIDEAN
from softcanopy.distances.pairwise import PairwiseDistances
from softcanopy.tuning.sample import TuningSample
from softcanopy.tuning.separation import CLEAR_SEPARATION, Separation
from softcanopy.tuning.structure import Structure

MAX_START_COUNT = 6
START_BUDGET = 60_000_000  # multiplications in one pass over the sample, for all starts together
SPARSE_COST = 8  # of a stored value, relative to a dense one
MAX_ATTEMPTS = 6
MAX_PASSES = 30
HORIZON_PASSES = 3  # a swap is abandoned unless this many more passes could make it pay
ROUGH_DELTA = 3e-3  # of the data's spread
MIN_GAIN = 1e-3  # as a fraction of the objective
MIN_CLUSTER_ROWS = 20
MAX_SEPARATION_ROWS = 400  # of each cluster


def choose_start_count(sample: TuningSample, structure: Structure, n_init: int | None) -> int:
    """Return `n_init`, or by default as many starts as are useful and cheap."""
    k, profile = structure.k, sample.profile
    if k < 2 or (structure.min_size < MIN_CLUSTER_ROWS and not profile.sample_is_complete):
        return 1  # a start without the canopies would lose the rare cluster
    if n_init is not None:
        return n_init
    # On a small part of the data, the swap search gains more than restarts for their cost.
    if structure.is_separated or can_guide(profile.sample.row_count, profile.row_count, k):
        return 1
    cost = k * (sample.points.size * (SPARSE_COST if sample.space.sparse else 1) + 8 * len(sample))
    return int(np.clip(START_BUDGET // cost, 1, MAX_START_COUNT))


def draw_centers(sample: TuningSample, k: int, seeds: list[int]) -> list[Floats]:
    """Return `k` k-means centers for each seed that yields as many."""
    points = WeightedPoints.from_measure(sample.points, sample.weights, sample.space.measure)
    count, no_indices, starts = choose_microcluster_count(k), np.zeros(0, dtype=np.int64), []
    for seed in seeds:
        labels = merge_microclusters(
            k, points, build_microclusters(points, count, no_indices, seed)
        )
        starts.append(to_dense(sample.aggregate_groups(labels).points))
    return [centers for centers in starts if len(centers) == k]


def select_best_start(sample: TuningSample, starts: list[Floats], fuzziness: float) -> Floats:
    """Converge roughly from each start, and return the centers of the lowest objective."""
    if len(starts) == 1:
        return starts[0]
    results = (_run_solver(sample, centers, fuzziness) for centers in starts)
    return min(results, key=lambda result: result[1])[0]


def relocate_centers(sample: TuningSample, centers: Floats, fuzziness: float) -> Floats:
    """Move the centers whose removal costs least into the costliest clusters, while the objective
    over the sample decreases. The distance is Euclidean."""
    if sample.space.sparse or len(centers) < 2:
        return centers
    rng = np.random.default_rng(sample.seed)
    points = WeightedPoints.from_measure(sample.points, sample.weights, EUCLIDEAN)
    if not _find_movable_centers(points, _compute_memberships(sample, centers, fuzziness)).any():
        return centers
    best, objective = _run_solver(sample, centers, fuzziness)
    failures = 0
    for _ in range(MAX_ATTEMPTS):
        if not failures:
            memberships = _compute_memberships(sample, best, fuzziness)
            costs, losses = _compute_costs(memberships, sample.weights, fuzziness)
            movable = _find_movable_centers(points, memberships)
            source_clusters = [center for center in np.argsort(losses) if movable[center]]
            costliest = np.argsort(-costs.sum(axis=1))
        if failures >= len(source_clusters):
            break
        source = source_clusters[failures]
        target_clusters = costliest[costliest != source]
        row_costs = costs[target_clusters[failures % len(target_clusters)]]
        candidate = best.copy()
        candidate[source] = sample.points[
            np.argmax(row_costs / rng.exponential(size=len(row_costs)))
        ]
        candidate, new_objective = _run_solver(sample, candidate, fuzziness, objective)
        failures += 1
        if new_objective < objective * (1 - MIN_GAIN):
            best, objective, failures = candidate, new_objective, 0
    return best


def _compute_memberships(sample: TuningSample, centers: Floats, fuzziness: float) -> Memberships:
    with configure_tile_arithmetic():
        return FuzzyCMeans(fuzziness).compute_memberships(
            PairwiseDistances(EUCLIDEAN, centers), sample.to_block()
        )


def _find_movable_centers(points: WeightedPoints, memberships: Memberships) -> Bools:
    """No center is movable if a cluster has under `MIN_CLUSTER_ROWS` rows, as it would drift."""
    labels, _ = memberships.find_best_clusters()
    sizes = np.bincount(labels, minlength=len(memberships.unnormalized_memberships))
    if sizes.min() < MIN_CLUSTER_ROWS:
        return np.zeros(len(sizes), dtype=bool)
    members = split_indices(labels)
    indices = np.concatenate([rows[:: len(rows) // MAX_SEPARATION_ROWS + 1] for rows in members])
    separation = Separation.from_partition(points.select_rows(indices), labels[indices])
    return separation.measured < CLEAR_SEPARATION


def _compute_costs(
    memberships: Memberships, weights: Floats, fuzziness: float
) -> tuple[Floats, Floats]:
    """Each (center, row) term of the objective, and how much it would rise without each center."""
    values, exponent = memberships.to_matrix(), 1 - fuzziness
    row_objectives = weights * memberships.nearest_squared * memberships.totals**exponent
    with configure_tile_arithmetic():
        losses = (np.maximum(1 - values, np.finfo(float).eps) ** exponent - 1) @ row_objectives
    return values * row_objectives, losses


def _run_solver(
    sample: TuningSample, centers: Floats, fuzziness: float, goal: float = np.inf
) -> tuple[Floats, float]:
    """Return the centers and the objective; stop early if that falls too slowly to reach `goal`."""
    measure = sample.space.measure
    objective, run_pass = sample.build_pass(FuzzyCMeans(fuzziness), len(centers))
    convergence = ConvergenceRule(EUCLIDEAN, ROUGH_DELTA * sample.spread)
    solver = FixedPointSolver(objective, run_pass, convergence, MAX_PASSES, measure == EUCLIDEAN)
    for state in solver.iterate_states(SolverState.from_centers(centers)):
        values = [value for value, _ in state.history[-3:]]
        if len(values) == 3 and 0 < HORIZON_PASSES * (values[0] - values[2]) / 2 < values[2] - goal:
            break
    return state.centers, state.history[-1][0]
