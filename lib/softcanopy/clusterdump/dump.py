"""The TEXT, CSV and JSON formats of clusterdump."""

import json
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import batched, islice
from typing import ClassVar, TextIO

import numpy as np

from softcanopy.clusterdump.notation import format_cluster, format_java_double, format_vectors
from softcanopy.clusterdump.spool import Spool
from softcanopy.errors import InputError
from softcanopy.mahout.records import ClusterRecord, PointRecord
lazy from softcanopy.tables.arrow import from_strings
lazy from softcanopy.tables.writer import format_csv_cells

_BATCH_POINTS = 64  # whose values are rounded together
_encode_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


def write_dump(
    stream: TextIO,
    clusters: Iterable[ClusterRecord],
    points: Iterable[PointRecord] = (),
    *,
    output_format: str = "TEXT",
    sample_points: int | None = None,
    substring: int | None = None,
    dictionary: Mapping[int, str] | None = None,
    num_words: int = 10,
) -> None:
    """Write `clusters` in order, each followed by its `points`, which may be unordered."""
    if output_format.upper() not in _FORMATS:
        raise InputError(f"unsupported dump format {output_format!r}; use TEXT, CSV or JSON")
    limits = {"sample_points": sample_points, "substring": substring, "num_words": num_words}
    for name, value in limits.items():
        if value is not None and value < 0:
            raise InputError(f"`{name}=` must be 0 or more, got {value}")
    formatter = _FORMATS[output_format.upper()](dictionary, num_words, substring)
    with tempfile.TemporaryFile() as temporary_file:
        spool = Spool(temporary_file, formatter.separator)
        for cluster_id, item in formatter.format_points(
            _limit_points_per_cluster(points, sample_points)
        ):
            spool.add_item(cluster_id, item)
        for cluster in clusters:
            members = spool.iter_chunks(cluster.id) if cluster.id in spool else None
            for chunk in formatter.format_cluster(cluster, members):
                stream.write(chunk)


def _limit_points_per_cluster(
    points: Iterable[PointRecord], limit: int | None
) -> Iterator[PointRecord]:
    counts: Counter[int] = Counter()
    for point in points:
        counts[point.cluster] += 1
        if limit is None or counts[point.cluster] <= limit:
            yield point


@dataclass(frozen=True)
class _Format:
    separator: ClassVar[str] = ","  # between a cluster's points

    terms: Mapping[int, str] | None
    num_words: int
    substring: int | None

    def format_points(self, points: Iterator[PointRecord]) -> Iterator[tuple[int, str]]:
        """Yield each point's cluster id and text."""
        raise NotImplementedError

    def format_cluster(
        self, cluster: ClusterRecord, members: Iterator[str] | None
    ) -> Iterator[str]:
        raise NotImplementedError

    def describe_points(self, points: Iterator[PointRecord]) -> Iterator[tuple[PointRecord, str]]:
        """Yield each point with the text of its name and vector."""
        for batch in batched(points, _BATCH_POINTS, strict=False):
            texts = iter(format_vectors([p.vector for p in batch if p.vector], self.terms))
            for point in batch:
                text = next(texts) if point.vector else ""
                yield point, " = ".join(filter(None, [point.name, text]))

    def find_top_terms(self, cluster: ClusterRecord) -> list[tuple[str, str]]:
        """Return the terms and values of the center's largest entries; ties go by index."""
        if self.terms is None:
            return []
        indices, values = cluster.center.find_nonzero()
        order = np.argsort(-values, kind="stable")
        top = order[np.isfinite(values[order])][: self.num_words]
        entries = zip(indices[top].tolist(), values[top].tolist(), strict=True)
        return [
            (self.terms.get(index, str(index)), format_java_double(value))
            for index, value in entries
        ]


class _TextFormat(_Format):
    separator = ""

    def format_points(self, points: Iterator[PointRecord]) -> Iterator[tuple[int, str]]:
        for point, text in self.describe_points(points):
            prefix = format_java_double(point.weight)
            if point.distance is not None:
                prefix += f" : [distance={format_java_double(point.distance)}]"
            yield point.cluster, f"\t{prefix}: {text}\n"

    def format_cluster(
        self, cluster: ClusterRecord, members: Iterator[str] | None
    ) -> Iterator[str]:
        line = format_cluster(cluster, self.terms)
        too_long = self.substring is not None and len(line) > self.substring
        yield f":{line[: self.substring]}\n" if too_long else f"{line}\n"
        if self.terms is not None:
            yield "\tTop Terms: \n"
            yield from (
                f"\t\t{term:<40}=>{value:>20}\n" for term, value in self.find_top_terms(cluster)
            )
        if members is not None:
            yield "\tWeight : [props - optional]:  Point:\n"
            yield from members


class _CsvFormat(_Format):
    def format_points(self, points: Iterator[PointRecord]) -> Iterator[tuple[int, str]]:
        displayed = (replace(point, vector=None) if point.name else point for point in points)
        names = ((point.cluster, text) for point, text in self.describe_points(displayed))
        while batch := list(islice(names, 1024)):
            cells = format_csv_cells(from_strings([name for _, name in batch])).to_pylist()
            yield from zip((cluster_id for cluster_id, _ in batch), cells, strict=True)

    def format_cluster(
        self, cluster: ClusterRecord, members: Iterator[str] | None
    ) -> Iterator[str]:
        if members is not None:
            yield f"{cluster.id},"
            yield from members
            yield "\n"


class _JsonFormat(_Format):
    def format_points(self, points: Iterator[PointRecord]) -> Iterator[tuple[int, str]]:
        for point, text in self.describe_points(points):
            weight = format_java_double(point.weight)
            entry = {"weight": weight, "vector_name": point.name or text, "point": text}
            yield point.cluster, _encode_json(entry)

    def format_cluster(
        self, cluster: ClusterRecord, members: Iterator[str] | None
    ) -> Iterator[str]:
        terms = (
            f'{{"weight":{value},"term":{_encode_json(t)}}}'
            for t, value in self.find_top_terms(cluster)
        )
        line = _encode_json(format_cluster(cluster, self.terms))
        yield f'{{"top_terms":[{",".join(terms)}],"cluster":{line},'
        yield f'"cluster_id":{cluster.id},"points":['
        yield from members or ()
        yield "]}\n"


_FORMATS: dict[str, type[_Format]] = {"TEXT": _TextFormat, "CSV": _CsvFormat, "JSON": _JsonFormat}
