import numpy as np
from numpy.testing import assert_allclose
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from softcanopy.algorithms.linking import (
    NeighborGraph,
    add_spanning_tree,
    build_hierarchy,
    find_spanning_tree,
    refine_partition,
)
from softcanopy.algorithms.weighted_points import WeightedPoints

POINTS = np.random.default_rng(0).normal(size=(300, 3))
NODES = WeightedPoints(POINTS, np.ones(len(POINTS)))


def test_the_graph_has_the_neighbors_of_a_kd_tree():
    targets = NeighborGraph.from_points(NODES).targets.reshape(len(POINTS), -1)
    assert np.array_equal(np.sort(targets), np.sort(KDTree(POINTS).query(POINTS, 11)[1]))


def test_the_spanning_tree_has_scipys_length():
    parents, lengths = find_spanning_tree(NODES)
    assert_allclose(lengths, np.linalg.norm(POINTS - POINTS[parents], axis=1), atol=1e-9)
    assert_allclose(lengths.sum(), minimum_spanning_tree(cdist(POINTS, POINTS)).sum())


def test_separate_components_link_to_the_nearest_one():
    nodes = WeightedPoints(np.array([[0.0], [1], [30], [31]]), np.ones(4))
    labels = build_hierarchy(add_spanning_tree(np.eye(4), nodes))[1]
    assert (labels == labels[0]).tolist() == [True, True, False, False]


def test_refinement_moves_a_boundary_to_the_weakest_edge():
    chain = np.diag([1, 1, 0.01, 1, 1], 1)
    labels = refine_partition(chain + chain.T, np.array([0, 0, 1, 1, 1, 1]))
    assert labels.tolist() == [0, 0, 0, 1, 1, 1]
