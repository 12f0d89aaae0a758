"""The pass that writes clusteredPoints and evaluates the model."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from helpers.cli import run_cli_successfully
from helpers.outputs import get_field_values, read_clustered_rows
from helpers.points import make_blobs, write_csv
from softcanopy import cluster, load
from softcanopy.core import dataset
from softcanopy.core.progress import ProgressListener, use_listener
from softcanopy.estimators import FuzzyKMeans
from softcanopy.jobs import driver
from softcanopy.models import scoring
from softcanopy.models.base import Model

POINTS, _ = make_blobs(500, 3, 5, spread=2)


@pytest.fixture
def path(tmp_path):
    return write_csv(tmp_path / "points.csv", POINTS)


def test_writing_rows_does_not_change_the_evaluation(path, tmp_path, monkeypatch):
    expected = driver.fkmeans(path, tmp_path / "plain", k=5)
    monkeypatch.setattr(scoring, "MAX_BATCH_SCORES", 300)
    actual = driver.fkmeans(path, tmp_path / "assigned", k=5, memberships=True)
    assert_array_equal(actual.sizes, expected.sizes)
    assert_allclose(actual.radii, expected.radii)
    assert actual.validity == pytest.approx(expected.validity)
    rows = [[row.row for row in m.data_sample.ambiguous_rows] for m in (actual, expected)]
    assert rows[0] == rows[1]


def test_one_pass_follows_the_iterations(path, out):
    passes = []

    class PassRecorder(ProgressListener):
        def start_stage(self, title, row_count=None):
            passes.append(title)

    with use_listener(PassRecorder()):
        driver.cluster(path, out, 5, report=False)
    assert passes[passes.index("fuzzy k-means") + 1 :] == ["assigning the rows"]


def test_labels_come_from_the_fit(monkeypatch):
    expected = cluster(POINTS, 5, scale="none", outliers="none").predict(POINTS)
    monkeypatch.delattr(Model, "predict")
    assert_array_equal(FuzzyKMeans(5).fit(POINTS).labels_, expected)


@pytest.mark.parametrize(("requested", "expected_count"), [(2, 2), (9, 5)])
def test_top_memberships_are_the_largest_in_order(path, out, requested, expected_count):
    options = ("--top-memberships", requested, "--no-report")
    run_cli_successfully("cluster", path, "-k", 5, "-o", out, *options)
    rows, memberships = read_clustered_rows(out), load(out).memberships(POINTS)
    assert f"top_cluster_{expected_count + 1}" not in rows[0]
    for rank in range(1, expected_count + 1):
        clusters = get_field_values(rows, f"top_cluster_{rank}").astype(int)
        values = get_field_values(rows, f"top_membership_{rank}").astype(float)
        assert_array_equal(clusters, np.argsort(-memberships)[:, rank - 1])
        assert_allclose(values, np.sort(memberships)[:, -rank])


def test_label_names_rows_of_a_frame_in_several_blocks(monkeypatch):
    monkeypatch.setattr(dataset, "BLOCK_BYTES", 2000)
    frame = pd.DataFrame(POINTS, columns=["x", "y", "z"]).assign(tag=range(1, 501))
    rows = cluster(frame, 5, m=2, label="tag").data_sample.ambiguous_rows
    assert len(rows) == 15
    assert [row.label for row in rows] == [str(row.row) for row in rows]


def test_row_without_cluster_has_no_top_clusters():
    memberships = np.array([[0.25, 0.5, 0.25], [np.nan] * 3])
    clusters, values = scoring.find_top_memberships(memberships, 2)
    assert clusters.tolist() == [[1, 0], [-1, -1]]
    assert_array_equal(values, [[0.5, 0.25], [np.nan] * 2])
