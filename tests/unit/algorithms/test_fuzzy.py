import numpy as np
import pytest
import skfuzzy
from hypothesis import example, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats

from helpers import reference
from helpers.points import load_iris, make_blobs
from softcanopy import InputError, cluster, fuzzy_kmeans
from softcanopy.algorithms.objectives.fuzzy_cmeans import FuzzyCMeans
from softcanopy.algorithms.scans import FuzzyScan
from softcanopy.core.arrays import multiply_matrices
from softcanopy.core.blocks import Block
from softcanopy.distances.measures import EUCLIDEAN
from softcanopy.preprocessing.feature_space import FeatureSpace
from softcanopy.preprocessing.transforms import RowScaling

seeds = st.integers(0, 9999)
fuzziness = st.sampled_from([1.01, 1.1, 1.25, 1.37, 2, 3, 10])
measures = st.sampled_from(list(reference.DISTANCES))


def run_plain_iterations(points, centers, iteration_count, **options):
    return fuzzy_kmeans(
        points, centers, accelerate=False, delta=0, max_iter=iteration_count, **options
    )


def test_iris_reaches_the_published_objective():
    model = cluster(load_iris(), 3, m=2)
    assert model.objective == pytest.approx(60.505711, abs=1e-6)
    assert sorted(model.sizes) == sorted(np.bincount(model.predict(load_iris()))) == [40, 50, 60]
    assert model.converged


@pytest.mark.parametrize("m", [2, 1.25, 1.37, 3])
def test_each_plain_iteration_agrees_with_scikit_fuzzy(m):
    points = load_iris()
    start = points[[0, 60, 120]] + 0.05
    memberships = reference.compute_memberships(points, start, m).T
    for iteration_count in range(1, 9):
        centers, memberships, *_ = skfuzzy.cmeans(points.T, 3, m, 0, 1, init=memberships)
        model = run_plain_iterations(points, start, iteration_count, m=m)
        assert_allclose(model.centers, centers, rtol=1e-10)
        assert_allclose(model.memberships(points), memberships.T, atol=1e-10)


@pytest.mark.parametrize("has_missing_values", [False, True])
@pytest.mark.parametrize("m", [1.25, 1.37, 2, 3])
@pytest.mark.parametrize("name", reference.DISTANCES)
def test_one_iteration_matches_the_reference(name, m, has_missing_values):
    points, start = make_blobs(150, 5, 4)
    weights = np.random.default_rng(0).uniform(0, 3, 150)
    if has_missing_values:
        points[::3, 1] = points[::5, 4] = np.nan
    distances = reference.DISTANCES[name]
    model = run_plain_iterations(points, start, 1, m=m, measure=name, weights=weights)
    centers = reference.update_centers(points, start, m, distances, weights)
    assert_allclose(model.centers, centers, rtol=1e-9)
    center_weights = (
        reference.compute_memberships(points, centers, m, distances) ** m * weights[:, None]
    )
    squared = reference.compute_partial_distances(points, centers, distances) ** 2
    assert model.objective == pytest.approx((center_weights * squared).sum(), rel=1e-9)
    assert_allclose(model.counts, center_weights.sum(axis=0), rtol=1e-9)
    squares = np.nansum(center_weights[:, :, None] * (points[:, None] - centers) ** 2, axis=0)
    assert_allclose(
        model.radii, np.sqrt(squares / (center_weights.T @ ~np.isnan(points))), rtol=1e-9
    )


@pytest.mark.parametrize("scale", ["none", "standard"])
@pytest.mark.parametrize("name", ["euclidean", "cosine", "tanimoto"])
def test_sparse_input_gives_the_dense_result(name, scale):
    points, _ = make_blobs(300, 30, 4)
    points[np.abs(points) < 6] = points[:, ::2] = 0
    start = points[:4] + 0.1 * (points[4:8] != 0)
    spread = points.std(axis=0) + ~points.any(axis=0) if scale == "standard" else 1
    actual = run_plain_iterations(sparse.csr_matrix(points), start, 3, measure=name, scale=scale)
    expected = run_plain_iterations(points / spread, start / spread, 3, measure=name)
    assert_allclose(actual.centers, expected.centers * spread, atol=1e-9)
    assert_allclose(actual.radii.toarray(), expected.radii * spread, atol=1e-7)
    assert_allclose(actual.memberships(points), expected.memberships(points / spread), atol=1e-9)


