"""Sparse rows in svmlight's format: `label index:value index:value ... # comment`."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from softcanopy.core import limits
from softcanopy.core.arrays import Points, stack_rows, to_csr
from softcanopy.core.blocks import Block
from softcanopy.core.schema import ColumnRole, FileLayout, Schema
from softcanopy.tables import arrow
from softcanopy.tables.arrow import Array
from softcanopy.tables.features import pack_passthrough
from softcanopy.tables.formats.base import BlockParser, OpenFile
from softcanopy.tables.formats.text import read_head
from softcanopy.tables.inference.preview import FilePreview
from softcanopy.tables.streams import Chunk, Readable, count_lines, find_line_end, read_chunks
from softcanopy.tables.validation import RowError, check_sparse_values, make_entry_error

CHUNK_BYTES = 8 * 2**20  # an entry takes 6 to 20 bytes as text, and 12 in a block

_PIECE_BYTES = 2**20  # parsing takes many times the text's size in memory
_EXTENSION = re.compile(r"\.(svmlight|libsvm|svm)(\.gz|\.bz2|\.zst)?$", re.IGNORECASE)
_PAIR = r"[0-9]{1,18}:[+-]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[+-]?[0-9]+)?|inf|infinity|nan)"
_ROW = rf"(?i)\s*([^\s:]+)?(\s+qid:\d+)?(?P<pairs>((\s+|^){_PAIR})*+)\s*"
_DATE = r"\s*\d+[-/.]\d+[-/.]\d+\s"


def can_read(file: OpenFile) -> bool:
    if _EXTENSION.search(file.layout.path):
        return True
    if ":" not in (text := file.first_text):
        return False
    if len(file.stream.start) < file.layout.size:  # the text may end within a pair
        text = text.rpartition(" ")[0] or text
    lines = [line.partition("#")[0] for line in text.splitlines()[file.options.skip_rows :][:200]]
    lines = [line for line in lines if line.strip()]
    rows = [
        row for line in lines if not re.match(_DATE, line) and (row := re.fullmatch(_ROW, line))
    ]
    return 2 * len(rows) > len(lines) and any(row["pairs"] for row in rows)


def read_preview(file: OpenFile) -> FilePreview:
    head = read_head(file)
    roles: dict[str, str] = {"label": ColumnRole.LABEL}
    if re.search(rb"(?m)^[^#\n]*\sqid:", head.chunk.data):
        roles["qid"] = ColumnRole.ID
    return FilePreview(
        head.layout, vector_roles=roles, empty=not head.chunk.data.strip(), sparse=True
    )


def read_blocks(
    schema: Schema, layout: FileLayout, stream: Readable, byte_range: range
) -> Iterator[BlockParser]:
    for chunk in read_chunks(stream, layout.path, layout.dialect, CHUNK_BYTES, byte_range.start):
        yield partial(_parse_chunk, schema, layout, chunk)


def _parse_chunk(schema: Schema, layout: FileLayout, chunk: Chunk) -> Block:
    parts, start, lines_before = [], 0, chunk.lines_before
    while start < len(chunk.data):
        end = find_line_end(chunk.data, min(start + _PIECE_BYTES, len(chunk.data)) - 1)
        piece = replace(chunk, data=chunk.data[start:end], lines_before=lines_before)
        parts.append(_parse_piece(schema, piece))
        start, lines_before = end, lines_before + count_lines(piece.data)
    matrices, *texts = zip(*parts, strict=True)
    points, columns = stack_rows(list(matrices)), list(map(pa.concat_arrays, texts))
    return Block(points, None, pack_passthrough(schema, layout, columns, points.shape[0]))


def _parse_piece(schema: Schema, chunk: Chunk) -> tuple[Any, ...]:
    """Return the points, the labels and any query ids."""
    text = chunk.decode()
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    lines = pc.split_pattern(arrow.from_strings([text]), "\n").flatten()
    if "#" in text:
        lines = pc.replace_substring_regex(lines, "#.*", "")
    lines = pc.ascii_trim_whitespace(lines)
    row_lines = np.flatnonzero(arrow.to_numpy(pc.binary_length(lines)))
    lines, query_ids = lines.take(arrow.from_numpy(row_lines)), []
    if "qid" in schema.column_roles:
        query_ids = [pc.replace_substring_regex(lines, r"^(?:.*\sqid:(\S*))?.*", r"\1")]
    if "qid:" in text:
        lines = pc.replace_substring_regex(lines, r"\sqid:\S*", "")
    try:
        points, labels = _parse_rows(pc.ascii_split_whitespace(lines))
    except RowError as error:
        raise chunk.make_error(int(row_lines[error.row]) + 1, error.reason) from None
    return points, labels, *query_ids


def _parse_rows(rows: Array) -> tuple[Points, Array]:
    """Return the points and the labels of lists of tokens."""
    tokens, bounds = rows.flatten(), arrow.to_numpy(rows.offsets) if len(rows) else np.zeros(1, int)
    first_tokens = tokens.take(arrow.from_numpy(bounds[:-1]))
    unlabeled = pc.match_substring_regex(first_tokens, "^[0-9]+:")
    labeled = ~arrow.to_numpy(unlabeled)
    is_pair = np.ones(len(tokens), bool)
    is_pair[bounds[:-1][labeled]] = False
    pairs = tokens.filter(arrow.from_numpy(is_pair))
    row_starts = (bounds - np.append(0, np.cumsum(labeled))).astype(np.int32)

    indices, values = _split_pairs(pairs, row_starts)
    check_sparse_values(values, indices, row_starts)
    shape = len(rows), int(indices.max(initial=0)) + 1
    points = to_csr((values.copy(), indices.astype(np.int32), row_starts), shape=shape)
    if not points.has_canonical_format:
        points.sort_indices()
        _reject_duplicates(points.indices, row_starts)
        points.has_canonical_format = True
    points.eliminate_zeros()
    return points, pc.if_else(unlabeled, arrow.make_string_scalar(""), first_tokens)


def _split_pairs(pairs: Array, row_starts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    halves = pc.split_pattern(pairs, ":")
    try:
        if (arrow.to_numpy(pc.list_value_length(halves)) != 2).any():
            raise pa.ArrowInvalid
        halves, evens = halves.flatten(), np.arange(0, 2 * len(pairs), 2, dtype=np.int32)
        indices = arrow.to_numpy(halves.take(arrow.from_numpy(evens)).cast(pa.uint64()))
        values = arrow.to_numpy(halves.take(arrow.from_numpy(evens + 1)).cast(pa.float64()))
    except pa.ArrowInvalid:
        entry = arrow.find_first_true(pc.invert(pc.match_substring_regex(pairs, f"(?i)^{_PAIR}$")))
        reason = f"{pairs[entry].as_py()[:60]!r} is not index:value, such as 7:0.5; correct it"
        raise make_entry_error(row_starts, entry, f"{reason}, or change `format=`") from None
    if indices.max(initial=0) >= limits.MAX_SPARSE_COLUMNS:
        entry = int(np.argmax(indices >= limits.MAX_SPARSE_COLUMNS))
        reason = f"index {indices[entry]} is past the limit of {limits.MAX_SPARSE_COLUMNS - 1:,}"
        raise make_entry_error(row_starts, entry, f"{reason}; renumber the columns")
    return indices, values


def _reject_duplicates(indices: np.ndarray, row_starts: np.ndarray) -> None:
    duplicates = np.setdiff1d(np.flatnonzero(np.diff(indices) == 0) + 1, row_starts)
    if len(duplicates):
        reason = f"index {indices[duplicates[0]]} appears twice; keep one value for it"
        raise make_entry_error(row_starts, int(duplicates[0]), reason)
