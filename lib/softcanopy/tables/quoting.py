"""Rewrite nonstandard quotes as RFC 4180 ones, and align chunks to record boundaries.

Rewriting keeps the number of lines, so the parsers need only the standard rules and still report
the file's own line numbers.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import compress

import numpy as np

from softcanopy.core import limits
from softcanopy.core.schema import WHITESPACE, Dialect
from softcanopy.tables.cells import CellKind, classify_value
from softcanopy.tables.records import WHOLE_FILES_HINT, has_quotes, mask_line_ends, parse_records
from softcanopy.tables.streams import Chunk, count_lines, find_line_end, find_line_start, skip_lines

_DOUBLED_CONTENT = rb'(?:[^"]++|"")*+'
_ESCAPED_CONTENT = rb'(?:[^"\\]++|\\.)*+'
_LOOKAHEAD_LINES = 10


def normalize_quotes(data: bytes, dialect: Dialect, is_last: bool = True) -> tuple[bytes, int]:
    """Return the rewritten lines, and the start of a record that they end within, or their end.

    A quote that does not close in its line is an ordinary character if that line and the lines
    that it would absorb are complete rows. `is_last` says that no more lines follow.
    """
    if not has_quotes(data, dialect):
        return data, len(data)
    if dialect.quoting == "backslash" or has_backslash_escapes(data, dialect):
        data = _replace_backslash_escapes(data, dialect)
    separators, padding = _get_separators(dialect)
    cell = rb'(?:%s"%s(?:"|(\Z)))?[^%s]*+' % (padding, _DOUBLED_CONTENT, separators)
    delimiter = rb"[ \t]" if dialect.delimiter == WHITESPACE else _escape_delimiter(dialect)
    match_record = re.compile(rb"(?:%s(?:%s|(?![^\r\n])))+" % (cell, delimiter)).match
    pieces, copied, position, open_bytes = [], 0, 0, 0
    for start in find_unbalanced_lines(data, dialect):
        if start < position or not (record := match_record(data, start)):
            continue
        line_end, position = find_line_end(data, start), record.end()
        if position < line_end:
            continue
        is_open = record[1] is not None
        lines = data[start : find_line_end(data, position)].splitlines()
        is_decidable = is_last or not is_open or len(lines) > _LOOKAHEAD_LINES
        if is_decidable and _are_complete_rows(lines[:_LOOKAHEAD_LINES], dialect):
            pieces += [data[copied:start], _quote_cells(lines[0], dialect)]
            copied, position = start + len(lines[0]), line_end
        elif is_open:
            open_bytes = len(data) - start
    data = b"".join([*pieces, data[copied:]]) if pieces else data
    return data, len(data) - open_bytes


def align_to_records(
    chunks: Iterator[Chunk], dialect: Dialect, splittable: bool
) -> Iterator[Chunk]:
    """Normalize the quotes, and move each chunk boundary that falls within a quoted cell."""
    pending = None
    for chunk in chunks:
        if pending is not None:
            chunk, pending = replace(pending, data=pending.data + chunk.data), None
        data, end = normalize_quotes(chunk.data, dialect, is_last=False)
        if end < len(data):
            pending = chunk.split_at(skip_lines(chunk.data, count_lines(data[:end])))[1]
        if end:
            yield replace(chunk, data=data[:end])
        if pending is not None and len(pending.data) > limits.MAX_LINE_BYTES:
            break
    if pending is not None:
        data, end = normalize_quotes(pending.data, dialect)
        if end < len(data):
            reason = 'a quote opens here and does not close; correct it, or give `quoting="none"`'
            line = count_lines(data[:end]) + 1
            raise pending.make_error(line, reason + WHOLE_FILES_HINT * splittable)
        yield replace(pending, data=data)


def has_backslash_escapes(data: bytes, dialect: Dialect) -> bool:
    """Return whether a row is valid only if \\" is an escaped quote, as Spark writes it."""
    if dialect.quoting is not None:
        return False
    separators, padding = _get_separators(dialect)
    doubled, escaped = (
        re.compile(rb'(?:(?:%s"%s"|[^"%s]*+)(?:[%s]|\Z))++' % (padding, content, *[separators] * 2))
        for content in (_DOUBLED_CONTENT, _ESCAPED_CONTENT)
    )
    position = data.find(b"\\")  # a search for one byte is much faster
    while position >= 0 and (position := data.find(b'\\"', position)) >= 0:
        line = data[find_line_start(data, position) : (position := find_line_end(data, position))]
        if escaped.fullmatch(line) and not doubled.fullmatch(line):
            text = _replace_backslash_escapes(line, dialect).decode(errors="replace")
            if any("number" in map(classify_value, r.cells) for r in parse_records(text, dialect)):
                return True
    return False


