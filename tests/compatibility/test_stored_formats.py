"""tests/stored holds output as each format version wrote it; never regenerate it."""

import json

import pytest
from numpy.testing import assert_allclose, assert_array_equal

from helpers.cli import get_cli_error, run_cli_successfully
from helpers.outputs import get_field_values, read_clustered_rows
from helpers.paths import PROJECT
from softcanopy import load
from softcanopy.core.formatting import use_parameter_formatter
from softcanopy.jobs.flags import format_flag

STORED = PROJECT / "tests" / "stored"
pytestmark = pytest.mark.parametrize(
    "stored", sorted(STORED.glob("*/*")), ids=lambda path: f"{path.parent.name}-{path.name}"
)


def get_input_path(stored):
    return STORED / ("points.svm" if "sparse" in stored.name else "points.csv")


def assert_contains(actual, expected, path):
    """Assert that the JSON value `actual` equals `expected`, apart from additional keys."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_contains(actual[key], value, f"{path}.{key}")
    elif isinstance(expected, list):
        for index, pair in enumerate(zip(actual, expected, strict=True)):
            assert_contains(*pair, f"{path}[{index}]")
    else:
        assert actual == expected, path


@pytest.mark.parametrize("name", ["model.json", "_digest.json"])
def test_every_field_survives_loading(stored, name):
    with use_parameter_formatter(format_flag):
        saved = json.loads(b"".join(load(stored).to_files()[name]))
    original = json.loads((stored / name).read_bytes())
    del original["format"]
    assert_contains(saved, original, name)


def test_assign_reproduces_clustered_points(stored, out):
    run_cli_successfully("assign", get_input_path(stored), "--model", stored, "-o", out)
    expected, actual = read_clustered_rows(stored), read_clustered_rows(out)
    assert_array_equal(get_field_values(actual, "cluster"), get_field_values(expected, "cluster"))
    assert_allclose(
        get_field_values(actual, "membership").astype(float),
        get_field_values(expected, "membership").astype(float),
    )


def test_update_keeps_cluster_numbers_or_rejects_canopies(stored, out):
    options = ("--model", stored, "--no-report")
    if load(stored).kind == "canopy":
        assert "fkmeans" in get_cli_error("cluster", get_input_path(stored), "-o", out, *options)
        return
    run_cli_successfully("cluster", get_input_path(stored), "-o", out, *options)
    expected, actual = read_clustered_rows(stored), read_clustered_rows(out)
    assert_array_equal(get_field_values(actual, "cluster"), get_field_values(expected, "cluster"))


def test_final_clusters_start_fkmeans(stored, out):
    (final,) = stored.glob("clusters-*-final")
    run_cli_successfully("fkmeans", "-i", get_input_path(stored), "-c", final, "-o", out)
    assert load(out).k == load(stored).k


def test_clusterdump_lists_every_cluster(stored):
    (final,) = stored.glob("clusters-*-final")
    assert len(run_cli_successfully("clusterdump", "-i", final).out.splitlines()) == load(stored).k


def test_data_sample_holds_every_row(stored):
    assert load(stored).data_sample.points.shape[0] == len(read_clustered_rows(stored))
