"""The results of `softcanopy cluster` and `fkmeans`."""

import json
import re
import subprocess

import numpy as np
import pyarrow
import pyarrow.parquet
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import adjusted_rand_score

import softcanopy
from helpers.cli import get_cli_error, run_cli_successfully
from helpers.commands import SOFTCANOPY
from helpers.outputs import get_field_values, read_cluster_records, read_clustered_rows
from helpers.paths import IRIS, PENGUINS, get_shared_path
from helpers.points import load_csv, load_iris, make_blobs, write_csv
from softcanopy.jobs import MRCanopy, MRFuzzyKMeans, driver


def test_cluster_runs_both_jobs_and_writes_the_documented_files(out, monkeypatch):
    reducers = []
    for job in MRCanopy, MRFuzzyKMeans:

        def record_reducer(self, key, values, reducer=job.reducer):
            reducers.append(type(self))
            return reducer(self, key, values)

        monkeypatch.setattr(job, "reducer", record_reducer)
    result = run_cli_successfully("cluster", IRIS, "-k", 3, "-m", 2, "-o", out)
    assert reducers[0] is MRCanopy
    assert reducers[-1] is MRFuzzyKMeans
    model = json.loads((out / "model.json").read_text())
    assert (model["format"], model["kind"], model["measure"]) == (2, "fuzzy", "euclidean")
    assert (model["rows"], model["m"], model["converged"]) == (150, 2, True)
    assert model["objective"] == pytest.approx(60.505711, abs=1e-6)
    final = read_cluster_records(out, f"clusters-{model['passes']}-final")
    assert [set(line) for line in final] == [{"id", "n", "center", "radius", "converged"}] * 3
    assert get_field_values(final, "center").tolist() == model["centers"]
    assert get_field_values(read_cluster_records(out, "clusters-0"), "id").tolist() == [0, 1, 2]
    rows = read_clustered_rows(out)
    assert list(rows[0]) == ["row", "species", "cluster", "membership", "distance", "outlier"]
    assert [int(row["row"]) for row in rows] == list(range(1, 151))
    assert sorted(np.bincount([int(row["cluster"]) for row in rows])) == [40, 50, 60]
    assert (out / "report.html").exists()
    assert not (out / "_softcanopy_work").exists()
    assert len(result.out.splitlines()) <= 24
    assert "iteration 1" in result.err
    assert_allclose(model["centers"], softcanopy.cluster(load_iris(), 3, m=2).centers, atol=1e-9)


def test_penguins_match_their_species(out):
    run_cli_successfully("cluster", PENGUINS, "-k", 3, "-o", out, "--ignore", "year", "--no-report")
    rows = read_clustered_rows(out)
    assert len(rows) == 344
    assert not (out / "report.html").exists()
    assert (
        adjusted_rand_score(get_field_values(rows, "species"), get_field_values(rows, "cluster"))
        >= 0.75
    )


def test_classic3_matches_its_labels(out):
    data = get_shared_path("data/sparse/classic3.svmlight")
    run_cli_successfully("cluster", data, "-k", 3, "-dm", "cosine", "-o", out, "--no-report")
    rows = read_clustered_rows(out)
    assert (
        adjusted_rand_score(get_field_values(rows, "label"), get_field_values(rows, "cluster"))
        >= 0.9
    )


def test_birch1_gives_every_true_cluster_a_center(out):
    data = get_shared_path("data/benchmarks/birch1.csv")
    run_cli_successfully("cluster", data, "-k", 100, "-o", out, "--no-report")
    points, labels = load_csv(data), np.loadtxt(data.with_suffix(".labels"))
    truth = np.array([points[labels == label].mean(axis=0) for label in np.unique(labels)])
    distances = np.linalg.norm(softcanopy.load(out).centers[:, None] - truth, axis=2)
    assert len(set(distances.argmin(axis=1))) == 100


def test_every_messy_file_runs(out):
    directory = get_shared_path("data/messy")
    for name, expected in json.loads((directory / "expected.json").read_text())["files"].items():
        arguments = ["cluster", directory / name, "-k", 3, "-o", out, "-ow", "--no-report"]
        if not expected["valid_utf8"]:
            assert re.search(r"line \d+.*--encoding", get_cli_error(*arguments))
            arguments += ["--encoding", "cp1252"]
        run_cli_successfully(*arguments)
        assert len(read_clustered_rows(out)) == expected["rows"], name


