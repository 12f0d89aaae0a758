"""Find the remarks under a table, which spreadsheets pad with delimiters to the table's width."""

import re
from collections.abc import Sequence
from dataclasses import replace

from softcanopy.core.schema import Dialect, FileLayout
from softcanopy.tables.cells import classify_value
from softcanopy.tables.records import Record, parse_records
from softcanopy.tables.streams import Chunk, find_line_start, skip_lines

_KEYWORD = r"(?i)\W*(data )?(sources?|notes?|footnotes?|(last )?updated|copyright|from database)\b"
_REMARK = re.compile(_KEYWORD + r"|[*©†(\[]+\w?[)\]]? |(\S+ ){7}")
_REMARK_HEADING = re.compile(_KEYWORD + r" ?:")
_TAIL_BYTES = 2**14


def find_padded_remarks(records: Sequence[Record], dialect: Dialect) -> int:
    """Return the index of the first remark at the end of `records`, or their number.

    A remark has text in only one cell, as does a row whose features are all missing. It
    differs by following a blank line or by its wording, and so makes the later ones remarks too.
    It may have text in more cells only after a heading such as "Source:".
    """
    start = len(records)
    for index in range(len(records) - 1, 1, -1):
        previous, record = records[index - 1 : index + 1]
        label, *others = filter(str.strip, record.cells)
        if len(record.cells) == 1 or classify_value(label, dialect.missing) != "word":
            break
        has_number = any(classify_value(cell, dialect.missing) == "number" for cell in others)
        if has_number or others and not _REMARK_HEADING.match(label):
            break
        line_step = record.line - previous.last_line
        is_separated = line_step > max(1, previous.line - records[index - 2].last_line)
        if is_separated or _REMARK.match(label):
            start = index
    return start


def remove_remarks(chunk: Chunk, layout: FileLayout) -> Chunk:
    """Remove the padded remarks from a file's last chunk, which the preview may not reach."""
    start = find_line_start(chunk.data, max(len(chunk.data) - _TAIL_BYTES, 0))
    tail = chunk.data[start:]
    records = parse_records(tail.decode(errors="replace"), layout.dialect)
    index = find_padded_remarks(records, layout.dialect)
    if index == len(records):
        return chunk
    return replace(chunk, data=chunk.data[: start + skip_lines(tail, records[index].line - 1)])
