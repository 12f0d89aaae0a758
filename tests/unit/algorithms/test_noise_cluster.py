import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from helpers import reference
from helpers.points import make_blobs
from softcanopy import fuzzy_kmeans
from softcanopy.algorithms.objectives.fuzzy_cmeans import FuzzyCMeans
from softcanopy.algorithms.scans import FuzzyScan
from softcanopy.core.blocks import Block
from softcanopy.distances.measures import EUCLIDEAN, get_measure
from softcanopy.preprocessing.feature_space import FeatureSpace

POINTS, CENTERS = make_blobs(300, 3, 4)
OUTLIERS = np.array([[1e4, 0, 0], [0, -1e9, 1e9]])
ALL_POINTS = np.vstack([POINTS, OUTLIERS])


def compute_statistics(points, objective, measure=EUCLIDEAN):
    scan = FuzzyScan(FeatureSpace(measure), [CENTERS], objective)
    return scan.summarize([Block(points)])[0]


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("name", ["euclidean", "squared-euclidean", "manhattan"])
def test_outliers_do_not_affect_the_centers(name, dtype):
    statistics = compute_statistics(ALL_POINTS, FuzzyCMeans(2, 1000, dtype), get_measure(name))
    expected = reference.update_centers(POINTS, CENTERS, 2, reference.DISTANCES[name])
    assert_allclose(statistics.compute_centers(CENTERS), expected, rtol=1e-9)


def test_noise_distance_does_not_change_data_without_outliers():
    actual = compute_statistics(POINTS, FuzzyCMeans(2, 1000))
    expected = compute_statistics(POINTS, FuzzyCMeans(2))
    assert_array_equal(actual.total, expected.total)
    assert actual.objective == expected.objective


def test_solver_objective_counts_an_outlier_at_the_noise_distance():
    objective = FuzzyCMeans(2, 1000)
    best = reference.compute_memberships(OUTLIERS, CENTERS, 2).max(axis=1)
    expected = compute_statistics(POINTS, objective).objective + best.sum() * 1000**2
    assert compute_statistics(ALL_POINTS, objective).objective == pytest.approx(expected)


def test_reported_objective_includes_outliers():
    objective = FuzzyCMeans(2, 1000)
    kernel = objective.build_kernel(CENTERS, FeatureSpace(EUCLIDEAN))
    memberships = objective.compute_memberships(kernel, Block(ALL_POINTS))
    _, _, actual = objective.compute_center_weights(memberships, None)
    assert np.flatnonzero(memberships.outlier_mask).tolist() == [300, 301]
    assert actual == pytest.approx(compute_statistics(ALL_POINTS, FuzzyCMeans(2)).objective)


def test_missing_value_contributes_the_distance_to_its_bounds():
    bounds = np.array([[-np.inf, 10], [np.inf, 20]])
    centers = np.array([[0.0, 15], [0, 24], [3, 6], [0, 20 + 1e-5]])
    distances = FeatureSpace(EUCLIDEAN, missing_bounds=bounds).build_distances(centers + [1e4, 0])
    actual = distances.compute_distances(np.array([[1e4, np.nan], [np.nan, 15]]))
    assert_allclose(actual, [[0, 4, 5, 1e-5], [0, 9, 9, 5 + 1e-5]])


@pytest.mark.parametrize("seed", range(4))
def test_warm_start_does_not_move_a_center_off_a_rare_cluster(seed):
    random = np.random.default_rng(seed)
    centers = np.array([[0.0, 0], [10, 0], [0, 10], [60, 60]])
    labels = np.repeat(range(4), [70_000, 70_000, 70_000, 12])
    points = centers[labels] + random.normal(size=(len(labels), 2))
    model = fuzzy_kmeans(points, centers + 1, m=1.25, seed=seed)
    assert model.sizes[3] == 12
