"""Which columns become features, in one file and across several."""

import argparse

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from helpers.tables import RemoteFile, load_table, make_long_rows, save_file
from softcanopy.errors import InputError, LineError
from softcanopy.jobs.read_options import add_read_options, build_read_options
from softcanopy.tables.inference.schema import infer_schema
from softcanopy.tables.layout import ReadOptions

ROWS = range(30)


@pytest.mark.parametrize(
    ("name", "values", "role"),
    [
        ("CustomerID", [7] * 30, "id"),
        ("user_id", ROWS, "id"),
        ("Sample No.", ROWS, "id"),
        ("patient", [900 - 7 * i for i in ROWS], "id"),
        ("lot", [f"{3 * i + 5:04}" for i in ROWS], "id"),
        ("Unnamed: 0", [5 * i for i in ROWS], "index"),
        ("", [5 * i for i in ROWS], "index"),
        ("n", ROWS, "index"),
        ("order_date", [20240101 + i for i in ROWS], "date"),
        ("when", [f"2024-01-{i + 1:02}" for i in ROWS], "date"),
        ("ticket", [f"PC {i}" if i % 4 == 0 else i for i in ROWS], "name"),
        ("age", ROWS, None),
        ("income", [1000 + i for i in ROWS], None),
        ("rainfall", [i * i for i in ROWS], None),
        ("acid", [i + 0.5 for i in ROWS], None),
        ("ID", [i + 0.25 for i in ROWS], None),
        ("Mach number", [i % 3 for i in ROWS], None),
        ("price index", [100 + 3 * i for i in ROWS], None),
    ],
)
def test_ids_and_measurements(tmp_path, name, values, role):
    content = f"{name},y\n" + "".join(f"{value},0.5\n" for value in values)
    table = load_table(save_file(tmp_path, content))
    assert list(table.schema.column_roles.values()) == [role] * bool(role)
    if role:
        assert table.get_column(table.schema.passthrough_columns[0]) == list(map(str, values))


@pytest.mark.parametrize("header", ["", "id\n", "n\n"])
def test_only_column_is_a_feature(tmp_path, header):
    path = save_file(tmp_path, header + "".join(f"{i}\n" for i in ROWS))
    assert len(load_table(path).points) == 30


def save_single_number_table(directory, name):
    return save_file(directory, f"{name},kind\n" + "".join(f"{i},a\n" for i in ROWS))


@pytest.mark.parametrize("name", ["id", "CustomerID", "patient", "Unnamed: 0"])
def test_id_beside_text_is_not_a_feature(tmp_path, name):
    with pytest.raises(InputError, match=f"no numeric column.*{name}.*columns="):
        load_table(save_single_number_table(tmp_path, name))


def test_id_is_a_feature_when_listed(tmp_path):
    table = load_table(save_single_number_table(tmp_path, "id"), columns=("id",))
    assert table.schema.features == ("id",)


def test_only_number_that_is_not_named_as_an_id_is_a_feature(tmp_path):
    assert load_table(save_single_number_table(tmp_path, "n")).schema.features == ("n",)


@pytest.fixture
def path(tmp_path):
    return save_file(tmp_path, "id,Width,b,c,w\n1,2,3,4,0.50\n")


def test_columns_are_selected_by_name(path):
    assert load_table(path, columns=("c", "width", "id")).points.tolist() == [[4, 2, 1]]


def test_columns_are_selected_by_number(path):
    assert load_table(path, columns=("2-4",), ignore=("3",)).schema.features == ("Width", "c")


def test_ignored_and_weight_columns_pass_through(path):
    table = load_table(path, ignore=("b",), weights="w")
    assert table.schema.column_roles == {"id": "id", "b": "ignored", "w": "weights"}
    assert (table.blocks[0].weights.tolist(), table.get_column("w")) == ([0.5], ["0.50"])


def test_unknown_column_gets_a_suggestion(path):
    with pytest.raises(InputError, match="ignore=.*no column 'Widht'; did you mean 'Width'"):
        load_table(path, ignore=("Widht",))


