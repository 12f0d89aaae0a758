"""JSON lines, and JSON arrays of records. A record that is a list is the column `vector`.

Arrow parses records whose types are those of the preview. The json module parses the rest, into
the cells that a CSV file would have.
"""

import codecs
import json
import re
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import replace
from functools import partial
from itertools import batched, chain
from typing import Any

import pyarrow as pa
lazy import pyarrow.json as arrow_json

from softcanopy.core import limits
from softcanopy.core.blocks import Block
from softcanopy.core.schema import FileLayout, Schema
from softcanopy.tables import arrow
from softcanopy.tables.arrow import Array
from softcanopy.tables.cells import is_vector
from softcanopy.tables.features import build_block, compute_block_row_count
from softcanopy.tables.formats.base import BlockParser, OpenFile
from softcanopy.tables.formats.delimited import build_record_block
from softcanopy.tables.formats.text import build_dialect, read_table_chunks
from softcanopy.tables.inference.preview import FilePreview, make_column_names
from softcanopy.tables.records import Record
from softcanopy.tables.streams import Chunk, Readable, read_utf8
from softcanopy.tables.validation import RowError, check_width

type _Item = tuple[int, dict[str, Any]]  # a record's first line, and the record
type _Field = tuple[str, Any]  # a key and its Arrow type

_FILLER = r"(?:\s|(?://|#|```)[^\r\n]*+[\r\n])*+"  # whitespace, comments and code fences
_SIGNATURE = _FILLER + r'(\{\s*"|\[\s*([\[{"]|-?[\d.]+(e-?\d+)?\s*,))'
_ARRAY_START = _FILLER + r"\[(?=\s*[\[{\]])"
_SEPARATORS = f"{_FILLER}(?:,{_FILLER})*+"
_LEADING_RECORDS = re.compile(
    rb'(?s)\s*\[\s*(?P<records>\{.*\}(?=\s*,\s*\{\s*")|\[.*\](?=\s*,\s*\[))\s*,\s*'
)
_READ_BYTES = 900_000  # Arrow reads no object of over 1,000,000 bytes
_MAX_BATCH_ROWS = 10_000
_MIN_PREVIEW_ROWS = 30
_encode_json = json.JSONEncoder(ensure_ascii=False).encode
_ARROW_TYPES = {str: "string", bool: "bool", int: "int64", float: "double", list: "list"}


def can_read(file: OpenFile) -> bool:
    return re.match(_SIGNATURE, file.first_text) is not None


def read_preview(file: OpenFile) -> FilePreview:
    path, dialect = file.layout.path, build_dialect(file.options)
    origin, items = Chunk(b"", path), []
    pieces = read_utf8(file.stream, path, dialect.encoding, file.preview_bytes)
    rows_size = 0
    for item in _decode_records(pieces, origin):
        items.append(item)
        rows_size += len(_format_cell(item[1]))
        if rows_size > file.preview_bytes and len(items) >= _MIN_PREVIEW_ROWS:
            break
    records = [record for _, record in items]
    if len(records) == 1 and any(map(_is_table, records[0].values())):
        reason = "the file is one object that contains the table; save only the array of records"
        raise origin.make_error(1, f'{reason}, as pandas does with orient="records"')
    keys = list(dict.fromkeys(key for record in records for key in record))
    check_width(path, len(keys))
    types = [_choose_arrow_type([record.get(key) for record in records]) for key in keys]
    has_lines = all(
        re.fullmatch(r"\s*(\{.*\}\s*)?", line) for line in file.first_text.split("\n")[:-1]
    ) and not re.match(_ARRAY_START, file.first_text)
    line_bytes = rows_size // (len(items) or 1) + 1
    layout = replace(
        file.layout,
        splittable=has_lines and not (file.layout.compression or dialect.encoding),
        dialect=replace(dialect, quoting="none", keep_totals=True, line_bytes=line_bytes),
        names=make_column_names(keys, len(keys)),
        metadata=(has_lines, tuple(keys), tuple(types)),
    )
    rows = [[_format_cell(record.get(key)) for key in keys] for record in records]
    return FilePreview(layout, layout.names, len(keys), rows=rows, empty=not keys)


def read_blocks(
    schema: Schema, layout: FileLayout, stream: Readable, byte_range: range
) -> Iterator[BlockParser]:
    if layout.metadata[0]:
        for chunk in read_table_chunks(schema, layout, stream, byte_range):
            yield partial(_parse_lines, schema, layout, chunk)
        return
    pieces = read_utf8(stream, layout.path, layout.dialect.encoding, _READ_BYTES)
    rest = yield from _read_array_prefix(schema, layout, pieces)
    row_count = min(compute_block_row_count(len(schema.features)), _MAX_BATCH_ROWS)
    records = _decode_records(chain([rest.data], pieces), rest)
    for items in batched(records, row_count, strict=False):
        yield partial(_build_block, schema, layout, rest, items)


def _read_array_prefix(
    schema: Schema, layout: FileLayout, pieces: Iterator[bytes]
) -> Generator[BlockParser, None, Chunk]:
    """Parse an array's records while Arrow accepts them; return the start of the remaining array.

    Each piece is cut at what looks like its last record. A cut inside a record leaves invalid JSON.
    """
    rest = Chunk(b"", layout.path)
    for piece in pieces:
        rest = replace(rest, data=rest.data + piece)
        if not (match := _LEADING_RECORDS.match(rest.data)):
            break
        if (block := _parse_with_arrow(schema, layout, match["records"], in_array=True)) is None:
            break
        yield partial(copy, block)
        line_count = rest.lines_before + rest.data.count(b"\n", 0, match.end())
        rest = Chunk(b"[" + rest.data[match.end() :], layout.path, line_count)
    return rest


