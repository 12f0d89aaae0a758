"""The back end of -r emr --engine spark: one step, whose driver runs on the cluster."""

import shlex
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from softcanopy.core.progress import get_listener
from softcanopy.core.schema import Schema
from softcanopy.errors import InputError, RunError
from softcanopy.jobs.backends.emr import EMRBackend, EMRRunner
from softcanopy.jobs.backends.launch import TASK_ARGUMENTS, translate_mrjob_errors
from softcanopy.jobs.backends.spark import step
from softcanopy.jobs.backends.spark.files import FileServerSettings
from softcanopy.jobs.backends.spark.session import SessionSettings
from softcanopy.jobs.backends.spark.submit import SparkStepRunner
from softcanopy.jobs.options import RunOptions
from softcanopy.jobs.storage.base import is_local_path

_COMMAND_NAME = "softcanopy-command"


class _EMRSparkRunner(SparkStepRunner, EMRRunner):
    backend: EMRSparkBackend

    def _jobconf_for_step(self, step_num: int) -> dict[str, str]:
        properties = super()._jobconf_for_step(step_num)
        tags = filter(None, [properties.get("spark.yarn.tags"), self.backend.run_name])
        # A second attempt would find the first one's files in OUT, and hide its error.
        return properties | {"spark.yarn.tags": ",".join(tags), "spark.yarn.maxAppAttempts": "1"}

    def _task_python_bin(self) -> list[str]:
        return list(self._opts["task_python_bin"] or self._python_bin())

    def _spark_cmdenv(self, step_num: int) -> dict[str, str]:
        return {"PYSPARK_PYTHON": shlex.join(self._task_python_bin()), **self._cmdenv()}

    def _py_files(self) -> list[str]:
        paths = [*super()._py_files(), self.bundle_path]
        return [self._dest_in_wd_mirror(path, Path(path).name) or path for path in paths]

    def _interpolate_spark_script_path(self, path: str) -> str:
        return self.backend.ship_file(path, Path(path).name)


class EMRSparkBackend(EMRBackend):
    def __init__(self, options: RunOptions, *arguments: Any) -> None:
        mrjob_args = (*options.mrjob_args, "--applications=Hadoop,Spark")
        super().__init__(replace(options, mrjob_args=mrjob_args), *arguments)

    def run_command[Result](
        self, command: Callable[[], Result], schema: Schema, output_path: str
    ) -> Result:
        for path in filter(is_local_path, [output_path, *(file.path for file in schema.files)]):
            raise InputError(
                f'with `engine="spark"`, the whole command runs on the cluster, which cannot '
                f"reach {path}; use s3:// paths for the input and the output"
            )
        self._work_directory = f"{self._run_directory}/work"
        command_path = Path(self.scratch, _COMMAND_NAME)
        arguments = [
            "-r",
            "emr",
            *TASK_ARGUMENTS,
            *self.options.mrjob_args,
            f"--files={command_path}",
        ]
        arguments += [f"--cloud-tmp-dir={self._run_directory}", f"--region={self.region}"]
        command_path.touch()
        with translate_mrjob_errors():
            options = step.MRSparkCommand([*arguments, self._work_directory])._runner_kwargs()
            runner = _EMRSparkRunner(**options | {"output_dir": output_path})
        runner.backend, runner.retry_policy = self, self._retry_policy
        runner.error_prefix = f"{self._work_directory}/error-"
        runner.script_arguments = [_COMMAND_NAME, self._work_directory]
        runner.bundle_path = self._bundle
        settings = SessionSettings(
            self.options, FileServerSettings(runner.hadoop_properties), has_local_launcher=False
        )
        command_path.write_bytes(step.encode_command(command, settings))
        get_listener().start_stage("running the Spark step")
        with runner:
            runner.run()
        if not (content := self.storages.read_file(f"{self._work_directory}/{step.RESULT_FILE}")):
            raise RunError("the Spark step ended without a result; see the cluster's logs")
        result: Result = step.decode_result(content, self.options.measure)
        return result
