"""The base of the Hadoop and EMR back ends: streaming jobs over blocks in SequenceFiles.

A parsing task receives a list of splits, reads their byte ranges itself, and outputs one
SequenceFile of blocks. Hadoop passes those files to the tasks of all later jobs.
"""

import hashlib
import json
import math
import os
import posixpath
import secrets
import socket
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import accumulate, count
from pathlib import Path
from typing import Any
from urllib.parse import quote

from py4j.java_gateway import find_jar_path

from softcanopy.core import serialization
from softcanopy.core.dataset import Scan, check_row_count
from softcanopy.core.schema import FileLayout, Schema
from softcanopy.errors import InputError, RunError
from softcanopy.jobs.backends import task_sizing
from softcanopy.jobs.backends.base import (
    Backend,
    PackedDataset,
    merge_part_summaries,
    resolve_line_numbers,
)
from softcanopy.jobs.backends.bundle import write_bundle
from softcanopy.jobs.backends.launch import (
    TASK_ARGUMENTS,
    create_job,
    extend_arguments,
    format_manifest,
    translate_mrjob_errors,
)
from softcanopy.jobs.backends.streaming_runner import StepSettings
from softcanopy.jobs.storage.base import is_local_path
from softcanopy.jobs.storage.registry import ANY_SCHEME
from softcanopy.jobs.storage.remote import RemoteFile, RemoteStorage
from softcanopy.jobs.tasks.assign import MRAssign
from softcanopy.jobs.tasks.base import PY4J_JAR_NAME, BlockJob
from softcanopy.jobs.tasks.inputs import FileInput, SequenceFileInput
from softcanopy.jobs.tasks.node import escape_glob
from softcanopy.jobs.tasks.pack import MRPack
from softcanopy.jobs.tasks.packing import PackReport, PackTask, merge_reports
from softcanopy.jobs.tasks.plan import AssignTask, ClusterNode, Plan, ScriptPlan, TaskFailure
from softcanopy.jobs.tasks.scan import MRScan
from softcanopy.tables.block_store import SPLIT_BYTES, get_local_source, list_file_splits
from softcanopy.tables.sources import Source
lazy from softcanopy.pipeline.assign import Assignment

_MAX_SPLIT_COUNT = 4096  # the driver reads the line at each boundary between text splits
_MIN_SPLIT_SIZE = "mapreduce.input.fileinputformat.split.minsize"
_NO_SPECULATION = {"mapreduce.map.speculative": False}  # two attempts would write one file
_OWNER_ONLY = {"fs.permissions.umask-mode": "077"}
# Arrow's own allocator reserves a gigabyte, which YARN counts against the task's virtual memory.
_NODE_ARGUMENTS = ["--cmdenv=ARROW_DEFAULT_MEMORY_POOL=system", "--cmdenv=MALLOC_ARENA_MAX=2"]


