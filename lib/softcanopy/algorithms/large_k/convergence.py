"""A convergence rule for many centers, of which a few always move when one row changes sides."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from softcanopy.algorithms.convergence import ConvergenceRule
from softcanopy.algorithms.objectives.base import Objective
from softcanopy.core.arrays import Bools, Floats


@dataclass(frozen=True)
class MeanShiftRule(ConvergenceRule):
    """Compares the root mean square shift of all centers, under `weights`, with `delta`."""

    weights: Floats

    def evaluate_step(
        self, objective: Objective[Any, Any], previous: Floats, current: Floats
    ) -> tuple[Floats, Bools]:
        shift, converged_mask = super().evaluate_step(objective, previous, current)
        mean_shift = np.sqrt(np.average(np.square(shift), weights=self.weights))
        return np.full_like(shift, mean_shift), converged_mask | (mean_shift <= self.delta)
