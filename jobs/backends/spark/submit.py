"""The back ends that start the Spark step with spark-submit, and follow it from this machine."""

import fcntl
import importlib.util
import json
import logging
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import IO, Any

from mrjob.bin import MRJobBinRunner
from mrjob.hadoop import HadoopJobRunner
from mrjob.spark.runner import SparkMRJobRunner

from softcanopy.core.progress import get_listener
from softcanopy.core.schema import Schema
from softcanopy.errors import InputError, RunError
from softcanopy.jobs.backends.base import Backend
from softcanopy.jobs.backends.bundle import write_bundle
from softcanopy.jobs.backends.environment import ENVIRONMENT_PYTHON
from softcanopy.jobs.backends.hadoop import HadoopBackend
from softcanopy.jobs.backends.launch import TASK_ARGUMENTS, translate_mrjob_errors
from softcanopy.jobs.backends.spark import step
from softcanopy.jobs.backends.spark.files import FileServerSettings
from softcanopy.jobs.backends.spark.session import SessionSettings
from softcanopy.jobs.storage.base import is_local_path
from softcanopy.jobs.storage.registry import ANY_SCHEME

logger = logging.getLogger("mrjob.spark")

_HADOOP_PREFIX = "spark.hadoop."
_DEFAULT_PROPERTIES = {"spark.app.name": "softcanopy", "spark.ui.showConsoleProgress": "false"}
_ONE_MACHINE_PROPERTIES = {
    "spark.driver.host": "127.0.0.1",
    "spark.ui.enabled": "false",
    # The JVM only moves bytes, so its optimizing compiler would cost more than it saves.
    "spark.driver.defaultJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
}
# Stock YARN limits a container's virtual memory, of which a JVM's class space would take 1 GB and
# Arrow's allocator another. An executor's container also holds Python and the file server.
_YARN_PROPERTIES = {
    "spark.executor.minMemoryOverhead": "2g",
    **{
        f"{prefix}.{name}": value
        for prefix in ("spark.executorEnv", "spark.yarn.appMasterEnv")
        for name, value in (
            ("JAVA_TOOL_OPTIONS", "-XX:CompressedClassSpaceSize=128m"),
            ("ARROW_DEFAULT_MEMORY_POOL", "system"),
            ("MALLOC_ARENA_MAX", "2"),
        )
    },
}
_CAUSE = re.compile(r"(?:Error|Exception): (.+)|(JAVA_HOME is not set)")
_STOP_TIMEOUT_SECONDS = 60


class SparkStepRunner(MRJobBinRunner):
    """Builds the arguments of spark-submit for `MRSparkCommand`."""

    script_arguments: list[str]
    bundle_path: str

    @property
    def is_one_machine(self) -> bool:
        return bool(self._spark_master().startswith("local"))

    @property
    def hadoop_properties(self) -> dict[str, str]:
        properties = self._jobconf_for_step(0).items()
        return {
            n.removeprefix(_HADOOP_PREFIX): v for n, v in properties if n.startswith(_HADOOP_PREFIX)
        }

    def _jobconf_for_step(self, step_num: int) -> dict[str, str]:
        """Spark takes a Hadoop property, such as one given with -D, only with a prefix."""
        properties = _DEFAULT_PROPERTIES | (_ONE_MACHINE_PROPERTIES if self.is_one_machine else {})
        properties |= _YARN_PROPERTIES if self._spark_master() == "yarn" else {}
        for name, value in self._opts["jobconf"].items():
            text = json.dumps(value) if isinstance(value, bool) else str(value)
            properties[name if name.startswith("spark.") else _HADOOP_PREFIX + name] = text
        return properties

    def _spark_script_args(self, step_num: int, last_step_num: int | None = None) -> list[str]:
        return ["--step-num=0", "--spark", *self.script_arguments]

    def _emulate_archives_on_spark(self) -> bool:
        return False  # since 3.1, Spark unpacks archives under every cluster manager


class _ClientRunner(SparkStepRunner):
    """In client mode, spark-submit uploads local files itself."""

    def build_command(self) -> tuple[list[str], dict[str, str]]:
        """Return the command line of spark-submit and its environment."""
        if self._spark_deploy_mode() != "client":
            raise InputError("softcanopy runs Spark in client mode; omit --spark-deploy-mode")
        self._upload_mgr = None
        command = self._args_for_spark_step(0)
        if not shutil.which(command[0]):
            raise InputError(
                f'cannot find {command[0]}; install softcanopy with its extra "spark", set '
                "SPARK_HOME or give --spark-submit-bin"
            )
        python = {"PYSPARK_DRIVER_PYTHON": sys.executable}
        python["PYSPARK_PYTHON"] = shlex.join(self._task_python_bin())
        return command, os.environ | python

    def _py_files(self) -> list[str]:
        return [*super()._py_files(), self.bundle_path]

    def _dest_in_wd_mirror(self, path: str, name: str) -> None:
        return None

    def _task_python_bin(self) -> list[str]:
        python: list[str] = self._opts["task_python_bin"] or self._opts["python_bin"]
        if python == [ENVIRONMENT_PYTHON] and not self._spark_executors_have_own_wd():
            return [sys.executable]
        default = sys.executable if self.is_one_machine else "python3"
        return python or [os.environ.get("PYSPARK_PYTHON", default)]


