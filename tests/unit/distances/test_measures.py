import json

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from helpers.measures import Taxicab
from helpers.paths import MAHOUT_GOLDEN
from helpers.points import make_blobs
from helpers.reference import DISTANCES, compute_partial_distances
from softcanopy import InputError, fuzzy_kmeans
from softcanopy.distances.measures import get_measure
from softcanopy.distances.pairwise import PairwiseDistances


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("columns", [1, 3, 40])
@pytest.mark.parametrize("name", DISTANCES)
def test_distances_match_scipy(name, columns, order):
    points, centers = make_blobs(200, columns, 6)
    actual = PairwiseDistances(get_measure(name), centers).compute_distances(
        np.asarray(points, order=order)
    )
    assert_allclose(actual, DISTANCES[name](points, centers), rtol=1e-9, atol=1e-14)


@pytest.mark.parametrize("name", DISTANCES)
def test_distances_skip_missing_values(name):
    points, centers = make_blobs(100, 5, 4)
    points[::3, 1] = points[::5, 4] = np.nan
    actual = PairwiseDistances(get_measure(name), centers).compute_distances(points)
    assert_allclose(actual, compute_partial_distances(points, centers, DISTANCES[name]), rtol=1e-9)


@pytest.mark.parametrize("name", ["euclidean", "squared-euclidean", "cosine", "tanimoto"])
def test_sparse_distances_match_dense(name):
    points, _ = make_blobs(100, 20, 4)
    points[np.abs(points) < 5] = 0
    for centers in points[:4], sparse.csr_array(points[:4]):
        actual = PairwiseDistances(get_measure(name), centers, sparse=True).compute_distances(
            sparse.csr_array(points)
        )
        assert_allclose(actual, DISTANCES[name](points, points[:4]), rtol=1e-9, atol=1e-14)


def test_distances_match_mahout():
    pairs = json.loads((MAHOUT_GOLDEN / "distances.json").read_text())["pairs"]
    for pair in pairs:
        a, b = np.array([pair["a"]], dtype=float), np.array([pair["b"]], dtype=float)
        for name, expected in pair["distance"].items():
            if name == "Cosine" and not (a.any() and b.any()):
                continue  # Mahout puts a zero vector at distance 0 from everything
            java = f"org.apache.mahout.common.distance.{name}DistanceMeasure"
            measure = get_measure("minkowski:1.5" if name == "Minkowski_p1.5" else java)
            # Mahout's Chebyshev distance can lose its absolute value.
            assert_allclose(measure.distance(a, b), abs(expected), rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("name", DISTANCES)
def test_small_distances_far_from_the_origin_are_accurate(name):
    centers = np.array([[1e9, 1e9], [1e9 + 8, 1e9], [0, 1]])
    near, far, _ = PairwiseDistances(get_measure(name), centers).compute_distances(
        np.array([[1e9 + 2, 1e9]])
    )[0]
    quadratic = name in ("squared-euclidean", "cosine", "tanimoto")
    assert far / near == pytest.approx(9 if quadratic else 3, rel=1e-5)


@pytest.mark.parametrize("scale", [1e-140, 1e140])
def test_minkowski_neither_overflows_nor_underflows(scale):
    points, centers = make_blobs(20, 3, 2)
    actual = PairwiseDistances(get_measure("minkowski"), centers * scale).compute_distances(
        points * scale
    )
    assert_allclose(actual / scale, DISTANCES["minkowski"](points, centers), rtol=1e-9)


class Scalar:
    def distance(self, a, b):
        return np.abs(a - b).sum()


class Signed:
    def distance(self, a, b):
        return (a - b).sum(axis=-1)


@pytest.mark.parametrize("measure", [Taxicab, Taxicab(), "helpers.measures:Taxicab"])
def test_custom_measure_matches_builtin(measure):
    points, centers = make_blobs(100, 3, 3)
    expected = fuzzy_kmeans(points, centers, measure="manhattan").centers
    assert_allclose(fuzzy_kmeans(points, centers, measure=measure).centers, expected)


@pytest.mark.parametrize(
    ("measure", "message"),
    [
        ("euclid", "unknown distance measure"),
        ("minkowski:0", "above 0"),
        ("nowhere:Class", "cannot load"),
        (Scalar, "axis=-1"),
        (Signed, "negative"),
    ],
)
def test_invalid_measures_are_rejected(measure, message):
    with pytest.raises(InputError, match=message):
        fuzzy_kmeans(*make_blobs(20, 2, 2), measure=measure)
