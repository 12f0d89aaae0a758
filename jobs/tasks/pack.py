"""The map-only job that parses the input into blocks, and scans each block as it is parsed."""

from collections.abc import Iterator
from dataclasses import replace

from mrjob.compat import jobconf_from_env

from softcanopy.core import serialization
from softcanopy.core.blocks import Block
from softcanopy.jobs.tasks.base import BlockJob, Pairs
from softcanopy.jobs.tasks.inputs import SequenceFileInput
from softcanopy.jobs.tasks.packing import PackReport, PackTask, store_and_scan, summarize_blocks
from softcanopy.jobs.tasks.plan import ClusterNode
from softcanopy.tables.block_store import KeyedBlock
lazy from softcanopy.jobs.tasks.node import get_attempt_id


class MRPack(BlockJob):
    """On one machine a task stores its blocks in a file and outputs their index. On a cluster it
    outputs the blocks, which Hadoop stores, and writes its report to a file."""

    def mapper(self, _: None, blocks: Iterator[KeyedBlock]) -> Pairs:
        task: PackTask = self.plan.task
        task_index = int(jobconf_from_env("mapreduce.task.partition", 0))
        if isinstance(self.plan.context, ClusterNode):
            report = self._output_blocks(task, blocks)
            attempt_path = f"{self.plan.context.report_directory}/{get_attempt_id()}"
            self.cluster_storage.write_chunks(attempt_path, [serialization.dumps(report)])
            path = f"{task.directory}/pack-{report.task_key}-{task_index}"  # sorts in input order
            self.cluster_storage.move_path(attempt_path, path)
        else:
            path = f"{task.directory}/blocks-{task_index}"
            yield None, serialization.to_text(store_and_scan(blocks, path, task.scan))

    def _output_blocks(self, task: PackTask, blocks: Iterator[KeyedBlock]) -> PackReport:
        report = PackReport()

        def write_blocks() -> Iterator[Block]:
            for split, block in blocks:
                report.task_key = report.task_key or split
                numbered_block = replace(block, first_row=report.row_count)
                SequenceFileInput.write_block(self.stdout, report.task_key, split, numbered_block)
                report.row_count += block.row_count
                yield block

        report.summary = summarize_blocks(write_blocks(), task.scan)
        self.stdout.flush()
        return report


if __name__ == "__main__":
    MRPack.run()
