"""The initial centers."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from scipy.cluster.hierarchy import fcluster, linkage
from sklearn.metrics import adjusted_rand_score

from helpers.datasets import assert_clusters_recovered, make_lattice_blobs
from softcanopy import ClusteringWarning, InputError, cluster, find_canopies, fuzzy_kmeans
from softcanopy.algorithms.split_merge import refine_by_split_merge
from softcanopy.algorithms.ward import WardTree
from softcanopy.algorithms.weighted_points import WeightedPoints

pytestmark = pytest.mark.filterwarnings("error")


MEASURES = ["squared-euclidean", "manhattan", "chebyshev", "minkowski", "cosine", "tanimoto"]


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_weighted_ward_equals_scipys_on_repeated_rows(form):
    random = np.random.default_rng(0)
    points, repeats = random.normal(size=(60, 3)), random.integers(1, 5, 60)
    tree = WardTree.from_points(WeightedPoints(form(points), repeats.astype(float)))
    expected = linkage(np.repeat(points, repeats, axis=0), "ward")
    for k in (2, 7, 30):
        assert (
            adjusted_rand_score(
                np.repeat(tree.cut_tree(k), repeats), fcluster(expected, k, "maxclust")
            )
            == 1
        )


def test_split_merge_escapes_a_local_minimum():
    labels = np.repeat([0, 1, 2], 100)
    points = np.random.default_rng(0).normal(size=(300, 2)) + 20 * labels[:, None]
    data = WeightedPoints(points, np.ones(300))
    trapped = data.run_lloyd(np.where(labels == 0, points[:, 0] > 0, 2))
    assert adjusted_rand_score(labels, trapped) < 0.6
    assert adjusted_rand_score(labels, refine_by_split_merge(data, trapped)) == 1


def test_k_may_equal_the_rows():
    points, _ = make_lattice_blobs([10] * 3)
    assert cluster(points, 30).sizes.tolist() == [1] * 30


def test_rows_too_close_for_the_products_still_get_their_own_centers():
    points = np.array([[0], [1], [2], [3], [1e9], [1e9 + 1]])
    assert_allclose(np.sort(cluster(points, 6).centers, axis=0), points, rtol=0, atol=1e-6)


def test_distinct_rows_are_counted_beyond_the_sample():
    points = np.zeros((200_000, 2))
    points[[5, 77_777, 199_999]] = [[1, 0], [0, 1], [1, 1]]
    with pytest.warns(ClusteringWarning, match="lopsided"):
        assert sorted(cluster(points, 4).sizes) == [1, 1, 1, 199_997]
    with pytest.raises(InputError, match="k is 5, but the data have only 4 distinct rows"):
        cluster(points, 5)


def test_parallel_rows_are_one_direction():
    with pytest.raises(InputError, match="only 1 distinct direction"):
        cluster(np.outer(np.arange(1, 50), [0.1, 0.7]), 2, measure="cosine")


def test_a_far_group_too_rare_for_the_sample_gets_a_center():
    points, _ = make_lattice_blobs([50_000] * 4)
    points[[1000, 150_000]] = [[1e4, 1e4], [1e4 + 1, 1e4]]
    assert np.sort(cluster(points, 5).sizes) == pytest.approx([2, *[50_000] * 4], rel=1e-4)


def test_rows_with_weight_may_all_be_outside_the_sample():
    points, weights = np.arange(400_000.0)[:, None], np.zeros(400_000)
    weights[[7, 300_000]] = 1
    assert sorted(cluster(points, 2, weights=weights).centers.ravel()) == [7, 300_000]


@pytest.mark.parametrize("measure", MEASURES)
def test_every_measure(measure):
    labels = np.repeat(np.arange(4), 80)
    points = 15 * np.eye(4)[labels] + np.random.default_rng(0).normal(size=(320, 4))
    assert_clusters_recovered(points, labels, measure=measure)
    assert find_canopies(points, measure=measure).k == 4


@pytest.mark.parametrize("measure", ["cosine", "tanimoto", "euclidean"])
def test_sparse_topics_among_a_million_columns(measure):
    random = np.random.default_rng(0)
    labels = np.repeat(np.arange(4), 100)
    words = 250_000 * labels[:, None] + 997 * random.integers(40, size=(400, 30))
    points = scipy.sparse.csr_array((np.ones(words.size), words.ravel(), 30 * np.arange(401)))
    assert_clusters_recovered(points, labels, measure=measure)


def test_the_same_seed_gives_the_same_result():
    points, _ = make_lattice_blobs([6000] * 5, spacing=3)
    first, second = (cluster(points, seed=3) for _ in range(2))
    assert first.centers.tolist() == second.centers.tolist()
    assert first.notes == second.notes


def test_dense_data_need_no_scipy():
    script = (
        "import sys, numpy, softcanopy; points = numpy.arange(600.0).reshape(-1, 2) % 7;"
        "softcanopy.cluster(points); softcanopy.find_canopies(points);"
        "print('scipy' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script]).strip() == b"False"


def test_clusters_are_numbered_by_size_whatever_the_seed():
    points, _ = make_lattice_blobs([50, 400, 200, 100])
    sizes = {tuple(cluster(points, 4, seed=seed).sizes.tolist()) for seed in range(4)}
    assert sizes == {(400, 200, 100, 50)}


def test_given_centers_keep_their_order():
    points, labels = make_lattice_blobs([50, 400, 200])
    means = pd.DataFrame(points).groupby(labels).mean().to_numpy()
    assert fuzzy_kmeans(points, means).sizes.tolist() == [50, 400, 200]


def test_more_starts_lower_the_objective():
    points = np.random.default_rng(0).normal(size=(400, 8))
    with pytest.warns(ClusteringWarning, match="no cluster structure"):
        totals = [
            sum(cluster(points, 12, m=1.1, n_init=n_init, seed=seed).objective for seed in range(3))
            for n_init in (1, 6)
        ]
    assert totals[1] < totals[0]
