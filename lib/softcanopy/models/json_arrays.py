"""Rows of numbers in JSON.

A row is a list, or an index-to-value object if it is sparse. A row of a large array is binary: an
object whose "float64" holds the little-endian values in base64. A sparse row also has its
columns, as "int32" indices or as a "mask" of one bit per column, whichever is smaller.
"""

import binascii
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
lazy import pyarrow.compute as pc

from softcanopy.core.arrays import Points, SparsePoints, is_sparse, to_csr
from softcanopy.core.files import join_chunks
from softcanopy.core.limits import LARGE_ARRAY_VALUES
lazy from softcanopy.tables import arrow


@dataclass(frozen=True)
class RawJson:
    """Encoded JSON text, in fragments so that megabyte rows are copied only once."""

    fragments: Iterable[bytes | memoryview]


@dataclass(frozen=True)
class _BinaryRow:
    """The fragments of a binary row, which is encoded only while it is written."""

    values: np.ndarray
    indices: np.ndarray | None = None

    def __iter__(self) -> Iterator[bytes]:
        yield from (b'{"float64": "', _encode_base64(self.values, "<f8"))
        if (indices := self.indices) is not None:
            if len(indices) and indices[-1] < 32 * len(indices) and (np.diff(indices) > 0).all():
                mask = np.zeros(indices[-1] + 1, dtype=bool)
                mask[indices] = True
                yield from (b'", "mask": "', _encode_base64(np.packbits(mask), "u1"))
            else:
                yield from (b'", "int32": "', _encode_base64(indices, "<i4"))
        yield b'"}'


def encode_rows(points: Points, allow_binary: bool = True) -> list[RawJson]:
    """Encode each row; in text, NaN becomes null."""
    if allow_binary and points.size > LARGE_ARRAY_VALUES:
        if not is_sparse(points):
            return [RawJson(_BinaryRow(row)) for row in points]
        spans = (slice(*span) for span in pairwise(points.indptr.tolist()))
        return [RawJson(_BinaryRow(points.data[span], points.indices[span])) for span in spans]
    if is_sparse(points):
        return [_encode_sparse_row(points, *span) for span in pairwise(points.indptr.tolist())]
    return [RawJson((json.dumps(row.tolist()).replace("NaN", "null").encode(),)) for row in points]


def dumps(value: Any) -> bytes:
    """Return `value`, which may contain `RawJson`, as JSON with a trailing newline."""
    return join_chunks(iter_json(value))


def iter_json(value: Any, field_separator: bytes = b", ") -> Iterator[bytes | memoryview]:
    """Yield the result of `dumps` in chunks of at most one row."""
    yield from _iter_fragments(value, field_separator)
    yield b"\n"


def _iter_fragments(value: Any, field_separator: bytes = b", ") -> Iterator[bytes | memoryview]:
    if isinstance(value, RawJson):
        yield from value.fragments
    elif isinstance(value, dict) and value:
        for number, (name, entry) in enumerate(value.items()):
            yield (field_separator if number else b"{") + json.dumps(name).encode() + b": "
            yield from _iter_fragments(entry)
        yield b"}"
    elif isinstance(value, list) and value and isinstance(value[0], RawJson):
        for number, row in enumerate(value):
            yield from (b", " if number else b"[", *row.fragments)
        yield b"]"
    else:
        yield json.dumps(value, allow_nan=False).encode()


def _encode_base64(array: np.ndarray, dtype: str) -> bytes:
    return binascii.b2a_base64(np.ascontiguousarray(array, dtype).data, newline=False)


def _decode_base64(text: str, dtype: str) -> np.ndarray:
    return np.frombuffer(binascii.a2b_base64(text, strict_mode=True), dtype)


def _decode_columns(row: dict[str, str]) -> np.ndarray:
    if "int32" in row:
        return _decode_base64(row["int32"], "<i4")
    return np.flatnonzero(np.unpackbits(_decode_base64(row["mask"], "u1"))).astype(np.int32)


def _encode_sparse_row(points: SparsePoints, start: int, stop: int) -> RawJson:
    """Uses Arrow, which formats numbers much faster than Python."""
    order = np.argsort(points.indices[start:stop], kind="stable") + start
    columns, values = (
        arrow.to_strings(arrow.from_numpy(a[order])) for a in (points.indices, points.data)
    )
    prefix, infix, separator = map(arrow.make_string_scalar, (', "', '": ', ""))
    entries = pc.binary_join_element_wise(prefix, columns, infix, values, separator)
    return RawJson((b"{", memoryview(arrow.concatenate_strings(entries))[2:], b"}"))


def decode_rows(rows: list[Any], width: int = 0) -> Points:
    """Invert `encode_rows`. A sparse result has at least `width` columns."""
    if not isinstance(rows[0], dict):
        return np.array(rows, dtype=float).reshape(len(rows), -1)
    if "float64" in rows[0]:
        row_values = [_decode_base64(row["float64"], "<f8") for row in rows]
        if rows[0].keys().isdisjoint(("int32", "mask")):
            return np.stack(row_values)
        columns = np.concatenate([_decode_columns(row) for row in rows])
        values, lengths = np.concatenate(row_values), map(len, row_values)
    else:
        columns = np.array([int(column) for row in rows for column in row], dtype=np.int64)
        values = np.array([value for row in rows for value in row.values()], dtype=float)
        lengths = map(len, rows)
    if columns.min(initial=0) < 0:
        raise ValueError("a column index is negative")
    row_offsets = np.cumsum([0, *lengths], dtype=columns.dtype)  # int64 would widen `columns`
    return to_csr(
        (values, columns, row_offsets), (len(rows), max(width, int(columns.max(initial=0)) + 1))
    )
