"""Delimited text as people save it gives the clean result, or names the line of the error."""

import bz2
import csv
import gzip
import io
import struct
from compression import zstd
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from helpers.tables import load_table, make_long_rows, save_file
from softcanopy.core import limits
from softcanopy.core.schema import Dialect
from softcanopy.errors import InputError, LineError
from softcanopy.tables.formats import delimited
from softcanopy.tables.quoting import align_to_records
from softcanopy.tables.streams import count_lines, read_chunks

CLEAN = "name,x,y\nann,1.5,2000\nbob,-3.25,40\ncy,5,6\n"
POINTS = [[1.5, 2000], [-3.25, 40], [5, 6]]
HEADER, BODY = CLEAN.split("\n", 1)
NAN = np.nan

SAME_AS_CLEAN = {
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs and decimal commas": CLEAN.replace(",", "\t").replace(".", ","),
    "spaces and decimal commas": CLEAN.replace(",", " ").replace(".", ","),
    "quoted decimal commas": 'name,x,y\nann,"1,5",2000\nbob,"-3,25",40\ncy,5,6\n',
    "aligned": "  name     x     y \n   ann   1.5  2000\n   bob -3.25    40  \n\tcy\t\t5 6",
    "padded": CLEAN.replace(",", ", "),
    "padded and quoted": '"name", "x", "y"\n"ann", "1.5", 2000\n"bob", -3.25, 40\ncy, 5, 6\n',
    "all quoted": '"' + CLEAN.replace(",", '","').replace("\n", '"\n"')[:-1],
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "bom": "\ufeff" + CLEAN,
    "no last line end": CLEAN.strip(),
    "ctrl-z": CLEAN + "\x1a",
    "blank lines": "\n" + CLEAN.replace("\n", "\n\n  \n"),
    "separator rows": ",,\n" + CLEAN.replace("\n", "\n,,\n"),
    "trailing separators": CLEAN.replace("\n", ",,\n"),
    "trailing separators under the header": f"{HEADER}\n" + BODY.replace("\n", ",\n"),
    "trailing separator in the header": f"{HEADER},\n{BODY}",
    "one trailing separator": CLEAN.replace("40", "40,"),
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "title": "Survey of 2024\n\n" + CLEAN,
    "title with commas": "Survey, north, final\n" + CLEAN,
    "padded title": "Survey,,\n,,\n" + CLEAN,
    "export details": "Exported,2024-01-31\nRows,3\n\n" + CLEAN,
    "padded export details": "Exported,2024-01-31,\nRows,3,\n,,\n" + CLEAN,
    "group header": ",size,size\n" + CLEAN,
    "units": f"{HEADER}\n,cm,kg\n{BODY}",
    "dashes for units": f"{HEADER}\n,-,-\n{BODY}",
    "comments": "# made today\n" + CLEAN.replace("bob", "# checked, twice\n# al,7,8\nbob"),
    "commented header": "# " + CLEAN,
    "repeated header": CLEAN.replace("bob", "NAME,X,Y\nbob"),
    "totals": CLEAN + "Total,3.25,2046\n",
    "totals and a source": CLEAN + "\nTotal:,3.25,2046\nSource: us,,\n\n",
    "code fence": f"```csv\n{CLEAN}```\n",
    "spaces around numbers": CLEAN.replace("1.5", " 1.5\u00a0"),
    "thousands": CLEAN.replace("2000", '"2,000"'),
    "european thousands": CLEAN.replace(",", ";").replace(".", ",").replace("2000", "2.000,0"),
    "spaced thousands": CLEAN.replace("2000", "2\u202f000"),
    "currency": 'name,x,y\nann,$1.50,"2,000 €"\nbob,($3.25),40 €\ncy,$5,6 EUR\n',
    "percent": "name,x,y\nann,1.5%,2000\nbob,−3.25 %,40\ncy,5%,+6\n",
    "exponents": "name,x,y\nann,15e-1,2E+3\nbob,-3.25,4e1\ncy,5.,6\n",
}


