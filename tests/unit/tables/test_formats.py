"""Parquet, npy, svmlight and data frames."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy.sparse import csr_array

from helpers.paths import PROJECT
from helpers.sequence_writer import write_vectors
from helpers.tables import RemoteFile, load_table, save_file
from softcanopy.errors import InputError, LineError
from softcanopy.tables import features
from softcanopy.tables.formats import svmlight
from softcanopy.tables.inference.schema import infer_schema
from softcanopy.tables.layout import ReadOptions

POINTS = [[1.5, 2], [np.nan, 4], [5, np.nan]]


@pytest.fixture
def frame():
    columns = {
        "user_id": [2**53 + 1, 5, 6],
        "x": np.array([1.5, np.nan, 5], np.float32),
        "kind": pd.Categorical(["a", "b", None]),
        "y": pd.array([2, 4, None], "Int64"),
        "seen": pd.to_datetime(["2024-01-01"] * 3),
    }
    return pd.DataFrame(columns, index=pd.Index([9, 3, 4], name="position"))


def test_parquet(tmp_path, frame):
    frame.to_parquet(path := tmp_path / "part-0")
    table = load_table(path)
    assert_array_equal(table.points, POINTS)
    roles = {"user_id": "id", "kind": "text", "seen": "date", "position": "index"}
    assert table.schema.column_roles == roles
    assert table.get_column("user_id") == [2**53 + 1, 5, 6]
    assert infer_schema([RemoteFile(path)], ReadOptions()).column_roles == roles


def test_infinite_value_in_parquet(tmp_path, frame):
    frame.assign(x=[1, np.inf, 2]).to_parquet(path := tmp_path / "a.parquet")
    with pytest.raises(InputError, match="row 2: column 'x' holds inf"):
        load_table(path)


def test_truncated_parquet(tmp_path, frame):
    frame.to_parquet(path := tmp_path / "a.parquet")
    with pytest.raises(InputError, match="not a complete Parquet file"):
        load_table(save_file(tmp_path, path.read_bytes()[:-20]))


def test_parquet_files_with_different_types(tmp_path, frame):
    frame.to_parquet(path := tmp_path / "a.parquet")
    frame.assign(user_id=list("abc")).to_parquet(other := tmp_path / "b.parquet")
    with pytest.raises(InputError, match="'user_id'.*b.parquet"):
        load_table(path, other)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["f8", ">f4", "i2"])
def test_npy(tmp_path, monkeypatch, order, dtype):
    monkeypatch.setattr(features, "BLOCK_BYTES", 100)
    values = np.arange(90).reshape(30, 3)
    np.save(path := tmp_path / "a.npy", values.astype(dtype, order=order))
    assert_array_equal(load_table(path).points, values)
    assert load_table(path, ignore=("1",)).get_column("column_1") == values[:, 0].tolist()
    with pytest.raises(InputError, match="truncated"):
        load_table(save_file(tmp_path, path.read_bytes()[:-1]))


@pytest.mark.parametrize("array", [np.zeros((2, 2, 2)), np.array([{}]), np.array([1j])])
def test_npy_rejects_other_shapes_and_types(tmp_path, array):
    np.save(path := tmp_path / "a.npy", array)
    with pytest.raises(InputError, match="save real numbers"):
        load_table(path)


def test_svmlight_error_in_a_later_piece_names_its_line(tmp_path, monkeypatch):
    monkeypatch.setattr(svmlight, "_PIECE_BYTES", 15)
    with pytest.raises(LineError, match="line 21: '2:x'"):
        load_table(save_file(tmp_path, "0 1:2\r\n" * 20 + "0 2:x\r\n"))


@pytest.mark.parametrize("piece_bytes", [1, 20, 1000])
def test_svmlight(tmp_path, monkeypatch, piece_bytes):
    monkeypatch.setattr(svmlight, "_PIECE_BYTES", piece_bytes)
    content = "# made today\n+1 qid:3 3:0.5  1:2 # note\r\n\n0\n0:1e1\t2:0\n1,2 1:-1"
    table = load_table(save_file(tmp_path, content))
    rows = [row for block in table.blocks for row in block.points.todok().items()]
    assert dict(rows[:3]) == {(0, 1): 2, (0, 3): 0.5, (2, 0): 10}
    assert [value for _, value in rows[3:]] == [-1]
    assert table.schema.sparse
    assert table.blocks[0].points.has_canonical_format
    assert table.get_column("label") == ["+1", "0", "", "1,2"]
    assert table.get_column("qid") == ["3", "", "", ""]


@pytest.mark.parametrize(
    ("pairs", "pattern"),
    [
        ("1:x", "'1:x' is not index:value"),
        ("7", "'7' is not"),
        ("-1:2", "'-1:2' is not"),
        ("2:1 2:3", "index 2 appears twice"),
        ("4:nan", "finite"),
        ("3000000000:1", "past the limit"),
    ],
)
def test_bad_svmlight(tmp_path, pairs, pattern):
    with pytest.raises(LineError, match=f"line 3: .*{pattern}"):
        load_table(save_file(tmp_path, f"1 2:1\n\n1 {pairs}\n1 2:1\n"))


def test_sequence_files(tmp_path):
    values = np.array([[1.0, 0], [0, 4]])
    write_vectors(dense := tmp_path / "dense", values, names=["a", "b"])
    write_vectors(sparse := tmp_path / "sparse", csr_array(values), names=["c", "d"])
    table = load_table(dense, sparse)
    assert (table.schema.mahout, table.schema.sparse, table.schema.named) == (
        True,
        False,
        False,
    )
    assert_array_equal(table.points, [*values, *values])
    assert table.get_column("id") == list("abcd")
    for block in load_table(sparse, dense).blocks:
        assert_array_equal(block.points.toarray(), values)


def test_infinite_value_in_sequence_file(tmp_path):
    write_vectors(dense := tmp_path / "dense", np.array([[1, 2], [np.inf, 4]]))
    with pytest.raises(InputError, match="row 2: .*inf"):
        load_table(dense)


def test_imports_stay_light(tmp_path, frame):
    frame.to_parquet(tmp_path / "a.parquet")
    save_file(tmp_path, 'id,x,y\n"=a,b",$1,NA\n# note\n,,\nb,2,3\n')
    script = """
import sys
import softcanopy.tables.layout, softcanopy.jobs.read_options, softcanopy.tables.sources
assert not {"pyarrow", "scipy"} & sys.modules.keys()
import numpy as np
from helpers.tables import load_table
from softcanopy.tables.writer import PointsWriter
for path in sys.argv[1:]:
    table = load_table(path)
    for output_format in ("csv", "parquet"):
        writer = PointsWriter(table.schema, output_format)
        piece = writer.encode(table.blocks[0], np.arange(2), np.arange(2) - 1, np.ones(2))
        writer.write(path + ".out", [piece])
assert not {"pandas", "scipy"} & sys.modules.keys()
"""
    command = [sys.executable, "-c", script, tmp_path / "a.parquet", tmp_path / "points.csv"]
    done = subprocess.run(command, cwd=PROJECT / "tests", capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
