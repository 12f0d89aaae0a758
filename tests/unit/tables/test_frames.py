"""Data frames and arrays that Python callers pass."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from softcanopy.errors import InputError
from softcanopy.tables.in_memory import to_block

POINTS = np.array([[1.5, 2], [np.nan, 4], [5, np.nan]])


@pytest.fixture
def frame():
    return pd.DataFrame(
        {
            "user_id": [2**53 + 1, 5, 6],
            "x": np.array([1.5, np.nan, 5], np.float32),
            "kind": pd.Categorical(["a", "b", None]),
            "y": pd.array([2, 4, None], "Int64"),
            "seen": pd.to_datetime(["2024-01-01"] * 3),
        }
    )


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "convert", [pd.DataFrame, pa.table, pl.from_pandas, lambda frame: pl.from_pandas(frame).lazy()]
)
def test_numeric_columns_are_features(frame, convert):
    block, schema = to_block(convert(frame))
    assert_array_equal(block.points, POINTS)
    assert schema.features == ("x", "y")


def test_string_views_are_text():
    table = pa.table({"name": pa.array([None, "a"], pa.string_view()), "x": [1, 2]})
    assert to_block(table)[1].features == ("x",)


def test_128_bit_integers_are_numbers():
    frame = pl.DataFrame({"x": pl.Series([2**70, None], dtype=pl.Int128)})
    assert_array_equal(to_block(frame)[0].points, [[2.0**70], [np.nan]])


def test_period_is_not_a_feature(frame):
    frame["month"] = pd.period_range("2024-01", periods=3, freq="M")
    assert to_block(frame)[1].column_roles["month"] == "date"


def test_word_among_numbers_is_reported(frame):
    with pytest.raises(InputError, match="row 2: column 'x' holds 'oops'"):
        to_block(frame.assign(x=[1, "oops", 2.5]))


def test_model_features_are_matched_by_name(frame):
    assert_array_equal(to_block(frame, None, ("Y", "x"))[0].points, np.fliplr(POINTS))


def test_unnamed_columns_are_matched_by_position():
    assert_array_equal(to_block(pd.DataFrame(POINTS), None, ("x", "y"))[0].points, POINTS)


@pytest.mark.parametrize("fit_order", [[0, 1, 2], [2, 0, 1]])
@pytest.mark.parametrize("new_order", [[0, 1, 2], [2, 1, 0]])
def test_integer_labels_are_matched_by_label(fit_order, new_order):
    frame = pd.DataFrame(np.arange(6.0).reshape(2, 3))
    fitted, schema = to_block(frame[fit_order])
    block, _ = to_block(frame[new_order], None, schema.features, schema.named)
    assert_array_equal(block.points, fitted.points)


def test_id_is_a_feature_only_when_listed(frame):
    with pytest.raises(InputError, match="no numeric column.*user_id.*columns="):
        to_block(frame[["user_id", "kind"]])
    assert to_block(frame[["user_id", "kind"]], columns="user_id")[1].features == ("user_id",)


def test_array_columns_are_selected_by_index():
    assert_array_equal(to_block(POINTS, columns=[1, 0])[0].points, np.fliplr(POINTS))
