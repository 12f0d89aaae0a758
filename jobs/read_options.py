"""The command-line flags that override what the readers infer."""

import argparse
import csv
from contextlib import suppress
from dataclasses import fields

from softcanopy.core.schema import WHITESPACE
from softcanopy.tables.layout import QUOTING_STYLES, ReadOptions

_MARKS = {
    "comma": ",",
    "semicolon": ";",
    "tab": "\t",
    "\\t": "\t",
    "pipe": "|",
    "space": WHITESPACE,
    "whitespace": WHITESPACE,
    "point": ".",
    "dot": ".",
}


def add_read_options(parser: argparse._ActionsContainer) -> None:
    """Add the flags to a parser or to one of its groups."""
    add = parser.add_argument
    for flag, metavar, text in (
        ("--columns", "A,B", "cluster on only these columns: names, numbers from 1, or 2-5"),
        ("--ignore", "A,B", "copy these columns to the output, but do not cluster on them"),
        ("--categorical", "A,B", "also cluster on these columns of text, booleans or codes"),
        ("--missing", "TEXT", "markers of a missing value besides NA, NaN, ? and an empty cell"),
    ):
        add(flag, type=_parse_list, action="extend", metavar=metavar, help=text)
    add("--weights", metavar="COLUMN", help="the column that holds each row's weight")
    with suppress(argparse.ArgumentError):  # in a job script, --label is mrjob's job name
        add("--label", metavar="COLUMN", help="the column that names rows in the report")
    add("--sheet", metavar="NAME", help="a workbook's sheet, by name or by number from 1")
    add("--transpose", action="store_true", help="the input has one point a column")
    add("--format", type=str.lower, metavar="NAME", help="such as text; default: by the content")
    add("--delimiter", type=_parse_delimiter, metavar="CHAR", help="a character, or tab or space")
    add("--decimal", type=_parse_mark, choices=(".", ","), metavar="MARK", help="point or comma")
    add("--header", action=argparse.BooleanOptionalAction, help="whether a line names the columns")
    for flag, text in (
        ("--header-rows", "lines in the header, of which the first has the names"),
        ("--skip-rows", "lines to skip above the table and its header"),
        ("--skip-footer", "lines to skip at the end of each file"),
    ):
        add(flag, type=_parse_line_count, metavar="N", help=text)
    add("--quoting", choices=QUOTING_STYLES, help="how cells escape quotes")
    add("--keep-totals", action="store_true", help="read a row of totals as data")
    add("--encoding", type=_parse_encoding, metavar="NAME", help="such as cp1252; default: UTF-8")
    add("--whole-files", action="store_true", help="never split a file, as cells hold line breaks")


def build_read_options(namespace: argparse.Namespace) -> ReadOptions:
    values = {field.name: getattr(namespace, field.name) for field in fields(ReadOptions)}
    if "step_num" in namespace:  # the options of a job script
        values["label"] = None
    for name in ("columns", "ignore", "categorical", "missing"):
        values[name] = tuple(values[name] or ())
    return ReadOptions(**values)


def _parse_list(text: str) -> list[str]:
    cells = next(csv.reader([text], skipinitialspace=True))
    return [cell.strip() for cell in cells if cell.strip()]


def _parse_mark(text: str) -> str:
    return _MARKS.get(text.lower(), text)


def _parse_delimiter(text: str) -> str:
    mark = _parse_mark(text)
    if len(mark) != 1 or not mark.isascii() or mark in '"\r\n':
        raise argparse.ArgumentTypeError(f"expected one ASCII character, tab or space: {text!r}")
    return mark


def _parse_line_count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"expected a number of lines, got {text!r}")
    return int(text)


def _parse_encoding(text: str) -> str:
    try:
        "a".encode(text)
    except LookupError:
        raise argparse.ArgumentTypeError(
            f"unknown encoding {text!r}; try cp1252, latin-1 or utf-16"
        ) from None
    return text
