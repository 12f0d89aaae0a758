"""The profile scan and its sample."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import kstest

from softcanopy.core import serialization
from softcanopy.core.arrays import to_dense
from softcanopy.core.blocks import Block
from softcanopy.preprocessing.profile import ProfileScan

RNG = np.random.default_rng(0)
CONTINUOUS = RNG.normal(size=(3000, 3))
INPUTS = {
    "continuous": CONTINUOUS,
    "float32": CONTINUOUS.astype(np.float32),
    "binary": RNG.integers(2, size=(3000, 1)).astype(np.uint8),
    "runs": np.repeat(CONTINUOUS[:60], RNG.integers(1, 100, 60), axis=0),
    "constant": np.ones((3000, 2)),
    "periodic": np.tile(CONTINUOUS[:30], (100, 1)),
    "short": np.tile(CONTINUOUS[:3], (60, 1)),
    "sparse": scipy.sparse.csr_array(CONTINUOUS * (CONTINUOUS > 1)),
}


def compute_profile(points, bounds=(), size=200, seed=0):
    """Profile each split on its own, as tasks do, and merge the serialized summaries."""
    scan, bounds = ProfileScan(size, seed), [0, *bounds, points.shape[0]]
    blocks = (Block(points[start:stop]) for start, stop in zip(bounds, bounds[1:], strict=False))
    summaries = (scan.summarize(block.split_rows(700)) for block in blocks)
    return scan.finalize_profile(
        scan.merge(serialization.loads(serialization.dumps(s)) for s in summaries)
    )


@pytest.mark.parametrize("split_count", [2, 7, 100])
@pytest.mark.parametrize("name", INPUTS)
def test_the_profile_does_not_depend_on_the_splits(name, split_count):
    points, rng = INPUTS[name], np.random.default_rng(split_count)
    bounds = np.sort(rng.choice(np.arange(1, points.shape[0]), split_count - 1, replace=False))
    expected, actual = compute_profile(points), compute_profile(points, bounds)
    assert_array_equal(to_dense(actual.sample.points), to_dense(expected.sample.points))
    assert_allclose(actual.statistics.std, to_dense(points).std(axis=0, dtype=float), rtol=1e-5)


def test_the_sample_does_not_depend_on_the_memory_layout():
    profiles = [compute_profile(np.array(CONTINUOUS, order=order)) for order in "CF"]
    assert_array_equal(profiles[0].sample.points, profiles[1].sample.points)


def test_a_short_input_is_kept_whole():
    assert_array_equal(compute_profile(INPUTS["short"], [5, 6]).sample.points, INPUTS["short"])


def test_the_sample_is_uniform_and_in_input_order():
    values = compute_profile(np.arange(50_000.0)[:, None], size=2000).sample.points.ravel()
    assert len(values) == 2000
    assert (np.diff(values) > 0).all()
    assert kstest(values / 50_000, "uniform").pvalue > 0.001


@pytest.mark.parametrize("shuffle", [False, True])
def test_equal_rows_are_sampled_in_proportion(shuffle):
    values = np.append(np.zeros(20_000), np.arange(1.0, 30_001))
    values = np.random.default_rng(0).permutation(values) if shuffle else values
    sample = compute_profile(values[:, None], size=2000).sample.points
    assert np.mean(sample == 0) == pytest.approx(0.4, abs=0.04)


def test_the_seed_changes_the_sample():
    first, second = (compute_profile(CONTINUOUS, seed=seed).sample.points for seed in (0, 1))
    assert len(np.intersect1d(first[:, 0], second[:, 0])) < 40
