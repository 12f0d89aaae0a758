"""Split delimited text into records, and records into cells."""

import csv
import io
import re
from collections import deque
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from softcanopy.core import limits
from softcanopy.core.schema import WHITESPACE, Dialect
from softcanopy.tables.streams import Chunk

# A digit may follow "# " in an id, and a spreadsheet writes #N/A and #DIV/0!.
COMMENT = re.compile(r"#+([ \t][^0-9]|[ \t]*$)")
WHOLE_FILES_HINT = "; if quoted cells contain line breaks, give `whole_files=True`"


class Record(NamedTuple):
    line: int  # from 1, within the chunk
    last_line: int
    cells: list[str]


def parse_records(text: str, dialect: Dialect) -> list[Record]:
    """Return the records that are not blank."""
    if dialect.delimiter == WHITESPACE:
        text = normalize_whitespace(text.encode(), dialect).decode()
    return list(split_records(text, dialect))


def split_records(text: str, dialect: Dialect) -> Iterator[Record]:
    """Like `parse_records`, for text whose whitespace is already normalized."""
    reader = _create_reader(text, dialect)
    line = 1
    for cells in reader:
        if "".join(cells).strip() not in ("", "\x1a"):  # DOS ends a file with Ctrl-Z
            yield Record(line, reader.line_num, cells)
        line = reader.line_num + 1


def has_quotes(data: bytes, dialect: Dialect) -> bool:
    return dialect.quoting != "none" and b'"' in data


def check_quotes(chunk: Chunk, record: Record, lines: list[str], dialect: Dialect) -> None:
    """Reject a record that spans lines through malformed quotes, as it would absorb other rows."""
    if record.last_line > record.line:
        if not is_well_quoted("".join(lines[record.line - 1 : record.last_line]), dialect):
            reason = "a quote opens here and runs into the rows below; close it or remove it"
            raise chunk.make_error(
                record.line, f'{reason}, or give `quoting="none"`{get_split_hint(chunk)}'
            )


def is_well_quoted(text: str, dialect: Dialect) -> bool:
    try:
        deque(_create_reader(text, dialect, strict=True), maxlen=0)
    except csv.Error:
        return False
    return True


def get_split_hint(chunk: Chunk) -> str:
    """Any split but the first may have started within a quoted cell."""
    return WHOLE_FILES_HINT if chunk.offset and b'"' in chunk.data else ""


def _create_reader(text: str, dialect: Dialect, strict: bool = False) -> Any:
    csv.field_size_limit(max(csv.field_size_limit(), 2 * limits.MAX_LINE_BYTES))
    return csv.reader(
        io.StringIO(text, newline=""),
        delimiter=dialect.delimiter,
        skipinitialspace=dialect.padded,
        quoting=csv.QUOTE_NONE if dialect.quoting == "none" else csv.QUOTE_MINIMAL,
        strict=strict,
    )


def normalize_whitespace(data: bytes, dialect: Dialect) -> bytes:
    """Leave one space between the cells of space-aligned lines, and none at either end."""
    if not data:
        return data
    codes = np.frombuffer(data, np.uint8)
    ends = mask_line_ends(codes)
    spaces = (codes == ord(" ")) | (codes == ord("\t"))
    if has_quotes(data, dialect):
        spaces &= ~mask_quoted_bytes(codes, ends)
    if b"\t" in data:
        codes = np.where(spaces, np.uint8(ord(" ")), codes)
    kept = ~spaces
    kept[1:] |= ~(spaces | ends)[:-1]  # the first of a run, unless it starts a line
    trailing = np.flatnonzero(spaces & np.append(ends[1:], True))
    if len(trailing):
        run_starts = np.flatnonzero(spaces & np.append(True, ~spaces[:-1]))
        kept[run_starts[np.searchsorted(run_starts, trailing, side="right") - 1]] = False
    return (codes if kept.all() else codes.compress(kept)).tobytes()


def mask_line_ends(codes: np.ndarray) -> np.ndarray:
    return np.asarray((codes == ord("\n")) | (codes == ord("\r")))


def mask_quoted_bytes(codes: np.ndarray, line_ends: np.ndarray) -> np.ndarray:
    """Mark the bytes that follow an odd number of quotes in their own line."""
    odd = np.logical_xor.accumulate(codes == ord('"'))
    starts = np.flatnonzero(line_ends)
    lengths = np.diff(starts, prepend=0, append=len(codes))
    return np.asarray(odd ^ np.repeat(np.append(False, odd[starts]), lengths))
