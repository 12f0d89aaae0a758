"""The validity indices, against published values and their definitions."""

import numpy as np
import pytest
from sklearn.metrics import silhouette_samples

from helpers.datasets import make_lattice_blobs
from helpers.points import load_iris
from softcanopy import ClusteringWarning, cluster, fuzzy_kmeans
from softcanopy.core.limits import MAX_DENSE_COLUMNS
from softcanopy.distances.measures import get_measure
from softcanopy.distances.neighbors import compute_nearest_center_distances


def test_iris_matches_published_values():
    expected = {
        "partition_coefficient": 0.783397,
        "partition_entropy": 0.395492,
        "xie_beni": 0.136908,
        "fukuyama_sugeno": -444.563902,
        "fuzzy_silhouette": 0.620774,
    }
    assert cluster(load_iris(), 3, m=2, delta=1e-9).validity == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("measure", ["euclidean", "manhattan"])
@pytest.mark.parametrize(("size", "tolerance"), [(100, 1e-9), (800, 0.02)])
def test_the_silhouette_is_exact_on_few_rows_and_close_on_many(measure, size, tolerance):
    points, _ = make_lattice_blobs([size] * 4, spacing=4)
    model = cluster(points, 4, measure=measure)
    second, best = np.sort(model.memberships(points))[:, -2:].T
    silhouettes = silhouette_samples(points, model.predict(points), metric=measure)
    expected = np.average(silhouettes, weights=best - second)
    assert model.validity["fuzzy_silhouette"] == pytest.approx(expected, abs=tolerance)


def test_weights_count_as_repeated_rows():
    points, repeats = load_iris(), np.random.default_rng(0).integers(1, 4, 150)
    weighted = fuzzy_kmeans(points, points[::50], weights=repeats).validity
    repeated = fuzzy_kmeans(np.repeat(points, repeats, axis=0), points[::50]).validity
    assert weighted == pytest.approx(repeated, rel=0.01)


def test_undefined_indices_are_none():
    points = load_iris()
    one = cluster(points, 1).validity
    with pytest.warns(ClusteringWarning, match="merged"):
        coincident = fuzzy_kmeans(points, points[[0, 0]]).validity
    for validity in one, coincident:
        assert {name for name, value in validity.items() if value is None} == {
            "xie_beni",
            "fuzzy_silhouette",
        }


@pytest.mark.parametrize("measure", ["euclidean", "squared-euclidean", "cosine", "tanimoto"])
def test_center_distances_do_not_depend_on_zero_columns(measure):
    centers = np.random.default_rng(0).random((3, 30))[[0, 0, 1, 2]]
    wide = np.pad(centers, [(0, 0), (0, MAX_DENSE_COLUMNS)])
    expected = compute_nearest_center_distances(centers, get_measure(measure))
    actual = compute_nearest_center_distances(wide, get_measure(measure))
    assert actual == pytest.approx(expected, abs=1e-6)
