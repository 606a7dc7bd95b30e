"""Keep linear algebra on the thread that calls it."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from threading import Lock
from typing import Any

from threadpoolctl import ThreadpoolController

_lock = Lock()
_users = 0
_users_own: dict[str, tuple[Any, int]] = {}  # For each library, the threads to give back to it.


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Hold each loaded BLAS to one thread. Uses may nest, and overlap across threads.

    Its own threads would fight ours for the cores, and their number would change the rounding.
    """
    global _users
    with _lock:
        _users += 1
        for library in _libraries(with_scipy="scipy.linalg" in sys.modules):
            if library.filepath not in _users_own:
                _users_own[library.filepath] = library, library.get_num_threads()
                library.set_num_threads(1)
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            while _users_own and not _users:
                library, count = _users_own.popitem()[1]
                library.set_num_threads(count)


@cache
def _libraries(with_scipy: bool) -> list[Any]:
    """Searching takes longer than a small fit. SciPy brings a second BLAS when it is imported."""
    return list(ThreadpoolController().select(user_api="blas").lib_controllers)
