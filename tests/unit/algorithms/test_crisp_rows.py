"""Skipping negligible memberships gives the sums of the full formulas."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from softcanopy.algorithms.objectives.crisp_rows import CrispFuzzyCMeans, choose_crisp_objective
from softcanopy.algorithms.objectives.fuzzy_cmeans import FuzzyCMeans
from softcanopy.algorithms.scans import build_pass
from softcanopy.core.blocks import Block
from softcanopy.core.dataset import InMemoryDataset
from softcanopy.core.schema import Schema
from softcanopy.distances.measures import EUCLIDEAN, get_measure
from softcanopy.models.scoring import Scorer
from softcanopy.pipeline.crisp_evaluation import CrispEvaluationScan
from softcanopy.pipeline.evaluate import EvaluationScan
from softcanopy.preprocessing.feature_space import FeatureSpace

K = 20


def make_separated_rows(seed=0, columns=20, row_count=3000):
    """Return separated blobs and centers near their means. The first rows lie between blobs."""
    random = np.random.default_rng(seed)
    centers = random.uniform(-30, 30, (K, columns))
    points = centers[random.integers(K, size=row_count)] + random.normal(size=(row_count, columns))
    points[:50] = 0.55 * points[50:100] + 0.45 * points[100:150]
    return points, centers + random.normal(0, 0.1, centers.shape)


def evaluate_rows(scan_class, rule, space, centers, block):
    scan = scan_class(Scorer(space, rule, centers, K), centers, Schema(()), sums_deviations=True)
    return scan.evaluate_block(block)


@given(
    seed=st.integers(0, 999),
    name=st.sampled_from(["euclidean", "squared-euclidean", "cosine", "manhattan"]),
    columns=st.sampled_from([5, 20]),
    offset=st.sampled_from([0, 1e4]),
    is_weighted=st.booleans(),
    has_missing_values=st.booleans(),
    noise_distance=st.sampled_from([np.inf, 5.5]),
)
def test_sums_match_float64(
    seed, name, columns, offset, is_weighted, has_missing_values, noise_distance
):
    points, centers = make_separated_rows(seed, columns)
    measure, random = get_measure(name), np.random.default_rng(seed)
    points[200], points[201] = centers[0], 0
    if measure.shift_invariant:
        points, centers = points + offset, centers + offset
    if has_missing_values:
        points[random.integers(3000, size=30), random.integers(columns, size=30)] = np.nan
        points[202] = np.nan
    block = Block(points, random.integers(0, 4, 3000) * 0.5 if is_weighted else None)
    space = FeatureSpace(measure, width=columns)
    noise_distance = noise_distance if measure == EUCLIDEAN else np.inf
    objectives = CrispFuzzyCMeans(1.1, noise_distance, "float32"), FuzzyCMeans(1.1, noise_distance)

    data = InMemoryDataset.from_block(block)
    actual, expected = (build_pass(data, space, o)([centers])[0] for o in objectives)
    assert_allclose(actual.compute_centers(centers), expected.compute_centers(centers), 0, 1e-3)
    assert_allclose(actual.objective, expected.objective, rtol=1e-3)

    expected, expected_scores = evaluate_rows(EvaluationScan, objectives[1], space, centers, block)
    _, scores = evaluate_rows(CrispEvaluationScan, objectives[1], space, centers, block)
    assert_array_equal(scores.best_memberships, expected_scores.best_memberships)
    for rule in objectives:
        actual, scores = evaluate_rows(CrispEvaluationScan, rule, space, centers, block)
        assert_array_equal(scores.clusters, expected_scores.clusters)
        assert_array_equal(actual.sizes, expected.sizes)
        assert actual.row_count == 3000
        for field in "weight", "radii", "mean_deviations", "squared_memberships", "entropy":
            assert_allclose(getattr(actual, field), getattr(expected, field), rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize(("m", "is_chosen"), [(1.1, True), (2, False)])
def test_is_chosen_only_where_most_rows_are_crisp(m, is_chosen):
    points, centers = make_separated_rows()
    objective, space = FuzzyCMeans(m, dtype="float32"), FeatureSpace(EUCLIDEAN, width=20)
    chosen = choose_crisp_objective(objective, space, centers, Block(points))
    assert isinstance(chosen, CrispFuzzyCMeans) == is_chosen


def test_a_center_without_rows_moves_as_in_float64():
    points, centers = make_separated_rows()
    centers[0] = 1000
    data, space = InMemoryDataset.from_block(Block(points)), FeatureSpace(EUCLIDEAN, width=20)
    actual, expected = (
        build_pass(data, space, objective)([centers])[0].compute_centers(centers)
        for objective in (CrispFuzzyCMeans(1.1, dtype="float32"), FuzzyCMeans(1.1))
    )
    assert_allclose(actual, expected, atol=1e-6)
    assert np.abs(actual[0]).max() < 100
