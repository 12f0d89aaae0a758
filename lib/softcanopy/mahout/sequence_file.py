"""Hadoop's SequenceFile container (version 6), read a chunk of records at a time."""

import bz2
import struct
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from softcanopy.core.arrays import Ints
from softcanopy.errors import InputError
from softcanopy.mahout.fields import CORRUPT_HINT, Fields, extract_bytes, make_record_error

MAGIC = b"SEQ"
CHUNK_BYTES = 2**19  # small enough for the passes over a chunk to stay in the cache
MAX_RECORD_BYTES = 64 * 2**20  # also bounds a compressed block, which Hadoop closes at 1 MB
MAX_BLOCK_RECORDS = 2**21

_SYNC_ESCAPE = b"\xff" * 4
_PADDING = bytes(256)  # lets short strings be copied at one width, up to the last record
_TRUNCATED = "the file is truncated or damaged; copy it or write it again"
_DECOMPRESSORS: dict[str, Callable[[], Any]] = {
    "DefaultCodec": zlib.decompressobj,
    "DeflateCodec": zlib.decompressobj,
    "GzipCodec": lambda: zlib.decompressobj(zlib.MAX_WBITS | 16),
    "BZip2Codec": bz2.BZ2Decompressor,
}


class Readable(Protocol):
    def read(self, size: int, /) -> bytes: ...


@dataclass(frozen=True)
class Records:
    keys: Fields
    values: Fields

    def count_unread_bytes(self) -> int:
        return sum(int((part.ends - part.offsets).sum()) for part in (self.keys, self.values))


@dataclass(frozen=True)
class _Column:
    """The keys, or the values, of consecutive records, concatenated."""

    data: bytes
    lengths: Ints


