"""The choice of T1 and T2."""

import numpy as np
import pytest

from helpers.datasets import get_choice, make_lattice_blobs
from softcanopy import find_canopies

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize("columns", [2, 20])
def test_cross_validated_thresholds_fit_the_clusters(columns):
    model = find_canopies(make_lattice_blobs([500] * 6, columns, spacing=20)[0])
    assert model.counts.tolist() == [500] * 6
    assert (get_choice(model, "T1").value, get_choice(model, "T2").value) == (model.t1, model.t2)
    assert model.t2 in [t2 for t2, _, _ in model.notes.threshold_curve]


def test_chosen_thresholds_respect_the_limit():
    points = np.random.default_rng(0).normal(size=(20_000, 30))
    assert 1 < find_canopies(points, max_canopies=200).k <= 200
