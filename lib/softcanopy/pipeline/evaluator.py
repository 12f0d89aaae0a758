"""The end of a fuzzy fit: number the clusters, and run the pass that evaluates them."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple, cast

import numpy as np

from softcanopy.algorithms.objectives.crisp_rows import CrispFuzzyCMeans
from softcanopy.algorithms.objectives.fuzzy_cmeans import FuzzyCMeans
from softcanopy.algorithms.scans import configure_tile_arithmetic
from softcanopy.algorithms.solver import FixedPointSolver, SolverState
from softcanopy.core.arrays import (
    Floats,
    Ints,
    divide_safely,
    is_sparse,
    multiply_matrices,
    to_dense,
)
from softcanopy.core.blocks import Block
from softcanopy.core.dataset import check_row_count
from softcanopy.core.settings import FuzzySettings
from softcanopy.errors import InputError
from softcanopy.models.scoring import Scorer
from softcanopy.pipeline import shapes
from softcanopy.pipeline.evaluate import EvaluationRunner, EvaluationScan, EvaluationStatistics
from softcanopy.pipeline.fuzzy_start import Checkpoint
from softcanopy.pipeline.model_fields import estimate_sample_outlier_distance, select_scored_sample
from softcanopy.pipeline.prepare import FitContext
lazy from softcanopy.algorithms.large_k.objective import PrunedFuzzyCMeans
lazy from softcanopy.pipeline.crisp_evaluation import CrispEvaluationScan
lazy from softcanopy.pipeline.pruned_evaluation import evaluate_with_pruning


class Evaluation(NamedTuple):
    """A fit's last checkpoint, with its clusters in their final order, and their statistics."""

    final: Checkpoint
    scan: EvaluationScan
    statistics: EvaluationStatistics


