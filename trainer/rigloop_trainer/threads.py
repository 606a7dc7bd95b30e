"""Spread kernels, which release the GIL, over this machine's cores."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numba

T = TypeVar("T")
R = TypeVar("R")


def thread_count() -> int:
    """Return the cores that this process may use, or NUMBA_NUM_THREADS if that is set."""
    return int(numba.config.NUMBA_NUM_THREADS)


def in_threads(function: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """Return `function` of each item, in order."""
    if len(items) == 1 or thread_count() == 1:
        return [function(item) for item in items]
    with ThreadPoolExecutor(thread_count()) as pool:
        return list(pool.map(function, items))
