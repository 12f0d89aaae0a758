"""NumPy's .npy files: a matrix with one point a row, or a vector of single values."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from softcanopy.core.blocks import Block
from softcanopy.core.schema import FileLayout, Schema
from softcanopy.errors import InputError
from softcanopy.tables import arrow
from softcanopy.tables.features import build_block, compute_block_row_count
from softcanopy.tables.formats.base import BlockParser, OpenFile
from softcanopy.tables.inference.preview import FilePreview
from softcanopy.tables.streams import PeekableStream
from softcanopy.tables.validation import locate_row_errors


def can_read(file: OpenFile) -> bool:
    return file.stream.start.startswith(b"\x93NUMPY")


def read_preview(file: OpenFile) -> FilePreview:
    layout = replace(file.layout, transposed=file.options.transpose)
    row_count, width, is_column_major, dtype = _read_header(file.stream, layout)
    if is_column_major:  # reading it needs seeks
        file.reject_compression()
    preview = FilePreview.from_matrix(layout, width, dtype.kind == "f" and dtype.itemsize <= 4)
    return replace(preview, empty=not row_count * width)


def read_blocks(
    schema: Schema, layout: FileLayout, stream: Any, byte_range: range
) -> Iterator[BlockParser]:
    row_count, width, is_column_major, dtype = _read_header(stream, layout)
    origin = stream.tell() if is_column_major else 0

    def read_values(count: int, start: int | None = None) -> np.ndarray:
        if start is not None:
            stream.seek(origin + start * dtype.itemsize)
        data = PeekableStream(stream).read(count * dtype.itemsize)
        if len(data) < count * dtype.itemsize:
            raise InputError(f"{layout.path} is truncated before row {row_count:,}; copy it again")
        return np.frombuffer(data, dtype)

    step = compute_block_row_count(width)
    for first in range(0, row_count, step):
        count = min(step, row_count - first)
        if is_column_major:
            columns = np.stack([read_values(count, i * row_count + first) for i in range(width)])
        else:
            columns = read_values(count * width).reshape(count, width).T
        yield partial(build_matrix_block, schema, layout, columns, first)


def build_matrix_block(
    schema: Schema,
    layout: FileLayout,
    columns: np.ndarray,
    rows_before: int,
    leading_columns: Sequence[arrow.Array] = (),
) -> Block:
    """Build a block from an array of shape (columns, rows), after any `leading_columns`."""
    dtype = np.dtype(float) if columns.itemsize > 8 else columns.dtype.newbyteorder("=")
    offset, features = len(leading_columns), None
    indices: Iterable[int] = range(offset, offset + len(columns))
    if not layout.encoded_columns and min(layout.features) >= offset:
        # An Arrow array for each of many feature columns would cost more than their few rows.
        with np.errstate(over="ignore"):  # `build_block` reports the value
            features = columns[np.subtract(layout.features, offset)].T.astype(schema.dtype, "F")
        others = (*layout.passthrough_columns, layout.weights)
        indices = [index for index in others if index is not None and index >= offset]
    arrays = dict(enumerate(leading_columns))
    for index in indices:
        arrays[index] = arrow.from_numpy(np.ascontiguousarray(columns[index - offset], dtype))
    with locate_row_errors(layout.path, rows_before):
        return build_block(schema, layout, arrays, features)


def _read_header(stream: Any, layout: FileLayout) -> tuple[int, int, bool, np.dtype[Any]]:
    """Return the row count, the column count, whether columns are contiguous, and the dtype."""
    npy = np.lib.format
    try:
        is_first_version = npy.read_magic(stream) == (1, 0)
        read = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
        shape, is_column_major, dtype = read(stream)
    except ValueError as error:
        raise InputError(f"{layout.path} is not a complete .npy file ({error})") from None
    if len(shape) not in (1, 2) or dtype.kind not in "biuf":
        raise InputError(
            f"{layout.path} holds an array of shape {shape} and type {dtype}; "
            "save real numbers, shaped (rows, columns)"
        )
    row_count, width = (*shape, 1)[:2]
    if layout.transposed:
        return width, row_count, not is_column_major, dtype
    return row_count, width, is_column_major, dtype
