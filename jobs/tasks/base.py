"""What every job shares: the plan, blocks as input, and errors that reach the driver."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import Any

from mrjob.job import MRJob
from mrjob.protocol import BytesProtocol, BytesValueProtocol

from softcanopy.core import serialization
from softcanopy.core.parallel import use_threads
from softcanopy.errors import InputError
from softcanopy.jobs.tasks.plan import ClusterNode, DriverProcess, Plan, Subprocess, TaskFailure
from softcanopy.tables.block_store import KeyedBlock
lazy from softcanopy.jobs.storage.hdfs import HadoopStorage
lazy from softcanopy.jobs.storage.hdfs_client import FileServerClient
lazy from softcanopy.jobs.tasks.node import build_hadoop_environment, find_hadoop_program

PY4J_JAR_NAME = "py4j.jar"  # in the working directory of a task on a cluster

type Pair = tuple[bytes | None, bytes]
type Pairs = Iterator[Pair]


class BlockJob(MRJob):
    """Calls `mapper(None, blocks)` once for each task, with all of that task's blocks."""

    INPUT_PROTOCOL = BytesValueProtocol
    INTERNAL_PROTOCOL = BytesProtocol
    OUTPUT_PROTOCOL = BytesValueProtocol

    def configure_args(self) -> None:
        super().configure_args()
        self.add_file_arg("--plan", help="set by the softcanopy driver")

    @cached_property
    def plan(self) -> Plan[Any]:
        plan: Plan[Any] = serialization.loads(Path(self.options.plan).read_bytes())
        return plan

    @cached_property
    def cluster_storage(self) -> HadoopStorage:
        """The cluster's file system, for the duration of a map task on a `ClusterNode`."""
        assert isinstance(self.plan.context, ClusterNode)
        launcher = [find_hadoop_program(), "jar", os.path.abspath(PY4J_JAR_NAME)]
        client = FileServerClient(
            launcher, self.plan.context.properties, build_hadoop_environment()
        )
        self._resources.callback(client.close)
        return HadoopStorage(client)

    def read_blocks(self) -> Iterator[KeyedBlock]:
        for keyed_block in self.plan.input.read_blocks(self.stdin, lambda: self.cluster_storage):
            if isinstance(self.plan.context, ClusterNode):
                self.set_status(keyed_block.split)  # Hadoop kills a task that reports no progress
            yield keyed_block

    def map_pairs(self, pairs: Iterable[tuple[None, bytes]], step_num: int = 0) -> Pairs:
        """`pairs` is never advanced: the plan's input format reads the stream itself."""

        def map_blocks() -> Pairs:
            with ExitStack() as self._resources:
                if isinstance(self.plan.context, DriverProcess):
                    self._resources.enter_context(use_threads())
                yield from self.mapper(None, self.read_blocks())

        return self.catch_failures(map_blocks, self.encode_failure)

    def encode_failure(self, failure: TaskFailure) -> Pair:
        return None, serialization.to_text(failure)

    def catch_failures(
        self, generate_pairs: Callable[[], Pairs], encode_failure: Callable[[TaskFailure], Pair]
    ) -> Pairs:
        """Yield the generated pairs and, where the context asks for it, an error as a last pair."""
        try:
            yield from generate_pairs()
        except (InputError, ModuleNotFoundError) as error:
            if self.plan.context != Subprocess(reports_failures=True):
                raise
            yield encode_failure(TaskFailure.from_error(error))
