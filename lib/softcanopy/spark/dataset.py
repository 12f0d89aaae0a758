"""A dataset of blocks that Spark's executors cache, for the same scans as on any other runner."""

import pickle
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import accumulate, batched, chain, groupby
from operator import attrgetter
from typing import Any

lazy from py4j.protocol import Py4JError
lazy from pyspark import StorageLevel
lazy from pyspark.errors import PySparkException

from softcanopy.algorithms.canopy.scans import CanopyScan
from softcanopy.core import serialization
from softcanopy.core.blocks import Block
from softcanopy.core.dataset import Scan
from softcanopy.errors import InputError, RunError
from softcanopy.tables.block_store import KeyedBlock

type PartitionFunction = Callable[[int, Iterator[KeyedBlock]], Any]

_MIN_PARTITIONS_PER_JOB = 256
_PYTHON_ERROR = re.compile(
    r"^\s*([\w.]+(?:Error|Exception): (?!An error occurred|Traceback).+)", re.M
)


class SparkDataset:
    """The blocks of an RDD, in the order of its partitions.

    Parameters
    ----------
    records : pyspark.RDD
        The output of `encode_blocks` for each partition. Spark computes a partition again if its
        executor is lost, so that must give the same rows.
    """

    row_count = 0

    def __init__(self, records: Any) -> None:
        # Unlike PySpark's default level, this one neither compresses nor copies the records.
        self._records = records.persist(StorageLevel.MEMORY_AND_DISK_DESER)
        self._first_rows: list[int] = []  # of each partition, then the total

    def load_blocks(self, scan: Scan[Any] | None = None) -> Any:
        """Cache and number the rows. Return the summary of `scan`, or None if there is none."""
        row_counts = []

        def iter_summaries() -> Iterator[Any]:
            function = partial(_summarize_partition, serialization.dumps(scan))
            for row_count, summaries in self._run_tasks(function):
                row_counts.append(row_count)
                yield from summaries

        summaries = iter_summaries()
        first = next(summaries, None)
        summary = scan.merge(chain([first], summaries)) if scan and first is not None else None
        self._first_rows = list(accumulate(row_counts, initial=0))
        self.row_count = self._first_rows[-1]
        return summary

    def run[Summary](self, scan: Scan[Summary]) -> Summary:
        results = self.map_partitions(partial(_summarize_partition, serialization.dumps(scan)))
        return scan.merge(chain.from_iterable(results))

    def map_partitions(self, function: PartitionFunction) -> Iterator[Any]:
        """Yield `function(index, blocks)` of each partition in order, and check its row count."""
        for index, (row_count, result) in enumerate(self._run_tasks(function)):
            if row_count != (expected := self._first_rows[index + 1] - self._first_rows[index]):
                raise RunError(
                    f"partition {index} had {expected:,} rows, and {row_count:,} when Spark "
                    "computed it again; the input must not change during the run"
                )
            yield result

    def release_blocks(self) -> None:
        self._records.unpersist()

    def _run_tasks(self, function: PartitionFunction) -> Iterator[tuple[int, Any]]:
        """Run a bounded number of partitions per job, which bounds the driver's memory."""
        context = self._records.context
        results = self._records.mapPartitionsWithIndex(
            partial(_run_task, function, self._first_rows)
        )
        job_size = max(_MIN_PARTITIONS_PER_JOB, 4 * context.defaultParallelism)
        for indices in batched(range(results.getNumPartitions()), job_size, strict=False):
            with translate_spark_errors():
                records = context.runJob(results, iter, list(indices))
            yield from map(_decode_record, records)


def encode_blocks(keyed_blocks: Iterable[KeyedBlock]) -> Iterator[bytes]:
    """Yield the records of one partition. An InputError becomes the last record."""
    try:
        yield from (serialization.dumps((split, block)) for split, block in keyed_blocks)
    except InputError as error:
        yield _encode_error(error)


@contextmanager
def translate_spark_errors() -> Iterator[None]:
    """Raise RunError with the innermost cause, in place of Spark's nested stack traces."""
    try:
        yield
    except (Py4JError, PySparkException) as error:
        causes = _PYTHON_ERROR.findall(str(error)) or [str(error).strip().partition("\n")[0]]
        raise RunError(f"Spark failed: {causes[-1]}") from error


def _run_task(
    function: PartitionFunction, first_rows: list[int], index: int, records: Iterator[bytes]
) -> Iterator[bytes]:
    first_row, row_count = first_rows[index] if first_rows else 0, 0

    def iter_blocks() -> Iterator[KeyedBlock]:
        nonlocal row_count
        for split, block in map(_decode_record, records):
            row_count += block.row_count
            yield KeyedBlock(
                split, replace(block, first_row=first_row + row_count - block.row_count)
            )

    try:
        result = function(index, blocks := iter_blocks())
        for _ in blocks:  # counts the rows that `function` did not read
            pass
        yield serialization.dumps((row_count, result))
    except InputError as error:  # a retry would fail too, and would lose the error's type
        for _ in records:  # Spark reuses a worker only if it has read all its input
            pass
        yield _encode_error(error)


def _summarize_partition(encoded_scan: bytes, _: int, blocks: Iterator[KeyedBlock]) -> list[Any]:
    if (scan := serialization.loads(encoded_scan)) is None:
        return []
    # As in MRCanopy, each split has its own local canopies.
    groups = groupby(blocks, lambda block: isinstance(scan, CanopyScan) and block.split)
    get_block: Callable[[KeyedBlock], Block] = attrgetter("block")
    return [scan.summarize(map(get_block, group)) for _, group in groups]


def _encode_error(error: InputError) -> bytes:
    return serialization.dumps((None, pickle.dumps(error)))


def _decode_record(record: bytes) -> tuple[Any, Any]:
    key, value = serialization.loads(record)
    if key is None:
        raise pickle.loads(value)
    return key, value
