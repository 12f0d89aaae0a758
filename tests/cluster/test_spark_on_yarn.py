"""-r hadoop --engine spark on the test cluster, with YARN's memory checks on."""

import os
import subprocess
from pathlib import Path

import pytest

from helpers.cli import run_cli_successfully
from helpers.cluster import SINGLE_NODE, assert_same_run, write_blob_files
from helpers.commands import SOFTCANOPY

pyspark = pytest.importorskip("pyspark")

pytestmark = [pytest.mark.hadoop, pytest.mark.spark]


def test_local_and_hdfs_input_match_the_inline_result(yarn, environment_archive):
    local_file = write_blob_files()
    command = ["fkmeans", "-c", "in/start.csv", "-cl"]
    run_cli_successfully(*command, local_file, write_blob_files("copy.csv"), "-o", "expected")
    root = yarn.upload_directory("in")
    properties = {
        "spark.yarn.jars": f"local:{Path(pyspark.__file__).with_name('jars')}/*",
        "spark.executor.instances": 1,
        "spark.ui.enabled": "false",
    }
    command += [local_file, f"{root}/copy.csv", "-o", "out", "--no-conf", "-v"]
    command += ["-r", "hadoop", "--engine", "spark", "--environment", environment_archive]
    command += [f"-D{name}={value}" for name, value in properties.items()]
    # Spark's driver must be in the cluster's network, where the executors can reach it.
    variables = {"SOFTCANOPY_HADOOP_STATE": str(yarn.state)}
    variables["JAVA_TOOL_OPTIONS"] = "-XX:TieredStopAtLevel=1"
    process = subprocess.run(
        [SINGLE_NODE, "run", *SOFTCANOPY, *command],
        env=os.environ | variables,
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stderr[-8000:]
    assert process.stderr.count("Submitted application application_") == 1
    assert_same_run("out", "expected")
    assert yarn.list_working_files() == []
