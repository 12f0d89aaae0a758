"""The steps of a fit that differ when its clusters are ellipsoids or linked prototypes."""

from dataclasses import replace
from typing import Any

from softcanopy.algorithms.convergence import ConvergenceRule
from softcanopy.algorithms.objectives.fuzzy_cmeans import FuzzyCMeans
from softcanopy.algorithms.objectives.gath_geva import GathGeva
from softcanopy.algorithms.objectives.linked_prototypes import (
    LinkedPrototypes,
    get_prototype_fuzziness,
)
from softcanopy.algorithms.objectives.shaped import ShapedObjective
from softcanopy.algorithms.scans import build_pass
from softcanopy.algorithms.solver import FixedPointSolver, SolverState
from softcanopy.core.arrays import Floats
from softcanopy.core.dataset import Dataset, InMemoryDataset
from softcanopy.core.limits import MAX_SHAPED_CLUSTERS
from softcanopy.core.progress import get_listener
from softcanopy.core.settings import DEFAULT_FUZZINESS, FuzzySettings, KRange
from softcanopy.distances.measures import EUCLIDEAN
from softcanopy.errors import InputError
from softcanopy.models.fuzzy import FuzzyModel
from softcanopy.models.scoring import Scorer
from softcanopy.models.shaped import ConnectedModel, EllipsoidModel
from softcanopy.pipeline.model_fields import estimate_sample_outlier_distance
from softcanopy.pipeline.prepare import FitContext
from softcanopy.tuning.cluster_count import NO_STRUCTURE
from softcanopy.tuning.shapes.search import ShapeSearch
from softcanopy.tuning.shapes.start import ShapedStart, choose_shaped_start
from softcanopy.tuning.start import Start

type AnyShapedObjective = ShapedObjective[Any, Any]


def check_shape(context: FitContext, settings: FuzzySettings, k: int) -> None:
    """Reject a requested shape that the input, the measure or `k` does not allow."""
    if settings.shape in ("auto", "sphere"):
        return
    prefix, suffix = f'`shape="{settings.shape}"` needs', 'or use `shape="sphere"`'
    if context.space.sparse:
        raise InputError(f"{prefix} dense input; reduce the sparse columns first, {suffix}")
    if settings.shape == "ellipsoid" and context.space.measure != EUCLIDEAN:
        raise InputError(f"{prefix} Euclidean distance; omit `measure=`, {suffix}")
    if k > MAX_SHAPED_CLUSTERS:
        raise InputError(f"{prefix} at most {MAX_SHAPED_CLUSTERS} clusters; lower `k=`, {suffix}")


def get_sphere_settings(settings: FuzzySettings) -> FuzzySettings:
    """Return the settings for the spheres; a requested shape needs only a rough start."""
    if settings.shape in ("auto", "sphere"):
        return settings
    return replace(settings, fuzziness=DEFAULT_FUZZINESS, n_init=1, accelerate=False)


def start_shaped_fit(
    context: FitContext,
    settings: FuzzySettings,
    spheres: Start,
    k: int | KRange | None,
    given: bool = False,
) -> tuple[SolverState, AnyShapedObjective] | None:
    """Return the initial state and the objective, or None if the clusters are spheres.

    `k` is what the caller requested, and `given` is whether the caller gave the centers. The
    choices that are recorded in `context` replace those that were made for `spheres`.
    """
    check_shape(context, settings, len(spheres.centers) if given else 1)
    if settings.shape == "sphere" or context.space.sparse:
        return None
    get_listener().start_stage("finding the clusters' shape")
    min_k, max_k = k if isinstance(k, tuple) else (k or 2, k or MAX_SHAPED_CLUSTERS)
    k_range = range(min_k, max_k + 1) if min_k < max_k else None
    search = ShapeSearch(context.sample, spheres, k_range, given)
    decision = choose_shaped_start(search, settings.shape, settings.fuzziness)
    notes, names = context.diagnostics, {choice.name for choice in decision.choices}
    notes.choices = [choice for choice in notes.choices if choice.name not in names]
    if "k" in names:
        notes.k_scores = []
    if (start := context.record_decision(decision)) is None:
        return None
    notes.warnings = [text for text in notes.warnings if not text.startswith(NO_STRUCTURE)]
    start = _estimate_noise_distance(context, settings, start)
    state = SolverState.from_centers(
        start.objective.get_centers(start.parameters), start.parameters
    )
    if not settings.accelerate:
        return state, start.objective
    sample = InMemoryDataset.from_block(context.profile.sample)
    warm = build_shaped_solver(context, settings, start.objective, sample).run(state)
    start = _estimate_noise_distance(context, settings, replace(start, parameters=warm.parameters))
    state = SolverState.from_centers(warm.centers, warm.parameters)
    return replace(state, sample_passes=warm.passes), start.objective


def build_shaped_solver(
    context: FitContext, settings: FuzzySettings, objective: AnyShapedObjective, dataset: Dataset
) -> FixedPointSolver:
    convergence = ConvergenceRule(EUCLIDEAN, objective.relative_delta * context.spread)
    if settings.delta is not None:
        convergence = ConvergenceRule(context.space.measure, settings.delta)
    if isinstance(objective, LinkedPrototypes):
        points, count = context.profile.sample.points, len(objective.prototype_clusters)
        delta = convergence.compute_relative_delta(context.spread)
        update_rule = FuzzyCMeans(get_prototype_fuzziness(points.shape[1])).choose_dtype(
            points, context.dataset.row_count, count, delta, settings.accelerate
        )
        objective = replace(objective, dtype=update_rule.dtype)
    run_pass = build_pass(dataset, context.space, objective)
    accelerate = settings.accelerate and objective.can_extrapolate
    return FixedPointSolver(objective, run_pass, convergence, settings.max_iter, accelerate)


def aggregate_clusters(objective: object, state: SolverState) -> SolverState:
    """Return `state` with one center, weight and convergence flag per cluster."""
    if not isinstance(objective, ShapedObjective):
        return state
    centers, weights, converged_mask = objective.aggregate_clusters(
        state.parameters, state.weights, state.converged_mask
    )
    return replace(state, centers=centers, weights=weights, converged_mask=converged_mask)


def build_shaped_model(
    objective: AnyShapedObjective, parameters: Floats, /, **fields: Any
) -> FuzzyModel:
    """Return the model of the objective's shape; `fields` are those of `FuzzyModel`."""
    # These two indices compare distances between centers with a sum of squared distances.
    fields["validity"] |= {"xie_beni": None, "fukuyama_sugeno": None}
    if isinstance(objective, LinkedPrototypes):
        clusters = objective.prototype_clusters
        return ConnectedModel(**fields, scaled_prototypes=parameters, prototype_clusters=clusters)
    assert isinstance(objective, GathGeva)
    return EllipsoidModel(**fields, parameters=parameters, min_variances=objective.min_variances)


def _estimate_noise_distance(
    context: FitContext, settings: FuzzySettings, start: ShapedStart
) -> ShapedStart:
    if settings.outliers == "none":
        return start
    scorer = Scorer(context.space, start.objective, start.parameters, start.k)
    distance = estimate_sample_outlier_distance(context, scorer)
    return replace(start, objective=replace(start.objective, noise_distance=distance))