@pytest.mark.parametrize("form", SAME_AS_CLEAN)
def test_irregular_file_reads_as_the_clean_one(tmp_path, form):
    table = load_table(save_file(tmp_path, SAME_AS_CLEAN[form]))
    assert (table.schema.features, table.schema.passthrough_columns) == (("x", "y"), ("name",))
    assert_array_equal(table.points, POINTS)
    assert table.get_column("name") == ["ann", "bob", "cy"]


@pytest.mark.parametrize(
    ("content", "points"),
    [
        ("0\n1\n2\n10\n11\n12\n", [[0], [1], [2], [10], [11], [12]]),
        ("0,1,2,10,11,12\n", [[0, 1, 2, 10, 11, 12]]),
        ("1,5\n2,6\n3,7\n", [[1, 5], [2, 6], [3, 7]]),
        ("7", [[7]]),
        ("1,5 2,5\n3,5 4,5\n", [[1.5, 2.5], [3.5, 4.5]]),
        ("1,5;2\n3;4,5\n", [[1.5, 2], [3, 4.5]]),
        ("My points\n1,2.5\n3,4\n", [[1, 2.5], [3, 4]]),
        ("My points,,\n1,2,3\n", [[1, 2, 3]]),
        ("2 4 0\n1 2 3 4\n5 6 7 8\n", [[1, 2, 3, 4], [5, 6, 7, 8]]),
        ("NA,NA\n1,\n?,2\n3,4\n", [[NAN, NAN], [1, NAN], [NAN, 2], [3, 4]]),
        ("1\t\t3\n4\t5\t6\n\t8\t9\n", [[1, NAN, 3], [4, 5, 6], [NAN, 8, 9]]),
        ("Site 12\t1\nSite 13\t2\n", [[1], [2]]),
        ("Site 12,1\nSite 13,2\n", [[1], [2]]),
        ("#ff0000,1\n#00ff00,2\n", [[1], [2]]),
    ],
)
def test_headerless_tables(tmp_path, content, points):
    table = load_table(save_file(tmp_path, content))
    assert not table.schema.named
    assert_array_equal(table.points, points)


@pytest.mark.parametrize(
    ("content", "features", "points"),
    [
        ("body mass\n1\n2\n", ("body mass",), [[1], [2]]),
        ("x\n1\nNA\n", ("x",), [[1], [NAN]]),
        ("body mass   bill\n   1   2\n   3   4\n", ("body mass", "bill"), [[1, 2], [3, 4]]),
        ('"x" "y"\n"a  b" 1 2\n"c" 3 4\n', ("x", "y"), [[1, 2], [3, 4]]),
        ('"x","y"\n"1",5,2\n"2",3,4\n', ("x", "y"), [[5, 2], [3, 4]]),
        (",0,1\n0,5,2\n1,3,4\n", ("0", "1"), [[5, 2], [3, 4]]),
        ("land,2019,2020\na,5,2\nb,3,4\n", ("2019", "2020"), [[5, 2], [3, 4]]),
        ("land,2019,2020\na,5,2\nb,90000,40000\n", ("2019", "2020"), [[5, 2], [90000, 40000]]),
        ("Title\n\nx\n1\n2\n", ("x",), [[1], [2]]),
        ("x,x\n1,2\n", ("x", "x_2"), [[1, 2]]),
        ("id,x,y\na,NA,NA\nb,1,2\nc,,\n", ("x", "y"), [[NAN, NAN], [1, 2], [NAN, NAN]]),
        ("x,y,note\n1,2\n3,4,ok\n5,6\n", ("x", "y"), [[1, 2], [3, 4], [5, 6]]),
        ("x,y\n#N/A,n/a\n1, null \n2,3\n", ("x", "y"), [[NAN, NAN], [1, NAN], [2, 3]]),
        ("a,x\nAverage,1\nGood,2\nAverage,3\n", ("x",), [[1], [2], [3]]),
    ],
)
def test_headers(tmp_path, content, features, points):
    table = load_table(save_file(tmp_path, content))
    assert table.schema.features == features
    assert_array_equal(table.points, points)


