"""float32 arithmetic agrees with float64, and falls back to it where it would not."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from helpers import reference
from helpers.points import make_blobs
from softcanopy import fuzzy_kmeans
from softcanopy.algorithms.objectives.fuzzy_cmeans import FuzzyCMeans
from softcanopy.algorithms.scans import build_pass
from softcanopy.core.blocks import Block
from softcanopy.core.dataset import InMemoryDataset
from softcanopy.distances.deviations import sum_weighted_deviations
from softcanopy.distances.measures import EUCLIDEAN, get_measure
from softcanopy.distances.pairwise import PairwiseDistances
from softcanopy.preprocessing.feature_space import FeatureSpace


def update_centers(points, centers, m, dtype, measure=EUCLIDEAN, weights=None):
    width = points.shape[1]
    columns = np.arange(width) if sparse.issparse(points) else None
    space = FeatureSpace(measure, columns=columns, width=width)
    data = InMemoryDataset.from_block(Block(points, weights))
    (statistics,) = build_pass(data, space, FuzzyCMeans(m, dtype=dtype))([centers])
    return statistics.compute_centers(centers)


def assert_dtypes_agree(points, centers, m, atol, **options):
    actual = update_centers(points, centers, m, "float32", **options)
    expected = update_centers(points.astype(float), centers, m, "float64", **options)
    assert_allclose(actual, expected, rtol=0, atol=atol)


@given(
    seed=st.integers(0, 999),
    m=st.sampled_from([1.001, 1.05, 1.37, 2, 3]),
    columns=st.sampled_from([1, 2, 9, 40]),
    offset=st.sampled_from([0, 30, 1e5]),
    exponent=st.sampled_from([-25, -8, -5, 0, 5, 12, 25]),
    dtype=st.sampled_from([np.float32, np.float64]),
)
def test_update_is_accurate_at_any_offset_and_scale(seed, m, columns, offset, exponent, dtype):
    points, centers = make_blobs(2000, columns, 4, seed)
    unit = 10.0**exponent
    points, centers = ((points + offset) * unit).astype(dtype), (centers + offset) * unit
    assert_dtypes_agree(points, centers, m, 1e-4 * unit)


@pytest.mark.parametrize("to_points", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("name", ["euclidean", "squared-euclidean", "cosine", "tanimoto"])
@pytest.mark.parametrize("dtype", [np.float32, np.uint8, np.int64])
def test_update_is_accurate_for_each_measure_and_input_type(dtype, name, to_points):
    points = (make_blobs(3000, 20, 4)[0] * 10).clip(0, 255).astype(dtype)
    assert_dtypes_agree(to_points(points), points[:4] * 1.0, 1.25, 1e-3, measure=get_measure(name))


@pytest.mark.parametrize("unit", [1e-60, 1, 1e60])
def test_update_is_accurate_for_any_scale_of_row_weights(unit):
    points, centers = make_blobs(2000, 3, 4)
    weights = np.random.default_rng(0).random(2000) * unit
    assert_dtypes_agree(points, centers, 1.1, 1e-5, weights=weights)


def test_update_is_accurate_for_tight_clusters_far_apart():
    points, centers = make_blobs(2000, 2, 4)
    offsets = np.array([[-1e6], [0], [1e6]])[:, None]
    points, centers = ((rows + offsets).reshape(-1, 2) for rows in (points, centers))
    assert_dtypes_agree(points, centers, 2, 1e-5)


def test_update_is_accurate_for_an_empty_cluster():
    points, centers = make_blobs(2000, 2, 4)
    assert_dtypes_agree(points, np.vstack([centers, [90, 90]]), 1.05, 1e-5)


def test_update_is_accurate_with_missing_values():
    points, centers = make_blobs(2000, 3, 4)
    points[points[:, 0] > 0, 1] = np.nan
    assert_dtypes_agree(points.astype(np.float32), centers, 1.1, 1e-5)


@pytest.mark.parametrize("m", [1.05, 2, 5])
def test_near_ties_get_the_float64_label(m):
    random = np.random.default_rng(0)
    centers = np.array([[3.0, 1], [5, 1], [-20, 0]])
    points = random.normal([4, 1], 1, (20_000, 2))
    points[:2000, 0] = 4 + random.normal(0, 1e-8, 2000)
    objective = FuzzyCMeans(m, dtype="float32")
    kernel = objective.build_kernel(centers, FeatureSpace(EUCLIDEAN))
    memberships = objective.compute_memberships(kernel, Block(points))
    assert memberships.totals.dtype == np.float32
    expected = reference.DISTANCES["euclidean"](points, centers).argmin(axis=1)
    assert_array_equal(memberships.find_best_clusters()[0], expected)


def test_points_on_a_center_have_zero_distance():
    points, _ = make_blobs(500, 3, 4)
    distances = PairwiseDistances(EUCLIDEAN, points[:5], dtype=np.float32)
    tile, _ = distances.compute_corrected_distances(points)
    assert tile.zero_distance_indices.tolist() == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("radius", [1, 1e-4])
def test_squared_deviations_do_not_cancel(radius):
    anchors, labels = np.array([[-10.0, 3], [10, 5]]), np.arange(2000) % 2
    deviations = np.random.default_rng(0).normal(0, radius, (2000, 2))
    weights = (labels == [[0], [1]]).astype(np.float32)
    _, squares, _ = sum_weighted_deviations(weights, anchors[labels] + deviations, anchors)
    assert_allclose(squares, weights @ deviations**2, rtol=1e-3)


@pytest.mark.parametrize(
    ("dtype", "row_count", "relative_delta", "accelerate", "expected"),
    [
        (np.float64, 10**6, 1e-4, True, "float32"),
        (np.float64, 10**6, 1e-4, False, "float64"),
        (np.float64, 10**6, 1e-8, True, "float64"),
        (np.float64, 10**6, 0, True, "float64"),
        (np.float64, 1000, 1e-4, True, "float64"),
        (np.float32, 10**6, 1e-4, False, "float32"),
        (np.float32, 10**6, 0, False, "float32"),
        (np.float32, 10**6, 1e-8, True, "float64"),
    ],
)
def test_choice_of_dtype(dtype, row_count, relative_delta, accelerate, expected):
    sample = np.zeros((10, 4), dtype)
    objective = FuzzyCMeans(2).choose_dtype(sample, row_count, 10, relative_delta, accelerate)
    assert objective.dtype == expected


def test_accelerated_fit_is_within_delta_of_the_float64_fit():
    points, start = make_blobs(150_000, 8, 20)
    actual, expected = (fuzzy_kmeans(points, start, delta=delta) for delta in (None, 1e-7))
    assert np.linalg.norm(actual.centers - expected.centers, axis=1).max() <= actual.delta
    assert actual.objective == pytest.approx(expected.objective, rel=1e-5)
    assert_allclose(actual.radii, expected.radii, rtol=1e-3)
    assert_array_equal(actual.sizes, np.bincount(actual.predict(points)))
