"""Convert a file's raw bytes to chunks of complete UTF-8 lines. Lines end in LF, CR or CRLF."""

import bz2
import codecs
import gzip
import re
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, Protocol
lazy from compression import zstd

import numpy as np

from softcanopy.core import limits
from softcanopy.core.schema import Dialect
from softcanopy.errors import InputError, LineError

_LINE = re.compile(rb"[^\r\n]*+(?:\r\n?|\n|\Z)")


class Readable(Protocol):
    def read(self, size: int, /) -> bytes: ...


class PeekableStream:
    """A stream whose first `peek_bytes` bytes are in `start`, and whose reads are never short."""

    def __init__(self, stream: Readable, peek_bytes: int = 0) -> None:
        self._stream, self._unread, self.position = stream, b"", 0
        self.start = self._unread = self.read(peek_bytes)
        self.position = 0

    def read(self, size: int, /) -> bytes:
        data, self._unread = self._unread[:size], self._unread[size:]
        pieces, remaining = [data] if data else [], size - len(data)
        while remaining and (piece := self._stream.read(remaining)):
            pieces.append(piece)
            remaining -= len(piece)
        self.position += size - remaining
        return b"".join(pieces)


@dataclass(frozen=True)
class Chunk:
    """Complete lines of a file, and their position in it."""

    data: bytes
    path: str
    lines_before: int = 0  # in the split
    offset: int = 0  # of the split

    def make_error(self, line: int, reason: str) -> LineError:
        """`line` counts from 1 within the chunk."""
        return LineError(self.path, self.lines_before + line, reason, self.offset)

    def split_at(self, position: int) -> tuple[Chunk, Chunk]:
        front = self.data[:position]
        lines_before = self.lines_before + count_lines(front)
        return (
            replace(self, data=front),
            replace(self, data=self.data[position:], lines_before=lines_before),
        )

    def decode(self) -> str:
        try:
            return self.data.decode()
        except UnicodeDecodeError as error:
            line = count_lines(self.data[: error.start]) + 1
            raise self.make_error(line, _describe_decoding_error(error, "UTF-8")) from None


def detect_compression(start: bytes) -> str | None:
    if start.startswith(b"\x1f\x8b"):
        return "gzip"
    if re.match(rb"\(\xb5/\xfd|[P-_]\*M\x18", start):  # pzstd starts with a skippable frame
        return "zstd"
    return "bzip2" if re.match(rb"BZh[1-9](1AY&SY|\x17rE8P)", start) else None


@contextmanager
def open_decompressed(stream: Any, compression: str | None, path: str) -> Iterator[Any]:
    """Yield the decompressed stream, and report corrupt data in it as an `InputError`."""
    if compression is None:
        yield stream
        return
    module: Any = {"gzip": gzip, "bzip2": bz2}.get(compression) or zstd
    try:
        yield module.open(PeekableStream(stream))
    except (EOFError, OSError, zlib.error, zstd.ZstdError) as error:
        if getattr(error, "errno", None):
            raise
        raise InputError(f"{path} is corrupt or truncated ({error}); copy it again") from None


def count_lines(data: bytes) -> int:
    """Return the number of line ends."""
    if len(data) < 2**14:
        return data.count(b"\n") + data.count(b"\r") - data.count(b"\r\n")
    codes = np.frombuffer(data, np.uint8)
    ends = codes == ord("\n")
    if b"\r" in data:
        returns = codes == ord("\r")
        returns[:-1] &= ~ends[1:]
        ends |= returns
    return int(np.count_nonzero(ends))


def find_line_start(data: bytes, position: int) -> int:
    """Return the start of the line that contains `position`."""
    after_feed = data.rfind(b"\n", 0, position) + 1
    return max(after_feed, data.rfind(b"\r", after_feed, position) + 1)


def find_line_end(data: bytes, position: int) -> int:
    """Return the start of the line after the one that contains `position`."""
    match = _LINE.match(data, position)
    return match.end() if match else len(data)


