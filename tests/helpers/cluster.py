"""The test cluster, and nodes that have only some packages."""

import importlib.util
import os
import re
import shlex
import shutil
import subprocess
import sysconfig
import tempfile
import venv
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

from helpers.outputs import read_clustered_rows
from helpers.paths import PROJECT
from helpers.points import make_blobs, write_csv
from softcanopy import load
from softcanopy.jobs.tasks.node import escape_glob

SINGLE_NODE = PROJECT / "conf" / "hadoop" / "single-node"


class HadoopCluster:
    """`root` is an HDFS directory for the current test, and `python` the nodes' interpreter."""

    def __init__(self, state):
        self.state, self.root, self.python = state, None, None
        self.program = str(state / "home/bin/hadoop")

    @property
    def flags(self):
        return ["-r", "hadoop", "--python-bin", self.python]

    def __call__(self, *arguments, check=True):
        command = [self.program, *map(str, arguments)]
        process = subprocess.run(command, capture_output=True, text=True)
        assert not (check and process.returncode), process.stderr
        return process

    def upload_directory(self, local_directory):
        """Copy a local directory to `root`."""
        self("fs", "-put", Path(local_directory).absolute(), self.root)
        return self.root

    def download_path(self, path, name="downloaded"):
        self("fs", "-get", escape_glob(path), name)
        return Path(name).absolute()

    def list_working_files(self):
        """Those of any run, except in YARN's staging directory, which YARN clears late."""
        paths = self("fs", "-ls", "-R", "-C", "/").stdout.splitlines()
        pattern = re.compile(r"(?!/tmp/hadoop-yarn/).*/(_softcanopy_work|_lock|softcanopy-)")
        return list(filter(pattern.match, paths))

    def kill_worker(self, index):
        environment = os.environ | {"SOFTCANOPY_HADOOP_STATE": str(self.state)}
        subprocess.run([SINGLE_NODE, "kill-worker", str(index)], env=environment, check=True)


@contextmanager
def start_cluster(**variables):
    """Yield a running cluster; `variables` are added to the environment of its script."""
    if reason := _find_missing_requirement():
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"no Hadoop: {reason}")
    with tempfile.TemporaryDirectory(prefix="hadoop-") as state:
        # The cluster lives as long as this `cat`, which ends with pytest however that ends.
        command = [SINGLE_NODE, "run", "sh", "-c", "echo ready; exec cat"]
        environment = os.environ | variables | {"SOFTCANOPY_HADOOP_STATE": state}
        pipe = subprocess.PIPE
        with subprocess.Popen(command, stdin=pipe, stdout=pipe, env=environment) as process:
            assert process.stdout.readline() == b"ready\n", "the cluster did not start"
            yield HadoopCluster(Path(state))
            process.communicate()


def _find_missing_requirement():
    for program in ("java", "mvn", "unshare", "nsenter"):
        if not shutil.which(program):
            return f"{program} is not installed"
    for options in ([], ["--map-current-user"]):
        command = ["unshare", "--net", "--pid", "--mount", "--fork", *options, "true"]
        if subprocess.run(command, capture_output=True).returncode == 0:
            return None
    return "this user cannot make a network namespace"


def create_node_python(directory, *packages):
    """Return an interpreter with only `packages`: no softcanopy, and no mrjob."""
    venv.create(directory, symlinks=True)
    site = Path(sysconfig.get_path("purelib", "venv", {"base": str(directory)}))
    for package in packages:
        home = Path(importlib.util.find_spec(package).origin).parent
        for part in (home, home.with_name(f"{package}.libs")):
            if part.exists():
                (site / part.name).symlink_to(part)
    return directory / "bin" / "python"


def wrap_python(python, shell):
    """Return a wrapper of the nodes' interpreter. In `shell`, "$@" is the real command."""
    path = Path("wrapped-python").absolute()
    path.write_text(f'#!/bin/sh\nset -- {shlex.quote(str(python))} "$@"\n{shell}\n')
    path.chmod(0o755)
    return path


def write_blob_files(name="points.csv", row_count=600):
    """Write in/NAME, with a header, and in/start.csv, with three centers."""
    points, centers = make_blobs(row_count, 2, 3, seed=5)
    write_csv(Path("in/start.csv"), centers + 1)
    return write_csv(Path("in", name), points, "x,y")


def assert_same_run(out, expected):
    model, reference = load(out), load(expected)
    assert (model.rows, model.k) == (reference.rows, reference.k)
    np.testing.assert_allclose(model.centers, reference.centers, rtol=0, atol=1e-9)
    assert sorted(p.name for p in Path(out).iterdir()) == sorted(
        p.name for p in Path(expected).iterdir()
    )
    if Path(expected, "clusteredPoints").exists():
        assert_same_rows(read_clustered_rows(out), read_clustered_rows(expected))


def assert_same_rows(rows, expected):
    """Compare two clusteredPoints tables: computed numbers to rounding, and the rest exactly."""
    assert expected
    for name in {"membership", "distance"} & expected[0].keys():
        values = [[float(row.pop(name)) for row in table] for table in (rows, expected)]
        np.testing.assert_allclose(*values, rtol=0, atol=1e-9)
    assert rows == expected
