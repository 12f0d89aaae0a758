"""Divide a file into splits, and read one split as blocks."""

from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from typing import BinaryIO

import numpy as np

from softcanopy.core import limits
from softcanopy.core.arrays import to_dense
from softcanopy.core.schema import FileLayout, Schema
from softcanopy.errors import InputError
from softcanopy.tables.arrow import from_strings
from softcanopy.tables.features import compute_block_row_count
from softcanopy.tables.formats.base import BlockParser
from softcanopy.tables.formats.npy import build_matrix_block
from softcanopy.tables.formats.registry import FORMATS
from softcanopy.tables.sources import Source
from softcanopy.tables.streams import PeekableStream, find_line_end, open_decompressed

_SEARCH_BYTES = 2**16


def read_blocks(
    schema: Schema, layout: FileLayout, stream: BinaryIO, start: int = 0, end: int | None = None
) -> Iterator[BlockParser]:
    """Yield for each block, in order, a function that parses it and may run on any thread.

    If `layout.splittable`, `stream` contains complete lines from byte `start` on. Otherwise it is
    the whole file, and `start` and `end` select among `layout.split_offsets`.
    """
    if layout.stored_schema:
        yield from _read_transposed(schema, layout, layout.stored_schema, stream)
        return
    byte_range = range(start, layout.size if end is None else end)
    with open_decompressed(stream, layout.compression, layout.path) as content:
        yield from FORMATS[layout.format].read_blocks(schema, layout, content, byte_range)


def read_split(
    schema: Schema, layout: FileLayout, source: Source, start: int, end: int
) -> Iterator[BlockParser]:
    """Open `source`, and read one of the ranges that `find_split_ranges` returned."""
    with source.open() as file:
        if file.seek(0, 2) != layout.size:
            raise _make_changed_error(layout.path)
        file.seek(start if layout.splittable else 0)
        stream = _LimitedStream(file, layout.path, end - start) if layout.splittable else file
        yield from read_blocks(schema, layout, stream, start, end)  # type: ignore[arg-type]


def read_file(schema: Schema, layout: FileLayout, source: Source) -> Iterator[BlockParser]:
    return read_split(schema, layout, source, 0, layout.size)


def _read_transposed(
    schema: Schema, layout: FileLayout, stored: Schema, stream: BinaryIO
) -> Iterator[BlockParser]:
    parsers = read_blocks(stored, stored.files[0], stream)
    columns = np.concatenate([to_dense(parse().points) for parse in parsers])
    step = compute_block_row_count(len(columns))
    for start in range(0, columns.shape[1], step):
        rows = slice(start, start + step)
        names = [from_strings(stored.features[rows])] * stored.named
        yield partial(build_matrix_block, schema, layout, columns[:, rows], start, names)


def find_split_ranges(
    layout: FileLayout, source: Source, split_bytes: int
) -> list[tuple[int, int]]:
    """Return byte ranges of complete lines or row groups. The first contains any header."""
    starts = [0]
    for offset in layout.split_offsets:
        if offset - starts[-1] >= split_bytes and offset > layout.split_offsets[0]:
            starts.append(offset)
    if layout.splittable and layout.size > split_bytes:
        with source.open() as file:
            body = 0
            for _ in range(layout.dialect.skip_lines):
                body = _find_next_line(file, body)
            while (
                start := _find_next_line(file, max(starts[-1] + split_bytes - 1, body))
            ) < layout.size:
                starts.append(start)
    return list(pairwise([*starts, layout.size]))


def _find_next_line(file: BinaryIO, position: int) -> int:
    """Return the start of the line after `position`. The parser reports an overlong line."""
    for size in (_SEARCH_BYTES, limits.MAX_LINE_BYTES + 2):
        file.seek(position)
        if (end := find_line_end(PeekableStream(file).read(size), 0)) < size:
            break
    return position + max(end, 1)


class _LimitedStream:
    """The next `length` bytes of a file."""

    def __init__(self, file: BinaryIO, path: str, length: int) -> None:
        self._stream, self._path, self._remaining = PeekableStream(file), path, length

    def read(self, size: int) -> bytes:
        size = min(size, self._remaining)
        data = self._stream.read(size)
        if len(data) < size:
            raise _make_changed_error(self._path)
        self._remaining -= size
        return data


def _make_changed_error(path: str) -> InputError:
    return InputError(f"{path} changed during the run; run again once it is complete")
