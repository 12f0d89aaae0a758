"""SequenceFiles of Mahout vectors, as batches of points with their ids."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from softcanopy.core.arrays import Ints, Points
from softcanopy.core.blocks import BLOCK_BYTES
from softcanopy.mahout.fields import Fields, make_record_error
from softcanopy.mahout.sequence_file import Readable, SequenceFile
from softcanopy.mahout.vector_writable import decode_vectors, stack_mixed

_STRING_BYTES = 56  # what Python spends on each id besides its text
_KEY_READERS: dict[str, Callable[[Fields], list[str]]] = {
    "Text": Fields.read_texts,
    "IntWritable": lambda keys: _format_decimals(keys.read_integers(">i4")),
    "LongWritable": lambda keys: _format_decimals(keys.read_integers(">i8")),
    "NullWritable": lambda keys: _format_decimals(keys.records),
}


@dataclass(frozen=True)
class VectorBatch:
    """`points` is a float64 array, or a canonical CSR array if any of its vectors is sparse."""

    points: Points
    ids: list[str]  # the vector's name, or else its key


def read_vectors(stream: Readable, path: str) -> Iterator[VectorBatch]:
    """Read about BLOCK_BYTES at a time; no batch is empty. `path` is only for messages."""
    parts: list[Points] = []
    ids: list[str] = []
    size = 0
    for points, chunk_ids, chunk_size in _read_chunks(SequenceFile(stream, path)):
        parts.append(points)
        ids += chunk_ids
        size += chunk_size + _STRING_BYTES * len(chunk_ids)
        if size >= BLOCK_BYTES:
            yield VectorBatch(stack_mixed(parts), ids)
            parts, ids, size = [], [], 0
    if parts:
        yield VectorBatch(stack_mixed(parts), ids)


def _read_chunks(file: SequenceFile) -> Iterator[tuple[Points, list[str], int]]:
    """Yield points, their ids, and their size in the file."""
    file.require_values("VectorWritable", "give a file of vectors, such as seq2sparse writes")
    if file.key_class not in _KEY_READERS:
        reason = f"keys of class {file.key_class!r} are not supported"
        raise make_record_error(file.path, 0, reason, f"use one of {', '.join(_KEY_READERS)}")
    size = None
    for records in file:
        stored_bytes = records.count_unread_bytes()
        vectors = decode_vectors(records.values, size)
        records.values.require_end()
        size, ids = vectors.points.shape[1], vectors.names
        if ids is None or not all(ids):
            keys = _KEY_READERS[file.key_class](records.keys)
            records.keys.require_end()
            ids = [name or key for name, key in zip(ids, keys, strict=True)] if ids else keys
        yield vectors.points, ids, stored_bytes


def _format_decimals(numbers: Ints) -> list[str]:
    """Format integers. Calling `str` on each would take longer than reading a short vector."""
    if numbers.min() < 0:
        return [str(number) for number in numbers.tolist()]
    largest = int(numbers.max())
    cells = np.full((len(numbers), len(str(largest)) + 1), ord(" "), np.uint8)
    rest = numbers.astype(np.min_scalar_type(largest))
    for column in range(cells.shape[1] - 1, 0, -1):
        shown = (rest > 0) | (column == cells.shape[1] - 1)
        tens = rest // 10
        cells[:, column] += (rest - tens * 10 + (ord("0") - ord(" "))).astype(np.uint8) * shown
        rest = tens
    return cells.tobytes().decode().split()
