"""The interface through which algorithms run a scan over the data, wherever it is stored."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Protocol

from softcanopy.core.arrays import is_sparse
from softcanopy.core.blocks import BLOCK_BYTES, Block
from softcanopy.core.parallel import map_in_order
from softcanopy.core.schema import Schema
from softcanopy.errors import RunError


class Scan[Summary](Protocol):
    """One pass over the data: `summarize` is the mapper, and `merge` is the reducer."""

    def summarize(self, blocks: Iterable[Block]) -> Summary:
        """Summarize one or more consecutive blocks."""

    def merge(self, summaries: Iterable[Summary]) -> Summary:
        """Combine the summaries of disjoint rows, in input order, without modifying them."""


class Dataset(Protocol):
    """Rows over which scans can run."""

    @property
    def row_count(self) -> int: ...

    def run[Summary](self, scan: Scan[Summary]) -> Summary: ...


@dataclass(frozen=True)
class DatasetInput:
    """Points that are not in memory, which the Python functions accept in place of an array."""

    dataset: Dataset
    schema: Schema


def check_row_count(row_count: int, data: Dataset) -> None:
    """Raise `RunError` if a pass over `data` lost or duplicated rows."""
    if row_count != data.row_count:
        raise RunError(f"a pass saw {row_count:,} rows of the {data.row_count:,} that were packed")


class InMemoryDataset:
    """Sequential mode: all blocks form one split, and scans run in this process."""

    def __init__(self, blocks: Sequence[Block], row_count: int) -> None:
        self.blocks, self.row_count = blocks, row_count

    @classmethod
    def from_block(cls, block: Block) -> InMemoryDataset:
        """Split `block` into views of about `BLOCK_BYTES` each."""
        points, value_count = block.points, BLOCK_BYTES // 8
        if is_sparse(points):
            # A block's statistics have clusters x columns values, so blocks must be larger.
            value_count = min(max(3 * value_count, 4 * points.shape[1]), 16 * value_count)
        # The size of a sparse array is its number of stored values.
        blocks = block.split_rows(max(1, value_count * block.row_count // max(points.size, 1)))
        return cls(list(map_in_order(Block.with_norms, blocks)), block.row_count)

    def run[Summary](self, scan: Scan[Summary]) -> Summary:
        return scan.merge([scan.summarize(self.blocks)])
