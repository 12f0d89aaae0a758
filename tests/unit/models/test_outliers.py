"""Outlier detection, and the columns and summaries that report it."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from helpers.cli import run_cli_successfully
from helpers.outputs import get_field_values, read_clustered_rows
from helpers.points import make_blobs, write_csv
from softcanopy import InputError, cluster, find_canopies, fuzzy_kmeans, load
from softcanopy.jobs import driver

POINTS, CENTERS = make_blobs(600, 3, 3, seed=1)
FAR_ROWS = np.array([[90.0, 0, 0], [0, -120, 0]])
FIT_COMMANDS = [
    ("cluster", "-k", 3, "--no-report"),
    ("fkmeans", "-k", 3, "-cl"),
    ("canopy", "-t1", 7, "-t2", 6, "-cl"),
]


@pytest.fixture(scope="module")
def model_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("model")
    fuzzy_kmeans(POINTS, CENTERS).save(directory)
    return directory


def run_assign(points, model_directory, out, *options):
    path = write_csv(out.with_name("new.csv"), points)
    return run_cli_successfully("assign", path, "--model", model_directory, "-o", out, *options)


@pytest.mark.parametrize(
    "fit",
    [
        lambda: cluster(POINTS, 3),
        lambda: fuzzy_kmeans(POINTS, CENTERS),
        lambda: find_canopies(POINTS, 7, 6),
    ],
    ids=["cluster", "fuzzy_kmeans", "find_canopies"],
)
def test_only_far_rows_are_outliers_after_loading(fit, out):
    fit().save(out)
    rows = np.vstack([POINTS, np.full((1, 3), np.nan), FAR_ROWS])
    assert_array_equal(np.flatnonzero(load(out).detect_outliers(rows)), [601, 602])


@pytest.mark.parametrize("command", FIT_COMMANDS, ids=lambda command: command[0])
def test_clustered_points_end_with_distance_and_outlier(command, tmp_path, out):
    run_cli_successfully(*command, "-i", write_csv(tmp_path / "points.csv", POINTS), "-o", out)
    rows = read_clustered_rows(out)
    assert list(rows[0]) == ["row", "cluster", "membership", "distance", "outlier"]
    distances = get_field_values(rows, "distance").astype(float)
    assert_allclose(distances, load(out).distances(POINTS).min(axis=1))
    assert set(get_field_values(rows, "outlier")) == {"false"}


def test_outlier_keeps_its_nearest_cluster(model_directory, out):
    run_assign(FAR_ROWS, model_directory, out)
    rows = read_clustered_rows(out)
    assert get_field_values(rows, "outlier").tolist() == ["true", "true"]
    expected = load(model_directory).distances(FAR_ROWS).argmin(axis=1)
    assert_array_equal(get_field_values(rows, "cluster").astype(int), expected)


def test_summary_counts_training_outliers(tmp_path, out):
    path = write_csv(tmp_path / "points.csv", np.vstack([POINTS, FAR_ROWS]))
    centers = write_csv(tmp_path / "centers.csv", CENTERS)
    result = run_cli_successfully("fkmeans", "-i", path, "-c", centers, "-o", out)
    assert "Outliers      2 rows" in result.out
    assert load(out).outlier_count == 2


def test_assign_reports_shares_beside_those_of_training(model_directory, out):
    result = run_assign(POINTS[:200], model_directory, out, "--json")
    summary, model = json.loads(result.out), load(model_directory)
    assert_allclose(summary["shares"], np.bincount(model.predict(POINTS[:200])) / 200)
    assert_allclose(summary["training_shares"], model.sizes / 600)
    assert "warning" not in result.err


def test_assign_warns_of_changed_units(model_directory, out):
    result = run_assign(POINTS * [100, 1, 1], model_directory, out)
    assert "of the rows are outliers, against 0.0% in training" in result.err


def test_assign_warns_of_changed_shares(model_directory, out):
    rows = POINTS[load(model_directory).predict(POINTS) == 2]
    assert "cluster 2 has 100.0% of the rows" in run_assign(rows, model_directory, out).err


def test_few_rows_are_no_evidence_of_drift(model_directory, out):
    assert "warning" not in run_assign(POINTS[:2], model_directory, out).err


def test_driver_returns_row_count_with_drift(model_directory, tmp_path, out):
    row_count = driver.assign(write_csv(tmp_path / "far.csv", FAR_ROWS), model_directory, out)
    assert row_count == 2
    assert row_count.drift.outlier_share == 1


def test_unknown_outlier_mode_is_rejected():
    with pytest.raises(InputError, match="`outliers=` must be"):
        cluster(POINTS, 3, outliers="drop")
