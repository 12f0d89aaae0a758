import json
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score

from helpers.points import make_blobs
from helpers.shapes import make_rings, make_shape
from softcanopy import InputError, cluster, fuzzy_kmeans, load
from softcanopy.estimators import FuzzyKMeans
from softcanopy.report.page import render
from softcanopy.report.plots.outlines import compute_outlines
from softcanopy.report.report_data import ReportData

pytestmark = pytest.mark.filterwarnings(
    "ignore::softcanopy.ClusteringWarning", "error::RuntimeWarning"
)
each_shape = pytest.mark.parametrize("shape", ["ellipsoid", "connected"])


@cache
def fit_shape(shape):
    points, labels = make_shape(shape, 900)
    return points, labels, cluster(points, 2, shape=shape, scale="none")


@each_shape
def test_clusters_are_found_and_numbered_by_size(shape):
    points, labels, model = fit_shape(shape)
    assert np.array_equal(model.predict(points), 1 - labels)
    assert_allclose(model.centers, [points[labels == i].mean(axis=0) for i in (1, 0)], atol=0.02)
    assert_allclose(model.radii, [points[labels == i].std(axis=0) for i in (1, 0)], rtol=0.02)


@each_shape
def test_a_stored_model_scores_identically(shape, tmp_path):
    points, _, model = fit_shape(shape)
    model.save(tmp_path / "model.json")
    loaded = load(tmp_path / "model.json")
    assert (type(loaded), loaded.shape) == (type(model), shape)
    assert np.array_equal(loaded.memberships(points), model.memberships(points))


@pytest.mark.parametrize(
    ("shape", "key"), [("ellipsoid", "prior_roots"), ("connected", "prototype_clusters")]
)
def test_a_damaged_model_is_rejected(shape, key, tmp_path):
    path = tmp_path / "model.json"
    fit_shape(shape)[2].save(path)
    stored = json.loads(path.read_text())
    path.write_text(json.dumps(stored | {key: stored[key][:1]}))
    with pytest.raises(InputError, match="is damaged"):
        load(path)


def test_a_connected_membership_is_the_sum_over_the_prototypes():
    model, points = fit_shape("connected")[2], np.random.default_rng(0).normal(0, 2, (50, 2))
    distances, masks = cdist(points, model.prototypes), np.eye(2)[model.prototype_clusters]
    powers = distances ** (-2 / (model.m - 1))
    assert_allclose(
        model.memberships(points), powers / powers.sum(axis=1)[:, None] @ masks, atol=1e-7
    )
    assert_allclose(model.distances(points).min(axis=1), distances.min(axis=1))


def test_covariances_are_those_of_the_clusters():
    points, labels, model = fit_shape("ellipsoid")
    assert_allclose(model.covariances, [np.cov(points[labels == i].T) for i in (1, 0)], rtol=0.01)


@pytest.mark.parametrize(("shape", "outlier"), [("ellipsoid", [3.6, -4.8]), ("connected", [0, 5])])
def test_outliers_are_judged_by_the_shape(shape, outlier):
    points, _, model = fit_shape(shape)
    assert model.detect_outliers([outlier]).tolist() == [True]
    assert model.detect_outliers(points).mean() < 0.005


@each_shape
def test_far_rows_do_not_affect_the_clusters(shape):
    points, labels, _ = fit_shape(shape)
    model = cluster(np.vstack([points, [[900, 0], [0, -700], [-500, 800]]]), 2, shape=shape)
    assert adjusted_rand_score(labels, model.labels[:-3]) == 1
    assert model.detect_outliers([[900, 0]]).all()


@each_shape
def test_missing_values_are_clustered_on_the_other_columns(shape):
    points, labels, _ = fit_shape(shape)
    points = np.column_stack(
        [points, points + np.random.default_rng(0).normal(0, 0.01, points.shape)]
    )
    points[::7, 0] = points[3::7, 3] = points[5] = np.nan
    model = cluster(points, 2, shape=shape, scale="none")
    assert model.labels[5] == -1
    assert adjusted_rand_score(np.delete(labels, 5), np.delete(model.labels, 5)) > 0.99


