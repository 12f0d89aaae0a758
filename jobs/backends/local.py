"""The back end of the inline and local runners.

A job's input lines only refer to splits, so mrjob never copies the data, and tasks map the packed
blocks directly from the working directory.
"""

from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import Any

from softcanopy.core import serialization
from softcanopy.core.dataset import Scan, check_row_count
from softcanopy.core.parallel import count_available_cores
from softcanopy.core.schema import Schema
from softcanopy.errors import RunError
from softcanopy.jobs.backends.sequential import SequentialBackend
from softcanopy.jobs.tasks.inputs import FileInput, MappedInput
from softcanopy.jobs.tasks.packing import PackReport, PackTask
from softcanopy.jobs.tasks.plan import (
    AssignTask,
    DriverProcess,
    Plan,
    ScriptPlan,
    Subprocess,
    TaskContext,
    raise_if_failure,
)
lazy from softcanopy.jobs.backends.bundle import write_bundle
lazy from softcanopy.jobs.backends.inline_runner import InlineRunner
lazy from softcanopy.jobs.backends.launch import (
    TASK_ARGUMENTS,
    collect_output_lines,
    create_job,
    extend_arguments,
    format_manifest,
    translate_mrjob_errors,
)
lazy from softcanopy.jobs.backends.local_runner import LocalRunner, WorkerPool
lazy from softcanopy.jobs.tasks.assign import MRAssign
lazy from softcanopy.jobs.tasks.base import BlockJob
lazy from softcanopy.jobs.tasks.pack import MRPack
lazy from softcanopy.pipeline.assign import Assignment


class LocalBackend(SequentialBackend):
    """Runs the sequential back end's steps as mrjob jobs."""

    def run[Summary](self, scan: Scan[Summary]) -> Summary:
        plan = Plan(scan, MappedInput(), self._get_context())
        records: list[tuple[Summary, int]] = self._run_job(
            self.get_job_class(scan), plan, self._block_manifest
        )
        if len(records) != 1:
            raise RunError(f"a job gave {len(records)} results instead of one")
        check_row_count(records[0][1], self)
        return records[0][0]

    def create_script_runner(self, scan: Scan[Any], schema: Schema, reports_failures: bool) -> Any:
        assert self._script is not None
        plan = ScriptPlan(scan, FileInput(schema), self._get_context(reports_failures))
        manifest = self._write_file_manifest(schema)
        return self._create_runner(extend_arguments(self._script, self._write_plan(plan), manifest))

    def _pack_splits(self, schema: Schema, scan: Scan[Any] | None) -> list[PackReport]:
        plan = Plan(PackTask(scan, self._work_directory), FileInput(schema), self._get_context())
        return self._run_job(MRPack, plan, self._write_file_manifest(schema))

    def _write_parts(self, assignment: Assignment, directory: str) -> list[tuple[int, Any]]:
        plan = Plan(AssignTask(assignment, directory), MappedInput(), self._get_context())
        return self._run_job(MRAssign, plan, self._block_manifest)

    def _get_context(self, reports_failures: bool = True) -> TaskContext:
        return DriverProcess() if self.options.runner == "inline" else Subprocess(reports_failures)

    def _run_job(self, job_class: type[BlockJob], plan: Plan[Any], manifest: str) -> list[Any]:
        core_count = self.options.threads or count_available_cores()
        options = ["-r", self.options.runner, f"--num-cores={core_count}", *self._write_plan(plan)]
        job = create_job(job_class, [*options, *self.options.mrjob_args, manifest])
        with self._create_runner(job) as runner:
            lines = collect_output_lines(runner)
        return [raise_if_failure(serialization.from_text(line)) for line in lines]

    def _create_runner(self, job: BlockJob) -> Any:
        with translate_mrjob_errors():
            if self.options.runner == "inline":
                return InlineRunner(**job._runner_kwargs() | {"mrjob_cls": type(job)})
            return LocalRunner(self._worker_pool, **job._runner_kwargs())

    def _write_plan(self, plan: Plan[Any]) -> list[str]:
        """Return the options that send `plan`, and the library too, to a job's tasks."""
        (path := Path(self.scratch, "plan")).write_bytes(serialization.dumps(plan))
        if isinstance(plan.context, DriverProcess):
            return [f"--plan={path}"]
        return [f"--plan={path}", f"--cmdenv=PYTHONPATH={self._bundle}", *TASK_ARGUMENTS]

    def _write_file_manifest(self, schema: Schema) -> str:
        return self._write_manifest("files", ([split] for split in self._list_splits(schema)))

    def _write_manifest(self, name: str, lines: Iterable[Sequence[Any]]) -> str:
        (path := Path(self.scratch, name)).write_bytes(format_manifest(lines))
        return str(path)

    @cached_property
    def _block_manifest(self) -> str:
        splits = groupby(self._stored_blocks, lambda block: block.split)
        return self._write_manifest("blocks", (list(blocks) for _, blocks in splits))

    @cached_property
    def _bundle(self) -> str:
        return write_bundle(self.scratch, self.options.custom_modules)

    @cached_property
    def _worker_pool(self) -> WorkerPool:
        self._resources.callback((pool := WorkerPool()).close)
        return pool
