"""Weighted Ward linkage: repeatedly merge the two groups whose union adds the least inertia."""

from dataclasses import dataclass

import numpy as np

from softcanopy.algorithms.weighted_points import WeightedPoints, compress_labels
from softcanopy.core.arrays import Floats, Ints


@dataclass(frozen=True)
class WardTree:
    """The merges in order of cost. A group is identified by the index of one of its points."""

    kept: Ints
    absorbed: Ints
    costs: Floats  # the inertia that each merge adds

    @classmethod
    def from_points(cls, points: WeightedPoints) -> WardTree:
        """Run the nearest-neighbor chain algorithm, in quadratic time and memory."""
        count, weights = len(points), points.weights.tolist()
        squared = points.compute_squared_distances()
        np.fill_diagonal(squared, np.inf)
        inverse_weights, heights = 1 / points.weights, [0.0] * count
        merges: list[tuple[int, int, float]] = []
        chain = [0]
        while len(merges) < count - 1:
            a = chain[-1]
            costs = inverse_weights + inverse_weights[a]
            np.divide(squared[a], costs, out=costs)
            b = int(costs.argmin())
            if len(chain) < 2 or (b not in chain and costs[b] < costs[chain[-2]]):
                chain.append(b)
                continue
            b = chain[-2]
            chain = chain[:-2] or [a]
            # Rounding must not sort a merge before the merges that formed its groups.
            heights[a] = max(costs.item(b), heights[a], heights[b])
            merges.append((a, b, heights[a]))
            total = weights[a] + weights[b]
            share_a, share_b = weights[a] / total, weights[b] / total
            row = share_a * squared[a] + share_b * squared[b]
            row -= share_a * share_b * squared.item(a, b)
            squared[a] = squared[:, a] = row
            weights[a], inverse_weights[a], squared[:, b] = total, 1 / total, np.inf
        table = np.array(sorted(merges, key=lambda merge: merge[2])).reshape(-1, 3)
        return cls(table[:, 0].astype(int), table[:, 1].astype(int), table[:, 2])

    @property
    def distinct_groups(self) -> int:
        """The maximum number of groups in a cut that keeps equal points together."""
        return 1 + int(np.count_nonzero(self.costs))

    def cut_tree(self, k: int) -> Ints:
        """Return each point's group label in the partition with `k` groups."""
        parents = np.arange(len(self.costs) + 1)
        parents[self.absorbed[: len(parents) - k]] = self.kept[: len(parents) - k]
        for _ in range(len(parents).bit_length()):
            parents = parents[parents]
        return compress_labels(parents)
