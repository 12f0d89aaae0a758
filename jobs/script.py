"""A scan job that also runs alone, on input files, and prints cluster lines."""

import logging
import shutil
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from functools import cached_property
from typing import Any

from softcanopy.core import serialization
from softcanopy.core.schema import Schema
from softcanopy.errors import InputError
from softcanopy.jobs.exit_status import configure_logging, run_with_exit_status
from softcanopy.jobs.read_options import add_read_options, build_read_options
from softcanopy.jobs.tasks.inputs import FileInput, MappedInput
from softcanopy.jobs.tasks.plan import DriverProcess, Plan, ScriptPlan, raise_if_failure
from softcanopy.jobs.tasks.scan import MRScan
from softcanopy.tables.block_store import KeyedBlock, list_file_splits, parse_splits
lazy from softcanopy.jobs.artifacts.initial_clusters import InitialClusters, infer_input_schema
lazy from softcanopy.jobs.backends.base import Backend, resolve_line_numbers
lazy from softcanopy.jobs.backends.launch import collect_output_lines, should_print_output
lazy from softcanopy.jobs.backends.registry import open_backend
lazy from softcanopy.jobs.options import RunOptions


class ScriptJob(MRScan):
    """Without `--plan`, the job builds its own from its options and the input's schema."""

    _prints_output = False  # if so, this process can report the tasks' failures

    def load_initial_clusters(self, backend: Backend) -> InitialClusters | None:
        return None

    def build_scan(self, schema: Schema | None, initial: InitialClusters | None) -> Any:
        """`schema` is None in a combiner or reducer that was started from a shell."""
        raise NotImplementedError

    def format_clusters(self, summary: Any) -> Iterator[bytes]:
        raise NotImplementedError

    def configure_args(self) -> None:
        super().configure_args()
        add = self.arg_parser.add_argument
        add("--measure", "--distanceMeasure", help="such as cosine or module:Class (euclidean)")
        add("--mahout", action="store_true", help="use Mahout 0.9's arithmetic and defaults")
        add("--environment", help="an archive of Python for the nodes of a cluster")
        add_read_options(self.arg_parser)

    def format_output(self, summary: Any) -> list[bytes]:
        if not isinstance(self.plan, ScriptPlan):
            return super().format_output(summary)
        return [line.rstrip() for line in self.format_clusters(summary)]

    def make_runner(self) -> Any:
        with ExitStack() as stack:
            backend = stack.enter_context(self._open_backend())
            scan, schema = self._build_task(backend, True)
            assert schema is not None
            runner = backend.create_script_runner(scan, schema, self._prints_output)
            cleanup, release = runner.cleanup, stack.pop_all().close
        runner.cleanup = lambda mode=None: (cleanup(mode), release())
        return runner

    def run_job(self) -> None:
        def run() -> None:
            level = logging.DEBUG if self.options.verbose else logging.INFO
            configure_logging(None if self.options.quiet else level)
            with self.make_runner() as runner, resolve_line_numbers():
                for line in collect_output_lines(runner):
                    if self._prints_output and not line.startswith(b"{"):
                        raise_if_failure(serialization.from_text(line))
                    if should_print_output(self):
                        self.stdout.write(line + b"\n")
            self.stdout.flush()

        self._prints_output = not self.options.output_dir
        if status := run_with_exit_status(run):
            sys.exit(status)

    @cached_property
    def plan(self) -> Plan[Any]:
        if self.options.plan:
            return super().plan
        # A task started from a shell, as in `--mapper < points.csv | sort | ... --reducer`.
        backend = self._task_backend = self._open_backend()
        scan, schema = self._build_task(backend, self.options.run_mapper)
        return ScriptPlan(scan, FileInput(schema) if schema else MappedInput(), DriverProcess())

    def read_blocks(self) -> Iterator[KeyedBlock]:
        if self.options.plan:
            yield from super().read_blocks()
        elif isinstance(source := self.plan.input, FileInput):
            with self._task_backend:
                yield from parse_splits(source.schema, list_file_splits(source.schema))

    def _open_backend(self) -> Backend:
        if self.options.runner == "spark":
            raise InputError("the job scripts do not run on Spark; use the softcanopy command")
        given = self.options
        options = RunOptions(
            runner=given.runner or "inline", measure=given.measure, environment=given.environment
        )
        return open_backend(options, script=self)

    def _build_task(self, backend: Backend, reads_input: bool) -> tuple[Any, Schema | None]:
        initial = self.load_initial_clusters(backend)
        schema = self._infer_schema(backend, initial) if reads_input else None
        return self.build_scan(schema, initial), schema

    def _infer_schema(self, backend: Backend, initial: InitialClusters | None) -> Schema:
        paths = list(self.options.args) or ["-"]
        if "-" in paths:
            paths[paths.index("-")] = stdin_path = f"{backend.scratch}/standard input"
            with open(stdin_path, "wb") as file:
                shutil.copyfileobj(self.stdin, file)
        schema = infer_input_schema(
            backend.storages, paths, build_read_options(self.options), initial
        )
        if schema.sparse:
            raise InputError("sparse input needs packing first; use the softcanopy command for it")
        return schema
