"""Categorical, boolean and label columns."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from helpers.tables import load_table, make_long_rows, save_file
from softcanopy.core.schema import find_category_ranges
from softcanopy.errors import InputError
from softcanopy.tables.in_memory import to_block
from softcanopy.tables.writer import get_row_labels

NAN = np.nan
FRAME = pd.DataFrame(
    {"plan": ["pro", "None", None], "x": [1.5, 2, 3], "a=b": [10, 2, None], "paid": [True] * 3}
)
CATEGORICAL = ("plan", "a=b", "paid")
FEATURES = ("plan=None", "plan=pro", "x", "a=b=2", "a=b=10", "paid=true")
POINTS = [[0, 1, 1.5, 0, 1, 1], [1, 0, 2, 1, 0, 1], [NAN, NAN, 3, NAN, NAN, 1]]
WRITERS = {
    "csv": lambda path: FRAME.to_csv(path, index=False),
    "parquet": lambda path: FRAME.astype({"plan": "category"}).to_parquet(path),
    "jsonl": lambda path: FRAME.to_json(path, orient="records", lines=True),
    "xlsx": lambda path: FRAME.to_excel(path, index=False),
}


@pytest.mark.parametrize("form", WRITERS)
@pytest.mark.parametrize("options", [{"categorical": CATEGORICAL}, {"expected": FEATURES}])
def test_every_format_gives_the_same_indicators(tmp_path, form, options):
    WRITERS[form](path := tmp_path / f"a.{form}")
    table = load_table(path, **options)
    assert table.schema.features == FEATURES
    assert_array_equal(table.points, POINTS)


def test_frame_gives_the_same_indicators():
    block, schema = to_block(FRAME, categorical=CATEGORICAL)
    assert_array_equal(block.points, POINTS)
    ranges = find_category_ranges(schema.features, schema.categories)
    assert ranges == {"plan": range(2), "a=b": range(3, 5), "paid": range(5, 6)}


def test_array_columns_are_named_by_index():
    points = np.array([[0.5, 7], [1.5, 8]])
    block, schema = to_block(points, categorical=[1])
    assert block.points.tolist() == [[0.5, 1, 0], [1.5, 0, 1]]
    new = pd.DataFrame(points)
    assert_array_equal(to_block(new, None, schema.features, schema.named)[0].points, block.points)


def test_unseen_category_is_a_missing_value():
    block, _ = to_block(FRAME.assign(plan="free"), None, FEATURES)
    assert np.isnan(block.points[:, :2]).all()


def test_category_beyond_the_preview_is_found(tmp_path):
    rows = [f"a,{row}" for row in make_long_rows()]
    path = save_file(tmp_path, "".join(["kind,id,x,y\n", *rows, "#b,r,1,2\n"]))
    table = load_table(path, categorical=("kind",), split_bytes=100_000)
    assert table.schema.categories == {"kind": ("#b", "a")}
    assert table.points[-1].tolist() == [1, 0, 1, 2]


def test_table_of_only_categories(tmp_path):
    table = load_table(save_file(tmp_path, "a,b\nx,p\ny,p\n"), categorical=("a", "b"))
    assert table.points.tolist() == [[1, 0, 1], [0, 1, 1]]


def test_too_many_categories():
    with pytest.raises(InputError, match="'id' has over 1,000 distinct values"):
        to_block(pd.DataFrame({"id": range(2000)}), categorical="id")


def test_ignored_column_cannot_be_categorical(tmp_path):
    with pytest.raises(InputError, match="'a' is in `categorical=`"):
        load_table(save_file(tmp_path, "a,x\nb,1\n"), categorical=("a",), ignore=("a",))


@pytest.mark.parametrize("header", ["", "id,p,q\n"])
def test_booleans_are_features_when_no_other_exists(tmp_path, header):
    path = save_file(tmp_path, f"{header}a,True,FALSE\nb,false,\nc,True,true\n")
    assert_array_equal(load_table(path).points, [[1, 0], [0, NAN], [1, 1]])


def test_booleans_beside_numbers_are_features_only_when_listed(tmp_path):
    path = save_file(tmp_path, "x,p\n5,True\n7,False\n")
    assert load_table(path).schema.column_roles == {"p": "true or false"}
    assert load_table(path, columns=("x", "p")).points.tolist() == [[5, 1], [7, 0]]


def test_label_names_the_rows_of_a_file(tmp_path):
    table = load_table(save_file(tmp_path, "id,grade,x\na,4,1.5\n"), label="grade")
    assert table.schema.features == ("x",)
    assert get_row_labels(table.schema, table.blocks[0], [0]) == ["4"]


def test_label_names_the_rows_of_a_frame():
    block, schema = to_block(FRAME, label="plan")
    assert get_row_labels(schema, block, [0, 2]) == ["pro", ""]