@pytest.mark.parametrize(
    ("content", "line", "pattern"),
    [
        (CLEAN.replace("40", "forty"), 3, "'y' holds 'forty'.*ignore="),
        (CLEAN.replace("2000", "#DIV/0!"), 2, "'y' holds '#DIV/0!'.*missing="),
        ("x,y\n1,2\n#DIV/0!,3\n4,5\n", 3, "'x' holds '#DIV/0!'"),
        ("1,oops\n2,3\n4,5\n", 1, "'column_2' holds 'oops'"),
        ("(1,2,3)\n(4,5,6)\n", 1, "'column_1' holds '.1'"),
        ("x,y\n<0.5,2\n<0.5,4\n1,3\n", 2, "'<0.5'"),
        ("x,y\n" + "".join(f"{i},1\nnd,2\nnd,3\n" for i in range(9)), 3, "'nd'.*missing="),
        ("Al Bo 1 2\nCy 3 4\nDi 5 6\n", 1, "4 cells"),
        ("x\n1\n2\noops\n", 4, "'oops'"),
        ("id,x\na,oops\nb,1\nc,2\n", 2, "'oops'"),
        (CLEAN.replace("40", "-inf"), 3, "'y' holds -inf.*finite"),
        (CLEAN.replace("40", "1e200"), 3, "1e\\+150"),
        (CLEAN.replace("40", "40%"), 3, "percentages"),
        (CLEAN.replace("40", "40,7"), 3, "4 cells.*has 3"),
        (CLEAN.replace(",40", ""), 3, "2 cells.*has 3"),
        (CLEAN.replace("cy,5,6\n", "cy,5"), 4, "2 cells.*has 3"),
        (CLEAN.replace("bob,", '"bob'), 3, "quote"),
        (CLEAN.replace("ann,", '"ann').replace("cy", '"cy'), 2, "quote"),
        (CLEAN.replace("bob", "Total"), 3, "keep_totals=True"),
        ("x,y\n1,5,2,5\n3,5,4,5\n", 1, "decimal=.,."),
        ("x\n1,5\n2,5\n", 1, "decimal=.,."),
        ("x\ty\n1,234\t2\n", 2, "'1,234'.*decimal="),
        ("x;y\n1,5;2\n2,5;3\n3.5;4\n", 4, "'3.5'.*decimal="),
        (CLEAN.replace("bob", "bøb").encode("cp1252"), 3, "0xF8.*encoding="),
        (CLEAN.encode("utf-16"), 1, "encoding=.utf-16"),
        (CLEAN.encode("utf-16-le"), 1, "encoding=.utf-16"),
    ],
)
def test_errors_name_their_line(tmp_path, content, line, pattern):
    with pytest.raises(LineError, match=pattern) as caught:
        load_table(save_file(tmp_path, content))
    assert caught.value.line == line


@pytest.mark.parametrize(
    ("content", "pattern"),
    [
        ("", "no rows"),
        ("\n \n", "no rows"),
        ("x,y\n", "no rows"),
        ("a,b\nc,d\n", "no numeric column"),
        ("x;y\n1.234;2\n", "'1.234'.*decimal="),
        (b"PK\x03\x04", "zip archive"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], "truncated"),
        (zstd.compress(CLEAN.encode())[:-9], "truncated"),
        (zstd.compress(CLEAN.encode()) + b"rubbish", "corrupt"),
    ],
)
def test_files_that_cannot_be_read(tmp_path, content, pattern):
    with pytest.raises(InputError, match=pattern):
        load_table(save_file(tmp_path, content))


