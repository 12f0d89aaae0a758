"""The back end inside the Spark step: it parses the input into an RDD, and writes the rows."""

import itertools
import math
import os
import posixpath
import secrets
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from typing import Any

from softcanopy.core import serialization
from softcanopy.core.dataset import Scan
from softcanopy.core.schema import FileLayout, Schema
from softcanopy.errors import InputError
from softcanopy.jobs.backends.base import (
    Backend,
    PackedDataset,
    merge_part_summaries,
    resolve_line_numbers,
)
from softcanopy.jobs.backends.spark.files import FileServerSettings
from softcanopy.jobs.backends.task_sizing import group_splits
from softcanopy.jobs.options import RunOptions
from softcanopy.jobs.storage.base import is_local_path
from softcanopy.jobs.storage.hdfs import HadoopStorage
from softcanopy.jobs.storage.registry import ANY_SCHEME
from softcanopy.jobs.storage.remote import RemoteFile
from softcanopy.pipeline.assign import Assignment
from softcanopy.spark.dataset import SparkDataset, encode_blocks
from softcanopy.tables.block_store import (
    SPLIT_BYTES,
    FileSplit,
    KeyedBlock,
    get_local_source,
    list_file_splits,
    parse_splits,
)
from softcanopy.tables.sources import Source

_MIN_PARTITION_BYTES = 4 * 2**20
_MAX_PARTITION_BYTES = 128 * 2**20  # Spark SQL's default
_CHUNK_BYTES = 2**20


@dataclass(frozen=True)
class SessionSettings:
    options: RunOptions
    file_server: FileServerSettings
    # A remote directory through which local files pass, if the executors cannot see them.
    staging_directory: str = ""
    has_local_launcher: bool = True


class SessionBackend(Backend):
    """Runs scans on a SparkContext, and is also the `PackedDataset` once it has packed."""

    row_count = 0

    def __init__(self, settings: SessionSettings) -> None:
        super().__init__(settings.options)
        self.context: Any = None
        self._counter = itertools.count()
        self.settings = settings
        self._storage = self._resources.enter_context(settings.file_server.open_storage())
        self.storages.register_storage([ANY_SCHEME], lambda: self._storage)

    def pack_input(
        self, schema: Schema, work_directory: str, scan: Scan[Any] | None = None
    ) -> tuple[PackedDataset, Any]:
        self._work_directory = work_directory
        groups = self._divide_input(schema)
        parse = partial(
            _parse_partition, self.settings.file_server, schema, self._stage_input(schema)
        )
        self._dataset = SparkDataset(self.context.parallelize(groups, len(groups)).flatMap(parse))
        with resolve_line_numbers(self.storages):
            summary = self._dataset.load_blocks(scan)
        self.row_count = self._dataset.row_count
        return self, summary

    def run[Summary](self, scan: Scan[Summary]) -> Summary:
        return self._dataset.run(scan)

    def assign(self, assignment: Assignment, directory: str) -> Any:
        is_staged = is_local_path(directory) and bool(self.settings.staging_directory)
        parent = self._staging_directory if is_staged else self._work_directory
        if is_local_path(source := f"{parent}/points-{next(self._counter)}"):
            os.mkdir(source)
        elif not is_staged:
            self._storage.make_private_directory(parent)
        write = partial(
            _write_partition, self.settings.file_server, serialization.dumps(assignment), source
        )
        records = filter(None, self._dataset.map_partitions(write))
        summary = merge_part_summaries(assignment, records, self)
        if is_staged:
            self._storage.download_directory(source, source := f"{self._work_directory}/points")
        self.storages.get_storage(directory).move_path(source, directory)
        return summary

    def _divide_input(self, schema: Schema) -> list[list[FileSplit]]:
        """Return the splits of each partition: one partition a core, within limits on its size."""
        total_bytes = sum(layout.size for layout in schema.files)
        count = min(self.context.defaultParallelism, total_bytes // _MIN_PARTITION_BYTES)
        count = max(
            count, math.ceil(total_bytes / (self.options.split_bytes or _MAX_PARTITION_BYTES))
        )
        get_source = partial(_get_source, self._storage, {})
        splits = list_file_splits(schema, self.options.split_bytes or SPLIT_BYTES, get_source)
        return group_splits(splits, count) or [[]]

    def _stage_input(self, schema: Schema) -> dict[str, str]:
        """Upload the local files if the executors need that; return their URIs by path."""
        paths = [layout.path for layout in schema.files if is_local_path(layout.path)]
        if not (paths and self.settings.staging_directory):
            return {}
        for index, path in enumerate(paths):
            os.symlink(path, f"{self.scratch}/{index}")
        self._storage.upload_directory(
            self.scratch, directory := f"{self._staging_directory}/input"
        )
        return {path: f"{directory}/{index}" for index, path in enumerate(paths)}

    @cached_property
    def _staging_directory(self) -> str:
        parent = self._storage.qualify_path(self.settings.staging_directory)
        self._storage.make_private_directory(path := f"{parent}/softcanopy-{secrets.token_hex(4)}")
        self._resources.callback(self._storage.remove_paths, [path])
        return path


def _get_source(storage: HadoopStorage, uris: dict[str, str], layout: FileLayout) -> Source:
    if not is_local_path(uri := uris.get(layout.path, layout.path)):
        # With the current size, the reader detects a changed file.
        return RemoteFile(uri, (storage.list_entries(uri) or {}).get("") or 0, storage)
    _check_visible(uri)
    return get_local_source(layout)


def _check_visible(local_path: str) -> None:
    if not os.path.exists(local_path):
        raise InputError(
            f"a Spark executor cannot find {local_path}; use a file system that all nodes share, "
            "or give --spark-tmp-dir a URI through which local files can be copied"
        )


def _parse_partition(
    file_server: FileServerSettings,
    schema: Schema,
    uris: dict[str, str],
    splits: Sequence[FileSplit],
) -> Iterator[bytes]:
    def iter_blocks() -> Iterator[KeyedBlock]:
        with file_server.open_storage() as storage:
            yield from parse_splits(schema, splits, partial(_get_source, storage, uris))

    return encode_blocks(iter_blocks())


def _write_partition(
    file_server: FileServerSettings,
    encoded_assignment: bytes,
    directory: str,
    index: int,
    keyed_blocks: Iterator[KeyedBlock],
) -> tuple[int, Any] | None:
    """Write one part file. It appears by a rename, so a repeated task only replaces it."""
    if (first := next(keyed_blocks, None)) is None:
        return None
    blocks = (keyed_block.block for keyed_block in chain([first], keyed_blocks))
    parent = posixpath.dirname(directory)
    if is_local := is_local_path(directory):
        _check_visible(directory)
    with tempfile.TemporaryDirectory(dir=parent if is_local else None) as attempt_directory:
        summary = serialization.loads(encoded_assignment).write_part(
            blocks, attempt_directory, index
        )
        for part in sorted(Path(attempt_directory).iterdir()):  # a wide Parquet part has several
            if is_local:
                part.replace(f"{directory}/{part.name}")
                continue
            with file_server.open_storage() as storage, part.open("rb") as file:
                attempt_path = f"{parent}/attempt-{secrets.token_hex(8)}"
                storage.write_chunks(attempt_path, iter(partial(file.read, _CHUNK_BYTES), b""))
                storage.move_path(attempt_path, f"{directory}/{part.name}")
    return index, summary
