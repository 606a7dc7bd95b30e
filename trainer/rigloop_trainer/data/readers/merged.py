"""Files of one topic each, as one sparse table whose columns are headed `FILE/heading`."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from rigloop_protocol.common.arrays import Vector
from rigloop_protocol.common.errors import InputError
from rigloop_protocol.task.expressions import names_in
from rigloop_protocol.task.schema import Task
from rigloop_trainer.data.tables.joining import MAX_LATENCY
from rigloop_trainer.data.tables.table import Block, Heading, Kind, Table
from rigloop_trainer.data.tables.timing import seconds_per_unit


class MergedTable(Table):
    """Each file's time is in `episode.time_column`, or else in its first column."""

    clock = 0

    def __init__(self, tables: Sequence[Table], task: Task | None) -> None:
        self.name, self.options = " + ".join(t.name for t in tables), tables[0].options
        self._tables, self._period = tables, task.period if task else np.nan
        named = task.episode.time_column if task else None
        self._clocks = [t.find(named or 1, "episode.time_column") for t in tables]
        self._stems = list(map(_stem, tables))
        self._names = [*task.measured, *task.action.names] if task else []
        self._taken: dict[str, tuple[str, bool]] = {}
        self._places = [
            (n, index)
            for n, table in enumerate(tables)
            for index in range(len(table.headings))
            if index != self._clocks[n]
        ]
        self.headings = [Heading("time", "time", "s"), *(self._heading(*p) for p in self._places)]
        self.kinds = [Kind.NUMBER, *(tables[n].kinds[index] for n, index in self._places)]

    def _heading(self, n: int, index: int) -> Heading:
        text, name, unit = self._tables[n].headings[index]
        stem, number = self._stems[n], f"column_{index + 1}"
        return Heading(f"{stem}/{text or number}", f"{stem}/{name or number}", unit)

    def column_of(self, column: str | int, name: str, command: bool) -> str | int:
        """Of several files with this heading, take the signal's namesake, or the one left over."""
        found = {
            self._stems[n]: self._heading(n, index).text
            for n, table in enumerate(self._tables)
            for index in table.matches(column)
            if index != self._clocks[n]
        }
        use = name, command
        left = [text for stem, text in found.items() if stem not in self._names]
        chosen = [found[name]] if name in found else left if len(found) > 1 else [*found.values()]
        if len(found) > 1 and (len(chosen) != 1 or self._taken.setdefault(chosen[0], use) != use):
            raise InputError(
                f'{self.name} are joined by time, but several have a column "{column}". Say which '
                f'holds "{name}", as in column = "{next(iter(found.values()))}".'
            )
        return chosen[0] if chosen else column

    def blocks(self, wanted: Mapping[int, Kind]) -> Iterator[Block]:
        sources = {n: self._rows(n, wanted) for n in {self._places[i - 1][0] for i in wanted if i}}
        waiting: dict[int, dict[int, Vector]] = {}
        skipped: dict[str, int] = {}
        while sources:
            for n in [n for n in sources if n not in waiting or not len(waiting[n][0])]:
                if (block := next(sources[n], None)) is None:
                    del sources[n], waiting[n]
                    continue
                waiting[n] = block.columns
                skipped |= {why: skipped.get(why, 0) + k for why, k in block.skipped.items()}
            if not waiting or not all(len(columns[0]) for columns in waiting.values()):
                continue
            until, parts = min(columns[0].max() for columns in waiting.values()), []
            for n, columns in waiting.items():
                due = columns[0] <= until
                nothing = np.full(np.count_nonzero(due), np.nan)
                parts.append(
                    {i: columns[i][due] if i in columns else nothing for i in {0, *wanted}}
                )
                waiting[n] = {i: column[~due] for i, column in columns.items()}
            merged = {i: np.concatenate([part[i] for part in parts]) for i in parts[0]}
            order = np.argsort(merged[0], kind="stable")
            yield Block({i: c[order] for i, c in merged.items()}, np.zeros(len(order)), skipped)
            skipped = {}

    def _rows(self, n: int, wanted: Mapping[int, Kind]) -> Iterator[Block]:
        """Yield a file's rows under the merged table's indices, with its time in seconds."""
        table, clock = self._tables[n], self._clocks[n]
        own = {i: self._places[i - 1][1] for i in wanted if i and self._places[i - 1][0] == n}
        kinds = {index: wanted[i] for i, index in own.items()} | {clock: table.kind_of_time(clock)}
        size, last = 0.0, -np.inf
        yield Block({0: np.empty(0)}, np.empty(0), {})
        for columns, sections, skipped in table.blocks(kinds):
            timed, unit = np.isfinite(columns[clock]), self.options.time_unit
            size = size or seconds_per_unit(table, clock, unit, columns[clock], self._period)
            times = np.append(last, columns[clock][timed] * size)
            if (back := np.flatnonzero(np.diff(times) < -MAX_LATENCY)).size:
                raise InputError(
                    f"the time in {table.name} goes back after {times[back[0]] / size:.12g}, so it "
                    "cannot be joined to other files. Give each run a folder of its own."
                )
            last, rows = times[-1], {i: columns[index][timed] for i, index in own.items()}
            yield Block({0: times[1:], **rows}, sections[timed], skipped)


def is_one_topic(task: Task, table: Table) -> bool:
    """Return whether a table can give the task only a part of what it needs."""
    lacking = not all(map(table.matches, _needed(task)))
    return table.clock is None and (lacking or _same_headings(task))


def merged_by_folder(task: Task, tables: Sequence[Table]) -> Iterator[Table]:
    """Join the tables of each folder. Those that cannot complete one another stay as they are."""
    folders: dict[Path, list[Table]] = {}
    for table in tables:
        folders.setdefault(Path(table.name).parent, []).append(table)
    for group in folders.values():
        named = any(str(c).startswith(f"{_stem(t)}/") for c in _needed(task) for t in group)
        differ = len({tuple(table.headings) for table in group}) > 1
        if len(group) > 1 and (named or differ or _same_headings(task)):
            yield MergedTable(group, task)
        else:
            yield from group


def _needed(task: Task) -> list[str | int]:
    needed = [*task.action.columns]
    for name, signal in task.measured.items():
        needed += names_in(signal.expression) if signal.expression else [signal.column or name]
    return needed


def _same_headings(task: Task) -> bool:
    """Return whether the readings have the command's heading, as `field.data` of any topic is."""
    return set(_needed(task)) == set(task.action.columns)


def _stem(table: Table) -> str:
    return Path(table.name.removesuffix(".gz")).stem
