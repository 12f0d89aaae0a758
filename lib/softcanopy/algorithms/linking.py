"""Link prototypes into clusters along the nearest-neighbor graph of a sample.

A cluster's conductance is the weight of the edges that leave it, divided by the weight of all its
edges. It is near 0 for a cluster that a density gap surrounds, whatever its shape.
"""

from dataclasses import dataclass

import numpy as np

from softcanopy.algorithms.weighted_points import WeightedPoints, compress_labels
from softcanopy.core.arrays import Floats, Ints, divide_safely
from softcanopy.distances.measures import SQUARED_EUCLIDEAN
from softcanopy.distances.pairwise import PairwiseDistances

NEIGHBOR_COUNT = 10
BANDWIDTH_NEIGHBOR = 5  # the distance to this neighbor is a row's local scale
SPANNING_WEIGHT = 0.01  # of a typical spanning tree edge; an edge of the graph weighs up to 1
TILE_ROWS = 128
MAX_GROUP_SIZE = 12


@dataclass(frozen=True)
class NeighborGraph:
    """Edges from each row to its nearest neighbors, with self-tuning Gaussian weights."""

    sources: Ints
    targets: Ints
    weights: Floats

    @classmethod
    def from_points(cls, sample: WeightedPoints) -> NeighborGraph:
        """Build the graph of distinct dense rows. Row weights do not affect it."""
        count = min(NEIGHBOR_COUNT + 1, len(sample))  # a row is its own nearest neighbor
        neighbors, squared = [], []
        for start in range(0, len(sample), TILE_ROWS):
            distances = PairwiseDistances(SQUARED_EUCLIDEAN, sample.points[start:][:TILE_ROWS])
            matrix = distances.compute_tile(sample.points, sample.norms).distance_matrix
            neighbors.append(_find_smallest_entries(matrix, count))
            squared.append(np.take_along_axis(matrix, neighbors[-1], axis=1).clip(min=0))
        targets, lengths = np.concatenate(neighbors), np.concatenate(squared)
        scales = np.sqrt(np.sort(lengths, axis=1)[:, min(BANDWIDTH_NEIGHBOR, count - 1)])
        weights = np.exp(-divide_safely(lengths, scales[:, None] * scales[targets]))
        sources = np.repeat(np.arange(len(sample)), count)
        return cls(sources, targets.ravel(), weights.ravel() * (sources != targets.ravel()))

    def aggregate_edges(self, labels: Ints) -> Floats:
        """Return the symmetric matrix of the edge weights between the groups in `labels`."""
        count = int(labels.max()) + 1
        pairs = labels[self.sources] * count + labels[self.targets]
        matrix = np.bincount(pairs, self.weights, count * count).reshape(count, count)
        return np.asarray(matrix + matrix.T)


