"""On large input, the evaluation can also be the pass that confirms convergence."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from helpers import reference
from helpers.points import make_blobs
from softcanopy import cluster, fuzzy_kmeans
from softcanopy.algorithms import solver
from softcanopy.algorithms.scans import FuzzyScan
from softcanopy.core.dataset import InMemoryDataset
from softcanopy.pipeline.evaluate import EvaluationScan

ROW_COUNT = 30_000


@pytest.fixture
def scan_types(monkeypatch):
    """The type of each iteration or evaluation scan over all rows, in order."""
    types, run, summarize = [], InMemoryDataset.run, EvaluationScan.summarize_with_labels

    def record_run(dataset, scan):
        if dataset.row_count == ROW_COUNT and isinstance(scan, FuzzyScan):
            types.append(FuzzyScan)
        return run(dataset, scan)

    def record_evaluation(scan, blocks):
        types.append(EvaluationScan)
        return summarize(scan, blocks)

    monkeypatch.setattr(InMemoryDataset, "run", record_run)
    monkeypatch.setattr(EvaluationScan, "summarize_with_labels", record_evaluation)
    return types


def assert_converged(model, points):
    update = reference.update_centers(points, model.centers, model.m)
    assert model.converged
    assert np.linalg.norm(update - model.centers, axis=1).max() <= model.delta
    assert_array_equal(model.labels, model.predict(points))


def test_separated_clusters_need_one_iteration_scan(scan_types):
    points, _ = make_blobs(ROW_COUNT, 30, 5)
    model = cluster(points, 5)
    assert scan_types == [FuzzyScan, EvaluationScan]
    assert model.passes == len(model.history) == 2
    assert_converged(model, points)


def test_iteration_continues_after_a_wrong_prediction(scan_types, monkeypatch):
    monkeypatch.setattr(solver, "MAX_PREDICTED_MOVEMENT", np.inf)
    points, _ = make_blobs(ROW_COUNT, 2, 6, spread=3)
    model = cluster(points, 6, m=2)
    assert scan_types.count(EvaluationScan) > 1
    assert_converged(model, points)


def test_textbook_iterations_are_all_run(scan_types):
    points, centers = make_blobs(ROW_COUNT, 30, 5)
    model = fuzzy_kmeans(points, centers, m=1.1, accelerate=False)
    assert scan_types == [FuzzyScan] * model.passes + [EvaluationScan]


def test_history_caps_outliers_in_the_confirming_pass(scan_types):
    points, _ = make_blobs(ROW_COUNT, 30, 5)
    points[:20] *= 50
    model = cluster(points, 5)
    assert scan_types == [FuzzyScan, EvaluationScan]
    (first, _), (last, _) = model.history
    assert last <= first < model.objective
    assert_allclose(last, first, rtol=1e-3)