class SequenceFile:
    """Reads the header at once, and the records on iteration. Class names lose their package."""

    def __init__(self, stream: Readable, path: str) -> None:
        self.path = path
        self._stream = stream
        self._offset = 0
        self._records_read = 0
        magic = self._read_up_to(4)
        if magic[:3] != MAGIC or len(magic) < 4:
            raise InputError(
                f"{path}, byte 0: not a Hadoop SequenceFile; give the part files that Mahout wrote"
            )
        if magic[3] != 6:
            fix = "write it again with any Hadoop since 0.10"
            raise self._make_error(f"SequenceFile version {magic[3]} is not supported", fix)
        self.key_class, self.value_class = self._read_class_name(), self._read_class_name()
        compressed, self._in_blocks = self._read_exactly(2)
        self._codec = self._read_class_name() if compressed or self._in_blocks else None
        if self._codec is not None and self._codec not in _DECOMPRESSORS:
            fix = f"write it uncompressed, or with one of {', '.join(_DECOMPRESSORS)}"
            raise self._make_error(f"compression by {self._codec!r} is not supported", fix)
        for _ in range(2 * int.from_bytes(self._read_exactly(4))):  # metadata
            self._read_sized_bytes()
        self._sync = _SYNC_ESCAPE + self._read_exactly(16)

    def require_values(self, value_class: str, fix: str) -> None:
        if self.value_class != value_class:
            reason = f"the records hold {self.value_class!r}, not {value_class}"
            raise make_record_error(self.path, 0, reason, fix)

    def __iter__(self) -> Iterator[Records]:
        if self._codec is None:
            return self._read_framed_records()
        return self._iter_batches(
            self._read_blocks() if self._in_blocks else self._read_compressed_records()
        )

    def _read_framed_records(self) -> Iterator[Records]:
        """Each record is its length, its key's length, the key and the value."""
        remainder, record_count = b"", 0
        while chunk := self._read_up_to(max(CHUNK_BYTES, len(remainder))):
            # Sync markers only serve readers that start in the middle.
            data = b"".join([*(remainder + chunk).split(self._sync), _PADDING])
            size = len(data) - len(_PADDING)
            bounds = _find_record_bounds(data, size)
            remainder = data[bounds[-1] : size]
            starts, ends = bounds[:-1] + 8, bounds[1:]
            records = np.arange(record_count, record_count + len(starts))
            record_count += len(starts)
            if (
                len(remainder) >= len(self._sync)
                and int.from_bytes(remainder[:4]) > MAX_RECORD_BYTES
            ):
                reason = f"the record claims to be over {MAX_RECORD_BYTES >> 20} MB long"
                raise make_record_error(self.path, record_count, reason)
            if len(starts):
                values = Fields(self.path, data, starts, ends, records)
                values.skip_bytes(extract_bytes(data, starts - 4, 4).view(">u4").astype(np.int64))
                yield Records(Fields(self.path, data, starts, values.offsets, records), values)
        if remainder:
            raise make_record_error(
                self.path, record_count, "the file ends inside the record", _TRUNCATED
            )

    def _read_compressed_records(self) -> Iterator[tuple[_Column, _Column]]:
        for batch in self._read_framed_records():
            data, keys, values, size = batch.keys.data, [], [], 0
            spans = np.column_stack(
                [batch.keys.offsets, batch.values.offsets, batch.values.ends]
            ).tolist()
            for record, (start, middle, end) in enumerate(spans, int(batch.keys.records[0])):
                keys.append(data[start:middle])
                values.append(self._decompress_bytes(data[middle:end], MAX_RECORD_BYTES, record))
                size += len(values[-1])
                if size >= CHUNK_BYTES:
                    yield _build_column(keys), _build_column(values)
                    keys, values, size = [], [], 0
            if keys:
                yield _build_column(keys), _build_column(values)

    def _read_blocks(self) -> Iterator[tuple[_Column, _Column]]:
        record_count = 0
        while marker := self._read_up_to(len(self._sync)):
            if marker != self._sync:
                raise self._make_error("a block does not start with the sync marker", _TRUNCATED)
            count = self._read_length(MAX_BLOCK_RECORDS)
            yield (
                self._read_block_column(count, record_count),
                self._read_block_column(count, record_count),
            )
            record_count += count

    def _read_block_column(self, count: int, record: int) -> _Column:
        lengths = _decode_block_lengths(
            self._decompress_bytes(self._read_sized_bytes(), 5 * count, record)
        )
        size = int(lengths.sum())
        if len(lengths) == count and lengths.min(initial=0) >= 0:
            data = self._decompress_bytes(
                self._read_sized_bytes(), min(size, MAX_RECORD_BYTES), record
            )
            if len(data) == size:
                return _Column(data, lengths)
        raise make_record_error(self.path, record, "the block's lengths do not match its content")

    def _iter_batches(self, pieces: Iterator[tuple[_Column, _Column]]) -> Iterator[Records]:
        """Concatenate small compressed pieces, and split large ones, to about CHUNK_BYTES."""
        keys, values, size = [], [], 0
        for key, value in pieces:
            if len(key.lengths):
                keys.append(key)
                values.append(value)
                size += len(key.data) + len(value.data) + 8 * len(key.lengths)
            if size >= CHUNK_BYTES:
                yield from self._split_batch(keys, values, size // CHUNK_BYTES)
                keys, values, size = [], [], 0
        if keys:
            yield from self._split_batch(keys, values, 1)

    def _split_batch(
        self, keys: list[_Column], values: list[_Column], parts: int
    ) -> Iterator[Records]:
        fields = self._concatenate_columns(keys), self._concatenate_columns(values)
        count = len(fields[0])
        self._records_read += count
        for part in np.array_split(np.arange(count), min(parts, count)):
            yield Records(fields[0].select_records(part), fields[1].select_records(part))

    def _concatenate_columns(self, columns: list[_Column]) -> Fields:
        data = b"".join([*(column.data for column in columns), _PADDING])
        lengths = np.concatenate([column.lengths for column in columns])
        ends = lengths.cumsum()
        records = self._records_read + np.arange(len(ends))
        return Fields(self.path, data, ends - lengths, ends, records)

    def _decompress_bytes(self, compressed: bytes, limit: int, record: int) -> bytes:
        decompressor = _DECOMPRESSORS[str(self._codec)]()
        try:
            data: bytes = decompressor.decompress(compressed, limit + 1)
        except zlib.error, OSError:
            data = b""
        if len(data) > limit:
            raise make_record_error(self.path, record, f"the data unpack to over {limit:,} bytes")
        if not decompressor.eof:
            raise make_record_error(self.path, record, "the compressed data cannot be unpacked")
        return data

    def _read_class_name(self) -> str:
        return (
            self._read_exactly(self._read_length(1000)).decode(errors="replace").rpartition(".")[2]
        )

    def _read_sized_bytes(self) -> bytes:
        return self._read_exactly(self._read_length(MAX_RECORD_BYTES))

    def _read_length(self, limit: int) -> int:
        first_byte = self._read_exactly(1)
        value = _decode_vint(first_byte + self._read_exactly(_get_vint_width(first_byte[0]) - 1))
        if not 0 <= value <= limit:
            raise self._make_error(f"a length is not between 0 and {limit:,}", CORRUPT_HINT)
        return value

    def _read_exactly(self, size: int) -> bytes:
        data = self._read_up_to(size)
        if len(data) < size:
            raise self._make_error("the file ends too early", _TRUNCATED)
        return data

    def _read_up_to(self, size: int) -> bytes:
        """Pipes return less than is asked for, and files allocate all that is asked for."""
        pieces = []
        while size and (piece := self._stream.read(min(size, CHUNK_BYTES))):
            pieces.append(piece)
            size -= len(piece)
            self._offset += len(piece)
        return b"".join(pieces)

    def _make_error(self, reason: str, fix: str) -> InputError:
        return InputError(f"{self.path}, byte {self._offset}: {reason}; {fix}")


def _build_column(items: list[bytes]) -> _Column:
    return _Column(b"".join(items), np.fromiter(map(len, items), np.int64))


def _get_vint_width(first_byte: int) -> int:
    """Hadoop's integer is one byte below 128; 0x8F to 0x8C announce one to four more."""
    return 0x91 - first_byte if 0x8C <= first_byte <= 0x8F else 1


def _decode_vint(raw: bytes) -> int:
    """Any other first byte means a number that is no valid length, and comes out negative."""
    return int.from_bytes(raw[1:]) if len(raw) > 1 else int.from_bytes(raw, signed=True)


def _decode_block_lengths(data: bytes) -> Ints:
    if data.isascii():
        return np.frombuffer(data, np.uint8).astype(np.int64)
    first = data[: _get_vint_width(data[0])]
    if data == first * (len(data) // len(first)):
        return np.full(len(data) // len(first), _decode_vint(first))
    lengths, offset = [], 0
    while offset < len(data):
        start, offset = offset, offset + _get_vint_width(data[offset])
        lengths.append(_decode_vint(data[start:offset]))
    return np.array(lengths, np.int64)


def _find_record_bounds(data: bytes, size: int) -> Ints:
    """Return the start of each complete record in `data[:size]`, and the end of the last."""
    known = _find_short_record_starts(data, size)
    offset, bounds = int(known[-1]), []
    read_length = struct.Struct(">I").unpack_from
    while (offset := offset + 8 + read_length(data, offset)[0]) <= size:
        bounds.append(offset)
    return np.concatenate([known, np.array(bounds, np.int64)])


def _find_short_record_starts(data: bytes, size: int) -> Ints:
    """Return the starts of the leading records under 256 bytes, without a Python loop.

    Their two lengths look like 0 0 0 n 0 0 0 k. Data can look like that too, so a match counts
    only if an unbroken chain of lengths leads to it from byte 0.
    """
    only_first = np.zeros(1, np.int64)
    if data[:3] != bytes(3):
        return only_first
    octets = np.frombuffer(data, np.uint8, size)
    is_length = ((octets[:-3] | octets[1:-2] | octets[2:-1]) == 0) & (octets[3:] != 0)
    starts = np.flatnonzero(is_length[:-4] & is_length[4:])
    if not len(starts) or starts[0]:
        return only_first
    for _ in range(4):
        ends = starts + 8 + octets[3:].take(starts)
        linked = ends[:-1] == starts[1:]
        if linked.all():
            return starts
        chain = starts[: linked.argmin() + 1]
        reached = np.zeros(len(data) + 8, bool)
        reached[0] = reached[ends] = True
        starts = starts[reached[starts]]
    return chain
