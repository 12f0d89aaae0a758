"""Side-by-side timing, and the Markdown table that the benchmarks print."""

import multiprocessing
import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy
import threadpoolctl

Workload = Callable[[], Any]
SOFTCANOPY = [sys.executable, "-m", "softcanopy"]


@dataclass(frozen=True)
class Comparison:
    """One table row: softcanopy's time for a workload, and a baseline's time in the same run."""

    description: str
    seconds: float
    baseline_name: str
    baseline_seconds: float
    note: str = ""

    def format_cells(self) -> list[str]:
        ratio = self.seconds / self.baseline_seconds
        return [
            self.description,
            _format_duration(self.seconds),
            self.baseline_name,
            _format_duration(self.baseline_seconds),
            f"{1 / ratio:.1f}x as fast" if ratio < 0.95 else f"{ratio:.2f}x its time",
            self.note,
        ]


def print_table(title: str, comparisons: Iterable[Comparison]) -> None:
    header = "| workload | softcanopy | baseline | its time | ratio | note |"
    print(f"\n{title}\n\n{header}\n{'|---' * 6}|")
    for comparison in comparisons:
        print(f"| {' | '.join(comparison.format_cells())} |", flush=True)


def measure_min_times(
    *workloads: Workload, clock: Callable[[], float] = time.process_time, repeats: int = 5
) -> list[float]:
    """Return each workload's minimum time. Runs are interleaved, so noise affects all alike."""
    times = [float("inf")] * len(workloads)
    for _ in range(repeats):
        for index, workload in enumerate(workloads):
            start = clock()
            workload()
            times[index] = min(times[index], clock() - start)
    return times


def measure_wall_times(*workloads: Workload, repeats: int = 3) -> list[float]:
    return measure_min_times(*workloads, clock=time.perf_counter, repeats=repeats)


@contextmanager
def run_in_background(workload: Workload) -> Iterator[None]:
    """Repeat `workload` in a child process for the duration of the `with` block."""

    def repeat_workload() -> None:
        while True:
            workload()

    child = multiprocessing.get_context("fork").Process(target=repeat_workload, daemon=True)
    child.start()
    try:
        yield
    finally:
        child.kill()
        child.join()


def make_command_runner(command: Sequence[Any]) -> Callable[[], str]:
    """Return a workload that runs `command` and returns its standard output."""

    def run_command() -> str:
        result = subprocess.run(list(map(str, command)), capture_output=True, text=True)
        if result.returncode:
            raise RuntimeError(f"{command} failed: {result.stderr}")
        return result.stdout

    return run_command


def measure_time_and_memory(command: Sequence[Any]) -> tuple[float, float]:
    """Return wall seconds and peak anonymous resident megabytes (Linux only)."""
    start = time.perf_counter()
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL) as process:
        peak_bytes = poll_peak_memory(process, "RssAnon")
    if process.returncode:
        raise RuntimeError(f"{command} failed")
    return time.perf_counter() - start, peak_bytes / 1e6


def poll_peak_memory(process: subprocess.Popen[bytes], field: str) -> int:
    """Wait for `process`, and return the maximum in bytes of a `field` of its /proc status."""
    peak_kib = 0
    while process.poll() is None:
        for line in Path(f"/proc/{process.pid}/status").read_text().splitlines():
            if line.startswith(field):
                peak_kib = max(peak_kib, int(line.split()[1]))
        time.sleep(0.01)
    return peak_kib * 1024


def get_child_cpu_time() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def describe_machine() -> str:
    blas = threadpoolctl.ThreadpoolController().select(user_api="blas").info()[0]
    return (
        f"{os.cpu_count()} cores, Python {sys.version.split()[0]}, numpy {numpy.__version__}, "
        f"{blas['internal_api']} with its {blas.get('architecture')} kernels"
    )


def _format_duration(seconds: float) -> str:
    return f"{seconds * 1000:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"
