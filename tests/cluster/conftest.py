import logging
import os
import shutil

import pytest

from helpers.cluster import create_node_python, start_cluster
from softcanopy.jobs.cli.main import main


@pytest.fixture(scope="session")
def single_node():
    with start_cluster() as cluster:
        yield cluster


@pytest.fixture(scope="session")
def bare_python(tmp_path_factory):
    return create_node_python(tmp_path_factory.mktemp("node"), "numpy", "pyarrow")


@pytest.fixture(scope="session")
def environment_archive(tmp_path_factory):
    if not shutil.which("micromamba"):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("no micromamba")
    path = tmp_path_factory.mktemp("environment") / "environment.tar.gz"
    assert main(["environment", "-o", str(path), "--package", "six"]) == 0
    return path


@pytest.fixture
def hadoop(single_node, bare_python, monkeypatch, tmp_path):
    """Real HDFS, with jobs in Hadoop's local mode, which is faster than YARN."""
    monkeypatch.setenv("HADOOP_HOME", str(single_node.state / "home"))
    monkeypatch.setenv("SOFTCANOPY_HADOOP_MODE", "local")
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.chdir(tmp_path)
    single_node.python = bare_python
    single_node.root = f"hdfs:///tmp/{tmp_path.name}"
    return single_node


@pytest.fixture
def yarn(hadoop, monkeypatch):
    monkeypatch.setenv("SOFTCANOPY_HADOOP_MODE", "yarn")
    return hadoop


@pytest.fixture
def hadoop_log(caplog, monkeypatch):
    """Captures each `hadoop` command of a call to the driver, and its output."""
    monkeypatch.setattr(logging.getLogger("mrjob"), "propagate", True)
    monkeypatch.setattr(logging.getLogger("mrjob"), "handlers", [])
    caplog.set_level(logging.INFO, "mrjob")
    return caplog
