"""Commands that start from stored clusters: `assign`, and `fkmeans -c`."""

import shutil

import pytest
from numpy.testing import assert_allclose

import softcanopy
from helpers.cli import get_cli_error, run_cli_successfully
from helpers.commands import write_reversed_iris
from helpers.outputs import get_field_values, read_cluster_records, read_clustered_rows
from helpers.paths import IRIS, PENGUINS
from helpers.points import load_iris, write_csv


def test_assign_matches_columns_by_name_and_applies_the_scaling(tmp_path, out):
    run_cli_successfully(
        "cluster", PENGUINS, "-k", 3, "-o", out, "--ignore", "year", "--memberships", "--no-report"
    )
    shuffled = tmp_path / "shuffled.csv"
    lines = PENGUINS.read_text().splitlines()
    shuffled.write_text("".join(",".join(line.split(",")[::-1]) + "\n" for line in lines))
    run_cli_successfully(
        "assign", shuffled, "--model", out, "-o", tmp_path / "new", "--memberships"
    )
    assert read_clustered_rows(tmp_path / "new") == read_clustered_rows(out)
    assert "bill_length_mm" in get_cli_error("assign", IRIS, "--model", out, "-o", tmp_path / "x")


def test_assign_on_sparse_rows_with_new_columns(tmp_path, out):
    (tmp_path / "a.svm").write_text("0 1:1\n0 1:2\n1 900000:1\n1 900000:3\n")
    (tmp_path / "b.svm").write_text("0 1:1 5:1\n1 900000:1 2000000:1\n")
    run_cli_successfully(
        "cluster", tmp_path / "a.svm", "-k", 2, "-dm", "cosine", "-m", 2, "-o", out, "--no-report"
    )
    run_cli_successfully("assign", tmp_path / "b.svm", "--model", out, "-o", tmp_path / "new")
    rows = read_clustered_rows(tmp_path / "new")
    assert (
        get_field_values(rows, "cluster").tolist()
        == get_field_values(read_clustered_rows(out), "cluster")[1:3].tolist()
    )
    assert_allclose(
        get_field_values(rows, "membership").astype(float), 1 / (1 + (1 - 0.5**0.5) ** 2)
    )
    assert "dense" in get_cli_error("assign", IRIS, "--model", out, "-o", tmp_path / "x")


@pytest.mark.parametrize(
    "source", ["", "model.json", "clusters-0-final", "clusters-0-final/part-00000"]
)
def test_initial_clusters_supply_their_measure_and_scaling(tmp_path, out, source):
    first = tmp_path / "first"
    run_cli_successfully(
        "canopy",
        "-i",
        IRIS,
        "-o",
        first,
        "-t1",
        1.5,
        "-t2",
        1.5,
        "-dm",
        "manhattan",
        "--scale",
        "minmax",
    )
    run_cli_successfully("fkmeans", "-i", IRIS, "-c", first / source, "-o", out)
    model = softcanopy.load(out)
    assert (model.measure, model.space.scaling.method) == ("manhattan", "minmax")
    assert_allclose(
        get_field_values(read_cluster_records(out, "clusters-0"), "center"),
        softcanopy.load(first).centers,
    )


@pytest.mark.parametrize(
    "text",
    [
        "5,3,1,0\n6,3,5,2\n",
        "5;3;1;0\n6;3;5;2\n",
        "5,3,1,0,a\n6,3,5,2,b\n",
        "Petal_Width,petal_length,sepal_width,sepal_length\n0,1,3,5\n2,5,3,6\n",
    ],
)
def test_initial_centers_from_a_table(tmp_path, out, text):
    (tmp_path / "centers.csv").write_text(text)
    run_cli_successfully("fkmeans", "-i", IRIS, "-c", tmp_path / "centers.csv", "-o", out)
    assert get_field_values(read_cluster_records(out, "clusters-0"), "center").tolist() == [
        [5, 3, 1, 0],
        [6, 3, 5, 2],
    ]


@pytest.mark.parametrize("scale", ["standard", "rows"])
def test_a_copied_clusters_directory_keeps_its_scaling_and_columns(tmp_path, out, scale):
    run_cli_successfully("fkmeans", "-i", IRIS, "-k", 3, "-o", out, "--scale", scale)
    copy = shutil.copytree(next(out.glob("*-final")), tmp_path / "elsewhere" / "centers")
    run_cli_successfully(
        "fkmeans",
        "-i",
        write_reversed_iris(tmp_path),
        "-c",
        copy,
        "-o",
        tmp_path / "b",
        "-x",
        1,
        "--no-accelerate",
    )
    assert_allclose(
        softcanopy.load(tmp_path / "b").centers, softcanopy.load(out).centers, atol=1e-6
    )


def test_a_models_features_are_never_dropped_or_replaced_by_an_id(tmp_path, out):
    run_cli_successfully("fkmeans", "-i", IRIS, "-k", 3, "-o", out)
    for option in ("--ignore", "petal_width"), ("--columns", "1,2"), ("--weights", 1):
        assert "leaves out" in get_cli_error(
            "fkmeans", "-i", IRIS, "-c", out, "-o", tmp_path / "b", *option
        )
    softcanopy.cluster(load_iris(), 3).save(tmp_path / "unnamed")
    short = write_csv(tmp_path / "short.csv", [[101, 5.1, 3.5, 1.4]], "id,a,b,c")
    assert "4 are needed" in get_cli_error(
        "assign", short, "--model", tmp_path / "unnamed", "-o", tmp_path / "b"
    )
