"""A failure gives one clear error, and leaves no working files."""

import os
import resource
import shutil
import stat
import subprocess
import time
from contextlib import suppress

import numpy as np
import pytest

from helpers.cli import get_cli_error, run_cli, run_cli_successfully
from helpers.commands import SOFTCANOPY
from helpers.outputs import read_clustered_rows, read_directory_contents
from helpers.paths import IRIS
from helpers.points import make_blobs, write_csv
from softcanopy import load
from softcanopy.jobs import MRFuzzyKMeans
from softcanopy.jobs.backends import sequential
from softcanopy.jobs.storage.local import LocalStorage


def test_a_failed_subprocess_task_stops_the_run_with_its_own_error(tmp_path, out):
    python = tmp_path / "python"
    python.write_text("#!/bin/sh\necho 'MemoryError: no room here' >&2\nexit 1\n")
    python.chmod(0o755)
    failed = run_cli("cluster", IRIS, "-o", out, "-r", "local", "--python-bin", python, "-q")
    assert (failed.status, failed.err.count("\n")) == (1, 1)
    assert "no room here" in failed.err


def test_lost_rows_are_an_error(tmp_path, out, monkeypatch):
    data = [write_csv(tmp_path / f"{n}.csv", make_blobs(50, 2, 2)[0]) for n in range(2)]
    mapper = MRFuzzyKMeans.mapper
    monkeypatch.setattr(
        MRFuzzyKMeans, "mapper", lambda job, key, blocks: mapper(job, key, list(blocks)[1:])
    )
    failed = run_cli("cluster", *data, "-k", 2, "-o", out)
    assert failed.status == 1
    assert "50 rows of the 100" in failed.err


@pytest.mark.parametrize("runner", ["inline", "local"])
def test_full_disk_error_names_the_path_and_the_resume_command(multipass_run, out, runner):
    """A limit on file size makes writes fail as a full disk does."""
    run_cli_successfully("cluster", IRIS, "-k", 2, "-o", out, "--no-report")
    before = read_directory_contents(out)
    data = write_csv(
        out.with_name("wide.csv"), np.random.default_rng(0).integers(9, size=(20_000, 40))
    )
    failed = subprocess.run(
        [
            *SOFTCANOPY,
            "cluster",
            data,
            "-k",
            "2",
            "-o",
            out,
            "-ow",
            "-q",
            "-r",
            runner,
            "--no-conf",
        ],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (5 * 2**20, 5 * 2**20)),
        capture_output=True,
        text=True,
    )
    assert (failed.returncode, failed.stderr.count("\n")) == (1, 1)
    assert "too large" in failed.stderr
    assert f"cannot write to {out}" in failed.stderr
    assert failed.stderr.endswith("--resume\n")
    assert read_directory_contents(out) == before


