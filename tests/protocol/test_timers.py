import re
import sys
import time
from contextlib import closing, suppress
from pathlib import Path

import pytest

from rigloop_protocol.realtime.timers import StandingTimers

HOUR = 3600


def hours_left():
    """Ask the kernel about each timer that this process has open."""
    left = []
    for descriptor in Path("/proc/self/fdinfo").iterdir():
        with suppress(OSError):  # The listing's own has been closed.
            left += re.findall(r"it_value: \((\d+),", descriptor.read_text())
    return sorted(round(int(seconds) / HOUR) for seconds in left)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has these timers")
def test_timers_stand_for_the_last_two_deadlines_until_they_are_closed():
    with closing(StandingTimers()) as timers:
        for hours in (1, 2, 3):
            timers.expect(time.monotonic() + hours * HOUR)
        assert hours_left() == [2, 3]
    assert hours_left() == []
