"""The mrjob Spark step that runs a whole command, and its protocol with the launcher.

The launcher writes the command to a file. The step prints its progress, and writes one result file.
"""

import fcntl
import io
import json
import os
import pickle
import signal
import sys
import threading
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from mrjob.job import MRJob
lazy from pyspark import SparkContext

from softcanopy import errors
from softcanopy.core import serialization
from softcanopy.core.files import join_chunks
from softcanopy.core.parallel import use_threads
from softcanopy.core.progress import ProgressListener, use_listener
from softcanopy.errors import InputError, RunError
from softcanopy.jobs.backends.base import Backend
from softcanopy.jobs.backends.spark.session import SessionBackend, SessionSettings
from softcanopy.jobs.exit_status import handle_termination
from softcanopy.jobs.tasks.plan import TaskFailure, raise_if_failure
from softcanopy.models.base import Model
from softcanopy.models.data_sample import DATA_SAMPLE_FILE
from softcanopy.models.files import MODEL_FILE
from softcanopy.models.persistence import parse_model
from softcanopy.spark.dataset import translate_spark_errors

RESULT_FILE = "result"
EVENT_PREFIX = "softcanopy-event "


class MRSparkCommand(MRJob):
    """Its input is the file from `encode_command`, and its output directory gets the result."""

    def spark(self, input_path: str, output_path: str) -> None:
        with open(input_path, "rb") as file:
            backend = SessionBackend(pickle.load(file))
            command = _CommandUnpickler(file, backend).load()
        with backend, handle_termination(lambda signal_number, _: sys.exit(128 + signal_number)):
            if backend.settings.has_local_launcher:
                threading.Thread(target=_watch_launcher, args=[input_path], daemon=True).start()
            try:
                result = _run_command(command, backend)
            except (InputError, RunError, OSError) as error:
                result = TaskFailure(type(error).__name__, error.args)
                if not hasattr(errors, result.kind):
                    result = TaskFailure(RunError.__name__, (str(error),))
            storage = backend.storages.get_storage(output_path)
            storage.write_files(output_path, {RESULT_FILE: serialization.dumps(result)})


def encode_command(command: Callable[[], Any], settings: SessionSettings) -> bytes:
    """Pickle `command`. In the step, its references to a back end become the step's own."""
    options = replace(settings.options, mrjob_args=())  # these may hold credentials
    pickle.dump(replace(settings, options=options), buffer := io.BytesIO())
    _CommandPickler(buffer).dump(command)
    return buffer.getvalue()


def decode_result(content: bytes, measure: Any) -> Any:
    """Return the command's result, or raise its error."""
    result = raise_if_failure(serialization.loads(content))
    if not isinstance(result, dict):
        return result
    sample = result.get(DATA_SAMPLE_FILE)
    return parse_model(MODEL_FILE, bytes(result[MODEL_FILE]), measure, sample and bytes(sample))


def _run_command(command: Callable[[], Any], backend: SessionBackend) -> Any:
    with (
        use_listener(_EventPrinter()),
        use_threads(backend.options.threads),
        translate_spark_errors(),
        SparkContext() as backend.context,
    ):
        result = command()
    if isinstance(result, Model):
        return {name: join_chunks(content) for name, content in result.to_files().items()}
    return result


def _watch_launcher(command_path: str) -> None:
    """Terminate the step once the launcher releases its lock on the file."""
    fcntl.flock(os.open(command_path, os.O_RDONLY), fcntl.LOCK_SH)
    os.kill(os.getpid(), signal.SIGTERM)


class _EventPrinter(ProgressListener):
    def start_stage(self, title: str, row_count: int | None = None) -> None:
        print(EVENT_PREFIX + json.dumps(["start_stage", title, row_count]), flush=True)

    def report_iteration(self, number: int, movement: float, delta: float) -> None:
        event = ["report_iteration", number, float(movement), float(delta)]
        print(EVENT_PREFIX + json.dumps(event), flush=True)


class _CommandPickler(pickle.Pickler):
    def persistent_id(self, value: Any) -> str | None:
        return "backend" if isinstance(value, Backend) else None


class _CommandUnpickler(pickle.Unpickler):
    def __init__(self, file: Any, backend: Backend) -> None:
        super().__init__(file)
        self._backend = backend

    def persistent_load(self, _: Any) -> Backend:
        return self._backend


if __name__ == "__main__":
    MRSparkCommand.run()