def test_sparse_distances_include_unseen_columns():
    model = run_plain_iterations(
        sparse.csr_array([[1.0, 0, 0], [0, 1, 0]]), [[1, 0, 0], [0, 1, 0]], 1
    )
    assert_allclose(model.distances(sparse.csr_array([[1.0, 0, 0, 0, 1]])) ** 2, [[1, 3]])


def test_centers_of_a_million_sparse_columns_stay_sparse():
    rng = np.random.default_rng(0)
    topics = np.arange(600) % 3
    columns = rng.integers(40, size=(600, 15)) * 7919 + topics[:, None] * 333_333
    coordinates = np.arange(600).repeat(15), columns.ravel()
    points = sparse.csr_array((np.ones(9000), coordinates), shape=(600, 10**6))
    model = cluster(points, 3, measure="cosine")
    assert model.stored_centers.nnz <= 3 * 120
    assert len(set(zip(topics, model.predict(points), strict=True))) == 3


@given(seed=seeds, m=fuzziness, name=measures)
def test_memberships_sum_to_one(seed, m, name):
    points, _ = make_blobs(60, 3, 4, seed)
    memberships = run_plain_iterations(points, points[:4], 1, m=m, measure=name).memberships(points)
    assert memberships.min() >= 0
    assert_allclose(memberships.sum(axis=1), 1)


@given(seed=seeds, m=fuzziness, has_missing_values=st.booleans())
def test_the_plain_euclidean_iteration_never_raises_the_objective(seed, m, has_missing_values):
    points, _ = make_blobs(80, 3, 4, seed, spread=4)
    start = points[:5].copy()
    points[:: 3 if has_missing_values else 999, 0] = np.nan
    model = run_plain_iterations(points, start, 12, m=m)
    objectives = np.array([*(objective for objective, _ in model.history), model.objective])
    assert (np.diff(objectives) <= 1e-12 * objectives[0]).all()


@given(
    seed=seeds,
    m=fuzziness,
    shift=st.sampled_from([0, 1e3, -1e7]),
    exponent=st.integers(-100, 100),
)
def test_centers_are_equivariant_under_shift_scale_and_permutation(seed, m, shift, exponent):
    points, start = make_blobs(80, 3, 4, seed, spread=2)
    expected, unit = run_plain_iterations(points, start, 4, m=m), 10.0**exponent
    moved = (np.random.default_rng(seed).permutation(points) + shift) * unit
    actual = run_plain_iterations(moved, (start + shift) * unit, 4, m=m)
    assert_allclose(actual.centers / unit - shift, expected.centers, atol=1e-6)
    assert actual.objective / unit**2 == pytest.approx(expected.objective, rel=1e-6)


@given(cuts=st.lists(st.integers(1, 199), max_size=5, unique=True), seed=seeds)
def test_statistics_do_not_depend_on_splits_or_merge_order(cuts, seed):
    points, centers = make_blobs(200, 3, 4, seed)
    points[7, 1] = np.nan
    scan = FuzzyScan(FeatureSpace(EUCLIDEAN), [centers], FuzzyCMeans(2))
    parts = [scan.summarize([Block(part)]) for part in np.split(points, sorted(cuts))]
    (whole,) = scan.summarize([Block(points)])
    for (merged,) in scan.merge(parts), scan.merge([scan.merge(parts[::-1][:2]), *parts[:-2]]):
        assert merged.row_count == 200
        assert merged.objective == pytest.approx(whole.objective, rel=1e-12)
        assert_allclose(merged.compute_centers(centers), whole.compute_centers(centers), atol=1e-12)


def test_thread_count_does_not_change_the_result():
    points, start = make_blobs(150_000, 8, 20)
    one, three = (run_plain_iterations(points, start, 2, threads=count) for count in (1, 3))
    assert_array_equal(one.centers, three.centers)


def test_far_outlier_does_not_reduce_precision():
    points, start = make_blobs(100, 2, 2)
    points, start = np.vstack([points, [1e13, 1e13]]), np.vstack([start, [1e13, 1e13]])
    expected = reference.update_centers(points[:-1], start[:-1], 2)
    assert_allclose(run_plain_iterations(points, start, 1).centers[:2], expected, rtol=1e-10)


def test_center_with_zero_weight_does_not_move():
    model = run_plain_iterations([[0.0], [1.0]], [[0.5], [1e6]], 2, m=1.01)
    assert_allclose(model.centers, [[0.5], [1e6]])


