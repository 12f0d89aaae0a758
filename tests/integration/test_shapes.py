import json

import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import adjusted_rand_score

import softcanopy
from helpers.cli import get_cli_error, run_cli_successfully
from helpers.outputs import get_field_values, read_cluster_records, read_clustered_rows
from helpers.paths import IRIS
from helpers.points import write_csv
from helpers.shapes import make_shape
from softcanopy.jobs.artifacts.output_directory import OutputDirectory


@pytest.fixture(scope="module", params=["ellipsoid", "connected"])
def finished(request, tmp_path_factory):
    """The shape, input file, labels and output directory of a finished run."""
    directory = tmp_path_factory.mktemp(request.param)
    points, labels = make_shape(request.param, 600)
    path = write_csv(directory / "points.csv", points, "x,y")
    run_command(request.param, path, directory / "out")
    return request.param, path, labels, directory / "out"


def run_command(shape, path, out, *options):
    return run_cli_successfully(
        "cluster", path, "-k", 2, "--shape", shape, "-o", out, "--no-report", *options
    )


def test_a_run_writes_one_line_per_cluster_and_every_row(finished):
    shape, _, labels, out = finished
    assert json.loads((out / "model.json").read_text())["kind"] == shape
    assert get_field_values(read_cluster_records(out), "id").tolist() == [0, 1]
    assert adjusted_rand_score(labels, get_field_values(read_clustered_rows(out), "cluster")) == 1


def test_assign_reproduces_the_rows(finished, tmp_path):
    _, path, _, out = finished
    run_cli_successfully("assign", path, "--model", out, "-o", tmp_path / "assigned")
    assert read_clustered_rows(tmp_path / "assigned") == read_clustered_rows(out)


def test_clusterdump_prints_each_cluster(finished):
    assert run_cli_successfully("clusterdump", "-i", finished[3]).out.count("SV-") == 2


@pytest.mark.parametrize("options", [("-xm", "sequential"), ("-r", "local")])
def test_other_runners_give_the_same_model(finished, tmp_path, options):
    shape, path, _, out = finished
    run_command(shape, path, tmp_path / "out", *options)
    assert_allclose(
        softcanopy.load(tmp_path / "out").centers, softcanopy.load(out).centers, atol=1e-8
    )


def test_an_interrupted_run_resumes_to_the_same_model(finished, tmp_path, monkeypatch):
    shape, path, *_ = finished
    options, write_clusters = ("--no-accelerate", "-cd", 0, "-x", 3), OutputDirectory.write_clusters
    run_command(shape, path, tmp_path / "whole", *options)

    def write_then_fail(self, passes, *arguments):
        write_clusters(self, passes, *arguments)
        if passes == 1:
            raise softcanopy.InputError("interrupted")

    with monkeypatch.context() as patch, pytest.raises(AssertionError, match="interrupted"):
        patch.setattr(OutputDirectory, "write_clusters", write_then_fail)
        run_command(shape, path, tmp_path / "out", *options)
    run_command(shape, path, tmp_path / "out", *options, "--resume")
    assert read_clustered_rows(tmp_path / "out") == read_clustered_rows(tmp_path / "whole")


def test_the_summary_gives_the_reason_and_the_flag(tmp_path):
    text = " ".join(
        run_cli_successfully(
            "cluster", IRIS, "-k", 3, "-o", tmp_path / "out", "--no-report"
        ).out.split()
    )
    assert "3 ellipsoid clusters" in text
    assert "than spheres (--shape)" in text


def test_mahout_mode_rejects_other_shapes(tmp_path):
    arguments = "cluster", IRIS, "-k", 3, "-o", tmp_path / "out", "--mahout", "--shape", "connected"
    assert "omit --shape or --mahout" in get_cli_error(*arguments)
