"""What the objectives of the non-spherical shapes have in common."""

import math
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from softcanopy.algorithms.objectives.base import (
    Memberships,
    MergeableStatistics,
    Objective,
    TileKernel,
)
from softcanopy.core.arrays import Bools, Floats, Ints


@dataclass
class CostMemberships(Memberships):
    row_costs: Floats  # each row's term of the objective


@dataclass(frozen=True, kw_only=True)
class ShapedObjective[Kernel: TileKernel, Statistics: MergeableStatistics](
    Objective[Kernel, Statistics]
):
    """An objective whose parameters do not depend on `fuzziness`, which only sets the memberships.

    Attributes
    ----------
    fuzziness : float
        The exponent m, above 1.
    noise_distance : float
        A row that is farther than this from its best cluster has no weight.
    """

    shape: ClassVar[str]
    relative_delta: ClassVar[float]  # the default convergence delta, as a fraction of the spread

    fuzziness: float
    noise_distance: float = math.inf

    def compute_center_weights(
        self, memberships: CostMemberships, row_weights: Floats | None
    ) -> tuple[Floats, Floats, float]:
        """Return what `FuzzyCMeans.compute_center_weights` does, with u in place of `u ** m`."""
        weights = np.ones(len(memberships.totals)) if row_weights is None else row_weights
        if memberships.invalid_mask is not None:
            weights = weights * ~memberships.invalid_mask
        objective = float(weights @ memberships.row_costs)
        weights = weights * (np.sqrt(memberships.nearest_squared) <= self.noise_distance)
        return memberships.unnormalized_memberships, weights / memberships.totals, objective

    def aggregate_clusters(
        self, parameters: Floats, weights: Floats, converged_mask: Bools
    ) -> tuple[Floats, Floats, Bools]:
        """Return each cluster's center, weight and convergence from those of the parameter rows."""
        return self.get_centers(parameters), weights, converged_mask

    def reorder_clusters(self, parameters: Floats, order: Ints) -> tuple[Self, Floats]:
        """Return the objective and parameters in which cluster `order[i]` has the number i."""
        return self, parameters[order]
