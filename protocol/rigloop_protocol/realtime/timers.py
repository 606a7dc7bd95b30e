"""Keep the setting of the processor's timer out of the round trip.

Linux sets that timer whenever the earliest timeout on a core changes: once as the plant begins to
wait for a command, and again when the command comes. In a virtual machine each is a trap to the
host, and the two are a fifth of the round trip. Neither is needed if a timer for the same deadline
is already pending.
"""

import ctypes
import os
import sys
import time

_ABSOLUTE = 1  # TFD_TIMER_ABSTIME
_Setting = ctypes.c_long * 4  # struct itimerspec: an interval and a time, each in s and ns


class StandingTimers:
    """Nothing waits on these, so a deadline holds just the same where they cannot be set."""

    def __init__(self) -> None:
        self._timers: list[int] = []
        if sys.platform == "linux":
            self._libc = libc = ctypes.CDLL(None)
            made = (libc.timerfd_create(time.CLOCK_MONOTONIC, os.O_CLOEXEC) for _ in range(2))
            self._timers = [timer for timer in made if timer >= 0]

    def expect(self, deadline: float) -> None:
        """Set one for the deadline after the next, while the other still stands for the next."""
        if self._timers:
            self._timers.reverse()
            setting = _Setting(0, 0, *divmod(int(deadline * 1e9), 10**9))
            self._libc.timerfd_settime(self._timers[0], _ABSOLUTE, setting, None)

    def close(self) -> None:
        while self._timers:
            os.close(self._timers.pop())
