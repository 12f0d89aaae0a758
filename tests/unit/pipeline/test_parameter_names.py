"""Messages name Python parameters for Python callers, and flags on the command line."""

import json

import pytest

from helpers.cli import get_cli_error, run_cli_successfully
from helpers.paths import IRIS
from helpers.points import load_iris
from softcanopy import ClusteringWarning, InputError, cluster, load
from softcanopy.core.formatting import format_parameters, use_parameter_formatter
from softcanopy.jobs.flags import format_flag

UNCONVERGED = ("cluster", IRIS, "-k", 3, "-x", 1, "--no-accelerate")


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("raise `k=` or `max_canopies=`", "raise -k or --max-canopies"),
        ('use `scale="standard"`', "use --scale standard"),
        ("`keep_totals=True`, `header=False`", "--keep-totals, --no-header"),
        ("`centers` and a=b", "`centers` and a=b"),
    ],
)
def test_flag_spelling(message, expected):
    with use_parameter_formatter(format_flag):
        assert format_parameters(message) == expected


def test_python_error_names_parameter():
    with pytest.raises(InputError, match="`max_iter=`, must be"):
        cluster(load_iris(), 3, max_iter=0)


def test_command_line_error_names_flag(out):
    assert "-x, must be" in get_cli_error("cluster", IRIS, "-x", 0, "-o", out)


def test_python_warning_names_parameter():
    with pytest.warns(ClusteringWarning, match="raise `max_iter=`"):
        cluster(load_iris(), 3, max_iter=1, accelerate=False)


def test_stored_warning_follows_the_interface_that_reads_it(out):
    result = run_cli_successfully(*UNCONVERGED, "-o", out, "--json")
    assert "raise -x" in result.err
    assert "raise -x" in " ".join(json.loads(result.out)["warnings"])
    assert "raise -x" in (out / "report.html").read_text()
    assert "raise `max_iter=`" in " ".join(load(out).notes.warnings)
