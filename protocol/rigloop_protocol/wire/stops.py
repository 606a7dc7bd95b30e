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
    path.touch()
    os.utime(path, (time.time(),) * 2)  # The file system's own clock is coarser.


class PostedStops:
    """The stops that apply to one loop, which the user asked for at the time `began`."""

    def __init__(self, address: Address, began: float) -> None:
        self._paths, self._seen = (loops_folder() / _EVERY_LOOP, address.file("stop")), began

    def any_new(self) -> bool:
        seen = self._seen
        for path in self._paths:
            with suppress(OSError):
                self._seen = max(self._seen, path.stat().st_mtime)
        return self._seen > seen


def process_start() -> float:
    """Return when this process was started, by `time.time`. Only Linux says so exactly."""
    with suppress(OSError):
        ticks = int(Path("/proc/self/stat").read_text().rpartition(")")[2].split()[19])
        age = float(Path("/proc/uptime").read_text().split()[0]) - ticks / os.sysconf("SC_CLK_TCK")
        return min(time.time() - age, _IMPORTED)
    return _IMPORTED
