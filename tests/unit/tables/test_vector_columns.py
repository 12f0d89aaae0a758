"""Columns of vectors, in every format that can hold them."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from helpers.tables import load_table, save_file
from softcanopy.errors import InputError
from softcanopy.tables.in_memory import to_block

VECTORS = np.random.default_rng(0).normal(size=(25, 12)).round(3)
FEATURES = tuple(f"embedding[{index}]" for index in range(12))
SPARK_VECTOR = pa.struct(
    {
        "type": pa.int8(),
        "size": pa.int32(),
        "indices": pa.list_(pa.int32()),
        "values": pa.list_(pa.float64()),
    }
)


def make_frame(cells):
    columns = {"n_tokens": np.arange(25) % 7, "items": [[1, 2]] * 25, "embedding": list(cells)}
    return pd.DataFrame(columns)


def make_spark_vectors(size):
    rows = [
        {"type": 0, "size": size, "indices": [1, size - 1], "values": [2.5, 3.0]},
        {"type": 1, "values": [1.0] + [0.0] * (size - 1)},
        {"type": 0, "size": size, "indices": [], "values": []},
    ]
    expected = np.zeros((3, size))
    expected[0, [1, -1]], expected[1, 0] = [2.5, 3], 1
    return pa.table({"id": [1, 2, 3], "features": pa.array(rows, SPARK_VECTOR)}), expected


WRITERS = {
    "parquet": lambda path: make_frame(VECTORS).to_parquet(path),
    "feather": lambda path: make_frame(VECTORS).to_feather(path),
    "polars array": lambda path: (
        pl.from_pandas(make_frame(VECTORS))
        .cast({"embedding": pl.Array(pl.Float64, 12)})
        .write_parquet(path)
    ),
    "json lines": lambda path: make_frame(VECTORS).to_json(path, orient="records", lines=True),
    "json array": lambda path: make_frame(VECTORS).to_json(path, orient="records", indent=2),
    "csv of lists": lambda path: make_frame(VECTORS.tolist()).to_csv(path, index=False),
    "tsv of lists": lambda path: make_frame(VECTORS.tolist()).to_csv(path, sep="\t"),
    "csv of arrays": lambda path: make_frame(VECTORS).to_csv(path, index=False),
    "csv of numpy scalars": lambda path: make_frame(map(list, VECTORS)).to_csv(path),
}


@pytest.mark.parametrize("form", WRITERS)
def test_only_vector_column_is_the_features(tmp_path, form):
    WRITERS[form](path := tmp_path / "documents")
    table = load_table(path)
    assert table.schema.features == FEATURES
    assert_allclose(table.points, VECTORS)
    assert table.schema.column_roles["n_tokens"] == "not in the vectors"
    assert table.schema.column_roles["items"] == "nested"
    assert "12 values of each vector in column 'embedding'" in table.schema.notes[-1]


@pytest.mark.parametrize("convert", [pd.DataFrame, pa.table, pl.from_pandas])
def test_frames(convert):
    block, schema = to_block(convert(make_frame(VECTORS)))
    assert (schema.features, schema.vector_column) == (FEATURES, "embedding")
    assert_array_equal(block.points, VECTORS)


def test_vectors_alone_without_a_header(tmp_path):
    path = save_file(tmp_path, 'a,"[0.5, 1]"\nb,"[2, 3e0]"\nc,\n')
    assert_array_equal(load_table(path).points, [[0.5, 1], [2, 3], [np.nan, np.nan]])


def test_first_row_with_a_word_among_its_scalars_is_not_a_line_of_units(tmp_path):
    path = save_file(tmp_path, 'n,v\nfew,"[0.5, 1]"\n' + '3,"[2, 3.5]"\n' * 5)
    assert len(load_table(path).points) == 6


def test_columns_override_the_vectors():
    assert to_block(make_frame(VECTORS), columns=["n_tokens"])[1].features == ("n_tokens",)


def test_listed_integer_lists_and_scalars_are_combined():
    block, schema = to_block(make_frame(VECTORS), columns=["items", "n_tokens"])
    assert schema.features == ("items[0]", "items[1]", "n_tokens")
    assert block.points[3].tolist() == [1, 2, 3]


@pytest.mark.parametrize("other", [VECTORS, [[0.5] * (1 + row % 2) for row in range(25)]])
def test_two_vector_columns_or_varying_lengths_pass_through(other):
    frame = make_frame(VECTORS).assign(other=list(other))
    frame = frame if other is VECTORS else frame.drop(columns="embedding")
    assert to_block(frame)[1].features == ("n_tokens",)


def test_model_finds_its_vector_column_among_others():
    frame = make_frame(VECTORS).assign(other=list(-VECTORS))
    assert_array_equal(to_block(frame, None, FEATURES)[0].points, VECTORS)


def test_model_of_unnamed_features_accepts_vectors():
    features = tuple(f"column_{index + 1}" for index in range(12))
    assert_array_equal(to_block(make_frame(VECTORS), None, features, False)[0].points, VECTORS)


def test_null_vector_is_a_row_of_missing_values():
    block, _ = to_block(pa.table({"v": [[1.5, None], None, [3, 4]]}))
    assert_array_equal(block.points, [[1.5, np.nan], [np.nan, np.nan], [3, 4]])


def test_vector_of_another_length_names_its_line(tmp_path):
    path = save_file(tmp_path, "id,v\n" + 'a,"[0.5, 1]"\n' * 300 + 'b,"[1, 2, 3]"\n')
    with pytest.raises(InputError, match="line 302: column 'v' holds a vector of 3 values"):
        load_table(path)


def test_abbreviated_arrays_are_rejected(tmp_path):
    make_frame(np.full((25, 1536), 0.5)).to_csv(path := tmp_path / "a.csv")
    with pytest.raises(InputError, match=r"line 2: .*'\.\.\.'.*tolist"):
        load_table(path)


def test_short_spark_vectors_are_dense(tmp_path):
    source, expected = make_spark_vectors(5)
    pq.write_table(source, tmp_path / "a")
    assert_array_equal(load_table(tmp_path / "a").points, expected)


def test_long_sparse_spark_vectors_stay_sparse(tmp_path):
    source, expected = make_spark_vectors(200_000)
    pq.write_table(source, tmp_path / "a")
    table = load_table(tmp_path / "a")
    assert (table.schema.sparse, table.schema.features) == (True, ())
    assert_array_equal(table.blocks[0].points.toarray(), expected)


@pytest.mark.parametrize(
    "save",
    [
        lambda path, values: pd.DataFrame(values).add_prefix("x").to_parquet(path),
        lambda path, values: make_frame(values).to_parquet(path),
        np.save,
    ],
)
def test_float32_files_stay_float32(tmp_path, save):
    save(path := tmp_path / "a.npy", VECTORS.astype(np.float32))
    assert_array_equal(load_table(path).points, VECTORS.astype(np.float32), strict=True)


def test_float32_beside_other_types_becomes_float64():
    frame = pd.DataFrame({"x": np.float32([0.5, 1]), "y": [2**24 + 1, 0]})
    assert to_block(frame)[0].points[0].tolist() == [0.5, 2**24 + 1]


@pytest.mark.parametrize("dtype", [np.float32, np.uint8, np.int64, bool])
def test_arrays_are_not_copied(dtype):
    points = np.ones((4, 6), dtype)[:, ::2]
    assert np.shares_memory(to_block(points)[0].points, points)


def test_infinite_float32_is_rejected():
    with pytest.raises(InputError, match=r"points\[1\] holds inf"):
        to_block(np.float32([[np.nan], [np.inf]]))


@pytest.mark.parametrize(("name", "location"), [("to_csv", "line 9"), ("to_parquet", "row 8")])
def test_truncated_vector_in_the_head_is_an_error(tmp_path, name, location):
    cells = VECTORS.tolist()
    cells[7].pop()
    getattr(make_frame(cells), name)(path := tmp_path / "table")
    with pytest.raises(InputError, match=f"{location}: column 'embedding' holds a vector of 11"):
        load_table(path)