class StreamingBackend(Backend):
    """Packs the input into the cluster's file system, and is then also the `PackedDataset`."""

    runner_class: Any
    remote_schemes: Sequence[str] = (ANY_SCHEME,)
    row_count = 0

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.storages.register_storage(self.remote_schemes, lambda: self.remote_storage)
        script = self._script and extend_arguments(self._script, self.options.mrjob_args)
        with translate_mrjob_errors():
            self._mrjob_options = (script or self._create_job(MRPack))._runner_kwargs()
        self._token, self._counter = secrets.token_hex(4), count()
        self._temporary_paths: list[str] = []
        self._shipped_uris: dict[tuple[str, int, int], str] = {}
        self._work_directory = ""

    def __exit__(self, *error: object) -> None:
        try:
            if error[0] is None:
                self._remove_paths(self._temporary_paths)
            else:  # a job that was being killed may have written since the driver cleaned OUT
                with suppress(InputError, RunError):
                    self._remove_paths([*self._temporary_paths, self._work_directory])
        finally:
            super().__exit__(*error)

    @property
    def remote_storage(self) -> RemoteStorage:
        """The cluster's file system."""
        raise NotImplementedError

    @property
    def temporary_directory(self) -> str:
        """mrjob's temporary directory on the cluster's file system."""
        raise NotImplementedError

    @property
    def user_properties(self) -> dict[str, str]:
        """The Hadoop properties that the user set, which apply to file access too."""
        raise NotImplementedError

    @property
    def default_properties(self) -> dict[str, Any]:
        """The Hadoop properties of every job on this kind of cluster."""
        return {}

    def count_slots(self) -> int:
        """Return how many map tasks the cluster can run at once."""
        raise NotImplementedError

    def ship_file(self, path: str, name: str) -> str:
        """Return a URI from which Hadoop can copy a local file; each file is uploaded once."""
        status = os.stat(path)
        if (key := (path, status.st_size, status.st_mtime_ns)) not in self._shipped_uris:
            directory = f"{self._run_directory}/{self._token}-files-{next(self._counter)}"
            self._upload_files({name: Path(path)}, directory)
            self._shipped_uris[key] = quote(f"{directory}/{name}", safe=":/")
        return self._shipped_uris[key]

    def read_task_error(self, error_prefix: str) -> Exception | None:
        """Return an error of a job's failed attempts, preferably one about the input."""
        reports = self.remote_storage.read_files(*posixpath.split(error_prefix))
        errors = [TaskFailure(*json.loads(report)).to_error() for report in reports]
        error = max(errors[::-1], key=lambda error: isinstance(error, InputError), default=None)
        if error:
            try:
                with resolve_line_numbers(self.storages):
                    raise error
            except (InputError, RunError) as resolved_error:
                return resolved_error
        return None

    def pack_input(
        self, schema: Schema, work_directory: str, scan: Scan[Any] | None = None
    ) -> tuple[PackedDataset, Any]:
        if is_local_path(work_directory):
            self._download_directory = f"{work_directory}/points"
            work_directory = self._choose_remote_directory(work_directory)
        file_input, settings, task_count = self._stage_input(schema, work_directory)
        settings.output_format = "org.apache.hadoop.mapred.SequenceFileOutputFormat"
        settings.required_properties |= _NO_SPECULATION | {"stream.map.output": "rawbytes"}
        directory = self._context.report_directory
        plan = Plan(PackTask(scan, directory), file_input, self._context)
        runner = self._run_job(MRPack, plan, self._manifest_path, settings)
        self._packed_directory = runner.get_output_dir()
        self.remote_storage.remove_paths([f"{self._work_directory}/input"])
        task_rows: list[tuple[str, int]] = []

        def read_reports() -> Iterator[PackReport]:
            for content in self.remote_storage.read_files(directory, "pack-"):
                report: PackReport = serialization.loads(content)
                task_rows.append((report.task_key, report.row_count))
                yield report

        summary = merge_reports(read_reports(), scan)
        if len(task_rows) != task_count:
            raise RunError(f"{len(task_rows)} parsing tasks reported instead of {task_count}")
        row_counts = {key: row_count for key, row_count in task_rows if row_count}
        *first_rows, self.row_count = accumulate(row_counts.values(), initial=0)
        self._packed_input = SequenceFileInput(dict(zip(row_counts, first_rows, strict=True)))
        return self, summary

    def run[Summary](self, scan: Scan[Summary]) -> Summary:
        job_class, plan = self.get_job_class(scan), Plan(scan, self._packed_input, self._context)
        # A job that groups its blocks by split needs each split in one task.
        can_divide = job_class.get_group_key is MRScan.get_group_key
        settings = self._configure_packed_input(self._choose_split_size(plan) if can_divide else 0)
        records: list[tuple[Summary, int]] = self._collect_records(job_class, plan, settings)
        check_row_count(records[0][1] if records else 0, self)
        return records[0][0]

    def assign(self, assignment: Assignment, directory: str) -> Any:
        source = f"{self._work_directory}/points-{next(self._counter)}"
        self.remote_storage.make_directories(source)
        settings = self._configure_packed_input(0)
        settings.required_properties |= _NO_SPECULATION
        plan = Plan(AssignTask(assignment, source), self._packed_input, self._context)
        records = self._collect_records(MRAssign, plan, settings)
        summary = merge_part_summaries(assignment, records, self)
        if is_local_path(directory):
            os.makedirs(os.path.dirname(self._download_directory), mode=0o700, exist_ok=True)
            self.remote_storage.download_directory(source, self._download_directory)
            source = self._download_directory
        self.storages.get_storage(directory).move_path(source, directory)
        return summary

    def create_script_runner(self, scan: Scan[Any], schema: Schema, reports_failures: bool) -> Any:
        assert self._script is not None
        file_input, settings, _ = self._stage_input(schema, self._run_directory)
        options = self._write_plan(ScriptPlan(scan, file_input, self._context))
        job = extend_arguments(self._script, options, _escape_input_path(self._manifest_path))
        return self.create_runner(job, settings)

    def create_runner(self, job: BlockJob, settings: StepSettings) -> Any:
        index, options = next(self._counter), job._runner_kwargs()
        output_directory = options["output_dir"] or f"{self._work_directory}/job-{index}"
        runner = self.runner_class(**options | {"output_dir": output_directory})
        settings.default_properties |= self.default_properties
        settings.default_properties |= {} if options["output_dir"] else _OWNER_ONLY
        runner.backend, runner.settings = self, settings
        runner.error_prefix = f"{self._context.report_directory}/error-{index}-"
        return runner

    def _choose_remote_directory(self, local_directory: str) -> str:
        """The name depends only on OUT, so that a later run can remove what a killed one left."""
        key = f"{socket.gethostname()} {local_directory}".encode(errors="replace")
        directory = f"{self.temporary_directory}/softcanopy-{hashlib.sha256(key).hexdigest()[:16]}"
        self._remove_paths([directory] if self.options.resume or self.options.overwrite else [])
        self._temporary_paths.append(directory)
        return directory

    def _stage_input(self, schema: Schema, parent: str) -> tuple[FileInput, StepSettings, int]:
        """Create the working directory, with the local input files and the manifest of splits.

        Its name is unique, which keeps a killed run's last job out of the next run's files.
        """
        if ":" in parent.split("/", 3)[3]:
            raise InputError(f"Hadoop cannot read {parent}, as the path contains ':'; change it")
        self._work_directory = directory = f"{parent}/{self._token}"
        self._context = ClusterNode(f"{directory}/reports", self.user_properties)
        self._manifest_path = f"{directory}/manifest"
        uris, files = {}, dict[str, Path | bytes]({"reports/_": b""})
        for index, path in enumerate(layout.path for layout in schema.files):
            uris[path] = f"{directory}/input/{index}" if is_local_path(path) else path
            files |= {f"input/{index}": Path(path)} if is_local_path(path) else {}
        task_splits = self._divide_input(schema)
        self._upload_files(files | {"manifest": format_manifest(task_splits)}, directory)
        # Under Kerberos, Hadoop obtains tokens only for the file systems that a job names.
        servers = {"/".join(uri.split("/")[:3]) + "/" for uri in uris.values()}
        user_servers = self.user_properties.get("mapreduce.job.hdfs-servers", "${fs.defaultFS}")
        properties = {
            "mapreduce.input.lineinputformat.linespermap": 1,
            "mapreduce.job.hdfs-servers": ",".join([user_servers, *sorted(servers)]),
        }
        input_format = "org.apache.hadoop.mapred.lib.NLineInputFormat"
        settings = StepSettings(input_format, required_properties=properties)
        return FileInput(schema, uris), settings, len(task_splits)

    def _divide_input(self, schema: Schema) -> Sequence[Sequence[Any]]:
        """Return the splits of each parsing task."""

        def get_source(layout: FileLayout) -> Source:
            if is_local_path(layout.path):
                return get_local_source(layout)
            return RemoteFile(layout.path, layout.size, self.remote_storage)

        total_bytes, split_bytes = sum(f.size for f in schema.files), self.options.split_bytes
        if split_bytes:
            task_count = math.ceil(total_bytes / split_bytes)
        else:
            split_bytes = max(SPLIT_BYTES, total_bytes // _MAX_SPLIT_COUNT)
            cpu_seconds = total_bytes * task_sizing.PARSE_SECONDS_PER_BYTE
            task_count = task_sizing.choose_task_count(cpu_seconds, self.count_slots)
        splits = list_file_splits(schema, split_bytes, get_source)
        return task_sizing.group_splits(splits, task_count)

    def _choose_split_size(self, plan: Plan[Any]) -> int:
        entries = self.remote_storage.list_entries(self._packed_directory) or {}
        sizes = [size for name, size in entries.items() if size and name.startswith("part-")]
        plan_bytes = sum(map(len, serialization.encode_chunks(plan.task)))
        cpu_seconds = task_sizing.estimate_scan_seconds(sum(sizes), self.row_count, plan_bytes)
        tasks_per_file = task_sizing.choose_task_count(cpu_seconds, self.count_slots) // len(sizes)
        return math.ceil(max(sizes) / tasks_per_file) if tasks_per_file > 1 else 0

    def _configure_packed_input(self, split_size: int) -> StepSettings:
        """With a `split_size` of 0, each task reads one whole file."""
        settings = StepSettings("org.apache.hadoop.mapred.SequenceFileInputFormat")
        settings.required_properties = {
            "stream.map.input": "rawbytes",
            _MIN_SPLIT_SIZE: split_size or 2**62,
            "mapreduce.job.maps": 100_000,  # this hint is so high that the minimum size decides
        }
        return settings

    def _create_job(self, job_class: type[BlockJob], *arguments: str) -> BlockJob:
        options = ["-r", self.options.runner, *self.options.mrjob_args]
        return create_job(job_class, [*options, *arguments])

    def _run_job(
        self, job_class: type[BlockJob], plan: Plan[Any], input_path: str, settings: StepSettings
    ) -> Any:
        job = self._create_job(job_class, *self._write_plan(plan), _escape_input_path(input_path))
        with translate_mrjob_errors():
            runner = self.create_runner(job, settings)
        with runner:
            runner.run()
        return runner

    def _collect_records(
        self, job_class: type[BlockJob], plan: Plan[Any], settings: StepSettings
    ) -> list[Any]:
        parts = self._run_job(job_class, plan, self._packed_directory, settings).cat_output()
        return [serialization.from_text(line) for part in parts for line in part.split()]

    def _write_plan(self, plan: Plan[Any]) -> list[str]:
        """Return the options that send `plan` and the library to a job's tasks."""
        path = Path(self.scratch, f"plan-{next(self._counter)}")
        path.write_bytes(serialization.dumps(plan))
        files = [
            f"--files={file}"
            for file in (self._bundle, f"{os.path.realpath(find_jar_path())}#{PY4J_JAR_NAME}")
        ]
        return [f"--plan={path}", *files, *TASK_ARGUMENTS, *_NODE_ARGUMENTS]

    def _upload_files(self, files: dict[str, Path | bytes], directory: str) -> None:
        with tempfile.TemporaryDirectory(dir=self.scratch) as local_directory:
            for name, content in files.items():
                (path := Path(local_directory, name)).parent.mkdir(exist_ok=True)
                if isinstance(content, bytes):
                    path.write_bytes(content)
                else:
                    path.symlink_to(content.absolute())
            self.remote_storage.upload_directory(local_directory, directory)

    def _remove_paths(self, paths: Sequence[str]) -> None:
        for path in filter(None, paths):
            self.remote_storage.remove_paths([path])

    @cached_property
    def _run_directory(self) -> str:
        """This run's directory within the temporary directory."""
        self._temporary_paths.append(path := f"{self.temporary_directory}/softcanopy-{self._token}")
        return path

    @cached_property
    def _bundle(self) -> str:
        return write_bundle(self.scratch, [*self.options.custom_modules, "py4j"])


def _escape_input_path(path: str) -> str:
    """Hadoop reads -input as a comma-separated list of globs."""
    return escape_glob(path).replace(",", "{\\,}")
