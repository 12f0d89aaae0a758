"""Packing and scanning in one pass. This is independent of mrjob, for sequential mode."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any

from softcanopy.core.blocks import Block
from softcanopy.core.dataset import Scan
from softcanopy.tables.block_store import KeyedBlock, StoredBlock, store_blocks


@dataclass(frozen=True)
class PackTask:
    scan: Scan[Any] | None  # runs over the blocks as they are parsed
    directory: str  # for the files that tasks write


@dataclass
class PackReport:
    """The result of one parsing task."""

    task_key: str = ""  # the key of its first split with rows; keys sort in input order
    row_count: int = 0
    summary: Any = None
    stored_blocks: list[StoredBlock] = field(default_factory=list)  # only on one machine


def summarize_blocks(blocks: Iterator[Block], scan: Scan[Any] | None) -> Any:
    """Consume `blocks`; return their summary, or None if there is no scan or no block."""
    return _reduce_items(scan.summarize if scan else None, blocks)


def store_and_scan(blocks: Iterable[KeyedBlock], path: str, scan: Scan[Any] | None) -> PackReport:
    """Write `blocks` to the local file `path`, and summarize them in the same pass."""
    report, pending = PackReport(), list[Block]()

    def record_blocks() -> Iterator[KeyedBlock]:
        for keyed_block in blocks:
            pending.append(keyed_block.block)
            yield keyed_block

    def write_blocks() -> Iterator[Block]:
        for stored_block in store_blocks(record_blocks(), path):
            report.task_key = report.task_key or stored_block.split
            report.row_count += stored_block.row_count
            report.stored_blocks.append(stored_block)
            yield pending.pop()

    report.summary = summarize_blocks(write_blocks(), scan)
    return report


def merge_reports(reports: Iterable[PackReport], scan: Scan[Any] | None) -> Any:
    """Consume `reports`, which are in input order; return None if there is no scan or no row."""
    summaries = (report.summary for report in reports if report.row_count)
    return _reduce_items(scan.merge if scan else None, summaries)


def _reduce_items[Item](
    function: Callable[[Iterator[Item]], Any] | None, items: Iterator[Item]
) -> Any:
    first = list(islice(items, 1))
    result = function(chain(first, items)) if function and first else None
    deque(items, maxlen=0)
    return result
