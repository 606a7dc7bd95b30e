"""Make hardware safe from another thread, when the loop's own thread does not come back."""

import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from time import monotonic

from rigloop_protocol.realtime.interrupts import StopRequest
from rigloop_protocol.realtime.scheduling import assist_loop
from rigloop_protocol.wire.reasons import MAY_BE_LIVE
from rigloop_protocol.wire.sockets import HEARTBEAT
from rigloop_simulator.gate import MAX_HELD_TICKS
from rigloop_simulator.stepper import Stepper

RECOVERY = 3.5  # Seconds. Other nodes wait for 5, and so they hear why the run ended.
INTERRUPTED = 1.0  # Seconds that the loop gets to heed Ctrl-C, however long its period.


class Watchdog:
    """It is armed by the first `feed`, and trips when three periods pass without another.

    Attributes:
        tripped: the safe command may have been applied behind the loop's back.
    """

    def __init__(self, stepper: Stepper, stop: StopRequest) -> None:
        self._stepper, self._stop = stepper, stop
        self._timeout = (1 + MAX_HELD_TICKS) * stepper.task.period
        self._fed: float | None = None
        self._lock, self._closed = threading.Lock(), threading.Event()
        self._loop_thread = threading.get_ident()
        self.tripped = False

    def start(self, core: int | None, give_up: Callable[[str], None]) -> None:
        """`give_up` is told why, if the loop stays away. The loop is then held at its next feed."""
        threading.Thread(target=self._watch, args=(core, give_up), daemon=True).start()

    def feed(self) -> bool:
        """Return whether it has tripped since the last feed."""
        with self._lock:
            tripped, self.tripped, self._fed = self.tripped, False, monotonic()
        return tripped

    def close(self) -> None:
        with self._lock:
            self._fed = None
            self._closed.set()

    def _watch(self, core: int | None, give_up: Callable[[str], None]) -> None:
        assist_loop(core)
        wait, unheeded = 0.0, 0.0
        while not self._closed.wait(wait):
            with self._lock:
                fed = self._fed
                left = self._timeout if fed is None else fed + self._timeout - monotonic()
                unheeded += wait * self._stop.asked
                expired = fed is not None and (left <= 0 or unheeded > INTERRUPTED)
                self.tripped |= expired
            wait = 0.0 if expired else min(left, HEARTBEAT)
            if expired:
                self._rescue(fed, give_up)
                unheeded = 0.0

    def _rescue(self, fed: float | None, give_up: Callable[[str], None]) -> None:
        applied = threading.Event()

        def apply() -> None:  # It may block too, on a lock that the loop's thread holds.
            with suppress(Exception):
                if (plant := self._stepper.plant) is not None:
                    plant.apply(self._stepper.task.action.safe_command)
                applied.set()

        threading.Thread(target=apply, daemon=True).start()
        # Waits are counted, so that time for which the whole process was frozen is not.
        wait, waited = min(self._timeout / 3, HEARTBEAT), 0.0
        while waited < (INTERRUPTED if self._stop.asked else RECOVERY):
            if self._closed.wait(wait) or self._fed != fed:
                return
            waited += wait
        with self._lock:
            if self._fed == fed:
                outcome = "The safe command was applied." if applied.is_set() else MAY_BE_LIVE
                give_up(f"the plant is blocked {self._whereabouts()}. {outcome}")

    def _whereabouts(self) -> str:
        stack = traceback.extract_stack(sys._current_frames()[self._loop_thread])
        own_file = (self._stepper.task.plant or {}).get("file")
        own = [f for f in stack if own_file and Path(f.filename) == Path(own_file).absolute()]
        frame = (own or stack)[-1]
        return f"in {frame.name}, at {frame.filename}, line {frame.lineno}"