@pytest.mark.parametrize(
    ("content", "options", "points"),
    [
        ("x\n1,5\n2,5\n", {"decimal": ","}, [[1.5], [2.5]]),
        ("x;y\n1.234;2\n", {"decimal": ","}, [[1234, 2]]),
        ("x;y\n1.234;2\n", {"decimal": "."}, [[1.234, 2]]),
        ("1:2\n3:4\n", {"delimiter": ":", "format": "text"}, [[1, 2], [3, 4]]),
        ("1,2\n3,4\n", {"header": True}, [[3, 4]]),
        ("x,y\n1,2\n3,4\n", {"header_rows": 2}, [[3, 4]]),
        ('9,9\n"odd\n1,2\n', {"skip_rows": 2}, [[1, 2]]),
        ("1,2\n3,4\n5,6\n\n", {"skip_footer": 2}, [[1, 2]]),
        ("a,1\nTotal,2\n", {"keep_totals": True}, [[1], [2]]),
        ("1,nd\n-999.0,2\n3,4\n", {"missing": ("nd", "-999")}, [[1, NAN], [NAN, 2], [3, 4]]),
        (CLEAN.encode("utf-16"), {"encoding": "utf-16"}, POINTS),
        (CLEAN.replace("bob", "bøb").encode("cp1252"), {"encoding": "cp1252"}, POINTS),
    ],
)
def test_options_override_inference(tmp_path, content, options, points):
    assert_array_equal(load_table(save_file(tmp_path, content), **options).points, points)


def make_random_rows():
    values = np.random.default_rng(0).normal(size=(40, 5)).round(3)
    return values, "".join(",".join(map(str, row)) + "\n" for row in values)


@pytest.mark.parametrize("header", ["0,1,2,3,4", "10,20,30,45,60", "a,b,c,d,e\n0,10,20,30,40"])
def test_numeric_header_lines_are_not_data(tmp_path, header):
    values, body = make_random_rows()
    table = load_table(save_file(tmp_path, f"{header}\n{body}"))
    assert_array_equal(table.points, values)
    assert len(table.schema.notes) == 1


def test_unlabeled_totals_are_not_data(tmp_path):
    values, body = make_random_rows()
    totals = ",".join(map(str, np.abs(values).sum(axis=0).round(3)))
    table = load_table(save_file(tmp_path, body.replace("-", "") + totals))
    assert_array_equal(table.points, np.abs(values))


def test_ambiguous_numeric_header_is_rejected(tmp_path):
    with pytest.raises(LineError, match="header=True.*header=False"):
        load_table(save_file(tmp_path, "10,20,30\n" + "1.5,2.5,0.5\n" * 20))


def save_with_subheader(tmp_path, line, values):
    rows = "".join(",".join(map(str, row)) + "\n" for row in values)
    return save_file(tmp_path, f"a,b,c,d,e\n{line}\n{rows}")


@pytest.mark.parametrize(
    "times", ["0.0,10.0,20.0,30.0,40.0", "0E+00,1E+01,20,30,40", "40,30,20,10,0", "-20,-10,0,10,20"]
)
def test_sampling_times_are_skipped_however_they_are_written(tmp_path, times):
    values = np.random.default_rng(0).normal(size=(40, 5)).round(3)
    assert_array_equal(load_table(save_with_subheader(tmp_path, times, values)).points, values)


@pytest.mark.parametrize(("times", "digits"), [("0,7.5,15,22.5,30", 3), ("0,10,20,30,40", 0)])
def test_a_line_that_may_be_sampling_times_is_rejected(tmp_path, times, digits):
    values = np.random.default_rng(0).normal(size=(40, 5)).round(digits)
    path = save_with_subheader(tmp_path, times, values)
    with pytest.raises(LineError, match="line 2.*header_rows="):
        load_table(path)
    assert_array_equal(load_table(path, header_rows=2).points, values)
    assert len(load_table(path, header_rows=1).points) == 41


def test_the_largest_of_many_rising_rows_is_data(tmp_path):
    values = np.random.default_rng(0).integers(1, 9, size=(40, 5)).cumsum(axis=1)
    assert (
        len(load_table(save_with_subheader(tmp_path, "100,200,300,400,500", values)).points) == 41
    )


def compress_like_pzstd(data):
    frame = zstd.compress(data)
    return struct.pack("<3I", 0x184D2A50, 4, len(frame)) + frame


