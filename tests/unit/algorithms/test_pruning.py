"""Canopy pruning, the grouped start and the nearest-center search, against exact results."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

from softcanopy import InputError, cluster, fuzzy_kmeans
from softcanopy.algorithms.large_k import grouping
from softcanopy.algorithms.large_k.objective import CenterCanopies, PrunedFuzzyCMeans
from softcanopy.algorithms.objectives.fuzzy_cmeans import FuzzyCMeans
from softcanopy.algorithms.scans import FuzzyScan
from softcanopy.algorithms.weighted_points import WeightedPoints
from softcanopy.core.blocks import Block
from softcanopy.distances import center_index
from softcanopy.distances.measures import EUCLIDEAN, get_measure
from softcanopy.distances.nearest import find_exact_nearest
from softcanopy.distances.pairwise import PairwiseDistances
from softcanopy.preprocessing.feature_space import FeatureSpace

K = 300


def make_clusters(row_count=6000, column_count=6, k=K, noise=0.05, seed=0):
    random = np.random.default_rng(seed)
    centers, labels = random.normal(size=(k, column_count)), np.arange(row_count) % k
    return centers[labels] + random.normal(0, noise, (row_count, column_count)), labels, centers


def get_choices(model):
    return {choice.name: choice for choice in model.notes.choices}


def compute_inertia(points, centers):
    return cdist(points, centers, "sqeuclidean").min(axis=1).sum()


@pytest.mark.parametrize("count", [1, 127, 128, 1003, 5000])
@pytest.mark.parametrize("measure", ["euclidean", "cosine", "cityblock"])
def test_nearest_centers_match_scipy(count, measure):
    random = np.random.default_rng(count)
    points, centers = random.normal(size=(300, 5)), random.normal(size=(count, 5))
    distances = PairwiseDistances(get_measure(measure), centers, dtype=np.float32)
    labels, nearest = find_exact_nearest(distances, points)
    expected = cdist(points, centers, measure)
    assert_array_equal(labels, expected.argmin(axis=1))
    assert_allclose(nearest, expected.min(axis=1), atol=1e-4)


def test_nearest_centers_resolve_ties_below_float32_precision():
    centers = np.random.default_rng(0).normal(size=(200, 8))
    centers = np.vstack([centers, centers + 1e-9, centers])
    distances = PairwiseDistances(EUCLIDEAN, centers, dtype=np.float32)
    labels, _ = find_exact_nearest(
        distances, np.vstack([centers[:200] - 0.01, centers[:200] + 0.01])
    )
    assert_array_equal(labels, np.arange(400))


@pytest.mark.parametrize("measure", ["euclidean", "cosine", "manhattan"])
@pytest.mark.parametrize(
    ("center_indices", "max_distance"),
    [([np.arange(40)] * 3, np.inf), ([np.arange(2), np.arange(2, 5), np.arange(5, 9)], 0.0)],
    ids=["every center in every canopy", "every row beyond the limit"],
)
def test_statistics_are_exact_when_no_pair_is_dropped(measure, center_indices, max_distance):
    points, _, centers = make_clusters(500, k=40, noise=0.3)
    random = np.random.default_rng(1)
    points[random.random(points.shape) < 0.1] = points[7] = np.nan
    block, centers = Block(points + 50, random.random(500)), centers + 50
    space = FeatureSpace(get_measure(measure))
    canopies = CenterCanopies(centers[:3], center_indices, max_distance)
    (actual,), (expected,) = (
        FuzzyScan(space, [centers], objective).summarize([block])
        for objective in (PrunedFuzzyCMeans(1.5, canopies=canopies), FuzzyCMeans(1.5))
    )
    assert actual.row_count == 500
    assert actual.objective == pytest.approx(expected.objective)
    assert_allclose(actual.compute_centers(centers), expected.compute_centers(centers))


def test_rows_beyond_the_limit_skip_only_negligible_centers(monkeypatch):
    monkeypatch.setattr(center_index, "GROUP_COST", 0)
    random = np.random.default_rng(0)
    centers, points = random.normal(size=(5000, 2)), random.normal(size=(1000, 2))
    canopies = CenterCanopies(centers[:30], [np.arange(2)] * 30, 0.0)
    pruned, space = PrunedFuzzyCMeans(1.125, canopies=canopies), FeatureSpace(EUCLIDEAN)
    *_, last_tile = pruned.iter_canopy_tiles(pruned.build_kernel(centers, space), Block(points))
    assert len(last_tile.center_indices) < 2500
    (actual,), (expected,) = (
        FuzzyScan(space, [centers], objective).summarize([Block(points)])
        for objective in (pruned, FuzzyCMeans(1.125))
    )
    assert_allclose(actual.weight, expected.weight, atol=1e-4)


def test_a_row_meets_only_the_centers_of_its_canopy():
    centers, points = np.array([[0.0], [1.0], [10.0]]), np.array([[0.25], [9.0]])
    canopies = CenterCanopies(centers[::2], [np.array([0, 1]), np.array([2])], np.inf)
    objective = PrunedFuzzyCMeans(2, canopies=canopies)
    (statistics,) = FuzzyScan(FeatureSpace(EUCLIDEAN), [centers], objective).summarize(
        [Block(points)]
    )
    assert_allclose(statistics.weight, [0.9**2, 0.1**2, 1])


def test_the_start_finds_separated_clusters_across_ward_regions(monkeypatch):
    monkeypatch.setattr(grouping, "WARD_POINTS", 100)
    monkeypatch.setattr(grouping, "MAX_WARD_POINTS", 250)
    scores = []
    for seed in range(3):
        points, expected, _ = make_clusters(seed=seed)
        labels = grouping.partition_points(WeightedPoints(points, np.ones(6000)), K, EUCLIDEAN, 0)
        assert labels.max() + 1 == K
        scores.append(adjusted_rand_score(expected, labels))
    assert np.mean(scores) > 0.97


@pytest.fixture(scope="module")
def continuum():
    """Rows without clusters, more than the ordinary sample holds, and their model."""
    points = np.random.default_rng(0).normal(size=(24_000, 3)).astype(np.float32)
    return points, cluster(points, 600)


def test_the_summary_names_pruning_and_its_option(continuum):
    assert get_choices(continuum[1])["pruning"].flag == "accelerate=False"


def test_assignments_are_exact(continuum):
    points, model = continuum
    expected = cdist(points, model.centers).argmin(axis=1)
    assert_array_equal(model.labels, expected)
    assert_array_equal(model.predict(points), expected)
    assert_array_equal(model.sizes, np.bincount(expected, minlength=model.k))


def test_memberships_are_exact(continuum):
    points, model = continuum
    powers = cdist(points[:200], model.centers) ** (-2 / (model.m - 1))
    assert_allclose(model.memberships(points[:200]), powers / powers.sum(axis=1, keepdims=True))


def test_the_inertia_is_no_worse_than_that_of_kmeans(continuum):
    points, model = continuum
    expected = KMeans(600, init="random", n_init=1, max_iter=25, random_state=0).fit(points)
    assert compute_inertia(points, model.centers) < expected.inertia_


def test_the_pruned_evaluation_is_close_to_the_formulas(continuum):
    points, model = continuum
    squared = cdist(model.centers, points, "sqeuclidean")
    weights = squared ** (-1 / (model.m - 1))
    weights = (weights / weights.sum(axis=0)) ** model.m
    assert model.objective == pytest.approx((weights * squared).sum(), rel=0.01)
    assert np.abs(model.counts - weights.sum(axis=1)).sum() < 0.02 * weights.sum()
    squared_radii = (weights * squared).sum(axis=1) / weights.sum(axis=1)
    assert np.median(np.square(model.radii).sum(axis=1) / squared_radii) == pytest.approx(
        1, abs=0.03
    )


@pytest.mark.parametrize("variant", ["plain", "weights", "missing", "cosine", "offset", "sparse"])
def test_pruned_centers_are_a_fixed_point_of_the_exact_iteration(variant):
    points, expected, _ = make_clusters(column_count=12)
    random, options = np.random.default_rng(1), {"scale": "none", "measure": "euclidean"}
    match variant:
        case "weights":
            options["weights"] = random.integers(0, 5, len(points))
        case "missing":
            points[random.random(points.shape) < 0.03] = np.nan
        case "cosine":
            points, options["measure"] = points * random.uniform(1, 3, (6000, 1)), "cosine"
        case "offset":
            points += 1e7
        case "sparse":
            points = csr_array(points)
    model = cluster(points, K, outliers="none", **options)
    exact = fuzzy_kmeans(points, model.centers, m=model.m, accelerate=False, delta=1, **options)
    assert "pruning" in get_choices(model)
    assert np.median(np.linalg.norm(exact.centers - model.centers, axis=1)) < 1e-3
    assert adjusted_rand_score(expected, model.labels) > 0.97


@pytest.mark.filterwarnings("ignore::softcanopy.ClusteringWarning")
@pytest.mark.parametrize("options", [{"accelerate": False}, {"m": 2}])
def test_no_pruning_when_turned_off_or_when_it_drops_weight(options):
    model = cluster(make_clusters(1500, 20, noise=0.5)[0], K, max_iter=2, **options)
    assert get_choices(model).keys().isdisjoint({"pruning", "delta"})


def test_a_given_delta_applies_to_every_center():
    model = cluster(make_clusters()[0], K, delta=1e-5)
    assert "delta" not in get_choices(model)
    assert model.history[-1][1] <= 1e-5


def test_scattered_outliers_take_no_center_but_a_remote_cluster_does():
    points, _, _ = make_clusters()
    random = np.random.default_rng(1)
    outliers, remote = random.uniform(-1000, 1000, (60, 6)), random.normal(60, 0.05, (20, 6))
    model = cluster(np.vstack([points, outliers, remote]), K + 1, scale="none")
    assert model.outlier_count == pytest.approx(60, abs=10)
    assert np.abs(model.centers).max() == pytest.approx(60, abs=0.2)


@pytest.mark.parametrize("copies", [1, 30])
def test_k_may_equal_the_number_of_distinct_rows(copies):
    distinct = np.random.default_rng(0).normal(size=(K, 4))
    model = cluster(np.tile(distinct, (copies, 1)), K)
    assert_array_equal(model.sizes, np.full(K, copies))


def test_k_above_the_number_of_distinct_rows_is_refused():
    with pytest.raises(InputError, match="only 299 distinct rows"):
        cluster(np.tile(np.random.default_rng(0).normal(size=(K - 1, 4)), (5, 1)), K)
