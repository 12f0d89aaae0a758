"""One scan as one MapReduce step: mappers summarize blocks, and a single reducer merges."""

from collections.abc import Iterable, Iterator
from itertools import chain, groupby, islice
from typing import Any

from softcanopy.core import serialization
from softcanopy.core.blocks import Block
from softcanopy.jobs.tasks.base import BlockJob, Pair, Pairs
from softcanopy.jobs.tasks.plan import TaskFailure, raise_if_failure
from softcanopy.tables.block_store import KeyedBlock

REDUCER_KEY = b"all"  # mrjob's own runners ignore a request for a single reducer


class MRScan(BlockJob):
    """A value is a sort key, a row count and a summary, separated by tabs.

    Sorted values are in input order. The output is the merged summary and its row count.
    """

    SORT_VALUES = True
    JOBCONF = {"mapreduce.job.reduces": "1"}

    # These two describe the summary that is being computed.
    _sort_key = b""
    _row_count = 0

    def get_group_key(self, keyed_block: KeyedBlock) -> str:
        """Consecutive blocks with equal group keys are summarized together."""
        return ""

    def format_output(self, summary: Any) -> list[bytes]:
        return [serialization.to_text((summary, self._row_count))]

    def mapper(self, _: None, blocks: Iterator[KeyedBlock]) -> Pairs:
        for _group_key, group in groupby(blocks, self.get_group_key):
            yield self._encode_pair(self.plan.task.summarize(self._count_rows(group)))

    def combine_values(self, key: bytes, values: Iterator[bytes]) -> Pairs:
        """The combiner of a scan whose merge is associative."""

        def combine_pairs() -> Pairs:
            first, *second = islice(values, 2)
            if not second:  # a mapper emits once, so there is usually nothing to decode
                yield key, first
                return
            self._sort_key = first.partition(b"\t")[0]
            yield self._encode_pair(self._merge_values(chain([first], second, values)))

        return self.catch_failures(combine_pairs, self.encode_failure)

    def reducer(self, _: bytes, values: Iterator[bytes]) -> Pairs:
        def reduce_values() -> Pairs:
            return ((None, line) for line in self.format_output(self._merge_values(values)))

        return self.catch_failures(reduce_values, super().encode_failure)

    def encode_failure(self, failure: TaskFailure) -> Pair:
        return self._encode_pair(failure)

    def _merge_values(self, values: Iterable[bytes]) -> Any:
        def decode_summaries() -> Iterator[Any]:
            self._row_count = 0
            for value in values:
                start = value.rindex(b"\t") + 1  # a view, as the summary can take gigabytes
                self._row_count += int(value[:start].split(b"\t")[1])
                yield raise_if_failure(serialization.from_text(memoryview(value)[start:]))

        return self.plan.task.merge(decode_summaries())

    def _encode_pair(self, record: Any) -> Pair:
        text = serialization.to_text(record)
        return REDUCER_KEY, b"%s\t%d\t%s" % (self._sort_key, self._row_count, text)

    def _count_rows(self, group: Iterator[KeyedBlock]) -> Iterator[Block]:
        self._row_count = 0
        for split, block in group:
            if not self._row_count:
                self._sort_key = b"%s-%016d" % (split.encode(), block.first_row)
            self._row_count += block.row_count
            yield block


if __name__ == "__main__":
    MRScan.run()
