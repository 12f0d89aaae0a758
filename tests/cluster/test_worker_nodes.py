"""A run on two worker nodes that share no /tmp with the driver and have no Python 3.15."""

import os
import re
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from helpers.cluster import assert_same_run, start_cluster, write_blob_files
from softcanopy.jobs import driver

pytestmark = pytest.mark.hadoop

# Runs when a task's Python starts, and fails where the driver's files are visible. The first mapper
# of an iteration names its host and blocks, so that the test can kill that worker in mid-task.
SITE_CUSTOMIZATION = """
import os, socket, sys, time
if any(map(os.path.exists, {driver_paths!r})):
    os._exit(1)
if {{"fuzzy_kmeans.py", "--mapper"}} <= set(sys.orig_argv):
    try:
        os.symlink(socket.gethostname(), {marker!r})
    except FileExistsError:
        pass
    else:
        time.sleep(900)
"""


def test_killing_a_worker_during_an_iteration_changes_no_result(
    environment_archive, hadoop_log, monkeypatch, tmp_path
):
    monkeypatch.chdir(tmp_path)
    points = write_blob_files()
    options = {"clustering": True, "max_iter": 1, "split_bytes": points.stat().st_size // 2 + 99}
    driver.fkmeans(points, "inline", "in/start.csv", **options)
    hidden_paths = f"{Path(os.__file__).parent}:{tmp_path}"  # Python cannot start without the first
    with (
        start_cluster(SOFTCANOPY_HADOOP_WORKERS="2", SOFTCANOPY_HADOOP_HIDE=hidden_paths) as hadoop,
        ThreadPoolExecutor() as pool,
    ):
        monkeypatch.setenv("HADOOP_HOME", str(hadoop.state / "home"))
        marker = hadoop.state / "blocked"
        driver_paths = [os.__file__, str(points.absolute())]
        code = SITE_CUSTOMIZATION.format(driver_paths=driver_paths, marker=str(marker))
        Path("hooks").mkdir()
        Path("hooks/sitecustomize.py").write_text(code)
        arguments = ("--no-conf", "--files=hooks/sitecustomize.py", "--cmdenv=PYTHONPATH=.")
        options |= {"runner": "hadoop", "environment": str(environment_archive)}
        run = pool.submit(
            driver.fkmeans, points, "out", "in/start.csv", mrjob_args=arguments, **options
        )
        while not marker.is_symlink() and not run.done():
            time.sleep(0.2)
        if marker.is_symlink():
            hadoop.kill_worker(marker.readlink().name.removeprefix("worker-"))
        run.result()
        assert marker.is_symlink()
        assert set(re.findall(r"number of splits:(\d+)", hadoop_log.text)) == {"2"}
        assert not hadoop.list_working_files()
    assert_same_run("out", "inline")
