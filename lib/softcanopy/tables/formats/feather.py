"""Arrow IPC files (Feather) and streams."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import pyarrow as pa

from softcanopy.core.schema import FileLayout, Schema
from softcanopy.tables.column_types import SAMPLE_ROWS
from softcanopy.tables.formats.base import BlockParser, OpenFile
from softcanopy.tables.formats.parquet import (
    build_arrow_preview,
    build_batch_block,
    choose_batch_size,
    report_corruption,
)
from softcanopy.tables.inference.preview import FilePreview

_FILE_SIGNATURE = b"ARROW1\0\0"
_STREAM_SIGNATURE = b"\xff\xff\xff\xff"


def can_read(file: OpenFile) -> bool:
    return file.stream.start.startswith((_FILE_SIGNATURE, _STREAM_SIGNATURE))


def read_preview(file: OpenFile) -> FilePreview:
    file.reject_compression()
    with file.source.open() as stream, report_corruption(file.layout):
        schema, batches = _open_batches(stream)
        first = next((batch for batch in batches if batch.num_rows), None)
    if first is None:
        return FilePreview(file.layout, empty=True)
    # A slice would keep the whole batch in memory for as long as the preview.
    sample = pa.concat_batches([first[:SAMPLE_ROWS]])
    return build_arrow_preview(file.layout, schema, sample.column)


def read_blocks(
    schema: Schema, layout: FileLayout, stream: Any, byte_range: range
) -> Iterator[BlockParser]:
    rows_before = 0
    with report_corruption(layout):
        for batch in _open_batches(stream)[1]:
            step = choose_batch_size(schema, batch.num_rows, batch.nbytes)
            for start in range(0, batch.num_rows, step):
                rows = batch.slice(start, step)
                yield partial(build_batch_block, schema, layout, rows, rows_before + start)
            rows_before += batch.num_rows


def _open_batches(stream: Any) -> tuple[Any, Iterator[Any]]:
    is_file = stream.read(len(_FILE_SIGNATURE)) == _FILE_SIGNATURE
    stream.seek(0)
    reader = pa.ipc.open_file(stream) if is_file else pa.ipc.open_stream(stream)
    batches = map(reader.get_batch, range(reader.num_record_batches)) if is_file else iter(reader)
    return reader.schema, batches