@pytest.mark.parametrize("weight", ["-1", "", "inf", "heavy"])
def test_bad_weights(tmp_path, weight):
    with pytest.raises(LineError, match="line 3: .*column 'w'"):
        load_table(save_file(tmp_path, f"x,w\n1,1\n2,{weight}\n3,1\n"), weights="w")


def test_model_features_are_matched_by_name(tmp_path):
    table = load_table(save_file(tmp_path, "Y ,extra,x\n1,2,3\n"), expected=("x", "y"))
    assert (table.points.tolist(), table.schema.features) == ([[3, 1]], ("x", "y"))
    assert table.schema.column_roles == {"extra": "not in the model"}


def test_model_features_are_matched_by_position_without_a_header(tmp_path):
    assert load_table(save_file(tmp_path, "a,1,2\n"), expected=("x", "y")).points.tolist() == [
        [1, 2]
    ]


def test_model_feature_may_be_empty(tmp_path):
    incomplete = load_table(save_file(tmp_path, "x,y\n1,\n"), expected=("x", "y"))
    assert_array_equal(incomplete.points, [[1, np.nan]])


def test_other_names_need_a_position_or_a_list(tmp_path):
    path = save_file(tmp_path, "id,p,q\n1,2,3\n")
    assert load_table(path, expected=("x", "y"), match_by_name=False).points.tolist() == [[2, 3]]
    assert load_table(path, expected=("x", "y"), columns=("q", "p")).points.tolist() == [[3, 2]]
    with pytest.raises(InputError, match="lacks the model's column.*x, y"):
        load_table(path, expected=("x", "y"))


def test_too_few_features_for_the_model(tmp_path):
    with pytest.raises(InputError, match="1 feature.*2 are needed"):
        load_table(save_file(tmp_path, "1\n"), expected=("x", "y"))


def test_several_files_make_one_table(tmp_path):
    parts = ["", "id,x,y,\n", "id,x,y\na,1,2\n", "Y;ID;X\n4,5;b;3\n", "c,5,\n", "\n", "d,NA,NA\n"]
    for number, content in enumerate(parts):
        save_file(tmp_path, content, f"part-{number}")
    table = load_table(tmp_path)
    assert_array_equal(table.points, [[1, 2], [3, 4.5], [5, np.nan], [np.nan, np.nan]])
    assert table.get_column("id") == list("abcd")


@pytest.mark.parametrize(
    ("other", "pattern"),
    [("x,z\n1,2\n", "lacks y and adds z"), ("1,2,3\n", "adds column_3"), ("1 2:3\n", "one format")],
)
def test_files_that_disagree(tmp_path, other, pattern):
    with pytest.raises(InputError, match=f"b.csv.*a.csv.*{pattern}"):
        load_table(save_file(tmp_path, "x,y\n1,2\n", "a.csv"), save_file(tmp_path, other, "b.csv"))


def test_only_the_head_of_a_remote_file_is_read(tmp_path):
    source = RemoteFile(save_file(tmp_path, "".join(["id,x,y\n", *make_long_rows(100_000)])))
    assert infer_schema([source], ReadOptions()).features == ("x", "y")
    assert source.opened == 1
    assert source.bytes_read < source.size / 2


def test_flags():
    parser = argparse.ArgumentParser()
    add_read_options(parser)
    assert build_read_options(parser.parse_args([])) == ReadOptions()
    flags = "--format CSV --delimiter tab --decimal comma --no-header --ignore a,b --ignore".split()
    assert build_read_options(parser.parse_args([*flags, '"c, d"'])) == ReadOptions(
        format="csv", delimiter="\t", decimal=",", header=False, ignore=("a", "b", "c, d")
    )
    for bad in (["--encoding", "klingon"], ["--delimiter", "ab"], ["--skip-rows", "-1"]):
        with pytest.raises(SystemExit):
            parser.parse_args(bad)


def test_index_after_blank_columns_is_not_a_feature(tmp_path):
    rows = [f",,{row},{row % 7 / 2},{row % 5 / 4}\n" for row in range(30)]
    path = save_file(tmp_path, "".join([",,,x,y\n", *rows]))
    assert load_table(path).points.shape == (30, 2)
