"""What each column of a table is. The numbers decide, and a name is one more piece of evidence."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from rigloop.drafting import evidence
from rigloop.drafting.columns import Column, surveyed_columns
from rigloop.drafting.drive import drive_among, is_error, set_points_among
from rigloop.drafting.timeline import Mark, clock_among, is_counter, marks_among, runs_backwards
from rigloop_protocol.common.arrays import Flags, Vector
from rigloop_protocol.common.errors import InputError
from rigloop_protocol.task.schema import MAX_SIGNALS, TableOptions
from rigloop_trainer.data.readers.merged import MergedTable
from rigloop_trainer.data.readers.opening import open_table
from rigloop_trainer.data.readers.signatures import bag_files, tables_in
from rigloop_trainer.data.tables.flags import DONE, TERMINATED, TRUNCATED, flag_columns
from rigloop_trainer.data.tables.joining import on_common_rows
from rigloop_trainer.data.tables.table import Kind, Table
from rigloop_trainer.data.tables.timing import cadence_of

_BOOKKEEPING = r"rewards?|return|cost|ending|reason|requested|round|lateness|saturation|stamp"
_SHIFTED = r"next|new|prev|previous|last|old"


def survey_of(paths: Sequence[Path], options: TableOptions) -> "Survey":
    """Survey the first of several runs, or else all the files joined by time."""
    files = [file for path in paths for file in ([path] if bag_files(path) else tables_in(path))]
    first, *others = tables = [open_table(file, options) for file in files]
    if not others or first.clock is not None:
        return _paced(first)
    # Topics of one type have the same headings too.
    topic = len(first.headings) < 3 or any(h.text.startswith("field.") for h in first.headings)
    runs = not topic and all(table.headings == first.headings for table in others)
    return _paced(first if runs else MergedTable(tables, None))


def _paced(table: Table) -> "Survey":
    """Survey a table, and again without its slow topics, which might set the pace of the rows."""
    columns = surveyed_columns(table)
    survey, counts = Survey(table, columns), [np.isfinite(c.values).sum() for c in columns]
    pace = min(max(counts[c.index] for c in part) for part in (survey.readings, survey.commands))
    kept = [c.index for c in [*survey.commands, *(mark.column for mark in survey.marks.values())]]
    slow = [c for c in columns if 1.5 * counts[c.index] < pace and c.index not in kept]
    if slow and survey.rows < len(columns[0].values):
        survey = Survey(table, [c for c in columns if c not in slow])
        survey.others |= dict.fromkeys(slow, "comes less often than the command")
    return survey


class Survey:
    """A table's columns, sorted by their roles. All start as readings, and others are set aside.

    Attributes:
        marks: by the task's key, a column that parts episodes.
        fails: whether a flag says that episodes end in failure.
        set_points: by reading, the logged column that it follows.
        others: the columns that are left out, each with the reason.
    """

    def __init__(self, table: Table, columns: list[Column]) -> None:
        self.table = table
        self.time = clock_among(columns) if table.clock is None else columns[table.clock]
        for column in filter(runs_backwards, columns) if self.time is None else ():
            raise InputError(
                f"column {table.title(column.index)} of {table.name} goes back in time from row to "
                "row. Sort the rows, with the oldest first."
            )
        if (clock := self.time) is not None:
            times, rows = on_common_rows(clock.values, {c.index: c.values for c in columns})
            self.time = replace(clock, values=times)
            columns = [replace(c, values=rows[c.index]) for c in columns if c is not clock]
        self.rows = len((self.time or columns[0]).values)
        self.readings = columns
        self.others: dict[Column, str] = {}
        self.marks: dict[str, Mark] = {}
        usable = self._usable = self._part_episodes()
        self._set_aside_derived()
        if len(self.readings) < 2:
            raise InputError(self._too_few())

        self.set_points = set_points_among(self.readings)
        self._set_aside("a logged set point", self.set_points.values())
        for reading, set_point in self.set_points.items():
            others = [c for c in self.readings if c is not reading and len(self.readings) > 2]
            self._set_aside("the error", [c for c in others if is_error(c, reading, set_point)])
        self.drive = drive_among(self.readings, usable)
        self.commands = self.drive.commands
        self.readings = [c for c in self.readings if c not in self.commands]
        self._set_aside("may be the command, or a term of it", self.drive.alike)
        held = [c for c in self.readings if c.set_point or not np.diff(c.series)[usable].any()]
        self._set_aside("seems to be a set point", held if held != self.readings else [])

    def _set_aside(self, reason: str, columns: Iterable[Column]) -> None:
        self.others = dict.fromkeys(columns, reason) | self.others
        self.readings = [c for c in self.readings if c not in self.others]

    def _part_episodes(self) -> Flags:
        """Set aside all that is no signal. Return whether the next row follows from each."""
        flags = flag_columns(self.table, TERMINATED + DONE + TRUNCATED)
        ends = [c for c in self.readings if c.index in flags]
        unflagged = [c for c in self.readings if c not in ends]
        self._set_aside("ends episodes, by its heading", ends)
        self._set_aside("empty", [c for c in self.readings if not len(c.levels)])
        self._set_aside("not numbers", [c for c in self.readings if c.kind is not Kind.NUMBER])
        self._set_aside("constant", [c for c in self.readings if len(c.levels) == 1])
        self._set_aside("a counter, or another clock", filter(is_counter, self.readings))
        self._set_aside("not a reading", [c for c in self.readings if c.called(_BOOKKEEPING)])
        surplus = sorted(self.readings, key=lambda c: -c.command_odds)[MAX_SIGNALS:]
        self._set_aside(f"past the first {MAX_SIGNALS} signals", surplus)

        cuts = np.zeros(self.rows - 1, bool)
        for column in ends:
            cuts |= column.values[:-1] > 0
        for mark in marks_among(unflagged, self.readings) if self.rows > 2 else ():
            self._set_aside("parts episodes", [mark.column])
            if mark.key != "starts_when" or (mark.cuts & ~cuts).any():
                self.marks.setdefault(mark.key, mark)
            cuts |= mark.cuts
        for mark in self.marks.values():
            del self.others[mark.column]
        timeouts = flag_columns(self.table, TRUNCATED)
        failures = [c for c in ends if c.index not in timeouts and c.values.any()]
        self.fails = bool(failures) or "terminated_when" in self.marks
        if self.time is not None and (cadence := cadence_of(self.time.values)).step > 0:
            steps = np.diff(self.time.values)
            cuts |= ~cadence.follows(steps) & (steps != 0)
        return ~cuts

    def _set_aside_derived(self) -> None:
        for column in self.readings[::-1]:
            others = [c for c in self.readings if c is not column]
            for other in [c for c in others if not c.called(_SHIFTED) and len(others) > 1]:
                if evidence.is_shifted(column.series, other.series):
                    self._set_aside(f"{other.name}, moved by a row", [column])
            free = not column.command_odds and not column.stepwise and len(others) > 1
            if free and evidence.is_computed(column.series, [c.series for c in others]):
                self._set_aside("computed from others, as a reward is", [column])

    def _too_few(self) -> str:
        roles = {self.time: "the clock"} if self.time else {}
        roles |= dict.fromkeys(self.readings, "the only signal") | self.others
        found = "; ".join(f"{self.table.title(c.index)}: {roles[c]}" for c in [*roles][:8])
        unplaced = self.table.why_no_header and f" It has no header{self.table.why_no_header}."
        return (
            f"{self.table.name} needs a reading and a command that vary, and lacks one of them in "
            f"its first {self.rows:,} rows. Its columns are {found}. Give each signal a column of "
            f"its own, or add the file that has the other.{unplaced}"
        )

    def rate_of(self, column: Column) -> Column | None:
        """Return the reading that is this one's rate, if there is one."""
        others = [c for c in self.readings if c is not column and not c.position]
        return next((c for c in others if evidence.is_rate(c.series, column.series)), None)

    def needs_rate(self, column: Column) -> bool:
        """Return whether a reading has momentum, or is named as a position, and has no rate."""
        spare = sum(c.position - c.rate for c in self.readings) > 0
        moves = not column.rate and evidence.has_momentum(column.series, self._row, self._usable)
        return ((column.position and spare) or moves) and self.rate_of(column) is None

    def tracked(self) -> list[Column]:
        """Return a reading for each part of the command to hold: not another's rate, or noise."""
        rates, noise = [self.rate_of(c) for c in self.readings], self.drive.noise
        order = sorted(
            self.readings,
            key=lambda c: (c not in self.set_points, c in rates, c in noise, not c.position),
        )
        return order[: len(self.commands)]

    def noise(self, column: Column) -> float:
        """Return the median error of predicting a reading one row ahead."""
        rows = self._usable & np.roll(self._usable, 1)
        errors = evidence.innovations(column.series, self._row, rows)
        return float(np.median(errors)) if len(errors) else 0.0

    @cached_property
    def _row(self) -> list[Vector]:
        return [c.series for c in [*self.readings, *self.commands]]
