"""-r emr --engine spark on moto. The submitted step runs on local Spark, over a copy of S3."""

import os
import subprocess
from itertools import pairwise
from pathlib import Path

import pytest

from helpers.aws import BUCKET, mock_account
from helpers.cli import get_cli_error, run_cli_successfully
from helpers.cluster import assert_same_run
from helpers.paths import IRIS

pyspark = pytest.importorskip("pyspark")

pytestmark = [pytest.mark.spark, pytest.mark.emr]

FLAGS = f"-r emr --engine spark --check-cluster-every 0 --cloud-tmp-dir s3://{BUCKET}/tmp/".split()
COMMAND = ["fkmeans", "-k", 3, "-cl"]


@pytest.fixture
def aws():
    with mock_account() as account:
        account.write_object("iris.csv", IRIS.read_bytes())
        yield account


def run_step_locally(aws, arguments, directory):
    """Stand in for YARN: fetch the step's files to a working directory, and start its script."""
    aws.download_bucket(bucket := directory / "s3")
    options = dict(pairwise(arguments))
    for uri, _, name in (file.partition("#") for file in options["--files"].split(",")):
        (directory / (name or Path(uri).name)).symlink_to(
            uri.replace(f"s3://{BUCKET}", str(bucket))
        )
    script_index = arguments.index("--step-num=0") - 1
    script, bundle = (
        uri.replace(f"s3://{BUCKET}", str(bucket))
        for uri in (arguments[script_index], options["--py-files"])
    )
    command = [Path(pyspark.__file__).with_name("bin") / "spark-submit", "--master", "local[1]"]
    command += ["--conf", "spark.ui.enabled=false", "--py-files", bundle, script]
    existing_keys = set(aws.list_keys())
    subprocess.run([*command, *arguments[script_index + 1 :]], cwd=directory, check=True)
    for path in bucket.rglob("*"):
        key = os.path.relpath(path, bucket)
        if path.is_file() and path.suffix != ".crc" and key not in existing_keys:
            aws.write_object(key, path.read_bytes())
    return True


def test_one_step_runs_the_whole_command(aws, tmp_path):
    aws.execute_step = lambda arguments: run_step_locally(aws, arguments, tmp_path)
    properties = [
        "-Dfs.s3.impl=org.apache.hadoop.fs.viewfs.ViewFileSystemOverloadScheme",
        f"-Dfs.viewfs.mounttable.{BUCKET}.linkFallback={(tmp_path / 's3').as_uri()}",
    ]
    paths = [f"s3://{BUCKET}/iris.csv", "-o", f"s3://{BUCKET}/out"]
    summary = run_cli_successfully(*COMMAND, *paths, *FLAGS, *properties).out
    assert "3 clusters of 150 rows" in summary
    (cluster,) = aws.list_clusters()
    (step,) = cluster.steps
    assert cluster.state == "TERMINATED"
    assert "Spark" in [app["Name"] for app in aws.list_requests("RunJobFlow")[0]["Applications"]]
    assert step.args[0] == "spark-submit"
    assert {("--master", "yarn"), ("--deploy-mode", "cluster")} <= set(pairwise(step.args))
    assert "spark.yarn.appMasterEnv.PYSPARK_PYTHON=python3.15" in step.args
    assert not [key for key in aws.list_keys() if key.startswith("tmp/softcanopy-")]
    run_cli_successfully(*COMMAND, IRIS, "-o", tmp_path / "expected")
    aws.download_bucket(tmp_path / "result")
    assert_same_run(tmp_path / "result/out", tmp_path / "expected")


@pytest.mark.parametrize(
    ("paths", "message"),
    [
        ([IRIS, "-o", f"s3://{BUCKET}/out"], "use s3:// paths"),
        ([f"s3://{BUCKET}/missing", "-o", f"s3://{BUCKET}/out"], "missing"),
        ([f"s3://{BUCKET}/iris.csv", "-o", f"s3://{BUCKET}/existing"], "-ow"),
    ],
)
def test_bad_paths_start_no_cluster(aws, paths, message):
    aws.write_object("existing/notes.txt", b"mine")
    assert message in get_cli_error(*COMMAND, *paths, *FLAGS)
    assert aws.list_clusters() == []
