"""Parquet files, split by row group. Passthrough columns keep their types."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import accumulate
from typing import Any

import pyarrow as pa
lazy import pyarrow.parquet as pq

from softcanopy.core.blocks import BLOCK_BYTES, Block
from softcanopy.core.schema import ColumnRole, FileLayout, Schema
from softcanopy.errors import InputError
from softcanopy.tables.arrow import Array
from softcanopy.tables.column_types import SAMPLE_ROWS, infer_typed_column, normalize_type
from softcanopy.tables.features import build_block, compute_block_row_count
from softcanopy.tables.formats.base import BlockParser, OpenFile
from softcanopy.tables.inference.preview import FilePreview, make_column_names
from softcanopy.tables.validation import check_width, locate_row_errors

_BUFFER_BYTES = 2**24  # for all columns
_MAX_BLOCK_BYTES = 4 * BLOCK_BYTES


def can_read(file: OpenFile) -> bool:
    return file.stream.start.startswith(b"PAR1\x15")


def read_preview(file: OpenFile) -> FilePreview:
    file.reject_compression()
    with file.source.open() as stream, report_corruption(file.layout):
        reader = _open_file(stream)

    def read_values(name: str) -> Array:
        with file.source.open() as stream, report_corruption(file.layout):
            reopened = _open_file(stream, metadata=reader.metadata)
            return next(reopened.iter_batches(SAMPLE_ROWS, columns=[name], use_threads=False))[0]

    layout = replace(file.layout, split_offsets=_find_group_offsets(reader.metadata))
    preview = build_arrow_preview(layout, reader.schema_arrow, read_values)
    return replace(preview, empty=not reader.metadata.num_rows)


def build_arrow_preview(
    layout: FileLayout, schema: Any, read_values: Callable[[str], Array]
) -> FilePreview:
    """Describe a file by its Arrow schema. `read_values` returns the start of a named column."""
    check_width(layout.path, len(schema))
    names = make_column_names(schema.names, len(schema))
    index_names = (schema.pandas_metadata or {}).get("index_columns", ())
    columns = []
    for name, field in zip(names, schema, strict=True):
        column = infer_typed_column(name, field, partial(read_values, field.name))
        is_index = field.name in index_names
        columns.append(replace(column, content=ColumnRole.INDEX) if is_index else column)
    return FilePreview(replace(layout, names=names), names, len(names), tuple(columns))


def read_blocks(
    schema: Schema, layout: FileLayout, stream: Any, byte_range: range
) -> Iterator[BlockParser]:
    with report_corruption(layout):
        reader = _open_file(stream, len(layout.names))
        offsets = _find_group_offsets(reader.metadata)
        groups = [index for index, offset in enumerate(offsets) if offset in byte_range]
        rows_before = sum(reader.metadata.row_group(i).num_rows for i in range(groups[0]))
        first = reader.metadata.row_group(groups[0])
        row_count = choose_batch_size(schema, first.num_rows, first.total_byte_size)
        for batch in reader.iter_batches(row_count, groups, use_threads=False):
            yield partial(build_batch_block, schema, layout, batch, rows_before)
            rows_before += batch.num_rows


def choose_batch_size(schema: Schema, row_count: int, byte_count: int) -> int:
    """Return a block's row count, given the size of some rows. Long text makes it smaller."""
    max_rows = _MAX_BLOCK_BYTES * row_count // max(byte_count, 1)
    return min(compute_block_row_count(len(schema.features)), max(max_rows, 100))


def build_batch_block(schema: Schema, layout: FileLayout, batch: Any, rows_before: int) -> Block:
    """Build a block from an Arrow record batch."""
    with locate_row_errors(layout.path, rows_before):
        return build_block(schema, layout, dict(enumerate(map(normalize_type, batch.columns))))


def _find_group_offsets(metadata: Any) -> tuple[int, ...]:
    """Return a nondecreasing byte offset within each row group. An empty group has no page."""
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    return tuple(accumulate((group.column(0).data_page_offset for group in groups), max))


def _open_file(file: Any, column_count: int = 2**8, metadata: Any = None) -> Any:
    # On remote storage, each refill of a column's buffer is a request.
    buffer_size = max(2**16, _BUFFER_BYTES // column_count)
    # INT96 timestamps, which Spark writes, overflow as nanoseconds outside the years 1677 to 2262.
    return pq.ParquetFile(
        file,
        metadata=metadata,
        buffer_size=buffer_size,
        pre_buffer=False,
        coerce_int96_timestamp_unit="us",
    )


@contextmanager
def report_corruption(layout: FileLayout) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError) as error:
        if getattr(error, "errno", None) or isinstance(error, MemoryError):
            raise
        kind = layout.format.title()
        raise InputError(
            f"{layout.path} is not a complete {kind} file ({error}); copy it again"
        ) from None
