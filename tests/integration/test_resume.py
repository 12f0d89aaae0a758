"""An interrupted run resumes to the same result, and only with the same input and parameters."""

import errno
import os
import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from helpers.cli import get_cli_error, run_cli, run_cli_successfully
from helpers.commands import SOFTCANOPY, assert_same_result, fail_in_pass
from helpers.outputs import read_directory_contents
from helpers.paths import IRIS
from softcanopy import load

# Kills the driver just before its Nth rename to a matching path; a rename creates every result.
KILL_AT_RENAME = """
import itertools, os, signal, sys
from softcanopy.jobs.cli.main import main
renames = itertools.count(1)
def watch(event, arguments):
    watched = event == "os.rename" and sys.argv[2] in str(arguments[1])
    if watched and next(renames) == int(sys.argv[1]):
        os.kill(os.getpid(), signal.SIGKILL)
sys.addaudithook(watch)
sys.exit(main(sys.argv[3:]))
"""


@pytest.mark.parametrize(
    ("count", "target"),
    [
        (1, "part-"),
        (2, "_state"),
        (1, "clusters-1"),
        (1, "clusters-4"),
        (1, "Points"),
        (1, "model.json"),
        (1, "-final"),
    ],
)
def test_a_killed_driver_resumes_to_the_same_result(multipass_run, out, tmp_path, count, target):
    arguments, expected_out = multipass_run
    command = [
        sys.executable,
        "-c",
        KILL_AT_RENAME,
        count,
        target,
        *arguments,
        "-o",
        out,
        "--no-conf",
    ]
    killed = subprocess.run(
        list(map(str, command)), capture_output=True, env=os.environ | {"TMPDIR": str(tmp_path)}
    )
    assert killed.returncode == -signal.SIGKILL
    assert not list(out.glob("*-final"))
    assert all((directory / "_state.json").exists() for directory in out.glob("clusters-*"))
    assert "--resume" in get_cli_error(*arguments, "-o", out)
    run_cli_successfully(*arguments, "-o", out, "--resume")
    assert_same_result(out, expected_out)


def test_ctrl_c_names_the_command_that_resumes(multipass_run, out):
    arguments = [*map(str, multipass_run[0]), "-o", str(out), "--no-conf"]
    command = [*SOFTCANOPY, *arguments, "-r", "local"]
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, text=True, start_new_session=True
    ) as run:
        while not (out / "clusters-1").exists() and run.poll() is None:
            time.sleep(0.02)
        assert "another run" in get_cli_error(*arguments, "-ow")
        os.killpg(run.pid, signal.SIGINT)
        errors = run.stderr.read()
    assert run.returncode == 1
    assert "Traceback" not in errors
    assert errors.endswith("--resume\n")
    assert not (out / "_softcanopy_work").exists()
    run_cli_successfully(*arguments, "--resume")
    np.testing.assert_allclose(load(out).centers, load(multipass_run[1]).centers, atol=1e-6)


@pytest.fixture
def interrupted_run(multipass_run, out, tmp_path, monkeypatch):
    """The command that resumes a run whose third pass failed, and that run's input file."""
    name, original, *options = multipass_run[0]
    data = shutil.copy(original, tmp_path / "points.csv")
    fail_in_pass(monkeypatch, 3, OSError(errno.EIO, "the task's own error"))
    failed = run_cli(name, data, *options, "-o", out)
    assert failed.status == 1
    assert "the task's own error" in failed.err
    assert sorted(os.listdir(out)) == ["clusters-0", "clusters-1", "clusters-2"]
    return [name, data, *options, "-o", out, "--resume"], data


def test_resume_rejects_other_parameters(interrupted_run, out):
    before = read_directory_contents(out)
    for change, message in (
        (["-m", 1.5], "fuzziness"),
        (["-k", 7], "k was 6"),
        (["--seed", 1], "seed"),
        (["--memberships"], "clusteredPoints"),
    ):
        assert message in get_cli_error(*interrupted_run[0], *change)
    assert read_directory_contents(out) == before


def test_resume_rejects_changed_input(interrupted_run, out):
    command, data = interrupted_run
    before, text = read_directory_contents(out), data.read_text()
    index = text.rindex(".") + 1
    for edited in (
        text + "1,1\n",
        f"{text[:index]}{(int(text[index]) + 1) % 10}{text[index + 1 :]}",
    ):
        data.write_text(edited)
        assert "changed" in get_cli_error(*command)
    assert read_directory_contents(out) == before


def test_resume_continues_after_the_last_checkpoint(interrupted_run, multipass_run, out):
    progress = run_cli_successfully(*interrupted_run[0]).err
    assert "iteration 3:" in progress
    assert "iteration 2:" not in progress
    assert "canopies" not in progress
    assert_array_equal(load(out).centers, load(multipass_run[1]).centers)


def test_resume_of_a_finished_run_changes_nothing(multipass_run, out):
    before = read_directory_contents(shutil.copytree(multipass_run[1], out))
    assert "iteration" not in run_cli_successfully(*multipass_run[0], "-o", out, "--resume").err
    assert read_directory_contents(out) == before


def test_overwrite_that_stopped_before_any_checkpoint_resumes(out):
    run_cli_successfully("fkmeans", "-i", IRIS, "-k", 2, "-o", out)
    run_cli_successfully("fkmeans", "-i", IRIS, "-k", 3, "-o", out, "-ow", "--resume")
    assert load(out).k == 3


def test_failed_overwrite_preserves_the_earlier_results(multipass_run, out, tmp_path, monkeypatch):
    arguments, expected_out = multipass_run
    run_cli_successfully("cluster", IRIS, "-k", 2, "-o", out)
    before = read_directory_contents(out)
    assert "distinct" in get_cli_error("cluster", IRIS, "-k", 500, "-o", out, "-ow")
    assert read_directory_contents(out) == before
    fail_in_pass(monkeypatch, 3, OSError(errno.ENOSPC, "No space left on device"))
    assert run_cli(*arguments, "-o", out, "-ow").status == 1
    assert before.items() <= read_directory_contents(out).items()
    run_cli_successfully(*arguments, "-o", out, "-ow", "--resume")
    assert_same_result(out, expected_out)
