"""Default settings on published data."""

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist
from sklearn.datasets import load_svmlight_file
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.metrics import adjusted_rand_score

from helpers.paths import PROJECT, get_shared_path
from softcanopy import ClusteringWarning, cluster

pytestmark = pytest.mark.filterwarnings("error", "ignore:no cluster structure")


def load_labeled_points(name):
    points = np.loadtxt(get_shared_path(f"data/benchmarks/{name}.csv"), delimiter=",")
    return points, np.loadtxt(get_shared_path(f"data/benchmarks/{name}.labels"), dtype=int)


@pytest.mark.parametrize(
    "name", ["s1", "s3", "s4", "a1", "a3", "unbalance", "r15", "d31", "hepta", "birch1", "wine"]
)
def test_every_true_cluster_gets_one_center_with_or_without_k(name):
    points, labels = load_labeled_points(name)
    means = pd.DataFrame(points).groupby(labels).mean().to_numpy()
    for k in len(means), None:
        model = cluster(points, k)
        assert sorted(model.predict(means)) == list(range(model.k))
        assert model.passes <= 6
        assert model.notes.warnings == []


@pytest.mark.parametrize("name", ["iris", "seeds"])
def test_overlapping_classes_count_as_structure(name):
    model = cluster(load_labeled_points(name)[0])
    assert model.k in (2, 3)
    assert model.notes.warnings == []


@pytest.mark.parametrize(
    ("name", "min_score"),
    [
        ("wine", 0.89),
        ("iris", 0.72),
        ("seeds", 0.71),
        ("synthetic_control", 0.54),
        ("segment", 0.45),
    ],
)
def test_agreement_with_the_classes(name, min_score):
    points, labels = load_labeled_points(name)
    assert adjusted_rand_score(labels, cluster(points, labels.max()).predict(points)) >= min_score


def test_penguins():
    frame = pd.read_csv(PROJECT / "data" / "penguins.csv")
    measurements = frame.iloc[:, 2:6]
    assert (
        adjusted_rand_score(frame["species"], cluster(measurements, 3).predict(measurements))
        >= 0.75
    )


@pytest.mark.parametrize("use_tfidf", [False, True])
def test_abstracts(use_tfidf):
    points, labels = load_svmlight_file(get_shared_path("data/sparse/classic3.svmlight"))
    points = TfidfTransformer().fit_transform(points) if use_tfidf else points
    assert adjusted_rand_score(labels, cluster(points, 3).predict(points)) >= 0.93


def load_yeast():
    path = get_shared_path("data/messy/yeast.table.txt")
    return np.loadtxt(path, skiprows=2, usecols=range(1, 18))


def count_core_rows(model, points):
    return np.count_nonzero(model.memberships(points).max(axis=1) >= 0.7)


def test_yeast_has_distinct_centers_with_cores():
    model = cluster(points := load_yeast(), 16, scale="rows")
    assert pdist(model.centers).min() > 1
    assert count_core_rows(model, points) > 1000


def test_shuffled_yeast_has_no_cores():
    points = np.random.default_rng(0).permuted(load_yeast(), axis=1)
    with pytest.warns(ClusteringWarning, match="no cluster structure"):
        assert count_core_rows(cluster(points, 16, scale="rows"), points) < 60


@pytest.mark.parametrize("k", [5, None])
@pytest.mark.parametrize("name", ["snsdata.csv", "wholesale_annotated.csv"])
def test_skewed_tables_have_no_tiny_or_dominant_cluster(name, k):
    frame = pd.read_csv(get_shared_path(f"data/messy/{name}"), encoding="cp1252")
    sizes = cluster(frame.loc[:, ~frame.columns.str.startswith("Unnamed")], k).sizes
    assert sizes.min() >= max(0.005 * sizes.sum(), 10)
    assert sizes.max() <= 0.95 * sizes.sum()


def test_seeds_agree_on_overlapping_clusters():
    frame = pd.read_csv(get_shared_path("data/messy/winequality-red.csv"), sep=";")
    objectives = [cluster(frame, 6, seed=seed).objective for seed in range(3)]
    assert max(objectives) <= 1.005 * min(objectives)
