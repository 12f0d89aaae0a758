"""A thread pool whose results keep the input order, so that sums do not depend on timing."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from functools import cache
from itertools import chain, islice
from typing import Any

lazy from threadpoolctl import ThreadpoolController

from softcanopy.errors import InputError

_pool: ContextVar[tuple[ThreadPoolExecutor, int] | None] = ContextVar("pool", default=None)


def count_available_cores() -> int:
    return os.process_cpu_count() or 1


@contextmanager
def use_threads(count: int | None = None) -> Iterator[None]:
    """Let `map_in_order` use `count` threads, and limit BLAS to one thread.

    The default is the enclosing setting, or else as many as BLAS was allowed, which honors
    OMP_NUM_THREADS and threadpoolctl.
    """
    if count is not None and count < 1:
        raise InputError(f"the number of threads must be at least 1, got {count}")
    if count is None and _pool.get():
        yield
        return
    with _blas_limit.limit_to_one_thread() as original_count:
        count = count or min(original_count, count_available_cores())
        with ThreadPoolExecutor(count) as executor:
            token = _pool.set((executor, count))
            try:
                yield
            finally:
                _pool.reset(token)


@contextmanager
def limit_threads(max_count: int) -> Iterator[None]:
    """Lower the enclosing number of threads to at most `max_count`."""
    _, count = _pool.get() or (None, 1)
    with use_threads(max_count) if count > max_count else nullcontext():
        yield


def map_in_order[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item]
) -> Iterator[Result]:
    """Like `map`, on the pool that `threads` provides, a bounded number of items ahead."""
    executor, count = _pool.get() or (None, 1)
    items = iter(items)
    head = list(islice(items, 2 if count > 1 else 0))
    if executor is None or len(head) < 2:
        yield from map(function, chain(head, items))
        return
    pending: deque[Future[Result]] = deque(executor.submit(function, item) for item in head)
    del head
    try:
        for item in items:
            pending.append(executor.submit(function, item))
            if len(pending) > 2 * count:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()


class _BlasLimit:
    """BLAS's thread limit is process-wide, so it is reference-counted across callers."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._reference_count = 0
        self._original_count = 1
        self._limiter: Any = None

    @contextmanager
    def limit_to_one_thread(self) -> Iterator[int]:
        with self._lock:
            if not self._reference_count:
                limits = [library["num_threads"] for library in _find_blas_libraries().info()]
                self._original_count = min(limits, default=count_available_cores())
                self._limiter = _find_blas_libraries().limit(limits=1)
            self._reference_count += 1
        try:
            yield self._original_count
        finally:
            with self._lock:
                self._reference_count -= 1
                if not self._reference_count:
                    self._limiter.restore_original_limits()


@cache
def _find_blas_libraries() -> Any:
    import numpy  # noqa: F401  (its BLAS must be loaded to be found)

    return ThreadpoolController().select(user_api="blas")


_blas_limit = _BlasLimit()
