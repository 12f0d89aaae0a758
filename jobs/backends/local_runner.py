"""mrjob's local runner, on reused processes. Importing it loads pyspark, if that is installed."""

import json
import os
import subprocess
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import IO, Any

from mrjob.local import LocalMRJobRunner
from mrjob.step import StepFailedException

from softcanopy.jobs.backends.inline_runner import PrivateFilesRunner

_WORKER_MODULE = "softcanopy.jobs.tasks.worker"


class WorkerPool:
    """The processes that run the tasks of all of a run's jobs; see `jobs.tasks.worker`."""

    def __init__(self) -> None:
        self._idle_workers: list[Any] = []

    def run_task(
        self,
        python: Sequence[str],
        arguments: Sequence[str],
        streams: Sequence[IO[bytes]],
        directory: str,
        environment: dict[str, str],
    ) -> None:
        """Run the script and options in `arguments`; raise StepFailedException if it fails."""
        try:
            worker = self._idle_workers.pop()
        except IndexError:
            pipes: dict[str, Any] = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
            command = [*python, "-m", _WORKER_MODULE]
            worker = subprocess.Popen(
                command, cwd=directory, env=environment, stderr=streams[2], **pipes
            )
        request = [arguments, [stream.name for stream in streams], directory, environment]
        try:
            worker.stdin.write(json.dumps(request).encode() + b"\n")
            worker.stdin.flush()
        except BrokenPipeError:
            pass  # the worker failed to start, and its response is missing too
        if not worker.stdout.readline():
            worker.communicate()
            raise StepFailedException(reason=f"its process ended with status {worker.returncode}")
        self._idle_workers.append(worker)

    def close(self) -> None:
        while self._idle_workers:
            self._idle_workers.pop().communicate()


class LocalRunner(PrivateFilesRunner, LocalMRJobRunner):
    """Runs one mapper for each core, in the processes of `worker_pool`."""

    def __init__(self, worker_pool: WorkerPool, **options: Any) -> None:
        super().__init__(**options)
        self._worker_pool = worker_pool

    def _pick_mapper_split_size(self, input_paths: list[str], step_num: int) -> float:
        return float(sum(map(os.path.getsize, input_paths)) / self._num_cores())

    def _run_multiple(self, funcs: Iterable[Callable[[], None]], num_processes: Any = None) -> None:
        # Threads suffice to wait for subprocesses, and forking a threaded driver is unsafe.
        with ThreadPoolExecutor(self._num_cores()) as pool:
            list(pool.map(lambda task: task(), list(funcs)))

    def _invoke_task_func(self, task_type: str, step_num: int, task_num: int) -> Any:
        start_process = super()._invoke_task_func(task_type, step_num, task_num)
        python, command = self._task_python_bin(), self._substep_args(step_num, task_type)
        # Setup commands and archives apply to a task's own process and directory.
        uses_pool = command[: len(python)] == python and not self._working_dir_mgr.paths("archive")

        def invoke_task(stdin: Any, stdout: Any, stderr: Any, wd: str, env: Any) -> None:
            try:
                if uses_pool:
                    streams = (stdin, stdout, stderr)
                    self._worker_pool.run_task(python, command[len(python) :], streams, wd, env)
                else:
                    start_process(stdin, stdout, stderr, wd, env)
            except (StepFailedException, OSError) as error:
                # The last line of a traceback is the error.
                lines = Path(stderr.name).read_text(errors="replace").splitlines()
                causes = [line for line in lines if line and not line.startswith("reporter:")]
                reason = causes[-1] if causes else getattr(error, "reason", str(error))
                raise StepFailedException(reason=reason) from None

        return invoke_task
