"""Canopy pruning on Hadoop, whose nodes have no SciPy."""

import pytest

from helpers.cli import run_cli_successfully
from helpers.pruning import K, assert_same_pruned_run, write_pruning_input

pytestmark = pytest.mark.hadoop


def test_a_pruned_fit_matches_sequential_mode(hadoop, tmp_path):
    points = write_pruning_input(tmp_path / "points.csv")
    command = ["cluster", points, "-k", K, "-x", 1, "--no-report"]
    run_cli_successfully(*command, "-o", "expected", "-xm", "sequential")
    run_cli_successfully(*command, "-o", "out", "--split-mb", 1, *hadoop.flags)
    assert_same_pruned_run("out", "expected")