def test_weights_count_as_repeated_rows(tmp_path, out):
    points, start = make_blobs(90, 2, 3)
    weights = np.arange(90) % 4
    data = write_csv(tmp_path / "a.csv", np.c_[points, weights], "x,y,w")
    run_cli_successfully(
        "fkmeans",
        "-i",
        data,
        "-c",
        write_csv(tmp_path / "c.csv", start),
        "-o",
        out,
        "--weights",
        "w",
        "-cl",
    )
    expected = softcanopy.fuzzy_kmeans(points.repeat(weights, axis=0), start)
    assert_allclose(softcanopy.load(out).centers, expected.centers, atol=1e-7)
    assert all(row["cluster"] for row in read_clustered_rows(out))


def test_rows_are_written_for_each_cluster_above_the_threshold(out):
    run_cli_successfully("fkmeans", "-i", IRIS, "-k", 3, "-o", out, "-cl", "-e", "false", "-t", 0.3)
    memberships = softcanopy.load(out).memberships(load_iris())
    found = [(int(row["row"]) - 1, int(row["cluster"])) for row in read_clustered_rows(out)]
    assert found == list(zip(*np.nonzero(memberships >= 0.3), strict=True))
    assert len(found) > 150


def test_parquet_output(out):
    run_cli_successfully(
        "cluster", PENGUINS, "-k", 3, "-o", out, "--output-format", "parquet", "--no-report"
    )
    rows = pyarrow.parquet.read_table(out / "clusteredPoints")
    assert rows["row"].to_pylist() == list(range(1, 345))
    assert rows["cluster"].null_count == 0
    dump = run_cli_successfully(
        "clusterdump", "-i", out, "-p", out / "clusteredPoints", "-of", "JSON"
    ).out
    assert sum(len(json.loads(line)["points"]) for line in dump.splitlines()) == 344


def test_custom_measure_is_shipped_but_not_imported_by_a_model(tmp_path):
    source = (
        "open('imported', 'w').close()\n"
        "class M:\n def distance(self, a, b): return abs(a - b).sum(-1)\n"
    )
    (tmp_path / "mine.py").write_text(source)

    def run(*arguments):
        return subprocess.run(
            [*SOFTCANOPY, *map(str, arguments), "--no-conf"],
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )

    assert (
        run(
            "canopy", "-i", IRIS, "-o", "a", "-t1", 4, "-t2", 3, "-dm", "mine:M", "-r", "local"
        ).returncode
        == 0
    )
    expected = softcanopy.find_canopies(load_iris(), 4, 3, measure="manhattan")
    assert_allclose(softcanopy.load(tmp_path / "a").centers, expected.centers)
    (tmp_path / "imported").unlink()
    without = run("assign", IRIS, "--model", "a", "-o", "b")
    assert without.returncode == 2
    assert "-dm mine:M" in without.stderr
    assert not (tmp_path / "imported").exists()
    assert run("assign", IRIS, "--model", "a", "-o", "b", "-dm", "mine:M").returncode == 0


def test_driver_returns_the_stored_model(out):
    model = driver.cluster([IRIS], out, 3, report=False, mrjob_args=("--no-conf",))
    assert_allclose(softcanopy.load(out).memberships(load_iris()), model.memberships(load_iris()))
    with pytest.raises(softcanopy.InputError, match="exists"):
        driver.canopy(IRIS, out, 3, 2)


def test_measurements_with_id_like_names_are_features(tmp_path, out):
    names = ["sales_to_date", "minutes_on_phone", "level_1", "No"]
    data = write_csv(
        tmp_path / "a.csv", np.random.default_rng(0).integers(9, size=(99, 4)), ",".join(names)
    )
    data.write_text(data.read_text() + ",,,\n1,2,3,4\n")
    summary = run_cli_successfully("fkmeans", "-i", data, "-k", 2, "-o", out).out
    assert "only separators" in " ".join(summary.split())
    assert list(softcanopy.load(out).features) == names


def test_rows_follow_path_order_and_parquet_ids_may_differ_in_type(tmp_path, out):
    for name, ids in ("a", pyarrow.array([7, 8], "int32")), ("b", [2**53 + 1, 9]):
        pyarrow.parquet.write_table(pyarrow.table({"id": ids, "x": [0.5, 9.5]}), tmp_path / name)
    run_cli_successfully(
        "fkmeans",
        "-i",
        tmp_path / "b",
        tmp_path / "a",
        "-k",
        2,
        "-o",
        out,
        "-cl",
        "--output-format",
        "parquet",
    )
    ids = pyarrow.parquet.read_table(out / "clusteredPoints")["id"]
    assert ids.to_pylist() == ["7", "8", "9007199254740993", "9"]