@pytest.mark.parametrize(
    "compress", [gzip.compress, bz2.compress, zstd.compress, compress_like_pzstd]
)
def test_compressed_members_are_all_read(tmp_path, compress):
    table = load_table(
        save_file(tmp_path, compress(CLEAN[:25].encode()) + compress(CLEAN[25:].encode()))
    )
    assert not table.schema.files[0].splittable
    assert_array_equal(table.points, POINTS)


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_splits_change_nothing(tmp_path, end):
    path = save_file(
        tmp_path, "".join(["Title\n", "id,x,y\n", *make_long_rows(50)]).replace("\n", end)
    )
    whole = load_table(path)
    for split_bytes in (1, 14, 15, 100):
        split = load_table(path, split_bytes=split_bytes)
        assert len(split.blocks) > 5
        assert_array_equal(split.points, whole.points)
        assert split.get_column("id") == [f"r{i}" for i in range(50)]


@pytest.mark.parametrize("split_bytes", [2**30, 100_000])
@pytest.mark.parametrize(
    ("row", "pattern"),
    [(b"r,1,oops", "'oops'"), (b"\xe9,1,2", "encoding="), (b"Total,1,2", "skip_footer=1")],
)
def test_error_beyond_the_preview_names_its_line(tmp_path, row, pattern, split_bytes):
    before = "".join(["id,x,y\n\n", *make_long_rows()]).replace("\n", "\r\n").encode()
    with pytest.raises(LineError, match=pattern) as caught:
        load_table(save_file(tmp_path, before + row), split_bytes=split_bytes)
    assert before[: caught.value.offset].count(b"\n") + caught.value.line == 30_003


def test_column_that_is_empty_throughout_the_head(tmp_path):
    top = "".join(["id,x,y,z\n", *make_long_rows()]).replace("5\n", "5,\n")
    assert load_table(save_file(tmp_path, top + "r,1,2,fine\n")).get_column("z")[-1] == "fine"
    path = save_file(tmp_path, top + "r,1,2,3\n")
    with pytest.raises(LineError, match="line 30002: column 'z' is empty.*columns="):
        load_table(path)
    assert_array_equal(load_table(path, columns=("x", "z")).points[-2:, 1], [NAN, 3])
    assert load_table(path, ignore=("z",)).get_column("z")[-1] == "3"


def test_line_breaks_in_the_preview_prevent_splitting(tmp_path):
    early = load_table(save_file(tmp_path, 'id,x,y\n"a\nb",1,2\n' + "".join(make_long_rows())))
    assert not early.schema.files[0].splittable
    assert early.get_column("id")[0] == "a\nb"


def test_line_breaks_beyond_the_preview_need_whole_files(tmp_path):
    broken = '"a' + "\nb,1,2" * 30_000 + '",1,2\n'
    path = save_file(tmp_path, "".join(["id,x,y\n", *make_long_rows(), broken, "z,3,4\n"]))
    assert len(load_table(path).points) == 30_002
    with pytest.raises(LineError, match="whole_files=True"):
        load_table(path, split_bytes=100_000)
    assert len(load_table(path, split_bytes=100_000, whole_files=True).points) == 30_002


@settings(derandomize=True, deadline=None, database=None)
@given(
    rows=st.lists(st.lists(st.text('a",\n', max_size=4), min_size=2, max_size=2), max_size=8),
    size=st.integers(3, 12),
)
def test_chunks_hold_whole_rows_and_count_lines(rows, size):
    text = io.StringIO(newline="")
    csv.writer(text).writerows(rows)
    data = b'5" disk,1\r\n' + text.getvalue().encode()
    chunks = align_to_records(read_chunks(io.BytesIO(data), "p", Dialect(), size), Dialect(), False)
    found, seen = [], b""
    for chunk in chunks:
        assert chunk.lines_before == count_lines(seen)
        found += csv.reader(io.StringIO(chunk.decode(), newline=""))
        seen += chunk.data
    assert found == [['5" disk', "1"], *rows]


def test_blocks_are_small_and_column_ordered(tmp_path):
    blocks = load_table(save_file(tmp_path, "1,2,3,4,5,6,7,8\n" * 200_000)).blocks
    assert len(blocks) == 3
    assert all(block.points.flags.f_contiguous for block in blocks)
    assert max(block.points.nbytes for block in blocks) < 5 * 2**20