def _find_smallest_entries(matrix: Floats, count: int) -> Ints:
    """Return the columns of each row's `count` smallest entries.

    The minima of groups of columns bound them from above, and a minimum is several times faster
    than a partition of the whole row.
    """
    row_count, width = matrix.shape
    group_size = min(MAX_GROUP_SIZE, width // count)
    minima = matrix[:, : width - width % group_size].reshape(row_count, group_size, -1).min(axis=1)
    bounds = np.partition(minima, count - 1, axis=1)[:, count - 1, None]
    rows, columns = np.divmod(np.flatnonzero(matrix <= bounds), width)
    order = np.lexsort((matrix[rows, columns], rows))
    starts = np.searchsorted(rows, np.arange(row_count))
    return np.asarray(columns[order[starts[:, None] + np.arange(count)]])


def compute_conductances(affinities: Floats, min_cut: float = 0) -> Floats:
    """Return each group's conductance, counting a cut of at least `min_cut`."""
    volumes = affinities.sum(axis=1)
    return divide_safely(np.maximum(volumes - affinities.diagonal(), min_cut), volumes, 1.0)


def aggregate_affinities(affinities: Floats, labels: Ints) -> Floats:
    """Sum the rows and columns of `affinities` by group."""
    indicators = np.eye(labels.max() + 1)[labels]
    return np.asarray(indicators.T @ affinities @ indicators)


def find_spanning_tree(nodes: WeightedPoints) -> tuple[Ints, Floats]:
    """Return each node's parent in the minimum spanning tree and the distance to it (Prim).

    Node 0 is the root and its own parent.
    """
    squared = nodes.compute_squared_distances()
    nearest, parents = squared[0].copy(), np.zeros(len(squared), dtype=np.int64)
    nearest[0] = squared[:, 0] = np.inf
    lengths = np.zeros(len(squared))
    for _ in range(len(squared) - 1):
        node = nearest.argmin()
        lengths[node], nearest[node], squared[:, node] = nearest[node] ** 0.5, np.inf, np.inf
        parents[squared[node] < nearest] = node
        np.minimum(nearest, squared[node], out=nearest)
    return parents, lengths


def add_spanning_tree(affinities: Floats, prototypes: WeightedPoints) -> Floats:
    """Add weak edges along the prototypes' minimum spanning tree, weaker where they are longer.

    They connect the graph, so that of several separate components the nearest are linked first.
    """
    parents, lengths = find_spanning_tree(prototypes)
    tree = np.zeros_like(affinities)
    length_ratios = divide_safely(np.median(lengths), lengths, 1.0).clip(1e-6, 1)
    tree[np.arange(len(tree)), parents] = SPANNING_WEIGHT * length_ratios
    return np.asarray(affinities + tree + tree.T)


def build_hierarchy(affinities: Floats, by_sum: bool = False) -> Ints:
    """Merge groups agglomeratively; row `k - 1` of the result labels the partition into k.

    The pair that merges next has the highest affinity relative to the product of the two
    volumes, or with `by_sum`, the highest sum of the affinity's shares of the two volumes.
    """
    affinities, count = affinities.copy(), len(affinities)
    inverse_volumes = 1 / affinities.sum(axis=1)
    combine = np.add if by_sum else np.multiply
    np.fill_diagonal(affinities, 0)
    scores = affinities * combine.outer(inverse_volumes, inverse_volumes)
    hierarchy = np.tile(np.arange(count), (count, 1))
    upper_bounds = scores.max(axis=1)  # of each row, corrected only when it is the highest
    for level in reversed(range(count - 1)):
        while True:
            kept = int(upper_bounds.argmax())
            removed = int(scores[kept].argmax())
            if not scores[kept, removed] < upper_bounds[kept]:
                break
            upper_bounds[kept] = scores[kept, removed]
        row = affinities[kept] + affinities[removed]
        row[kept] = row[removed] = 0
        inverse_volumes[kept] = 1 / (1 / inverse_volumes[kept] + 1 / inverse_volumes[removed])
        affinities[kept] = affinities[:, kept] = row
        scores[kept] = scores[:, kept] = row * combine(inverse_volumes[kept], inverse_volumes)
        affinities[:, removed] = scores[removed] = scores[:, removed] = 0
        np.maximum(upper_bounds, scores[kept], out=upper_bounds)
        upper_bounds[kept], upper_bounds[removed] = scores[kept].max(), 0
        hierarchy[level] = np.where(hierarchy[level + 1] == removed, kept, hierarchy[level + 1])
    return hierarchy


def refine_partition(affinities: Floats, labels: Ints) -> Ints:
    """Move one node at a time to a neighboring group while the sum of conductances falls."""
    labels = compress_labels(labels)
    nodes, degrees, loops = np.arange(len(labels)), affinities.sum(axis=1), affinities.diagonal()
    for _ in nodes:
        indicators = np.eye(labels.max() + 1)[labels]
        ties = affinities @ indicators
        inner, volumes = np.vecdot(indicators.T, ties.T), degrees @ indicators
        after_joining = (inner + 2 * ties + loops[:, None]) / (volumes + degrees[:, None])
        remaining = inner[labels] - 2 * ties[nodes, labels] + loops
        after_leaving = divide_safely(remaining, volumes[labels] - degrees)
        retention = inner / volumes
        gains = after_joining - retention + (after_leaving - retention[labels])[:, None]
        gains[(ties == 0) | (indicators == 1)] = gains[np.bincount(labels)[labels] == 1] = 0
        node, group = divmod(int(gains.argmax()), len(volumes))
        if gains[node, group] < 1e-9:
            break
        labels[node] = group
    return labels
