"""`-ow` replaces only results, and a run never reads results as its input."""

import os
import shutil

import pyarrow
import pyarrow.parquet
import pytest

from helpers.cli import get_cli_error, run_cli_successfully
from helpers.outputs import read_clustered_rows, read_directory_contents
from helpers.paths import IRIS, MAHOUT_FILES
from helpers.publishing import STORED_RUNS

CANOPY = ["canopy", "-t1", 3, "-t2", 2]


@pytest.fixture
def finished_out(out):
    run_cli_successfully(*CANOPY, "-i", IRIS, "-o", out, "-cl")
    return out


def test_existing_output_needs_overwrite(finished_out):
    assert "-ow" in get_cli_error(*CANOPY, "-i", IRIS, "-o", finished_out)


@pytest.mark.parametrize("output_format", ["csv", "parquet"])
def test_overwrite_replaces_results_and_preserves_other_files(out, output_format):
    options = ["-cl", "--no-accelerate", "--output-format", output_format]
    run_cli_successfully("fkmeans", "-i", IRIS, "-k", 3, "-o", out, *options)
    data, directories = shutil.copy(IRIS, out), ["clusters-notes", "_next", "_work"]
    for directory in directories:
        (out / directory).mkdir()
    run_cli_successfully(*CANOPY, "-i", data, "-o", out, "-ow")
    results = ["_digest.json", "clusters-0-final", "model.json"]
    assert sorted(os.listdir(out)) == sorted([*results, "iris.csv", *directories])


@pytest.mark.parametrize(
    "earlier",
    [
        *sorted(STORED_RUNS.iterdir()),
        *sorted(MAHOUT_FILES.glob("*_mr")),
        *sorted(MAHOUT_FILES.glob("*_seq")),
    ],
    ids=lambda path: path.name,
)
def test_overwrite_replaces_released_and_mahout_output(earlier, out):
    shutil.copytree(earlier, out)
    run_cli_successfully(*CANOPY, "-i", IRIS, "-o", out, "-ow")
    assert sorted(os.listdir(out)) == ["_digest.json", "clusters-0-final", "model.json"]


@pytest.mark.parametrize(
    ("path", "content"),
    [
        ("clusteredPoints/notes.txt", b"{}"),
        ("clusteredPoints/part-00001.csv", b"customer,segment\n1,2\n"),
        ("clusteredPoints/part-list.txt", b""),
        ("clusters-7/part-00000", b"1\t2\n"),
        ("model.json", b"{}"),
        ("model.json", b'{"format": 1, "kind": "kmeans", "centers": [[1, 2]]}'),
        ("_digest.json", b'{"sha256": "00"}'),
        ("report.html", b"<p>Notes on softcanopy</p>"),
        ("_policy", b"retain for 7 years"),
    ],
)
def test_overwrite_preserves_unknown_files(finished_out, path, content):
    (finished_out / path).parent.mkdir(exist_ok=True)
    (finished_out / path).write_bytes(content)
    before = read_directory_contents(finished_out)
    assert f"did not write {finished_out / path}" in get_cli_error(
        *CANOPY, IRIS, "-o", finished_out, "-ow"
    )
    assert read_directory_contents(finished_out) == before


def test_overwrite_preserves_unknown_parquet_parts(finished_out):
    path = finished_out / "clusteredPoints/part-00001.parquet"
    pyarrow.parquet.write_table(pyarrow.table({"cluster": [1]}), path)
    assert path.name in get_cli_error(*CANOPY, IRIS, "-o", finished_out, "-ow")


def test_report_preserves_an_unknown_file(finished_out):
    (finished_out / "report.html").write_text("mine")
    assert "did not write" in get_cli_error("report", finished_out)


def test_assign_preserves_the_model_of_another_run(finished_out, tmp_path):
    model = shutil.copytree(finished_out, tmp_path / "model")
    before = read_directory_contents(finished_out)
    assert "another run" in get_cli_error(
        "assign", IRIS, "--model", model, "-o", finished_out, "-ow"
    )
    assert read_directory_contents(finished_out) == before


def test_assign_overwrites_its_own_output(finished_out, tmp_path):
    for options in [], ["-ow", "--memberships"]:
        run_cli_successfully(
            "assign", IRIS, "--model", finished_out, "-o", tmp_path / "new", *options
        )
    assert "membership_0" in read_clustered_rows(tmp_path / "new")[0]


def test_overwrite_preserves_inputs(finished_out, out, tmp_path):
    (tmp_path / "link").symlink_to(out / "clusteredPoints")
    before = read_directory_contents(out)
    for arguments in (
        ("cluster", out / "clusteredPoints"),
        ("cluster", tmp_path / "link"),
        ("fkmeans", "-i", IRIS, "-c", out / "clusters-0-final"),
        ("fkmeans", "-i", IRIS, "-c", out),
        ("fkmeans", "-i", IRIS, "-c", out / "clusters-0-final", "-k", 2),
        ("assign", IRIS, "--model", out),
    ):
        assert "would replace" in get_cli_error(*arguments, "-o", out, "-ow")
    assert read_directory_contents(out) == before


def test_output_path_must_not_be_a_file(tmp_path):
    assert "is a file" in get_cli_error("cluster", IRIS, "-o", shutil.copy(IRIS, tmp_path), "-ow")


@pytest.mark.parametrize("pattern", ["", "*", "**/*.csv"])
@pytest.mark.parametrize(
    ("first_name", "second_name", "flag"),
    [("out", "out", "-ow"), ("out", "out", "--resume"), ("out", "other", "-ow"), ("", "", "-ow")],
)
def test_output_inside_the_input_is_not_read(tmp_path, pattern, first_name, second_name, flag):
    shutil.copy(IRIS, tmp_path)
    command = [*CANOPY, "-i", tmp_path / pattern, "-cl"]
    run_cli_successfully(*command, "-o", tmp_path / first_name, "-ow")
    run_cli_successfully(*command, "-o", tmp_path / second_name, flag)
    assert len(read_clustered_rows(tmp_path / second_name)) == 150
