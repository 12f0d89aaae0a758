"""Parse a chunk of delimited text into a block.

Each chunk takes the fastest parser that accepts it: Arrow parses the numbers; or Arrow parses
strings, which are then converted; or the csv module parses row by row, and knows each error's line.
"""

import io
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from softcanopy.core.arrays import Ints
from softcanopy.core.blocks import Block
from softcanopy.core.formatting import format_count
from softcanopy.core.schema import WHITESPACE, Dialect, FileLayout, Schema
from softcanopy.tables import arrow
from softcanopy.tables.arrow import Array
from softcanopy.tables.cells import (
    MISSING_MARKERS,
    NUMBER_LIKE_MARKERS,
    classify_cell,
    classify_value,
    normalize_name,
)
from softcanopy.tables.features import build_block
from softcanopy.tables.inference.totals import reject_total_labels
from softcanopy.tables.quoting import find_unbalanced_lines
from softcanopy.tables.records import (
    COMMENT,
    Record,
    check_quotes,
    get_split_hint,
    has_quotes,
    is_well_quoted,
    mask_line_ends,
    mask_quoted_bytes,
    normalize_whitespace,
    split_records,
)
from softcanopy.tables.streams import Chunk
from softcanopy.tables.validation import RowError

type _Parser = Callable[[FileLayout, bytes], dict[int, Array]]

_POSSIBLE_COMMENT = re.compile(rb"#(?<![^\r\n]#)[# \t]")
_MARKER_SPELLINGS = frozenset(s for m in MISSING_MARKERS for s in (m, m.lower(), m.upper()))
_SPREADSHEET_ERROR = re.compile(r"#([A-Z/0]+[!?]?|#+)$")


class _IrregularChunk(Exception):
    """The chunk needs a slower parser."""


def parse_chunk(schema: Schema, layout: FileLayout, chunk: Chunk) -> Block:
    """Parse complete records whose quotes are normalized."""
    dialect = layout.dialect
    if dialect.delimiter == WHITESPACE:
        chunk = replace(chunk, data=normalize_whitespace(chunk.data, dialect))
    for parse, data in _iter_fast_parsers(layout, chunk.data):
        if dialect.has_comments and b"#" in data and _POSSIBLE_COMMENT.search(data):
            continue
        with suppress(pa.ArrowInvalid, RowError, _IrregularChunk):
            columns = parse(layout, data)
            if has_quotes(data, dialect) and _has_line_breaks(columns):
                # An edit may have been inside a cell, and Arrow accepts malformed quotes.
                if data != chunk.data or not is_well_quoted(chunk.decode(), dialect):
                    break
            return _build_block(schema, layout, columns)
    return build_record_block(schema, layout, chunk, _parse_row_by_row(layout, chunk))


def _iter_fast_parsers(layout: FileLayout, data: bytes) -> Iterator[tuple[_Parser, bytes]]:
    if layout.dialect.padded and has_quotes(data, layout.dialect):
        # Arrow does not recognize a quote after a space.
        data = _remove_padding(data, layout.dialect)
        if find_unbalanced_lines(data, replace(layout.dialect, padded=False)):
            return
    # A marker that starts like a number slows Arrow's test of every cell.
    omitted = frozenset() if layout.dialect.has_number_like_markers else NUMBER_LIKE_MARKERS
    yield partial(_parse_as_numbers, markers=_MARKER_SPELLINGS - omitted), data
    cleaned = _normalize_row_widths(layout, _remove_non_data_lines(layout, data))
    if omitted or cleaned != data:
        yield _parse_as_numbers, cleaned
    yield _parse_as_strings, cleaned


def _remove_padding(data: bytes, dialect: Dialect) -> bytes:
    """Remove the spaces that start a cell. The result is valid only if its quotes are balanced."""
    codes = np.frombuffer(data, np.uint8)
    line_ends = mask_line_ends(codes)
    spaces = (codes == ord(" ")) & ~mask_quoted_bytes(codes, line_ends)
    starts, stops = np.flatnonzero(np.diff(spaces, prepend=False, append=False)).reshape(-1, 2).T
    is_padding = (starts == 0) | (line_ends | (codes == ord(dialect.delimiter)))[starts - 1]
    return np.delete(codes, _expand_ranges(starts[is_padding], stops[is_padding])).tobytes()


def _expand_ranges(starts: Ints, stops: Ints) -> Ints:
    """Return the concatenation of `range(start, stop)` over the pairs."""
    lengths = stops - starts
    return np.arange(lengths.sum()) + np.repeat(stops - lengths.cumsum(), lengths)


