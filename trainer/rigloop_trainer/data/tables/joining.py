"""Join by time: from signals that were each sampled at their own moments, to one row a tick.

Bags, files of one topic each, and tables with empty cells all come here as *sparse* rows, in which
a signal that was not sampled is NaN. Times are in seconds.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from rigloop_protocol.common.arrays import Indices, Vector
from rigloop_protocol.common.errors import InputError
from rigloop_trainer.data.tables.samples import Samples, phase_of
from rigloop_trainer.data.tables.table import Block, Table
from rigloop_trainer.data.tables.timing import TOLERANCE, fits, wrong_period

MAX_LATENCY = 1.0  # seconds by which a row may stand later than its time
_RESTART = 5  # periods by which a signal's time goes back; less is disorder
_STALE_READING, _STALE_COMMAND = 1.5, 10  # in a signal's own steps


def is_sparse(columns: Iterable[Vector]) -> bool:
    """Return whether these columns are often filled on different rows."""
    given = ~np.isnan(list(columns))
    return bool(given.all(axis=0).sum() < 0.75 * given.any(axis=0).sum())


def on_common_rows(
    times: Vector, columns: Mapping[int, Vector]
) -> tuple[Vector, dict[int, Vector]]:
    """Return sparse rows as full ones, for a survey in which no column's role is known yet.

    The rows are those of the slowest column that comes regularly, and not far less often than the
    rest. Each other column has its nearest sample, or its last if it is sent only as it changes.
    """
    signals = {index: Samples.among(times, values) for index, values in columns.items()}
    most = max(len(s.times) for s in signals.values() if s.values is not times)
    dense = [s for s in signals.values() if 20 * len(s.times) > most and s.cadence.step > 0]
    pacer = min([s for s in dense if s.regular] or dense, key=lambda s: len(s.times), default=None)
    filled = [c for c in columns.values() if not np.isnan(c).all()]
    if pacer is None or not is_sparse(filled) or (np.diff(times) < -MAX_LATENCY).any():
        return times, dict(columns)
    ticks, step = pacer.times, pacer.cadence.step
    return ticks, {
        index: s.values_at(
            s.nearest(ticks, step / 2) if s in dense and s.regular else s.latest(ticks + step / 2)
        )
        for index, s in signals.items()
    }


@dataclass
class Join:
    """Makes ticks of a table's sparse rows, in bounded memory.

    Ticks fall at the readings that come once a period; else at the commands that do; else on a
    grid that is in phase with the command's changes. No reading is later than its tick.

    Attributes:
        time, readings, commands, labels: columns, by index. Any other holds flags or marks.
        notes: what the user should know, as it is found.
    """

    table: Table
    period: float
    time: int
    readings: Collection[int]
    commands: Collection[int]
    labels: Collection[int]
    notes: list[str] = field(default_factory=list)

    def blocks(self, sparse: Iterable[Block]) -> Iterator[Block]:
        self._signals: dict[int, Samples] = {}
        self._clock: int | None = None
        self._done, self._run, self._ticks = -np.inf, 0.0, 0
        rows, unseen, skipped = 0, {*self.readings, *self.commands}, Counter[str]()
        for block in sparse:
            times, rows = block.columns[self.time], rows + len(block.sections)
            for n, (first, end) in enumerate(pairwise([0, *self._restarts(block), len(times)])):
                if n:
                    yield from self._flushed(np.inf)
                for index in block.columns.keys() - {self.time}:
                    if index not in self._signals:
                        self._signals[index] = Samples(self._is_measured(block, index))
                    self._signals[index].add(times[first:end], block.columns[index][first:end])
            unseen -= {index for index in unseen if not np.isnan(block.columns[index]).all()}
            skipped.update(block.skipped)
            if len(times) and np.isfinite(times[-1]):
                yield from self._flushed(times[-1] - 2 * MAX_LATENCY - 3 * self.period)
        for index in unseen:
            raise InputError(
                f"{self.table.name} has no number in column {self.table.title(index)}. "
                "Name another, or log it."
            )
        yield from self._flushed(np.inf)
        if not self._ticks:
            raise InputError(
                f"{self.table.name} has no stretch of time with both readings and commands. "
                "Log them together, on one clock."
            )
        skipped["joined to a tick by time, or between ticks"] = rows - self._ticks
        yield Block(dict.fromkeys(block.columns, np.empty(0)), np.empty(0), +skipped)

    def _is_measured(self, block: Block, index: int) -> bool:
        """Return whether a column is a reading, or comes with one, as a board's echo does."""
        empty = np.isnan(block.columns[index])
        return any((np.isnan(block.columns[i]) == empty).all() for i in self.readings)

    def _restarts(self, block: Block) -> list[int]:
        """Return the rows at which the table shows a break, or its clock starts again."""
        times, jumps = block.columns[self.time], []
        for index in self.readings:
            rows = np.flatnonzero(~np.isnan(block.columns[index] + times))
            before = self._signals[index].times[-1:] if index in self._signals else times[:0]
            rows = np.append(np.full(len(before), -1), rows)
            steps = np.diff(np.append(before, times[rows[len(before) :]]))
            jumps += [
                (rows[n + 1], rows[n]) for n in np.flatnonzero(steps < -_RESTART * self.period)
            ]
        cuts = [-1]
        for row, row_before in sorted(jumps):  # Each signal shows the same restart in its turn.
            if row_before >= cuts[-1]:
                # A command may be the first to carry the new time.
                early = np.flatnonzero(
                    times[max(0, row_before) : row] > times[row] + _RESTART * self.period
                )
                cuts.append(max(0, row_before) + early[-1] + 1 if len(early) else row)
        return sorted(
            {*map(int, cuts[1:]), *(np.flatnonzero(np.diff(block.sections)) + 1).tolist()}
        )

    def _flushed(self, horizon: float) -> Iterator[Block]:
        """Yield the ticks before `horizon`, and forget what later ones cannot need."""
        if self._clock is None:
            self._choose_clock()
        if self._clock is not None:
            beats = self._beats(self._clock)
            due = (beats >= self._done) & (beats < horizon)
            if due.any():
                columns = {i: column[due] for i, column in self._rows(beats).items()}
                self._ticks += int(due.sum())
                yield Block(columns, np.broadcast_to(self._run, due.sum()), {})
        self._done = max(self._done, horizon)
        for signal in self._signals.values():
            signal.forget(self._done - 2 * self.period)
        if horizon == np.inf:
            self._clock, self._done, self._run = None, -np.inf, self._run + 1

    def _on_beat(self, index: int) -> bool:
        return fits(self._signals[index].cadence.step, self.period)

    def _choose_clock(self) -> None:
        """Settle which signal the ticks follow, once every signal has shown itself."""
        signals = self._signals
        steps = {i: signals[i].cadence.step for i in self.readings if signals[i].cadence.step > 0}
        if not steps or not all(len(signals[i].times) for i in (*self.readings, *self.commands)):
            return
        quick = [i for i in steps if steps[i] <= (1 + TOLERANCE) * self.period]
        if not quick:
            index = min(steps, key=steps.__getitem__)
            what = f"{self.table.name} has a number in column {self.table.title(index)}"
            raise wrong_period(self.period, what, steps[index])
        for index in steps.keys() - quick:
            note = (
                f"{self.table.name} has column {self.table.title(index)} only every "
                f"{steps[index]:.3g} s, so each number stands for several ticks."
            )
            self.notes += [] if note in self.notes else [note]
        paced = [i for i in self.commands if signals[i].regular and not signals[i].cadence.wait]
        slowest = max(quick, key=steps.__getitem__)
        self._clock = next(filter(self._on_beat, [*quick, *paced]), slowest)
        clock = signals[self._clock]
        self._lags = {
            i: phase_of(
                signals[i].times - clock.times[clock.nearest(signals[i].times)], self.period
            )[0]
            for i in filter(self._on_beat, quick)
        }
        changes = np.concatenate([signals[i].changes() for i in self.commands])
        phase, agreement = phase_of(changes - clock.times[0], self.period)
        # If commands show no rhythm, just after a reading, so that jitter does not hide it.
        self._origin = clock.times[0] + (phase if agreement > 0.5 else clock.cadence.step / 4)

    def _beats(self, clock: int) -> Vector:
        times = self._signals[clock].times
        if self._on_beat(clock):
            return times
        counts = np.unique(np.ceil((times - self._origin) / self.period - 1e-3))
        beats: Vector = self._origin + counts * self.period
        return beats

    def _rows(self, beats: Vector) -> dict[int, Vector]:
        signals, half = self._signals, self.period / 2
        # Readings of one rate belong together, and their tick begins once the last is there.
        picks: dict[int, Indices] = {
            i: signals[i].nearest(beats + lag, half) for i, lag in self._lags.items()
        }
        taken = [np.where(pick < 0, beats, signals[i].times_at(pick)) for i, pick in picks.items()]
        ticks = np.maximum.accumulate(np.max([beats, *taken], axis=0))
        columns = {self.time: beats}
        for index, signal in signals.items():
            step = signal.cadence.step if signal.cadence.step > 0 else np.inf
            if index in self.commands:
                ends = np.minimum(np.append(ticks[1:], ticks[-1] + self.period), ticks + 3 * half)
                lasts = _STALE_COMMAND * max(step, self.period) if signal.regular else np.inf
                columns[index] = signal.in_force(ticks, ends, lasts)
            elif index in picks:
                columns[index] = signal.values_at(picks[index])
            elif index in self.readings:
                age = max(_STALE_READING * step, half)
                columns[index] = signal.values_at(signal.latest(ticks, age))
            elif index in self.labels:
                columns[index] = signal.values_at(signal.latest(ticks + half))
            else:
                columns[index] = signal.values_at(signal.nearest(ticks, half))
        return columns
