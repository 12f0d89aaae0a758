"""Fixtures for tests of whole commands."""

import pytest

from helpers.cli import run_cli_successfully
from helpers.points import make_blobs, write_csv
from softcanopy import load


@pytest.fixture(scope="session")
def multipass_run(tmp_path_factory):
    """A command that takes several accelerated passes, and its uninterrupted result."""
    directory = tmp_path_factory.mktemp("slow")
    data = write_csv(directory / "points.csv", make_blobs(30_000, 2, 5, spread=5)[0])
    arguments = ["cluster", data, "-k", 6, "-cd", 1e-7, "--no-report"]
    run_cli_successfully(*arguments, "-o", directory / "expected")
    assert load(directory / "expected").passes > 4
    return arguments, directory / "expected"
