"""Faults that users met in other programs, which the automatic choices avoid or report."""

import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import adjusted_rand_score

from helpers.datasets import load_case, load_case_labels
from helpers.paths import CASES
from softcanopy import ClusteringWarning, InputError, cluster, find_canopies, fuzzy_kmeans

pytestmark = pytest.mark.filterwarnings("error")


def sort_centers(centers):
    return centers[np.argsort(centers[:, 0])]


def test_merged_centers_are_reported_with_a_working_m():
    points, labels = load_case("high_dim_collapse"), load_case_labels("high_dim_collapse")
    start = load_case("high_dim_collapse", "centres.csv")
    with pytest.warns(ClusteringWarning, match="5 of the 5 centers have merged") as caught:
        fuzzy_kmeans(points, start)
    suggested = float(re.search(r"m = ([\d.]+) keeps", str(caught[0].message))[1])
    assert (
        adjusted_rand_score(labels, fuzzy_kmeans(points, start, m=suggested).predict(points)) == 1
    )


def test_a_low_m_gives_the_reference_result_in_many_columns():
    start = load_case("high_dim_collapse", "centres.csv")
    model = fuzzy_kmeans(load_case("high_dim_collapse"), start, m=1.2)
    assert model.objective == pytest.approx(4615.009433, abs=1e-6)
    assert model.validity["partition_coefficient"] == pytest.approx(0.772614, abs=1e-6)


def test_the_default_m_keeps_clusters_in_many_columns():
    points, labels = load_case("high_dim_collapse"), load_case_labels("high_dim_collapse")
    assert adjusted_rand_score(labels, cluster(points).predict(points)) == 1


@pytest.mark.parametrize("seed", range(5))
def test_many_blobs_random_start(seed):
    points = load_case("many_blobs_random_start")
    model = cluster(points, 25, m=2, seed=seed)
    assert (
        adjusted_rand_score(load_case_labels("many_blobs_random_start"), model.predict(points)) == 1
    )
    assert model.objective == pytest.approx(10647.037176, abs=1e-6)
    assert model.validity["partition_coefficient"] == pytest.approx(0.967619, abs=1e-6)


def test_duplicates_k_too_large():
    points = load_case("duplicates_k_too_large")
    with pytest.raises(InputError, match="k is 5, but the data have only 3 distinct rows"):
        cluster(points, 5)


@pytest.mark.parametrize("k", [3, None])
def test_each_distinct_row_gets_a_center(k):
    model = cluster(load_case("duplicates_k_too_large"), k)
    assert_allclose(sort_centers(model.centers), [[1, 1], [5, 5], [9, 1]])
    assert model.sizes.tolist() == [10, 10, 10]


def test_t2_too_small():
    points = load_case("t2_too_small")
    with pytest.warns(ClusteringWarning, match="300 rows make 300 canopies") as warned:
        find_canopies(points, 0.002, 0.001)
    with pytest.raises(InputError, match="more than 100 canopies") as stopped:
        find_canopies(points, 0.002, 0.001, max_canopies=100)
    for message in warned[0].message, stopped.value:
        t2 = float(str(message).rpartition("try T2 = ")[2])
        assert find_canopies(points, t2, t2).counts.tolist() == [100, 100, 100]


@pytest.mark.parametrize(
    ("t2", "message"), [(50, "one canopy holds every row; try T2"), (4, "overlap almost wholly")]
)
def test_t1_too_large_is_reported(t2, message):
    with pytest.warns(ClusteringWarning, match=message):
        find_canopies(load_case("t1_too_large"), 100, t2)


def test_chosen_thresholds_find_the_three_groups():
    assert find_canopies(load_case("t1_too_large")).k == 3


def test_unscaled_columns_are_reported():
    frame = pd.read_csv(CASES / "unscaled_columns" / "points.csv")
    with pytest.warns(ClusteringWarning, match="income holds over 99.9999% of the variance"):
        unscaled = fuzzy_kmeans(frame, frame[:2])
    assert_allclose(np.sort(unscaled.centers[:, 2]), [40204.525270, 73645.937808], rtol=1e-6)


def test_unscaled_columns_are_standardized():
    frame = pd.read_csv(CASES / "unscaled_columns" / "points.csv")
    model = cluster(frame, 2, shape="sphere")
    assert adjusted_rand_score(load_case_labels("unscaled_columns"), model.predict(frame)) == 1
    expected = [[0.211513, 2.149183, 51917.364925], [0.790200, 6.007329, 70505.293631]]
    assert_allclose(sort_centers(model.centers), expected, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("scale", ["auto", "standard"])
def test_constant_column(scale):
    frame = pd.read_csv(CASES / "constant_column" / "points.csv")
    model = cluster(frame, 2, scale=scale)
    assert model.notes.constant_columns == ["batch", "dose"]
    assert_allclose(
        sort_centers(model.centers), [[0.997976, 7, 0.1], [11.002024, 7, 0.1]], atol=1e-6
    )
    assert_allclose(np.sort(model.memberships(frame)[0]), [0.008161, 0.991839], atol=1e-6)
