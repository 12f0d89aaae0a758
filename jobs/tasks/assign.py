"""The map-only job that assigns every row to its cluster."""

import tempfile
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from mrjob.compat import jobconf_from_env

from softcanopy.core import serialization
from softcanopy.jobs.tasks.base import BlockJob, Pairs
from softcanopy.jobs.tasks.inputs import SequenceFileInput
from softcanopy.jobs.tasks.plan import AssignTask, ClusterNode
from softcanopy.tables.block_store import KeyedBlock
lazy from softcanopy.jobs.tasks.node import get_attempt_id

_CHUNK_BYTES = 2**22


class MRAssign(BlockJob):
    """A task writes its own part files, as streaming output would alter tabs, line ends and
    Parquet. Its output is its part index and the assignment's summary."""

    def mapper(self, _: None, keyed_blocks: Iterator[KeyedBlock]) -> Pairs:
        task: AssignTask = self.plan.task
        blocks = (keyed_block.block for keyed_block in keyed_blocks)
        if (first := next(blocks, None)) is None:
            return
        blocks = (block for block in chain([first], blocks))
        if not isinstance(context := self.plan.context, ClusterNode):
            index = int(jobconf_from_env("mapreduce.task.partition", 0))
            summary = task.assignment.write_part(blocks, task.directory, index)
        else:
            assert isinstance(self.plan.input, SequenceFileInput)
            index = list(self.plan.input.first_rows.values()).index(first.first_row)
            with tempfile.TemporaryDirectory(dir=".") as local_directory:
                summary = task.assignment.write_part(blocks, local_directory, index)
                for path in Path(local_directory).iterdir():
                    attempt_path = f"{context.report_directory}/{get_attempt_id()}"
                    self.cluster_storage.write_chunks(attempt_path, self._read_chunks(path))
                    self.cluster_storage.move_path(attempt_path, f"{task.directory}/{path.name}")
        yield None, serialization.to_text((index, summary))

    def _read_chunks(self, path: Path) -> Iterator[bytes]:
        with path.open("rb") as file:
            while chunk := file.read(_CHUNK_BYTES):
                self.set_status(f"uploading {path.name}")
                yield chunk


if __name__ == "__main__":
    MRAssign.run()
