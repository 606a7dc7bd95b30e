"""Compile numerical loops with Numba, once per installation."""

import os
import re
import sys
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from pickle import UnpicklingError
from typing import Any, TypeVar, cast

import numba
import platformdirs
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

F = TypeVar("F", bound=Callable[..., Any])


class _QuickCache(FunctionCache):  # type: ignore[misc]
    """Numba's cache, without first loading all of its compiler, which is half of a short command.

    Compiled code needs only the runtime. If there is none to load, the compiler loads itself.
    """

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)
        try:
            return self._load_overload(sig, target_context)
        except (EOFError, UnpicklingError):  # A power cut can leave a file unfinished.
            self.flush()
            return None


def kernel(fastmath: bool | set[str] = False, **options: Any) -> Callable[[F], F]:
    """Return a decorator that compiles a function, which then runs without the GIL.

    Numba's own cache misses a change in a kernel that is called from another file. So the cache
    folder is named after every file that the function's module depends on.
    """

    def compile_lazily(function: F) -> F:
        compiled = numba.njit(nogil=True, error_model="numpy", fastmath=fastmath, **options)(
            function
        )
        chosen = numba.config.CACHE_DIR
        root = chosen or platformdirs.user_cache_dir("rigloop")
        numba.config.CACHE_DIR = os.fspath(Path(root, f"{_fingerprint(function.__module__):08x}"))
        with suppress(RuntimeError):  # Nowhere to write: every process compiles for itself.
            compiled._cache = _QuickCache(function)
        numba.config.CACHE_DIR = chosen
        return cast(F, compiled)

    return compile_lazily


def helper(fastmath: bool | set[str] = False, **options: Any) -> Callable[[F], F]:
    """Return a decorator for a function that only kernels call, which is quicker to compile.

    It is cached as part of its callers.
    """
    bare = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    decorator = numba.njit(error_model="numpy", fastmath=fastmath, **bare | options)
    return cast(Callable[[F], F], decorator)


@cache
def _fingerprint(name: str) -> int:
    source = Path(str(sys.modules[name].__file__)).read_text(encoding="utf-8")
    named = re.findall(r"^from (rigloop_\S+) import (.*)", source, re.MULTILINE)
    candidates = {module for module, _ in named}
    candidates |= {f"{module}.{item}" for module, items in named for item in items.split(", ")}
    # Packages are left out, since they import the very modules that ask.
    ours = [n for n in sorted(candidates) if n in sys.modules and not _is_package(n)]
    return zlib.crc32(f"{source}{[_fingerprint(n) for n in ours]}".encode())


def _is_package(name: str) -> bool:
    return hasattr(sys.modules[name], "__path__")
