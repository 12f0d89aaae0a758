"""Refitting a stored model, fitting in chunks, and stability."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from helpers.cli import get_cli_error, run_cli_successfully
from helpers.outputs import read_directory_contents
from helpers.points import make_blobs, write_csv
from softcanopy import ClusteringWarning, InputError, cluster, fuzzy_kmeans, load
from softcanopy.estimators import FuzzyKMeans

POINTS, CENTERS = make_blobs(2500, 4, 5, seed=2, spread=2.5)


def make_customers(row_count):
    """Return skewed columns with no density gaps, where a fresh fit renumbers the clusters."""
    values = np.random.default_rng(0).lognormal(size=(row_count, 4)) * [1, 10, 100, 1000]
    frame = pd.DataFrame(values, columns=["visits", "items", "refunds", "spending"])
    return frame.assign(phone=[f"secret-{index}" for index in range(row_count)])


@pytest.mark.filterwarnings("ignore::softcanopy.ClusteringWarning")
def test_customers_keep_their_segment():
    customers = make_customers(10_000)
    earlier = customers[:8000]
    model = cluster(earlier, 5)
    updated = model.update(customers[customers.columns[::-1]])
    assert (updated.predict(earlier) == model.labels).mean() >= 0.95
    assert (updated.m, updated.features, updated.rows) == (model.m, model.features, 10_000)
    assert updated.space.to_json() == model.space.to_json()


def test_update_on_rows_that_lack_a_cluster_warns():
    points = make_blobs(600, 4, 3)[0]
    model = cluster(points, 3)
    with pytest.warns(ClusteringWarning, match="center of cluster 2 moved"):
        model.update(points[model.labels != 2])


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_update_reports_center_shifts_and_preserves_the_original(container):
    model = fuzzy_kmeans(container(POINTS[:2000]), container(CENTERS), m=1.5)
    centers = model.centers.copy()
    updated = model.update(container(POINTS[:2000] + 0.5))
    assert_array_equal(model.centers, centers)
    assert_allclose(updated.notes.center_shifts, np.linalg.norm(updated.centers - centers, axis=1))
    assert_allclose(updated.centers, centers + 0.5, atol=0.02)


def test_command_line_update_matches_python(tmp_path, out):
    model = cluster(POINTS[:2000], 5, scale="standard")
    model.save(tmp_path / "old")
    path = write_csv(tmp_path / "new.csv", POINTS)
    result = run_cli_successfully(
        "cluster", path, "--model", tmp_path / "old", "-o", out, "--no-report"
    )
    assert_allclose(load(out).centers, model.update(POINTS).centers, atol=1e-6)
    assert "\nMoved         0: " in result.out


def test_update_inherits_weights_and_ignored_columns(tmp_path, out):
    make_customers(300).to_csv(path := tmp_path / "customers.csv", index=False)
    options = ("--ignore", "phone", "--weights", "visits", "--no-report")
    run_cli_successfully("cluster", path, "-k", 3, "-o", tmp_path / "old", *options)
    run_cli_successfully("cluster", path, "--model", tmp_path / "old", "-o", out, "--no-report")
    assert_allclose(load(out).counts, load(tmp_path / "old").counts, rtol=0.01)
    contents = read_directory_contents(out)
    directories = {file.parent.name for file, content in contents.items() if b"secret-" in content}
    assert directories == {"clusteredPoints"}


@pytest.mark.parametrize("option", [("-k", 4), ("-m", 1.7), ("--scale", "minmax")])
def test_update_rejects_other_settings(tmp_path, out, option):
    fuzzy_kmeans(POINTS, CENTERS).save(tmp_path / "old")
    path = write_csv(tmp_path / "new.csv", POINTS)
    message = get_cli_error("cluster", path, "--model", tmp_path / "old", "-o", out, *option)
    assert f"omit {option[0]}" in message


@pytest.mark.parametrize(("options", "expected"), [((), 1.4), (("-m", 2), 2)])
def test_fkmeans_inherits_m_unless_given(tmp_path, out, options, expected):
    fuzzy_kmeans(POINTS, CENTERS, m=1.4).save(tmp_path / "old")
    path = write_csv(tmp_path / "new.csv", POINTS)
    run_cli_successfully("fkmeans", "-i", path, "-c", tmp_path / "old", "-o", out, *options)
    assert load(out).m == expected


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array, pd.DataFrame])
def test_partial_fit_approaches_fit(container):
    expected = FuzzyKMeans(init=CENTERS, m=1.5).fit(container(POINTS)).model_
    estimator = FuzzyKMeans(init=CENTERS, m=1.5)
    for chunk in np.split(POINTS, [300, 301, 700, 1200, 2000]):
        estimator.partial_fit(container(chunk))
    assert_allclose(estimator.cluster_centers_, expected.centers, atol=0.1)
    assert_allclose(abs(estimator.model_.radii - expected.radii).max(), 0, atol=0.1)
    assert_allclose(estimator.model_.sizes, expected.sizes, rtol=0.05)
    assert estimator.model_.rows == len(POINTS)
    assert_array_equal(estimator.labels_, estimator.predict(container(chunk)))


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_separated_clusters_are_stable(container):
    points, _ = make_blobs(600, 6, 4)
    assert min(cluster(container(points), 4, stability=True).validity["stability"]) > 0.95


@pytest.mark.filterwarnings("ignore::softcanopy.ClusteringWarning")
def test_stability_is_low_only_where_a_cluster_is_split():
    rng = np.random.default_rng(0)
    points = np.vstack([rng.normal(size=(900, 6)), rng.normal(20, 0.5, (300, 6))])
    model = fuzzy_kmeans(points, points[[0, 1, 2, 3, -1]], m=1.1)
    *split, whole = model.compute_stability()
    assert max(split) < 0.6
    assert whole > 0.95


def test_summary_and_model_file_hold_low_stability(tmp_path, out):
    path = write_csv(tmp_path / "noise.csv", np.random.default_rng(0).normal(size=(400, 8)))
    result = run_cli_successfully("cluster", path, "-k", 5, "-o", out)
    assert "\nUnstable " in result.out
    assert len(json.loads((out / "model.json").read_text())["validity"]["stability"]) == 5


def test_stability_needs_the_sample():
    model = pickle.loads(pickle.dumps(fuzzy_kmeans(POINTS, CENTERS)))
    with pytest.raises(InputError, match="sample"):
        model.compute_stability()
