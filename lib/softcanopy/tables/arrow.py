"""Convert values between numpy, Python and Arrow.

`pyarrow.array`, `pyarrow.scalar`, `Array.to_numpy` and any Python value given to a compute
function import pandas where it is installed, which costs each task 0.3 s. These functions
use buffers instead.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from softcanopy.core.arrays import Bools, Floats

type Array = Any  # a pyarrow.Array


def from_numpy(values: NDArray[Any], valid: Bools | None = None) -> Array:
    data = (
        _pack_bits(values) if values.dtype == bool else pa.py_buffer(np.ascontiguousarray(values))
    )
    validity = None if valid is None or valid.all() else _pack_bits(valid)
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [validity, data])


def _pack_bits(flags: Bools) -> Any:
    return pa.py_buffer(np.packbits(flags, bitorder="little"))


def from_strings(texts: Sequence[str]) -> Array:
    encoded = list(map(str.encode, texts))
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.string(), len(encoded), buffers)


def make_string_scalar(text: str) -> Any:
    return from_strings([text])[0]


def to_numpy(array: Array) -> NDArray[Any]:
    """Convert an array of numbers or booleans that has no nulls."""
    if array.type == pa.bool_():
        return to_numpy(array.cast(pa.uint8())).view(bool)
    kind = "f" if pa.types.is_floating(array.type) else str(array.type)[0]
    values = np.frombuffer(array.buffers()[1] or b"", f"{kind}{array.type.byte_width}")
    return values[array.offset : array.offset + len(array)]


def find_first_true(flags: Array) -> int:
    return int(to_numpy(pc.indices_nonzero(flags))[0])


def to_points(columns: Sequence[Array]) -> Floats:
    """Stack columns of one floating type in Fortran order, with NaN for null."""
    batch = pa.RecordBatch.from_arrays(list(columns), [""] * len(columns))
    if not batch.num_rows:
        return np.empty((0, len(columns)), f"f{columns[0].type.byte_width}", order="F")
    return np.asarray(batch.to_tensor(null_to_nan=True, row_major=False).to_numpy())


def to_strings(column: Array) -> Array:
    """Convert any column to strings, and null to the empty string."""
    try:
        column = column.cast(pa.string())
    except pa.ArrowInvalid, pa.ArrowNotImplementedError:  # lists, structs and raw bytes
        return from_strings(["" if value is None else str(value) for value in column.to_pylist()])
    return column.fill_null(make_string_scalar("")) if column.null_count else column


def concatenate_strings(column: Array) -> bytes:
    if not len(column):
        return b""
    _, offsets, data = column.buffers()
    start, end = np.frombuffer(offsets, np.int32)[[column.offset, column.offset + len(column)]]
    return bytes(memoryview(data)[start:end])


def combine_chunks(column: Any) -> Array:
    """Convert a chunked array to an array, without a copy if it has one chunk."""
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def pack_columns(names: Sequence[str], columns: Sequence[Array]) -> bytes:
    if not names:
        return b""
    batch = pa.record_batch(list(columns), names=list(names))
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)
    return bytes(sink.getvalue().to_pybytes())


def unpack_columns(serialized: bytes | memoryview) -> list[Array]:
    if not len(serialized):
        return []
    return list(pa.ipc.open_stream(pa.py_buffer(serialized)).read_next_batch().columns)
