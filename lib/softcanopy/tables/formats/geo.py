"""The tables of the Gene Expression Omnibus: series matrices, and SOFT files with one table."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from softcanopy.core.schema import ColumnRole, FileLayout, Schema
from softcanopy.errors import InputError
from softcanopy.tables.formats.base import BlockParser, OpenFile
from softcanopy.tables.formats.delimited import parse_chunk
from softcanopy.tables.formats.text import read_head, read_table_chunks
from softcanopy.tables.inference.column_roles import infer_text_columns
from softcanopy.tables.inference.preview import FilePreview, make_column_names
from softcanopy.tables.records import parse_records
from softcanopy.tables.streams import Chunk, Readable, count_lines

_SIGNATURE = r'(?i)\s*"?(!series_\w+|\^(database|dataset|series|platform|sample) *=)'
_TABLE_BEGIN = rb'(?i)(?<![^\r\n])"?!(series_matrix|dataset|sample|platform)_table_begin'
_TABLE_END = rb'(?i)\n"?!\w+_table_end[^\r\n]*'
_ENTITY = rb"(?i)[\r\n]\^(series|sample|platform|dataset) *="
_SEVERAL_TABLES = "has several tables; give the series matrix file, or a GDS file"


def can_read(file: OpenFile) -> bool:
    return re.match(_SIGNATURE, file.first_text) is not None


def read_preview(file: OpenFile) -> FilePreview:
    head = read_head(file, _TABLE_BEGIN, "a line such as !series_matrix_table_begin")
    if re.search(rb"(?im)^\^series *=", head.preamble):
        raise InputError(f"{file.layout.path} is a SOFT family file, which {_SEVERAL_TABLES}")
    is_soft = head.preamble.lstrip().startswith(b"^")
    dialect = replace(
        head.layout.dialect,
        delimiter=file.options.delimiter or "\t",
        decimal=file.options.decimal or ".",
        quoting=file.options.quoting or ("none" if is_soft else None),
        keep_totals=True,
    )
    records = parse_records(_remove_markers(head.chunk).decode(), dialect)
    if len(records) < 2:
        return FilePreview(head.layout, empty=True)
    header, *rows = (record.cells for record in records)
    names = make_column_names(header, len(header))
    columns = infer_text_columns(names, rows, dialect.missing)
    if any(name.startswith("GSM") for name in names):  # the others annotate the probes
        columns = [
            replace(column, content=ColumnRole.TEXT)
            if column.content == ColumnRole.NUMERIC and not column.name.startswith("GSM")
            else column
            for column in columns
        ]
    dialect = replace(dialect, skip_lines=dialect.skip_lines + records[0].last_line)
    layout = replace(head.layout, dialect=dialect, names=names)
    return FilePreview(layout, names, len(names), tuple(columns))


def read_blocks(
    schema: Schema, layout: FileLayout, stream: Readable, byte_range: range
) -> Iterator[BlockParser]:
    for chunk in read_table_chunks(schema, layout, stream, byte_range):
        yield partial(parse_chunk, schema, layout, _remove_markers(chunk))


def _remove_markers(chunk: Chunk) -> Chunk:
    if b"!" not in chunk.data:
        return chunk
    data = b"\n" + (chunk.data if b"\n" in chunk.data[:-1] else chunk.data.replace(b"\r", b"\n"))
    if entity := re.search(_ENTITY, data):
        raise chunk.make_error(count_lines(data[: entity.end()]), f"the file {_SEVERAL_TABLES}")
    return replace(chunk, data=re.sub(_TABLE_END, b"\n", data)[1:])
