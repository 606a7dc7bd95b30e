"""A log as the fit sees it: the measured signals in SI units, in order of time."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rigloop_protocol.common.arrays import Flags, Indices, Matrix, wrapped
from rigloop_protocol.common.errors import InputError
from rigloop_protocol.task.schema import Task
from rigloop_protocol.task.units import conversion
from rigloop_trainer.data.recording import Recording
from rigloop_trainer.data.transitions import Transitions
from rigloop_trainer.identification.sensors import Sensor, glitches, related, sensor_of

MIN_ROWS = 12
MAX_ROWS = 8000  # More would cost time, and hardly sharpen a few dozen weights.
PIECE = 400  # A longer log is sampled in pieces of this many rows.


@dataclass(frozen=True, eq=False)
class Series:
    """One column a tick.

    Attributes:
        values: shape (measured signals, ticks).
        commands: from each tick to the next, shape (parts, ticks).
        starts: ticks that do not follow from the one before.
        begins: those of them on which an episode began.
        sound: ticks whose readings are finite, and no glitch.
    """

    task: Task
    sensors: list[Sensor]
    values: Matrix
    commands: Matrix
    starts: Flags
    begins: Flags
    sound: Flags

    def __len__(self) -> int:
        return len(self.starts)

    @cached_property
    def age(self) -> Indices:
        """Ticks since the stretch began."""
        ticks = np.arange(len(self))
        return ticks - np.maximum.accumulate(np.where(self.starts, ticks, 0))

    @cached_property
    def changes(self) -> Matrix:
        """Each signal's change from the tick before; 0 where there was none."""
        steps = self.difference(self.values, np.roll(self.values, 1, axis=1))
        return np.where(self.starts, 0.0, steps)

    @cached_property
    def typical_length(self) -> int:
        """The transitions in the stretch that a typical tick belongs to."""
        lengths = self.age[np.roll(self.starts, -1)]
        return int(np.median(np.repeat(lengths, lengths + 1)))

    def difference(self, ahead: Matrix, behind: Matrix) -> Matrix:
        """Return ahead − behind, one row a signal, the short way round for angles."""
        steps: Matrix = ahead - behind
        angles = [sensor.wraps for sensor in self.sensors]
        steps[angles] = wrapped(steps[angles])
        return steps

    def past_commands(self, memory: int) -> Matrix:
        """Return the last commands, newest first. Before a stretch they were safe."""
        safe = np.array(self.task.action.safe_command)[:, None]
        lagged = [
            np.where(self.age < lag, safe, np.roll(self.commands, lag, axis=1))
            for lag in range(1, memory + 1)
        ]
        return np.reshape(lagged, (-1, len(self)))

    def usable(self, second_order: bool, memory: int) -> Flags:
        """Return the ticks with a sound next reading, and as much of a past as is asked for."""
        commands = np.vstack([self.commands, self.past_commands(memory)])
        usable = self.sound & np.roll(self.sound & ~self.starts, -1) & (self.age >= memory)
        if second_order:
            usable &= np.roll(self.sound, 1) & ~self.starts
        known: Flags = usable & np.isfinite(commands).all(axis=0)
        return known

    def blind(self) -> "Series":
        """Return the log with every command replaced by their mean."""
        mean = np.nanmean(self.commands, axis=1, keepdims=True)
        return replace(self, commands=0 * self.commands + mean)

    def only(self, kept: Flags) -> "Series":
        return replace(
            self,
            values=self.values[:, kept],
            commands=self.commands[:, kept],
            starts=(self.starts | ~np.roll(kept, 1))[kept],
            begins=self.begins[kept],
            sound=self.sound[kept],
        )


def series_of(task: Task, data: Transitions) -> Series:
    """Return at most `MAX_ROWS` ticks, spread over all the data."""
    recordings = recordings_of(task, data)
    rows = np.hstack([recording.rows for recording in recordings])
    commands = np.hstack([recording.commands for recording in recordings])
    starts = begins = np.hstack([recording.starts for recording in recordings])
    if len(starts) > MAX_ROWS:
        firsts = np.linspace(0, len(starts) - PIECE, MAX_ROWS // PIECE).astype(np.int64)
        kept = np.unique(firsts[:, None] + np.arange(PIECE))
        rows, commands, begins = rows[:, kept], commands[:, kept], begins[kept]
        starts = begins | (np.diff(kept, prepend=-1) > 1)

    scales, offsets = _conversions(task)
    values = rows * scales[:, None] + offsets[:, None]
    finite = _complete_ticks(task, values)
    sensors = [
        sensor_of(signal, row[finite], starts[finite])
        for signal, row in zip(task.measured.values(), values, strict=True)
    ]
    values = np.where(finite, values, np.median(values[:, finite], axis=1, keepdims=True))
    series = Series(
        task, related(sensors, values[:, finite]), values, commands, starts, begins, finite
    )
    wrapped = series.difference(values, np.zeros_like(values))
    return replace(series, values=wrapped, sound=finite & ~glitches(series.changes, starts))


def recordings_of(task: Task, data: Transitions) -> list[Recording]:
    """Return the data's rows. A bare transition follows one that ended where it began."""
    if data.recordings:
        return data.recordings
    if missing := [name for name in task.measured if name not in task.state]:
        raise InputError(
            f"a plant cannot be fitted to these arrays, which lack the task's extra signals "
            f"({', '.join(missing)}). Give a log or a table instead."
        )
    follows = (data.states[1:] == data.next_states[:-1]).all(axis=1) & ~data.terminated[:-1]
    ends = np.flatnonzero(np.append(~follows, True))
    states = np.insert(data.states, ends + 1, data.next_states[ends], axis=0)
    commands = np.insert(np.array(task.action.commands)[data.actions], ends + 1, np.nan, axis=0)
    scales, offsets = _conversions(task)
    measured = np.flatnonzero([signal.measured for signal in task.state.values()])
    rows = (states[:, measured] - offsets) / scales
    return [Recording("arrays", rows.T, commands.T, np.roll(np.isnan(commands[:, 0]), 1))]


def _conversions(task: Task) -> Matrix:
    """Return the scale and the offset that take each measured signal to SI units."""
    return np.transpose([conversion(signal) for signal in task.measured.values()])


def _complete_ticks(task: Task, values: Matrix) -> Flags:
    """Return the ticks on which every signal has a reading, unless one leaves too few in a row."""
    finite = np.isfinite(values)
    complete: Flags = np.all(finite, axis=0)
    if not complete.all() and np.sum(complete[1:] & complete[:-1]) < MIN_ROWS:
        worst = int(finite.sum(axis=1).argmin())
        raise InputError(
            f'a plant cannot be fitted, since "{list(task.measured)[worst]}" has a reading on only '
            f"{finite[worst].sum():,} of {len(complete):,} ticks. Log it on every tick, or take it "
            "out of the task."
        )
    return complete
