"""Missing values and the codes that stand for them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from helpers import hard_tables
from helpers.datasets import assert_clusters_recovered, get_choice, make_lattice_blobs, score_labels
from softcanopy import cluster, load

pytestmark = pytest.mark.filterwarnings("error")


def test_missing_values_form_no_clusters_of_their_own():
    points, labels = make_lattice_blobs([400] * 5, columns=10)
    points[np.random.default_rng(1).random(points.shape) < 0.1] = np.nan
    assert_clusters_recovered(points, labels)


def make_readings():
    points, labels = make_lattice_blobs([300] * 3, columns=4)
    return 3 * points + 50, labels


@pytest.mark.parametrize(
    ("code", "count"), [(-999, 5), (9999, 90), (-200, 400), (1e6, 20), (-1, 30)]
)
def test_a_code_gives_the_result_of_a_missing_value(code, count):
    points, _ = make_readings()
    points[:count, 0] = np.nan
    coded = np.nan_to_num(points, nan=code)
    model = cluster(coded, 3)
    assert get_choice(model, "missing").value == f"{code:.10g}"
    assert_allclose(model.centers, cluster(points, 3).centers, rtol=1e-6)


def test_a_saved_model_applies_its_codes(tmp_path):
    points, _ = make_readings()
    points[:20, 1] = -999
    cluster(points, 3).save(tmp_path)
    model, missing = load(tmp_path), np.where(points == -999, np.nan, points)
    assert_allclose(model.memberships(points), model.memberships(missing))


@pytest.mark.parametrize(("value", "count"), [(0, 50), (-999, 1)])
def test_zeros_and_single_values_are_no_codes(value, count):
    points, _ = make_readings()
    points += 1000
    points[:count, 0] = value
    assert cluster(points, 3).space.missing_codes is None


def test_an_outlier_does_not_hide_a_code():
    points, _ = make_readings()
    points[:20, 0], points[20, 0] = -999, -700
    assert get_choice(cluster(points, 3), "missing").value == "-999"


def test_a_price_tier_is_no_code():
    points, labels = make_readings()
    points[labels == 0, 0] = 999
    assert cluster(points, 3).centers[:, 0].max() == pytest.approx(999, rel=1e-3)


def test_codes_are_values_without_outlier_handling():
    points, _ = make_readings()
    points[:90, 0] = -999
    model = cluster(points, 4, scale="none", outliers="none")
    assert model.centers[:, 0].min() == pytest.approx(-999, rel=0.01)


@pytest.mark.parametrize("k", [4, None])
def test_no_row_joins_a_cluster_set_apart_by_a_column_that_it_lacks(k):
    points, _ = hard_tables.make_outliers_beside_missing_values(np.random.default_rng(0))
    model = cluster(points, k)
    far_mask = model.centers[:, 2] > 100
    assert np.flatnonzero(far_mask[model.predict(points)]).tolist() == list(range(30))


def test_a_cluster_set_apart_by_several_columns_keeps_its_incomplete_rows():
    points, labels = hard_tables.make_missing_values(np.random.default_rng(6))
    assert score_labels(cluster(points, 5), points, labels) > 0.97
