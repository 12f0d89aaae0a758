"""mrjob's inline runner, adapted to input whose lines only refer to splits."""

import math
import os
import tempfile
from typing import Any

from mrjob.inline import InlineMRJobRunner
from mrjob.sim import SimMRJobRunner

from softcanopy.jobs.backends.launch import create_job


class PrivateFilesRunner(SimMRJobRunner):
    """Keeps temporary files in an owner-only directory, and removes it after a failure too."""

    _local_tmp_dir: str | None

    @classmethod
    def _default_opts(cls) -> dict[str, Any]:
        return {**super()._default_opts(), "cleanup_on_failure": ["LOCAL_TMP"]}

    def _get_local_tmp_dir(self) -> str:
        if not self._local_tmp_dir:
            parent = os.path.abspath(self._opts["local_tmp_dir"] or tempfile.gettempdir())
            os.makedirs(parent, exist_ok=True)
            self._local_tmp_dir = tempfile.mkdtemp(prefix=f"{self._job_key}.", dir=parent)
        return self._local_tmp_dir


class InlineRunner(PrivateFilesRunner, InlineMRJobRunner):
    """Tasks would run one after another, so one mapper processes all splits, on threads."""

    def _invoke_task_func(self, task_type: str, step_num: int, task_num: int) -> Any:
        """mrjob's version changes the directory and the streams of the whole process."""

        def invoke_task(stdin: Any, stdout: Any, stderr: Any, wd: str, env: Any) -> None:
            arguments = [f"--{task_type}", *self._mr_job_extra_args(local=True)]
            job = create_job(self._mrjob_cls, arguments)
            job.sandbox(stdin, stdout, stderr).execute()
            job.__dict__.pop("plan", None)  # the job is a reference cycle, which would keep it

        return invoke_task

    def _pick_mapper_split_size(self, input_paths: list[str], step_num: int) -> float:
        return math.inf
