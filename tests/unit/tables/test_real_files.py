"""Real files, against facts established with other readers."""

import json

import numpy as np
import pytest

from helpers.paths import get_shared_path
from helpers.tables import load_table
from softcanopy.errors import LineError

MESSY = (
    "Mall_Customers.csv birch1.data.gz brown-selected.tab dim032.txt penguins.csv penguins_raw.csv "
    "seeds_dataset.txt snsdata.csv synthetic_control.data wholesale_annotated.csv "
    "winequality-red.csv yeast.table.txt"
).split()


def get_column_name(column):
    return f"column_{column + 1}" if isinstance(column, int) else column


@pytest.mark.parametrize("name", MESSY)
def test_messy_file(name):
    expected = json.loads(get_shared_path("data/messy/expected.json").read_text())["files"][name]
    path = get_shared_path(f"data/messy/{name}")
    if not expected["valid_utf8"]:
        with pytest.raises(LineError, match="line 10: .*encoding=.cp1252"):
            load_table(path)
    table = load_table(
        path, split_bytes=2**17, encoding=None if expected["valid_utf8"] else "cp1252"
    )

    assert table.schema.named == expected["header"]
    assert table.schema.features == tuple(map(get_column_name, expected["numeric_columns"]))
    others = expected["id_columns"] + expected["text_columns"]
    assert set(table.schema.passthrough_columns) == set(map(get_column_name, others))
    assert len(table.points) == expected["rows"]
    assert np.isnan(table.points).any(axis=1).sum() == expected["rows_with_missing_features"]
    means = [expected["column_means"][str(column)] for column in expected["numeric_columns"]]
    assert np.nanmean(table.points, axis=0) == pytest.approx(means, abs=1e-6)
    for column, unique in expected["id_columns_unique"].items():
        assert (len(set(table.get_column(column))) == expected["rows"]) == unique


def test_ids_come_back_as_written():
    ids = ["007", "7", "1e3", "lot 4, bay 2", "NA", "9007199254740993", "Å-12", "007"]
    assert load_table(get_shared_path("users/cases/ids_kept/points.csv")).get_column("id") == ids


def test_centers_spread_over_part_files():
    table = load_table(get_shared_path("users/cases/empty_initial_clusters/with_markers"))
    assert table.points.tolist() == [[0], [12]]


def test_every_headerless_reference_table_is_all_features():
    paths = [
        *get_shared_path("users/cases").rglob("*.csv"),
        *get_shared_path("mahout/golden").rglob("*.csv"),
    ]
    paths = [path for path in paths if not path.read_text()[:1].isalpha()]
    assert len(paths) > 30
    for path in paths:
        assert np.array_equal(load_table(path).points, np.loadtxt(path, delimiter=",", ndmin=2)), (
            path
        )


def test_svmlight_agrees_with_scikit_learn():
    from sklearn.datasets import load_svmlight_file

    path = get_shared_path("data/sparse/classic3.svmlight")
    expected, _ = load_svmlight_file(path, zero_based=True)
    (block,) = load_table(path).blocks
    assert (block.points != expected).nnz == 0
