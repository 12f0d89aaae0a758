"""Faults that users met in other programs, each with its right answer, through the command line."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from helpers.cli import get_cli_error, run_cli_successfully
from helpers.outputs import get_field_values, read_cluster_records, read_clustered_rows
from helpers.paths import CASES
from helpers.points import load_csv
from softcanopy import fuzzy_kmeans, load
from softcanopy.algorithms.objectives.fuzzy_cmeans import FuzzyCMeans
from softcanopy.core.blocks import Block
from softcanopy.distances.measures import EUCLIDEAN
from softcanopy.models.scoring import Scorer
from softcanopy.preprocessing.feature_space import FeatureSpace


@pytest.fixture(params=["mapreduce", "sequential"])
def run(request, out):
    def run(command, points, *options):
        return run_cli_successfully(
            command, "-i", CASES / points, "-o", out, "-ow", "-xm", request.param, *options
        )

    return run


def read_centers(out):
    return get_field_values(read_cluster_records(out), "center")


def assert_close(actual, expected):
    assert_allclose(actual, expected, rtol=0, atol=1e-6)


def test_point_on_center(run, out):
    points, start = "point_on_centre/points.csv", CASES / "point_on_centre/centres.csv"
    rows = Block(load_csv(CASES / points))
    assert_close(
        Scorer(FeatureSpace(EUCLIDEAN), FuzzyCMeans(2), load_csv(start), 2).compute_memberships(
            rows
        )[:, 0],
        [1, 0.9, 0.1, 0, 0.5],
    )
    run("fkmeans", points, "-c", start, "-x", 1, "--no-accelerate")
    assert_close(read_centers(out), [[0.647343, 0], [3.352657, 0]])
    run("fkmeans", points, "-c", start)
    assert_close(read_centers(out), [[0.689660, 0], [3.310340, 0]])
    coincident = Scorer(
        FeatureSpace(EUCLIDEAN),
        FuzzyCMeans(2),
        load_csv(start.with_name("centres_coincident.csv")),
        3,
    )
    assert_close(
        coincident.compute_memberships(rows)[:2], [[0.5, 0.5, 0], [0.473684, 0.473684, 0.052632]]
    )


@pytest.mark.parametrize(("size", "unit"), [("large", 1e4), ("small", 1e-4)])
def test_m_near_one(run, out, size, unit):
    start = CASES / f"m_near_one/centres_{size}.csv"
    run("fkmeans", f"m_near_one/points_{size}.csv", "-c", start, "-m", 1.01, "-cl")
    assert_close(read_centers(out) / unit, [[1], [11]])
    assert all(float(row["membership"]) > 1 - 1e-9 for row in read_clustered_rows(out))
    assert_close(load(out).memberships([[6.01 * unit]]), [[0.310025, 0.689975]])


@pytest.mark.parametrize(
    ("case", "offset", "unit"), [("huge_offset", 1e9, 1), ("tiny_scale", 0, 1e-7)]
)
def test_huge_offset_and_tiny_scale(run, out, case, offset, unit):
    for start in ("-c", CASES / case / "centres.csv"), ("-k", 2):
        run("fkmeans", f"{case}/points.csv", *start, "-cl")
        assert_close(
            np.sort(read_centers(out) - offset, axis=0) / unit, [[0.499491] * 2, [5.500509] * 2]
        )
        assert_close(float(read_clustered_rows(out)[0]["membership"]), 0.991821)
    run("canopy", f"{case}/points.csv", "-t1", 3 * unit, "-t2", 2 * unit, "-cl")
    assert_close((read_centers(out) - offset) / unit, [[0.5, 0.5], [5.5, 5.5]])
    assert [row["cluster"] for row in read_clustered_rows(out)] == list("00001111")


def test_reducer_merges_groups(run, out):
    run("canopy", "reducer_merges_groups/split", "-t1", 4.1, "-t2", 3.1)
    assert_close(read_centers(out), [[2.666667], [4.333333]])
    run("canopy", "reducer_merges_groups/points.csv", "-t1", 4.1, "-t2", 3.1)
    assert_close(read_centers(out), [[2.666667], [5.5]])
    assert get_field_values(read_cluster_records(out), "n").tolist() == [3, 2]
    points = load_csv(CASES / "reducer_merges_groups/points.csv")
    assert_close(fuzzy_kmeans(points, read_centers(out)).centers, [[1.496920], [5.503080]])


def test_t1_too_large(run, out):
    assert "warning" in run("canopy", "t1_too_large/points.csv", "-t1", 100, "-t2", 50).err
    assert_close(read_centers(out), [[11]])
    assert "overlap" in run("canopy", "t1_too_large/points.csv", "-t1", 100, "-t2", 4).err
    assert_close(read_centers(out), [[11], [12.375], [12.714286]])
    assert_close(get_field_values(read_cluster_records(out), "seed"), [[0], [10], [20]])
    assert "warning" not in run("canopy", "t1_too_large/points.csv", "-t1", 6, "-t2", 4).err
    assert_close(read_centers(out), [[1], [11], [21]])


def test_empty_initial_clusters(out):
    case = CASES / "empty_initial_clusters"
    message = get_cli_error("fkmeans", "-i", case / "points.csv", "-c", case / "empty", "-o", out)
    assert str(case / "empty") in message
    assert "-c" in message
    assert not out.exists()


def test_marker_files_beside_initial_clusters(run, out):
    case = CASES / "empty_initial_clusters"
    run("fkmeans", case / "points.csv", "-c", case / "with_markers")
    assert_close(read_centers(out), [[0.997976], [11.002024]])


def test_ids_kept(run, out):
    run("fkmeans", "ids_kept/points.csv", "-c", CASES / "ids_kept/centres.csv", "--memberships")
    rows = read_clustered_rows(out)
    ids = ["007", "7", "1e3", "lot 4, bay 2", "NA", "9007199254740993", "Å-12", "007"]
    assert [row["id"] for row in rows] == ids
    assert [row["cluster"] for row in rows] == list("00001111")
    assert_close(read_centers(out), [[0.249376] * 2, [10.249368] * 2])
    assert_close([float(rows[row]["membership_0"]) for row in (0, 7)], [0.999408, 0.000654])


def test_an_infinite_value_is_rejected(out):
    points = CASES / "missing_values/points.csv"
    assert "line 12" in get_cli_error("cluster", points, "-k", 2, "-o", out)


def test_missing_values(run, out, tmp_path):
    points = CASES / "missing_values/points.csv"
    finite = tmp_path / "finite.csv"
    finite.write_text(points.read_text().replace("r11,inf,0\n", ""))
    summary = run("cluster", finite, "-k", 2, "--no-report").out
    cluster_of = {
        row["id"]: (row["cluster"], row["membership"]) for row in read_clustered_rows(out)
    }
    assert cluster_of["r3"][0] == cluster_of["r1"][0] != cluster_of["r5"][0]
    assert cluster_of["r6"][0] == cluster_of["r10"][0] == cluster_of["r5"][0]
    assert cluster_of["r8"] == ("", "")
    assert "Incomplete    4 rows" in summary
    assert "No cluster    1 row " in summary


@pytest.mark.parametrize("name", ["points.csv", "points.svmlight"])
def test_cosine_zero_vector(run, out, name):
    for command, options in ("canopy", ["-t1", 0.5, "-t2", 0.3]), ("fkmeans", ["-k", 2]):
        result = run(command, f"cosine_zero_vector/{name}", "-dm", "cosine", "-cl", *options)
        labels = [row["cluster"] for row in read_clustered_rows(out)]
        assert labels in (["", *"000111"], ["", *"111000"])
        assert "No cluster    1 row " in result.out
    assert_close(sorted(load(out).centers[:, -3:].tolist()), [[0, 3.1, 4.133333], [2.666667, 0, 0]])


def test_concatenated_gzip(run, out):
    run("cluster", "concatenated_gzip/points.csv.gz", "-k", 2, "-m", 2, "--no-report")
    assert len(read_clustered_rows(out)) == 6
    assert_close(np.sort(read_centers(out), axis=0), [[0.997976], [11.002024]])


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["-x", 1, "--no-accelerate"], 1.230918),
        ([], 1.247980),
        (["--mahout", "-dm", "euclidean", "-cd", 1e-9], 1.591295),
        (["--mahout", "-cd", 1e-18], 1.434094),
    ],
)
def test_mahout_weights(run, out, options, expected):
    run(
        "fkmeans", "mahout_weights/points.csv", "-c", CASES / "mahout_weights/centres.csv", *options
    )
    assert_close(read_centers(out), [[expected], [8 - expected]])


def test_sentinel_minus_999(run, out):
    summary = run("cluster", "sentinel_minus_999/sensors.csv", "-k", 3).out
    assert load(out).sizes.tolist() == [47, 46, 45]
    assert "-999: a repeated value" in summary


def test_one_far_row_takes_no_cluster(run, out):
    run("cluster", "one_far_row_takes_a_cluster/values.csv", "-k", 3)
    assert_allclose(np.sort(read_centers(out).ravel()), [10, 20, 30], atol=0.5)
    assert [row["outlier"] for row in read_clustered_rows(out)].count("true") == 1


def test_sparse_counts_default_measure(run, out):
    run("cluster", "sparse_counts_default_measure/docs.svmlight", "-k", 3)
    assert load(out).sizes.tolist() == [30, 30, 30]


def test_expression_levels_hide_shapes(run, out):
    summary = run("cluster", "expression_levels_hide_shapes/genes.csv", "-k", 3).out
    assert load(out).sizes.min() >= 10
    assert "--scale rows" in " ".join(summary.split())


def test_longitude_across_180(run, out):
    run("cluster", "longitude_across_180/places.csv", "-k", 3)
    centers = read_centers(out)
    assert load(out).sizes.tolist() == [30, 30, 30]
    assert_allclose(np.abs(centers[np.abs(centers[:, 1]).argmax()]), [17, 180], atol=0.5)


@pytest.mark.parametrize(
    "points",
    [
        "sentinel_minus_999/sensors.csv",
        "expression_levels_hide_shapes/genes.csv",
        "longitude_across_180/places.csv",
    ],
)
def test_assign_applies_the_stored_transform(run, out, tmp_path, points):
    run("cluster", points, "-k", 3, "--no-report")
    run_cli_successfully("assign", CASES / points, "--model", out, "-o", tmp_path / "assigned")
    fitted, assigned = (read_clustered_rows(path) for path in (out, tmp_path / "assigned"))
    assert [row["cluster"] for row in assigned] == [row["cluster"] for row in fitted]
    distances = [[float(row["distance"] or "nan") for row in rows] for rows in (assigned, fitted)]
    assert_allclose(*distances, rtol=1e-5)


def test_a_range_of_k(run):
    summary = run("cluster", "longitude_across_180/places.csv", "-k", "2-5", "--no-report").out
    assert "3: the highest separation score of 4 candidates from 2 to 5" in summary
