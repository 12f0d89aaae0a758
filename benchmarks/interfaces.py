"""The same work through each interface and option."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.csv

from benchmarks.commands import PROJECT, build_cluster_command, to_arrow_table, write_csv
from benchmarks.datasets import remove_values
from benchmarks.passes import format_size, make_points_and_centers
from benchmarks.timing import (
    SOFTCANOPY,
    Comparison,
    get_child_cpu_time,
    make_command_runner,
    measure_min_times,
)

type Commands = dict[str, list[Any]]  # by description

SIZES = {"small": (1000, 4, 3), "large": (1_000_000, 16, 20)}
DATA_FILE, MODEL_DIRECTORY = "points.csv", "model"
FUNCTIONS_SCRIPT = """
import sys, pyarrow.csv, softcanopy
table = pyarrow.csv.read_csv(sys.argv[1])
softcanopy.cluster(table, int(sys.argv[2])).predict(table)
"""
ESTIMATOR_SCRIPT = """
import sys, pyarrow.csv, softcanopy.estimators
softcanopy.estimators.FuzzyKMeans(int(sys.argv[2])).fit_predict(pyarrow.csv.read_csv(sys.argv[1]))
"""


def benchmark_interfaces(directory: Path) -> Iterator[Comparison]:
    """Each interface and option beside a plain `cluster`: CPU time of all processes."""
    for size, repeats in (SIZES["small"], 5), (SIZES["large"], 2):
        commands = prepare_job_commands(directory, *size)
        commands |= build_script_commands(directory, size[1]) | _build_local_commands(
            directory, size[2]
        )
        runners = map(make_command_runner, commands.values())
        baseline, *times = measure_min_times(*runners, clock=get_child_cpu_time, repeats=repeats)
        baseline_name, *names = commands
        for name, time in zip(names, times, strict=True):
            yield Comparison(f"{name}, {format_size(*size)}", time, baseline_name, baseline)


def prepare_job_commands(directory: Path, row_count: int, column_count: int, k: int) -> Commands:
    """Write the inputs of the commands that run jobs. The first writes the model of the others."""
    points, rng = make_points_and_centers(row_count, column_count, k)[0], np.random.default_rng(0)
    data, model = write_csv(directory / DATA_FILE, points), directory / MODEL_DIRECTORY
    missing = write_csv(directory / "missing.csv", remove_values(points))
    extra, codes = directory / "extra.csv", rng.integers(1, 5, row_count)
    table = to_arrow_table(points.round(5)).append_column("extra", pyarrow.array(codes))
    pyarrow.csv.write_csv(table, extra)
    commands = {"`cluster`": build_cluster_command(data, directory, "-k", k, "-o", model)}
    for path, options in (
        (data, "--memberships"),
        (data, "--memberships --output-format parquet"),
        (data, "--top-memberships 3"),
        (data, "--top-memberships 3 --output-format parquet"),
        (data, "--outliers none"),
        (data, "--scale robust"),
        (data, "--shape ellipsoid"),
        (data, "--shape connected"),
        (extra, "--weights extra"),
        (extra, "--categorical extra"),
        (extra, "--label extra"),
    ):
        commands[f"`{options}`"] = build_cluster_command(path, directory, "-k", k, *options.split())
    flags = ["-ow", "-q", "--no-conf", "-o"]
    canopy = [*SOFTCANOPY, "canopy", data, *_format_thresholds(column_count)]
    return commands | {
        "5% missing values": build_cluster_command(missing, directory, "-k", k),
        "automatic k": build_cluster_command(data, directory),
        "`--model`": build_cluster_command(data, directory, "--model", model),
        "`assign`": [*SOFTCANOPY, "assign", data, "--model", model, *flags, directory / "new"],
        "`canopy -cl`": [*canopy, "-cl", *flags, directory / "out"],
    }


def build_script_commands(directory: Path, column_count: int) -> Commands:
    """Return the job scripts' commands for the files of `prepare_job_commands`."""
    return {
        f"`{name}`": [sys.executable, PROJECT / name, "--no-conf", *options, directory / DATA_FILE]
        for name, options in (
            ("jobs/canopy.py", _format_thresholds(column_count)),
            ("jobs/fuzzy_kmeans.py", ["--clusters", directory / MODEL_DIRECTORY]),
        )
    }


def _build_local_commands(directory: Path, k: int) -> Commands:
    data, model = directory / DATA_FILE, directory / MODEL_DIRECTORY
    dump = [*SOFTCANOPY, "clusterdump", "-i", model, "-p", model / "clusteredPoints"]
    return {
        "`-xm sequential`": build_cluster_command(data, directory, "-k", k, "-xm", "sequential"),
        "`-r local`": build_cluster_command(data, directory, "-k", k, "-r", "local"),
        "`report`, with stability": [*SOFTCANOPY, "report", model],
        "`clusterdump -p -sp 5`": [*dump, "-sp", 5],
        "`clusterdump -p`": [*dump, "-o", directory / "dump.txt"],
        "a script on `cluster()`": [sys.executable, "-c", FUNCTIONS_SCRIPT, data, k],
        "a script on `FuzzyKMeans`": [sys.executable, "-c", ESTIMATOR_SCRIPT, data, k],
    }


def _format_thresholds(column_count: int) -> list[Any]:
    return ["--t1", 5 * column_count**0.5, "--t2", 3 * column_count**0.5]
