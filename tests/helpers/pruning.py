"""An input that is large enough for canopy pruning, and the comparison of two fits to it."""

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from helpers.outputs import read_clustered_rows
from helpers.points import write_csv
from softcanopy import load

K = 520  # its sample is larger than the ordinary one, and so needs a scan


def write_pruning_input(path):
    """Write 1.3 MB of rows without clusters."""
    return write_csv(path, np.random.default_rng(0).normal(size=(22_000, 3)))


def assert_same_pruned_run(out, expected_out):
    """Pruned passes use float32, so the splits affect the centers' last digits."""
    model, expected = load(out), load(expected_out)
    assert "pruning" in [choice.name for choice in model.notes.choices]
    assert model.passes == expected.passes
    assert_allclose(model.centers, expected.centers, atol=1e-4)
    assert_allclose(model.radii, expected.radii, atol=1e-4)
    clusters = [int(row["cluster"]) for row in read_clustered_rows(out)]
    assert_array_equal(np.bincount(clusters, minlength=K), model.sizes)
    expected_clusters = [int(row["cluster"]) for row in read_clustered_rows(expected_out)]
    assert np.mean(np.equal(clusters, expected_clusters)) > 0.999
