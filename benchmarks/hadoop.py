"""What jobs cost on the test cluster: python -m benchmarks.hadoop [PART...]

CPU time is that of the driver, of every command that it starts, and of the whole cluster.
"""

import argparse
import logging
import os
import re
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from benchmarks.datasets import make_blobs
from softcanopy.core.progress import ProgressListener, use_listener
from softcanopy.jobs import driver

PROJECT = Path(__file__).resolve().parent.parent
COLUMN_COUNT, K = 32, 50
FILE_ROW_COUNT = 250_000
INLINE: dict[str, Any] = {"threads": 1, "mrjob_args": ("--no-conf",)}
HADOOP: dict[str, Any] = {
    "runner": "hadoop",
    "mrjob_args": ("--no-conf", f"--python-bin={sys.executable}"),
}


class Cost(NamedTuple):
    cpu_seconds: float
    wall_seconds: float
    command_count: int  # each starts a JVM on the driver's machine
    job_count: int

    def subtract_cost(self, start: Cost) -> Cost:
        return Cost(*(end - before for end, before in zip(self, start, strict=True)))

    def __str__(self) -> str:
        return "{:6.1f} s CPU {:6.1f} s wall {:3} commands {:2} jobs".format(*self)


class Meter(logging.Handler, ProgressListener):
    """Records the cost of each stage, from mrjob's log and the driver's progress."""

    def __init__(self) -> None:
        super().__init__()
        self.command_count = 0
        self.job_counters: list[dict[str, int]] = []
        self._stage_starts: list[tuple[str, Cost]] = []

    def emit(self, record: logging.LogRecord) -> None:
        line = record.getMessage()
        if line.startswith("> "):
            self.command_count += 1
            self.job_counters += [{}] if " -mapper " in line else []
        elif counter := re.fullmatch(r"\s+(.+)=(\d+)", line):
            self.job_counters[-1][counter[1]] = int(counter[2])

    def start_stage(self, title: str, row_count: int | None = None) -> None:
        self._stage_starts.append((title, self._read_totals()))

    def report_iteration(self, number: int, movement: float, delta: float) -> None:
        self._stage_starts[-1] = (f"iteration {number}", self._stage_starts[-1][1])
        self.start_stage("")

    def measure_stages(self, function: Callable[[], object]) -> dict[str, Cost]:
        """Return the cost of each stage of `function`, and of all of them as "total"."""
        self._stage_starts, self.job_counters = [], []
        self.start_stage("inferring the schema")
        with use_listener(self):
            function()
        self.start_stage("")
        starts = self._stage_starts
        costs = {a[0]: b[1].subtract_cost(a[1]) for a, b in pairwise(starts) if a[0]}
        return costs | {"total": starts[-1][1].subtract_cost(starts[0][1])}

    def _read_totals(self) -> Cost:
        usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
        seconds = sum(usage.ru_utime + usage.ru_stime for usage in usages) + read_cluster_seconds()
        return Cost(seconds, time.monotonic(), self.command_count, len(self.job_counters))


def read_cluster_seconds() -> float:
    """Return the CPU time of the cluster's process tree and of the driver's running children."""
    cluster_id = int(Path(os.environ["SOFTCANOPY_HADOOP_STATE"], "pid").read_text().split()[0])
    parents, ticks = {}, {}
    for path in Path("/proc").glob("[0-9]*/stat"):
        try:
            fields = path.read_text().rpartition(")")[2].split()
        except OSError:
            continue  # the process has ended
        process_id = int(path.parent.name)
        parents[process_id], ticks[process_id] = int(fields[1]), sum(map(int, fields[11:15]))

    def is_counted(process_id: int) -> bool:
        parent = parents.get(process_id, 0)
        return (
            process_id == cluster_id or parent == os.getpid() or bool(parent and is_counted(parent))
        )

    return sum(ticks[i] for i in filter(is_counted, ticks)) / os.sysconf("SC_CLK_TCK")


def upload_points(row_count: int) -> tuple[str, str]:
    """Write Parquet files and start.csv; return the local and the HDFS directory."""
    points = make_blobs(row_count, COLUMN_COUNT, K, min_separation=4)[0]
    names = [f"x{index}" for index in range(COLUMN_COUNT)]
    directory = Path(f"points-{row_count}")
    shutil.rmtree(directory, ignore_errors=True)
    directory.mkdir()
    for start in range(0, row_count, FILE_ROW_COUNT):
        columns = list(np.ascontiguousarray(points[start : start + FILE_ROW_COUNT].T))
        pyarrow.parquet.write_table(pa.table(columns, names), directory / f"{start:09}.parquet")
    np.savetxt("start.csv", points[:K], delimiter=",")
    subprocess.run(["hadoop", "fs", "-put", "-f", directory, "/tmp"], check=True)
    print(f"{row_count:,} x {COLUMN_COUNT} in Parquet, k = {K}")
    return str(directory), f"hdfs:///tmp/{directory}"


def benchmark_cluster(meter: Meter) -> None:
    for path, options in zip(upload_points(1_000_000), (INLINE, HADOOP), strict=True):
        run = partial(driver.cluster, path, f"{path}-out", K, overwrite=True, **options)
        print(f" -r {options.get('runner', 'inline')}")
        for title, cost in meter.measure_stages(run).items():
            print(f"  {title:36}{cost}")


def benchmark_rates(meter: Meter) -> None:
    """The difference between two sizes excludes what a job costs before it does any work."""
    row_counts = (20_000, 6_020_000)
    settings: dict[str, Any] = {"m": 1.2, "max_iter": 2, "accelerate": False, "clustering": True}
    costs: dict[str, list[dict[str, Cost]]] = {"inline": [], "hadoop": []}
    for row_count in row_counts:
        for path, options in zip(upload_points(row_count), (INLINE, HADOOP), strict=True):
            run = partial(driver.fkmeans, path, f"{path}-rates", "start.csv", **settings, **options)
            costs[options.get("runner", "inline")].append(meter.measure_stages(run))
        packed_bytes = meter.job_counters[0]["HDFS: Number of bytes written"]
        print(f"  packed into {packed_bytes / row_count:.0f} bytes a row")
        for job, counters in enumerate(meter.job_counters):
            pattern = re.compile("Launched map|shuffle bytes|Peak (Map|Reduce)")
            print(f"  job {job}:", {n: v for n, v in counters.items() if pattern.search(n)})
    for runner, (small, large) in costs.items():
        print(f" -r {runner}")
        for title in small:
            seconds = large[title].cpu_seconds - small[title].cpu_seconds
            rate = seconds / (row_counts[1] - row_counts[0]) * 1e6
            print(f"  {title:36}{small[title]} + {rate:.2f} s CPU a million rows")


PARTS = {"cluster": benchmark_cluster, "rates": benchmark_rates}


def enter_test_cluster(module: str) -> None:
    """Restart `module`, with the same arguments, unless it is in the cluster's network already."""
    if "SOFTCANOPY_HADOOP_JARS" not in os.environ:
        script = str(PROJECT / "conf/hadoop/single-node")
        os.execv(script, [script, "run", sys.executable, "-m", module, *sys.argv[1:]])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=list(PARTS), help="default: all")
    parts = parser.parse_args().parts or list(PARTS)
    enter_test_cluster("benchmarks.hadoop")
    meter, logger = Meter(), logging.getLogger("mrjob")
    logger.addHandler(meter)
    logger.setLevel(logging.INFO)
    with tempfile.TemporaryDirectory() as directory:
        os.chdir(directory)
        for part in parts:
            PARTS[part](meter)


if __name__ == "__main__":
    main()
