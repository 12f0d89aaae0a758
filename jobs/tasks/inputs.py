"""The formats of a task's standard input. Each yields blocks, so jobs see only blocks."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any, BinaryIO

from softcanopy.core import serialization
from softcanopy.core.blocks import Block
from softcanopy.core.schema import FileLayout, Schema
from softcanopy.errors import RunError
from softcanopy.tables.block_store import KeyedBlock, StoredBlock, get_local_source, parse_splits
lazy from softcanopy.jobs.storage.hdfs import HadoopStorage
lazy from softcanopy.jobs.storage.remote import RemoteFile
lazy from softcanopy.tables.sources import Source

type StorageFactory = Callable[[], HadoopStorage]

_LENGTH_BYTES = 4


@dataclass(frozen=True)
class FileInput:
    """Each line lists splits of the schema's files, which the task reads and parses."""

    schema: Schema
    uris: dict[str, str] = field(default_factory=dict)  # by path, for tasks on a cluster

    def read_blocks(self, stream: BinaryIO, get_storage: StorageFactory) -> Iterator[KeyedBlock]:
        def get_source(layout: FileLayout) -> Source:
            if (uri := self.uris.get(layout.path)) is None:
                return get_local_source(layout)
            storage = get_storage()  # the current size lets the reader detect a changed file
            return RemoteFile(uri, (storage.list_entries(uri) or {}).get("") or 0, storage)

        return parse_splits(self.schema, _read_manifest(stream), get_source)


@dataclass(frozen=True)
class MappedInput:
    """Each line lists stored blocks, which the task maps into memory."""

    def read_blocks(self, stream: BinaryIO, get_storage: StorageFactory) -> Iterator[KeyedBlock]:
        return map(StoredBlock.load, _read_manifest(stream))


@dataclass(frozen=True)
class SequenceFileInput:
    """Hadoop passes consecutive records of a SequenceFile, in its "rawbytes" framing."""

    first_rows: dict[str, int]  # by the key of each parsing task's first split

    def read_blocks(self, stream: BinaryIO, get_storage: StorageFactory) -> Iterator[KeyedBlock]:
        # The lengths of the empty key and of the value read as one integer.
        while length := int.from_bytes(stream.read(2 * _LENGTH_BYTES)):
            if len(record := stream.read(length)) < length:
                raise RunError(f"a task received {len(record):,} of a block's {length:,} bytes")
            task_key, split, block = serialization.loads(record)
            first_row = self.first_rows[task_key] + block.first_row
            yield KeyedBlock(split, replace(block, first_row=first_row))

    @staticmethod
    def write_block(stream: BinaryIO, task_key: str, split: str, block: Block) -> None:
        """Write an empty key and one value. `block.first_row` counts from the task's first row."""
        chunks = serialization.encode_chunks((task_key, split, block))
        length = sum(map(len, chunks)).to_bytes(_LENGTH_BYTES)
        stream.writelines([bytes(_LENGTH_BYTES), length, *chunks])


type TaskInput = FileInput | MappedInput | SequenceFileInput


def _read_manifest(stream: BinaryIO) -> Iterator[Any]:
    return chain.from_iterable(map(serialization.from_text, stream))
