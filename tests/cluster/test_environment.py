"""`softcanopy environment` and --environment. The archive is built from conda-forge and PyPI."""

import subprocess
import sys
import tarfile
from importlib.metadata import version
from pathlib import Path

import pytest

from helpers.cli import get_cli_error, run_cli_successfully
from helpers.cluster import assert_same_run, write_blob_files
from helpers.paths import IRIS
from softcanopy.jobs.cli.main import main
from softcanopy.jobs.storage.hdfs import HadoopStorage


@pytest.fixture(autouse=True)
def working_directory(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


def test_unpacked_archive_imports_pinned_packages_without_compiling(environment_archive):
    subprocess.run(["tar", "-xzf", environment_archive], check=True)
    code = (
        "import sys; "
        "sys.addaudithook(lambda event, values: event == 'compile' "
        "and str(values[1]).endswith('.py') and print(values[1])); "
        "import numpy, pyarrow.csv, pyarrow.parquet, scipy.sparse, six; "
        "print(sys.prefix, sys.version_info.minor, "
        "numpy.__version__, pyarrow.__version__, scipy.__version__)"
    )
    output = subprocess.check_output(["bin/python", "-B", "-c", code], env={}, text=True)
    versions = [version(name) for name in ("numpy", "pyarrow", "scipy")]
    assert output.split() == [str(Path.cwd()), str(sys.version_info.minor), *versions]


@pytest.mark.hadoop
def test_yarn_run_uploads_the_archive_once(yarn, environment_archive, monkeypatch):
    upload_directory, uploaded_names = HadoopStorage.upload_directory, []

    def record_upload(storage, local_directory, directory):
        uploaded_names.extend(path.name for path in Path(local_directory).iterdir())
        upload_directory(storage, local_directory, directory)

    monkeypatch.setattr(HadoopStorage, "upload_directory", record_upload)
    arguments = ["fkmeans", write_blob_files(), "-c", "in/start.csv", "-x", 1]
    run_cli_successfully(*arguments, "-o", "inline")
    flags = ["-r", "hadoop", "--python-bin", "/no/python", "--environment", environment_archive]
    run_cli_successfully(*arguments, "-o", "out", *flags)
    assert_same_run("out", "inline")
    assert uploaded_names.count(environment_archive.name) == 1


@pytest.mark.parametrize(
    ("name", "expected_message"),
    [
        ("missing.tar.gz", "No such file"),
        ("text.tar.gz", "not a gzip file"),
        ("empty.tgz", "no bin/python"),
        ("environment.zip", "must end in .tar.gz"),
        ("a,b.tar.gz", "cannot ship"),
    ],
)
def test_invalid_archive_is_rejected(name, expected_message):
    Path("text.tar.gz").write_text("text")
    tarfile.open("empty.tgz", "w:gz").close()
    flags = ["-r", "hadoop", "--environment", name]
    assert expected_message in get_cli_error("cluster", IRIS, "-o", "out", *flags)


def test_inline_runner_ignores_the_environment():
    run_cli_successfully("canopy", IRIS, "-o", "out", "--environment", "missing.tar.gz")


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (["-o", "environment.zip"], "must end in .tar.gz"),
        (["-o", "missing/environment.tgz"], "missing is not a local directory"),
        (["-o", "environment.tgz", "--architecture", "sparc"], "x86_64 or aarch64"),
        (["-o", "environment.tgz"], "micromamba is not on PATH"),
    ],
)
def test_build_rejects_invalid_setup(arguments, expected_message, monkeypatch, capsys):
    monkeypatch.setenv("PATH", "")
    assert main(["environment", *arguments]) == 2
    assert expected_message in capsys.readouterr().err


def test_installer_failure_is_reported_and_preserves_the_old_archive(monkeypatch, capsys):
    Path("micromamba").write_text("#!/bin/sh\necho 'no route to the channel' >&2; exit 1")
    Path("micromamba").chmod(0o755)
    Path("environment.tgz").write_text("old")
    monkeypatch.setenv("PATH", str(Path.cwd()))
    assert main(["environment", "-o", "environment.tgz"]) == 1
    assert "micromamba failed: no route to the channel" in capsys.readouterr().err
    assert Path("environment.tgz").read_text() == "old"