def test_the_iteration_limit_is_not_convergence():
    with pytest.warns(UserWarning, match="not converged"):
        model = fuzzy_kmeans(load_iris(), load_iris()[:3], max_iter=2)
    assert (model.passes, model.converged) == (2, False)


def test_input_arrays_are_not_modified():
    points, start = make_blobs(100, 20, 3)
    points[0, 0] = np.nan
    points.flags.writeable = start.flags.writeable = False
    for scale in "none", "standard", "minmax", "rows":
        assert np.isfinite(fuzzy_kmeans(points, start, scale=scale).memberships(points)).all()


@pytest.mark.parametrize(
    ("points", "centers", "options", "message"),
    [
        ([[0], [1]], [[0]], {"m": 1}, "m must be above 1"),
        ([[0], [1]], [[0]], {"m": float("nan")}, "m must be above 1"),
        ([[0], [1]], [[0]], {"m": "auto"}, "number or None"),
        ([[0], [1]], [[0]], {"scale": None}, "unknown scaling"),
        ([[0], [1]], [[0]], {"weights": "w"}, "weights"),
        ([[0], [1e80]], [[0]], {"measure": "squared-euclidean"}, "too large"),
        ([[0], [1]], [[0]], {"max_iter": 0}, "at least 1"),
        ([[0], [1]], [[0]], {"delta": -1}, "0 or more"),
        ([[0], [1]], [[0]], {"weights": [1, -1]}, "weights"),
        ([[0], [1]], [[0]], {"scale": "z"}, "unknown scaling"),
        ([[0], [1]], [[0, 1]], {}, "2 columns and the points have 1"),
        ([[0], [1]], [[np.nan]], {}, "has a missing value"),
        ([[0], [np.inf]], [[0]], {}, r"points\[1\] holds inf"),
        ([[np.nan]], [[0]], {}, "nothing to cluster"),
        ([[0.0], [0.0]], [[1]], {"measure": "cosine"}, "zero vector"),
        ([[0], [1e-200]], [[0]], {}, "rescale"),
        ([0, 1], [[0]], {}, "reshape"),
        ([["a"]], [[0]], {}, "real numbers"),
        (sparse.eye(2), [[0, 1]], {"measure": "manhattan"}, "sparse"),
    ],
)
def test_invalid_arguments_are_rejected(points, centers, options, message):
    with pytest.raises(InputError, match=message):
        fuzzy_kmeans(points, centers, **options)


@pytest.mark.parametrize("has_missing_values", [False, True])
def test_row_scaling_matches_zscore(has_missing_values):
    points, _ = make_blobs(50, 20, 3)
    points[0] = 0.1
    if has_missing_values:
        points[1::4, 0] = points[2::4, 7] = np.nan
    scaled = RowScaling().transform(points)
    assert not scaled[0].any()
    assert_allclose(scaled[1:], stats.zscore(points[1:], axis=1, nan_policy="omit"))


def test_row_scaling_applies_to_initial_centers():
    points, start = make_blobs(100, 8, 3)
    actual = run_plain_iterations(points + 500, start + 500, 1, scale="rows")
    scaled = (stats.zscore(rows, axis=1) for rows in (points, start))
    assert_allclose(actual.centers, reference.update_centers(*scaled, 2))


def test_a_constant_sparse_column_keeps_its_value_under_scaling():
    points = sparse.csr_array([[1.0, 0, 7], [2, 0, 7], [0, 5, 7], [0, 6, 7]])
    model = cluster(points, 2, scale="standard")
    assert model.centers[:, 2].tolist() == [7, 7]


def test_sparse_model_rejects_dense_points_of_another_width():
    model = cluster(sparse.csr_array([[1.0, 0, 7], [2, 0, 7], [0, 5, 7], [0, 6, 7]]), 2)
    with pytest.raises(InputError, match="2 features and the model 3"):
        model.predict([[1, 2]])


@given(
    st.integers(1, 60),
    st.integers(1, 9000),
    st.integers(1, 40),
    st.sampled_from("CF"),
)
@example(3, 25_013, 15, "F")
def test_matrix_product_in_strips_matches_numpy(clusters, rows, columns, order):
    random = np.random.default_rng(rows)
    weights = random.random((clusters, rows))
    points = np.asarray(random.random((rows, columns + 1)), order=order)[:, :-1]
    assert_allclose(multiply_matrices(weights, points), weights @ points, rtol=1e-12)