def _remove_non_data_lines(layout: FileLayout, data: bytes) -> bytes:
    """Empty the lines of spaces, and the comments and repeated headers that a regex can find."""

    def replace_line(match: re.Match[bytes]) -> bytes:
        line = match[0][1:].decode(errors="replace")
        record = next(split_records(line, layout.dialect), None)
        return match[0] if record and not _is_non_data_line(layout, line, record.cells) else b"\n"

    title, delimiter = (re.escape(s.encode()) for s in (layout.names[0], layout.dialect.delimiter))
    candidates = rb'\n(?:#[# \t]|[ \t]+(?![^\r\n])|"?%s"?%s)[^\r\n]*' % (title, delimiter)
    return re.sub(candidates, replace_line, b"\n" + data)[1:]


def _normalize_row_widths(layout: FileLayout, data: bytes) -> bytes:
    """Add the delimiters of absent trailing text, and remove those of extra empty cells."""
    codes, delimiter = np.frombuffer(data, np.uint8), ord(layout.dialect.delimiter)
    line_ends, is_delimiter = mask_line_ends(codes), codes == delimiter
    if has_quotes(data, layout.dialect):
        is_delimiter &= ~mask_quoted_bytes(codes, line_ends)
    ends, delimiters = np.flatnonzero(line_ends), np.flatnonzero(is_delimiter)
    totals = np.searchsorted(delimiters, ends)
    cell_counts = np.diff(totals, prepend=0) + 1
    excess = cell_counts - len(layout.names)
    is_short = (excess < 0) & (cell_counts >= layout.min_cells) & (np.diff(ends, prepend=-1) > 1)
    long_rows = np.flatnonzero(excess > 0)
    first_extra = delimiters[totals[long_rows] - excess[long_rows]]
    extra = _expand_ranges(first_extra, ends[long_rows])
    # An extra cell with a value is an error, or a comment that the slowest parser skips.
    if not np.isin(codes[extra], [delimiter, *b" \t"]).all() or not (is_short.any() or len(extra)):
        return data
    codes = codes.copy()
    codes[extra] = ord("\n")  # blank lines are skipped
    return np.insert(codes, ends[is_short].repeat(-excess[is_short]), delimiter).tobytes()


def _parse_as_numbers(
    layout: FileLayout, data: bytes, markers: Collection[str] = _MARKER_SPELLINGS
) -> dict[int, Array]:
    columns = _read_arrow_columns(layout, data, frozenset(layout.numeric_features), markers)
    if all(columns[index].null_count for index in layout.numeric_features):
        if _find_blank_rows(columns).any():  # NA,NA is a row, but bare delimiters are not
            raise _IrregularChunk
    return columns


def _parse_as_strings(layout: FileLayout, data: bytes) -> dict[int, Array]:
    columns = _read_arrow_columns(layout, data, frozenset(), ())
    if (blank := _find_blank_rows(columns)).any():
        kept = arrow.from_numpy(~blank)
        columns = {index: column.filter(kept) for index, column in columns.items()}
    return columns


def _read_arrow_columns(
    layout: FileLayout, data: bytes, numeric_columns: frozenset[int], markers: Collection[str]
) -> dict[int, Array]:
    dialect = layout.dialect
    types = {
        str(index): pa.float64() if index in numeric_columns else pa.string()
        for index in range(len(layout.names))
    }
    quoted = has_quotes(data, dialect)
    table = pyarrow.csv.read_csv(
        pa.BufferReader(data),
        pyarrow.csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=types),
        pyarrow.csv.ParseOptions(
            delimiter=dialect.delimiter, quote_char=quoted and '"', newlines_in_values=quoted
        ),
        pyarrow.csv.ConvertOptions(
            column_types=types,
            null_values=[*markers, *dialect.missing],
            decimal_point=dialect.decimal or ".",
        ),
    )
    if not table.num_rows:
        raise _IrregularChunk
    return dict(enumerate(table.combine_chunks().to_batches()[0].columns))


def _has_line_breaks(columns: Mapping[int, Array]) -> bool:
    texts = (arrow.concatenate_strings(c) for c in columns.values() if c.type == pa.string())
    return any(b"\n" in text or b"\r" in text for text in texts)


def _find_blank_rows(columns: Mapping[int, Array]) -> np.ndarray:
    blank = np.ones(len(columns[0]), bool)
    for column in columns.values():
        if column.type == pa.string():
            blank &= arrow.to_numpy(pc.binary_length(pc.utf8_trim_whitespace(column))) == 0
        else:
            blank &= arrow.to_numpy(column.is_null())
        if not blank.any():
            break
    return blank


