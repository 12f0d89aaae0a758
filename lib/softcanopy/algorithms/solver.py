"""The fixed-point iteration of every objective, independent of where a pass runs."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

import numpy as np

from softcanopy.algorithms.anderson import Anderson, quantize_centers
from softcanopy.algorithms.convergence import ConvergenceRule
from softcanopy.algorithms.objectives.base import Objective
from softcanopy.algorithms.scans import Pass
from softcanopy.algorithms.surrogate import SampleSurrogate
from softcanopy.core.arrays import Bools, Floats

WARM_START_SLACK = 5  # times the delta; the sampling error is still larger
REFINEMENT_PASSES = 20
SURROGATE_PASSES = 20
SURROGATE_ERROR = 0.1  # the movement after a surrogate step, relative to that after a plain one
QUANTIZE_AFTER_PASSES = 6
MAX_PREDICTED_MOVEMENT = 0.07  # of the delta; predictions can be ten times too low


@dataclass(frozen=True)
class SolverState:
    """The complete state between two passes, which is what a checkpoint stores."""

    parameters: Floats  # the initial values, then the plain update from the last pass
    centers: Floats  # the centers in `parameters`
    previous: Floats  # the candidate from which `parameters` was computed
    weights: Floats
    converged_mask: Bools
    candidate_centers: list[Floats]  # the next pass continues from the lowest objective
    fallback_centers: Floats | None = None  # the plain update, if the candidate is extrapolated
    max_objective: float = np.inf  # an extrapolated candidate above this value is rejected
    anderson: Anderson = field(default_factory=Anderson)
    history: list[tuple[float, float]] = field(default_factory=list)  # (objective, movement)
    sample_passes: int = 0
    guided: bool = True  # the surrogate extrapolates until it fails once; then Anderson does
    is_from_sample: bool = False  # whether the initial centers were chosen on the sample
    sample_contraction: float = 1.0  # the ratio of consecutive movements in the warm start

    @classmethod
    def from_centers(cls, centers: Any, parameters: Floats | None = None) -> SolverState:
        """Build the initial state; `parameters` defaults to `centers`, which can be sparse."""
        parameters, count = centers if parameters is None else parameters, centers.shape[0]
        converged_mask = np.zeros(count, dtype=bool)
        return cls(parameters, centers, parameters, np.zeros(count), converged_mask, [parameters])

    @property
    def passes(self) -> int:
        return len(self.history)

    @property
    def movement(self) -> float:
        """The largest shift of a cluster in the last plain update."""
        return self.history[-1][1]

    @property
    def predicted_movement(self) -> float:
        """The next pass's movement, from the last two passes and from the warm start."""
        ratios = [self.sample_contraction, *_compute_contractions(self.history[-2:])]
        return self.movement * max(ratios)

    @property
    def converged(self) -> bool:
        return bool(self.converged_mask.all())

    def drop_iterates(self) -> SolverState:
        """Return the state without the arrays that only a further pass would need."""
        return replace(self, anderson=Anderson(), candidate_centers=[], fallback_centers=None)


