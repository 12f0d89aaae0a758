"""-r spark beside MLlib, both on local[2]: python -m benchmarks.spark [ROW_COUNT]

Times are the CPU seconds of all processes: the launcher, the JVM and the Python workers (Linux).
"""

import json
import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet
from sklearn.metrics import pairwise_distances_argmin_min

import softcanopy
from benchmarks.datasets import make_blobs
from benchmarks.timing import SOFTCANOPY, Comparison, describe_machine, print_table
from softcanopy.core.arrays import Floats

COLUMN_COUNT, K, FILE_COUNT = 32, 50, 4
MASTER = "local[2]"
SPARK_VARIABLES = {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}
ITERATION_COUNT = 5
MIXTURE_FRACTION = 0.05  # of the rows; a Gaussian mixture's time is scaled up from these
POLL_SECONDS = 0.2

# Each line of output marks the end of a stage.
MLLIB_SCRIPT = """
import json, sys
from pyspark.ml.clustering import GaussianMixture, KMeans
from pyspark.ml.feature import VectorAssembler
from pyspark.sql import SparkSession

master, path, out, k, fraction = sys.argv[1:4] + [int(sys.argv[4]), float(sys.argv[5])]
builder = SparkSession.builder.master(master).config("spark.driver.memory", "2g")
builder = builder.config("spark.ui.showConsoleProgress", False)
table = builder.config("spark.ui.enabled", False).getOrCreate().read.parquet(path)
rows = VectorAssembler(inputCols=table.columns, outputCol="features").transform(table)
model = KMeans(k=k, seed=0).fit(rows)
model.transform(rows).select("prediction").write.csv(out)
print("total", json.dumps([center.tolist() for center in model.clusterCenters()]), flush=True)

rows = rows.select("features").cache()
sample = rows.sample(fraction, seed=0).cache()
print("cached", rows.count(), sample.count(), flush=True)
for name, estimator, data, counts in (
    ("kmeans", KMeans(k=k, seed=0, tol=0, initMode="random"), rows, (1, 1, 11)),
    ("mixture", GaussianMixture(k=k, seed=0, tol=0), sample, (1, 1, 4)),
):
    for count in counts:  # the first fit warms up the JVM
        print(name, estimator.setMaxIter(count).fit(data).summary.numIter, flush=True)
"""


class ProcessTreeMeter:
    """Polls the CPU time of a process and its descendants, which Spark does not all reap."""

    def __init__(self, root_id: int) -> None:
        self._ticks, self._lock = {root_id: 0}, threading.Lock()

    def read_seconds(self) -> float:
        with self._lock:
            for process_id in sorted(int(name) for name in os.listdir("/proc") if name.isdigit()):
                with suppress(OSError):
                    fields = Path(f"/proc/{process_id}/stat").read_text().rpartition(")")[2].split()
                    if process_id in self._ticks or int(fields[1]) in self._ticks:
                        self._ticks[process_id] = int(fields[11]) + int(fields[12])
            return sum(self._ticks.values()) / os.sysconf("SC_CLK_TCK")


def measure_lines(command: Sequence[Any]) -> list[tuple[str, float]]:
    """Return each line that `command` prints with the CPU seconds until then; last, the total."""
    with subprocess.Popen(
        list(map(str, command)),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        env=os.environ | SPARK_VARIABLES,
    ) as process:
        meter, finished = ProcessTreeMeter(process.pid), threading.Event()

        def poll_meter() -> None:
            while not finished.wait(POLL_SECONDS):
                meter.read_seconds()

        threading.Thread(target=poll_meter, daemon=True).start()
        lines = [(line.rstrip(), meter.read_seconds()) for line in process.stdout or ()]
        lines.append(("", meter.read_seconds()))
        finished.set()
    if process.returncode:
        raise RuntimeError("\n".join(line for line, _ in lines[-30:]))
    return lines


def measure_command(directory: Path, *arguments: Any) -> list[tuple[str, float]]:
    options = ["-r", "spark", "--spark-master", MASTER, "--no-conf", "-ow", "-o", directory / "out"]
    return measure_lines([*SOFTCANOPY, *arguments, directory / "points", *options])


def measure_iteration(directory: Path, *options: Any) -> float:
    """Return the median CPU seconds of a plain iteration, less the first."""
    arguments = ["-c", directory / "start.csv", "--no-accelerate", "-cd", 0, "-x", ITERATION_COUNT]
    lines = measure_command(directory, "fkmeans", *arguments, *options)
    return float(np.median(np.diff([time for line, time in lines if line.startswith("iteration")])))


def compute_mllib_iteration(lines: list[tuple[str, float]], name: str) -> float:
    """The difference between a long fit and a short one excludes their setup."""
    fits = [(int(line.split()[1]), time) for line, time in lines if line.startswith(f"{name} ")]
    (_, start), (short_count, middle), (long_count, end) = fits
    return ((end - middle) - (middle - start)) / (long_count - short_count)


def compute_inertia(points: Floats, centers: Any) -> float:
    return float((pairwise_distances_argmin_min(points, np.asarray(centers))[1] ** 2).sum())


def benchmark_spark(directory: Path, row_count: int) -> Iterator[Comparison]:
    points = make_blobs(row_count, COLUMN_COUNT, K, min_separation=4)[0]
    (directory / "points").mkdir()
    for index, part in enumerate(np.array_split(points, FILE_COUNT)):
        table = pa.table({f"x{number}": column for number, column in enumerate(part.T.copy())})
        pyarrow.parquet.write_table(table, directory / f"points/{index}.parquet")
    np.savetxt(directory / "start.csv", points[:K], delimiter=",")

    seconds = measure_command(directory, "cluster", "-k", K, "--no-report")[-1][1]
    inertia = compute_inertia(points, softcanopy.load(directory / "out").centers)
    iteration_seconds = measure_iteration(directory, "-m", 1.25)
    ellipsoid_seconds = measure_iteration(directory, "--shape", "ellipsoid")
    arguments = [MASTER, directory / "points", directory / "mllib", K, MIXTURE_FRACTION]
    lines = measure_lines([sys.executable, "-c", MLLIB_SCRIPT, *arguments])
    centers, mllib_seconds = next(
        (json.loads(line.partition("total ")[2]), time) for line, time in lines if "total [" in line
    )
    note = f"inertia {inertia / compute_inertia(points, centers):.3f} of MLlib's"
    yield Comparison("`cluster`, to every row's cluster", seconds, "KMeans", mllib_seconds, note)
    kmeans_seconds = compute_mllib_iteration(lines, "kmeans")
    yield Comparison("an iteration, m = 1.25", iteration_seconds, "KMeans", kmeans_seconds)
    yield Comparison(
        "an iteration with ellipsoids",
        ellipsoid_seconds,
        "GaussianMixture",
        compute_mllib_iteration(lines, "mixture") / MIXTURE_FRACTION,
        f"MLlib's time is scaled up from {MIXTURE_FRACTION:.0%} of the rows",
    )


def main() -> None:
    row_count = int(sys.argv[1]) if sys.argv[1:] else 1_000_000
    print(describe_machine())
    with tempfile.TemporaryDirectory() as directory:
        title = f"{row_count:,} x {COLUMN_COUNT} in {FILE_COUNT} Parquet files, k = {K}"
        print_table(title, benchmark_spark(Path(directory), row_count))


if __name__ == "__main__":
    main()
