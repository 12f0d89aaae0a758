"""Matrix Market files. A coordinate matrix stays sparse. SciPy parses the whole file at once."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import numpy as np
lazy from scipy.io import mminfo, mmread

from softcanopy.core import limits
from softcanopy.core.arrays import Points, SparsePoints, is_sparse, to_csr
from softcanopy.core.blocks import Block
from softcanopy.core.schema import FileLayout, Schema
from softcanopy.errors import InputError
from softcanopy.tables.features import compute_block_row_count, pack_passthrough
from softcanopy.tables.formats.base import BlockParser, OpenFile
from softcanopy.tables.formats.npy import build_matrix_block
from softcanopy.tables.formats.text import read_head
from softcanopy.tables.inference.preview import FilePreview
from softcanopy.tables.streams import Readable, read_chunks
from softcanopy.tables.validation import check_sparse_values, locate_row_errors

_MAX_ROWS = 10**8
_READ_BYTES = 2**24


def can_read(file: OpenFile) -> bool:
    return "%matrixmarket" in file.first_text[:100].lower()


def read_preview(file: OpenFile) -> FilePreview:
    head = read_head(file)
    layout = replace(head.layout, splittable=False, transposed=file.options.transpose)
    with _report_syntax_errors(layout.path):
        row_count, width, _, storage, field, _ = mminfo(_open_lines(head.chunk.data))
    if layout.transposed:
        row_count, width = width, row_count
    if field == "complex" or row_count > _MAX_ROWS or width > limits.MAX_SPARSE_COLUMNS:
        raise InputError(
            f"{layout.path} holds a {field} matrix of {row_count:,} x {width:,}; the values must "
            f"be real, and the shape at most {_MAX_ROWS:,} x {limits.MAX_SPARSE_COLUMNS:,}"
        )
    if storage == "array":
        return replace(FilePreview.from_matrix(layout, width), empty=not row_count * width)
    return FilePreview(layout, vector_roles={}, empty=not row_count * width, sparse=True)


def read_blocks(
    schema: Schema, layout: FileLayout, stream: Readable, byte_range: range
) -> Iterator[BlockParser]:
    matrix = _read_matrix(layout, stream)
    matrix = matrix.T if layout.transposed else matrix
    matrix = to_csr(matrix, dtype=float) if schema.sparse else matrix
    if is_sparse(matrix) and not schema.sparse:
        raise InputError(f"{layout.path} is sparse, but an earlier file is dense; give one kind")
    row_count = matrix.shape[0]
    step = compute_block_row_count(
        2 * matrix.nnz // row_count if is_sparse(matrix) else matrix.shape[1]
    )
    for start in range(0, row_count, step):
        rows = matrix[start : start + step]
        if is_sparse(rows):
            yield partial(_build_sparse_block, schema, layout, rows, start)
        else:
            yield partial(build_matrix_block, schema, layout, rows.T, start)


def _read_matrix(layout: FileLayout, stream: Readable) -> Points:
    chunks = read_chunks(stream, layout.path, layout.dialect, _READ_BYTES)
    data = b"".join(chunk.data for chunk in chunks)
    with _report_syntax_errors(layout.path):
        if (entry_count := mminfo(_open_lines(data))[2]) > 2 * len(data):  # before the allocation
            raise ValueError(f"it is too short for {entry_count:,} entries")
        matrix: Points = mmread(_open_lines(data), spmatrix=False)
    return matrix


def _open_lines(data: bytes) -> io.BytesIO:
    return io.BytesIO(data if b"\n" in data[:1000] else data.replace(b"\r", b"\n"))


def _build_sparse_block(
    schema: Schema, layout: FileLayout, points: SparsePoints, rows_before: int
) -> Block:
    points.sum_duplicates()
    points.eliminate_zeros()
    with locate_row_errors(layout.path, rows_before):
        check_sparse_values(points.data, points.indices, points.indptr)
    arrays = points.data, points.indices.astype(np.int32), points.indptr.astype(np.int32)
    passthrough = pack_passthrough(schema, layout, [], points.shape[0])
    return Block(to_csr(arrays, points.shape), None, passthrough)


@contextmanager
def _report_syntax_errors(path: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, OverflowError) as error:
        raise InputError(
            f"{path} is not a valid Matrix Market file ({error}); correct it"
        ) from None
