import io
import json
import struct
import subprocess
import sys
import tracemalloc
import zlib

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.sparse import csr_array, random_array, vstack

from helpers.paths import MAHOUT_FILES
from helpers.sequence_writer import (
    SYNC,
    encode_dense,
    encode_header,
    encode_sequence_file,
    encode_sparse,
    encode_varint,
    prepend_length,
    write_vectors,
)
from softcanopy.errors import InputError
from softcanopy.mahout import sequence_file as container
from softcanopy.mahout import vectors
from softcanopy.mahout.vectors import read_vectors

VECTORS = MAHOUT_FILES / "vectors"
COMPRESSIONS = [None, "record", "block"]


class Pipe:
    """Offers only `read`, and returns less than is asked for."""

    def __init__(self, data):
        self.source = io.BytesIO(data)

    def read(self, size):
        return self.source.read(min(size, 777))


def read_batches(data):
    return list(read_vectors(Pipe(data), "in.seq"))


def read(data):
    found = read_batches(data)
    points = vstack([csr_array(batch.points) for batch in found])
    return points.toarray(), [name for batch in found for name in batch.ids]


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(container, "CHUNK_BYTES", 1009)
    monkeypatch.setattr(vectors, "BLOCK_BYTES", 1500)


@pytest.mark.parametrize("path", sorted(VECTORS.glob("*.seq")), ids=lambda path: path.stem)
def test_reads_what_mahout_wrote(path):
    records = json.loads(path.with_suffix(".json").read_bytes())["records"]
    found = read_batches(path.read_bytes())
    assert len(found) == bool(records)
    for row, record in enumerate(records):
        value, points = record["value"], found[0].points
        assert found[0].ids[row] == (value.get("name") or str(record["key"]))
        assert points.shape == (len(records), value["size"])
        assert points.dtype == np.float64
        if "indices" in value:
            assert isinstance(points, csr_array)
            assert points.has_canonical_format
            assert points[[row]].indices.tolist() == value["indices"]
            assert points[[row]].data.tolist() == value["values"]
        else:
            assert points[row].tolist() == value["values"]


@pytest.mark.parametrize("compression", COMPRESSIONS)
@pytest.mark.parametrize("key_class", ["Text", "IntWritable", "LongWritable", "NullWritable"])
@pytest.mark.parametrize("columns", [2, 30, 200])
def test_records_survive_batch_boundaries(small_batches, compression, key_class, columns):
    points = np.random.default_rng(0).normal(size=(300, columns))
    options = {"key_class": key_class, "compression": compression, "block_bytes": 2500}
    data = encode_sequence_file([encode_dense(row) for row in points], **options)
    found, ids = read(data)
    assert_array_equal(found, points)
    assert ids == [str(row) for row in range(300)]
    assert max(batch.points.nbytes for batch in read_batches(data)) < 5000


@pytest.mark.parametrize("compression", ["record", "block"])
@pytest.mark.parametrize("codec", ["GzipCodec", "BZip2Codec"])
def test_other_codecs(compression, codec):
    data = encode_sequence_file(
        [encode_dense([1, 2]), encode_dense([3, 4])], compression=compression, codec=codec
    )
    assert read(data)[0].tolist() == [[1, 2], [3, 4]]


@pytest.mark.parametrize("compression", COMPRESSIONS)
@pytest.mark.parametrize("odd", ["", "é日本", "a\0b", "k" * 128, "k" * 300, "k" * 70_000], ids=len)
def test_text_keys_of_any_length(compression, odd):
    keys = ["a", odd, "with space", odd]
    assert (
        read(encode_sequence_file([encode_dense([1])] * 4, keys, compression=compression))[1]
        == keys
    )


def test_keys_that_look_like_records_are_not_records():
    decoy = "\0\0\0\x02\0\0\0\x01ab"
    keys = [decoy * (row % 9) for row in range(100)]
    points, ids = read(encode_sequence_file([encode_dense([row]) for row in range(100)], keys))
    assert ids == keys
    assert points.ravel().tolist() == list(range(100))


@pytest.mark.parametrize("compression", COMPRESSIONS)
def test_every_kind_of_vector_in_one_file(compression):
    rng = np.random.default_rng(1)
    points = rng.integers(1, 9, (600, 300)) * (rng.random((600, 300)) < rng.random((600, 1)) ** 3)
    values, ids = [], []
    for number, row in enumerate(points):
        kind, lax, named = rng.integers(3), *map(bool, rng.integers(2, size=2))
        name = f"row {number}" if named else None
        at = np.flatnonzero(row) if kind == 1 else rng.permutation(np.flatnonzero(row))
        values.append(
            encode_sparse(300, at, row[at], name, lax, bool(kind == 1))
            if kind
            else encode_dense(row, name, lax)
        )
        ids.append(name or str(number))
    (batch,) = read_batches(encode_sequence_file(values, compression=compression))
    assert isinstance(batch.points, csr_array)
    assert batch.points.has_canonical_format
    assert_array_equal(batch.points.toarray(), points)
    assert batch.ids == ids


def test_dense_vectors_of_mixed_precision_stay_dense():
    (batch,) = read_batches(
        encode_sequence_file(
            [encode_dense([1], lax=True), encode_dense([0.1]), encode_dense([3], lax=True)]
        )
    )
    assert batch.points.tolist() == [[1], [0.1], [3]]


