"""Connected clusters: fuzzy c-means over prototypes, each of which belongs to one cluster."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from softcanopy.algorithms.objectives.fuzzy_cmeans import FuzzyCMeans, SufficientStatistics
from softcanopy.algorithms.objectives.shaped import CostMemberships, ShapedObjective
from softcanopy.algorithms.weighted_points import WeightedPoints
from softcanopy.core.arrays import Bools, Floats, Ints, to_dense
from softcanopy.core.blocks import Block
from softcanopy.distances.pairwise import PairwiseDistances
from softcanopy.preprocessing.feature_space import FeatureSpace


def get_prototype_fuzziness(column_count: int) -> float:
    """Return an m at which neighboring prototypes stay apart in `column_count` columns."""
    return 1 + 1 / (column_count + 2)


@dataclass(frozen=True)
class PrototypeKernel:
    pairwise: PairwiseDistances
    cluster_masks: Bools  # (clusters, prototypes)

    @property
    def tile_rows(self) -> int:
        return self.pairwise.tile_rows

    def compute_distances(self, points: Floats) -> Floats:
        """Return each row's distance to the nearest prototype of each cluster."""
        distances = self.pairwise.compute_distances(points).T
        return np.stack([distances[mask].min(axis=0) for mask in self.cluster_masks], axis=1)


@dataclass(frozen=True, kw_only=True)
class LinkedPrototypes(ShapedObjective[PrototypeKernel, SufficientStatistics]):
    """A row's membership of a cluster is the sum over the cluster's prototypes.

    The parameters are the prototypes, which fuzzy c-means updates at `get_prototype_fuzziness`.
    A row's distance is that to the nearest prototype.

    Attributes
    ----------
    prototype_clusters : ndarray of shape (prototypes,)
        Each prototype's cluster; every cluster has a prototype.
    dtype : {"float64", "float32"}
        As in `FuzzyCMeans`.
    """

    shape = "connected"
    can_extrapolate = False  # prototypes could cross a gap into another cluster
    relative_delta = 1e-2  # prototypes keep drifting inside a cluster, which changes no membership

    prototype_clusters: Ints
    dtype: str = "float64"

    def build_kernel(self, parameters: Floats, space: FeatureSpace) -> PrototypeKernel:
        masks = self.prototype_clusters == np.arange(self.prototype_clusters.max() + 1)[:, None]
        return PrototypeKernel(space.build_distances(parameters, self.dtype), masks)

    def compute_memberships(self, kernel: PrototypeKernel, tile: Block) -> CostMemberships:
        fine = FuzzyCMeans(self.fuzziness).compute_memberships(kernel.pairwise, tile)
        sums = kernel.cluster_masks.astype(float) @ fine.unnormalized_memberships
        sums /= sums.max(axis=0)
        row_costs = fine.nearest_squared * fine.totals ** (1 - self.fuzziness)
        totals = sums.sum(axis=0)
        return CostMemberships(sums, totals, fine.nearest_squared, fine.invalid_mask, row_costs)

    def compute_statistics(self, kernel: PrototypeKernel, tile: Block) -> SufficientStatistics:
        objective = FuzzyCMeans(get_prototype_fuzziness(tile.points.shape[1]), self.noise_distance)
        return objective.compute_statistics(kernel.pairwise, tile)

    def update_parameters(self, parameters: Floats, statistics: SufficientStatistics) -> Floats:
        return statistics.compute_centers(parameters)

    def aggregate_clusters(
        self, parameters: Floats, weights: Floats, converged_mask: Bools
    ) -> tuple[Floats, Floats, Bools]:
        prototypes = WeightedPoints(parameters, np.maximum(weights, np.finfo(float).tiny))
        clusters = prototypes.aggregate_groups(self.prototype_clusters)
        moving_counts = np.bincount(self.prototype_clusters, ~converged_mask)
        return to_dense(clusters.points), clusters.weights, moving_counts == 0

    def reorder_clusters(self, parameters: Floats, order: Ints) -> tuple[Self, Floats]:
        clusters = np.argsort(order)[self.prototype_clusters]
        return replace(self, prototype_clusters=clusters), parameters
