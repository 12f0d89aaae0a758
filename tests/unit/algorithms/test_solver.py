"""Acceleration reduces the number of passes without changing the result."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_sample_image

from helpers.datasets import make_lattice_blobs
from softcanopy import ClusteringWarning, cluster, fuzzy_kmeans
from softcanopy.algorithms.objectives.fuzzy_cmeans import FuzzyCMeans
from softcanopy.algorithms.scans import FuzzyScan
from softcanopy.algorithms.surrogate import SampleSurrogate
from softcanopy.core import parallel, serialization
from softcanopy.core.blocks import Block
from softcanopy.core.dataset import InMemoryDataset
from softcanopy.core.schema import Schema
from softcanopy.core.settings import FuzzySettings
from softcanopy.distances.measures import EUCLIDEAN
from softcanopy.pipeline.fit_fuzzy import fit_fuzzy
from softcanopy.pipeline.fuzzy_start import start_from_centers
from softcanopy.pipeline.prepare import FitContext
from softcanopy.preprocessing.feature_space import FeatureSpace
from softcanopy.tuning.restarts import relocate_centers

SETTINGS = FuzzySettings()
# With no clusters the objective is nearly flat, so runs are long and extrapolation often fails.
UNIFORM_POINTS = np.random.default_rng(0).random((80_000, 2))


@pytest.fixture(autouse=True)
def one_thread():
    with parallel.use_threads(1):
        yield


def build_context(points, block_rows=50_000, scale="none"):
    blocks = InMemoryDataset(list(Block(points).split_rows(block_rows)), len(points))
    return FitContext.from_dataset(blocks, Schema((), ("x", "y")), EUCLIDEAN, scale)


def fit(context, centers, save=lambda checkpoint: None):
    return fit_fuzzy(context, SETTINGS, start_from_centers(context, SETTINGS, centers), save)


def test_a_photo_takes_a_fifth_of_the_passes():
    pixels = load_sample_image("china.jpg").reshape(-1, 3).astype(float)
    start = np.random.default_rng(0).choice(pixels, 8)
    fast, plain = (fuzzy_kmeans(pixels, start, accelerate=on) for on in (True, False))
    assert 5 * fast.passes <= plain.passes
    assert fast.objective <= plain.objective * 1.005


def test_a_photo_ends_no_worse_than_the_best_of_some_random_starts():
    pixels = load_sample_image("flower.jpg").reshape(-1, 3).astype(float)
    random = np.random.default_rng(0)
    starts = [pixels.mean(axis=0) + random.normal(size=(12, 3)) for _ in range(4)]
    best = min(fuzzy_kmeans(pixels, start).objective for start in starts)
    assert cluster(pixels, 12, m=2, scale="none").objective <= best * 1.001


@pytest.mark.parametrize("rows", [3, 120])
def test_relocation_keeps_the_center_of_a_small_cluster(rows):
    small = np.random.default_rng(1).normal([1.3, 0.5], 0.01, (rows, 2))
    context = build_context(np.vstack([UNIFORM_POINTS, small]))
    grid = [((x + 0.5) / 4, (y + 0.5) / 4) for x in range(4) for y in range(4)]
    centers = relocate_centers(context.sample, np.array([(1.3, 0.5), *grid]), 1.1)
    assert_allclose(centers[0], [1.3, 0.5], atol=0.02)


def test_blobs_converge_within_six_passes():
    model = cluster(make_lattice_blobs([10_000] * 20, columns=4, spacing=5)[0], 20)
    assert model.converged
    assert model.passes <= 6


@pytest.mark.parametrize("scale", ["none", "standard"])
def test_long_run_does_not_amplify_rounding_errors(scale):
    contexts = (build_context(UNIFORM_POINTS[:40_000], rows, scale) for rows in (50_000, 7001))
    first, second = (fit(context, UNIFORM_POINTS[:30]) for context in contexts)
    assert first.passes == second.passes > 10
    assert_allclose(first.centers, second.centers, rtol=0, atol=1e-14)


@pytest.mark.parametrize(("rows", "k"), [(80_000, 14), (30_000, 24)], ids=["guided", "anderson"])
def test_a_stored_checkpoint_leads_to_the_same_result(rows, k):
    stored, points = [], UNIFORM_POINTS[:rows]
    uninterrupted = fit(
        build_context(points), points[:k], lambda point: stored.append(serialization.dumps(point))
    )
    for record in stored[:3] + stored[3::6]:
        resumed = fit_fuzzy(build_context(points), SETTINGS, serialization.loads(record))
        assert resumed.centers.tolist() == uninterrupted.centers.tolist()
        assert resumed.history == uninterrupted.history


@pytest.mark.parametrize("limit", range(1, 9))
def test_iteration_limit_warns_and_never_increases_the_objective(limit):
    points = UNIFORM_POINTS[:30_000]
    with pytest.warns(ClusteringWarning, match="not converged"):
        model = fuzzy_kmeans(points, points[:30], max_iter=limit)
    assert not model.converged
    assert model.objective <= min(objective for objective, _ in model.history)


def test_warm_start_preserves_a_center_without_sample_rows():
    points, _ = make_lattice_blobs([100_000] * 2)
    points[123] = 1e6
    start = np.vstack([cluster(points[200:2000], 2).centers, points[123]])
    assert fuzzy_kmeans(points, start).sizes[2] == 1


def test_surrogate_has_the_fixed_point_of_the_full_data():
    points, _ = make_lattice_blobs([2000] * 3, spacing=3)
    points[::7, 0] = np.nan

    objective, space = FuzzyCMeans(2), FeatureSpace(EUCLIDEAN)
    fixed_point = fuzzy_kmeans(points, points[1:4], delta=1e-10).centers
    sample = SampleSurrogate(
        InMemoryDataset.from_block(Block(points[:500])), space, objective, 6000
    )
    (full,) = FuzzyScan(space, [fixed_point], objective).summarize([Block(points)])
    corrected = sample.build_corrected_pass(fixed_point, full)
    assert (
        np.abs(sample.run_pass([fixed_point])[0].compute_centers(fixed_point) - fixed_point).max()
        > 0.01
    )
    assert_allclose(
        corrected([fixed_point])[0].compute_centers(fixed_point), fixed_point, atol=1e-8
    )
