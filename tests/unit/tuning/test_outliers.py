"""Outliers and compact far groups."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import adjusted_rand_score

from helpers import hard_tables
from helpers.datasets import make_lattice_blobs, score_labels
from softcanopy import cluster, fuzzy_kmeans

pytestmark = pytest.mark.filterwarnings("error")


def append_rows(rows, sizes=(300, 300, 300)):
    """Return 2-column blobs followed by `rows`, which are labeled -1."""
    return hard_tables.append_outliers(*make_lattice_blobs(sizes), np.asarray(rows, dtype=float))


def make_far_group(row_count):
    return np.random.default_rng(1).normal(size=(row_count, 2)) + 200


@pytest.mark.parametrize("generate", hard_tables.GENERATORS)
def test_hard_tables_with_a_given_k(generate):
    points, labels = generate(np.random.default_rng(0))
    assert score_labels(cluster(points, labels.max() + 1), points, labels) >= 0.97


@pytest.mark.parametrize("distance", [100, 1e12])
def test_outliers_do_not_move_the_centers(distance):
    points, _ = append_rows([[distance, 0], [0, -distance]])
    model, clean = (cluster(rows, 3, m=2) for rows in (points, points[:-2]))
    assert_allclose(np.sort(model.centers, axis=0), np.sort(clean.centers, axis=0), atol=1e-5)
    assert model.delta == pytest.approx(clean.delta, rel=0.5)
    assert np.flatnonzero(model.detect_outliers(points)).tolist() == [900, 901]


def test_the_objective_includes_the_outliers():
    points, _ = append_rows([[500, 0]])
    model = cluster(points, 3, m=2)
    expected = (model.memberships(points) ** 2 * model.distances(points) ** 2).sum()
    assert model.objective == pytest.approx(expected)


def test_without_outlier_handling_a_far_row_takes_a_center():
    points, _ = append_rows([[5000, 5000]])
    assert cluster(points, 3, outliers="none").sizes.min() == 1


def test_given_centers_can_ignore_outliers():
    points, labels = append_rows([[5000, 5000]])
    means = pd.DataFrame(points[:-1]).groupby(labels[:-1]).mean().to_numpy()
    assert_allclose(fuzzy_kmeans(points, means + 1, outliers="auto").centers, means, atol=0.1)


@pytest.mark.parametrize("measure", ["manhattan", "squared-euclidean", "chebyshev"])
def test_outliers_under_other_measures(measure):
    points, labels = append_rows([[900, 0], [-700, 800]])
    model = cluster(points, 3, measure=measure)
    assert score_labels(model, points, labels) == 1
    assert model.outlier_count == 2


@pytest.mark.parametrize(
    ("row_count", "k", "expected_count"),
    [(20, 4, 1), (20, 3, 0), (20, None, 1), (3, 4, 1), (3, None, 0)],
)
def test_a_compact_far_group_gets_only_a_spare_center(row_count, k, expected_count):
    points, labels = append_rows(make_far_group(row_count))
    model = cluster(points, k)
    assert np.count_nonzero(model.centers[:, 0] > 150) == expected_count
    assert score_labels(model, points, labels) == 1


def test_scattered_rows_get_no_spare_center():
    points, _ = hard_tables.make_background_noise(np.random.default_rng(0))
    assert cluster(points, 7).sizes.min() > 100


def test_a_wide_cluster_is_not_noise():
    points, labels = append_rows(200 + 10 * np.random.default_rng(1).normal(size=(80, 2)))
    model = cluster(points)
    assert adjusted_rand_score(labels, model.predict(points)) == 1
    assert model.outlier_count == 0


def test_a_small_cluster_beside_a_large_one_is_not_noise():
    labels = np.repeat(np.arange(3), [2000, 2000, 40])
    centers = np.outer([-20, 0, 9], np.eye(6)[0])
    points = centers[labels] + np.random.default_rng(0).normal(size=(len(labels), 6))
    assert cluster(points, shape="sphere").sizes.tolist() == [2000, 2000, 40]


def test_a_heavy_row_is_no_outlier():
    points, _ = append_rows([[200, 200]])
    model = cluster(points, 4, weights=np.append(np.ones(900), 300))
    assert model.centers.max() == pytest.approx(200, abs=0.01)


@pytest.fixture(scope="module")
def rare_cluster_points():
    return hard_tables.make_rare_far_cluster(np.random.default_rng(0))[0]


@pytest.mark.parametrize("seed", range(3))
def test_100_rows_of_a_million_get_a_center(rare_cluster_points, seed):
    assert cluster(rare_cluster_points, 4, seed=seed).sizes[-1] == 100


def test_a_given_center_stays_on_100_rows_of_a_million(rare_cluster_points):
    assert fuzzy_kmeans(rare_cluster_points, np.diag([8, 8, 8, 97])).sizes[-1] == 100


@pytest.mark.parametrize(
    ("row_count", "column_count", "k", "deviation", "seed"),
    [(200_000, 64, 40, 1, 0), (600_000, 3, 6, 0.3, 3), (600_000, 3, 6, 0.3, 4)],
)
def test_canopies_of_scattered_rows_add_no_cluster(row_count, column_count, k, deviation, seed):
    random = np.random.default_rng(seed)
    points = random.uniform(-10, 10, (k, column_count))[random.integers(k, size=row_count)]
    points += random.normal(0, deviation, points.shape)
    scattered = random.choice(row_count, row_count // 200, replace=False)
    points[scattered] = random.uniform(-12, 12, (len(scattered), column_count))
    points[scattered[:80]] = random.normal(40, 1, (80, column_count))
    assert cluster(points).sizes[k:].tolist() == [80]
