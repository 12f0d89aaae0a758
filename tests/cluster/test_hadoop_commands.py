"""Every command and both scripts on Hadoop, compared with the same run on this machine."""

import gzip
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose

from helpers.cli import get_cli_error, run_cli_successfully
from helpers.cluster import (
    assert_same_rows,
    assert_same_run,
    create_node_python,
    wrap_python,
    write_blob_files,
)
from helpers.outputs import get_field_values, read_clustered_rows
from helpers.paths import IRIS, MAHOUT_FILES, PROJECT
from helpers.points import make_blobs
from softcanopy.core.progress import ProgressListener, use_listener
from softcanopy.jobs import MRFuzzyKMeans, driver
from softcanopy.jobs.backends.hadoop import HadoopBackend

pytestmark = pytest.mark.hadoop

# The first attempt of each job's first mapper does all of its work, and then fails.
FAIL_ONCE = """
"$@" || exit
case "$mapreduce_task_attempt_id $*" in *_m_000000_0*--mapper*) exit 1 ;; esac
"""


def run_script(name, *arguments):
    command = [sys.executable, PROJECT / "jobs" / name, "--no-conf", "-q", *arguments]
    process = subprocess.run(command, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    return [json.loads(line) for line in process.stdout.splitlines()]


def assert_same_clusters(records, expected):
    assert expected
    for name in ("n", "center"):
        values = [get_field_values(clusters, name) for clusters in (records, expected)]
        assert_allclose(*values, rtol=1e-12, atol=1e-9)


def get_driver_options(python, *properties):
    arguments = ("--no-conf", f"--python-bin={python}", *(f"--jobconf={p}" for p in properties))
    return {"runner": "hadoop", "mrjob_args": arguments}


def count_splits(log):
    return list(map(int, re.findall(r"number of splits:(\d+)", log.text)))


@pytest.fixture
def iris_output(hadoop):
    """The HDFS path of a copy of the local run in "inline"."""
    run_cli_successfully("cluster", IRIS, "-o", "inline", "-k", 3)
    hadoop("fs", "-mkdir", hadoop.root)
    hadoop("fs", "-put", "inline", f"{hadoop.root}/out")
    return f"{hadoop.root}/out"


def test_fkmeans_on_yarn_survives_retries_and_foreign_settings(
    yarn, monkeypatch, hadoop_log, tmp_path
):
    points = write_blob_files("my points, 1 [é].csv", 21_000)  # the warm start takes a sample
    options = {"clustering": True, "max_iter": 1, "split_bytes": 600_000}
    driver.fkmeans(points, "inline", "in/start.csv", **options)
    root = yarn.upload_directory("in")
    yarn("fs", "-chmod", "-R", "777", root, "/tmp/hadoop-yarn")
    monkeypatch.setenv("HADOOP_USER_NAME", "job-owner")  # while the tasks run as another user
    out, listing = f"{root}/out, 1 [a]", []

    class ListingListener(ProgressListener):
        def report_iteration(self, *arguments):
            listing.extend(yarn("fs", "-ls", "-R", root).stdout.splitlines())

    numpy_python = create_node_python(tmp_path / "node", "numpy")
    iterations = f'case "$*" in *fuzzy_kmeans.py*) shift; set -- {numpy_python} "$@" ;; esac'
    python = wrap_python(yarn.python, iterations + FAIL_ONCE)
    options |= get_driver_options(python, "mapred.reduce.tasks=3", "mapred.output.compress=true")
    with use_listener(ListingListener()):
        driver.fkmeans(f"{root}/{points.name}", out, f"{root}/start.csv", **options)
    monkeypatch.delenv("HADOOP_USER_NAME")

    job_ids = set(re.findall(r"Running job: job_(\S+)", hadoop_log.text))
    assert count_splits(hadoop_log) == [2] * len(job_ids)
    assert set(re.findall(r"attempt_(\S+)_m_000000_0, Status : FAILED", hadoop_log.text)) == job_ids
    assert hadoop_log.text.count("Failed map tasks=1") == len(job_ids)
    modes = [line[:10] for line in listing if re.search(r"/_softcanopy_work/\w{8}$", line)]
    assert modes == ["drwx------"]
    assert_same_run(yarn.download_path(out), "inline")
    assert not yarn.list_working_files()


def test_cluster_matches_inline_with_three_jobs_besides_its_iterations(hadoop, hadoop_log):
    Path("in").mkdir()
    shutil.copy(IRIS, "in")
    root = hadoop.upload_directory("in")
    driver.cluster(IRIS, "inline", 3)
    model = driver.cluster(f"{root}/*.csv", f"{root}/out", 3, **get_driver_options(hadoop.python))
    commands = [message for message in hadoop_log.messages if message.startswith("> ")]
    assert len(count_splits(hadoop_log)) == model.passes + 3
    assert len(commands) == model.passes + 4
    assert_same_run(hadoop.download_path(f"{root}/out"), "inline")
    assert not hadoop.list_working_files()


def test_an_iteration_divides_a_packed_file_among_the_slots(yarn, hadoop_log, monkeypatch):
    monkeypatch.setattr("softcanopy.jobs.backends.task_sizing._READ_SECONDS_PER_BYTE", 1e-5)
    monkeypatch.setattr(HadoopBackend, "count_slots", lambda self: 2)
    points, centers = make_blobs(50_000, 32, 3)
    np.save("points.npy", points)
    np.savetxt("start.csv", centers, delimiter=",")
    driver.fkmeans("points.npy", "inline", "start.csv", max_iter=1)
    driver.fkmeans("points.npy", "out", "start.csv", max_iter=1, **get_driver_options(yarn.python))
    assert count_splits(hadoop_log)[:2] == [1, 2]
    assert_same_run("out", "inline")


def test_slots_are_counted_from_yarn(yarn):
    options = driver.RunOptions(**get_driver_options(yarn.python, "mapreduce.map.memory.mb=1024"))
    with HadoopBackend(options) as backend:
        assert backend.count_slots() == 7  # of 8,192 MB, less the application master


def test_clusterdump_reads_hdfs(hadoop, iris_output):
    dump, expected = (
        run_cli_successfully(
            "clusterdump", "-i", path, "-p", f"{path}/clusteredPoints", *hadoop.flags
        ).out
        for path in (iris_output, "inline")
    )
    assert len(dump.splitlines()) == 156
    assert dump == expected


def test_report_writes_to_hdfs(hadoop, iris_output):
    hadoop("fs", "-rm", f"{iris_output}/report.html")
    run_cli_successfully("report", iris_output.replace("///", "//localhost:8020/"), *hadoop.flags)
    assert "</html>" in hadoop("fs", "-cat", f"{iris_output}/report.html").stdout


def test_assign_replaces_earlier_rows_and_preserves_control_characters(hadoop, iris_output):
    header, *rows = IRIS.read_text().splitlines()
    rows[0] = rows[0].rpartition(",")[0] + ',"a\tb\r\nc\rd"'
    Path("new.csv").write_text("\n".join([header, *rows]), newline="")
    run_cli_successfully("assign", "new.csv", "--model", "inline", "-o", "expected")
    run_cli_successfully("assign", IRIS, "--model", "inline", "-o", "earlier")
    hadoop("fs", "-put", "earlier", out := f"{hadoop.root}/assigned")
    run_cli_successfully(
        "assign", "new.csv", "--model", iris_output, "-o", out, "-ow", *hadoop.flags
    )
    replaced = hadoop.download_path(out)
    assert [path.name for path in replaced.iterdir()] == ["clusteredPoints"]
    assert_same_rows(read_clustered_rows(replaced), read_clustered_rows("expected"))


def test_overwrite_recognizes_its_input_under_another_authority(hadoop, iris_output):
    points = f"{iris_output}/clusteredPoints".replace("///", "//localhost:8020/")
    message = get_cli_error("cluster", points, "-o", iris_output, "-ow", *hadoop.flags)
    assert "would replace it" in message


def test_canopy_over_local_and_remote_files_with_a_custom_measure(hadoop, monkeypatch):
    Path("stretched.py").write_text(
        "class Measure:\n"
        "    def distance(self, a, b):\n"
        "        return (abs(a - b) * [1, 3]).sum(axis=-1)\n"
    )
    monkeypatch.syspath_prepend(Path.cwd())
    header, *rows = write_blob_files().read_text().splitlines(keepends=True)
    names = ["in/a.csv.gz", "in/_b.csv", "c.csv", "in/d.csv", "in/header.csv"]
    for name, part in zip(names, [*(rows[i::4] for i in range(4)), []], strict=True):
        content = "".join([header, *part]).encode()
        Path(name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
    root = hadoop.upload_directory("in")
    options = ["-t1", 12, "-t2", 8, "-cl", "-dm", "stretched:Measure"]
    run_cli_successfully("canopy", *names, "-o", "inline", *options)
    mixed_paths = [name.replace("in/", f"{root}/") for name in names]
    run_cli_successfully("canopy", *mixed_paths, "-o", "out", *options, *hadoop.flags)
    assert_same_run("out", "inline")
    assert not hadoop.list_working_files()


def test_parquet_is_split_by_row_group_without_a_job_for_its_columns(hadoop, hadoop_log):
    points, _ = make_blobs(80_000, 2, 3)
    table = pa.table({"id": np.arange(len(points)), "x": points[:, 0], "y": points[:, 1]})
    Path("in").mkdir()
    pq.write_table(table[:79_000], "in/0.parquet", row_group_size=10_000)
    pq.write_table(table[79_000:], "in/1.parquet")
    driver.fkmeans("in", "inline", k=3, clustering=True, output_format="parquet")
    options = {"output_format": "parquet", "split_bytes": 700_000}
    root = hadoop.upload_directory("in")
    driver.assign(root, "inline", "out", **options, **get_driver_options(hadoop.python))
    assert count_splits(hadoop_log) == [3, 3]
    rows, expected = (pq.read_table(f"{out}/clusteredPoints") for out in ("out", "inline"))
    assert rows.schema == expected.schema
    assert_same_rows(rows.to_pylist(), expected.to_pylist())


def test_sparse_input(hadoop, tmp_path):
    points = np.abs(make_blobs(300, 6, 3)[0])
    Path("in").mkdir()
    cells = ([f"{i + 1}:{v:.4f}" for i, v in enumerate(row) if v > 3] for row in points)
    Path("in/a.svm").write_text("".join(f"0 {' '.join(row)}\n" for row in cells))
    driver.fkmeans("in", "start", k=3, max_iter=1)
    options = {"max_iter": 1, "split_bytes": 8192}
    driver.fkmeans("in", "inline", "start", **options)
    python = create_node_python(tmp_path / "node", "numpy", "pyarrow", "scipy")
    root = hadoop.upload_directory("in")
    driver.fkmeans(root, "out", "start", **options, **get_driver_options(python))
    assert_same_run("out", "inline")


@pytest.mark.parametrize("shape", ["ellipsoid", "connected"])
def test_shapes_match_inline(hadoop, shape):
    options = {"k": 3, "shape": shape, "max_iter": 2, "report": False}
    driver.cluster(IRIS, "inline", **options)
    driver.cluster(IRIS, "out", **options, **get_driver_options(hadoop.python))
    assert_same_run("out", "inline")


@pytest.mark.parametrize("file_format", ["npy", "seq"])
def test_the_canopy_script_on_binary_files(hadoop, file_format):
    Path("in").mkdir()
    if file_format == "npy":
        np.save("in/a.npy", np.asfortranarray(make_blobs(500, 3, 4)[0]))
    else:
        shutil.copy(MAHOUT_FILES / "vectors/dense_text_block.seq", "in")
    options = ["--t1", "9", "--t2", "6"]
    records = run_script("canopy.py", *options, *hadoop.flags, hadoop.upload_directory("in"))
    assert_same_clusters(records, run_script("canopy.py", *options, "in"))


def test_a_job_that_fails_in_its_application_master_is_resubmitted(yarn):
    arguments = ["fuzzy_kmeans.py", "--clusters", "in/start.csv", write_blob_files()]
    yarn.python = wrap_python(yarn.python, FAIL_ONCE)
    assert_same_clusters(run_script(*arguments, *yarn.flags), run_script(*arguments))
    assert not yarn.list_working_files()


def test_a_job_object_reads_only_the_files_that_its_glob_matches(hadoop):
    header, *rows = write_blob_files().read_text().splitlines(keepends=True)
    for index in range(3):
        Path(f"in/day-{index}.csv").write_text("".join([header, *rows[index::3]]))
    Path("in/day-notes.csv").write_text("not a table")

    def run_job(*arguments):
        job = MRFuzzyKMeans(["--clusters", "in/start.csv", "--no-conf", *map(str, arguments)])
        with job.make_runner() as runner:
            runner.run()
            return list(map(json.loads, b"".join(runner.cat_output()).splitlines()))

    records = run_job(f"{hadoop.upload_directory('in')}/day-?.csv", *hadoop.flags)
    assert_same_clusters(records, run_job("in/day-?.csv"))
