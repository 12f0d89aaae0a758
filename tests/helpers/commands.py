"""Helpers for tests that run whole commands."""

import math
import os
import subprocess
import sys
from pathlib import Path

from numpy.testing import assert_array_equal

from helpers.outputs import read_clustered_rows
from helpers.paths import IRIS, PROJECT
from helpers.points import make_blobs, write_csv
from softcanopy import load
from softcanopy.algorithms import solver
from softcanopy.jobs import MRFuzzyKMeans

SOFTCANOPY = [sys.executable, "-m", "softcanopy"]


NO_CONF = {"mrjob_args": ("--no-conf",)}


def run_script(name, *arguments, stdin=b""):
    command = [sys.executable, PROJECT / "jobs" / name, "--no-conf", "-q", *map(str, arguments)]
    return subprocess.run(command, input=stdin, capture_output=True)


def write_reversed_iris(directory):
    path = directory / "reversed.csv"
    path.write_text(
        "".join(",".join(line.split(",")[::-1]) + "\n" for line in IRIS.read_text().splitlines())
    )
    return path


def fail_in_pass(monkeypatch, number, error):
    calls, mapper = iter(range(1, 999)), MRFuzzyKMeans.mapper

    def run_mapper(self, key, blocks):
        if next(calls) == number:
            raise error
        return mapper(self, key, blocks)

    monkeypatch.setattr(MRFuzzyKMeans, "mapper", run_mapper)


def assert_same_result(out, expected_out):
    assert sorted(os.listdir(out)) == sorted(os.listdir(expected_out))
    assert_array_equal(load(out).centers, load(expected_out).centers)
    assert (out / "model.json").read_text() == (expected_out / "model.json").read_text()
    assert read_clustered_rows(out) == read_clustered_rows(expected_out)


def mispredict_convergence(monkeypatch):
    """Write 25,000 rows, and return arguments under which they are assigned after every pass."""
    monkeypatch.setattr(solver, "MAX_PREDICTED_MOVEMENT", math.inf)
    points, centers = make_blobs(25_000, 2, 4, spread=4)
    write_csv(Path("points.csv"), points)
    write_csv(Path("start.csv"), centers)
    return ["fkmeans", "-i", "points.csv", "-c", "start.csv", "-x", 2, "-cl"]
