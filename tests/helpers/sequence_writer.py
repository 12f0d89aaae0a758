"""Writes SequenceFiles of Mahout vectors, for tests and benchmarks."""

import bz2
import gzip
import struct
import zlib

import numpy as np

SYNC = b"\xff" * 4 + bytes(range(101, 117))
CODECS = {"DefaultCodec": zlib.compress, "GzipCodec": gzip.compress, "BZip2Codec": bz2.compress}
VECTOR = "org.apache.mahout.math.VectorWritable"


def encode_vint(number):
    """Hadoop's variable-length integer."""
    if number < 128:
        return bytes([number])
    digits = number.to_bytes((number.bit_length() + 7) // 8)
    return bytes([0x90 - len(digits)]) + digits


def encode_varint(number):
    """Mahout's variable-length integer."""
    return (
        bytes([number])
        if number < 128
        else bytes([number & 127 | 128]) + encode_varint(number >> 7)
    )


def prepend_length(data):
    return encode_vint(len(data)) + data


def encode_java_string(text):
    """Java's form, for text without NUL or astral characters."""
    return struct.pack(">H", len(text.encode())) + text.encode()


KEYS = {
    "Text": lambda key: prepend_length(str(key).encode()),
    "IntWritable": struct.Struct(">i").pack,
    "LongWritable": struct.Struct(">q").pack,
    "NullWritable": lambda key: b"",
}


def _encode_vector(flags, size, body, name, lax):
    flags |= 4 * (name is not None) | 8 * lax
    return (
        bytes([flags])
        + encode_varint(size)
        + body
        + (b"" if name is None else encode_java_string(name))
    )


def encode_dense(values, name=None, lax=False):
    body = np.asarray(values, ">f4" if lax else ">f8").tobytes()
    return _encode_vector(3, len(values), body, name, lax)


def encode_sparse(size, indices, values, name=None, lax=False, sequential=True):
    indices = np.diff(indices, prepend=0) if sequential else indices
    pack = struct.Struct(">f" if lax else ">d").pack
    pairs = [encode_varint(int(i)) + pack(value) for i, value in zip(indices, values, strict=True)]
    return _encode_vector(
        2 * sequential, size, encode_varint(len(pairs)) + b"".join(pairs), name, lax
    )


def encode_header(key_class="Text", value_class=VECTOR, compression=None, codec="DefaultCodec"):
    classes = prepend_length(f"org.apache.hadoop.io.{key_class}".encode()) + prepend_length(
        value_class.encode()
    )
    flags = bytes([compression is not None, compression == "block"])
    codec = (
        prepend_length(f"org.apache.hadoop.io.compress.{codec}".encode()) if compression else b""
    )
    return b"SEQ\x06" + classes + flags + codec + bytes(4) + SYNC[4:]


def encode_sequence_file(
    values,
    keys=None,
    *,
    key_class="Text",
    value_class=VECTOR,
    compression=None,
    codec="DefaultCodec",
    sync_bytes=2000,
    block_bytes=1_000_000,
):
    """The file's bytes, from encoded values. `compression` is None, "record" or "block"."""
    compress = CODECS[codec]
    keys = map(KEYS[key_class], range(len(values)) if keys is None else keys)
    out = [encode_header(key_class, value_class, compression, codec)]
    records = zip(keys, values, strict=True)
    for group in _group_records(records, block_bytes if compression == "block" else sync_bytes):
        if compression == "block":
            out += [SYNC, encode_vint(len(group))]
            for column in zip(*group, strict=True):
                lengths = b"".join(encode_vint(len(item)) for item in column)
                out += [
                    prepend_length(compress(lengths)),
                    prepend_length(compress(b"".join(column))),
                ]
            continue
        out += [SYNC] if len(out) > 1 else []
        for key, value in group:
            value = compress(value) if compression else value
            out.append(struct.pack(">ii", len(key) + len(value), len(key)) + key + value)
    return b"".join(out)


def _group_records(records, limit):
    group, size = [], 0
    for key, value in records:
        group.append((key, value))
        size += len(key) + len(value) + 8
        if size >= limit:
            yield group
            group, size = [], 0
    if group:
        yield group


def write_vectors(path, points, keys=None, names=None, **options):
    """Write the rows of an array or of a SciPy CSR array; `options` are sequence_file's."""
    names = [None] * points.shape[0] if names is None else names
    if isinstance(points, np.ndarray):
        values = [encode_dense(row, name) for row, name in zip(points, names, strict=True)]
    else:
        spans = map(slice, points.indptr[:-1], points.indptr[1:], strict=True)
        values = [
            encode_sparse(points.shape[1], points.indices[span], points.data[span], name)
            for span, name in zip(spans, names, strict=True)
        ]
    with open(path, "wb") as file:
        file.write(encode_sequence_file(values, keys, **options))
