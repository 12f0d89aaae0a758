"""Read files as a run does, and collect the blocks for a test to inspect."""

import io
from dataclasses import dataclass

import numpy as np

from softcanopy.core.schema import Schema
from softcanopy.tables import arrow
from softcanopy.tables.block_store import get_local_source
from softcanopy.tables.inference.schema import infer_schema
from softcanopy.tables.layout import ReadOptions
from softcanopy.tables.reader import find_split_ranges, read_split
from softcanopy.tables.sources import expand_paths


@dataclass
class Table:
    schema: Schema
    blocks: list

    @property
    def points(self):
        return np.vstack([block.points for block in self.blocks])

    def get_column(self, name):
        index = self.schema.passthrough_columns.index(name)
        columns = [arrow.unpack_columns(block.passthrough_columns)[index] for block in self.blocks]
        return [value for column in columns for value in column.to_pylist()]


def load_table(*paths, split_bytes=2**30, expected=None, match_by_name=True, **options):
    schema = infer_schema(expand_paths(paths), ReadOptions(**options), expected, match_by_name)
    blocks = []
    for layout in schema.files:
        source = get_local_source(layout)
        for start, end in find_split_ranges(layout, source, split_bytes):
            blocks += [parse() for parse in list(read_split(schema, layout, source, start, end))]
    return Table(schema, blocks)


def save_file(directory, content, name="points.csv"):
    path = directory / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def make_long_rows(count=30_000):
    """Return lines of id,x,y that extend well beyond the preview."""
    return [f"r{i},{i % 97}.25,{i % 89}.5\n" for i in range(count)]


class RemoteFile:
    """A source that counts how often it is opened, and the bytes that are read."""

    def __init__(self, path):
        self.path, self.content = f"s3://bucket/{path.name}", path.read_bytes()
        self.size, self.opened, self.bytes_read = len(self.content), 0, 0

    def open(self):
        self.opened += 1
        return io.BufferedReader(_CountingStream(self))

    def read_range(self, start, length):
        return self.content[start : start + length]


class _CountingStream(io.RawIOBase):
    def __init__(self, source):
        self.source, self.content = source, io.BytesIO(source.content)

    def seek(self, offset, whence=0):
        return self.content.seek(offset, whence)

    def seekable(self):
        return True

    def readable(self):
        return True

    def readinto(self, buffer):
        count = self.content.readinto(memoryview(buffer)[:1000])
        self.source.bytes_read += count
        return count
