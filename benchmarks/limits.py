"""Each stated size limit as a command under a memory cap: python -m benchmarks.limits [NAME...]

The input at the limit must be clustered, and one just past it refused. The cap is on the address
space, and each command has one thread (Linux only).
"""

import argparse
import os
import resource
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.passes import make_points_and_centers
from benchmarks.timing import SOFTCANOPY, describe_machine, get_child_cpu_time, poll_peak_memory
from softcanopy.core import limits

GIB = 2**30
CENTER_COUNT = 2000  # of the cases at `MAX_CENTER_VALUES`


class Limit(NamedTuple):
    """`prepare_input(directory, excess)` writes the input and returns the command's arguments."""

    prepare_input: Callable[[Path, int], list[Any]]
    cap_gib: int


def save_points(directory: Path, points: np.ndarray) -> Path:
    np.save(path := directory / "points.npy", points)
    return path


def write_svmlight(directory: Path, rows: Any) -> Path:
    """Write rows of column indices, each with the value 1."""
    with open(path := directory / "points.svm", "w") as file:
        file.writelines(f"0 {' '.join(f'{index}:1' for index in np.unique(row))}\n" for row in rows)
    return path


def prepare_dense_columns(directory: Path, excess: int) -> list[Any]:
    points = make_points_and_centers(1000, limits.MAX_DENSE_COLUMNS + excess, 10)[0]
    return ["cluster", save_points(directory, points.astype(np.float32)), "-k", 10]


def prepare_sparse_columns(directory: Path, excess: int) -> list[Any]:
    random, last_index = np.random.default_rng(0), limits.MAX_SPARSE_COLUMNS - 1
    topics = random.integers(1, last_index, (10, 500))
    rows = [random.choice(topics[index % 10], 50) for index in range(20_000)]
    return ["cluster", write_svmlight(directory, [*rows, [last_index + excess]]), "-k", 10]


def prepare_line(directory: Path, excess: int) -> list[Any]:
    points = make_points_and_centers(1000, 2, 3)[0]
    lines = [f"{x:.3f},{y:.3f},note {index}\n" for index, (x, y) in enumerate(points)]
    for index in range(1, len(lines), 100):
        lines[index] = lines[index][:-1].ljust(limits.MAX_LINE_BYTES - 1 + excess, "a") + "\n"
    (path := directory / "points.csv").write_text("x,y,note\n" + "".join(lines))
    return ["cluster", path, "-k", 3]


def prepare_canopies(directory: Path, excess: int) -> list[Any]:
    random = np.random.default_rng(0)
    seeds = random.normal(size=(limits.MAX_CANOPIES + excess, 128))
    points = np.tile(seeds, (10, 1)) + random.normal(0, 0.01, (10 * len(seeds), 128))
    return ["canopy", save_points(directory, points), "--t1", 2, "--t2", 1, "-cl"]


def prepare_clusters(directory: Path, excess: int) -> list[Any]:
    points = np.random.default_rng(0).normal(size=(250_000, 4))
    return ["cluster", save_points(directory, points), "-k", limits.MAX_CLUSTERS + excess]


def prepare_ellipsoids(directory: Path, excess: int) -> list[Any]:
    k = limits.MAX_SHAPED_CLUSTERS + excess
    path = save_points(directory, make_points_and_centers(100_000, 8, k)[0])
    return ["cluster", path, "-k", k, "--shape", "ellipsoid"]


def prepare_dense_centers(directory: Path, excess: int) -> list[Any]:
    shape = 2 * CENTER_COUNT, limits.MAX_CENTER_VALUES // CENTER_COUNT
    points = np.random.default_rng(0).standard_normal(shape, np.float32)
    points[CENTER_COUNT:] = points[:CENTER_COUNT] + points[CENTER_COUNT:] / 10
    return ["cluster", save_points(directory, points), "-k", CENTER_COUNT + excess]


def prepare_sparse_centers(directory: Path, excess: int) -> list[Any]:
    random = np.random.default_rng(0)
    topics = 1 + np.arange(limits.MAX_CENTER_VALUES // CENTER_COUNT).reshape(CENTER_COUNT, -1)
    rows = [*topics, *(random.choice(topic, 30) for topic in np.tile(topics, (9, 1)))]
    return ["cluster", write_svmlight(directory, rows), "-k", CENTER_COUNT + excess]


LIMITS = {
    "dense-columns": Limit(prepare_dense_columns, 4),
    "sparse-columns": Limit(prepare_sparse_columns, 2),
    "line": Limit(prepare_line, 4),
    "canopies": Limit(prepare_canopies, 2),
    "clusters": Limit(prepare_clusters, 4),
    "ellipsoids": Limit(prepare_ellipsoids, 2),
    "sparse-centers": Limit(prepare_sparse_centers, 12),
    "dense-centers": Limit(prepare_dense_centers, 21),
}


def measure_command(arguments: list[Any], directory: Path, cap_gib: int) -> str:
    """Run a command, and describe its exit status, cost and last diagnostic."""
    flags = ["-o", directory / "out", "-ow", "-q", "--no-conf", "--threads", 1]
    variables = {"ARROW_DEFAULT_MEMORY_POOL": "system", "OPENBLAS_NUM_THREADS": "1"}
    command, start = list(map(str, [*SOFTCANOPY, *arguments, *flags])), get_child_cpu_time()
    with open(directory / "log", "w+") as log:
        process = subprocess.Popen(command, stdout=log, stderr=log, env=os.environ | variables)
        resource.prlimit(process.pid, resource.RLIMIT_AS, (cap_gib * GIB,) * 2)
        peak_gib = poll_peak_memory(process, "VmHWM") / GIB
        log.seek(0)
        message = f": {log.readlines()[-1].strip()}" if process.returncode else ""
    seconds = get_child_cpu_time() - start
    return f"exit {process.returncode}, {peak_gib:.2f} GiB, {seconds:.1f} s{message}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", choices=list(LIMITS), help="default: all")
    names = parser.parse_args().names or list(LIMITS)
    print(describe_machine())
    for name in names:
        limit = LIMITS[name]
        for title, excess in ("at", 0), ("past", 1):
            with tempfile.TemporaryDirectory() as directory:
                arguments = limit.prepare_input(Path(directory), excess)
                result = measure_command(arguments, Path(directory), limit.cap_gib)
            print(f"{name}, {title} the limit, under {limit.cap_gib} GiB: {result}", flush=True)


if __name__ == "__main__":
    main()
