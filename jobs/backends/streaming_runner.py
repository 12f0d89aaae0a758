"""The base of the Hadoop and EMR runners, adapted to a run of many jobs."""

import json
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Protocol
from urllib.parse import quote

from mrjob.bin import MRJobBinRunner
from mrjob.compat import translate_jobconf_for_all_versions
from mrjob.step import StepFailedException

from softcanopy.errors import RunError
from softcanopy.jobs.backends.bundle import BUNDLE_NAME
from softcanopy.jobs.storage.base import is_local_path
from softcanopy.jobs.storage.remote import RemoteStorage

_REQUIRED_PROPERTIES = {
    "mapreduce.output.fileoutputformat.compress": False,
    "stream.map.input.ignoreKey": True,
    "stream.non.zero.exit.is.failure": True,
    "stream.num.reduce.output.key.fields": 2,  # so that a combiner keeps the sort key
}


@dataclass
class StepSettings:
    """The Hadoop configuration of one job."""

    input_format: str
    output_format: str | None = None
    default_properties: dict[str, Any] = field(default_factory=dict)  # the user's override these
    required_properties: dict[str, Any] = field(default_factory=dict)  # these override the user's


class RunnerBackend(Protocol):
    """What a runner needs of its back end."""

    @property
    def scratch(self) -> str: ...

    @property
    def remote_storage(self) -> RemoteStorage: ...

    def ship_file(self, path: str, name: str) -> str: ...

    def read_task_error(self, error_prefix: str) -> Exception | None: ...


class StreamingRunner(MRJobBinRunner):
    """The back end uploads files and removes them, once for all of a run's jobs."""

    backend: RunnerBackend
    settings: StepSettings
    error_prefix: str  # of the files in which failed tasks describe their errors
    _local_tmp_dir: str | None

    def submit_step(self) -> None:
        """Run the step, and raise StepFailedException with the cluster's reason if it fails."""
        raise NotImplementedError

    def _run(self) -> None:
        self._create_setup_wrapper_scripts()
        try:
            self.submit_step()
        except StepFailedException as failure:
            error = self.backend.read_task_error(self.error_prefix)
            raise error or RunError(f"a job failed: {failure.reason}") from None

    def cat_output(self) -> Iterator[bytes]:
        for part in self.backend.remote_storage.read_files(self._output_dir.rstrip("/"), "part-"):
            yield part.replace(b"\t\n", b"\n")

    def cleanup(self, mode: object = None) -> None:
        self._cleanup_local_tmp()

    def get_hadoop_version(self) -> str:
        return "3.0.0"  # this only selects property names, and a query would start a JVM

    def _check_input_paths(self) -> None:
        """The back end has listed them."""

    def _get_local_tmp_dir(self) -> str:
        self._local_tmp_dir = self._local_tmp_dir or tempfile.mkdtemp(dir=self.backend.scratch)
        return str(self._local_tmp_dir)

    def _dest_in_wd_mirror(self, path: str, name: str) -> str | None:
        return self.backend.ship_file(path, name) if is_local_path(path) else None

    def _task_python_bin(self) -> list[str]:
        python = self._opts["task_python_bin"] or self._python_bin()
        return [*python, BUNDLE_NAME, quote(self.error_prefix, safe=":/")]

    def _hadoop_args_for_step(self, step_num: int) -> list[str]:
        self._hadoop_input_format = self.settings.input_format
        self._hadoop_output_format = self.settings.output_format
        return list(super()._hadoop_args_for_step(step_num))

    def _jobconf_for_step(self, step_num: int) -> dict[str, str]:
        reducer_count = {"mapreduce.job.reduces": int("reducer" in self._get_step(step_num))}
        required = _REQUIRED_PROPERTIES | reducer_count | self.settings.required_properties
        properties: dict[str, str] = {}
        for layer in (
            self.settings.default_properties,
            super()._jobconf_for_step(step_num),
            required,
        ):
            for name, value in layer.items():
                for alias in translate_jobconf_for_all_versions(name):
                    properties.pop(alias, None)
                properties[name] = json.dumps(value) if isinstance(value, bool) else str(value)
        return properties
