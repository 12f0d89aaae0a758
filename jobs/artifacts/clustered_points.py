"""Reads softcanopy's clusteredPoints as clusterdump's records.

The part files hold no features, so the vectors and distances come from the run's input, if that
still exists unchanged.
"""

import csv
import io
import json
import posixpath
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import fields
from itertools import batched, chain
from operator import itemgetter
from typing import Any

import numpy as np
lazy import pyarrow.parquet

from softcanopy.core.arrays import Points, is_sparse, resize_columns
from softcanopy.core.blocks import Block
from softcanopy.core.formatting import format_count
from softcanopy.core.limits import MAX_LINE_BYTES
from softcanopy.errors import InputError, LineError
from softcanopy.jobs.artifacts.ownership import STATE_FILE
from softcanopy.jobs.artifacts.stored_results import iter_blocks
from softcanopy.jobs.exit_status import write_warning
from softcanopy.jobs.storage.registry import StorageRegistry
from softcanopy.mahout.records import PointRecord, iter_row_vectors
from softcanopy.models.base import Model
from softcanopy.tables.layout import ReadOptions
from softcanopy.tables.sources import Source
lazy from softcanopy.tables.inference.schema import infer_schema

type Row = tuple[Any, ...]  # row number, cluster, membership and name; text if from CSV

_RESULT_COLUMNS = ("row", "cluster", "membership")
_DISTANCES_PER_BATCH = 2**20
_MEMBERSHIP_TOLERANCE = 1e-3


def read_point_records(
    storages: StorageRegistry,
    parts: Sequence[Source],
    model: Model | None,
    clusters_directory: str,
    max_per_cluster: int | None,
) -> Iterator[PointRecord]:
    """Yield the first `max_per_cluster` rows of each cluster in `parts`, in row order."""
    roles = model.notes.excluded_columns if model else {}
    name_column = next((name for name, role in roles.items() if role in ("id", "name")), "row")

    def read_first_number(part: Source) -> int:
        return int(next(_iter_part_rows(part, "row"), (0,))[0])

    parts = sorted(parts, key=read_first_number)
    all_rows = (row for part in parts for row in _iter_part_rows(part, name_column))
    try:
        blocks = _open_input(storages, model, clusters_directory, parts[0].path)
    except InputError as error:
        write_warning(f"the points are listed without their vectors: {error}")
        yield from map(_to_record, _limit_rows(all_rows, max_per_cluster, None))
        return
    assert model is not None
    changed_count = 0
    for record in _join_input(_limit_rows(all_rows, max_per_cluster, model.k), blocks, model):
        changed_count += record.vector is None
        yield record
    if changed_count:
        count = format_count(changed_count, "point")
        write_warning(f"the run's input has changed, so the dump has {count} without a vector")


def _to_record(row: Row) -> PointRecord:
    return PointRecord(int(row[1]), float(row[2]), None, str(row[3]))


def _limit_rows(rows: Iterable[Row], max_per_cluster: int | None, k: int | None) -> Iterator[Row]:
    """Yield the assigned rows within the limit, and stop once all `k` clusters have reached it."""
    counts, full_count = Counter[Any](), 0
    for row in rows:
        if row[1] not in ("", None) and counts[row[1]] != max_per_cluster:
            yield row
            counts[row[1]] += 1
            if (full_count := full_count + (counts[row[1]] == max_per_cluster)) == k:
                return


def _join_input(
    rows: Iterator[Row], blocks: Iterator[Block], model: Model
) -> Iterator[PointRecord]:
    """Add each row's vector and distance, parsing the input only up to the last row.

    A row whose stored membership the model does not reproduce has been edited, and gets neither.
    """
    row, block_end = next(rows, None), 0
    while row and (block := next(blocks, None)):
        block_start, block_end, selected = block_end, block_end + block.row_count, []
        while row and int(row[0]) <= block_end:
            selected.append(row)
            row = next(rows, None)
        for batch in batched(selected, max(1, _DISTANCES_PER_BATCH // model.k), strict=False):
            points = block.points[np.array([int(entry[0]) - 1 - block_start for entry in batch])]
            yield from _build_records(batch, points, model)
    yield from map(_to_record, chain([row] if row else [], rows))


def _build_records(rows: Sequence[Row], points: Points, model: Model) -> Iterator[PointRecord]:
    clusters, weights = [int(row[1]) for row in rows], [float(row[2]) for row in rows]
    entries = np.arange(len(rows)), np.minimum(clusters, model.k - 1)
    errors = np.abs(model.memberships(points)[entries] - weights)
    unchanged_mask = (errors <= _MEMBERSHIP_TOLERANCE) & (entries[1] == clusters)
    distances = model.distances(points)[entries].tolist()
    vectors = iter_row_vectors(
        resize_columns(points, model.space.width) if is_sparse(points) else np.nan_to_num(points)
    )
    names = [str(row[3]) for row in rows]
    records = map(PointRecord, clusters, weights, distances, names, vectors, strict=True)
    for row, record, is_unchanged in zip(rows, records, unchanged_mask.tolist(), strict=True):
        yield record if is_unchanged else _to_record(row)


def _iter_part_rows(part: Source, name_column: str) -> Iterator[Row]:
    def select_columns(names: Sequence[str]) -> list[str]:
        if not set(_RESULT_COLUMNS) <= set(names):
            raise LineError(part.path, 1, "expected the header of clusteredPoints; check `points=`")
        return [*_RESULT_COLUMNS, name_column if name_column in names else "row"]

    with part.open() as stream:
        if part.path.endswith(".parquet"):
            file = pyarrow.parquet.ParquetFile(stream)
            columns = select_columns(file.schema_arrow.names)
            for batch in file.iter_batches(2**12, columns=list(set(columns))):
                yield from zip(*(batch[name].to_pylist() for name in columns), strict=True)
            return
        csv.field_size_limit(MAX_LINE_BYTES)
        reader = csv.reader(io.TextIOWrapper(stream, "utf-8", "replace", newline=""))
        header = next(reader, [])
        yield from map(itemgetter(*map(header.index, select_columns(header))), filter(None, reader))


def _open_input(
    storages: StorageRegistry, model: Model | None, clusters_directory: str, part_path: str
) -> Iterator[Block]:
    """Return the blocks of the input that `model` was fitted on and `part_path` refers to."""
    state = storages.read_file(f"{clusters_directory}/{STATE_FILE}")
    output_directory = posixpath.dirname(clusters_directory)
    if not (
        model and state and storages.resolve_path(part_path).startswith(f"{output_directory}/")
    ):
        raise InputError("they are not beside their model.json")
    sources = storages.list_sources([path for path, _ in model.notes.inputs])
    if [source.size for source in sources] != [size for _, size in model.notes.inputs]:
        raise InputError("the run's input has changed")
    option_names = {field.name for field in fields(ReadOptions)}
    options: dict[str, Any] = {
        name: tuple(value) if isinstance(value, list) else value
        for name, value in json.loads(state)["parameters"].items()
        if name in option_names
    }
    features = model.features or None
    schema = infer_schema(sources, ReadOptions(**options), features, model.has_feature_names)
    return iter_blocks(schema, sources)
