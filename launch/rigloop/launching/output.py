"""Show the nodes' output without ever making a node wait for it."""

from concurrent.futures import ThreadPoolExecutor
from threading import Semaphore

from rigloop.cli.console import say
from rigloop_protocol.common.notices import COMPILING, announce_compiling

MAX_WAITING_LINES = 2000


class Output:
    """If the terminal is paused, lines are dropped. A plant blocked in `print` would be unsafe."""

    def __init__(self) -> None:
        self._printer, self._room = ThreadPoolExecutor(1), Semaphore(MAX_WAITING_LINES)
        self._dropped = 0

    def show(self, node: str, line: str) -> None:
        if line == COMPILING:  # Several nodes may say so, and once is enough.
            self._printer.submit(announce_compiling)
        elif self._room.acquire(blocking=False):
            printed = self._printer.submit(say, f"[{node}] {line}")
            printed.add_done_callback(lambda _: self._room.release())
        else:
            self._dropped += 1

    def close(self) -> None:
        self._printer.shutdown()
        if self._dropped:
            say(f"{self._dropped:,} lines came faster than they could be shown, and were dropped.")
