"""Compile numerical loops with Numba, once per installation.

This is the fence around Numba's internals. Each use of one falls back to its public interface, so
a release that changes them makes rigloop slower and no worse. `lstdq/tile.py` does likewise.
"""

import os
import re
import sys
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from pickle import UnpicklingError
from typing import Any, TypeVar, cast

import numba
import platformdirs

from rigloop_protocol.common.notices import announce_compiling

F = TypeVar("F", bound=Callable[..., Any])


def kernel(
    fastmath: bool | set[str] = False, allocates: bool = False, **options: Any
) -> Callable[[F], F]:
    """Return a decorator that compiles a function, which then runs without the GIL.

    Unless it `allocates` arrays, it counts no references, and is quicker to compile and to call.

    Numba's own cache misses a change in a kernel that is called from another file. So the cache
    folder is named after every file that the function's module depends on.
    """
    options = {"_nrt": allocates, "no_cfunc_wrapper": True} | options

    def compile_lazily(function: F) -> F:
        njit = partial(numba.njit, nogil=True, error_model="numpy", fastmath=fastmath)
        compiled = njit(**_known(options))(function)
        chosen = numba.config.CACHE_DIR
        root = chosen or platformdirs.user_cache_dir("rigloop")
        numba.config.CACHE_DIR = os.fspath(Path(root, f"{_fingerprint(function.__module__):08x}"))
        with suppress(RuntimeError):  # Nowhere to write: every process compiles for itself.
            if not _cache_quickly(compiled, function):
                compiled = njit(cache=True, **_known(options))(function)
        numba.config.CACHE_DIR = chosen
        return cast(F, compiled)

    return compile_lazily


def helper(fastmath: bool | set[str] = False, **options: Any) -> Callable[[F], F]:
    """Return a decorator for a function that only kernels call, which is quicker to compile.

    It is cached as part of its callers.
    """
    bare = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    decorator = numba.njit(error_model="numpy", fastmath=fastmath, **_known(bare | options))
    return cast(Callable[[F], F], decorator)


def by_address(compiled: F, *example: Any) -> F:
    """Return a kernel as a pointer, which other kernels take as an argument and call.

    A kernel that is called by name is compiled all over again, as part of each of its callers.
    The pointer takes only arguments of the same types as `example`, on which it is run once.
    The kernel needs the option `no_cfunc_wrapper=False`.
    """
    compiled(*example)
    try:
        import numba.experimental.function_type  # which only compiling would load

        overload = cast(Any, compiled).overloads[tuple(map(numba.typeof, example))]
        pointer = numba.types.CompileResultWAP(overload)
        pointer._numba_type_ = numba.typeof(pointer)  # or else worked out on every call
        return cast(F, pointer) if pointer.address else compiled
    except Exception:
        return compiled


def _known(options: dict[str, Any]) -> dict[str, Any]:
    """Return those of some options, which only add speed, that this release of Numba has."""
    try:
        from numba.core.cpu import CPUTargetOptions
    except ImportError:
        return {}
    return {name: value for name, value in options.items() if hasattr(CPUTargetOptions, name)}


def _cache_quickly(compiled: Any, function: Callable[..., Any]) -> bool:
    """Give a function Numba's cache, less its loading of the compiler. Return whether that worked.

    The compiler is half of a short command, and compiled code needs only the runtime.
    """
    try:
        from numba.core.caching import FunctionCache, NullCache
        from numba.core.runtime import rtsys

        class QuickCache(FunctionCache):  # type: ignore[misc]
            def load_overload(self, *args: Any, **kwargs: Any) -> Any:
                try:
                    rtsys.initialize(args[1])
                    found = self._load_overload(*args, **kwargs)
                except (EOFError, UnpicklingError):  # A power cut can leave a file unfinished.
                    found = self.flush()
                except Exception:
                    found = super().load_overload(*args, **kwargs)
                if found is None:
                    announce_compiling()
                return found

        has_slot = isinstance(compiled._cache, NullCache)
        compiled._cache = QuickCache(function)
    except Exception:
        return False
    return has_slot


@cache
def _fingerprint(name: str) -> int:
    source = Path(str(sys.modules[name].__file__)).read_text(encoding="utf-8")
    named = re.findall(r"^(?:try:\n +)?from (rigloop_\S+) import (.*)", source, re.MULTILINE)
    candidates = {module for module, _ in named}
    candidates |= {f"{module}.{item}" for module, items in named for item in items.split(", ")}
    # Packages are left out, since they import the very modules that ask.
    ours = [n for n in sorted(candidates) if n in sys.modules and not _is_package(n)]
    return zlib.crc32(f"{source}{[_fingerprint(n) for n in ours]}".encode())


def _is_package(name: str) -> bool:
    return hasattr(sys.modules[name], "__path__")
