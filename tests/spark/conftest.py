"""Spark runs on loopback, with this interpreter on its executors."""

import importlib.util
import os
import shutil
import sys

import pytest


@pytest.fixture(scope="package", autouse=True)
def spark_environment():
    if not (importlib.util.find_spec("pyspark") and shutil.which("java")):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("needs pyspark and Java")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        patch.setenv("JAVA_TOOL_OPTIONS", "-XX:TieredStopAtLevel=1")  # for quicker starts
        yield
