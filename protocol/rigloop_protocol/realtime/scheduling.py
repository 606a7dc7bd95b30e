"""Keep pauses out of the control loop.

A round trip wakes four threads in turn: two nodes and their two ZeroMQ threads. Waking an idle core
costs more than all their work, so the plant and the controller share one core, and the other nodes
keep off it. Only Linux allows that; elsewhere these functions do what they can.
"""

import gc
import os
from contextlib import suppress
from pathlib import Path

# Each thread that a command passes outranks the one before, so it waits for no chores.
CONTROLLER_PRIORITIES, PLANT_PRIORITIES = (10, 11), (13, 12)
_THREADS = Path("/proc/self/task")


def current_core() -> int | None:
    """Return the core that this thread is on, which the kernel chose as a good one."""
    with suppress(OSError):
        return int(Path("/proc/thread-self/stat").read_text().rpartition(")")[2].split()[36])
    return None


def enter_loop(core: int | None, priorities: tuple[int, int] | None) -> None:
    """Call this in a plant or a controller once it is ready, just before its first tick.

    Args:
        priorities: real-time ones for this thread and for ZeroMQ's, taken where permitted.
            Without them, any other process on the core can hold a tick up for milliseconds.
    """
    gc.freeze()  # A full collection of all that was imported would take tens of milliseconds.
    with suppress(OSError):
        Path("/proc/self/timerslack_ns").write_text("1000")  # Linux sleeps 50 µs late by default.
    if core is None:
        return
    _run_on({core})
    if priorities is not None:
        with suppress(OSError):
            for thread in _own_threads():
                _set_realtime_priority(thread, priorities[thread != 0])


def assist_loop(core: int | None) -> None:
    """Call this in a thread that does short jobs for a node on the control path.

    Were it interrupted while it held Python's lock, the loop would wait too.
    """
    if core is not None and (others := os.sched_getaffinity(0) - {core}):
        with suppress(OSError):
            os.sched_setaffinity(0, others)
            _set_realtime_priority(0, 1)


def keep_off(core: int | None) -> None:
    """Call this in a node that is not on the control path."""
    if core is not None:
        _run_on(os.sched_getaffinity(0) - {core})


def _set_realtime_priority(thread: int, priority: int) -> None:
    os.sched_setscheduler(thread, os.SCHED_FIFO | os.SCHED_RESET_ON_FORK, os.sched_param(priority))


def _run_on(cores: set[int]) -> None:
    """Move this thread and ZeroMQ's, but never to a core that the user has ruled out."""
    with suppress(OSError):
        if cores and cores <= os.sched_getaffinity(0):
            for thread in _own_threads():
                os.sched_setaffinity(thread, cores)


def _own_threads() -> list[int]:
    """Return 0, for this thread, and the ids of ZeroMQ's."""
    tasks = (task for task in _THREADS.iterdir() if (task / "comm").read_text().startswith("ZMQ"))
    return [0, *(int(task.name) for task in tasks)]