def _parse_lines(schema: Schema, layout: FileLayout, chunk: Chunk) -> Block:
    if (block := _parse_with_arrow(schema, layout, chunk.data)) is not None:
        return block
    chunk.decode()  # reports the line of an encoding error
    return _build_block(schema, layout, chunk, list(_decode_records([chunk.data], chunk)))


def _parse_with_arrow(
    schema: Schema, layout: FileLayout, data: bytes, in_array: bool = False
) -> Block | None:
    """Parse lines, or the records of an array; return None if they need the json module."""
    _, keys, type_names = layout.metadata
    types = dict(enumerate(type_names)) | dict.fromkeys(layout.numeric_columns, "double")
    # Arrow would not give back the text of a list that passes through.
    if any(types[i] in ("list", None) for i in layout.passthrough_columns):
        return None
    with suppress(pa.ArrowException, RowError, ValueError):
        fields = [
            (key, pa.list_(pa.float64()) if name == "list" else pa.type_for_alias(name or ""))
            for key, name in zip(keys, types.values(), strict=True)
        ]
        columns = dict(enumerate((_read_array if in_array else _read_lines)(data, fields)))
        columns |= {i: arrow.to_strings(columns[i]) for i in layout.passthrough_columns}
        return build_block(schema, layout, columns)
    return None


def _read_lines(data: bytes, fields: list[_Field]) -> list[Array]:
    table = arrow_json.read_json(
        pa.BufferReader(data),
        arrow_json.ReadOptions(use_threads=False, block_size=len(data) + 1),
        arrow_json.ParseOptions(pa.schema(fields), unexpected_field_behavior="error"),
    )
    table.validate(full=True)  # checks the encoding
    return list(map(arrow.combine_chunks, table.columns))


def _read_array(data: bytes, fields: list[_Field]) -> list[Array]:
    """Arrow reads only objects, so the records become the list in one."""
    are_lists = data.startswith(b"[") and [key for key, _ in fields] == ["vector"]
    record_type = fields[0][1] if are_lists else pa.struct(fields)
    (lists,) = _read_lines(b'{"records":[%s]}' % data, [("records", pa.list_(record_type))])
    if len(lists) != 1 or (records := lists.flatten()).null_count:
        raise ValueError("the array has an item that is not a record")
    return [records] if are_lists else list(records.flatten())


def _build_block(schema: Schema, layout: FileLayout, chunk: Chunk, items: Sequence[_Item]) -> Block:
    keys, records = layout.metadata[1], []
    known = set(keys)
    for line, record in items:
        if not known.issuperset(record):
            reason = f"the key {min(record.keys() - known)!r} is not in the first records"
            raise chunk.make_error(line, f"{reason}; add it to the first one, with the value null")
        records.append(Record(line, line, [_format_cell(record.get(key)) for key in keys]))
    return build_record_block(schema, layout, chunk, records)


def _decode_records(pieces: Iterable[bytes], origin: Chunk) -> Iterator[_Item]:
    """Decode consecutive JSON values, or the items of one array, from pieces of UTF-8."""
    decode_value, skip_separators = json.JSONDecoder().raw_decode, re.compile(_SEPARATORS).match
    utf8, text, line, in_array = codecs.getincrementaldecoder("utf-8")(), "", 1, None
    for piece in chain(pieces, [None]):
        try:
            text, position, counted = text + utf8.decode(piece or b"", piece is None), 0, 0
        except UnicodeDecodeError as error:
            Chunk(
                error.object, origin.path, origin.lines_before + line - 1 + text.count("\n")
            ).decode()
        if in_array is None:
            opening = re.match(_ARRAY_START, text)
            in_array, position = bool(opening), opening.end() if opening else 0
        while (match := skip_separators(text, position)) and (start := match.end()) < len(text):
            line, counted = line + text.count("\n", counted, start), start
            if in_array and text[start] == "]":
                in_array, position = False, start + 1
                continue
            try:
                value, position = decode_value(text, start)
            except (ValueError, RecursionError) as error:
                if piece is not None and len(text) - start <= limits.MAX_LINE_BYTES:
                    break  # the record may continue in the next piece
                reason = f"the record is not valid JSON ({getattr(error, 'msg', error)})"
                raise origin.make_error(line, f"{reason}; correct it") from None
            if not isinstance(value, dict | list):
                raise origin.make_error(line, f"{value!r:.60} is not a record; correct it")
            yield line, value if isinstance(value, dict) else {"vector": value}
        text = text[max(position, counted) :]
    if in_array:
        raise origin.make_error(line, "the array has no closing bracket; copy the file again")


def _is_table(value: object) -> bool:
    """A list of numbers is a vector, and any other container may hold rows or a column."""
    is_container = isinstance(value, dict | list) and len(value) > 1
    return is_container and not is_vector(_format_cell(value))


def _choose_arrow_type(values: Sequence[object]) -> str | None:
    """Return None if only the json module can parse the values."""
    types = set(map(type, values)) - {type(None)} or {str}
    if len(types) == 1:
        return _ARROW_TYPES.get(types.pop())
    return "double" if types == {int, float} else None


def _format_cell(value: object) -> str:
    if type(value) in (float, int):
        return repr(value).removesuffix(".0")
    if value is None:
        return ""
    text = value if isinstance(value, str) else _encode_json(value)
    # An escape such as \ud83d may decode to half of a character, which UTF-8 cannot encode.
    return text if text.isascii() else text.encode(errors="replace").decode()
