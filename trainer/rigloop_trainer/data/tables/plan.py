"""Which columns of a table a task needs, and how they make its rows."""

import math
from collections.abc import Mapping

import numpy as np

from rigloop_protocol.common.arrays import Matrix, Vector
from rigloop_protocol.common.errors import InputError
from rigloop_protocol.program.compiler import compile_program
from rigloop_protocol.program.graph import inputs
from rigloop_protocol.program.runner import run_on_columns
from rigloop_protocol.task.expressions import evaluate, names_in
from rigloop_protocol.task.schema import Task
from rigloop_protocol.task.units import is_unit, other_temperature, unit_factor
from rigloop_trainer.data.tables.flags import EpisodeEnds, flag_conditions
from rigloop_trainer.data.tables.table import Kind, Table, unit_at_end

_EXPORTED = ["episode", "tick", "time"]
_UNMISTAKABLE = ("deg", "rad", "mm", "rpm", "dps")  # At the end of a heading, with no brackets.


class Formula:
    """An expression of a table's columns."""

    def __init__(self, table: Table, text: str, purpose: str) -> None:
        names = names_in(text)
        scope = dict(zip(names, inputs(len(names)), strict=True))
        self._program = compile_program(list(scope.values()), [evaluate(text, scope)])
        self.indices = [table.find(table.column_of(n, n, False), purpose) for n in names]

    def of(self, columns: Mapping[int, Vector]) -> Vector:
        values: Vector = run_on_columns(self._program, [columns[i] for i in self.indices])[0]
        return values


class Plan:
    """The columns, by index, behind each part of a task.

    Attributes:
        wanted: every column to read, and how.
        reading_columns, command_columns: those that the signals and the command come from.
        episode, time, tick, marks: what shows where rows do not follow one another, if anything.
    """

    def __init__(self, task: Task, table: Table) -> None:
        self._table = table
        # An exported log says for itself where its episodes and gaps are.
        self._exported = [h.text.rstrip("_") for h in table.headings[:3]] == _EXPORTED
        self.episode = self._optional(task.episode.column, "episode.column", exported=0)
        self.tick = 1 if self._exported else None
        self.time = table.clock
        if self.time is None:
            self.time = self._optional(task.episode.time_column, "episode.time_column", exported=2)
        untouched = self._exported and bool(table.matches("round_trip"))
        self.time_unit = "s" if untouched else table.options.time_unit
        self.commands_late = table.options.commands_late and not untouched
        starts_when = None if self._exported else task.table.starts_when
        self.marks = Formula(table, starts_when, "table.starts_when") if starts_when else None
        self._signals = [self._signal(task, name) for name in task.measured]
        self.command_columns = [
            self._find(table.column_of(column, name, True), name, unit or None, "the command")
            for column, name, unit in zip(
                task.action.columns, task.action.names, task.action.units, strict=True
            )
        ]
        self.reading_columns = [
            i for s in self._signals for i in (s.indices if isinstance(s, Formula) else [s])
        ]
        numbers = [*self.command_columns, *self.reading_columns]
        numbers += self.marks.indices if self.marks else []
        conditions = (
            {} if self._exported else flag_conditions(task, table, [*numbers, self.episode])
        )
        self.flags = {k: Formula(table, c, f"table.{k}_when") for k, c in conditions.items()}
        self.ends = EpisodeEnds(task)
        numbers += [index for flag in self.flags.values() for index in flag.indices]
        self.wanted = {} if self.episode is None else {self.episode: Kind.LABEL}
        self.wanted |= {i: Kind.NUMBER for i in [*numbers, self.tick] if i is not None}
        if self.time is not None:
            self.wanted[self.time] = table.kind_of_time(self.time)

    def rows(self, columns: Mapping[int, Vector]) -> Matrix:
        return np.array(
            [s.of(columns) if isinstance(s, Formula) else columns[s] for s in self._signals]
        )

    def commands(self, columns: Mapping[int, Vector]) -> Matrix:
        return np.array([columns[index] for index in self.command_columns])

    def _optional(self, column: str | int | None, key: str, exported: int) -> int | None:
        if self._exported and not (isinstance(column, str) and self._table.matches(column)):
            return exported
        if column is None:
            return None
        return self._table.find(self._table.column_of(column, str(column), False), key)

    def _signal(self, task: Task, name: str) -> int | Formula:
        signal, purpose = task.measured[name], f'the signal "{name}"'
        if signal.expression is not None and not (self._exported and self._table.matches(name)):
            return Formula(self._table, signal.expression, purpose)
        unit = signal.unit if signal.scale is None else None
        column = self._table.column_of(signal.column or name, name, False)
        return self._find(column, name, unit, purpose)

    def _find(self, column: str | int, name: str, unit: str | None, purpose: str) -> int:
        """Return a column's index. Refuse it if the table gives it another unit than the task."""
        index = self._table.find(
            name if self._exported and isinstance(column, int) else column, purpose
        )
        heading = self._table.headings[index]
        stated, at_end = heading.unit, unit_at_end(heading.name)[1]
        # A signal that is itself called `angle_deg` is knowingly kept in degrees.
        if not stated and at_end.startswith(_UNMISTAKABLE) and at_end != unit_at_end(name)[1]:
            stated = at_end
        if unit is not None and _differ(stated, unit):
            raise InputError(
                f'{self._table.name} gives column {self._table.title(index)} in "{stated}", but '
                f"the task takes {purpose} to be in {unit or 'SI units'}. Set its unit to "
                f'"{stated}", or correct the header.'
            )
        return index


def _differ(stated: str, unit: str) -> bool:
    """Return whether a heading's unit is known to be another than the task's, which may be ""."""
    known = is_unit(stated) and (is_unit(unit) or not unit)
    return other_temperature(stated, unit) or (
        known and not math.isclose(unit_factor(stated), unit_factor(unit))
    )
