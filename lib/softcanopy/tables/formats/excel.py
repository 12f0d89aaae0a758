"""Excel and OpenDocument workbooks. A sheet is converted to CSV, whose rules then apply."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import replace

lazy import python_calamine as calamine

from softcanopy.core.formatting import format_list
from softcanopy.core.schema import FileLayout, Schema
from softcanopy.errors import InputError
from softcanopy.tables.formats import text
from softcanopy.tables.formats.base import BlockParser, OpenFile
from softcanopy.tables.inference.preview import FilePreview, find_column_indices
from softcanopy.tables.streams import PeekableStream, Readable

_SIGNATURE = rb"(?s)PK\x03\x04.*?(xl/|\[Content_Types\]|opendocument\.spreadsheet)|\xd0\xcf\x11\xe0"


def can_read(file: OpenFile) -> bool:
    return re.match(_SIGNATURE, file.stream.start) is not None


def read_preview(file: OpenFile) -> FilePreview:
    path, options = file.layout.path, file.options
    sheet, sheets, content = _convert_sheet(file.stream, path, options.sheet)
    options = replace(options, delimiter=",", encoding=None, quoting="double", whole_files=True)
    layout = replace(file.layout, metadata=(sheet,))
    preview = text.read_preview(
        replace(file, stream=PeekableStream(content), layout=layout, options=options)
    )
    if len(sheets) == 1 or options.sheet:
        return preview
    note = f"{path}: read sheet {sheet!r}; `sheet=` selects one of {format_list(sheets)}"
    return replace(preview, notes=(note, *preview.notes))


def read_blocks(
    schema: Schema, layout: FileLayout, stream: Readable, byte_range: range
) -> Iterator[BlockParser]:
    content = _convert_sheet(stream, layout.path, layout.metadata[0])[2]
    return text.read_blocks(schema, layout, content, byte_range)


def _convert_sheet(
    stream: Readable, path: str, sheet: str | None
) -> tuple[str, list[str], io.BytesIO]:
    """Return the sheet's name, all names, and its CSV. The default is the first with numbers."""
    content = io.StringIO()
    try:
        data = b"".join(iter(lambda: stream.read(2**24), b""))
        workbook = calamine.CalamineWorkbook.from_filelike(io.BytesIO(data))
        names, visible = workbook.sheet_names, calamine.SheetVisibleEnum.Visible
        candidates = [entry.name for entry in workbook.sheets_metadata if entry.visible == visible]
        candidates = [_find_sheet(path, names, str(sheet))] if sheet else candidates or names
        for name in [*candidates, candidates[0]]:
            cells = workbook.get_sheet_by_name(name, load_merged_cells=False)
            rows = cells.to_python(skip_empty_area=False, preserve_errors=True)
            numeric_rows = sum(any(isinstance(cell, float | int) for cell in row) for row in rows)
            if numeric_rows > 1 or len(candidates) == 1:
                break
    except calamine.CalamineError as error:
        raise InputError(f"{path} is not a readable workbook ({error}); save it as CSV") from None
    csv.writer(content, lineterminator="\n").writerows(map(_format_cell, row) for row in rows)
    return name, names, io.BytesIO(content.getvalue().encode())


def _find_sheet(path: str, names: list[str], sheet: str) -> str:
    (index,) = find_column_indices([sheet], names)
    if index is None and not (sheet.isdecimal() and 1 <= int(sheet) <= len(names)):
        raise InputError(f"`sheet=`: {path} has no sheet {sheet!r}; it has {format_list(names)}")
    return names[int(sheet) - 1 if index is None else index]


def _format_cell(value: object) -> str:
    """A workbook stores every number as a float, so an id must lose its ".0"."""
    return repr(value).removesuffix(".0") if isinstance(value, float) else str(value)
