"""What softcanopy is run_timed beside: other programs, and floors that no pass could go below."""

import shutil
import subprocess
import tempfile
import time
from typing import Any
from unittest.mock import patch

import numpy as np
from scipy.spatial.distance import cdist
from skfuzzy.cluster import _cmeans

from benchmarks.timing import Workload, measure_min_times
from softcanopy.core.arrays import Floats, Points

_E1071 = """
a <- commandArgs(TRUE); n <- as.numeric(a[2:5]); file <- file(a[1], "rb")
x <- matrix(readBin(file, "double", n[1] * n[2]), n[1], byrow = TRUE)
start <- matrix(readBin(file, "double", n[3] * n[2]), n[3], byrow = TRUE)
# Only the compiled loop is run_timed: the R around it varies by more than a pass costs.
fit <- e1071::cmeans; body(fit) <- body(fit)
run_timed <- function(...) { spent <<- sum(system.time(result <- base::.C(...))[1:2]); result }
environment(fit) <- list2env(list(.C = run_timed), parent = asNamespace("e1071"))
cpu <- function(passes) {
  fit(x, start, iter.max = passes, m = n[4], control = list(reltol = 1e-300))
  spent
}
# From a good start it has converged, and stops, by the fourth pass.
times <- replicate(3, c(cpu(3), cpu(1)))
cat((min(times[1, ]) - min(times[2, ])) / 2)
"""


def time_scikit_fuzzy_pass(points: Floats, k: int, m: float, metric: str = "euclidean") -> float:
    """CPU seconds for the quickest of four iterations of `cmeans`, from one start to the next."""
    starts, iterate = [], _cmeans._cmeans0

    def run_timed(*arguments: Any) -> Any:
        starts.append(time.process_time())
        return iterate(*arguments)

    with patch.object(_cmeans, "_cmeans0", run_timed):
        _cmeans.cmeans(points.T, k, m, 0, 6, metric, seed=0)
    return float(np.diff(starts)[:4].min())


def time_e1071_pass(points: Floats, centers: Floats, m: float) -> float | None:
    """CPU seconds for one further iteration of R's e1071, or None where it is not installed."""
    if not shutil.which("Rscript"):
        return None
    with tempfile.NamedTemporaryFile() as file:
        np.concatenate([points, centers]).tofile(file.name)
        arguments = map(str, [file.name, *points.shape, len(centers), m])
        done = subprocess.run(["Rscript", "-e", _E1071, *arguments], capture_output=True, text=True)
    return None if done.returncode else float(done.stdout)


def make_product_workload(points: Floats, centers: Floats, both: bool = True) -> Workload:
    """A pass's bare matrix products, into a buffer, at whichever tile size is quickest."""

    def build_workload(rows: int) -> Workload:
        matrix = np.empty(len(centers) * rows)

        def run() -> None:
            for start in range(0, len(points), rows):
                tile = points[start : start + rows]
                out = matrix[: len(centers) * len(tile)].reshape(len(centers), -1)
                np.matmul(centers, tile.T, out=out)
                if both:
                    out @ tile

        return run

    choices = [
        build_workload(max(256, value_count // len(centers)))
        for value_count in (2**14, 2**15, 2**17, 2**20)
    ]
    return choices[int(np.argmin(measure_min_times(*choices, repeats=2)))]


def make_sparse_product_workload(points: Points, centers: Floats) -> Workload:
    by_column = np.ascontiguousarray(centers.T)
    return lambda: points.T @ (points @ by_column)


def make_cdist_workload(points: Floats, centers: Floats, metric: str, **options: Any) -> Workload:
    return lambda: cdist(points, centers, metric, **options)


def find_canopies_row_by_row(points: Floats, t1: float, t2: float) -> Floats:
    seeds, sums, counts = points[:1], np.zeros_like(points[:1]), np.zeros(1)
    for point in points:
        to_seeds = np.linalg.norm(seeds - point, axis=1)
        near = to_seeds < t1
        sums[near] += point
        counts[near] += 1
        if not (to_seeds < t2).any():
            seeds, sums = np.vstack([seeds, point]), np.vstack([sums, point])
            counts = np.append(counts, 1)
    return sums / counts[:, None]


# From a CSV file to every row's cluster, as a user of pandas and scikit-fuzzy would write it.
PANDAS_SCRIPT = """
import sys, pandas, skfuzzy
source, k, passes, target = sys.argv[1:]
points = pandas.read_csv(source).to_numpy(float).T
_, u, _, _, objectives, *_ = skfuzzy.cmeans(points, int(k), 2, 0.005, int(passes), seed=0)
pandas.DataFrame({"cluster": u.argmax(axis=0), "membership": u.max(axis=0)}).to_csv(target)
print(objectives[-1], len(objectives))
"""
