"""The update rule of Mahout 0.9's fuzzy k-means."""

import math
from dataclasses import dataclass

from softcanopy.algorithms.objectives.fuzzy_cmeans import FuzzyCMeans, FuzzyMemberships
from softcanopy.core.arrays import Floats


@dataclass(frozen=True)
class MahoutFuzzyKMeans(FuzzyCMeans):
    """Fuzzy c-means memberships, with centers weighted by `u` instead of `u ** m`."""

    def _compute_weight_factors(
        self, memberships: FuzzyMemberships, best: Floats, cost_factors: Floats
    ) -> tuple[Floats, Floats]:
        return memberships.unnormalized_memberships, best


def build_fuzzy_objective(
    fuzziness: float, mahout: bool, noise_distance: float = math.inf
) -> FuzzyCMeans:
    """Return Mahout's objective if `mahout` is set, and otherwise the textbook one."""
    return (MahoutFuzzyKMeans if mahout else FuzzyCMeans)(fuzziness, noise_distance)
