"""Tell readings that have frozen from a rig that is at rest."""

import math
from collections.abc import Sequence

from rigloop_protocol.task.schema import Command, Task
from rigloop_protocol.wire.messages import Expectation

FULL_DRIVE, RANDOM_DRIVE = 0.9, 0.5
LEAK = 4  # So a rig that is held by pulses counts as at rest up to a duty cycle of 80%.


class StuckDetector:
    """A leaky count of the ticks of strong drive for which the reading has not changed at all.

    An unchanged reading alone shows nothing: friction holds a servo, and a steady command holds a
    heater. But no policy rests at full drive, and random commands seek no rest.
    """

    def __init__(self, task: Task) -> None:
        self._task = task
        self.expectation = Expectation()
        self._reading: Sequence[float] = ()
        self.ticks = 0

    def reset(self) -> None:
        self._reading, self.ticks = (), 0

    def update(self, reading: Sequence[float], command: Command) -> bool:
        """Take the reading that `command` led to. Return whether the rig is stuck."""
        settings, random = self._task.stuck, self.expectation.random
        if reading != self._reading:
            self._reading, self.ticks = reading, 0
        elif self._drive(command) >= (settings.drive or (RANDOM_DRIVE if random else FULL_DRIVE)):
            self.ticks += 1
        elif not random:
            self.ticks = max(0, self.ticks - LEAK)
        return self.ticks >= self._patience()

    def _patience(self) -> float:
        after = self._task.stuck.after
        if isinstance(after, bool):
            return self.expectation.moves_within if after else math.inf
        return max(1, round(after / self._task.period))

    def _drive(self, command: Command) -> float:
        """Return how far any part is from safe, as a share of the way to that end of its range."""
        action = self._task.action
        parts = zip(command, action.safe_command, action.ranges, strict=True)
        shares = (
            (part - safe) / ((high if part > safe else low) - safe)
            for part, safe, (low, high) in parts
            if part != safe
        )
        return max(shares, default=0.0)
