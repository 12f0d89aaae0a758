"""The clusters and the clustered points that Mahout's jobs wrote."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from softcanopy.core.arrays import Points, to_csr
from softcanopy.errors import InputError
from softcanopy.mahout.fields import Fields, make_record_error
from softcanopy.mahout.records import ClusterRecord, Kind, PointRecord, Vector, iter_row_vectors
from softcanopy.mahout.sequence_file import Readable, SequenceFile
from softcanopy.mahout.vector_writable import Vectors, decode_vectors, stack_mixed

_KINDS: dict[str, Kind] = {
    "org.apache.mahout.clustering.canopy.Canopy": "canopy",
    "org.apache.mahout.clustering.fuzzykmeans.SoftCluster": "fuzzy",
    "org.apache.mahout.clustering.kmeans.Kluster": "kmeans",
}
_ONE_DIRECTORY = "give one clusters-* directory"
_POINTS_DIRECTORY = "give a clusteredPoints directory"


@dataclass(frozen=True)
class MahoutClusters:
    measure: str  # the Java class name
    clusters: list[ClusterRecord]  # by id where each has a file of its own, or else as stored
    in_file_order: list[ClusterRecord]  # Mahout's own order, which clusterdump keeps

    def stack_centers(self) -> Points:
        """Return one row for each of `clusters`: a CSR array if any center is sparse."""
        return stack_mixed([_to_row(cluster.center) for cluster in self.clusters])


def read_clusters(parts: Iterable[tuple[str, Readable]]) -> MahoutClusters:
    """Read the part files of one clusters directory, given as (path, stream) in any order."""
    files: dict[str, list[ClusterRecord]] = {}
    measure, size, ids = None, None, set()
    for path, stream in parts:
        file = SequenceFile(stream, path)
        file.require_values("ClusterWritable", _ONE_DIRECTORY)
        file_clusters = files[path] = []
        for records in file:
            for record_measure, cluster in _decode_clusters(records.values, size):
                measure, size = measure or record_measure, cluster.center.size
                if record_measure != measure:
                    reason = f"the measure is {record_measure!r}, but earlier it is {measure!r}"
                    raise make_record_error(path, len(file_clusters), reason, _ONE_DIRECTORY)
                if cluster.id in ids:
                    reason = f"there is already a cluster {cluster.id}"
                    raise make_record_error(path, len(file_clusters), reason, _ONE_DIRECTORY)
                ids.add(cluster.id)
                file_clusters.append(cluster)
    if measure is None:
        location = min(files, default="the directory")
        raise InputError(f"{location} holds no clusters; {_ONE_DIRECTORY} that has some")
    stored = [cluster for path in sorted(files) for cluster in files[path]]
    has_one_per_file = all(len(file_clusters) <= 1 for file_clusters in files.values())
    clusters = sorted(stored, key=lambda cluster: cluster.id) if has_one_per_file else stored
    return MahoutClusters(measure, clusters, stored)


def read_clustered_points(parts: Iterable[tuple[str, Readable]]) -> Iterator[PointRecord]:
    """Stream the records of clusteredPoints part files, in the order given."""
    for path, stream in parts:
        file = SequenceFile(stream, path)
        file.require_values("WeightedPropertyVectorWritable", _POINTS_DIRECTORY)
        for records in file:
            clusters = records.keys.read_integers(">i4").tolist()
            records.keys.require_end()
            vectors = decode_vectors(records.values)
            weights = records.values.read_numbers(">f8").tolist()
            distances = _decode_distances(records.values)
            records.values.require_end()
            for row, (vector, name) in enumerate(_iter_vectors(vectors)):
                yield PointRecord(clusters[row], weights[row], distances[row], name or None, vector)


def _decode_clusters(fields: Fields, size: int | None) -> Iterator[tuple[str, ClusterRecord]]:
    classes, measures = fields.read_java_strings(), fields.read_java_strings()
    fields.require_all(
        np.array([name in _KINDS for name in classes]),
        lambda i: f"clusters of class {classes[i]!r} are not supported",
        "give the clusters of canopy, fkmeans or kmeans",
    )
    ids, counts = fields.read_integers(">i4").tolist(), fields.read_integers(">i8").tolist()
    fields.skip_bytes(8)  # the count over all iterations
    centers = decode_vectors(fields, size)
    size = centers.points.shape[1]
    radii = decode_vectors(fields, size)
    fields.skip_bytes(8)
    for _ in range(2):  # running sums, which a final cluster does not need
        decode_vectors(fields, size)
    has_flag = np.array([_KINDS[name] != "canopy" for name in classes])
    converged = (has_flag & (fields.octets[fields.ends - 1] != 0)).tolist()
    fields.skip_bytes(has_flag.astype(np.int64))
    fields.require_end()
    for row, pair in enumerate(zip(_iter_vectors(centers), _iter_vectors(radii), strict=True)):
        center, radius = (replace(vector, name=name) for vector, name in pair)
        kind = _KINDS[classes[row]]
        yield (
            measures[row],
            ClusterRecord(ids[row], kind, counts[row], center, radius, converged[row]),
        )


def _decode_distances(fields: Fields) -> list[float | None]:
    """Return each record's property `distance`, and skip the other properties."""
    distances: list[float | None] = [None] * len(fields)
    counts = fields.read_integers(">u4")
    fields.require_all(counts <= 100, "the number of properties is too large")
    for index in range(counts.max()):
        rows = np.flatnonzero(counts > index)
        subset = fields.select_records(rows)
        names, texts = subset.read_java_strings(), subset.read_java_strings()
        fields.offsets[rows] = subset.offsets
        for row, name, text in zip(rows.tolist(), names, texts, strict=True):
            try:
                distances[row] = float(text) if name == "distance" else distances[row]
            except ValueError:
                reason = f"the distance {text[:40]!r} is not a number"
                raise make_record_error(fields.path, int(fields.records[row]), reason) from None
    return distances


def _iter_vectors(vectors: Vectors) -> Iterator[tuple[Vector, str]]:
    """Yield each vector, dense or sparse as it was stored, and its name."""
    for row, vector in enumerate(iter_row_vectors(vectors.points)):
        if vector.indices is not None and vectors.dense[row]:
            vector = Vector(vector.size, vector.to_dense())
        yield vector, vectors.names[row] if vectors.names else ""


def _to_row(vector: Vector) -> Points:
    if vector.indices is None:
        return vector.values[np.newaxis]
    parts = vector.values, vector.indices, [0, len(vector.values)]
    return to_csr(parts, shape=(1, vector.size))
