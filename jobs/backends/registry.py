"""The back end of each runner. Each is imported only when it is used."""

import importlib.util
from collections.abc import Callable
from dataclasses import replace

from softcanopy.errors import InputError
from softcanopy.jobs.backends.base import Backend, JobSelector
from softcanopy.jobs.options import RunOptions
lazy from softcanopy.jobs.backends.emr import EMRBackend
lazy from softcanopy.jobs.backends.environment import get_environment_arguments
lazy from softcanopy.jobs.backends.hadoop import HadoopBackend
lazy from softcanopy.jobs.backends.local import LocalBackend
lazy from softcanopy.jobs.backends.sequential import SequentialBackend
lazy from softcanopy.jobs.backends.spark.emr import EMRSparkBackend
lazy from softcanopy.jobs.backends.spark.submit import HadoopSparkBackend, SparkBackend
lazy from softcanopy.jobs.tasks.scan import MRScan

# By runner and engine.
BACKENDS: dict[tuple[str, str], Callable[[], type[Backend]]] = {
    ("inline", "streaming"): lambda: LocalBackend,
    ("local", "streaming"): lambda: LocalBackend,
    ("hadoop", "streaming"): lambda: HadoopBackend,
    ("emr", "streaming"): lambda: EMRBackend,
    ("spark", "spark"): lambda: SparkBackend,
    ("hadoop", "spark"): lambda: HadoopSparkBackend,
    ("emr", "spark"): lambda: EMRSparkBackend,
}


def open_backend(
    options: RunOptions, select_job: JobSelector | None = None, script: MRScan | None = None
) -> Backend:
    """Return the back end that `options` select; see `Backend` for the parameters."""
    if options.method == "sequential":
        return SequentialBackend(options)
    runner = options.runner
    engine = options.engine or ("spark" if runner == "spark" else "streaming")
    if (runner, engine) not in BACKENDS:
        raise InputError(f'`runner="{runner}"` does not support `engine="{engine}"`')
    if runner == "emr" and not importlib.util.find_spec("boto3"):
        raise InputError('`runner="emr"` needs boto3; install softcanopy with its extra "emr"')
    if options.environment:
        arguments = get_environment_arguments(options.environment, options.runner)
        options = replace(options, mrjob_args=(*options.mrjob_args, *arguments))
    return BACKENDS[runner, engine]()(options, select_job, script)
