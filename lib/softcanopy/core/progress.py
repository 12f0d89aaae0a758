"""Progress events. They are discarded unless a caller installs a listener."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar


class ProgressListener:
    def start_stage(self, title: str, row_count: int | None = None) -> None:
        """A stage begins; `row_count` is the number of rows that it will process, if known."""

    def advance_rows(self, row_count: int) -> None:
        """The current stage has read `row_count` more rows."""

    def report_iteration(self, number: int, movement: float, delta: float) -> None:
        """Pass `number` has ended; `movement` is its largest center movement."""


_listener: ContextVar[ProgressListener] = ContextVar("listener", default=ProgressListener())  # noqa: B039


def get_listener() -> ProgressListener:
    return _listener.get()


@contextmanager
def use_listener(listener: ProgressListener) -> Iterator[None]:
    with _listener.set(listener):
        yield
