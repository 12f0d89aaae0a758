"""Each option on a runner beside the inline one: python -m benchmarks.runners RUNNER [SIZE...]

Times are wall times of one run on all cores. Hadoop is the test cluster, and Spark is local[2].
"""

import argparse
import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.hadoop import enter_test_cluster
from benchmarks.interfaces import SIZES, build_script_commands, prepare_job_commands
from benchmarks.passes import format_size
from benchmarks.spark import MASTER, SPARK_VARIABLES
from benchmarks.timing import (
    Comparison,
    describe_machine,
    make_command_runner,
    measure_wall_times,
    print_table,
)

RUNNER_OPTIONS = {
    "local": [],
    "hadoop": [f"--python-bin={sys.executable}"],
    "spark": ["--spark-master", MASTER],
}


def benchmark_runner(
    directory: Path, runner: str, size: tuple[int, int, int]
) -> Iterator[Comparison]:
    commands = prepare_job_commands(directory, *size)
    if runner != "spark":  # the job scripts are streaming jobs
        commands |= build_script_commands(directory, size[1])
    for name, command in commands.items():
        variants = command, [*command, "-r", runner, *RUNNER_OPTIONS[runner]]
        inline_time, time = measure_wall_times(*map(make_command_runner, variants), repeats=1)
        yield Comparison(name, time, "`-r inline`", inline_time)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runner", choices=list(RUNNER_OPTIONS))
    parser.add_argument("sizes", nargs="*", choices=list(SIZES), help="default: all")
    arguments = parser.parse_args()
    if arguments.runner == "hadoop":
        enter_test_cluster("benchmarks.runners")
    os.environ |= SPARK_VARIABLES
    print(describe_machine())
    for size in map(SIZES.__getitem__, arguments.sizes or SIZES):
        with tempfile.TemporaryDirectory() as directory:
            comparisons = benchmark_runner(Path(directory), arguments.runner, size)
            print_table(f"`-r {arguments.runner}`, {format_size(*size)}", comparisons)


if __name__ == "__main__":
    main()
