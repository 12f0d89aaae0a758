"""The first checkpoint of a fuzzy fit, from canopies or from given centers."""

from dataclasses import dataclass, replace

import numpy as np

from softcanopy.algorithms.convergence import ConvergenceRule
from softcanopy.algorithms.objectives.fuzzy_cmeans import FuzzyCMeans
from softcanopy.algorithms.objectives.mahout import build_fuzzy_objective
from softcanopy.algorithms.solver import SolverState
from softcanopy.core.arrays import Points, is_sparse, to_csr, to_dense
from softcanopy.core.diagnostics import Diagnostics
from softcanopy.core.limits import MIN_LARGE_K
from softcanopy.core.settings import FuzzySettings, KRange, check_center_size, check_k
from softcanopy.errors import InputError
from softcanopy.pipeline import shapes
from softcanopy.pipeline.prepare import FitContext
from softcanopy.tuning.sparse_centers import (
    CANDIDATE_FUZZINESS,
    can_keep_centers_sparse,
    choose_sparse_objective,
)
from softcanopy.tuning.start import Start, build_given_start, choose_start
lazy from softcanopy.tuning.large_k.start import choose_large_start


@dataclass(frozen=True)
class Checkpoint:
    """A fit between two passes, with the choices that were made before the first."""

    state: SolverState
    objective: FuzzyCMeans | shapes.AnyShapedObjective
    notes: Diagnostics
    sort_by_size: bool = False  # whether the final clusters are numbered by decreasing size
    convergence: ConvergenceRule | None = None  # replaces the default rule for a large k


def start_from_canopies(
    context: FitContext, settings: FuzzySettings, k: int | KRange | None
) -> Checkpoint:
    """Choose the initial centers, and k too if it is None or an inclusive range."""
    check_k(k)
    check_center_size(k, _count_used_columns(context))
    shapes.check_shape(context, settings, min(k) if isinstance(k, tuple) else k or 1)
    is_sparse_fit = settings.accelerate and can_keep_centers_sparse(context.sample, k)
    if k and not isinstance(k, tuple) and k >= MIN_LARGE_K and not is_sparse_fit:
        large = context.record_decision(
            choose_large_start(context.sample, settings, k, context.run_scan)
        )
        state = SolverState.from_centers(large.centers)
        return Checkpoint(state, large.objective, context.diagnostics, True, large.convergence)
    # The search for m would need dense centers; a sparse fit has its own.
    start_settings = replace(settings, fuzziness=settings.fuzziness or CANDIDATE_FUZZINESS[0])
    start = context.record_decision(
        choose_start(
            context.sample,
            start_settings if is_sparse_fit else shapes.get_sphere_settings(settings),
            k,
            context.run_scan,
        )
    )
    if shaped := shapes.start_shaped_fit(context, settings, start, k):
        return Checkpoint(*shaped, context.diagnostics, sort_by_size=True)
    checkpoint = _build_checkpoint(context, settings, start)
    if is_sparse_fit:
        checkpoint = use_sparse_centers(context, checkpoint, settings.fuzziness)
    return replace(
        checkpoint, state=replace(checkpoint.state, is_from_sample=True), sort_by_size=True
    )


def start_from_centers(
    context: FitContext, settings: FuzzySettings, centers: Points, standardized: bool = False
) -> Checkpoint:
    """Start from `centers`, which are in the input's columns and units.

    `standardized` is True for centers that a fit with `scale="rows"` produced.
    """
    check_k(centers.shape[0])
    if context.space.scaling.method == "rows" and not standardized:
        centers = context.space.transform(centers)
    if context.space.sparse:
        context.include_columns(to_csr(centers).indices)
    check_center_size(centers.shape[0], _count_used_columns(context))
    centers = to_dense(context.space.transform_centers(centers))
    start = context.record_decision(build_given_start(context.sample, settings, centers))
    if shaped := shapes.start_shaped_fit(context, settings, start, len(centers), given=True):
        return Checkpoint(*shaped, context.diagnostics)
    return _build_checkpoint(context, settings, start)


def use_sparse_centers(
    context: FitContext, start: Checkpoint, fuzziness: float | None
) -> Checkpoint:
    """Return `start` with sparse centers, unless a given `fuzziness` needs dense ones."""
    centers, noise_distance = to_csr(start.state.centers), start.objective.noise_distance
    decision = choose_sparse_objective(context.sample, centers, fuzziness, noise_distance)
    if (objective := context.record_decision(decision)) is None:
        return start
    return replace(start, state=SolverState.from_centers(centers), objective=objective)


def validate_centers(centers: Points, feature_count: int | None, source: str) -> Points:
    """Check given centers against the input; `feature_count` is None for sparse input."""
    if feature_count is not None and centers.shape[1] != feature_count:
        raise InputError(
            f"the centers in {source} have {centers.shape[1]} columns and the points have "
            f"{feature_count}; give one center per row, with the same features"
        )
    if not is_sparse(centers) and np.isnan(centers).any():
        raise InputError(f"a center in {source} has a missing value; give a number in every column")
    return to_csr(centers) if feature_count is None else to_dense(centers)


def _count_used_columns(context: FitContext) -> int:
    """A sparse feature space can also keep a few columns that never occur."""
    statistics = context.profile.statistics
    unused_mask = (statistics.minimum == 0) & (statistics.maximum == 0) & context.space.sparse
    return len(context.mean) - int(np.count_nonzero(unused_mask))


def _build_checkpoint(context: FitContext, settings: FuzzySettings, start: Start) -> Checkpoint:
    objective = build_fuzzy_objective(start.fuzziness, settings.mahout, start.noise_distance)
    state = SolverState.from_centers(np.ascontiguousarray(start.centers))
    return Checkpoint(state, objective, context.diagnostics)
