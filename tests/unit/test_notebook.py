import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import softcanopy
from helpers.paths import PENGUINS
from helpers.points import load_iris


@pytest.fixture(scope="module")
def model():
    frame = pd.read_csv(PENGUINS).drop(columns="year")
    return softcanopy.cluster(frame.rename(columns={"body_mass_g": "<b>mass</b>"}), 3)


def test_summary_has_sizes_and_centers(model):
    summary = model.summary()
    assert_array_equal(summary["rows"], model.sizes)
    assert_allclose(summary[list(model.features)], model.centers)


def test_summary_names_the_distinctive_features(model):
    summary = model.summary()
    assert "flipper_length_mm 21" in summary["traits"][summary["flipper_length_mm"].idxmax()]


def test_summary_of_canopies_has_their_counts():
    canopies = softcanopy.find_canopies(load_iris(), 3, 2)
    assert_array_equal(canopies.summary()["rows"], canopies.counts)


def test_html_escapes_column_names(model):
    html = model._repr_html_()
    assert "&lt;b&gt;mass" in html
    assert "<b>mass" not in html
