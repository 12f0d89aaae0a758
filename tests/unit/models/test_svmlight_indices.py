"""scikit-learn shifts the indices of a 1-based svmlight file; softcanopy keeps them."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

from helpers.cli import get_cli_error, run_cli_successfully
from helpers.outputs import get_field_values, read_clustered_rows
from helpers.points import make_blobs
from softcanopy import InputError, cluster, load


def write_svmlight(directory, zero_based):
    points, _ = make_blobs(90, 5, 3)
    path = str(directory / "points.svm")
    dump_svmlight_file(points, np.zeros(90), path, zero_based=zero_based)
    return path


def test_shifted_matrix_is_rejected(tmp_path, out):
    path = write_svmlight(tmp_path, zero_based=False)
    run_cli_successfully("cluster", path, "-k", 3, "--no-report", "-o", out)
    with pytest.raises(InputError, match=r"zero_based=True, n_features=6"):
        load(out).predict(load_svmlight_file(path)[0])


@pytest.mark.parametrize("zero_based", [False, True])
def test_unshifted_matrix_gets_the_training_labels(tmp_path, out, zero_based):
    path = write_svmlight(tmp_path, zero_based)
    run_cli_successfully("cluster", path, "-k", 3, "--no-report", "-o", out)
    expected = get_field_values(read_clustered_rows(out), "cluster").astype(int)
    assert_array_equal(load(out).predict(load_svmlight_file(path, zero_based=True)[0]), expected)


def test_model_of_shifted_matrix_rejects_the_file(tmp_path, out):
    path = write_svmlight(tmp_path, zero_based=False)
    cluster(load_svmlight_file(path)[0], 3).save(tmp_path / "model")
    assert "1-based" in get_cli_error("assign", path, "--model", tmp_path / "model", "-o", out)
