"""Weka's ARFF files, with dense or sparse rows.

SciPy's reader has neither sparse rows nor strings, and cannot read a part of a file.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from softcanopy.core.arrays import to_csr
from softcanopy.core.blocks import Block
from softcanopy.core.schema import ColumnRole, FileLayout, Schema
from softcanopy.errors import LineError
from softcanopy.tables import arrow
from softcanopy.tables.cells import BOOLEAN_WORDS, parse_numbers
from softcanopy.tables.features import pack_passthrough
from softcanopy.tables.formats import delimited
from softcanopy.tables.formats.base import BlockParser, OpenFile
from softcanopy.tables.formats.text import read_head, read_table_chunks
from softcanopy.tables.inference.column_roles import infer_text_columns
from softcanopy.tables.inference.preview import FilePreview, make_column_names
from softcanopy.tables.records import Record
from softcanopy.tables.streams import Chunk, Readable
from softcanopy.tables.validation import (
    RowError,
    check_sparse_values,
    check_width,
    make_entry_error,
)
from softcanopy.tables.vectors import MAX_DENSIFIED_SIZE

type _Row = tuple[int, dict[int, str]]  # the line in the chunk, and the values by column index

_TOKEN = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|%.*|[^\s,{}%]+"""
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
_SAMPLE_CELLS = 100_000


def can_read(file: OpenFile) -> bool:
    has_extension = re.search(r"(?i)\.arff(\.\w+)?$", file.layout.path)
    return bool(has_extension or re.match(r"(?i)(\s|%[^\r\n]*+)*+@relation\b", file.first_text))


def read_preview(file: OpenFile) -> FilePreview:
    head = read_head(file, rb"(?i)(?<![^\r\n])[ \t]*@data\b", "a line @data")
    titles, contents, defaults = _parse_attributes(head.preamble, file.layout.path)
    names = make_column_names(titles, len(titles))
    check_width(file.layout.path, len(names))
    dialect = replace(head.layout.dialect, quoting="none", has_comments=False, keep_totals=True)
    layout = replace(head.layout, dialect=dialect, names=names, metadata=tuple(defaults))
    rows = _parse_rows(layout, head.chunk)
    cells = [_fill_row(layout, row).cells for row in rows[: _SAMPLE_CELLS // len(names) + 1]]
    columns = tuple(
        replace(column, content=content)
        for column, content in zip(infer_text_columns(names, cells), contents, strict=True)
    )
    is_sparse = len(names) > MAX_DENSIFIED_SIZE and any(len(row) < len(names) for _, row in rows)
    is_empty = head.is_complete and not rows
    return FilePreview(layout, names, len(names), columns, empty=is_empty, sparse=is_sparse)


def read_blocks(
    schema: Schema, layout: FileLayout, stream: Readable, byte_range: range
) -> Iterator[BlockParser]:
    for chunk in read_table_chunks(schema, layout, stream, byte_range):
        yield partial(_parse_sparse_chunk if schema.sparse else _parse_chunk, schema, layout, chunk)


def _parse_attributes(header: bytes, path: str) -> tuple[list[str], list[ColumnRole], list[str]]:
    """Return each attribute's name, its content, and its value where a sparse row omits it."""
    names, contents, defaults = [], [], []
    for line_number, line in enumerate(header.splitlines(), 1):
        if not re.match(rb"(?i)\s*@attribute\s", line):
            continue
        text = line.decode(errors="replace")
        _, name, *labels = [*_split_tokens(text), ""]
        type_name = labels[0].lower() if labels else ""
        is_nominal = "{" in re.sub(_TOKEN, "", text)
        if is_nominal:
            is_boolean = {label.lower() for label in labels[:-1]} <= BOOLEAN_WORDS
            content, default = ColumnRole.BOOLEAN if is_boolean else ColumnRole.TEXT, labels[0]
        elif type_name in ("numeric", "real", "integer"):
            content, default = ColumnRole.NUMERIC, "0"
        elif type_name in ("string", "date"):
            content, default = ColumnRole.DATE if type_name == "date" else ColumnRole.TEXT, ""
        else:
            reason = (
                f"attribute {name!r} has type {type_name!r}; make it numeric, nominal or string"
            )
            raise LineError(path, line_number, reason)
        names.append(name)
        contents.append(content)
        defaults.append(default)
    if not names:
        raise LineError(path, 1, "the header has no @attribute line; add one for each column")
    return names, contents, defaults


def _split_tokens(line: str) -> list[str]:
    return [
        re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[1]), token[1:-1])
        if token[0] in "'\"" and token[-1] == token[0]
        else token
        for token in re.findall(_TOKEN, line)
        if token[0] != "%"
    ]


def _parse_rows(layout: FileLayout, chunk: Chunk) -> list[_Row]:
    rows, width = [], len(layout.names)
    for line_number, line in enumerate(re.split(r"\r\n?|\n", chunk.decode()), 1):
        tokens = _split_tokens(line)
        if line.lstrip().startswith("{"):
            indices = [int(t) if t.isdecimal() and len(t) < 10 else width for t in tokens[::2]]
            values = dict(zip(indices, tokens[1::2], strict=False))
            is_valid = 2 * len(values) == len(tokens) and max(indices, default=0) < width
            reason = f"expected pairs of a distinct index below {width} and a value, in braces"
            is_valid = is_valid and "}" in line
        elif tokens:
            values, is_valid = dict(enumerate(tokens)), len(tokens) == width
            reason = f"the row has {len(tokens)} value(s), but the header has {width} attribute(s)"
        else:
            continue
        if not is_valid:
            raise chunk.make_error(line_number, f"{reason}; correct it")
        rows.append((line_number, values))
    return rows


def _fill_row(layout: FileLayout, row: _Row) -> Record:
    line, values = row
    return Record(line, line, [values.get(i, default) for i, default in enumerate(layout.metadata)])


def _parse_chunk(schema: Schema, layout: FileLayout, chunk: Chunk) -> Block:
    if not any(byte in chunk.data for byte in b"'\"{% \t"):  # then it is plain CSV
        return delimited.parse_chunk(schema, layout, chunk)
    records = [_fill_row(layout, row) for row in _parse_rows(layout, chunk)]
    return delimited.build_record_block(schema, layout, chunk, records)


def _parse_sparse_chunk(schema: Schema, layout: FileLayout, chunk: Chunk) -> Block:
    rows = _parse_rows(layout, chunk)
    feature_indices = {column: index for index, column in enumerate(layout.features)}
    entries = [[item for item in row.items() if item[0] in feature_indices] for _, row in rows]
    row_starts = np.cumsum([0, *map(len, entries)], dtype=np.int32)
    indices = np.array([feature_indices[i] for row in entries for i, _ in row], np.int32)
    cells = arrow.from_strings([cell for row in entries for _, cell in row])
    try:
        try:
            values = arrow.to_points([parse_numbers(cells, "of numbers")])[:, 0]
        except RowError as error:
            reason = f"{cells[error.row].as_py()[:60]!r} is not a number; correct it"
            raise make_entry_error(row_starts, error.row, reason) from None
        check_sparse_values(values, indices, row_starts)
    except RowError as error:
        raise chunk.make_error(rows[error.row][0], error.reason) from None
    points = to_csr((values.copy(), indices, row_starts), (len(rows), len(layout.features)))
    points.sort_indices()
    points.eliminate_zeros()
    passthrough = [
        arrow.from_strings([row.get(index, layout.metadata[index]) for _, row in rows])
        for index in layout.passthrough_columns
    ]
    return Block(points, None, pack_passthrough(schema, layout, passthrough, len(rows)))