@each_shape
def test_weights_move_the_centers(shape):
    points, labels, _ = fit_shape(shape)
    weights = np.where(points[:, 0] > 0, 3.0, 1.0)
    model = cluster(points, 2, shape=shape, scale="none", weights=weights)
    expected = [np.average(points[labels == i], 0, weights[labels == i]) for i in (1, 0)]
    assert_allclose(model.centers, expected, atol=0.03)


BLOBS = make_blobs(90, 3, 3)[0]
DEGENERATE = {
    "constant column": (np.column_stack([BLOBS, np.full(90, 7.0)]), 3),
    "collinear columns": (np.column_stack([BLOBS, BLOBS.sum(axis=1), BLOBS[:, 0]]), 3),
    "fewer rows than columns": (make_blobs(6, 20, 2)[0], 2),
    "one row per cluster": (BLOBS[:3], 3),
    "equal rows": (np.ones((9, 2)), 1),
    "two distinct rows": (np.eye(2).repeat(5, axis=0), 2),
    "one column": (BLOBS[:, :1], 2),
    "many columns": (make_blobs(60, 100, 3)[0], 3),
    "huge offset": (BLOBS + 1e12, 3),
    "huge values": (BLOBS * 1e140, 3),
    "tiny values": (BLOBS * 1e-140, 3),
    "float32": (BLOBS.astype(np.float32), 3),
    "k chosen for few rows": (BLOBS[:7], None),
}


@each_shape
@pytest.mark.parametrize("name", DEGENERATE)
def test_degenerate_data_give_finite_results(shape, name):
    points, k = DEGENERATE[name]
    model = cluster(points, k, shape=shape, scale="none")
    assert model.k == (k or model.k)
    assert model.sizes.all()
    assert np.isfinite([*model.centers.flat, *model.radii.flat, model.objective]).all()
    assert_allclose(model.memberships(points).sum(axis=1), 1)


@each_shape
def test_given_centers_keep_their_order(shape):
    points, centers = make_blobs(300, 3, 3)
    assert_allclose(fuzzy_kmeans(points, centers, shape=shape).centers, centers, atol=0.4)


@each_shape
def test_an_update_keeps_the_shape_and_the_numbers(shape):
    points, _, model = fit_shape(shape)
    updated = model.update(points[::2] + 0.05)
    assert updated.shape == shape
    assert np.array_equal(updated.labels, model.labels[::2])


@each_shape
def test_the_estimator_fits_each_shape(shape):
    points, labels, _ = fit_shape(shape)
    estimator = FuzzyKMeans(2, shape=shape).fit(points)
    assert adjusted_rand_score(labels, estimator.predict(points)) == 1
    assert estimator.transform(points).shape == (len(points), 2)


def test_the_estimator_defaults_to_spheres():
    assert FuzzyKMeans(2).fit(make_rings(300)[0]).model_.shape == "sphere"


@pytest.mark.parametrize(
    ("points", "options", "message"),
    [
        (BLOBS, {"shape": "cube"}, "must be one of"),
        (sparse.csr_array(BLOBS), {"shape": "connected"}, "needs dense input"),
        (BLOBS, {"shape": "ellipsoid", "measure": "manhattan"}, "needs Euclidean distance"),
        (BLOBS, {"shape": "ellipsoid", "k": 251}, "at most 250 clusters"),
    ],
)
def test_unsupported_combinations_are_rejected(points, options, message):
    with pytest.raises(InputError, match=message):
        cluster(points, **options)


@pytest.mark.parametrize("extra_columns", [0, 3])
def test_a_projected_ellipse_spans_two_standard_deviations(extra_columns):
    points = np.pad(fit_shape("ellipsoid")[0], [(0, 0), (0, extra_columns)])
    data = ReportData.from_model(cluster(points, 2, shape="ellipsoid", scale="standard"))
    rows = data.projection.points[data.sample.ranking.best == 0]
    deviations = compute_outlines(data)[0][0] - rows.mean(axis=0)
    squared = np.vecdot(deviations, deviations @ np.linalg.inv(np.cov(rows.T)))
    assert_allclose(np.sqrt(squared), 2, rtol=0.03)


@pytest.mark.parametrize(
    ("shape", "text"), [("ellipsoid", "Each ellipse"), ("connected", "Lines join")]
)
def test_the_report_explains_the_outlines(shape, text):
    assert text in render(fit_shape(shape)[2])
