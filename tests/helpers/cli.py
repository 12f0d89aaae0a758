"""Run the command line in the test process."""

from contextlib import redirect_stderr, redirect_stdout
from io import StringIO
from typing import NamedTuple

from softcanopy.jobs.cli.main import main


class CliResult(NamedTuple):
    status: int
    out: str
    err: str


def run_cli(*arguments):
    with redirect_stdout(StringIO()) as out, redirect_stderr(StringIO()) as err:
        status = main([str(argument) for argument in arguments] + ["--no-conf"])
    return CliResult(status, out.getvalue(), err.getvalue())


def run_cli_successfully(*arguments):
    result = run_cli(*arguments)
    assert result.status == 0, result.err
    return result


def get_cli_error(*arguments):
    """Return the one-line error of a command that must exit with status 2."""
    result = run_cli(*arguments, "--quiet")
    assert (result.status, result.out, result.err.count("\n")) == (2, "", 1), result
    return result.err
