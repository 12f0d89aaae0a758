"""Java's binary fields, read from many records at once."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from softcanopy.core.arrays import Bools, Ints
from softcanopy.errors import InputError

CORRUPT_HINT = "the file is damaged; copy it or write it again"
VARINT_BYTES = 5


def make_record_error(path: str, record: int, reason: str, fix: str = CORRUPT_HINT) -> InputError:
    """`record` counts from 0, and the message from 1."""
    return InputError(f"{path}, record {record + 1}: {reason}; {fix}")


@dataclass
class Fields:
    """A cursor in each of several records. Every read takes one field from each, and advances."""

    path: str
    data: bytes
    offsets: Ints
    ends: Ints
    records: Ints  # each record's index in the file

    def __len__(self) -> int:
        return len(self.offsets)

    @property
    def octets(self) -> NDArray[np.uint8]:
        return np.frombuffer(self.data, np.uint8)

    def select_records(self, selection: Bools | Ints) -> Fields:
        """Return a subset of the records, with independent cursors."""
        return replace(
            self,
            offsets=self.offsets[selection],
            ends=self.ends[selection],
            records=self.records[selection],
        )

    def require_all(
        self, valid: Bools, reason: str | Callable[[int], str], fix: str = CORRUPT_HINT
    ) -> None:
        """Reject the first record that is not `valid`; a callable `reason` receives its index."""
        if not valid.all():
            first = int(valid.argmin())
            text = reason if isinstance(reason, str) else reason(first)
            raise make_record_error(self.path, int(self.records[first]), text, fix)

    def require_bytes(self, lengths: Ints | int) -> None:
        self.require_all(
            self.offsets + lengths <= self.ends, "a field runs past the end of the record"
        )

    def require_end(self) -> None:
        self.require_all(self.offsets == self.ends, "the record is longer than its content")

    def skip_bytes(self, lengths: Ints | int) -> Ints:
        """Move past a field, and return where it starts."""
        self.require_bytes(lengths)
        starts, self.offsets = self.offsets, self.offsets + lengths
        return starts

    def read_numbers(self, dtype: str, count: int = 1) -> NDArray[Any]:
        """Read `count` numbers from each record into one flat array."""
        width = np.dtype(dtype).itemsize * count
        return extract_bytes(self.data, self.skip_bytes(width), width).view(dtype)

    def read_integers(self, dtype: str) -> Ints:
        return self.read_numbers(dtype).astype(np.int64)

    def read_varints(self) -> Ints:
        """Read Mahout's unsigned integer: 7 bits a byte, low bits first."""
        octets = self.octets
        byte = octets.take(self.offsets, mode="clip")
        values, lengths = (byte & 0x7F).astype(np.int64), np.ones(len(self), np.int8)
        more = byte > 0x7F
        for index in range(1, VARINT_BYTES):
            if not more.any():
                break
            byte = octets[index:].take(self.offsets, mode="clip") * more
            values |= (byte & 0x7F).astype(np.int64) << 7 * index
            lengths += more
            more = byte > 0x7F
        self.require_all(~more, "an integer is too long")
        self.skip_bytes(lengths.astype(np.int64))
        return values

    def read_java_strings(self) -> list[str]:
        """Read DataOutput.writeUTF's form: a 16-bit length, then modified UTF-8."""
        return self._read_strings(self.read_integers(">u2"), _decode_modified_utf8)

    def read_texts(self) -> list[str]:
        """Read a Hadoop Text that fills the rest of the record."""
        lengths = self.read_integers("i1")
        for width in range(1, 5) if (lengths < 0).any() else ():  # -112 - n: n bytes follow
            wide = np.flatnonzero(lengths == -112 - width)
            digits = self.select_records(wide).read_numbers("u1", width).reshape(-1, width)
            lengths[wide] = digits @ 256 ** np.arange(width)[::-1]
            self.offsets[wide] += width
        self.require_all(self.offsets + lengths == self.ends, "a text's length is wrong")
        return self._read_strings(lengths, lambda raw: raw.decode(errors="replace"))

    def _read_strings(self, lengths: Ints, decode: Callable[[bytes], str]) -> list[str]:
        starts = self.skip_bytes(lengths)
        # One decode and one split cost a fraction of a call for each string.
        width = int(lengths.max(initial=0)) + 1
        if len(self) and width <= 256 and starts.max() + width <= len(self.data):
            cells = extract_bytes(self.data, starts, width).view(np.uint8)
            cells[np.arange(0, len(cells), width) + lengths] = 0
            kept = np.tri(width, dtype=bool).take(lengths, axis=0).ravel()
            strings = decode(cells[kept][:-1].tobytes()).split("\0")
            if len(strings) == len(self):  # or else a string holds the separator
                return strings
        spans = zip(starts.tolist(), self.offsets.tolist(), strict=True)
        return [decode(self.data[start:end]) for start, end in spans]


def extract_bytes(data: bytes, starts: Ints, width: int) -> NDArray[np.void]:
    """Copy the `width` bytes at each start."""
    window_count = max(len(data) - width + 1, 0)
    windows: NDArray[np.void] = np.ndarray(window_count, f"V{width}", data, strides=(1,))
    return windows[starts]


def _decode_modified_utf8(raw: bytes) -> str:
    try:
        return raw.decode()
    except UnicodeDecodeError:
        raw = raw.replace(b"\xc0\x80", b"\0")
    try:
        halves = raw.decode(errors="surrogatepass")
    except UnicodeDecodeError:
        return raw.decode(errors="replace")
    return halves.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")
