"""What a user sees, and which files remain, when a run on Hadoop fails."""

import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from helpers.cli import get_cli_error, run_cli, run_cli_successfully
from helpers.cluster import assert_same_run, create_node_python, wrap_python, write_blob_files
from softcanopy.jobs.storage.hdfs import HadoopStorage

pytestmark = pytest.mark.hadoop


def get_fkmeans_arguments(points="in/points.csv"):
    return ["fkmeans", points, "-c", "in/start.csv", "--no-accelerate", "-x", 2]


def get_failure_message(*arguments):
    result = run_cli(*arguments, "--quiet")
    assert (result.status, result.out, result.err.count("\n")) == (1, "", 1), result
    return result.err


def start_cli(*arguments):
    """Start the command line in its own process, with mrjob's log on a pipe."""
    command = [sys.executable, "-m", "softcanopy", *map(str, arguments), "--no-conf", "-v"]
    environment = os.environ | {"TMPDIR": os.getcwd()}
    return subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment)


def read_until(process, pattern):
    match = next(filter(None, (re.search(pattern, line) for line in process.stderr)), None)
    assert match, f"the run ended before {pattern}"
    return match


@pytest.mark.parametrize(("line_end", "is_remote"), [("\n", True), ("\r\n", False)])
def test_a_bad_line_in_a_late_split_has_its_line_number(hadoop, line_end, is_remote):
    lines = write_blob_files(row_count=40_000).read_text().splitlines()
    lines[38_122] = "1.5,oops"
    Path("in/points.csv").write_text(line_end.join(lines), newline="")
    points = f"{hadoop.upload_directory('in') if is_remote else 'in'}/points.csv"
    arguments = [*get_fkmeans_arguments(points), "-o", "out", "--split-mb", 1]
    message = get_cli_error(*arguments, *hadoop.flags)
    assert f"{points}, line 38123: " in message
    assert "oops" in message
    assert not Path("out").exists()
    assert not hadoop.list_working_files()


def test_a_yarn_node_without_numpy(yarn, tmp_path):
    write_blob_files()
    yarn.python = create_node_python(tmp_path / "node")
    out = f"{yarn.root}/out"
    message = get_failure_message(*get_fkmeans_arguments(), "-o", out, *yarn.flags)
    assert "lacks the Python package numpy" in message
    assert yarn("fs", "-test", "-e", out, check=False).returncode == 1


@pytest.mark.parametrize("package", ["pyarrow", "scipy"])
def test_a_node_without_a_package(hadoop, tmp_path, package):
    Path("a.svm").write_text("0 1:1\n0 2:1\n")
    packages = {"numpy", "pyarrow", "scipy"} - {package}
    hadoop.python = create_node_python(tmp_path / "node", *packages)
    message = get_failure_message("cluster", "a.svm", "-o", "out", *hadoop.flags)
    assert f"lacks the Python package {package}" in message


def test_a_node_without_the_interpreter(hadoop):
    write_blob_files()
    hadoop.python = "/no/such/python"
    message = get_failure_message(*get_fkmeans_arguments(), "-o", "out", *hadoop.flags)
    assert 'Cannot run program "/no/such/python"' in message


def test_lost_rows_are_an_error(hadoop):
    write_blob_files(row_count=40_000)
    discard_input = """case "$mapreduce_task_attempt_id $*" in
        *_m_000000_*pack.py*) ;; *_m_000000_*--mapper*) cat >/dev/null ;; esac; exec "$@" """
    hadoop.python = wrap_python(hadoop.python, discard_input)
    arguments = [*get_fkmeans_arguments(), "-o", "out", "--split-mb", 1]
    message = get_failure_message(*arguments, *hadoop.flags)
    assert re.search(r"a pass saw [12]\d,\d{3} rows of the 40,000", message)


def test_input_that_grows_during_the_run_is_refused(hadoop, monkeypatch):
    write_blob_files()
    points = f"{hadoop.upload_directory('in')}/points.csv"
    upload_directory = HadoopStorage.upload_directory

    def append_and_upload(*arguments):
        hadoop("fs", "-appendToFile", "in/start.csv", points)
        upload_directory(*arguments)

    monkeypatch.setattr(HadoopStorage, "upload_directory", append_and_upload)
    message = get_cli_error(*get_fkmeans_arguments(points), "-o", "out", *hadoop.flags)
    assert "changed during the run" in message


def test_a_second_run_is_refused_until_the_first_is_killed(hadoop):
    write_blob_files()
    run_cli_successfully(*get_fkmeans_arguments(), "-x", 1, "-o", "inline")
    arguments = [*get_fkmeans_arguments(), "-x", 1, "-o", f"{hadoop.root}/out", *hadoop.flags]
    with start_cli(*arguments) as process:
        read_until(process, "completed successfully")
        process.send_signal(signal.SIGSTOP)
        message = get_cli_error(*arguments, "-ow")
        process.kill()
    assert "another run is writing" in message
    run_cli_successfully(*arguments, "--resume")
    assert_same_run(hadoop.download_path(f"{hadoop.root}/out"), "inline")
    assert not hadoop.list_working_files()


def test_resume_continues_after_a_failed_iteration(hadoop):
    write_blob_files()
    run_cli_successfully(*get_fkmeans_arguments(), "-o", "inline")
    arguments = [*get_fkmeans_arguments(), "-o", f"{hadoop.root}/out", *hadoop.flags]
    Path("broken/numpy").mkdir(parents=True)
    Path("broken/numpy/__init__.py").write_text("raise OSError('the disk is failing')")
    fail_second_iteration = f"""case "$*" in *fuzzy_kmeans.py*--mapper*)
        mkdir {os.getcwd()}/once 2>/dev/null || export PYTHONPATH={os.getcwd()}/broken ;; esac
        exec "$@" """
    python = wrap_python(hadoop.python, fail_second_iteration)
    assert "OSError: the disk is failing" in get_failure_message(*arguments, "--python-bin", python)
    log = run_cli_successfully(*arguments, "--resume", "-v").err
    assert len(re.findall(r"(?m)^> .*fuzzy_kmeans\.py", log)) == 1
    assert_same_run(hadoop.download_path(f"{hadoop.root}/out"), "inline")
    assert not hadoop.list_working_files()


def test_ctrl_c_kills_the_yarn_job(yarn):
    write_blob_files()
    yarn.python = wrap_python(yarn.python, f"touch {os.getcwd()}/running; exec sleep 600")
    with start_cli(*get_fkmeans_arguments(), "-o", f"{yarn.root}/out", *yarn.flags) as process:
        job_id = read_until(process, r"Running job: (\S+)")[1]
        while not Path("running").exists() and process.poll() is None:
            time.sleep(0.1)
        process.send_signal(signal.SIGINT)
        assert "interrupted; to " in process.stderr.read()
    assert process.returncode == 1
    assert "Job state: KILLED" in yarn("job", "-status", job_id).stdout
    assert not yarn.list_working_files()
