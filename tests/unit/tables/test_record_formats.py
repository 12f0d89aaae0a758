"""JSON, workbooks, and the formats that are rejected by name."""

import gzip
import json
import lzma
import pickle
import sqlite3
from contextlib import closing
from datetime import date
from unittest.mock import patch

import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from helpers.tables import load_table, save_file
from softcanopy.errors import InputError
from softcanopy.tables.formats import json_records

RECORDS = [
    {"id": 2**60 + 1, "seen": "2024-01-01", "x": 1, "y": 2.5, "note": 'é "a"\n'},
    {"y": None, "x": 3.5, "id": 7, "seen": "2024-01-02"},
]
LINES = "".join(json.dumps(record) + "\n" for record in RECORDS)
JSON_FORMS = {
    "lines": LINES,
    "lines with a byte-order mark and CRLF": "\ufeff" + LINES.replace("}\n", "}\r\n\r\n"),
    "compressed lines": gzip.compress(LINES.encode()),
    "lines in a code fence": f"```json\n// exported\n{LINES}```",
    "array": json.dumps(RECORDS),
    "indented array": json.dumps(RECORDS, indent=2, ensure_ascii=False),
    "array of lines": "[\n" + ",\n".join(map(json.dumps, RECORDS)) + "\n]",
    "indented objects": "\n".join(json.dumps(record, indent=1) for record in RECORDS),
}
FRAME = pd.DataFrame({"x": [1.5, 2], "y": [3, 4]})


@pytest.mark.parametrize("form", JSON_FORMS)
def test_json(tmp_path, form):
    with patch.object(json_records, "_READ_BYTES", 7):
        table = load_table(save_file(tmp_path, JSON_FORMS[form]))
    assert_array_equal(table.points, [[1, 2.5], [3.5, np.nan]])
    assert table.get_column("id") == [str(2**60 + 1), "7"]
    assert table.get_column("seen") == ["2024-01-01", "2024-01-02"]
    assert table.get_column("note") == ['é "a"\n', ""]


def test_json_lines_are_split_and_parsed_by_arrow(tmp_path):
    with patch.object(json_records, "_build_block", None):
        table = load_table(save_file(tmp_path, LINES * 50), split_bytes=1000)
    assert len(table.blocks) > 5
    assert table.points[:, 0].tolist() == [1, 3.5] * 50


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("as_lists", [False, True])
def test_json_array_is_parsed_by_arrow_up_to_its_last_record(tmp_path, indent, as_lists):
    points = (np.arange(600).reshape(300, 2) + 0.5).tolist()
    records = points if as_lists else [{"x": x, "y": y, "note": "a}, b"} for x, y in points]
    with (
        patch.object(json_records, "_READ_BYTES", 500),
        patch.object(json_records, "_build_block", wraps=json_records._build_block) as build_block,
    ):
        table = load_table(save_file(tmp_path, json.dumps(records, indent=indent)))
    assert table.points.tolist() == points
    assert [len(call.args[-1]) for call in build_block.call_args_list] == [1]


@pytest.mark.parametrize("read_bytes", range(40, 100, 7))
def test_json_string_that_looks_like_the_end_of_a_record(tmp_path, read_bytes):
    records = [{"x": index + 0.5, "note": "a}, {"} for index in range(20)]
    with patch.object(json_records, "_READ_BYTES", read_bytes):
        table = load_table(save_file(tmp_path, json.dumps(records)))
    assert table.points[:, 0].tolist() == [record["x"] for record in records]
    assert table.get_column("note") == ["a}, {"] * 20


def test_json_array_of_lists(tmp_path):
    table = load_table(save_file(tmp_path, "[[0.5, 1], [2, 3]]"))
    assert table.points.tolist() == [[0.5, 1], [2, 3]]


