"""Mahout 0.9's own command lines and recorded results."""

import json
import re
import shutil

import numpy as np
import pytest
from numpy.testing import assert_allclose

from helpers.cli import get_cli_error, run_cli_successfully
from helpers.outputs import (
    get_field_values,
    read_cluster_records,
    read_clustered_rows,
    read_directory_contents,
)
from helpers.paths import MAHOUT_GOLDEN, get_shared_path
from helpers.points import load_csv
from helpers.sequence_writer import write_vectors
from softcanopy import find_canopies, load

EUCLIDEAN = "org.apache.mahout.common.distance.EuclideanDistanceMeasure"


def with_cases(pattern):
    return pytest.mark.parametrize(
        "directory", sorted(MAHOUT_GOLDEN.glob(pattern)), ids=lambda path: path.name
    )


def read_case(directory):
    case, expected = (
        json.loads((directory / f"{name}.json").read_text()) for name in ("case", "expected")
    )
    return case, expected, next(directory.glob("points*"))


def assert_same_clusters(actual, expected, fields=("center", "radius", "n")):
    mahout = {"center": "centre", "n": "count"}
    for name in fields:
        assert_allclose(
            get_field_values(actual, name) * 1.0,
            get_field_values(expected, mahout.get(name, name)),
            atol=1e-9,
            rtol=0,
        )


def assert_same_points(out, case, expected, ids):
    rows = read_clustered_rows(out)
    assert {int(row["row"]) for row in rows} == set(range(1, case["rows"] + 1))
    actual = {
        (int(r["row"]) - 1, ids[int(r["cluster"])]): float(r["membership"])
        for r in rows
        if r["cluster"]
    }
    expected_weights = {(point["point"], point["cluster"]): point["weight"] for point in expected}
    assert actual.keys() == expected_weights.keys()
    if set(expected_weights.values()) != {
        1.0
    }:  # Mahout's MapReduce mode writes 1.0 for every weight
        assert actual == pytest.approx(expected_weights, abs=1e-9)


@with_cases("canopy_*_seq")
def test_sequential_canopy_needs_no_mahout_option(directory):
    case, expected, points = read_case(directory)
    options = {"measure": case["measure"], "cluster_filter": case["cluster_filter"]}
    actual = find_canopies(load_csv(points), case["t1"], case["t2"], **options)
    assert_same_clusters(
        [json.loads(line) for line in actual.to_cluster_lines()], expected["canopies"]
    )


@with_cases("canopy_*")
def test_canopy(directory, out):
    case, expected, points = read_case(directory)
    run_cli_successfully(
        "canopy", "-i", points, "-o", out, *case["mahout_args"].split(), "--mahout"
    )
    canopies = expected.get("canopies_if_reduced_in_file_order", expected["canopies"])
    assert_same_clusters(read_cluster_records(out, "clusters-0-final"), canopies)
    if case["clustering"] and case["mode"] == "sequential":
        assert_same_points(
            out, case, expected["clustered_points"], get_field_values(canopies, "id")
        )


def test_assignment_to_the_canopies_that_mahouts_shuffle_gave(out, tmp_path):
    case, expected, points = read_case(MAHOUT_GOLDEN / "canopy_euclidean_mr3")
    run_cli_successfully(
        "canopy", "-i", points, "-o", tmp_path / "model", *case["mahout_args"].split(), "--mahout"
    )
    stored = json.loads((tmp_path / "model/model.json").read_text())
    for ours, mahout in {
        "centers": "centre",
        "seeds": "centre",
        "radii": "radius",
        "counts": "count",
    }.items():
        stored[ours] = get_field_values(expected["canopies"], mahout).tolist()
    (tmp_path / "model/model.json").write_text(json.dumps(stored))
    run_cli_successfully(
        "assign", points, "--model", tmp_path / "model", "-o", out, "-t", case["outlier_threshold"]
    )
    assert_same_points(
        out, case, expected["clustered_points"], get_field_values(expected["canopies"], "id")
    )


@with_cases("fkm_*")
def test_fkmeans(directory, out):
    case, expected, points = read_case(directory)
    start = directory / "initial_centres.csv"
    run_cli_successfully(
        "fkmeans", "-i", points, "-c", start, "-o", out, *case["mahout_args"].split(), "--mahout"
    )
    *earlier, last = expected["iterations"]
    for step in earlier:
        actual = read_cluster_records(out, f"clusters-{step['iteration']}")
        assert_same_clusters(actual, step["clusters"], ("center", "converged"))
    final = read_cluster_records(out, expected["final_directory"])
    assert_same_clusters(final, last["clusters"], ("center", "radius", "n", "converged"))
    assert load(out).converged == expected["all_converged"]
    if case["clustering"]:
        assert_same_points(out, case, expected["clustered_points"], expected["cluster_ids"])