def skip_lines(data: bytes, line_count: int) -> int:
    """Return the position after the first `line_count` lines, or the end of `data`."""
    position = 0
    while line_count > 0 and position < len(data):
        position, line_count = find_line_end(data, position), line_count - 1
    return position


def read_chunks(
    stream: Readable, path: str, dialect: Dialect, size: int, offset: int = 0
) -> Iterator[Chunk]:
    """Read chunks of about `size` bytes, without the dialect's skipped lines and footer."""
    chunks = _align_to_lines(read_utf8(stream, path, dialect.encoding, size), path, offset)
    if offset == 0 and dialect.skip_lines:
        chunks = _skip_header(chunks, dialect.skip_lines)
    return _skip_footer(chunks, dialect.footer_lines) if dialect.footer_lines else chunks


def read_utf8(stream: Readable, path: str, encoding: str | None, size: int) -> Iterator[bytes]:
    """Read the content as UTF-8 without a byte-order mark, in pieces that may end anywhere."""
    stream, line_count, is_last, prefix = PeekableStream(stream), 0, False, codecs.BOM_UTF8
    decoder = codecs.getincrementaldecoder(encoding or "utf-8")()
    while not is_last:
        piece = stream.read(size)
        is_last = len(piece) < size
        if encoding:
            try:
                piece = decoder.decode(piece, is_last).encode()
            except UnicodeDecodeError as error:
                before = error.object[: error.start].decode(encoding, "replace")
                line = line_count + count_lines(before.encode()) + 1
                raise LineError(path, line, _describe_decoding_error(error, encoding)) from None
            except UnicodeError as error:
                raise LineError(path, line_count + 1, f"{error}; change `encoding=`") from None
            line_count += count_lines(piece)
        piece, prefix = piece.removeprefix(prefix), b""
        yield piece + b"\n" if is_last and piece and not piece.endswith(b"\n") else piece


def _describe_decoding_error(error: UnicodeDecodeError, encoding: str) -> str:
    return (
        f"byte 0x{error.object[error.start]:02X} is not {encoding} text; name the file's "
        'encoding, such as `encoding="cp1252"` or `encoding="utf-16"`, or save it as UTF-8'
    )


def _align_to_lines(pieces: Iterable[bytes], path: str, offset: int) -> Iterator[Chunk]:
    line_count, partial_line, partial_length = 0, list[bytes](), 0
    for piece in pieces:
        # A CR at the very end may be the first half of a CRLF.
        end = find_line_start(piece, len(piece) - piece.endswith(b"\r"))
        if partial_length + find_line_end(piece, 0) > limits.MAX_LINE_BYTES:
            reason = f"the line is longer than the limit of {limits.MAX_LINE_BYTES:,} bytes"
            raise LineError(path, line_count + 1, f"{reason}; put one row on each line", offset)
        if end:
            data = b"".join([*partial_line, memoryview(piece)[:end]])
            yield Chunk(data, path, line_count, offset)
            line_count, partial_line, partial_length = line_count + count_lines(data), [], 0
        partial_line.append(piece[end:])
        partial_length += len(piece) - end
    if partial_length:
        yield Chunk(b"".join(partial_line), path, line_count, offset)


def _skip_header(chunks: Iterator[Chunk], line_count: int) -> Iterator[Chunk]:
    for chunk in chunks:
        position = skip_lines(chunk.data, line_count - chunk.lines_before)
        if position < len(chunk.data):
            yield chunk.split_at(position)[1] if position else chunk


def _skip_footer(chunks: Iterator[Chunk], line_count: int) -> Iterator[Chunk]:
    """Blank lines at the very end do not count."""
    pending = None
    for chunk in chunks:
        if pending is not None:
            chunk = replace(pending, data=pending.data + chunk.data)
        kept = chunk.data.rstrip().splitlines(keepends=True)[:-line_count]
        ready, pending = chunk.split_at(sum(map(len, kept)))
        if ready.data:
            yield ready
