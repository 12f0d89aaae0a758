"""Linked prototypes, and the evidence that they follow density gaps which spheres miss."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from softcanopy.algorithms.linking import (
    NeighborGraph,
    add_spanning_tree,
    aggregate_affinities,
    build_hierarchy,
    compute_conductances,
    refine_partition,
)
from softcanopy.algorithms.microclusters import build_microclusters
from softcanopy.algorithms.split_merge import bisect_cluster
from softcanopy.algorithms.weighted_points import WeightedPoints, compress_labels
from softcanopy.core.arrays import Floats, Ints

PROTOTYPE_COUNT = 300
ROWS_PER_PROTOTYPE = 3
PROTOTYPES_PER_CLUSTER = 4
MAX_CHOSEN_K = 20
MIN_CUT = 0.25  # of one edge: a sample cannot show that a smaller cut is smaller
MAX_CONDUCTANCE = 0.008  # above it, no density gap surrounds the clusters
MIN_CONDUCTANCE_RATIO = 4  # optimizing a cut through uniform density gains a factor of 2 to 3
SMALL_CLUSTER_SHARE = 0.1  # of the mean cluster size
MAX_CLUSTER_SHARE = 0.9  # of the rows; a gap around the remainder marks outliers, not clusters
# The density at the spheres' boundaries relative to that at their centers. Gaussians that are four
# deviations apart have about 0.3. Replacing the spheres' k needs the stronger evidence.
MIN_BOUNDARY_DENSITY = 0.45
MIN_BOUNDARY_DENSITY_FOR_K = 0.6


@dataclass(frozen=True)
class LinkedSample:
    """Distinct dense rows, their neighbor graph, and the prototype that each row belongs to."""

    sample: WeightedPoints
    graph: NeighborGraph
    microclusters: Ints

    @classmethod
    def from_points(cls, sample: WeightedPoints, seeds: Ints, k: int, seed: int) -> LinkedSample:
        """Build enough prototypes for `k` clusters, starting from the rows at `seeds`."""
        count = min(PROTOTYPE_COUNT, len(sample) // ROWS_PER_PROTOTYPE)
        count = max(count, PROTOTYPES_PER_CLUSTER * k)
        labels = build_microclusters(sample, count, seeds[: count // 2], seed)
        return cls(sample, NeighborGraph.from_points(sample), sample.run_lloyd(labels, 2))

    def link_prototypes(self, k: int) -> Ints:
        """Return each prototype's cluster: the partition into `k` with the lower conductance."""
        trees = self._hierarchy, build_hierarchy(self._affinities, by_sum=True)
        partitions = [refine_partition(self._affinities, tree[k - 1]) for tree in trees]
        return min(partitions, key=lambda links: self._compute_conductances(links, 0).sum())

    def can_separate_clusters(self, k: int) -> bool:
        """Return False if the first hierarchy already rules out `k` separate clusters."""
        links = compress_labels(self._hierarchy[k - 1])
        return bool(self._compute_conductances(links, 0).mean() <= 2 * MAX_CONDUCTANCE)

    def choose_cluster_count(self, k_range: range) -> tuple[int, float]:
        """Return the k after which the highest conductance rises most, and that factor."""
        tree = self._hierarchy
        first = min(k_range[0], len(tree))
        last = max(first, min(k_range[-1], MAX_CHOSEN_K, len(tree) - 1))
        partitions = map(compress_labels, tree[first - 1 : last + 1])
        highest = np.array([self._compute_conductances(links).max() for links in partitions])
        factors = np.append(highest[1:] / highest[:-1], 0)
        return first + int(factors.argmax()), float(factors.max())

    def measure_conductance(self, labels: Ints, min_cut: float = 0) -> float:
        """Return the mean conductance of the groups that `labels` assigns the rows to."""
        affinities = self.graph.aggregate_edges(compress_labels(labels))
        floor = min_cut * len(affinities) / affinities.sum()
        return float(max(compute_conductances(affinities).mean(), floor))

    def is_better_partition(self, labels: Ints, sphere_labels: Ints) -> bool:
        """Return whether density gaps separate the groups in `labels` and not the spheres."""
        conductance = self.measure_conductance(labels, MIN_CUT)
        if self.measure_conductance(sphere_labels) < MIN_CONDUCTANCE_RATIO * conductance:
            return False
        sizes, affinities = np.bincount(labels), self.graph.aggregate_edges(labels)
        if sizes.max() > MAX_CLUSTER_SHARE * sizes.sum():
            return False
        if affinities.sum() - affinities.trace() < MIN_CUT * len(sizes):
            return True
        # Some edges are cut. That is cheap in any data if it only cuts off a few rows.
        if sizes.min() < SMALL_CLUSTER_SHARE * sizes.mean() or conductance > MAX_CONDUCTANCE:
            return False
        return self.has_dense_boundaries(sphere_labels, MIN_BOUNDARY_DENSITY)

    def has_dense_boundaries(self, labels: Ints, min_density: float) -> bool:
        """Return whether boundaries between groups cut `min_density` times what bisections would.

        Groups in `labels` that touch no other group do not count.
        """
        labels = compress_labels(labels)
        affinities = self.graph.aggregate_edges(labels)
        cuts, halves = affinities.sum(axis=1) - affinities.diagonal(), 2 * labels
        for group in np.flatnonzero(cuts >= MIN_CUT):
            rows = np.flatnonzero(labels == group)
            halves[rows] += bisect_cluster(self.sample.select_rows(rows))[1]
        center_cut = affinities.trace() - self.graph.aggregate_edges(halves).trace()
        return bool(cuts.sum() >= min_density * center_cut > 0)

    def _compute_conductances(self, links: Ints, min_cut: float = MIN_CUT) -> Floats:
        return compute_conductances(aggregate_affinities(self._affinities, links), min_cut)

    @cached_property
    def _affinities(self) -> Floats:
        prototypes = self.sample.aggregate_groups(self.microclusters)
        return add_spanning_tree(self.graph.aggregate_edges(self.microclusters), prototypes)

    @cached_property
    def _hierarchy(self) -> Ints:
        return build_hierarchy(self._affinities)
