"""Keep pauses out of the control loop.

A round trip wakes four threads in turn: two nodes and their two ZeroMQ threads. Waking an idle core
costs more than all their work, so the plant and the controller share one core, and the other nodes
keep off it. Only Linux allows that; elsewhere these functions do what they can.
"""

import gc
import os
from contextlib import suppress
from pathlib import Path

_THREADS = Path("/proc/self/task")


def current_core() -> int | None:
    """Return the core that this thread is on, which the kernel chose as a good one."""
    with suppress(OSError):
        return int(Path("/proc/thread-self/stat").read_text().rpartition(")")[2].split()[36])
    return None


def enter_loop(core: int | None) -> None:
    """Call this in a plant or a controller once it is ready, just before its first tick."""
    gc.freeze()  # A full collection of all that was imported would take tens of milliseconds.
    with suppress(OSError):
        Path("/proc/self/timerslack_ns").write_text("1000")  # Linux sleeps 50 µs late by default.
    if core is not None:
        _run_on({core})


def keep_off(core: int | None) -> None:
    """Call this in a node that is not on the control path."""
    if core is not None:
        _run_on(os.sched_getaffinity(0) - {core})


def _run_on(cores: set[int]) -> None:
    """Move this thread and ZeroMQ's, but never to a core that the user has ruled out."""
    with suppress(OSError):
        if cores and cores <= os.sched_getaffinity(0):
            named = {int(task.name): (task / "comm").read_text() for task in _THREADS.iterdir()}
            for thread in (0, *(t for t, name in named.items() if name.startswith("ZMQ"))):
                os.sched_setaffinity(thread, cores)
