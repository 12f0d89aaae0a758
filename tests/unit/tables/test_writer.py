"""The rows of clusteredPoints."""

from dataclasses import replace

import numpy as np
import pyarrow.parquet as pq
import pytest

from helpers.tables import load_table, save_file
from softcanopy.tables import arrow
from softcanopy.tables import writer as writer_module
from softcanopy.tables.writer import PointsWriter, format_csv_cells, get_row_labels


@pytest.fixture
def table(tmp_path):
    rows = ['=1+1,"a,""b""",007,1', '-5,"two\nlines",NA,2', "-x,,@b,3"]
    return load_table(save_file(tmp_path, "\n".join(["Cluster,@note,id,x", *rows])))


def test_csv(tmp_path, table):
    writer = PointsWriter(table.schema)
    block = replace(table.blocks[0], first_row=10)
    clusters, membership = np.array([1, -1, 0]), np.array([0.1, np.nan, 1])
    distances, outliers = np.array([2.5, np.nan, 0]), np.array([True, False, False])
    piece = writer.encode(block, None, clusters, membership, distances=distances, outliers=outliers)
    writer.write(tmp_path / "out", [piece])
    assert (tmp_path / "out").read_text() == (
        "row,Cluster_input,'@note,id,cluster,membership,distance,outlier\n"
        '11,\'=1+1,"a,""b""",007,1,0.1,2.5,true\n'
        '12,-5,"two\nlines",NA,,,,false\n'
        "13,'-x,,'@b,0,1,0,false\n"
    )


@pytest.mark.parametrize("with_matrix", [False, True])
def test_csv_without_quotes(tmp_path, with_matrix):
    table = load_table(save_file(tmp_path, "name,x\n=a,1\nb c,2\n"))
    writer = PointsWriter(table.schema, membership_count=2 * with_matrix)
    scores = np.array([[1e-20, 1 / 3], [np.nan, np.nan]])
    arrays = np.array([1, -1]), scores[:, 1], scores if with_matrix else None
    assert bytes(writer.encode(table.blocks[0], None, *arrays)).decode().splitlines() == [
        f"1,'=a,1,{1 / 3}" + f",1e-20,{1 / 3}" * with_matrix + ",,false",
        "2,b c,," + ",," * with_matrix + ",,false",
    ]


def test_parquet_keeps_exact_values_of_repeated_rows(tmp_path, table):
    writer = PointsWriter(table.schema, "parquet", membership_count=2)
    scores = np.array([[1 / 3, 2 / 3], [1 / 3, 2 / 3], [np.nan, np.nan]])
    arrays = np.array([0, 0, 2]), np.array([0, 1, -1]), np.array([1 / 3, 2 / 3, np.nan]), scores
    writer.write(tmp_path / "out", [writer.encode(table.blocks[0], *arrays)] * 2)
    columns = pq.read_table(tmp_path / "out").to_pydict()
    assert columns["row"] == [1, 1, 3] * 2
    assert columns["Cluster_input"] == ["=1+1", "=1+1", "-x"] * 2
    assert columns["cluster"] == [0, 1, None] * 2
    assert columns["membership_1"] == [2 / 3, 2 / 3, None] * 2


def test_top_memberships_come_last(tmp_path, table):
    writer = PointsWriter(table.schema, "parquet", top_count=2)
    clusters, scores = np.array([[4, 2], [-1, -1]]), np.array([[0.75, 0.25], [np.nan, np.nan]])
    top = {"top_clusters": clusters, "top_memberships": scores}
    piece = writer.encode(table.blocks[0], np.arange(2), clusters[:, 0], scores[:, 0], **top)
    assert list(piece.to_pydict().items())[-4:] == [
        ("top_cluster_1", [4, None]),
        ("top_membership_1", [0.75, None]),
        ("top_cluster_2", [2, None]),
        ("top_membership_2", [0.25, None]),
    ]


def test_wide_parquet_part_continues_in_further_files(tmp_path, table, monkeypatch):
    monkeypatch.setattr(writer_module, "_ROW_GROUP_BYTES", 1)
    monkeypatch.setattr(writer_module, "_MAX_COLUMN_CHUNKS", 10)
    writer = PointsWriter(table.schema, "parquet")
    blocks = [replace(table.blocks[0], first_row=3 * index) for index in range(5)]
    pieces = (writer.encode(block, None, np.zeros(3, int), np.ones(3)) for block in blocks)
    writer.write(tmp_path / "part-00000.parquet", pieces)
    rows = [pq.read_table(path)["row"].to_pylist() for path in sorted(tmp_path.glob("part-*"))]
    assert rows == [[1, 2, 3, 4, 5, 6], [7, 8, 9, 10, 11, 12], [13, 14, 15]]


def test_no_rows(table):
    none = np.zeros(0, int)
    assert PointsWriter(table.schema).encode(table.blocks[0], none, none, np.zeros(0)) == b""


def test_row_labels(tmp_path, table):
    assert get_row_labels(table.schema, table.blocks[0], [2, 0]) == ["@b", "007"]
    unlabeled = load_table(save_file(tmp_path, "1,2\n"))
    assert get_row_labels(unlabeled.schema, unlabeled.blocks[0], [0]) == [""]


@pytest.mark.parametrize("cell", ["=1", "\t=1", "\r=1", "\n@a", " +a", "-1+1", "\t-a", "="])
def test_formulas_are_guarded(cell):
    (written,) = format_csv_cells(arrow.from_strings([cell])).to_pylist()
    assert written.strip('"') == f"'{cell}"


@pytest.mark.parametrize("cell", ["+", "-", "-1.5", "+3e8", "a=b", "\ta"])
def test_signs_and_numbers_are_unchanged(cell):
    assert format_csv_cells(arrow.from_strings([cell])).to_pylist() == [cell]
