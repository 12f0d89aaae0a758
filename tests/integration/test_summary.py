"""The summary's table of clusters."""

import numpy as np
import pyarrow
import pyarrow.parquet

from helpers.cli import run_cli_successfully
from helpers.points import make_blobs, write_csv


def summarize_clusters(path, out, *options):
    command = ["cluster", path, "-k", 2, "-o", out, "--no-report", *options]
    return run_cli_successfully(*command).out.splitlines()


def test_distinctive_columns_are_shown_wherever_they_are(tmp_path, out):
    points = np.random.default_rng(0).normal(size=(200, 30))
    points[:120, 27] += 20
    names = [f"{letter}_measurement" for letter in "abcdefghijklmnopqrstuvwxyzABCD"]
    names[26:] = ["height", "income", "weight", "age"]
    lines = summarize_clusters(write_csv(tmp_path / "a.csv", points, ",".join(names)), out)
    assert "income" in lines[1].split()
    assert [line.split()[:3] for line in lines[6:8]] == [
        ["0", "high", "income"],
        ["1", "low", "income"],
    ]
    assert max(map(len, lines[1:8])) <= 100


def test_long_headings_stay_distinct(tmp_path, out):
    header = ",".join(f"spending_per_month_in_{kind}_stores_total" for kind in ("food", "book"))
    lines = summarize_clusters(write_csv(tmp_path / "a.csv", make_blobs(60, 2, 2)[0], header), out)
    assert lines[1].split()[2:] == ["…th_in_food_store…", "…th_in_book_store…"]


def test_rounding_error_prints_as_zero(tmp_path, out):
    points = [[x, y] for x in (0, 0.5, 30, 30.5) for y in (-0.1, -0.2, 0.3)]
    lines = summarize_clusters(
        write_csv(tmp_path / "a.csv", points, "x,y"), out, "--scale", "none", "-m", 2
    )
    assert [line.split()[3].strip("0") for line in lines[2:4]] == [".", "."]


def test_sparse_clusters_show_their_top_terms(tmp_path, out):
    rows = [f"0 0:1 {1 + index % 2}:{5 + index % 3}\n" for index in range(40)]
    (tmp_path / "a.svm").write_text("".join(rows))
    (tmp_path / "terms.txt").write_text("the\napple\nengine\n")
    lines = summarize_clusters(tmp_path / "a.svm", out, "--vocabulary", tmp_path / "terms.txt")
    assert {line.split()[2].rstrip(",") for line in lines[2:4]} == {"apple", "engine"}


def test_embeddings_show_typical_rows_instead_of_columns(tmp_path, out):
    points = make_blobs(100, 64, 2)[0]
    table = pyarrow.table({"title": [f"doc {i}" for i in range(100)], "embedding": list(points)})
    pyarrow.parquet.write_table(table, tmp_path / "a.parquet")
    lines = summarize_clusters(tmp_path / "a.parquet", out, "--label", "title")
    assert lines[1].split() == "cluster rows most typical rows".split()
    assert [line.split()[2] for line in lines[2:4]] == ["doc", "doc"]