def _replace_backslash_escapes(data: bytes, dialect: Dialect) -> bytes:
    def rewrite_cell(cell: re.Match[bytes]) -> bytes:
        parts = cell[0].split(b"\\\\")
        return b"\\".join(part.replace(b'\\"', b'""') for part in parts)

    pattern = rb'(?s)(?<![^%s])%s"%s(?:"|\Z)' % (*_get_separators(dialect), _ESCAPED_CONTENT)
    return re.sub(pattern, rewrite_cell, data) if b"\\" in data else data


def _get_separators(dialect: Dialect) -> tuple[bytes, bytes]:
    """Return a character class of the bytes that end a cell, and a pattern for its padding."""
    delimiters = rb" \t" if dialect.delimiter == WHITESPACE else _escape_delimiter(dialect)
    return delimiters + rb"\r\n", b" *" * dialect.padded


def _escape_delimiter(dialect: Dialect) -> bytes:
    return re.escape(dialect.delimiter.encode())


def find_unbalanced_lines(data: bytes, dialect: Dialect) -> list[int]:
    """Return the starts of the lines that may end within a quoted cell.

    A line is balanced if it has an even number of quotes, and every second one opens a cell or
    continues a doubled quote.
    """
    codes = np.frombuffer(data, np.uint8)
    quotes = np.flatnonzero(codes == ord('"'))
    starts = np.append(0, np.flatnonzero(mask_line_ends(codes)) + 1)
    first_quotes = np.searchsorted(quotes, starts)
    counts = np.diff(first_quotes, append=len(quotes))
    openers = quotes[(np.arange(len(quotes)) - np.repeat(first_quotes, counts)) % 2 == 0]
    allowed = np.frombuffer(b'"\r\n' + dialect.delimiter.encode() + b" " * dialect.padded, np.uint8)
    misplaced = openers[~np.isin(codes[openers - 1], allowed) & (openers > 0)]
    unbalanced = counts % 2 == 1
    unbalanced[np.searchsorted(starts, misplaced, side="right") - 1] = True
    return list(starts[unbalanced].tolist())


def _are_complete_rows(lines: list[bytes], dialect: Dialect) -> bool:
    """The first line is read without quoting, and the others either way.

    One record of several lines has its numbers in only one of them.
    """
    literal = replace(dialect, quoting="none")
    kinds = [_classify_row(lines[0], literal)] + [
        _classify_row(line, dialect) or _classify_row(line, literal)
        for line in lines[1:]
        if line.strip()
    ]
    return all(kinds) and sum("number" in row for row in kinds) >= min(2, len(kinds))


def _classify_row(line: bytes, dialect: Dialect) -> set[CellKind]:
    """Return the kinds of cell in the numeric columns, or an empty set if the line is not a row."""
    records, mask = parse_records(line.decode(errors="replace"), dialect), dialect.numeric_mask
    if not records or len(records[0].cells) != len(mask):
        return set()
    kinds = {classify_value(cell, dialect.missing) for cell in compress(records[0].cells, mask)}
    return set() if "word" in kinds else kinds


def _quote_cells(line: bytes, dialect: Dialect) -> bytes:
    """Quote the cells of a line so that its own quotes are ordinary characters."""
    delimiter = dialect.delimiter.encode()
    cells = line.split(None if dialect.delimiter == WHITESPACE else delimiter)
    return delimiter.join(
        b'"%s"' % cell.replace(b'"', b'""') if b'"' in cell else cell for cell in cells
    )