@pytest.mark.parametrize("is_array", [False, True])
@pytest.mark.parametrize(
    ("record", "message"),
    [
        (b'{"x": "oops"}', "'x' holds 'oops'"),
        (b'{"x": 1, "z": 2}', "the key 'z'"),
        (b'{"x": 1,, }', "not valid JSON"),
        (b'{"x": 1, "a": "\xe9"}', "encoding="),
        (b"12", "not a record"),
        (b"null", "not a record"),
    ],
)
def test_json_error_beyond_the_preview_names_its_line(tmp_path, record, message, is_array):
    rows = [b'{"x": 1.5, "a": "%s"}' % (b"b" * 100)] * 6000
    rows += [record, *rows[:2]]
    content = b"[%s]" % b",\n".join(rows) if is_array else b"\n".join(rows)
    with (
        patch.object(json_records, "_READ_BYTES", 50_000),
        pytest.raises(InputError, match=f"line 6001: .*{message}"),
    ):
        load_table(save_file(tmp_path, content))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('[{"x": 1}, {"x": 2}', "no closing bracket"),
        ('{"count": 2, "data": [{"x": 1}, {"x": 2}]}', 'orient="records"'),
        (FRAME.to_json(), 'orient="records"'),
        (FRAME.to_json(orient="split"), 'orient="records"'),
    ],
)
def test_json_that_is_not_a_list_of_records(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        load_table(save_file(tmp_path, content))


def test_single_record_with_a_vector(tmp_path):
    assert load_table(save_file(tmp_path, '{"v": [0.5, 1]}')).points.tolist() == [[0.5, 1]]


@pytest.fixture
def workbook(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheets = {
        "Sales": [
            ["Sales of 2024"],
            [],
            [None, "customer_id", "since", "x", "y"],
            [None, 1001, date(2024, 1, 2), 0.1, 1234],
            [None, 1002, date(2024, 1, 3), 2, None],
            [None, "Total", None, 2.1, 1234],
        ],
        "Faulty": [["x", "y"], [1, 2], [], [3, "#DIV/0!"], [4, 5]],
    }
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(tmp_path / "book.xlsx")
    return tmp_path / "book.xlsx"


@pytest.mark.parametrize("sheet", [None, "sales", "2"])
def test_workbook(workbook, sheet):
    table = load_table(workbook, sheet=sheet)
    assert_array_equal(table.points, [[0.1, 1234], [2, np.nan]])
    assert table.get_column("customer_id") == ["1001", "1002"]
    assert table.get_column("since") == ["2024-01-02", "2024-01-03"]


def test_choice_of_sheet_is_noted(workbook):
    assert "read sheet 'Sales'" in load_table(workbook).schema.notes[0]


@pytest.mark.parametrize(
    ("sheet", "message"), [("Faulty", "line 4: .*'#DIV/0!'"), ("Other", "no sheet 'Other'.*Sales")]
)
def test_workbook_errors(workbook, sheet, message):
    with pytest.raises(InputError, match=message):
        load_table(workbook, sheet=sheet)


def test_truncated_workbook(tmp_path, workbook):
    with pytest.raises(InputError, match="not a readable workbook"):
        load_table(save_file(tmp_path, workbook.read_bytes()[:-300], "cut.xlsx"))


def test_sheet_needs_a_workbook(tmp_path):
    with pytest.raises(InputError, match="sheet=.* applies to workbooks"):
        load_table(save_file(tmp_path, "1,2\n"), sheet="a")


def write_database(path):
    with closing(sqlite3.connect(path)) as connection:
        FRAME.to_sql("points", connection)


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("ORC", FRAME.to_orc),
        ("Stata", FRAME.to_stata),
        ("HTML", lambda path: path.write_text("<!DOCTYPE html>" + FRAME.to_html())),
        ("SQLite", write_database),
        ("pickle", lambda path: path.write_bytes(pickle.dumps(FRAME))),
        ("npz", lambda path: np.savez(path, FRAME)),
        ("xz", lambda path: path.write_bytes(lzma.compress(b"1,2\n"))),
        (
            "binary word2vec",
            lambda path: path.write_bytes(b"1 2\nthe " + np.ones(2, "f4").tobytes()),
        ),
    ],
)
def test_known_formats_are_rejected_by_name(tmp_path, name, write):
    write(path := tmp_path / "a.npz")
    with pytest.raises(InputError, match=f"a.npz is .*{name}.*, which is not read"):
        load_table(path)


def test_header_that_starts_like_a_signature_is_text(tmp_path):
    assert load_table(save_file(tmp_path, "ORCID,x\na,1\n")).schema.features == ("x",)


def test_unknown_format_lists_the_known_ones(tmp_path):
    with pytest.raises(InputError, match="must be one of parquet.*got 'orc'"):
        load_table(save_file(tmp_path, "1\n"), format="orc")
