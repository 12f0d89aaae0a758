"""Canopy pruning under -r spark."""

import pytest

from helpers.cli import run_cli_successfully
from helpers.pruning import K, assert_same_pruned_run, write_pruning_input

pytestmark = pytest.mark.spark


def test_a_pruned_fit_matches_sequential_mode(tmp_path):
    command = ["cluster", write_pruning_input(tmp_path / "points.csv"), "-k", K, "--no-report"]
    run_cli_successfully(*command, "-o", tmp_path / "expected", "-xm", "sequential")
    options = ["-r", "spark", "--spark-master", "local[2]", "--split-mb", 1]
    run_cli_successfully(*command, "-o", tmp_path / "out", *options)
    assert len(list(tmp_path.glob("out/clusteredPoints/part-*"))) > 1
    assert_same_pruned_run(tmp_path / "out", tmp_path / "expected")
