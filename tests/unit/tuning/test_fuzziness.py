"""The choice of m."""

import numpy as np
import pytest

from helpers.datasets import get_choice, make_lattice_blobs
from helpers.points import load_iris
from softcanopy import ClusteringWarning, cluster
from softcanopy.tuning.fuzziness import estimate_max_fuzziness

pytestmark = pytest.mark.filterwarnings("error", "ignore:no cluster structure")


def test_iris_gets_the_textbook_result():
    model = cluster(load_iris(), 3, shape="sphere")
    assert (model.m, get_choice(model, "scale").value) == (2, "none")
    assert model.objective == pytest.approx(60.505711, abs=1e-6)


def test_the_published_estimate_of_m():
    estimates = [estimate_max_fuzziness(*shape) for shape in [(150, 4), (178, 13), (208, 60)]]
    assert estimates == pytest.approx([3.178562, 1.313711, 1.086259], abs=1e-6)


def test_m_is_lowered_until_the_halves_of_a_cluster_stay_apart():
    points, _ = make_lattice_blobs([3000] * 2, columns=100)
    model = cluster(points, 4)
    assert "drew together" in get_choice(model, "m").reason
    assert 1 / (model.m - 1) == pytest.approx(round(1 / (model.m - 1)))
    assert model.validity["partition_coefficient"] > 0.55  # merged pairs would give 0.5


def test_random_noise_gets_no_confident_memberships():
    points = np.random.default_rng(0).normal(size=(1500, 20))
    with pytest.warns(ClusteringWarning, match="no cluster structure"):
        model = cluster(points, 6)
    assert model.memberships(points).max() < 0.7


def test_overlapping_clusters_get_an_m_above_the_estimate():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(1500, 2)) @ rng.normal(size=(2, 20))
    points += rng.normal(0, 0.1, points.shape)
    assert cluster(points, 4, scale="none").m > estimate_max_fuzziness(1500, 20)
