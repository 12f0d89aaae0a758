"""Transforms, their stored form, and robust statistics."""

import json

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics.pairwise import euclidean_distances, haversine_distances

from softcanopy.distances.measures import EUCLIDEAN
from softcanopy.preprocessing.feature_space import FeatureSpace
from softcanopy.preprocessing.robust import estimate_cutoff
from softcanopy.preprocessing.transforms import EARTH_RADIUS, Scaling, SphereScaling

POINTS = np.random.default_rng(0).uniform(-80, 80, (50, 2))
SCALINGS = [
    Scaling("robust", np.array([1.0, 2]), np.array([3.0, 4])),
    Scaling("log", log_origin=np.array([0.5, 0])),
    Scaling("log", np.array([1.0, 2]), np.array([3.0, 4]), np.array([2.0, 5])),
    SphereScaling(offset=np.array([10.0, 20])),
    SphereScaling(offset=np.array([170.0, -20]), latitude_index=1),
]


@pytest.mark.parametrize("scaling", SCALINGS)
def test_the_inverse_restores_the_rows(scaling):
    assert_allclose(scaling.inverse_transform(scaling.transform(POINTS)), POINTS)


@pytest.mark.parametrize("scaling", SCALINGS)
def test_a_stored_space_transforms_alike(scaling):
    space = FeatureSpace(EUCLIDEAN, scaling, None, 2, np.array([[POINTS[0, 0], np.nan]]))
    stored = json.loads(json.dumps(space.to_json(), allow_nan=False))
    transformed = FeatureSpace.from_json(stored, EUCLIDEAN, POINTS).transform(POINTS)
    assert_array_equal(transformed, space.transform(POINTS))
    assert np.isnan(transformed[0, 0])


def test_missing_bounds_are_stored():
    bounds = np.array([[-np.inf, 1], [np.inf, 2]])
    text = json.dumps(FeatureSpace(EUCLIDEAN, missing_bounds=bounds).to_json(), allow_nan=False)
    assert_array_equal(
        FeatureSpace.from_json(json.loads(text), EUCLIDEAN, POINTS).missing_bounds, bounds
    )


@pytest.mark.parametrize("scaling", SCALINGS)
def test_lengths_match_the_spread_of_a_small_cluster(scaling):
    center = scaling.offset if scaling.method == "sphere" else np.array([30.0, 40])
    points = center + np.random.default_rng(0).normal(0, [0.01, 0.03], (500, 2))
    scaled = scaling.transform(points)
    lengths = scaling.inverse_transform_lengths(scaled.std(axis=0)[None], scaled.mean(axis=0)[None])
    assert_allclose(lengths[0], points.std(axis=0), rtol=0.01)


def test_logarithms_keep_sparse_rows_sparse():
    scaling, counts = Scaling("log", log_origin=np.ones(2)), np.array([[0, 1], [np.e, 0]])
    transformed = scaling.transform(scipy.sparse.csr_array(counts))
    assert transformed.nnz == 2
    assert_allclose(transformed.toarray(), [[0, 1], [2, 0]])


def test_sphere_distances_are_chords_of_great_circles():
    chords = 2 * EARTH_RADIUS * np.sin(haversine_distances(np.radians(POINTS)) / 2)
    assert_allclose(euclidean_distances(SCALINGS[3].transform(POINTS)), chords, atol=1e-3)


@pytest.mark.parametrize("column_count", [1, 2, 16, 300])
def test_the_cutoff_spares_a_gaussian_and_ignores_outliers(column_count):
    distances = np.sqrt(np.random.default_rng(0).chisquare(column_count, 20_000))
    cutoff = estimate_cutoff(np.append(distances, np.linspace(100, 1e6, 3000)))
    assert distances.max() < cutoff < 2.5 * distances.max()
    assert cutoff == pytest.approx(estimate_cutoff(distances))


def test_the_cutoff_of_ties_is_infinite():
    assert estimate_cutoff(np.array([0, 0, np.nan])) == np.inf
