"""Parse the input once, into a file of blocks that later passes map into memory."""

import mmap
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate
from typing import NamedTuple

from softcanopy.core import serialization
from softcanopy.core.blocks import Block
from softcanopy.core.parallel import map_in_order
from softcanopy.core.progress import get_listener
from softcanopy.core.schema import FileLayout, Schema
from softcanopy.errors import RunError
from softcanopy.tables.sources import LocalFile, Source
lazy from softcanopy.tables.reader import find_split_ranges, read_split

SPLIT_BYTES = 32 * 2**20
_MAPPED_BYTES = 2**20


class KeyedBlock(NamedTuple):
    split: str  # the key of the split that the block came from; keys sort in input order
    block: Block


def make_split_key(file: int, start: int) -> str:
    return f"{file:07d}-{start:016d}"


@dataclass(frozen=True)
class FileSplit:
    """A byte range of one of a schema's files."""

    file: int
    start: int
    end: int


@dataclass(frozen=True)
class StoredBlock:
    """The location of a serialized block, on a file system that all tasks share."""

    split: str
    path: str
    offset: int
    length: int
    row_count: int
    first_row: int = 0

    def load(self) -> KeyedBlock:
        with open(self.path, "rb", buffering=0) as file:
            if os.fstat(file.fileno()).st_size < self.offset + self.length:
                raise RunError(f"the working file {self.path} was truncated during the run")
            record = self._read_record(file.fileno())
        get_listener().advance_rows(self.row_count)
        block = serialization.loads(record)
        return KeyedBlock(self.split, replace(block, first_row=self.first_row))

    def _read_record(self, descriptor: int) -> bytes | memoryview:
        """A mapping is released with the block's arrays, which bounds resident memory. It also
        holds a file descriptor, so small blocks, of which a pass may hold many, are copied."""
        if self.length < _MAPPED_BYTES:
            return os.pread(descriptor, self.length, self.offset)
        padding = self.offset % mmap.ALLOCATIONGRANULARITY
        flags = mmap.MAP_SHARED | getattr(mmap, "MAP_POPULATE", 0)
        length, offset = self.length + padding, self.offset - padding
        mapped = mmap.mmap(descriptor, length, flags, mmap.PROT_READ, offset=offset)
        return memoryview(mapped)[padding:]


def get_local_source(layout: FileLayout) -> Source:
    return LocalFile(layout.path, layout.size)


def list_file_splits(
    schema: Schema,
    split_bytes: int = SPLIT_BYTES,
    get_source: Callable[[FileLayout], Source] = get_local_source,
) -> list[FileSplit]:
    """Split by size alone, so that canopies never depend on the number of cores."""
    return [
        FileSplit(index, start, end)
        for index, layout in enumerate(schema.files)
        for start, end in find_split_ranges(layout, get_source(layout), split_bytes)
    ]


def parse_splits(
    schema: Schema,
    splits: Iterable[FileSplit],
    get_source: Callable[[FileLayout], Source] = get_local_source,
) -> Iterator[KeyedBlock]:
    """Parse on the thread pool, and drop the blocks without rows."""
    parsers = (
        (make_split_key(split.file, split.start), parse)
        for split in splits
        for layout in [schema.files[split.file]]
        for parse in read_split(schema, layout, get_source(layout), split.start, split.end)
    )
    for keyed in map_in_order(lambda item: KeyedBlock(item[0], item[1]().with_norms()), parsers):
        if keyed.block.row_count:
            get_listener().advance_rows(keyed.block.row_count)
            yield keyed


def store_blocks(blocks: Iterable[KeyedBlock], path: str) -> Iterator[StoredBlock]:
    with open(path, "wb", opener=partial(os.open, mode=0o600)) as file:
        for split, block in blocks:
            stored = partial(StoredBlock, split, path, start := file.tell())
            file.writelines(serialization.encode_chunks(block))
            yield stored(file.tell() - start, block.row_count)


def assign_row_offsets(blocks: Iterable[StoredBlock]) -> list[StoredBlock]:
    """Sort blocks into input order, and set the `first_row` of each."""
    ordered = sorted(blocks, key=lambda block: (block.split, block.offset))
    starts = accumulate((block.row_count for block in ordered), initial=0)
    return [replace(block, first_row=start) for block, start in zip(ordered, starts, strict=False)]
