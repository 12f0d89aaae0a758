"""Fitting fuzzy k-means: iterate from a checkpoint to convergence, and evaluate the result."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from softcanopy.algorithms.convergence import ConvergenceRule
from softcanopy.algorithms.objectives.crisp_rows import choose_crisp_objective
from softcanopy.algorithms.objectives.fuzzy_cmeans import FuzzyCMeans
from softcanopy.algorithms.scans import build_pass
from softcanopy.algorithms.solver import FixedPointSolver
from softcanopy.algorithms.surrogate import SampleSurrogate
from softcanopy.core.arrays import Floats, divide_safely
from softcanopy.core.dataset import InMemoryDataset
from softcanopy.core.limits import MAX_CENTER_VALUES
from softcanopy.core.parallel import limit_threads
from softcanopy.core.progress import get_listener
from softcanopy.core.settings import FuzzySettings
from softcanopy.distances.measures import EUCLIDEAN
from softcanopy.models.fuzzy import FuzzyModel
from softcanopy.pipeline import shapes
from softcanopy.pipeline.ambiguous_rows import score_candidates
from softcanopy.pipeline.evaluate import EvaluationRunner, EvaluationScan, EvaluationStatistics
from softcanopy.pipeline.evaluator import Evaluation, Evaluator
from softcanopy.pipeline.fuzzy_start import Checkpoint
from softcanopy.pipeline.model_fields import build_common_fields
from softcanopy.pipeline.prepare import FitContext
from softcanopy.pipeline.validity import compute_validity_indices
from softcanopy.preprocessing.sampling import sample_indices
from softcanopy.tuning.cluster_count import NO_STRUCTURE
from softcanopy.tuning.fuzziness import check_merged_centers
from softcanopy.tuning.structure import check_cluster_sizes

CRISP_PROBES_PER_CLUSTER = 50


def fit_fuzzy(
    context: FitContext,
    settings: FuzzySettings,
    start: Checkpoint,
    save_checkpoint: Callable[[Checkpoint], None] = lambda checkpoint: None,
    run_evaluation: EvaluationRunner | None = None,
    needs_float64: bool = True,
) -> FuzzyModel:
    """Iterate from `start`, which is new or was saved by an interrupted fit.

    `run_evaluation` replaces the last pass for a caller that also needs each row's cluster.
    A caller that outputs no memberships sets `needs_float64` to False, which allows that pass
    the iteration's precision.
    """
    # Each thread holds several arrays of the parameters' size.
    with limit_threads(max(1, MAX_CENTER_VALUES // math.prod(start.state.parameters.shape))):
        solver = _build_solver(context, settings, start.objective, start.state.centers)
        if start.objective.is_pruned:  # its start has used a larger sample
            solver = replace(
                solver, convergence=start.convergence or solver.convergence, sample=None
            )
        evaluator = Evaluator(
            context,
            settings,
            solver,
            run_evaluation or partial(context.run_scan, "measuring the clusters"),
            needs_float64 and run_evaluation is not None,
        )
        evaluation = _run_iterations(evaluator, start, save_checkpoint)
        return _build_model(context, settings, solver.convergence.delta, *evaluation)


def _run_iterations(
    evaluator: Evaluator, start: Checkpoint, save_checkpoint: Callable[[Checkpoint], None]
) -> Evaluation:
    """Iterate until the solver finishes, or an evaluation confirms that it has converged."""
    state, solver = start.state, evaluator.solver
    if not state.passes:
        save_checkpoint(start)
        if solver.accelerate:
            get_listener().start_stage("converging on a sample")
            state = solver.run_warm_start(state)
    get_listener().start_stage("fuzzy k-means", evaluator.context.dataset.row_count)
    while not solver.is_finished(state):
        if evaluator.can_confirm_convergence and solver.is_convergence_expected(state):
            if evaluation := evaluator.confirm_convergence(replace(start, state=state)):
                return evaluation
            get_listener().start_stage("fuzzy k-means", evaluator.context.dataset.row_count)
        state = solver.run_iteration(state)
        save_checkpoint(replace(start, state=state))
        get_listener().report_iteration(state.passes, state.movement, solver.convergence.delta)
    final = evaluator.finalize_checkpoint(replace(start, state=state))
    del state  # it holds several arrays of the centers' size
    return evaluator.evaluate_checkpoint(final)


def _build_solver(
    context: FitContext,
    settings: FuzzySettings,
    objective: FuzzyCMeans | shapes.AnyShapedObjective,
    centers: Floats,
) -> FixedPointSolver:
    if not isinstance(objective, FuzzyCMeans):
        return shapes.build_shaped_solver(context, settings, objective, context.dataset)
    space, sample = context.space, InMemoryDataset.from_block(context.profile.sample)
    row_count, spread, k = context.dataset.row_count, context.spread, centers.shape[0]
    convergence = ConvergenceRule.from_delta(settings.delta, space.measure, spread)
    if not settings.mahout:
        delta, points = convergence.compute_relative_delta(spread), context.profile.sample.points
        objective = objective.choose_dtype(points, row_count, k, delta, settings.accelerate)
        if settings.accelerate and not context.profile.sample_is_complete:
            probes = sample_indices(sample.row_count, CRISP_PROBES_PER_CLUSTER * k, 0)
            rows = context.profile.sample.select_rows(probes)
            objective = choose_crisp_objective(objective, space, centers, rows)
    return FixedPointSolver(
        objective,
        build_pass(context.dataset, space, objective),
        convergence,
        settings.max_iter,
        _can_accelerate(context, settings) and objective.can_extrapolate,
        SampleSurrogate(sample, space, objective, row_count),
    )


def _can_accelerate(context: FitContext, settings: FuzzySettings) -> bool:
    """Only under Euclidean distance does the plain update always lower the objective."""
    return settings.accelerate and context.space.measure == EUCLIDEAN


def _build_model(
    context: FitContext,
    settings: FuzzySettings,
    delta: float,
    final: Checkpoint,
    scan: EvaluationScan,
    statistics: EvaluationStatistics,
) -> FuzzyModel:
    state, fuzziness, warnings = final.state, final.objective.fuzziness, list(final.notes.warnings)
    if not state.converged:
        warnings.append(
            f"not converged: after the limit of {state.passes} iterations a center still moved "
            f"{state.movement:.3g}, above the delta of {delta:.3g}; raise `max_iter=`"
        )
    squared_radii = divide_safely(statistics.squared_deviations.sum(axis=1), statistics.weight)
    model_class: Callable[..., FuzzyModel] = FuzzyModel
    if not isinstance(final.objective, FuzzyCMeans):
        model_class = partial(shapes.build_shaped_model, final.objective, state.parameters)
    # On random noise the chosen m merges the centers on purpose.
    elif settings.fuzziness or not any(warning.startswith(NO_STRUCTURE) for warning in warnings):
        warnings += check_merged_centers(
            context.sample, scan.centers, fuzziness, squared_radii, settings.mahout
        )
    warnings += check_cluster_sizes(statistics.sizes)
    unassigned_row_count = statistics.row_count - int(statistics.sizes.sum())
    validity = compute_validity_indices(context.sample, scan, statistics)
    if settings.mahout:
        validity["fukuyama_sugeno"] = None  # it needs sums of u ** m, and Mahout's are of u
    ambiguous_rows = score_candidates(statistics.ambiguous_rows, scan.scorer)
    return model_class(
        **build_common_fields(
            context, scan.centers, statistics.radii, ambiguous_rows, statistics.label_summary
        ),
        counts=np.floor(statistics.weight) if settings.mahout else statistics.weight,
        notes=replace(final.notes, warnings=warnings, unassigned_row_count=unassigned_row_count),
        outliers=settings.outliers,
        outlier_distance=scan.scorer.outlier_distance,
        outlier_count=statistics.outlier_count,
        m=fuzziness,
        passes=state.passes,
        sample_passes=state.sample_passes,
        objective=statistics.objective,
        converged_mask=state.converged_mask,
        delta=delta,
        sizes=statistics.sizes,
        validity=validity,
        history=state.history,
    )