@dataclass(frozen=True)
class Evaluator:
    """Evaluates the checkpoints of `solver` by `run_evaluation`.

    Unless `needs_float64`, that pass has the iteration's precision.
    """

    context: FitContext
    settings: FuzzySettings
    solver: FixedPointSolver
    run_evaluation: EvaluationRunner
    needs_float64: bool

    @property
    def can_confirm_convergence(self) -> bool:
        """Whether an evaluation sums all that the update rule needs, and may replace a pass."""
        is_small = self.context.profile.sample_is_complete
        has_mean_update: bool = self.solver.objective.has_mean_update
        return has_mean_update and self.settings.accelerate and not is_small

    def confirm_convergence(self, checkpoint: Checkpoint) -> Evaluation | None:
        """Evaluate `checkpoint` as its next pass; return None if a center would move too far."""
        (candidate,) = checkpoint.state.candidate_centers
        state = replace(checkpoint.state, parameters=candidate, centers=candidate)
        final = self.finalize_checkpoint(replace(checkpoint, state=state))
        final, scan, statistics = self.evaluate_checkpoint(final, sums_deviations=True)
        state, centers = final.state, to_dense(scan.centers)
        shift, converged_mask = self.solver.convergence.evaluate_step(
            final.objective, state.centers, centers + statistics.mean_deviations
        )
        if not converged_mask.all():
            return None
        entry = (statistics.objective - statistics.noise_excess, float(shift.max()))
        state = replace(state, converged_mask=converged_mask, history=[*state.history, entry])
        return Evaluation(replace(final, state=state), scan, statistics)

    def finalize_checkpoint(self, final: Checkpoint) -> Checkpoint:
        """Return `final` with one center per cluster, in their final order, and no iterates."""
        state, objective = final.state.drop_iterates(), self.solver.objective
        if not self.settings.mahout:
            state = replace(state, previous=state.parameters)
        final = replace(final, state=shapes.aggregate_clusters(final.objective, state))
        if objective.is_pruned:
            return _sort_by_weight(final, objective)
        return self._sort_by_size(final) if final.sort_by_size else final

    def evaluate_checkpoint(self, final: Checkpoint, sums_deviations: bool = False) -> Evaluation:
        """Run the evaluation pass on a result of `finalize_checkpoint`."""
        context, objective = self.context, self.solver.objective
        is_pruned = objective.is_pruned
        if isinstance(objective, CrispFuzzyCMeans):
            objective = objective.adapt_to_weights(final.state.weights)
        if isinstance(final.objective, FuzzyCMeans) and not (self.needs_float64 or is_pruned):
            final = replace(final, objective=objective)
        scorer = self._build_scorer(final)
        if (outlier_distance := final.objective.noise_distance) == math.inf:
            outlier_distance = estimate_sample_outlier_distance(context, scorer)
        scan = EvaluationScan(
            replace(scorer, outlier_distance=outlier_distance),
            context.space.project_centers(final.state.centers),
            replace(context.schema, files=()),
            final.state.previous if self.settings.mahout else None,
            getattr(objective, "dtype", "float64"),
            sums_deviations,
        )
        if isinstance(objective, CrispFuzzyCMeans):
            scan = CrispEvaluationScan(**vars(scan))
        if is_pruned:
            statistics = evaluate_with_pruning(
                context, scan, self.run_evaluation, self.needs_float64
            )
        else:
            statistics = self.run_evaluation(scan)
        check_row_count(statistics.row_count, context.dataset)
        if not statistics.row_weight:
            raise InputError("every row is a zero vector, and cosine distance needs a direction")
        return Evaluation(final, scan, statistics)

    def _build_scorer(self, final: Checkpoint) -> Scorer:
        space, parameters = self.context.space, final.state.parameters
        if isinstance(final.objective, FuzzyCMeans) and space.scaling.method != "none":
            # Rounded as the stored centers are, so that `assign` reproduces the rows exactly.
            rounded = space.transform_centers(space.inverse_transform(parameters))
            parameters = rounded if is_sparse(parameters) else to_dense(rounded)
        return Scorer(space, final.objective, parameters, len(final.state.weights))

    def _sort_by_size(self, final: Checkpoint) -> Checkpoint:
        """Renumber the clusters by decreasing size, before the pass that writes the rows.

        Unless the sample holds every row, a size is estimated as the cluster's weight in the last
        pass times its ratio of size to weight in the sample.
        """
        state, scorer = final.state, self._build_scorer(final)
        sample = select_scored_sample(self.context, scorer.cluster_count)
        if isinstance(final.objective, FuzzyCMeans):
            scorer = replace(scorer, rule=self.solver.objective)
        sizes, weights = _measure_clusters(scorer, sample)
        if sample.row_count < self.context.dataset.row_count:
            sizes = state.weights * np.where(sizes > 0, divide_safely(sizes, weights), 1)
        order = np.argsort(-sizes, kind="stable")
        if isinstance(final.objective, FuzzyCMeans):
            return replace(final, state=_reorder_state(state, order))
        objective, parameters = final.objective.reorder_clusters(state.parameters, order)
        return replace(final, objective=objective, state=_reorder_state(state, order, parameters))


def _measure_clusters(scorer: Scorer, block: Block) -> tuple[Floats, Floats]:
    """Return each cluster's row count and weight among the rows of `block`."""
    rule, count = cast(FuzzyCMeans, scorer.rule), scorer.cluster_count
    sizes, weights = np.zeros((2, count))
    with configure_tile_arithmetic():
        for tile in scorer.iter_tiles(block):
            memberships = rule.compute_memberships(scorer.kernel, tile)
            sizes += np.bincount(memberships.find_best_clusters()[0] + 1, minlength=count + 1)[1:]
            weights += multiply_matrices(
                *rule.compute_center_weights(memberships, tile.weights)[:2]
            )
    return sizes, weights


def _sort_by_weight(final: Checkpoint, objective: PrunedFuzzyCMeans) -> Checkpoint:
    """As `_sort_by_size`, for memberships so nearly hard that a weight stands for a size."""
    order = np.argsort(-final.state.weights, kind="stable")
    objective = replace(objective, canopies=objective.canopies.reorder_centers(order))
    return replace(final, state=_reorder_state(final.state, order), objective=objective)


def _reorder_state(
    state: SolverState, order: Ints, parameters: Floats | None = None
) -> SolverState:
    """Permute the clusters. `parameters`, already permuted, default to the centers."""
    centers = state.centers[order]
    parameters = centers if parameters is None else parameters
    return replace(
        state,
        parameters=parameters,
        centers=centers,
        previous=parameters if state.previous is state.parameters else state.previous[order],
        weights=state.weights[order],
        converged_mask=state.converged_mask[order],
    )
