"""Stops that are left as files, so that they reach a plant that is not listening yet."""

import os
import time
from contextlib import suppress
from pathlib import Path

from rigloop_protocol.wire.address import Address, loops_folder

_EVERY_LOOP = "+.stop"
_IMPORTED = time.time()


def post_stop(address: Address | None) -> None:
    """Stop the loop at an address, or every loop here, if it was begun before now."""
    path = loops_folder() / _EVERY_LOOP if address is None else address.file("stop")
    _stamp(path, time.time_ns())  # The file system's own clock is coarser.


class PostedStops:
    """The stops that apply to one loop, which the user asked for at the time `began`.

    The rounds of a tuning share an address and that time. A stop holds for each, until released.
    """

    def __init__(self, address: Address, began: float) -> None:
        self._paths = (loops_folder() / _EVERY_LOOP, address.file("stop"))
        self._released = address.file("released")
        released = min(_stamp_of(self._released), time.time_ns())  # The clock may have gone back.
        self._seen = self._undone = max(int(began * 1e9), released)

    def any_new(self) -> bool:
        seen, self._seen = self._seen, max(self._seen, *map(_stamp_of, self._paths))
        return self._seen > seen

    def release(self) -> None:
        """Undo those that have been seen, for later runs at this address too."""
        if self._seen > self._undone:
            with suppress(OSError):  # They would then hold again, which is safe.
                _stamp(self._released, self._seen)


def _stamp(path: Path, nanoseconds: int) -> None:
    path.touch()
    os.utime(path, ns=(nanoseconds, nanoseconds))


def _stamp_of(path: Path) -> int:
    with suppress(OSError):
        return path.stat().st_mtime_ns
    return 0


def process_start() -> float:
    """Return when this process was started, by `time.time`.

    Only Linux says so, to 10 ms. Each error is towards the past, so that no stop is missed.
    """
    with suppress(OSError):
        ticks = int(Path("/proc/self/stat").read_text().rpartition(")")[2].split()[19])
        booted = time.time() - time.clock_gettime(time.CLOCK_BOOTTIME)
        return min(booted + ticks / os.sysconf("SC_CLK_TCK"), _IMPORTED)
    return _IMPORTED