def test_column_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_DENSE_COLUMNS", 100)
    with pytest.raises(InputError, match="101 columns.*svmlight"):
        load_table(save_file(tmp_path, "1," * 100 + "1\n"))


def test_line_length_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_LINE_BYTES", 1000)
    with pytest.raises(LineError, match="line 2: the line is longer"):
        load_table(save_file(tmp_path, "1\n" + "1" * 600_000))


IRREGULAR_LINES = [
    *("1,2,a,", "1,2,,,", "1,2,a,b", "1", '1,2,"a,",,', '"1",2'),
    *(
        '1, 2, "a, b"',
        ' "1",  2, "a, ""b"""',
        '1, 2, 5" x',
        '1, 2, a "b, c"',
        "1,2,a, ,\t",
        "1,2,a, b",
    ),
    *("n/a,1,a", "NULL,1,na", '1,2," a, ", '),
    *("1,2,a", "3,4,", "NA,5,b", "#N/A,6,c", "7,8", ",,", "", "  ", "1,oops,d", '1,2,5" disk'),
    *("# checked", "# 1,2,3", "#", "#1,2,e", "x,y,note", '"x","y","note"', "X,Y,Note", "x,1,f"),
    *('1,2,"opens', 'closes"', '# closes"', 'x,y,note"', '"', '1,2,"a,b"', '1,2,"a" b'),
]


@settings(max_examples=200)
@given(
    st.lists(st.sampled_from(IRREGULAR_LINES), max_size=5),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from([",", ", "]),
)
def test_fast_parsers_match_the_row_by_row_parser(tmp_path_factory, lines, ending, delimiter):
    rows = [("x", "y", "note"), *((f"{i}.5", str(i % 3), "n") for i in range(40))]
    content = ending.join([*map(delimiter.join, rows), *lines])
    path = save_file(tmp_path_factory.getbasetemp(), content, "irregular.csv")

    def read_outcome():
        try:
            table = load_table(path, skip_footer=0)
        except InputError as error:
            return str(error)
        return repr(table.points.tolist()), table.get_column("note")

    with patch.object(delimited, "_iter_fast_parsers", return_value=()):
        expected = read_outcome()
    assert read_outcome() == expected


def test_ragged_rows_need_no_row_by_row_reading(tmp_path):
    with patch.object(delimited, "_parse_row_by_row", None):
        table = load_table(
            save_file(tmp_path, "x,y,note\r\n" + '1,2,"a,b"\r\n3,4\r\n5,6,c, ,\r\n' * 9)
        )
    assert table.get_column("note") == ["a,b", "", "c"] * 9


def test_padded_quotes_need_no_row_by_row_reading(tmp_path):
    content = "x, y, note\n" + '1, 2, "a, ""b"""\n "3",  4, c d\n' * 9
    with patch.object(delimited, "_parse_row_by_row", None):
        table = load_table(save_file(tmp_path, content))
    assert table.points.tolist() == [[1, 2], [3, 4]] * 9
    assert table.get_column("note") == ['a, "b"', "c d"] * 9


def test_comments_headers_and_line_breaks_in_cells_need_no_row_by_row_reading(tmp_path):
    rows = "".join(make_long_rows(100))
    with patch.object(delimited, "_parse_row_by_row", None):
        joined = load_table(save_file(tmp_path, f"id,x,y\n{rows}# a, b\n  \nid,x,y\n{rows}"))
        broken = load_table(save_file(tmp_path, f'id,x,y\n{rows}"two\nlines",1,2\n'))
    assert len(joined.points) == 200
    assert broken.get_column("id")[-1] == "two\nlines"


@pytest.mark.parametrize("marker", ["-", ".", ".."])
def test_a_number_like_marker_after_the_preview_is_parsed_with_the_numbers(tmp_path, marker):
    path = save_file(tmp_path, "x,y\n" + "-1.5,2.25\n3.5,-.75\n" * 100_000 + f"{marker},7\n1,2\n")
    with patch.object(delimited, "_parse_as_strings", side_effect=AssertionError):
        points = load_table(path).points
    assert_array_equal(points[-3:], [[3.5, -0.75], [np.nan, 7], [1, 2]])
