"""Parquet's timestamps, partition directories and row groups."""

from datetime import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal

from helpers.tables import load_table, save_file
from softcanopy.errors import InputError
from softcanopy.tables.block_store import list_file_splits
from softcanopy.tables.writer import PointsWriter


def write_and_read(table, path):
    writer = PointsWriter(table.schema, "parquet")
    pieces = (
        writer.encode(block, None, np.zeros(block.row_count, int), np.ones(block.row_count))
        for block in table.blocks
    )
    writer.write(path, pieces)
    return pq.read_table(path)


@pytest.mark.parametrize("store_schema", [False, True])
def test_int96_timestamps_come_back_in_microseconds(tmp_path, store_schema):
    times = [datetime(9999, 12, 31), datetime(1500, 1, 2, 3, 4, 5, 6)]
    source = pa.table({"until": times, "x": [1.5, 2]})
    path = tmp_path / "in"
    pq.write_table(source, path, use_deprecated_int96_timestamps=True, store_schema=store_schema)
    column = write_and_read(load_table(path), tmp_path / "out")["until"]
    assert (column.type, column.to_pylist()) == (pa.timestamp("us"), times)


def test_nanosecond_timestamps_are_kept(tmp_path):
    times = pa.array([1, 2], pa.timestamp("ns"))
    pq.write_table(pa.table({"seen": times, "x": [1.5, 2]}), tmp_path / "in")
    assert write_and_read(load_table(tmp_path / "in"), tmp_path / "out")["seen"].chunk(0) == times


@pytest.fixture
def partitioned(tmp_path):
    source = pa.table(
        {"x": [1.5, 2, 3], "year": [2023, 2024, 2024], "city": ["a/b c", "007", None]}
    )
    pq.write_to_dataset(source, tmp_path / "table", partition_cols=["year", "city"])
    return tmp_path / "table"


def test_partition_columns_pass_through(tmp_path, partitioned):
    table = load_table(partitioned)
    assert table.schema.features == ("x",)
    output = write_and_read(table, tmp_path / "out").to_pydict()
    assert (output["year"], output["city"]) == ([2023, 2024, 2024], ["a/b c", "007", None])


@pytest.mark.parametrize("name", ["year", "YEAR"])
def test_partition_column_can_be_ignored(partitioned, name):
    roles = load_table(partitioned, ignore=(name,)).schema.column_roles
    assert roles == {"year": "ignored", "city": "partition"}


@pytest.mark.parametrize("options", [{"categorical": ("city",)}, {"label": "city"}])
def test_partition_column_in_another_option_names_the_cause(partitioned, options):
    with pytest.raises(InputError, match="'city' is a partition directory"):
        load_table(partitioned, **options)


@pytest.mark.parametrize("content", ["x\n1\n", "a 1:2\n"])
def test_partition_columns_of_text_formats(tmp_path, content):
    (tmp_path / "day=01").mkdir()
    save_file(tmp_path / "day=01", content)
    assert load_table(tmp_path).get_column("day") == ["01"]


def test_stored_column_hides_its_partition_directory(tmp_path):
    (tmp_path / "x=9").mkdir()
    save_file(tmp_path / "x=9", "x\n1\n")
    assert load_table(tmp_path).schema.passthrough_columns == ()


def test_period_is_not_a_feature(tmp_path):
    months = pd.period_range("2024-01", periods=2, freq="M")
    pd.DataFrame({"month": months, "x": [1.5, 2]}).to_parquet(tmp_path / "in")
    assert load_table(tmp_path / "in").schema.column_roles == {"month": "date"}


@pytest.mark.parametrize(("split_bytes", "split_count"), [(1, 10), (2**30, 1)])
def test_row_groups_are_split_points(tmp_path, split_bytes, split_count):
    values = np.arange(1000) / 2
    source = pa.table({"x": values})
    with pq.ParquetWriter(tmp_path / "in", source.schema) as writer:
        writer.write_table(source[:0])
        writer.write_table(source, row_group_size=100)
    table = load_table(tmp_path / "in", split_bytes=split_bytes)
    assert len(list_file_splits(table.schema, split_bytes)) >= split_count
    assert_array_equal(table.points[:, 0], values)


def test_error_in_a_later_split_counts_rows_from_the_file_start(tmp_path):
    pq.write_table(pa.table({"x": [0.5] * 250 + [np.inf]}), tmp_path / "in", row_group_size=100)
    with pytest.raises(InputError, match="row 251: "):
        load_table(tmp_path / "in", split_bytes=1)
