"""Delimited text, such as CSV. Other text formats reuse its head and its blocks."""

import codecs
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, pairwise
from typing import NamedTuple

from softcanopy.core.schema import WHITESPACE, Dialect, FileLayout, Schema
from softcanopy.errors import InputError
from softcanopy.tables.cells import NUMBER_LIKE_MARKERS, detect_decimal_mark
from softcanopy.tables.features import compute_block_row_count
from softcanopy.tables.formats.base import BlockParser, OpenFile
from softcanopy.tables.formats.delimited import parse_chunk
from softcanopy.tables.inference.dialect import infer_delimiter, infer_quoting
from softcanopy.tables.inference.footer import remove_remarks
from softcanopy.tables.inference.header import TableFinder
from softcanopy.tables.inference.preview import FilePreview, make_column_names
from softcanopy.tables.layout import ReadOptions
from softcanopy.tables.quoting import align_to_records, normalize_quotes
from softcanopy.tables.streams import (
    Chunk,
    PeekableStream,
    Readable,
    count_lines,
    find_line_end,
    read_chunks,
)

_MIN_HEAD_LINES = 30
_LONG_HEAD_BYTES = 2 * 2**20  # beyond this size, three lines are enough
_MAX_PREAMBLE_BYTES = 2**28
_CHUNK_BYTES = range(2**16, 12 * 2**20)


class Head(NamedTuple):
    layout: FileLayout  # with the dialect that the options give
    chunk: Chunk  # the first lines
    is_complete: bool  # whether they are all the lines
    preamble: bytes = b""


def can_read(file: OpenFile) -> bool:
    return True


def read_preview(file: OpenFile) -> FilePreview:
    layout, head, is_complete, _ = read_head(file)
    if not (text := head.decode()).strip():
        return FilePreview(layout, empty=True)
    layout = replace(layout, dialect=infer_delimiter(text, layout.dialect, file.options))
    return _build_table_preview(layout, head, is_complete, file.options)


def build_dialect(options: ReadOptions) -> Dialect:
    is_utf8 = codecs.lookup(options.encoding or "utf-8").name in ("utf-8", "utf-8-sig")
    return Dialect(
        encoding=None if is_utf8 else options.encoding,
        quoting=options.quoting,
        missing=options.missing,
        skip_lines=options.skip_rows or 0,
        footer_lines=options.skip_footer or 0,
        keep_totals=options.keep_totals,
    )


def read_head(file: OpenFile, preamble_end: bytes = b"", description: str = "") -> Head:
    """Read the first lines of a text file.

    With the pattern `preamble_end`, they follow the first line that matches it, and the dialect
    skips the lines before them. `description` names that line in an error.
    """
    path, size, dialect = file.layout.path, file.preview_bytes, build_dialect(file.options)
    chunks, preamble = read_chunks(file.stream, path, dialect, size), bytearray()
    while preamble_end:
        if (chunk := next(chunks, None)) is None or len(preamble) > _MAX_PREAMBLE_BYTES:
            raise InputError(f"{path} lacks {description}; copy it again, or change `format=`")
        if match := re.search(preamble_end, chunk.data):
            chunk, rest = chunk.split_at(find_line_end(chunk.data, match.end()))
            chunks, preamble_end = chain([rest], chunks), b""
            dialect = replace(dialect, skip_lines=rest.lines_before)
        preamble += chunk.data
    data, line_count, is_complete = b"", 0, True
    for chunk in chunks:
        min_lines = 3 if len(data) > _LONG_HEAD_BYTES else _MIN_HEAD_LINES
        if len(data) > size / 2 and line_count >= min_lines:
            is_complete = False
            break
        data, line_count = data + chunk.data, line_count + count_lines(chunk.data)
    head = Chunk(data, path, dialect.skip_lines)
    if (start := head.decode()[:200]).count("\0") > len(start) / 4:
        reason = 'this is not UTF-8 text; try `encoding="utf-16-le"`, or save the table as CSV'
        raise head.make_error(1, reason)
    dialect = replace(dialect, line_bytes=len(data) // (line_count or 1) + 1)
    is_whole = file.layout.compression or dialect.encoding or dialect.footer_lines
    layout = replace(
        file.layout, splittable=not (is_whole or file.options.whole_files), dialect=dialect
    )
    return Head(layout, head, is_complete, bytes(preamble))


def _build_table_preview(
    layout: FileLayout, head: Chunk, is_complete: bool, options: ReadOptions
) -> FilePreview:
    """Find the header and the rows in a head whose delimiter is known."""
    dialect = infer_quoting(head, layout.dialect)
    head = replace(head, data=normalize_quotes(head.data, dialect)[0])
    bounds = TableFinder(head, dialect, options).find_bounds(is_complete)
    rows = [record.cells for record in bounds.rows]
    titles = tuple(bounds.header or ())
    count = bounds.width
    while count > 1 and not any("".join(row[count - 1 : count]).strip() for row in (titles, *rows)):
        count -= 1
    dialect = replace(
        dialect,
        decimal=options.decimal or detect_decimal_mark(cell for row in rows for cell in row),
        has_number_like_markers=not all(map(NUMBER_LIKE_MARKERS.isdisjoint, rows)),
        skip_lines=dialect.skip_lines + bounds.skip_lines,
        footer_lines=dialect.footer_lines or bounds.footer_lines,
    )
    has_line_breaks = any(record.last_line > record.line for record in bounds.rows)
    layout = replace(
        layout,
        splittable=layout.splittable and not has_line_breaks and not dialect.footer_lines,
        dialect=dialect,
        names=make_column_names(titles, bounds.width),
    )
    notes = bounds.notes + _describe_delimiter_rows(head, dialect)
    return FilePreview(
        layout,
        titles,
        count,
        rows=rows,
        empty=is_complete and not rows,
        notes=tuple(f"{layout.path}: {note}" for note in notes),
    )


def _describe_delimiter_rows(head: Chunk, dialect: Dialect) -> list[str]:
    """A spreadsheet's empty row looks like pandas' row of missing values, so report the choice."""
    pattern = rf"[\r\n]{re.escape(dialect.delimiter)}+(?=[\r\n])".encode()
    if dialect.delimiter == WHITESPACE or not re.search(pattern, head.data):
        return []
    return ["lines of only separators are not counted as rows; write NA in them to keep them"]


def read_blocks(
    schema: Schema, layout: FileLayout, stream: Readable, byte_range: range
) -> Iterator[BlockParser]:
    stream = PeekableStream(stream)
    chunks = read_table_chunks(schema, layout, stream, byte_range)
    for chunk, following in pairwise(chain(chunks, [None])):
        assert chunk is not None
        ends_file = not layout.splittable or byte_range.start + stream.position >= layout.size
        if following is None and ends_file and not layout.dialect.footer_lines:
            chunk = remove_remarks(chunk, layout)
        yield partial(parse_chunk, schema, layout, chunk)


def read_table_chunks(
    schema: Schema, layout: FileLayout, stream: Readable, byte_range: range
) -> Iterator[Chunk]:
    """Read complete records with normalized quotes, about one block at a time."""
    size = compute_block_row_count(len(schema.features)) * layout.dialect.line_bytes
    size = min(max(size, _CHUNK_BYTES.start), _CHUNK_BYTES.stop)
    chunks = read_chunks(stream, layout.path, layout.dialect, size, byte_range.start)
    return align_to_records(chunks, layout.dialect, layout.splittable)
