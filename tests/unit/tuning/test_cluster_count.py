"""The choice of k, and the warnings about results without structure."""

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from helpers import hard_tables
from helpers.datasets import assert_clusters_recovered, get_choice, make_lattice_blobs, score_labels
from helpers.points import load_iris
from softcanopy import ClusteringWarning, InputError, cluster, find_canopies
from softcanopy.algorithms.weighted_points import WeightedPoints
from softcanopy.tuning.separation import Separation

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize(("draw", "expected"), [("standard_normal", 1.324), ("random", 3**0.5)])
def test_the_halves_of_one_cluster_have_their_known_separation(draw, expected):
    points = getattr(np.random.default_rng(0), draw)((50_000, 3))
    halves = (points[:, 0] > points[:, 0].mean()).astype(int)
    measured = Separation.from_partition(
        WeightedPoints(points, np.ones(len(points))), halves
    ).measured
    assert measured == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize("columns", [1, 2, 5, 40])
@pytest.mark.parametrize("sizes", [[150] * 2, [60] * 30, [900, 30, 30, 900, 30, 200]])
def test_k_is_found(sizes, columns):
    points, labels = make_lattice_blobs(sizes, columns)
    model = cluster(points)
    assert adjusted_rand_score(labels, model.predict(points)) == 1
    assert (get_choice(model, "k").value, get_choice(model, "k").flag) == (len(sizes), "k=")
    assert max(model.notes.k_scores, key=lambda entry: entry[1])[0] == len(sizes)


def test_groups_of_groups_give_the_inner_ones():
    points, labels = make_lattice_blobs([100] * 12)
    assert_clusters_recovered(points + 500 * (labels % 3)[:, None], labels)


def test_long_clusters_are_not_split():
    points, labels = make_lattice_blobs([400] * 5, spacing=30)
    points[:, 0] += np.random.default_rng(1).normal(0, 3, len(points))
    assert_clusters_recovered(points, labels)


@pytest.mark.parametrize("columns", [1, 2, 5, 50])
@pytest.mark.parametrize("draw", ["standard_normal", "random"])
def test_one_cluster_has_no_structure(draw, columns):
    points = getattr(np.random.default_rng(0), draw)((2000, columns))
    with pytest.warns(ClusteringWarning, match="no cluster structure.*k = 2 was used"):
        assert cluster(points).k == 2


@pytest.mark.parametrize("rows", [1, 50])
def test_equal_rows_make_one_cluster(rows):
    points = np.full((rows, 3), 0.1)
    with pytest.warns(ClusteringWarning, match="k = 1 was used"):
        assert cluster(points).centers.tolist() == [[0.1] * 3]
    assert find_canopies(points).k == 1


def test_weightless_rows_form_no_cluster():
    points, labels = make_lattice_blobs([100] * 4)
    assert cluster(points, weights=(labels > 0) * 1e-30).k == 3


@pytest.mark.parametrize("generate", hard_tables.GENERATORS)
def test_hard_tables_get_their_k(generate):
    points, labels = generate(np.random.default_rng(1))
    model = cluster(points)
    assert model.k == labels.max() + 1
    assert score_labels(model, points, labels) >= 0.97


def test_indicator_columns_do_not_multiply_k():
    points, labels = make_lattice_blobs([400] * 3, columns=3)
    indicators = np.eye(3)[np.random.default_rng(0).integers(3, size=len(labels))]
    assert_clusters_recovered(np.column_stack([points / 5, indicators]), labels)


def test_uniform_ratings_have_no_structure():
    points = np.random.default_rng(0).integers(1, 6, (2000, 2))
    with pytest.warns(ClusteringWarning, match="no cluster structure"):
        assert cluster(points).k == 2


@pytest.mark.parametrize(
    ("k_range", "expected"), [((2, 12), {6}), ((2, 4), {2, 3, 4}), ((6, 6), {6})]
)
def test_a_range_restricts_the_search(k_range, expected):
    model = cluster(make_lattice_blobs([100] * 6)[0], k_range)
    assert model.k in expected
    assert all(k_range[0] <= k <= k_range[1] for k, _ in model.notes.k_scores)


@pytest.mark.parametrize("k_range", [(5, 3), (0, 4), (2, 3, 4)])
def test_an_invalid_range_is_rejected(k_range):
    with pytest.raises(InputError, match="k="):
        cluster(load_iris(), k_range)


def test_missing_structure_is_reported_with_a_given_k():
    points = np.random.default_rng(0).normal(size=(1000, 3))
    with pytest.warns(ClusteringWarning, match="no cluster structure: neither these"):
        cluster(points, 4)


def test_a_wrong_k_is_no_lack_of_structure():
    assert cluster(make_lattice_blobs([200] * 2)[0], 7).notes.warnings == []


def test_an_unbalanced_result_is_reported():
    points = np.vstack([np.random.default_rng(0).normal(size=(300, 2)), [[500, 0]]])
    with pytest.warns(ClusteringWarning) as caught:
        cluster(points, 2, outliers="none")
    assert any("lopsided result: cluster 0 holds 99.6%" in str(w.message) for w in caught)