@pytest.mark.parametrize("runner", ["inline", "local"])
def test_mahouts_own_files_and_flags(tmp_path, out, runner):
    files = get_shared_path("mahout/seqfiles")
    before = read_directory_contents(files)
    result = run_cli_successfully(
        *(
            "fkmeans",
            "-Dmapred.reduce.tasks=7",
            "-D",
            "mapred.job.name=x",
            "--input",
            files / "input",
        ),
        *("--clusters", files / "canopy_seq", "--output", out, "--m", 2),
        *("--convergenceDelta", 0.2, "--maxIter", 10, "--clustering", "--emitMostLikely", "false"),
        *("--threshold", 0.1, "--overwrite", "--tempDir", tmp_path / "t", "--startPhase", 0),
        *("--mahout", "-r", runner),
    )
    assert "euclidean: stored with the initial clusters" in result.out
    dump = run_cli_successfully("clusterdump", "-i", out / "clusters-1-final").out
    assert dump == (files / "clusterdump/fkmeans_mr.txt").read_text()
    assert read_directory_contents(files) == before


def test_clusterdump_lists_our_points_as_it_lists_mahouts(out):
    files = get_shared_path("mahout/seqfiles")
    run_cli_successfully(
        "canopy",
        "-i",
        files / "input",
        "-o",
        out,
        "-dm",
        EUCLIDEAN,
        "-t1",
        5,
        "-t2",
        4,
        "-cl",
        "-xm",
        "sequential",
    )
    dumps = [
        run_cli_successfully(
            "clusterdump", "-i", run / "clusters-0-final", "-p", run / "clusteredPoints"
        ).out
        for run in (out, files / "canopy_seq")
    ]
    assert dumps[1].count("distance=") == 18
    ours, mahout = (re.sub(r"\d\.\d{9,}", lambda x: f"{float(x[0]):.9f}", dump) for dump in dumps)
    assert ours == mahout


def test_sparse_sequence_files_end_to_end(out):
    files = get_shared_path("mahout/seqfiles")
    run_cli_successfully(
        "canopy",
        "-i",
        files / "input_named_sparse",
        "-o",
        out,
        "-dm",
        "cosine",
        "-t1",
        0.5,
        "-t2",
        0.4,
        "-cl",
    )
    dump = run_cli_successfully(
        "clusterdump", "-i", out, "-p", out / "clusteredPoints", "-of", "CSV"
    ).out
    by_key = (files / "clusterdump/canopy_named_sparse_seq.csv").read_text()
    assert dump == by_key.replace("key", "doc")  # a vector's own name wins over its key


def test_sequence_files_keep_mahouts_default_measure(tmp_path, out):
    write_vectors(tmp_path / "points.seq", np.array([[0.0], [3.0]]))
    arguments = ("canopy", "-i", tmp_path / "points.seq", "-o", out, "-t1", 5, "-t2", 4, "-ow")
    assert "squared-euclidean: Mahout's default" in run_cli_successfully(*arguments).out
    assert len(read_cluster_records(out)) == 2
    run_cli_successfully(*arguments, "-dm", EUCLIDEAN)
    assert len(read_cluster_records(out)) == 1


def test_k_does_not_modify_the_clusters_directory(tmp_path, out):
    seeds = tmp_path / "seeds"
    seeds.mkdir()
    (seeds / "mine").write_text("keep")
    points = MAHOUT_GOLDEN / "fkm_euclidean_m2_seq/points.csv"
    for directory in seeds, tmp_path / "absent":
        run_cli_successfully(
            "fkmeans", "-i", points, "-c", directory, "-k", 3, "-o", out, "-ow", "-m", 2, "-x", 9
        )
    assert read_directory_contents(seeds) == {seeds / "mine": b"keep"}
    assert not (tmp_path / "absent").exists()
    assert len(read_cluster_records(out)) == 3


@pytest.fixture
def clustered_input(out):
    """The path of an input file whose fkmeans results are in `out`."""
    points = shutil.copy(MAHOUT_GOLDEN / "fkm_euclidean_m2_seq/points.csv", out.parent)
    run_cli_successfully("fkmeans", "-i", points, "-k", 3, "-o", out)
    return points


def test_clusterdump_rejects_an_unsupported_format(clustered_input, out):
    assert "TEXT, CSV or JSON" in get_cli_error("clusterdump", "-i", out, "-of", "GRAPH_ML")


def test_clusterdump_rejects_a_file_without_clusters(clustered_input):
    assert "line 1" in get_cli_error("clusterdump", "-i", clustered_input)


def test_clusterdump_does_not_overwrite_results_or_inputs(clustered_input, out):
    for target in next(out.glob("*-final/part-*")), out / "model.json", clustered_input:
        assert "would replace" in get_cli_error("clusterdump", "-i", out, "-o", target)
