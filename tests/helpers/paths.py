"""The locations of the project and of the test data."""

from pathlib import Path

import pytest

PROJECT = Path(__file__).resolve().parents[2]
SHARED = PROJECT.parent / "shared"
DATA = PROJECT / "tests" / "data"
CASES = DATA / "cases"
MAHOUT_FILES = DATA / "mahout" / "files"
MAHOUT_GOLDEN = DATA / "mahout" / "golden"
IRIS = PROJECT / "data" / "iris.csv"
PENGUINS = PROJECT / "data" / "penguins.csv"


def get_shared_path(relative_path):
    """Return a path under `../shared`; skip the test if it does not exist."""
    path = SHARED / relative_path
    if not path.exists():
        pytest.skip(f"needs ../shared/{relative_path}, which is not distributed with the project")
    return path
