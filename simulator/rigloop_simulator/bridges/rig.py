"""What all real rigs share: readings go missing, and only the world can reset them."""

import logging
import math
import re
from abc import abstractmethod
from collections import deque
from collections.abc import Mapping, Sequence

from rigloop_protocol.common.errors import InputError, choices
from rigloop_protocol.program.compiler import compile_program
from rigloop_protocol.program.graph import Value, as_value, inputs
from rigloop_protocol.program.maths import all_finite, every
from rigloop_protocol.program.runner import Runner
from rigloop_protocol.task.observation import LiveHistory, observe
from rigloop_protocol.task.outcome import fails
from rigloop_protocol.task.schema import Command, Task
from rigloop_simulator.bridges.stuck import StuckDetector
from rigloop_simulator.plant import Plant
from rigloop_simulator.simulation.tick import pick_row

LOST_AFTER = 3  # ticks in a row with no reading

say = logging.getLogger("rigloop").warning  # Standard error, unless the program has a log.


class Rig(Plant):
    """A bridge supplies `read`, `apply` and `close`.

    A missing reading is NaN, so the controller sends the safe command and training leaves the tick
    out. Losing the rig ends the episode, so it does not spring back to life where it was left.

    Attributes:
        asked: names and values of references that came by the rig's own ways, on any thread.
        booted: whether it was heard to start up, as many boards do when their port is opened.
    """

    booted = False

    def __init__(self, task: Task, columns: Sequence[str]) -> None:
        self.task, self.columns = task, columns
        self._region = _start_region(task)
        self._judge = self._compile_judge()
        self._missing = [math.nan] * len(columns)
        self._missed = 0
        self.asked: deque[tuple[str, float]] = deque(maxlen=1000)
        self.stuck = StuckDetector(task)
        self.sees_start = bool(self._region)
        self._starts_itself = self.sees_start
        self._waiting = self._go = False
        self._explained: set[str] = set()
        if not self.sees_start:
            say(_why_it_waits(task))

    @abstractmethod
    def read(self, command: Command, starting: bool) -> Sequence[float] | str:
        """Return fresh columns at the end of a tick that `command` drove, or why there are none."""

    def reset(self, seed: int) -> Sequence[float] | None:
        if not self._waiting:
            self._waiting = True
            self._judge(True, *self._missing)  # So that a rate is unknown at first, and not 0.
        columns, at_start = self._sample(self.task.action.safe_command, starting=True)
        go, self._go = self._go, False  # Kept, it could start the motor when nobody expects it.
        if not self._missed and (go or (at_start and self._starts_itself)):
            self.finished = self._waiting = False
            self._starts_itself = self.sees_start
            self.stuck.reset()
            return columns
        if go:
            say("The rig gave no reading, so it has not started. Release it again.")
        return None

    def step(self, command: Command) -> Sequence[float]:
        return self._sample(command, starting=False)[0]

    def release(self) -> None:
        self._go = True

    def row(self, columns: Mapping[str, Value]) -> list[Value]:
        """Return the measured signals: by name if the rig names them all, else by column."""
        task = self.task
        if not columns.keys() >= task.measured.keys():
            return pick_row(task, columns)
        for name, signal in task.measured.items():
            if name in re.findall(r"\w+", signal.expression or ""):
                raise InputError(
                    f'the rig\'s "{name}" could be the signal, or the column that its '
                    "expression uses. Give the signal a name of its own."
                )
        return [columns[name] for name in task.measured]

    def doubt(self, cause: str) -> None:
        """End the episode, and start no other unasked: the readings cannot show a start."""
        self.finished, self._starts_itself, self._go = True, False, False
        say(f"{cause} Check the rig, then `rigloop release`.")

    def _sample(self, command: Command, starting: bool) -> tuple[Sequence[float], bool]:
        """Return the columns, and whether an episode may start from them."""
        reading = self.read(command, starting)
        columns = self._missing if isinstance(reading, str) else reading
        sound, at_start, *signals = self._judge(False, *columns)
        if sound:
            if self._missed >= LOST_AFTER:
                say("The rig is back.")
            self._missed = 0
            if not starting and (symptom := self.stuck.update(signals, command)):
                self.doubt(
                    f"The rig is stuck, and was stopped: {symptom} of strong drive. A sensor is "
                    "frozen, or the motor is jammed or unpowered. If the rig is only slow, set "
                    "stuck.after, in seconds."
                )
        else:
            self._miss(
                reading if isinstance(reading, str) else "a sensor gives no number", starting
            )
        return columns, bool(at_start)

    def _miss(self, cause: str, starting: bool) -> None:
        self._missed += 1
        if not starting and cause not in self._explained:
            self._explained.add(cause)
            say(f"A reading is missing: {cause}.")
        if self._missed == LOST_AFTER:
            self.finished = True
            say(f"The rig is lost: {cause}. Waiting for it.")

    def _compile_judge(self) -> Runner:
        """Return the program from (first?, columns) to (all finite?, at the start?, reading)."""
        task = self.task
        first, *columns = inputs(1 + len(self.columns))
        row = self.row(dict(zip(self.columns, columns, strict=True)))
        safe = [as_value(part) for part in task.action.safe_command]
        signals = observe(task, LiveHistory(task, first, row, safe))
        inside = every(
            (signals[name] >= low) & (signals[name] <= high)
            for name, (low, high) in self._region.items()
        )
        outputs = [all_finite(row), inside & ~fails(task, signals), *row[: task.reading_size]]
        return Runner(compile_program([first, *columns], outputs))


def _why_it_waits(task: Task) -> str:
    waits = "Each episode will wait for `rigloop release`"
    for name, span in task.start.items():
        if name not in task.signals:
            listing = choices(name, task.signals, "The signals are")
            return f'{waits}, since [start] has "{name}", which is not a signal. {listing}'
        if not isinstance(span, list):
            return f'{waits}, since [start] gives "{name}" one value, and not a range.'
    return f"{waits}. To start by themselves, they need a [start] table of ranges of signals."


def _start_region(task: Task) -> dict[str, list[float]]:
    """Return `[start]`, or nothing if readings cannot tell whether the rig is there."""
    region = {
        name: span
        for name, span in task.start.items()
        if name in task.signals and isinstance(span, list)
    }
    return region if len(region) == len(task.start) else {}