def _parse_row_by_row(layout: FileLayout, chunk: Chunk) -> list[Record]:
    text, width = chunk.decode(), len(layout.names)
    lines = io.StringIO(text, newline="").readlines()
    records = []
    for record in split_records(text, layout.dialect):
        check_quotes(chunk, record, lines, layout.dialect)
        if _is_non_data_line(layout, lines[record.line - 1], record.cells):
            continue
        if len(record.cells) != width:
            _check_length(layout, chunk, record)
            record.cells[:] = (record.cells + [""] * width)[:width]
        records.append(record)
    return records


def build_record_block(
    schema: Schema, layout: FileLayout, chunk: Chunk, records: Sequence[Record]
) -> Block:
    """Build a block from records that have one cell for each column, and locate its errors."""
    rows = [record.cells for record in records]
    cells = zip(*rows, strict=True) if rows else [()] * len(layout.names)
    try:
        return _build_block(schema, layout, dict(enumerate(map(arrow.from_strings, cells))))
    except RowError as error:
        line = records[error.row].line
        at_top = not chunk.offset and chunk.lines_before + line <= layout.dialect.skip_lines + 2
        at_top = at_top and bool(layout.dialect.numeric_mask)  # the header was inferred
        hint = " (for a title or a header, see `skip_rows=`, `header=` and `header_rows=`)"
        raise chunk.make_error(
            line, error.reason + hint * (at_top and "holds '" in error.reason)
        ) from None


def _is_non_data_line(layout: FileLayout, line: str, cells: list[str]) -> bool:
    return _is_comment(layout, line.strip(), cells) or _is_header(layout, cells)


def _is_comment(layout: FileLayout, line: str, cells: list[str]) -> bool:
    if not (layout.dialect.has_comments and line.startswith("#")):
        return False
    has_row_width = len(cells) == len(layout.names)
    if 0 in layout.numeric_features:
        return not (has_row_width and _SPREADSHEET_ERROR.match(cells[0].strip()))
    if COMMENT.match(line) or not has_row_width and line[1].isspace():
        return True
    # A row whose id is #A17 has numbers.
    if has_row_width and not layout.numeric_features:
        return False
    return all(classify_value(cells[i]) == "word" for i in layout.features if i < len(cells))


def _is_header(layout: FileLayout, cells: list[str]) -> bool:
    """Concatenated files repeat the header."""
    return (
        len(cells) > max(layout.features)
        and classify_cell(cells[layout.features[-1]]) == "word"
        and all(
            normalize_name(cells[i]) == normalize_name(layout.names[i]) for i in layout.features
        )
    )


def _check_length(layout: FileLayout, chunk: Chunk, record: Record) -> None:
    cells, width = record.cells, len(layout.names)
    if len(cells) < layout.min_cells or "".join(cells[width:]).strip():
        start = layout.dialect.delimiter.join(cells)[:40]
        quoting = ', `quoting="none"`' * has_quotes(chunk.data, layout.dialect)
        raise chunk.make_error(
            record.line,
            f"the row starting {start!r} has {format_count(len(cells), 'cell')}, but the table has "
            f"{width}; correct it, or see `delimiter=`{quoting}, `skip_rows=` and `skip_footer=`"
            + get_split_hint(chunk),
        )


def _build_block(schema: Schema, layout: FileLayout, columns: dict[int, Array]) -> Block:
    if layout.dialect.padded:
        columns |= {i: pc.utf8_trim_whitespace(columns[i]) for i in layout.passthrough_columns}
    labels = columns[min(layout.passthrough_columns, default=0)]
    if not layout.dialect.keep_totals and labels.type == pa.string():
        reject_total_labels(labels)
    _check_empty_columns(layout, columns)
    return build_block(schema, layout, columns)


def _check_empty_columns(layout: FileLayout, columns: Mapping[int, Array]) -> None:
    """A column that was empty in the preview must not lose later values without notice."""
    for index in layout.empty_columns:
        column = columns[index]
        values = pc.unique(column).to_pylist()[:1000]
        kinds = [classify_cell(value, layout.dialect.missing) for value in values]
        if kinds.count("number") > kinds.count("word"):
            value = values[kinds.index("number")]
        elif "word" in kinds and index not in layout.passthrough_columns:
            value = values[kinds.index("word")]
        else:
            continue
        raise RowError(
            arrow.find_first_true(pc.equal(column, arrow.make_string_scalar(value))),
            f"column {layout.names[index]!r} is empty at the top of the file, but here has "
            f"{value[:60]!r}; list it in `columns=` to cluster on it, or else in `ignore=`",
        )
