"""Spread kernels, which release the GIL, over this machine's cores."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from threading import Semaphore
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")


def thread_count() -> int:
    """Return the cores that this process may use, or NUMBA_NUM_THREADS if that is set."""
    import numba  # Reading a table needs none of it.

    return int(numba.config.NUMBA_NUM_THREADS)


def in_threads(function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Return `function` of each item, in order.

    The caller works through the items, helped by whichever threads are idle. So calls may nest,
    and there are never more threads at work than cores.
    """
    waiting = deque(enumerate(items))
    results: list[Any] = [None] * len(waiting)

    def work() -> None:
        try:
            while True:
                try:
                    index, item = waiting.popleft()
                except IndexError:
                    return
                results[index] = function(item)
        finally:
            waiting.clear()  # After an error, nobody starts another item.

    pool, idle = _helpers(thread_count(), os.getpid())
    helpers: list[Future[None]] = []
    while len(helpers) + 1 < len(waiting) and idle.acquire(blocking=False):
        helpers.append(pool.submit(work))
        helpers[-1].add_done_callback(lambda _: idle.release())
    work()
    for helper in helpers:
        if not helper.cancel():
            helper.result()
    return results


def read_ahead(items: Iterator[T]) -> Iterator[T]:
    """Yield the items, while another thread makes the next one."""
    pool = ThreadPoolExecutor(1)
    try:
        coming = pool.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = pool.submit(next, items, None)
            yield item
    finally:
        # After an error the garbage collector closes this, in any thread and under any lock,
        # including the one that joining a thread needs.
        pool.shutdown(wait=False)


@cache
def _helpers(threads: int, process: int) -> tuple[ThreadPoolExecutor, Semaphore]:
    """Threads are kept between calls, but do not survive a fork."""
    return ThreadPoolExecutor(threads, "rigloop"), Semaphore(threads - 1)
