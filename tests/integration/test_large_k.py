"""A pruned fit gives the same result on every runner, and after an interruption."""

import errno
import re

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from helpers.cli import run_cli, run_cli_successfully
from helpers.commands import assert_same_result, fail_in_pass
from helpers.outputs import read_clustered_rows
from helpers.points import write_csv
from softcanopy import cluster, load

K = 520  # its sample is larger than the ordinary one, and so needs a scan


@pytest.fixture(scope="module")
def pruned_run(tmp_path_factory):
    directory = tmp_path_factory.mktemp("large_k")
    points = np.random.default_rng(0).normal(size=(22_000, 2))
    data = write_csv(directory / "points.csv", points)
    arguments = ["cluster", data, "-k", K, "--no-report"]
    result = run_cli_successfully(*arguments, "-o", directory / "expected")
    return arguments, directory / "expected", points, result.out


def test_the_summary_names_pruning_and_its_flag(pruned_run):
    assert re.search(r"\d+ canopies", pruned_run[3])
    assert "--no-accelerate" in pruned_run[3]


def test_written_memberships_are_exact(pruned_run):
    _, out, points, _ = pruned_run
    rows, expected = read_clustered_rows(out)[:500], load(out).memberships(points[:500])
    assert_array_equal([int(row["cluster"]) for row in rows], expected.argmax(axis=1))
    assert_allclose([float(row["membership"]) for row in rows], expected.max(axis=1), rtol=1e-5)


def test_the_python_function_gives_the_same_centers(pruned_run):
    _, out, points, _ = pruned_run
    assert_allclose(cluster(points, K).centers, load(out).centers, atol=1e-4)


@pytest.mark.parametrize("options", [["-xm", "sequential"], ["-r", "local", "--threads", 2]])
def test_every_runner_gives_the_same_centers(pruned_run, out, options):
    arguments, expected_out, _, _ = pruned_run
    run_cli_successfully(*arguments, "-o", out, *options)
    assert_allclose(load(out).centers, load(expected_out).centers, atol=1e-4)


def test_an_interrupted_run_resumes_to_the_same_result(pruned_run, out, monkeypatch):
    arguments, expected_out, _, _ = pruned_run
    fail_in_pass(monkeypatch, 2, OSError(errno.EIO, "the task's own error"))
    assert run_cli(*arguments, "-o", out).status == 1
    run_cli_successfully(*arguments, "-o", out, "--resume")
    assert_same_result(out, expected_out)
