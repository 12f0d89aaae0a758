"""Creating jobs and runners through mrjob, for any runner."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, cast

from mrjob.step import StepFailedException

from softcanopy.core import serialization
from softcanopy.errors import InputError, RunError
from softcanopy.jobs.tasks.base import BlockJob

# A task has one core, and does not need setuptools' copy of distutils, which is slow to import.
TASK_ARGUMENTS = [
    "--no-bootstrap-mrjob",
    "--cmdenv=OPENBLAS_NUM_THREADS=1",
    "--cmdenv=OMP_NUM_THREADS=1",
    "--cmdenv=SETUPTOOLS_USE_DISTUTILS=stdlib",
]

_PARSER_ATTRIBUTES = ("arg_parser", "_passthru_arg_dests", "_file_arg_dests")
_parser_states: dict[type, dict[str, Any]] = {}

# Without a handler, Python itself would print mrjob's warnings for callers of the driver.
logging.getLogger("mrjob").addHandler(logging.NullHandler())


@contextmanager
def translate_mrjob_errors() -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (ValueError, OSError) as error:
        raise InputError(f"mrjob refused its options or configuration: {error}") from None


def create_job(job_class: type[BlockJob], arguments: Sequence[str]) -> BlockJob:
    """Construct a job. Instances share one parser, which is most of a small inline job's cost."""
    job: Any = job_class.__new__(job_class)

    def reuse_parser() -> None:
        if job_class not in _parser_states:
            job_class.configure_args(job)
            _parser_states[job_class] = {name: getattr(job, name) for name in _PARSER_ATTRIBUTES}
        vars(job).update(_parser_states[job_class])

    job.configure_args = reuse_parser
    with translate_mrjob_errors():
        job.__init__(list(arguments))
    return cast(BlockJob, job)


def extend_arguments(job: BlockJob, options: Sequence[str], input_path: str = "") -> BlockJob:
    """Add `options` to a constructed job's command line; `input_path` replaces its inputs."""
    job._cl_args = [*job._cl_args, *options]
    job.load_args(job._cl_args)
    job.options.args = [input_path] if input_path else job.options.args
    return job


def should_print_output(job: BlockJob) -> bool:
    return bool(job._should_cat_output())


def format_manifest(lines: Iterable[Sequence[Any]]) -> bytes:
    """Return a job's input, in which each line lists splits or stored blocks."""
    return b"".join(serialization.to_text(list(line)) + b"\n" for line in lines)


def collect_output_lines(runner: Any) -> list[bytes]:
    """Run a job whose output is small. A failure carries the task's own error."""
    try:
        runner.run()
    except StepFailedException as error:
        raise RunError(f"a task failed: {error.reason}") from None
    return b"".join(runner.cat_output()).splitlines()
