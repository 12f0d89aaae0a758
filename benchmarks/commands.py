"""Whole commands, from a file to every row's cluster."""

import json
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow
import pyarrow.csv

from benchmarks import peers
from benchmarks.datasets import load_photo, make_blobs, make_correlated_blobs
from benchmarks.passes import TALL, format_size, make_fuzzy_pass, make_points_and_centers
from benchmarks.timing import (
    SOFTCANOPY,
    Comparison,
    make_command_runner,
    measure_time_and_memory,
    measure_wall_times,
)
from softcanopy import find_canopies
from softcanopy.core.arrays import Floats
from softcanopy.core.parallel import count_available_cores, use_threads
from softcanopy.jobs.backends.registry import open_backend
from softcanopy.jobs.options import RunOptions
from softcanopy.tables.inference.schema import infer_schema
from softcanopy.tables.layout import ReadOptions

PROJECT = Path(__file__).resolve().parent.parent
IMPORTS = "import numpy, pyarrow.csv, mrjob.job"


def to_arrow_table(points: Floats) -> Any:
    return pyarrow.table({f"v{number}": column for number, column in enumerate(points.T)})


def write_csv(path: Path, points: Floats) -> Path:
    pyarrow.csv.write_csv(to_arrow_table(points.round(5)), path)
    return path


def build_cluster_command(data: Path, directory: Path, *options: Any) -> list[Any]:
    flags = ["-ow", "-q", "--no-report", "--no-conf"]
    return [*SOFTCANOPY, "cluster", data, "-o", directory / "out", *flags, *options]


def benchmark_commands(directory: Path) -> Iterator[Comparison]:
    """Commands and job scripts: wall time on all cores."""
    python = [sys.executable, "-c"]
    iris = build_cluster_command(PROJECT / "data/iris.csv", directory)
    ours, baseline = measure_wall_times(
        make_command_runner(iris), make_command_runner([*python, IMPORTS]), repeats=15
    )
    yield Comparison("`cluster` on iris", ours, f"`{IMPORTS}`", baseline)
    ours, baseline = measure_wall_times(
        make_command_runner([*SOFTCANOPY, "--help"]), make_command_runner([*python, ""]), repeats=9
    )
    yield Comparison("`--help`", ours, "starting Python", baseline)
    yield _compare_with_script("a photo's 273,280 pixels", load_photo(), 12, directory)
    yield from _compare_job_scripts(directory)
    yield _compare_packing(directory)


def benchmark_large(directory: Path) -> Iterator[Comparison]:
    """Millions of rows: wall time on all cores."""
    points = make_correlated_blobs(20_000_000, 16, 40)
    tenth = points[:2_000_000].copy()
    runs = [
        measure_time_and_memory(
            build_cluster_command(write_csv(directory / "large.csv", rows), directory, "-k", 40)
        )
        for rows in (tenth, points)
    ]
    del points
    (small_time, small_memory), (time, memory) = runs
    note = f"{memory:.0f} MB resident beside {small_memory:.0f} MB"
    yield Comparison(
        "`cluster`, 20,000,000 x 16, k = 40",
        time,
        "a tenth of the rows",
        small_time,
        note=note,
    )
    yield _compare_with_script("2,000,000 x 16, overlapping", tenth, 40, directory, max_passes=60)
    round_blobs = make_blobs(*tenth.shape, 40, min_separation=4)[0]
    yield _compare_with_script(
        "2,000,000 x 16, where all centers merge", round_blobs, 40, directory
    )


def _compare_with_script(
    name: str, points: Floats, k: int, directory: Path, max_passes: int = 1000
) -> Comparison:
    """`max_passes` stops a peer that would run for half an hour, which understates the ratio."""
    data = write_csv(directory / "points.csv", points)
    ours = make_command_runner(
        build_cluster_command(data, directory, "-k", k, "-m", 2, "--scale", "none", "--json")
    )
    arguments = [data, k, max_passes, directory / "peer.csv"]
    script = make_command_runner([sys.executable, "-c", peers.PANDAS_SCRIPT, *arguments])
    outputs: list[str] = []
    (peer_time,), (time,) = (
        measure_wall_times(lambda: outputs.append(script()), repeats=1),
        measure_wall_times(ours),
    )
    (objective, passes), summary = outputs[0].split(), json.loads(ours())
    note = (
        f"objective {summary['objective'] / float(objective):.4f} of the peer's, "
        f"in {summary['passes']} passes to its {passes}"
        + ", where it was stopped unconverged"
        * (int(passes) >= max_passes - 1)
    )
    return Comparison(
        f"`cluster`, {name}, k = {k}, m = 2",
        time,
        "pandas and scikit-fuzzy",
        peer_time,
        note=note,
    )


def _compare_job_scripts(directory: Path) -> Iterator[Comparison]:
    size = (1_000_000, *TALL[1:])
    points, centers = make_points_and_centers(*size)
    data, start = (
        write_csv(directory / "points.csv", points),
        write_csv(directory / "start.csv", centers),
    )
    read = make_command_runner(
        [sys.executable, "-c", "import sys, pyarrow.csv as c; c.read_csv(sys.argv[1])", data]
    )
    for name, options, one_pass in (
        ("canopy", ["--t1", 20, "--t2", 15], partial(find_canopies, points, 20, 15)),
        (
            "fuzzy_kmeans",
            ["--clusters", start],
            make_fuzzy_pass(points, centers, count=count_available_cores()),
        ),
    ):
        script = make_command_runner(
            [sys.executable, PROJECT / f"jobs/{name}.py", "--no-conf", *options, data]
        )
        ours, reading, passing = measure_wall_times(script, read, one_pass)
        yield Comparison(
            f"`jobs/{name}.py`, {format_size(*size)}",
            ours,
            "pyarrow's `read_csv` and one pass",
            reading + passing,
        )


def _compare_packing(directory: Path) -> Comparison:
    data = write_csv(directory / "points.csv", np.tile(make_points_and_centers(*TALL)[0], (19, 1)))

    def pack_input() -> None:
        with use_threads(), open_backend(RunOptions()) as backend:
            backend.pack_input(
                infer_schema(backend.storages.list_sources([str(data)]), ReadOptions()),
                str(directory / "work"),
            )

    ours, baseline = [], []
    for _ in range(3):
        times = measure_wall_times(pack_input, partial(pyarrow.csv.read_csv, data), repeats=1)
        ours, baseline = [*ours, times[0]], [*baseline, times[1]]
        (directory / "work/blocks-0").unlink()
    return Comparison(
        f"packing {data.stat().st_size / 1e9:.2f} GB of CSV",
        min(ours),
        "pyarrow's `read_csv`",
        min(baseline),
    )