@pytest.mark.parametrize("sequential", [True, False])
def test_the_largest_sparse_size(sequential):
    indices = [0, 127, 300, 20_000, 3_000_000, 2**31 - 2]
    vector = encode_sparse(2**31 - 1, indices, [0, 1, 2, 3, 4, 5], sequential=sequential)
    (batch,) = read_batches(encode_sequence_file([vector] * 60))
    assert batch.points.shape == (60, 2**31 - 1)
    assert batch.points.indices.tolist() == indices[1:] * 60


def test_the_writer_takes_sparse_rows_and_names(tmp_path):
    points = random_array((3, 500), density=0.1, format="csr", random_state=0)
    write_vectors(tmp_path / "v", points, names=["a", "b", "c"])
    found, ids = read((tmp_path / "v").read_bytes())
    assert_array_equal(found, points.toarray())
    assert ids == ["a", "b", "c"]


def test_the_first_batch_reads_only_the_start(small_batches):
    pipe = Pipe(encode_sequence_file([encode_dense([1, 2])] * 1000))
    next(read_vectors(pipe, "in.seq"))
    assert pipe.source.tell() < 4000


def test_dense_files_do_not_load_scipy():
    script = (
        "import sys; from softcanopy.mahout.vectors import read_vectors;"
        "list(read_vectors(open(sys.argv[1], 'rb'), '')); sys.exit('scipy' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script, VECTORS / "dense_int.seq"]).returncode == 0


GOOD = encode_dense([1, 2])
BAD_FILES = {
    "byte 0: not a Hadoop SequenceFile": b"x,y\n1,2\n",
    "version 4 is not supported": b"SEQ\x04" + encode_header()[4:],
    "byte 30: the file ends too early": encode_header()[:30],
    "'SnappyCodec' is not supported": encode_header(compression="block", codec="SnappyCodec"),
    "hold 'Text', not VectorWritable": encode_header(value_class="org.apache.hadoop.io.Text"),
    "keys of class 'BytesWritable'": encode_header("BytesWritable"),
    "record 2: the file ends inside": encode_sequence_file([GOOD, GOOD])[:-1],
    "record 2: the vector has size 1, but .* size 2": encode_sequence_file(
        [GOOD, encode_dense([1])]
    ),
    "record 1: the vector has size 0": encode_sequence_file([encode_dense([])]),
    "record 2: index 2 is outside": encode_sequence_file([GOOD, encode_sparse(2, [0, 2], [1, 1])]),
    "record 1: an index occurs twice": encode_sequence_file([encode_sparse(9, [3, 3], [1, 1])]),
    "record 2: the record is longer": encode_sequence_file([GOOD, GOOD + b"x"]),
    "record 1: the value is not a Mahout vector": encode_sequence_file([b"text"]),
    "record 1: an integer is too long": encode_sequence_file([b"\x03" + b"\xff" * 9]),
}


@pytest.mark.parametrize("message", BAD_FILES)
def test_errors_name_the_file_the_position_and_the_fix(message):
    with pytest.raises(InputError, match=f"^in.seq, .*{message}.*; "):
        read_batches(BAD_FILES[message])


@pytest.mark.parametrize("compression", COMPRESSIONS)
def test_sizes_are_compared_across_batches(small_batches, compression):
    values = [encode_dense(np.ones(300))] * 3 + [encode_dense(np.ones(301))]
    with pytest.raises(InputError, match="record 4: the vector has size 301"):
        read_batches(encode_sequence_file(values, compression=compression, block_bytes=1))


BOMB = zlib.compress(bytes(20 * 2**20))
BLOCK = encode_header(compression="block") + SYNC
FALSE_LENGTHS = {
    "class name": b"SEQ\x06\x8c\x7f\xff\xff\xff",
    "record": encode_header() + struct.pack(">ii", 2**31 - 1, 2) + bytes(50),
    "dense size": encode_sequence_file([b"\x03" + encode_varint(2**31 - 1) + bytes(16)]),
    "sparse count": encode_sequence_file([b"\x02\x09" + encode_varint(2**31 - 1) + bytes(16)]),
    "block count": BLOCK + b"\x8c\x7f\xff\xff\xff",
    "block buffer": BLOCK + b"\x01\x8c\x7f\xff\xff\xff",
    "lengths bomb": BLOCK + b"\x01" + prepend_length(BOMB),
    "keys bomb": BLOCK
    + b"\x01"
    + prepend_length(zlib.compress(b"\x8c\x7f\xff\xff\xff"))
    + prepend_length(BOMB),
    "record bomb": encode_header(compression="record") + struct.pack(">ii", len(BOMB), 0) + BOMB,
}


@pytest.mark.parametrize("case", FALSE_LENGTHS)
def test_false_lengths_and_bombs_allocate_little(monkeypatch, case):
    monkeypatch.setattr(container, "MAX_RECORD_BYTES", 2**20)
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="in.seq"):
            read_batches(FALSE_LENGTHS[case])
        assert tracemalloc.get_traced_memory()[1] < 5 * 2**20
    finally:
        tracemalloc.stop()
