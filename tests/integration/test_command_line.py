"""Usage errors, the summary, progress and logging."""

import json
import logging
import os
import pty
import subprocess
import sys

import pytest

from helpers.cli import get_cli_error, run_cli, run_cli_successfully
from helpers.commands import SOFTCANOPY, fail_in_pass
from helpers.paths import IRIS, PROJECT
from helpers.points import make_blobs, write_csv
from softcanopy.jobs.exit_status import configure_logging


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("fkmeans -k 3 -m 1", "m must be above 1"),
        ("cluster -m nan", "m must be above 1"),
        ("fkmeans", "-c"),
        ("fkmeans -c nowhere", "-c"),
        ("fkmeans -c {narrow}", "2 columns and the points have 4"),
        ("fkmeans -k 3 -x 0", "iteration limit"),
        ("fkmeans -k 3 -t 2", "threshold"),
        ("fkmeans -k 3 -e maybe", "true or false"),
        ("fkmeans -k 3 -cf 2", "unrecognized"),
        ("cluster -k 0", "k must be"),
        ("cluster -k 100001", "limit is 100,000"),
        ("cluster -k two", "expected a number or a range"),
        ("cluster --mem", "unrecognized"),
        ("cluster -dm euclid", "unknown distance"),
        ("cluster --threads 0", "--threads"),
        ("cluster --seed -1", "seed"),
        ("cluster missing.csv", "missing.csv"),
        ("cluster hdfs:///data", "-r hadoop"),
        ("canopy -t1 1 -t2 2", "T2 (2) must not exceed T1 (1)"),
        ("canopy -t1 3 -t2 2 -t3 1", "T4 (2) must not exceed T3 (1)"),
        ("canopy -t1 3 -t2 2 -t4 4 -xm sequential", "T4 (4) must not exceed T3 (3)"),
        ("canopy -t1 3", "both T1 and T2"),
        ("canopy -t1 3 -t2 0", "above 0"),
        ("assign --model nowhere", "model.json"),
        ("kmeans", "unknown command"),
    ],
)
def test_bad_usage_gets_one_line_before_any_job(tmp_path, out, monkeypatch, arguments, message):
    monkeypatch.setattr("mrjob.runner.MRJobRunner.run", lambda self: pytest.fail("a job started"))
    narrow = write_csv(tmp_path / "narrow.csv", [[1, 2], [3, 4]])
    assert message in get_cli_error(*arguments.format(narrow=narrow).split(), "-i", IRIS, "-o", out)
    assert not out.exists()


def test_json_summary(out):
    summary = json.loads(
        run_cli_successfully("cluster", IRIS, "-o", out, "--json", "--no-report").out
    )
    assert summary["k"] == len(summary["centers"])
    assert sum(summary["sizes"]) == 150
    assert {choice["name"] for choice in summary["choices"]} >= {"k", "m", "scale"}


def test_column_names_are_escaped_in_the_summary(tmp_path, out):
    data = write_csv(tmp_path / "a.csv", make_blobs(30, 2, 2)[0], "x\x1b[2J,y")
    assert (
        "\x1b" not in run_cli_successfully("cluster", data, "-k", 2, "-o", out, "--no-report").out
    )


def test_verbose_shows_the_mrjob_log(tmp_path, out):
    arguments = (
        "canopy",
        "--local-tmp-dir",
        tmp_path / "t",
        IRIS,
        "-o",
        out,
        "-ow",
        "-t1",
        3,
        "-t2",
        2,
    )
    assert "Running step" not in run_cli(*arguments).err
    assert f"Removing temp directory {tmp_path / 't'}" in run_cli(*arguments, "-v").err


@pytest.mark.parametrize(
    ("code", "excluded_modules"),
    [
        (
            "from softcanopy.jobs.cli.main import main; main(['cluster', '--help'])",
            "numpy mrjob rich",
        ),
        ("import softcanopy; softcanopy.cluster([[0], [1], [9]], 2)", "mrjob scipy pyarrow"),
        ("import softcanopy.jobs.fuzzy_kmeans", "scipy pyarrow rich threadpoolctl"),
    ],
)
def test_start_up_loads_only_what_it_needs(code, excluded_modules):
    at_exit = "import atexit, sys; atexit.register(lambda: print(*sys.modules)); "
    run = subprocess.run(
        [sys.executable, "-c", at_exit + code], capture_output=True, text=True, check=True
    )
    assert not set(excluded_modules.split()) & set(run.stdout.splitlines()[-1].split())


def test_terminal_shows_a_progress_bar(tmp_path):
    data = write_csv(tmp_path / "a.csv", make_blobs(500, 2, 1)[0])
    controller, terminal = pty.openpty()
    arguments = [
        "fkmeans",
        "-i",
        data,
        "-k",
        9,
        "-o",
        tmp_path / "out",
        "-x",
        10**6,
        "-cd",
        0,
        "-dm",
        "manhattan",
        "-r",
        "local",
        "--no-conf",
    ]
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "100"}
    with subprocess.Popen(
        [*SOFTCANOPY, *map(str, arguments)], stderr=terminal, env=environment
    ) as run:
        os.close(terminal)
        output = b""
        while b"centers moved" not in output:
            output += os.read(controller, 4096)
        run.terminate()
        while run.poll() is None and b"--resume" not in output:
            output += os.read(controller, 4096)
    os.close(controller)
    assert b"500 rows" in output
    assert b"\x1b[2K" in output


@pytest.mark.parametrize("verbose_flags", [["-v"], []])
def test_job_script_does_not_log_property_values(verbose_flags):
    secrets = ["-D", "fs.key=secret-1", "--cmdenv", "TOKEN=secret-2"]
    command = [sys.executable, PROJECT / "jobs/canopy.py", "--t1=3", "--t2=2", "--no-conf", IRIS]
    log = subprocess.run(
        [*command, *verbose_flags, *secrets], capture_output=True, check=True
    ).stderr
    assert b"Running step" in log
    assert b"secret" not in log


def test_logged_commands_have_their_property_values_masked(capsys):
    configure_logging(logging.INFO)
    command = "hadoop -D 'a=x y' -Db=x -cmdenv C=x=x --conf d=x --cmdenv=E=x -input f=g"
    logging.getLogger("mrjob.hadoop").info("> %s", command)
    configure_logging(None)
    assert capsys.readouterr().err.replace("'", "") == (
        "> hadoop -D a=*** -Db=*** -cmdenv C=*** --conf d=*** --cmdenv=E=*** -input f=g\n"
    )


def test_resume_hint_omits_property_values(out, monkeypatch):
    fail_in_pass(monkeypatch, 1, KeyboardInterrupt())
    message = run_cli("fkmeans", "-i", IRIS, "-k", 3, "-o", out, "-D", "key=secret", "-v").err
    assert "--resume" in message
    assert "secret" not in message


@pytest.mark.parametrize("is_pipe", [False, True], ids=["descriptor", "pipe"])
def test_closed_standard_error_does_not_end_the_run(out, is_pipe):
    reader, writer = os.pipe()
    os.close(reader)
    result = subprocess.run(
        [*SOFTCANOPY, "fkmeans", "-i", IRIS, "-k", "3", "-o", out, "--no-conf", "-v", "--json"],
        stdout=subprocess.PIPE,
        stderr=writer,
        preexec_fn=None if is_pipe else lambda: os.close(2),
    )
    os.close(writer)
    assert result.returncode == 0
    assert json.loads(result.stdout)["rows"] == 150
