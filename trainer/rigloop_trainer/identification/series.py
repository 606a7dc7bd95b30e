"""Logs as the fit sees them: the measured signals in SI units, in order of time."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rigloop_protocol.common.arrays import Flags, Indices, Matrix, Vector, wrapped
from rigloop_protocol.task.schema import Task
from rigloop_protocol.task.units import conversion
from rigloop_simulator.identified.terms import OF_COMMANDS, Sensor, Source
from rigloop_trainer.data.recording import Recording
from rigloop_trainer.data.transitions import Transitions
from rigloop_trainer.identification.sensors import sensors_of

MIN_ROWS = 12
BINS = 32


@dataclass(frozen=True, eq=False)
class Series:
    """Some ticks of the logs, one a column. Each can still look back at every earlier command.

    Attributes:
        values: shape (measured signals, ticks).
        starts: ticks that do not follow from the one before.
        sound: ticks on which every signal has a reading.
        rows: each tick's place in the whole logs.
        since: ticks since its episode began.
        sent: the whole logs' commands, from each row to the next: shape (parts, rows).
    """

    task: Task
    sensors: list[Sensor]
    values: Matrix
    starts: Flags
    sound: Flags
    rows: Indices
    since: Indices
    sent: Matrix

    def __len__(self) -> int:
        return len(self.starts)

    @cached_property
    def age(self) -> Indices:
        """Ticks since the stretch began."""
        return ages(self.starts)

    @cached_property
    def changes(self) -> Matrix:
        """Each signal's change from the tick before; 0 where that is not known."""
        steps = self.difference(self.values, np.roll(self.values, 1, axis=1))
        return np.where(self.starts | ~self.sound | ~np.roll(self.sound, 1), 0.0, steps)

    @cached_property
    def typical_length(self) -> int:
        """The transitions in the stretch that a typical tick belongs to."""
        lengths = self.age[np.roll(self.starts, -1)]
        return int(np.median(np.repeat(lengths, lengths + 1)))

    @cached_property
    def spreads(self) -> Vector:
        """Each signal's standard deviation."""
        values = self.values[:, self.sound]
        spreads: Vector = self.difference(values, np.median(values, axis=1)[:, None]).std(axis=1)
        return spreads

    @cached_property
    def moving(self) -> list[int]:
        """The signals that have dynamics, unlike a set point that only jumps now and then."""

        def moves(changes: Vector, spread: float) -> bool:
            jumps = np.abs(changes[changes != 0])
            seldom = len(jumps) < 0.02 * len(changes)
            return len(jumps) > 0 and not (seldom and np.median(jumps) > 0.3 * spread)

        return [
            i for i, pair in enumerate(zip(self.changes, self.spreads, strict=True)) if moves(*pair)
        ]

    def difference(self, ahead: Matrix, behind: Matrix) -> Matrix:
        """Return ahead − behind, one row a signal, the short way round for angles."""
        steps: Matrix = ahead - behind
        angles = [sensor.wraps for sensor in self.sensors]
        steps[angles] = wrapped(steps[angles])
        return steps

    def column(self, source: Source) -> Vector:
        """Return a source on each tick, taking the readings as true, and what is unseen as 0."""
        role, place, lag = source
        if role == "signal":
            return np.asarray(self.values[place])
        if role == "rate":
            return np.where(self.age > lag, np.roll(self.changes[place], lag), 0.0)
        if role in OF_COMMANDS:  # Before an episode, commands were safe.
            earlier = self.sent[place].take(self.rows - lag, mode="clip")
            return np.where(self.since < lag, self.task.action.safe_command[place], earlier)
        return np.zeros(len(self))

    def columns(self, sources: list[Source]) -> Matrix:
        return np.reshape([self.column(source) for source in sources], (-1, len(self)))

    def usable(self, order: int, sent: list[Source]) -> Flags:
        """Return the ticks with a sound next reading, `order` readings, and these commands."""
        usable = np.roll(self.sound & ~self.starts, -1) & (self.age >= order - 1)
        for back in range(order):
            usable &= np.roll(self.sound, back)
        usable &= self.since >= max((source.lag for source in sent), default=0)
        known: Flags = usable & np.isfinite(self.columns(sent)).all(axis=0)
        return known

    def only(self, kept: Flags) -> "Series":
        return replace(
            self,
            values=self.values[:, kept],
            starts=(self.starts | ~np.roll(kept, 1))[kept],
            sound=self.sound[kept],
            rows=self.rows[kept],
            since=self.since[kept],
        )

    def sample(self, most: int, pieces: int = 20) -> "Series":
        """Return at most `most` ticks, in pieces. Half are spread evenly over the rows, and half
        over each signal's range, so that a region counts however seldom it was visited."""
        if len(self) <= most:
            return self
        rarity = np.zeros(len(self))
        for values in self.values:
            bins = ((values - values.min()) * (BINS / (np.ptp(values) or 1))).astype(np.int64)
            rarity = np.maximum(rarity, 1 / np.bincount(bins)[bins])
        length = most // pieces
        weights = np.add.reduceat(
            rarity / rarity.sum() + 1 / len(self), range(0, len(self), length)
        )
        for _ in range(pieces):  # No piece can be taken twice, so others get what is over.
            weights = np.minimum(weights * (pieces / weights.sum()), 1)
        taken = np.diff(np.floor(np.cumsum(weights) + 0.5), prepend=0) > 0
        return self.only(np.repeat(taken, length)[: len(self)])


def ages(starts: Flags) -> Indices:
    ticks = np.arange(len(starts))
    return ticks - np.maximum.accumulate(np.where(starts, ticks, 0))


def series_of(task: Task, recordings: list[Recording]) -> Series:
    """Return all the rows, with what they show of each sensor."""
    scales, offsets = conversions(task)
    values = np.hstack([recording.rows for recording in recordings]) * scales + offsets
    commands = np.hstack([recording.commands for recording in recordings])
    starts = np.hstack([recording.starts for recording in recordings])
    starts[0] = True
    sound = np.isfinite(values).all(axis=0)
    sensors = sensors_of(task, values[:, sound], starts[sound])
    values[:, ~sound] = np.median(values[:, sound], axis=1, keepdims=True)
    rows = np.arange(len(starts))
    series = Series(task, sensors, values, starts, sound, rows, ages(starts), commands)
    return replace(series, values=series.difference(values, np.zeros((len(values), 1))))


def recordings_of(task: Task, data: Transitions) -> list[Recording]:
    """Return the data's rows. A bare transition follows one that ended where it began."""
    if data.recordings:
        return data.recordings
    follows = (data.states[1:] == data.next_states[:-1]).all(axis=1) & ~data.terminated[:-1]
    ends = np.flatnonzero(np.append(~follows, True))
    states = np.insert(data.states, ends + 1, data.next_states[ends], axis=0)
    commands = np.insert(data.commands(task), ends + 1, np.nan, axis=0)
    scales, offsets = conversions(task)[:, : task.reading_size]
    measured = np.flatnonzero([signal.measured for signal in task.state.values()])
    rows = (states.T[measured] - offsets) / scales
    return [Recording("arrays", rows, commands.T, np.roll(np.isnan(commands[:, 0]), 1))]


def conversions(task: Task) -> Matrix:
    """Return the scales and offsets that take measured signals to SI: shape (2, signals, 1)."""
    return np.transpose([conversion(signal) for signal in task.measured.values()])[:, :, None]
