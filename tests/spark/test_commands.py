"""The commands under -r spark give the inline runner's results."""

import os
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pyarrow
import pyarrow.parquet
import pytest

from helpers.cli import get_cli_error, run_cli, run_cli_successfully
from helpers.cluster import assert_same_run
from helpers.commands import SOFTCANOPY
from helpers.outputs import read_clustered_rows
from helpers.paths import IRIS, PENGUINS
from helpers.points import make_blobs, write_csv
from helpers.tables import load_table
from softcanopy import cluster, load
from softcanopy.core import serialization
from softcanopy.jobs.backends.spark import session
from softcanopy.models.scoring import Selection
from softcanopy.pipeline.assign import Assignment
from softcanopy.pipeline.evaluate import ClusterSizeScan
from softcanopy.tables.block_store import KeyedBlock

pytestmark = pytest.mark.spark

SPARK = ["-r", "spark", "--spark-master", "local[2]"]


@pytest.fixture(scope="module")
def points_file(tmp_path_factory):
    """Three splits at --split-mb 1."""
    points = make_blobs(60_000, 2, 5, spread=3)[0]
    return write_csv(tmp_path_factory.mktemp("input") / "points.csv", points, "x,y")


def run_on_both(command, tmp_path, spark_options=SPARK):
    run_cli_successfully(*command, "-o", tmp_path / "expected")
    return run_cli_successfully(*command, "-o", tmp_path / "out", *spark_options)


def test_cluster_matches_the_inline_runner(points_file, tmp_path):
    result = run_on_both(["cluster", points_file, "-k", 5, "--split-mb", 1], tmp_path)
    assert_same_run(tmp_path / "out", tmp_path / "expected")
    assert len(list(tmp_path.glob("out/clusteredPoints/part-*"))) > 1
    assert "iteration 1:" in result.err
    assert "5 clusters of 60,000 rows" in result.out


@pytest.mark.parametrize("shape", ["ellipsoid", "connected"])
def test_shapes_match_the_inline_runner(tmp_path, shape):
    run_on_both(["cluster", IRIS, "-k", 3, "--shape", shape, "--no-report"], tmp_path)
    assert_same_run(tmp_path / "out", tmp_path / "expected")


def test_canopy_on_parquet_files_matches_the_inline_runner(tmp_path):
    (tmp_path / "in").mkdir()
    for index, part in enumerate(np.split(make_blobs(900, 2, 4)[0], [1, 400])):
        table = pyarrow.table({"x": part[:, 0], "y": part[:, 1], "tag": ["a"] * len(part)})
        pyarrow.parquet.write_table(table, tmp_path / f"in/{index}.parquet")
    run_on_both(["canopy", tmp_path / "in", "-t1", 3, "-t2", 2, "-cl"], tmp_path)
    assert_same_run(tmp_path / "out", tmp_path / "expected")


def test_assign_matches_the_inline_runner(tmp_path):
    run_cli_successfully("fkmeans", PENGUINS, "-k", 3, "-o", tmp_path / "model")
    result = run_on_both(["assign", PENGUINS, "--model", tmp_path / "model"], tmp_path)
    assert read_clustered_rows(tmp_path / "out") == read_clustered_rows(tmp_path / "expected")
    assert "344 rows" in result.out


def test_bad_line_is_reported_with_its_number(points_file, tmp_path, out):
    lines = points_file.read_text().splitlines()
    lines[50_000] = "1.5,oops"
    (tmp_path / "a.csv").write_text("\n".join(lines))
    message = get_cli_error("cluster", tmp_path / "a.csv", "-o", out, "--split-mb", 1, *SPARK)
    assert "a.csv, line 50001:" in message
    assert not out.exists()


