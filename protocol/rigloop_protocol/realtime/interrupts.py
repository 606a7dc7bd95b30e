"""Hear Ctrl-C and its kin as a request, so that a node stops between ticks and not inside one."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager


class StopRequest:
    """A plain flag: an Event's lock would deadlock if one signal interrupted another's handler."""

    asked = False
    terminated = False
    """Whether it was not Ctrl-C. The launcher sends a plant SIGTERM when something has failed."""

    def hear(self, number: int, frame: object) -> None:
        self.asked = True
        self.terminated |= number != signal.SIGINT


@contextmanager
def stop_requests() -> Iterator[StopRequest]:
    """Yield a request that a signal to end sets. Waits must be bounded to notice it."""
    request = StopRequest()
    # Ctrl-Z and Ctrl-\ too: either would leave its last command on the actuator.
    numbers = [signal.SIGINT, signal.SIGTERM, signal.SIGTSTP, signal.SIGQUIT]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as it is under nohup
        numbers.append(signal.SIGHUP)
    earlier = {number: signal.signal(number, request.hear) for number in numbers}
    try:
        yield request
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
