import io
import json
import struct

import pytest

from helpers.paths import MAHOUT_FILES, get_shared_path
from helpers.sequence_writer import (
    encode_dense,
    encode_java_string,
    encode_sequence_file,
    encode_sparse,
)
from softcanopy.errors import InputError
from softcanopy.mahout.clusters import read_clustered_points, read_clusters
from softcanopy.mahout.records import Vector

FILES = MAHOUT_FILES
PACKAGE = "org.apache.mahout.clustering"
KINDS = {"Canopy": "canopy", "SoftCluster": "fuzzy", "Kluster": "kmeans"}
JOBS = ["canopy_mr", "canopy_seq", "canopy_named_sparse_mr", "canopy_named_sparse_seq"]
JOBS += ["fkmeans_mr", "fkmeans_seq", "random_seeds"]


def open_parts(*paths):
    return [(str(path), io.BytesIO(path.read_bytes())) for path in paths]


def load_recorded(job, value_class):
    """Each of a job's files of one class, with its records as Mahout read them back."""
    files = json.loads(get_shared_path(f"mahout/seqfiles/{job}.json").read_bytes())
    for name, content in files.items():
        if content and content["value_class"].endswith(value_class):
            yield get_shared_path(f"mahout/seqfiles/{job}/{name}"), content["records"]


def assert_same_vector(vector: Vector, expected):
    indices = None if vector.indices is None else vector.indices.tolist()
    found = vector.size, indices, vector.values.tolist()
    assert found == (expected["size"], expected.get("indices"), expected["values"])


@pytest.mark.parametrize("job", JOBS)
def test_clusters_are_as_mahout_reads_them(job):
    files = list(load_recorded(job, "ClusterWritable"))
    assert files
    for path, records in files:
        found = read_clusters(open_parts(path))
        for cluster, record in zip(found.clusters, records, strict=True):
            value = record["value"]
            assert found.measure == value["measure"]
            assert (cluster.id, cluster.count) == (value["id"], value["num_observations"])
            assert cluster.kind == KINDS[value["class"].rpartition(".")[2]]
            assert cluster.converged == value["converged"]
            assert_same_vector(cluster.center, value["centre"])
            assert_same_vector(cluster.radius, value["radius"])


@pytest.mark.parametrize("job", JOBS[:-1])
def test_points_are_as_mahout_reads_them(job):
    ((path, records),) = load_recorded(job, "WeightedPropertyVectorWritable")
    for point, record in zip(read_clustered_points(open_parts(path)), records, strict=True):
        value = record["value"]
        assert (point.cluster, point.weight) == (record["key"], value["weight"])
        assert point.distance == float(value["properties"]["distance"])
        assert point.name == value["vector"]["name"]
        assert_same_vector(point.vector, value["vector"])


def test_order_does_not_depend_on_the_listing():
    paths = sorted(FILES.glob("fkmeans_seq/clusters-2-final/part-*"), reverse=True)
    found = read_clusters(open_parts(*paths))
    assert [cluster.id for cluster in found.clusters] == [4, 7, 14]
    assert [cluster.id for cluster in found.in_file_order] == [4, 14, 7]
    assert found.stack_centers()[:, 0].round(3).tolist() == [3.327, 4.216, 1.787]


def encode_canopies(*centers, first_id=0, measure="M", kind="canopy.Canopy"):
    values = [
        encode_java_string(f"{PACKAGE}.{kind}")
        + encode_java_string(measure)
        + struct.pack(">iqq", number, 1, 1)
        + center * 2
        + bytes(8)
        + center * 2
        for number, center in enumerate(centers, first_id)
    ]
    return io.BytesIO(
        encode_sequence_file(values, value_class=f"{PACKAGE}.iterator.ClusterWritable")
    )


def test_dense_and_sparse_centers_keep_their_form():
    found = read_clusters(
        [("a", encode_canopies(encode_dense([1, 0, 2]), encode_sparse(3, [1], [5])))]
    )
    assert [cluster.center.indices is None for cluster in found.clusters] == [True, False]
    assert found.stack_centers().toarray().tolist() == [[1, 0, 2], [0, 5, 0]]


ONE = encode_dense([1])


@pytest.mark.parametrize(
    ("message", "second"),
    [
        ("the vector has size 2", encode_canopies(encode_dense([1, 2]), first_id=1)),
        ("the measure is 'N'", encode_canopies(ONE, first_id=1, measure="N")),
        ("there is already a cluster 0", encode_canopies(ONE)),
        ("clusters of class .*Other", encode_canopies(ONE, kind="Other")),
        ("the records hold 'VectorWritable'", io.BytesIO(encode_sequence_file([ONE]))),
    ],
)
def test_files_that_do_not_belong_together(message, second):
    with pytest.raises(InputError, match=f"b, record 1: {message}"):
        read_clusters([("a", encode_canopies(ONE)), ("b", second)])


def test_no_clusters():
    with pytest.raises(InputError, match="a holds no clusters"):
        read_clusters([("a", encode_canopies())])


def test_points_with_other_properties_or_none():
    def encode_point(**properties):
        pairs = b"".join(
            encode_java_string(key) + encode_java_string(value) for key, value in properties.items()
        )
        return ONE + struct.pack(">di", 0.5, len(properties)) + pairs

    data = encode_sequence_file(
        [
            encode_point(),
            encode_point(colour="red", distance="1.0E-4"),
            encode_point(distance="2.0", colour="red"),
        ],
        key_class="IntWritable",
        value_class=f"{PACKAGE}.classify.WeightedPropertyVectorWritable",
    )
    found = read_clustered_points([("a", io.BytesIO(data))])
    assert [(p.name, p.distance) for p in found] == [(None, None), (None, 1e-4), (None, 2)]
