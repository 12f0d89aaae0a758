"""The binary format of the blocks, plans and summaries that the driver and tasks exchange.

A record is a JSON header followed by the raw arrays. Unlike a pickle it reads the same under
any Python or numpy version, maps from a file without a copy, and can only ever build this
package's own dataclasses.
"""

import binascii
import dataclasses
import importlib
import json
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from softcanopy.core.arrays import to_csr
from softcanopy.core.files import join_chunks

_ALIGNMENT = 64
_LENGTH_BYTES = 8
_TEXT_CHUNK_BYTES = 2**20
_MAX_COPIED_SHARE = 1e-3  # of a record, which a view of so small an array would keep in memory


def encode_chunks(value: Any) -> list[bytes | memoryview]:
    """Serialize `value` as a list of buffers, without copying its arrays."""
    encoder = _Encoder()
    header = json.dumps(encoder.encode(value)).encode()
    header += b" " * (-(len(header) + _LENGTH_BYTES) % _ALIGNMENT)
    return [len(header).to_bytes(_LENGTH_BYTES, "little") + header, *encoder.body]


class _Encoder:
    """A class, because a recursive closure forms a reference cycle that keeps blocks alive."""

    def __init__(self) -> None:
        self.body: list[bytes | memoryview] = []
        self._size = 0
        self._arrays: dict[int, Any] = {}  # by id, so that a shared array is stored once

    def encode(self, item: Any) -> Any:
        encode = self.encode
        if item is None or isinstance(item, str | int | float):
            return item
        if isinstance(item, np.generic):
            return item.item()
        if isinstance(item, np.ndarray):
            if id(item) not in self._arrays:
                order: Any = "F" if item.flags.fnc else "C"
                span = self._append_data(item.ravel(order).view(np.uint8).data)
                self._arrays[id(item)] = ["array", span, item.dtype.str, item.shape, order]
            return self._arrays[id(item)]
        if isinstance(item, bytes | memoryview):
            return ["bytes", self._append_data(memoryview(item).cast("B"))]
        if isinstance(item, list | tuple):
            return ["list" if isinstance(item, list) else "tuple", *map(encode, item)]
        if isinstance(item, dict):
            return ["dict", {key: encode(entry) for key, entry in item.items()}]
        if dataclasses.is_dataclass(item):
            fields = {f.name: encode(getattr(item, f.name)) for f in dataclasses.fields(item)}
            return ["record", type(item).__module__, type(item).__name__, fields]
        return ["csr", item.shape, *map(encode, (item.data, item.indices, item.indptr))]

    def _append_data(self, data: bytes | memoryview) -> list[int]:
        span = [self._size, len(data)]
        self.body.extend((data, bytes(-len(data) % _ALIGNMENT)))
        self._size += len(data) + len(self.body[-1])
        return span


def loads(record: bytes | memoryview) -> Any:
    """Deserialize `record`. Its large arrays are read-only views of `record`."""
    view = memoryview(record)
    start = _LENGTH_BYTES + int.from_bytes(view[:_LENGTH_BYTES], "little")
    return _decode_item(json.loads(bytes(view[_LENGTH_BYTES:start])), view[start:])


def dumps(value: Any) -> bytes:
    return b"".join(encode_chunks(value))


def to_text(value: Any) -> bytes:
    """Serialize `value` as base64, which has none of Hadoop streaming's separators."""
    return join_chunks(iter_text(value))


def iter_text(value: Any) -> Iterator[bytes]:
    """Yield the result of `to_text` in chunks, without copying the arrays whole."""
    remainder = b""  # base64 encodes groups of three bytes
    for chunk in encode_chunks(value):
        for start in range(0, len(chunk), _TEXT_CHUNK_BYTES):
            data = remainder + chunk[start : start + _TEXT_CHUNK_BYTES]
            stop = len(data) - len(data) % 3
            remainder = data[stop:]
            yield binascii.b2a_base64(memoryview(data)[:stop], newline=False)
    yield binascii.b2a_base64(remainder, newline=False)


def from_text(text: bytes | memoryview | str) -> Any:
    return loads(binascii.a2b_base64(text))


def _decode_item(item: Any, body: memoryview) -> Any:
    match item:
        case ["array", [offset, _], dtype, shape, order]:
            array = np.frombuffer(body, dtype, math.prod(shape), offset).reshape(shape, order=order)
            return array.copy("K") if array.nbytes < _MAX_COPIED_SHARE * len(body) else array
        case ["bytes", [offset, length]]:
            return body[offset : offset + length]
        case ["list", *items]:
            return [_decode_item(entry, body) for entry in items]
        case ["tuple", *items]:
            return tuple(_decode_item(entry, body) for entry in items)
        case ["dict", entries]:
            return {key: _decode_item(entry, body) for key, entry in entries.items()}
        case ["csr", shape, *arrays]:
            return to_csr(tuple(_decode_item(array, body) for array in arrays), shape=tuple(shape))
        case ["record", module, name, fields]:
            return _get_record_class(module, name)(**_decode_item(["dict", fields], body))
    return item


def _get_record_class(module: str, name: str) -> Any:
    if module.startswith("softcanopy.") and "__main__" not in module:
        record_class = getattr(importlib.import_module(module), name)
        if dataclasses.is_dataclass(record_class):
            return record_class
    raise ValueError(f"{module}.{name} is not a softcanopy record")
