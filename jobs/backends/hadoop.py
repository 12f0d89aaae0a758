"""The back end of -r hadoop."""

import os
import re
import shutil
import signal
import subprocess
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import IO, Any

from mrjob.hadoop import HadoopJobRunner
from mrjob.step import StepFailedException
from py4j.java_gateway import find_jar_path

from softcanopy.errors import InputError
from softcanopy.jobs.backends.launch import translate_mrjob_errors
from softcanopy.jobs.backends.streaming import StreamingBackend
from softcanopy.jobs.backends.streaming_runner import StreamingRunner
from softcanopy.jobs.storage.base import is_local_path
from softcanopy.jobs.storage.hdfs import HadoopStorage
from softcanopy.jobs.storage.hdfs_client import FileServerClient, logger, start_process

_MAX_PER_JOB_UPLOAD_BYTES = 8 * 2**20  # a larger file is uploaded once for the whole run
_JOB_ID = re.compile(r"(?:Submitting tokens for|Running) job: (job_\d+_\d+)")
_CAUSE = re.compile(r"(?:^Error: |^Caused by: |^[\w.]+Exception: | ERROR \S+ | due to: )(.+)")
_MEMORY_LIMIT = re.compile(r"is running \w+ beyond the '\w+' memory limit.*?Killing container")
_GENERIC_CAUSE = re.compile(r"Error in configuring|configuration exception|InvocationTarget")
_KILL_TIMEOUT_SECONDS = 60
_UBER_PROPERTY = "mapreduce.job.ubertask.enable"

# A container holds the task's JVM, Python and the file server. Stock YARN limits their virtual
# memory to 2.1 times the container's size, of which a JVM's class space would take 1 GB.
_MIN_CONTAINER_MB = 2048
_MAP_MEMORY = "mapreduce.map.memory.mb"
_MEMORY_PROPERTIES = (
    _MAP_MEMORY,
    "mapreduce.reduce.memory.mb",
    "yarn.app.mapreduce.am.resource.mb",
)
_DEFAULT_PROPERTIES = {
    "mapreduce.job.heap.memory-mb.ratio": 0.4,
    **{
        f"{container}.env.JAVA_TOOL_OPTIONS": "-XX:CompressedClassSpaceSize=128m"
        for container in ("mapreduce.map", "mapreduce.reduce", "yarn.app.mapreduce.am")
    },
    # A job with one mapper runs inside the application master, which saves two JVMs.
    _UBER_PROPERTY: True,
    "mapreduce.job.ubertask.maxmaps": 1,
    "mapreduce.job.ubertask.maxbytes": 2**62,  # the default is one HDFS block
}


class HadoopRunner(StreamingRunner, HadoopJobRunner):
    """Runs one job with `hadoop jar`."""

    backend: HadoopBackend

    def submit_step(self) -> None:
        """Hadoop retries no task inside an application master, so such a job is resubmitted."""
        self._opts["libjars"] = [_resolve_if_local(path) for path in self._opts["libjars"]]
        try:
            self._run_client()
        except StepFailedException:
            if not self._should_resubmit:
                raise
            if isinstance(error := self.backend.read_task_error(self.error_prefix), InputError):
                raise error from None
            self.backend.remote_storage.remove_paths([self._output_dir])
            self.settings.required_properties[_UBER_PROPERTY] = False
            self._run_client()

    def _run_client(self) -> None:
        step_arguments = self._hadoop_streaming_jar_args(0)
        command = [*self.backend.hadoop_command, "jar", self.backend.streaming_jar, *step_arguments]
        # The job's id is only in the log. Hadoop's local mode links files into its directory.
        environment = os.environ | {"HADOOP_ROOT_LOGGER": "INFO,console"}
        options = {"cwd": self._get_local_tmp_dir(), "env": environment}
        self._job_ids: list[str] = []
        self._causes: list[str] = []
        self._should_resubmit = False
        with start_process(command, stderr=subprocess.STDOUT, **options) as client:
            assert client.stdout is not None
            try:
                self._parse_log(client.stdout)
            except BaseException:
                with suppress(ProcessLookupError):
                    os.killpg(client.pid, signal.SIGTERM)
                self._parse_log(client.stdout)
                self._kill_job()
                raise
        if client.returncode:
            causes = [cause for cause in self._causes if "Job not successful" not in cause]
            causes.sort(key=lambda cause: bool(_GENERIC_CAUSE.search(cause)))
            cause = causes[0] if causes else f"hadoop jar exited with status {client.returncode}"
            hint = "".join(f" (the logs of {job_id} have more)" for job_id in self._job_ids[:1])
            raise StepFailedException(reason=cause + hint)

    def _parse_log(self, stream: IO[bytes]) -> None:
        for line in (raw_line.decode(errors="replace").rstrip() for raw_line in stream):
            logger.info("  %s", line)
            self._job_ids += _JOB_ID.findall(line)
            self._causes += _CAUSE.findall(line)
            if limit := _MEMORY_LIMIT.search(line):
                self._causes.insert(0, f"a container {limit[0]}; raise {_MAP_MEMORY} with -D")
            self._should_resubmit |= line.endswith("uber mode : true")
            self._should_resubmit &= "with state KILLED" not in line  # a user stopped the job

    def _kill_job(self) -> None:
        """A job outlives its client."""
        for job_id in self._job_ids[:1]:
            command = [*self.backend.hadoop_command, "job", "-kill", job_id]
            with start_process(command, stderr=subprocess.STDOUT) as process:
                with suppress(subprocess.TimeoutExpired):
                    process.communicate(timeout=_KILL_TIMEOUT_SECONDS)
                process.kill()


