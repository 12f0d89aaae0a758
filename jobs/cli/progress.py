"""Progress on standard error: a bar on a terminal, plain lines in a pipe."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TextIO

lazy from rich.console import Console
lazy from rich.live import Live
lazy from rich.progress_bar import ProgressBar
lazy from rich.table import Table

from softcanopy.core.progress import ProgressListener, use_listener
from softcanopy.jobs.exit_status import write_diagnostic

BAR_DELAY_SECONDS = 0.4  # a shorter run does not pay for importing rich


@contextmanager
def show_progress(quiet: bool, plain: bool) -> Iterator[None]:
    # The stream is captured here, as the inline runner swaps sys.stderr during tasks.
    if quiet or plain or not sys.stderr.isatty():
        with use_listener(ProgressListener() if quiet else _LineListener(sys.stderr)):
            yield
        return
    bar = _BarListener(sys.stderr)
    try:
        with use_listener(bar):
            yield
    finally:
        bar.close()


class _LineListener(ProgressListener):
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def start_stage(self, title: str, rows: int | None = None) -> None:
        write_diagnostic(title + (f" ({rows:,} rows)\n" if rows else "\n"), self._stream)

    def report_iteration(self, number: int, movement: float, delta: float) -> None:
        self.start_stage(_format_iteration(number, movement, delta))


class _BarListener(ProgressListener):
    def __init__(self, stream: TextIO) -> None:
        self._stream, self._title, self._completed_rows = stream, "starting", 0
        self._total_rows: int | None = None
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._draw_bar, daemon=True)
        self._thread.start()

    def start_stage(self, title: str, rows: int | None = None) -> None:
        self._title, self._total_rows, self._completed_rows = title, rows, 0

    def advance_rows(self, rows: int) -> None:
        self._completed_rows += rows

    def report_iteration(self, number: int, movement: float, delta: float) -> None:
        self.start_stage(_format_iteration(number, movement, delta), self._total_rows)

    def close(self) -> None:
        self._closing.set()
        self._thread.join()

    def _draw_bar(self) -> None:
        if self._closing.wait(BAR_DELAY_SECONDS):
            return

        options: dict[str, Any] = {"redirect_stdout": False, "redirect_stderr": False}
        console = Console(file=self._stream)
        with Live(console=console, auto_refresh=False, transient=True, **options) as live:
            live.update(self._render_line(), refresh=True)
            while not self._closing.wait(0.1):
                live.update(self._render_line(), refresh=True)

    def _render_line(self) -> Any:
        # Tasks in other processes report no rows, and the bar then just pulses.
        rows, completed = self._total_rows, self._completed_rows
        bar = ProgressBar(rows if completed else None, completed, width=16)
        count = f"{completed:,}/{rows:,}" if completed and rows else f"{completed or rows or 0:,}"
        line = Table.grid(padding=(0, 1))
        line.add_row(bar, f"{count} rows" if completed or rows else "", self._title)
        return line


def _format_iteration(number: int, movement: float, delta: float) -> str:
    return f"iteration {number}: centers moved {movement:.3g} (stop at {delta:.3g})"