@dataclass(frozen=True)
class FixedPointSolver[ObjectiveType: Objective[Any, Any] = Any]:
    """Iterates until every cluster satisfies `convergence`, or for `max_iter` passes.

    Attributes
    ----------
    objective : Objective
        Supplies the update rule.
    run_pass : callable
        Maps candidate parameters to the objective's statistics over the data.
    convergence : ConvergenceRule
    max_iter : int
    accelerate : bool
        Extrapolate the parameters. This requires that a plain update never increases the
        objective.
    sample : SampleSurrogate or None
        Enables the warm start and sample-guided extrapolation of fuzzy c-means.
    """

    objective: ObjectiveType
    run_pass: Pass[Any]
    convergence: ConvergenceRule
    max_iter: int
    accelerate: bool = False
    sample: SampleSurrogate | None = None

    def iterate_states(self, state: SolverState) -> Iterator[SolverState]:
        """Yield the state after each further pass."""
        while not self.is_finished(state):
            state = self.run_iteration(state)
            yield state

    def is_finished(self, state: SolverState) -> bool:
        return state.converged or state.passes >= self.max_iter

    def is_convergence_expected(self, state: SolverState) -> bool:
        """Return whether the next pass will very likely only confirm its candidate."""
        max_movement = MAX_PREDICTED_MOVEMENT * self.convergence.delta
        return state.passes > 0 and state.predicted_movement < max_movement

    def run(self, state: SolverState) -> SolverState:
        """Return the final state."""
        for state in self.iterate_states(state):  # noqa: B007, B020
            pass
        return state

    def run_warm_start(self, state: SolverState) -> SolverState:
        """Converge on the sample.

        Unless `state.is_from_sample`, the first full pass evaluates both the initial and the
        warm-started centers, and keeps the lower objective.
        """
        if self.sample is None or not self.sample.can_warm_up(len(state.centers)):
            return state
        run_pass = self.sample.lock_rare_centers(state.centers).run_pass
        sample_solver = replace(self, run_pass=run_pass, sample=None)
        slack = 1 if self.sample.is_whole else WARM_START_SLACK
        warm = sample_solver._with_delta(slack * self.convergence.delta).run(state)
        candidates = [warm.parameters]
        if not (state.is_from_sample or self.sample.is_whole):
            candidates.append(state.parameters)
        if self.sample.is_whole and warm.converged:
            # Passes over so few rows are cheap, and users compare small results digit by digit.
            delta, max_iter = self.convergence.delta, warm.passes + REFINEMENT_PASSES
            refiner = replace(sample_solver._with_delta(delta / 1000), max_iter=max_iter)
            refined = refiner.run(replace(warm, converged_mask=state.converged_mask))
            candidates = [refined.parameters if refined.movement <= delta else warm.previous]
            warm = refined
        # If a single pass moves almost nothing, the memberships are hard.
        is_hard = warm.movement < self.convergence.delta / 100
        return replace(
            state,
            candidate_centers=candidates,
            sample_passes=warm.passes,
            sample_contraction=max(_compute_contractions(warm.history), default=float(not is_hard)),
        )

    def _with_delta(self, delta: float) -> FixedPointSolver:
        return replace(self, convergence=replace(self.convergence, delta=delta))

    def run_iteration(self, state: SolverState) -> SolverState:
        """Return the state after one more pass."""
        results = zip(state.candidate_centers, self.run_pass(state.candidate_centers), strict=True)
        candidate, statistics = min(results, key=lambda result: result[1].objective)
        update = self.objective.update_parameters(candidate, statistics)
        shift, converged_mask = self.convergence.evaluate_step(self.objective, candidate, update)
        updated = replace(
            state,
            parameters=update,
            centers=self.objective.get_centers(update),
            previous=candidate,
            weights=statistics.weight,
            converged_mask=converged_mask,
            candidate_centers=[update],
            fallback_centers=None,
            history=[*state.history, (statistics.objective, float(shift.max()))],
        )
        if not self.accelerate:
            return updated
        if state.fallback_centers is not None and not _is_improvement(state, updated):
            return replace(
                updated,
                converged_mask=np.zeros_like(converged_mask),
                candidate_centers=[state.fallback_centers],
                anderson=state.anderson.restart_history(),
                guided=False,
            )
        updated = replace(updated, anderson=state.anderson.append_iterate(candidate, update))
        # The last allowed pass is plain, because no later pass could undo a bad extrapolation.
        if updated.passes + 1 >= self.max_iter or updated.converged:
            return updated
        if self.is_convergence_expected(updated):
            return updated
        return self._extrapolate_state(updated, statistics)

    def _extrapolate_state(self, state: SolverState, statistics: Any) -> SolverState:
        """Return `state` with an extrapolated candidate; the plain update is the fallback."""
        sample = self.sample
        if not (state.guided and sample and sample.can_guide(len(state.centers))):
            candidate = state.anderson.extrapolate_centers(state.weights)
        else:
            result = replace(
                self._with_delta(max(self.convergence.delta / 5, state.movement / 20)),
                run_pass=sample.build_corrected_pass(state.previous, statistics),
                max_iter=SURROGATE_PASSES,
                sample=None,
            ).run(SolverState.from_centers(state.centers))
            candidate = result.centers
            state = replace(state, sample_passes=state.sample_passes + 1 + result.passes)
            if state.passes == 1:
                state = replace(
                    state, sample_contraction=SURROGATE_ERROR * state.sample_contraction
                )
        if candidate is None:
            return state
        if state.passes >= QUANTIZE_AFTER_PASSES:
            candidate = quantize_centers(candidate, state.movement)
        tolerance = self.objective.estimate_rounding_error(state.previous, statistics)
        return replace(
            state,
            candidate_centers=[candidate],
            fallback_centers=state.parameters,
            max_objective=statistics.objective + tolerance,
        )


def _is_improvement(state: SolverState, updated: SolverState) -> bool:
    """Return whether the extrapolated candidate of `state`, which gave `updated`, is accepted.

    An increase within the rounding error needs the smallest movement so far, so no cycle forms.
    """
    objective, movement = updated.history[-1]
    if objective <= state.history[-1][0]:
        return True
    return objective <= state.max_objective and movement < min(entry[1] for entry in state.history)


def _compute_contractions(history: list[tuple[float, float]]) -> list[float]:
    """Return the ratio of each movement to the one before it."""
    return [after / before if before else 1.0 for (_, before), (_, after) in pairwise(history)]
