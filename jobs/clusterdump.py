"""The clusterdump command, for softcanopy's output and for Mahout's."""

import io
import os
import posixpath
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import repeat
from typing import Any, TextIO

from softcanopy.clusterdump.dump import write_dump
from softcanopy.core.files import open_atomically
from softcanopy.errors import InputError
from softcanopy.jobs.artifacts.clustered_points import read_point_records
from softcanopy.jobs.artifacts.output_directory import find_final_clusters, is_result_path
from softcanopy.jobs.artifacts.stored_results import (
    extract_vectors,
    iter_streams,
    list_parts,
    read_cluster_records,
    read_model,
)
from softcanopy.jobs.options import RunOptions
from softcanopy.jobs.run import open_session
from softcanopy.mahout.records import ClusterRecord, PointRecord, iter_row_vectors
from softcanopy.tables.sources import Source
lazy from softcanopy.mahout.clusters import read_clustered_points, read_clusters
lazy from softcanopy.mahout.dictionary import read_dictionary


def clusterdump(
    clusters: str,
    out: str | None = None,
    *,
    points: str | None = None,
    output_format: str = "TEXT",
    sample_points: int | None = None,
    substring: int | None = None,
    dictionary: str | None = None,
    dictionary_type: str = "text",
    num_words: int = 10,
    **options: Any,
) -> None:
    """Write the `clusters`, and their `points`, to the local file `out` or to standard output."""
    with open_session(RunOptions(**options)) as backend:
        storages = backend.storages
        directory = find_final_clusters(storages.get_storage(clusters), clusters)
        cluster_parts, point_parts, dictionary_parts = (
            list_parts(storages, path) if path else [] for path in (directory, points, dictionary)
        )
        terms = None
        if dictionary:
            terms = read_dictionary(iter_streams(dictionary_parts), dictionary_type)
        model = read_model(storages, posixpath.dirname(directory), backend.options.measure)
        if cluster_parts[0].read_range(0, 3) == b"SEQ":
            records = read_clusters(iter_streams(cluster_parts)).in_file_order
        else:
            records = _read_clusters(cluster_parts, directory, model.space.width if model else 0)
        members: Iterable[PointRecord] = ()
        if point_parts and point_parts[0].read_range(0, 3) == b"SEQ":
            members = read_clustered_points(iter_streams(point_parts))
        elif point_parts:
            members = read_point_records(storages, point_parts, model, directory, sample_points)
        read_paths = [source.path for source in (*cluster_parts, *point_parts, *dictionary_parts)]
        read_paths += [path for path, _ in model.notes.inputs] if model else []
        with _open_destination(out, read_paths, posixpath.dirname(directory)) as stream:
            write_dump(
                stream,
                records,
                members,
                output_format=output_format,
                sample_points=sample_points,
                substring=substring,
                dictionary=terms,
                num_words=num_words,
            )


def _read_clusters(parts: Sequence[Source], path: str, width: int) -> list[ClusterRecord]:
    records = read_cluster_records(parts)
    centers, radii = (
        iter_row_vectors(extract_vectors(records, field, path, width))
        if all(field in record for record in records)
        else repeat(None)
        for field in ("center", "radius")
    )
    return [
        ClusterRecord(
            record.get("id", index),
            "canopy" if "seed" in record else "fuzzy",
            record.get("n", 0),
            center,
            radius,
            bool(record.get("converged")),
        )
        for index, (record, center, radius) in enumerate(zip(records, centers, radii, strict=False))
        if center
    ]


@contextmanager
def _open_destination(
    out: str | None, read_paths: Sequence[str], output_directory: str
) -> Iterator[TextIO]:
    """Open `out` for the dump. A regular file is replaced only once the dump is complete."""
    if out is None:
        yield sys.stdout
        return
    if os.path.isdir(out) or "://" in out:
        raise InputError(f"`out=` names a local file for the dump, and {out} is not one")
    target = os.path.realpath(out)
    if target in map(os.path.realpath, read_paths) or is_result_path(target, output_directory):
        raise InputError(f"the dump would replace {out}, which its run depends on; change `out=`")
    if not (is_device := os.path.exists(out) and not os.path.isfile(out)):
        os.makedirs(os.path.dirname(target), exist_ok=True)
    with (
        open(out, "wb") if is_device else open_atomically(target) as file,
        io.TextIOWrapper(file, "utf-8") as stream,
    ):
        yield stream
