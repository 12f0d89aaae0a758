"""The choice of the transform and of the measure."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.preprocessing import RobustScaler

from helpers import hard_tables
from helpers.datasets import assert_clusters_recovered, get_choice, make_lattice_blobs, score_labels
from helpers.points import load_iris
from softcanopy import InputError, cluster

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize(("factor", "offset"), [(1e-100, 0), (1e100, 0), (1, 1e11)])
def test_units_do_not_matter(factor, offset):
    points, labels = make_lattice_blobs([100] * 4)
    assert_clusters_recovered(points * factor + offset, labels)


@pytest.mark.parametrize(
    ("factors", "measure", "expected"),
    [(1, None, "none"), ([1, 1, 100], None, "standard"), ([1, 1, 100], "tanimoto", "none")],
)
def test_columns_of_different_units_are_standardized(factors, measure, expected):
    points = make_lattice_blobs([100] * 4, columns=3)[0] * factors
    assert get_choice(cluster(points, 2, m=1.1, measure=measure), "scale").value == expected


def test_pixels_are_not_scaled():
    pixels = load_digits().data[:300] * (np.random.default_rng(0).random((300, 64)) < 0.9)
    assert get_choice(cluster(pixels, 5), "scale").value == "none"


def test_an_outlier_does_not_cause_scaling():
    points = np.vstack([make_lattice_blobs([100] * 4, columns=3)[0], [[2000, 0, 0]]])
    assert get_choice(cluster(points, 5), "scale").value == "none"


def test_principal_components_are_not_scaled():
    digits = load_digits()
    points = PCA().fit_transform(digits.data)
    model = cluster(points, 10, shape="sphere")
    assert get_choice(model, "scale").value == "none"
    assert score_labels(model, points, digits.target) > 0.6


def test_clusters_along_one_column_survive_mixed_units():
    points, labels = hard_tables.make_one_informative_column(np.random.default_rng(0))
    assert_clusters_recovered(points * np.logspace(-2, 3, 10), labels)


@pytest.mark.parametrize("scale", ["standard", "minmax", "robust"])
def test_an_outlier_does_not_flatten_its_column(scale):
    points, labels = hard_tables.make_mixed_units_with_typo(np.random.default_rng(0))
    assert_clusters_recovered(points, labels, 5, scale=scale)


def test_robust_scaling_equals_scikit_learns():
    points = make_lattice_blobs([100] * 3, columns=3)[0] * [1, 50, 0.1]
    scaled = cluster(points, 3, scale="robust").space.transform(points)
    assert_allclose(scaled, RobustScaler().fit_transform(points), atol=1e-12)


def test_centers_under_logarithms_are_in_the_input_units():
    points, labels = hard_tables.make_log_normal(np.random.default_rng(0))
    model = cluster(points, 4, shape="sphere")
    geometric_means = np.exp(pd.DataFrame(np.log(points)).groupby(labels).mean().to_numpy())
    assert get_choice(model, "scale").value == "log"
    assert_allclose(model.centers[model.predict(geometric_means)], geometric_means, rtol=0.05)


def test_a_rare_cluster_is_not_skew():
    points, _ = make_lattice_blobs([900, 100], columns=3, spacing=30)
    assert get_choice(cluster(points - points.min(), 2), "scale").value == "none"


def test_logarithms_need_a_non_negative_column():
    with pytest.raises(InputError, match="non-negative"):
        cluster(-load_iris(), 3, scale="log")


@pytest.mark.parametrize(("sign", "expected"), [(1, "cosine"), (-1, "euclidean")])
def test_sparse_non_negative_input_gets_cosine_distance(sign, expected):
    points = scipy.sparse.csr_array(sign * np.repeat(np.eye(3), 3, axis=0))
    assert cluster(points, 3).measure == expected


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["lat", "lon"], "sphere"),
        (["start_lng", "start_lat"], "sphere"),
        (["plate", "long"], "none"),
    ],
)
def test_coordinates_are_recognized_by_name(names, expected):
    frame = pd.DataFrame(make_lattice_blobs([50] * 3)[0], columns=names)
    assert get_choice(cluster(frame, 3), "scale").value == expected


@pytest.mark.parametrize("scale", ["none", "standard"])
def test_a_categorical_column_has_the_variance_of_a_numeric_one(scale):
    frame = pd.DataFrame(100 * make_lattice_blobs([200] * 4)[0], columns=["x", "y"])
    frame["plan"] = np.random.default_rng(0).choice(list("abcd"), len(frame))
    model = cluster(frame, 4, scale=scale, categorical=["plan"])
    variances = model.space.transform(pd.get_dummies(frame).to_numpy(float)).var(axis=0)
    assert variances[2:].sum() == pytest.approx(variances[:2].mean())
