"""The convergence rule of the solver and of the one-iteration job."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from softcanopy.algorithms.objectives.base import Objective
from softcanopy.core.arrays import Bools, Floats, compute_squared_norms, divide_safely, is_sparse
from softcanopy.core.settings import RELATIVE_DELTA
from softcanopy.distances.measures import EUCLIDEAN, Measure, ProductMeasure


@dataclass(frozen=True)
class ConvergenceRule:
    """A cluster has converged when one update moves it by at most `delta` under `measure`."""

    measure: Measure
    delta: float

    @classmethod
    def from_delta(cls, delta: float | None, measure: Measure, spread: float) -> ConvergenceRule:
        """A `delta` of None selects a Euclidean distance of `RELATIVE_DELTA * spread`."""
        return cls(EUCLIDEAN, RELATIVE_DELTA * spread) if delta is None else cls(measure, delta)

    def compute_relative_delta(self, spread: float) -> float:
        """Return about the Euclidean distance that `delta` stands for, divided by `spread`."""
        is_quadratic = isinstance(self.measure, ProductMeasure) and self.measure != EUCLIDEAN
        distance = np.float64(self.delta**0.5 if is_quadratic else self.delta)
        return float(divide_safely(distance, spread if self.measure.shift_invariant else 1))

    def evaluate_step(
        self, objective: Objective[Any, Any], previous: Floats, current: Floats
    ) -> tuple[Floats, Bools]:
        """Return each cluster's shift from `previous` to `current`, and whether it converged."""
        shift = objective.compute_shift(previous, current, self.measure)
        converged_mask = shift <= self.delta
        return shift, converged_mask | _is_within_rounding(previous, current, ~converged_mask)


def _is_within_rounding(previous: Floats, current: Floats, tested_mask: Bools) -> Bools:
    """Far from the origin, the spacing of float64 values can exceed `delta`."""
    if is_sparse(current):  # sparse centers are near the origin
        return np.zeros(current.shape[0], dtype=bool)
    steps = current - previous
    mask = np.asarray(compute_squared_norms(steps) <= 1e-30 * compute_squared_norms(previous))
    mask &= tested_mask
    for index in np.flatnonzero(mask):  # all rows at once would take four copies of the centers
        mask[index] = (np.abs(steps[index]) <= 2 * np.spacing(np.abs(previous[index]))).all()
    return mask