class _SparkRunner(_ClientRunner, SparkMRJobRunner):
    def get_staging_directory(self) -> str:
        if not is_local_path(directory := self._opts["spark_tmp_dir"] or ""):
            return str(directory)
        return "tmp/mrjob" if self._spark_master() == "yarn" else ""


class _HadoopRunner(_ClientRunner, HadoopJobRunner):
    def get_staging_directory(self) -> str:
        return "" if self.is_one_machine else str(self._opts["hadoop_tmp_dir"])


class _SubmitBackend(Backend):
    spark_runner_class: Any

    def run_command[Result](
        self, command: Callable[[], Result], schema: Schema, output_path: str
    ) -> Result:
        runner, command_path = self._runner, f"{self.scratch}/command"
        runner.script_arguments = [command_path, self.scratch]
        runner.bundle_path = write_bundle(self.scratch, self.options.custom_modules)
        arguments, environment = runner.build_command()
        if runner.is_one_machine:  # keeps the cached blocks private, and Spark on loopback
            environment = {
                "SPARK_LOCAL_DIRS": self.scratch,
                "SPARK_LOCAL_IP": "127.0.0.1",
            } | environment
        settings = SessionSettings(self.options, self._file_server, runner.get_staging_directory())
        get_listener().start_stage("starting Spark")
        with open(command_path, "wb", buffering=0) as command_file:
            command_file.write(step.encode_command(command, settings))
            cause = _run_process(arguments, environment, command_file)
        if not (result_path := Path(self.scratch, step.RESULT_FILE)).exists():
            raise RunError(f"Spark failed: {cause}; `verbose=True` shows its log")
        result: Result = step.decode_result(result_path.read_bytes(), self.options.measure)
        return result

    @cached_property
    def _runner(self) -> Any:
        arguments = ["-r", self.options.runner, *TASK_ARGUMENTS, *self.options.mrjob_args]
        with translate_mrjob_errors():
            options = step.MRSparkCommand(arguments)._runner_kwargs()
            return self.spark_runner_class(**options)

    @cached_property
    def _file_server(self) -> FileServerSettings:
        specification = importlib.util.find_spec("pyspark")
        spark_home = os.path.dirname(specification.origin or "") if specification else ""
        return FileServerSettings(self._runner.hadoop_properties, spark_home)


class SparkBackend(_SubmitBackend):
    """The back end of -r spark, which reaches remote files with Spark's own Hadoop client."""

    spark_runner_class = _SparkRunner

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.storages.register_storage(
            [ANY_SCHEME], lambda: self._resources.enter_context(self._file_server.open_storage())
        )


class HadoopSparkBackend(_SubmitBackend, HadoopBackend):
    """The back end of -r hadoop --engine spark, whose default master is YARN."""

    spark_runner_class = _HadoopRunner


def _run_process(arguments: list[str], environment: dict[str, str], command_file: IO[bytes]) -> str:
    """Run spark-submit, and return the likeliest cause of a failure.

    The step stops and cleans up when the lock on `command_file` is released, even by SIGKILL.
    """
    fcntl.flock(command_file, fcntl.LOCK_EX)
    logger.info("> %s", shlex.join(arguments))
    with subprocess.Popen(
        arguments,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env=environment,
        start_new_session=True,  # Ctrl-C must not end the JVM before the cleanup
    ) as process:
        assert process.stdout is not None

        def kill_processes() -> None:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGTERM)

        try:
            cause = _parse_log(process.stdout)
        except BaseException:
            command_file.close()
            (timer := threading.Timer(_STOP_TIMEOUT_SECONDS, kill_processes)).start()
            try:
                _parse_log(process.stdout)
            finally:
                timer.cancel()
                kill_processes()
            raise
    return cause or f"spark-submit exited with status {process.returncode}"


def _parse_log(stream: IO[bytes]) -> str:
    """Pass the step's progress to the listener and the rest to the log; return the last error."""
    cause = ""
    for line in (raw_line.decode(errors="replace").rstrip() for raw_line in stream):
        if event := line.partition(step.EVENT_PREFIX)[2]:
            method, *arguments = json.loads(event)
            getattr(get_listener(), method)(*arguments)
        else:
            logger.info("  %s", line)
            cause = match[1] or match[2] if (match := _CAUSE.search(line)) else cause
    return cause
