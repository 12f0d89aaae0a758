"""Damaged files either read as well-formed data or raise InputError."""

import io
import random

import pytest

from helpers.paths import MAHOUT_FILES
from helpers.sequence_writer import encode_dense, encode_sequence_file, encode_sparse
from softcanopy.clusterdump.dump import write_dump
from softcanopy.core.arrays import is_sparse
from softcanopy.errors import InputError
from softcanopy.mahout.clusters import read_clustered_points, read_clusters
from softcanopy.mahout.vectors import read_vectors

FILES = MAHOUT_FILES
EXTREMES = [b"\0", b"\x7f", b"\x80", b"\xff" * 4, b"\x8c\x7f\xff\xff\xff", b"\xff\xff\xff\xff\x07"]
MIXED = [encode_dense([1, 2, 3], "a"), encode_sparse(3, [0, 2], [1, 2], lax=True)]
MIXED += [encode_sparse(3, [2, 1], [1, 2], "b", sequential=False)] * 60

pytestmark = pytest.mark.filterwarnings("error")


def mutate_bytes(data, rng):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 1, 2, 5])):
        at = rng.randrange(len(data) + 1)
        patch = rng.choice([rng.randbytes(1), rng.choice(EXTREMES), b""])
        data[at : at + rng.choice([len(patch)] * 5 + [0, 1, 8, len(data)])] = patch
    return bytes(data)


def check_vectors(data):
    for batch in read_vectors(io.BytesIO(data), "damaged"):
        assert len(batch.ids) == batch.points.shape[0] > 0
        if is_sparse(batch.points):
            batch.points.check_format(full_check=True)
            assert batch.points.has_canonical_format


def check_clusters(data):
    found = read_clusters([("damaged", io.BytesIO(data))])
    assert found.stack_centers().shape[0] == len(found.clusters)
    write_dump(io.StringIO(), found.clusters, dictionary={})


def check_points(data):
    write_dump(io.StringIO(), [], read_clustered_points([("damaged", io.BytesIO(data))]))


def list_samples(pattern):
    return [path.read_bytes() for path in sorted(FILES.glob(pattern))]


TARGETS = {
    check_vectors: list_samples("vectors/*.seq") + [encode_sequence_file(MIXED)] * 3,
    check_clusters: list_samples("*/*-final/part-*") + list_samples("random_seeds/*"),
    check_points: list_samples("*/clusteredPoints/part-*"),
}


def count_refusals(check, seeds):
    refused = 0
    for rng in map(random.Random, seeds):
        try:
            check(mutate_bytes(rng.choice(TARGETS[check]), rng))
        except InputError as error:
            assert str(error).startswith("damaged")
            refused += 1
    return refused


@pytest.mark.parametrize("check", TARGETS)
def test_mutations(check):
    assert 200 < count_refusals(check, range(1000)) < 1000


@pytest.mark.parametrize("compression", [None, "record", "block"])
def test_a_cut_is_refused_unless_it_falls_between_records(compression):
    data = encode_sequence_file(MIXED[:3], compression=compression, block_bytes=1)
    rows = []
    for end in range(len(data) + 1):
        try:
            rows.append(sum(len(b.ids) for b in read_vectors(io.BytesIO(data[:end]), "cut")))
        except InputError:
            continue
    assert rows == [0, 1, 2, 3]