def test_unwritable_output_directory_is_rejected(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    assert "cannot create" in get_cli_error("cluster", IRIS, "-o", tmp_path / "file" / "out")
    monkeypatch.setattr(os, "access", lambda path, mode: False)  # root may write anywhere
    assert "cannot write" in get_cli_error("cluster", IRIS, "-o", tmp_path, "-ow")


@pytest.mark.parametrize(
    "edit", [lambda text: text[:1000], lambda text: text.replace("5.1", "5.2")]
)
def test_input_that_changes_while_it_is_read_is_rejected(tmp_path, out, monkeypatch, edit):
    data, splits = tmp_path / "iris.csv", sequential.list_file_splits
    shutil.copy2(IRIS, data)

    def split_after_edit(*arguments):
        data.write_text(edit(data.read_text()))
        return splits(*arguments)

    monkeypatch.setattr(sequential, "list_file_splits", split_after_edit)
    assert "changed during the run" in get_cli_error("cluster", data, "-o", out)


def test_input_may_be_removed_after_parsing(tmp_path, out, monkeypatch):
    data, write = tmp_path / "iris.csv", LocalStorage.write_files
    shutil.copy(IRIS, data)
    monkeypatch.setattr(
        LocalStorage, "write_files", lambda *given: (data.unlink(missing_ok=True), write(*given))
    )
    run_cli_successfully("cluster", data, "-k", 3, "-o", out, "--no-report")
    assert len(read_clustered_rows(out)) == 150


@pytest.mark.parametrize("runner", ["inline", "local"])
def test_paths_with_special_characters(tmp_path, monkeypatch, runner):
    directory = tmp_path / """déjà "vu" it's [1], #2 $(x) *"""
    directory.mkdir()
    monkeypatch.chdir(directory)
    shutil.copy(IRIS, "-a b[0].csv")
    run_cli_successfully(
        "canopy", "-i", "./-a b[0].csv", "-o", "o [1]#'é", "-t1", 3, "-t2", 2, "-cl", "-r", runner
    )
    run_cli_successfully("fkmeans", "-i", "./-a*.csv", "-c", "o [1]#'é", "-o", "o2")
    assert len(read_clustered_rows(directory / "o [1]#'é")) == load(directory / "o2").rows == 150


def test_ten_thousand_small_files(tmp_path, out):
    (tmp_path / "in").mkdir()
    for number in range(10_000):
        (tmp_path / "in" / f"{number:05}.csv").write_text(
            f"name,x,y\nr{number},{number % 3 * 10},{number % 7}\n"
        )
    run_cli_successfully("cluster", tmp_path / "in", "-k", 3, "-o", out, "--no-report")
    rows = read_clustered_rows(out)
    assert [row["name"] for row in rows] == [f"r{number}" for number in range(10_000)]
    assert len({(number % 3, row["cluster"]) for number, row in enumerate(rows)}) == 3


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (lambda: "1," * 200_000 + "1\n", [], "100,000"),
        (lambda: "1,2\n" * 9 + "3," + "4" * 40 * 2**20, [], "32"),
        (
            lambda: "0 " + " ".join(f"{i}:1" for i in range(30_000)) + "\n",
            ["-k", "10000"],
            "200,000,000",
        ),
        (lambda: "0 99999999999:1\n", [], "2,147,483,646"),
    ],
    ids=["columns", "line length", "centers", "sparse index"],
)
def test_limits_hold_under_a_memory_cap(tmp_path, out, content, options, message):
    (tmp_path / "big.txt").write_text(content())
    result = subprocess.run(
        [*SOFTCANOPY, "cluster", tmp_path / "big.txt", "-o", out, "-q", "--no-conf", *options],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31)),
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1", "ARROW_DEFAULT_MEMORY_POOL": "system"},
        capture_output=True,
        text=True,
    )
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert message in result.stderr


@pytest.mark.parametrize("runner", ["inline", "local"])
def test_working_files_are_private_and_removed_on_sigterm(tmp_path, out, runner):
    (temporary_directory := tmp_path / "tmp").mkdir()
    data = write_csv(tmp_path / "a.csv", make_blobs(500, 2, 1)[0])
    options = f"-k 9 -x 1000000 -cd 0 -dm manhattan -q --no-conf -r {runner}".split()
    environment = os.environ | {"TMPDIR": str(temporary_directory)}
    with subprocess.Popen(
        [*SOFTCANOPY, "fkmeans", data, "-o", out, *options], env=environment
    ) as run:
        modes = {}
        while run.poll() is None and not any("fuzzy_kmeans" in name for name in modes):
            for path in [*temporary_directory.iterdir(), *out.glob("_softcanopy_work")]:
                with suppress(FileNotFoundError):
                    modes[path.name] = stat.S_IMODE(path.stat().st_mode)
            time.sleep(0.001)
        run.terminate()
    assert run.returncode == 1
    assert set(modes.values()) == {0o700}
    assert not (out / "_softcanopy_work").exists()
    assert list(temporary_directory.iterdir()) == []