class HadoopBackend(StreamingBackend):
    """Starts one JVM for file access, and one to submit each job."""

    runner_class = HadoopRunner

    @cached_property
    def hadoop_command(self) -> list[str]:
        program, *arguments = self._option_reader.get_hadoop_bin()
        return [os.path.abspath(shutil.which(program) or program), *arguments]

    @cached_property
    def streaming_jar(self) -> str:
        if not (jar := self._option_reader.get_hadoop_streaming_jar()):
            raise InputError("cannot find Hadoop's streaming jar; give --hadoop-streaming-jar")
        return _resolve_if_local(jar)

    @cached_property
    def remote_storage(self) -> HadoopStorage:
        return HadoopStorage(self._client)

    @cached_property
    def temporary_directory(self) -> str:
        path = self.remote_storage.qualify_path(self._option_reader._opts["hadoop_tmp_dir"])
        if is_local_path(path):
            raise InputError(f"hadoop_tmp_dir must be on the cluster's file system, not {path}")
        return self.remote_storage.resolve_path(path)

    @property
    def user_properties(self) -> dict[str, str]:
        return {name: str(value) for name, value in self._option_reader._opts["jobconf"].items()}

    @cached_property
    def default_properties(self) -> dict[str, Any]:
        sizes = {name: int(self._get_property(name) or 0) for name in _MEMORY_PROPERTIES}
        return _DEFAULT_PROPERTIES | {n: max(mb, _MIN_CONTAINER_MB) for n, mb in sizes.items()}

    def count_slots(self) -> int:
        if self._get_property("mapreduce.framework.name") != "yarn":
            return 1
        memory_mb = int((self.default_properties | self.user_properties)[_MAP_MEMORY])
        core_count = int(self._get_property("mapreduce.map.cpu.vcores") or 1)
        with self._client.use_session("list YARN's nodes") as session:
            yarn = session.get_class(
                "org.apache.hadoop.yarn.client.api.YarnClient"
            ).createYarnClient()
            yarn.init(session.configuration)
            yarn.start()
            running = session.get_class("org.apache.hadoop.yarn.api.records.NodeState").RUNNING
            slot_count = sum(
                min(size.getMemorySize() // memory_mb, size.getVirtualCores() // core_count)
                for node in yarn.getNodeReports(session.create_array(running))
                for size in [node.getCapability()]
            )
            yarn.stop()
        return max(slot_count - 1, 1)  # the application master takes one

    def ship_file(self, path: str, name: str) -> str:
        """Hadoop's client uploads a local file itself, but misreads unusual names."""
        is_large = os.path.getsize(path) > _MAX_PER_JOB_UPLOAD_BYTES
        if is_large or re.search(r"[^\w/.+=@-]", path, re.ASCII):
            return super().ship_file(path, name)
        return Path(path).absolute().as_uri()

    def _get_property(self, name: str) -> str:
        with self._client.use_session("read its configuration") as session:
            return str(session.configuration.get(name, ""))

    @cached_property
    def _client(self) -> FileServerClient:
        client = FileServerClient(
            [*self.hadoop_command, "jar", find_jar_path()], self.user_properties
        )
        self._resources.callback(client.close)
        return client

    @cached_property
    def _option_reader(self) -> HadoopRunner:
        """A runner that never runs, for what mrjob finds in its configuration and environment."""
        with translate_mrjob_errors():
            return HadoopRunner(**self._mrjob_options)


def _resolve_if_local(path: str) -> str:
    return os.path.abspath(path) if os.path.exists(path) else path
