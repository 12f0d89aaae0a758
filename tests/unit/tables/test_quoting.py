"""Unbalanced quotes, backslash escapes, and remarks under a table."""

import csv
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from helpers.tables import load_table, make_long_rows, save_file
from softcanopy.errors import InputError, LineError


def save_tokens(directory, tokens, delimiter=",", last=False):
    rows = [[f"{i}.5", f"{i % 7}.25"] for i in range(len(tokens))]
    rows = [
        [*row, token] if last else [token, *row] for row, token in zip(rows, tokens, strict=True)
    ]
    header = ["x", "y", "token"] if last else ["token", "x", "y"]
    return save_file(directory, "".join(delimiter.join(row) + "\n" for row in [header, *rows]))


@pytest.mark.parametrize("last", [False, True])
@pytest.mark.parametrize("delimiter", [",", "\t", " "])
@pytest.mark.parametrize(
    "quoted",
    [
        {8: '"Well', 20: 'done"'},
        {8: '"'},
        {0: '"', 1: '"'},
        {59: '"a'},
        {3: '"a', 9: '"b', 12: '5"'},
    ],
)
def test_complete_rows_stay_rows(tmp_path, quoted, delimiter, last):
    tokens = [quoted.get(i, f"w{i}") for i in range(60)]
    assert load_table(save_tokens(tmp_path, tokens, delimiter, last)).get_column("token") == tokens


@pytest.mark.parametrize("split_bytes", [2**30, 50_000])
def test_unbalanced_quotes_beyond_the_preview(tmp_path, split_bytes):
    tokens = [f"word{i}" for i in range(20_000)] + ['"a', "b", 'c"', '"'] * 2000
    table = load_table(save_tokens(tmp_path, tokens, "\t"), split_bytes=split_bytes)
    assert table.get_column("token") == tokens


def test_line_breaks_in_a_last_cell_are_kept(tmp_path):
    tokens = ['"one\ntwo, 3"', "a", '"b\n\nc"', "d"]
    table = load_table(save_tokens(tmp_path, tokens, last=True))
    assert table.get_column("token") == ["one\ntwo, 3", "a", "b\n\nc", "d"]


@pytest.mark.parametrize("delimiter", [",", "\t", " "])
def test_quoting_can_be_turned_off(tmp_path, delimiter):
    tokens = ['"a"', '""', '"b"c', '"']
    table = load_table(save_tokens(tmp_path, tokens, delimiter), quoting="none")
    assert table.get_column("token") == tokens


def test_unknown_quoting_style_is_rejected(tmp_path):
    with pytest.raises(InputError, match="quoting=.* must be double, backslash or none"):
        load_table(save_tokens(tmp_path, ["a"]), quoting="off")


def quote_like_spark(text):
    if not set(text) & set('",\n'):
        return text
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


@pytest.mark.parametrize("prefix_rows", [0, 20_000])
def test_backslash_escapes(tmp_path, prefix_rows):
    tokens = ["plain"] * prefix_rows + ['say "hi", 1,2', '5"', "C:\\a,b\\", '"', "a\\b", 'x"\ny']
    table = load_table(save_tokens(tmp_path, list(map(quote_like_spark, tokens))))
    assert table.get_column("token") == tokens


@settings(max_examples=150)
@given(st.lists(st.text('a\\",\n', min_size=1, max_size=5), min_size=1, max_size=4))
def test_standard_csv_is_never_rewritten(tmp_path_factory, tokens):
    text = io.StringIO()
    rows = [["a", 0.5, 1], *([f"a{token}", 1.5, 2] for token in tokens)]
    csv.writer(text).writerows([["token", "x", "y"], *rows])
    path = save_file(tmp_path_factory.getbasetemp(), text.getvalue(), "standard.csv")
    assert load_table(path).get_column("token") == [row[0] for row in rows]


def test_unclosed_quote_names_the_option(tmp_path):
    with pytest.raises(LineError, match='line 3: a quote.*quoting="none"'):
        load_table(save_file(tmp_path, 'a,x,y\nb,1,2\n"c\nd,3,4\ne,5,6\n'))


@pytest.mark.parametrize("split_bytes", [2**30, 100_000])
@pytest.mark.parametrize("row_count", [45, 30_000])
@pytest.mark.parametrize(
    "footer",
    [
        ",,\n,,\nData from database: WDI,,\nLast Updated: 01/02/2025,,\n",
        "Source: us,,",
        ",Source: us,",
        "\nDraft,,\n",
    ],
)
def test_padded_remarks_are_not_rows(tmp_path, footer, row_count, split_bytes):
    path = save_file(tmp_path, "".join(["id,x,y\n", *make_long_rows(row_count), footer]))
    assert len(load_table(path, split_bytes=split_bytes).points) == row_count


@pytest.mark.parametrize("row_count", [45, 30_000])
@pytest.mark.parametrize(
    ("footer", "extra_row_count"),
    [
        ("Source:,World Bank,,\nLast updated:,01/02/2025,,\n", 0),
        ("Note: provisional,see page 2,,\n", 0),
        ("Source Code,thriller,,\n", 1),
        ("Note: a,b,1,2\n", 1),
    ],
)
def test_remark_with_several_cells_needs_a_heading(tmp_path, row_count, footer, extra_row_count):
    rows = [f"title,{row}" for row in make_long_rows(row_count)]
    path = save_file(tmp_path, "".join(["name,genre,x,y\n", *rows, footer]))
    assert len(load_table(path).points) == row_count + extra_row_count


@pytest.mark.parametrize("row_count", [45, 30_000])
def test_last_row_of_missing_values_is_a_row(tmp_path, row_count):
    path = save_file(tmp_path, "".join(["id,x,y\n", *make_long_rows(row_count), "Alien: Two,,\n"]))
    assert len(load_table(path).points) == row_count + 1
