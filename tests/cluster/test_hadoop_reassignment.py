"""A run on Hadoop that assigns its rows before it has converged, and so a second time."""

import pytest

from helpers.cli import run_cli_successfully
from helpers.cluster import assert_same_run
from helpers.commands import mispredict_convergence

pytestmark = pytest.mark.hadoop


def test_the_second_assignment_replaces_the_first(hadoop, monkeypatch):
    command = mispredict_convergence(monkeypatch)
    run_cli_successfully(*command, "-o", "expected", "-xm", "sequential")
    run_cli_successfully(*command, "-o", "out", *hadoop.flags)
    assert_same_run("out", "expected")