def test_terminated_run_cleans_up_and_resumes(points_file, tmp_path, out):
    command = ["fkmeans", points_file, "-k", "7", "--no-accelerate", "-cd", "0", "-x", "25", "-cl"]
    (temporary_directory := tmp_path / "tmp").mkdir()
    environment = os.environ | {"TMPDIR": str(temporary_directory)}
    arguments = [*SOFTCANOPY, *command, "-o", out, *SPARK, "--no-conf", "-q"]
    with subprocess.Popen(arguments, env=environment, stderr=subprocess.PIPE, text=True) as run:
        while not (out / "clusters-1").exists() and run.poll() is None:
            time.sleep(0.02)
        run.send_signal(signal.SIGTERM)
        assert run.stderr.read().endswith("--resume\n")
    assert {path.name.partition("-")[0] for path in out.iterdir()} == {"clusters"}
    assert list(temporary_directory.iterdir()) == []
    progress = run_on_both([*command, "--resume"], tmp_path).err
    assert "iteration 1:" not in progress
    assert_same_run(out, tmp_path / "expected")


def test_lost_executor_changes_no_result(points_file, tmp_path, out):
    """The executors' interpreter is a wrapper that records each executor's process id."""
    (python := tmp_path / "python").write_text(
        f"#!/bin/sh\necho $PPID >> {shlex.quote(str(tmp_path / 'executors'))}\n"
        f'exec {shlex.quote(sys.executable)} "$@"\n'
    )
    python.chmod(0o755)
    command = ["fkmeans", points_file, "-k", "7", "--no-accelerate", "-cd", "0", "-x", "12", "-cl"]
    command += ["--split-mb", "1"]
    options = ["-r", "spark", "--spark-master", "local-cluster[2,1,1024]", "--python-bin", python]
    arguments = [*SOFTCANOPY, *command, "-o", out, *options, "--no-conf", "-v"]
    with (
        open(tmp_path / "log", "w") as log,
        subprocess.Popen(arguments, stderr=log, stdout=log) as run,
    ):
        while not (out / "clusters-2").exists() and run.poll() is None:
            time.sleep(0.02)
        os.kill(int(Path(tmp_path, "executors").read_text().split()[0]), signal.SIGKILL)
    assert run.returncode == 0, Path(tmp_path, "log").read_text()[-3000:]
    assert "Lost executor" in Path(tmp_path, "log").read_text()
    run_cli_successfully(*command, "-o", tmp_path / "expected")
    assert_same_run(out, tmp_path / "expected")
    assert load(out).passes == 12


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--engine spark", "-r inline does not support --engine spark"),
        ("-r spark --engine streaming", "does not support"),
        ("-r spark --spark-deploy-mode cluster", "client mode"),
        ("-r spark --spark-submit-bin missing-program", 'extra "spark"'),
        ("-r spark --ignore nothing", "nothing"),
    ],
)
def test_bad_usage_is_reported_before_spark_starts(out, options, message):
    assert message in get_cli_error("cluster", IRIS, "-o", out, *options.split())


def test_failure_of_spark_submit_gives_its_cause_without_secrets(out):
    options = ["-r", "spark", "--spark-master", "nonsense", "-D", "key=secret", "-v"]
    result = run_cli("cluster", IRIS, "-o", out, *options)
    assert result.status == 1
    assert "Master must" in result.err.splitlines()[-1]
    assert "secret" not in result.err


def test_a_wide_parquet_part_keeps_all_of_its_files(tmp_path, monkeypatch):
    monkeypatch.setattr("softcanopy.tables.writer._ROW_GROUP_BYTES", 1)
    monkeypatch.setattr("softcanopy.tables.writer._MAX_COLUMN_CHUNKS", 1)
    table = load_table(IRIS)
    scan = ClusterSizeScan(cluster(table.points, 3).create_scorer())
    assignment = serialization.dumps(Assignment(scan, Selection(), table.schema, "parquet"))
    blocks = iter([KeyedBlock("0", table.blocks[0])] * 2)
    (directory := tmp_path / "points").mkdir()
    session._write_partition(None, assignment, str(directory), 0, blocks)
    assert sorted(os.listdir(directory)) == ["part-00000.parquet", "part-00000_00001.parquet"]
