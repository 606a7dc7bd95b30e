"""Tell readings that have frozen from a rig that is at rest."""

import math
from collections import Counter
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
        self._counts = Counter[int]()  # of single signals, by their place in the reading
        self.ticks = 0

    def reset(self) -> None:
        self._reading, self._counts, self.ticks = (), Counter(), 0

    def update(self, reading: Sequence[float], command: Command) -> str | None:
        """Take the reading that `command` led to. If the rig is stuck, return what shows it."""
        last, self._reading, drives = self._reading, reading, self._drives(command)
        self.ticks = self._counted(self.ticks, max(drives)) if reading == last else 0
        if self.ticks >= self._patience(self.expectation.moves_within):
            return f"no reading changed in {self.ticks} ticks"
        # One axis may rest while another is driven, so a single signal needs all parts to be.
        for place, ticks in self.expectation.signals_move_within:
            same = place < len(last) and reading[place] == last[place]
            self._counts[place] = self._counted(self._counts[place], min(drives)) if same else 0
            if (count := self._counts[place]) >= self._patience(ticks):
                return f'"{list(self._task.measured)[place]}" did not change in {count} ticks'
        return None

    def _counted(self, ticks: int, drive: float) -> int:
        random = self.expectation.random
        if drive >= (self._task.stuck.drive or (RANDOM_DRIVE if random else FULL_DRIVE)):
            return ticks + 1
        return ticks if random else max(0, ticks - LEAK)

    def _patience(self, expected: int) -> float:
        after = self._task.stuck.after
        if isinstance(after, bool):
            return expected if after else math.inf
        return max(1, round(after / self._task.period))

    def _drives(self, command: Command) -> list[float]:
        """Return how far each part is from safe, as a share of the way to that end of its range."""
        action = self._task.action
        parts = zip(command, action.safe_command, action.ranges, strict=True)
        return [
            0.0 if part == safe else (part - safe) / ((high if part > safe else low) - safe)
            for part, safe, (low, high) in parts
        ]
