"""Files of one topic each, as one sparse table whose columns are headed `FILE/heading`."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path

import numpy as np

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
        sources = self._sources(wanted)
        waiting = {n: {0: np.empty(0)} for n in range(len(sources))}
        skipped = Counter[str]()
        while waiting:
            if spent := [n for n, columns in waiting.items() if not len(columns[0])]:
                if (block := next(sources[spent[0]], None)) is None:
                    del waiting[spent[0]]
                else:
                    waiting[spent[0]] = block.columns
                    skipped.update(block.skipped)
                continue
            until, parts = min(columns[0].max() for columns in waiting.values()), []
            for n, columns in waiting.items():
                due = columns[0] <= until
                nothing = dict.fromkeys(wanted, np.full(np.count_nonzero(due), np.nan))
                parts.append(nothing | {i: column[due] for i, column in columns.items()})
                waiting[n] = {i: column[~due] for i, column in columns.items()}
            merged = {i: np.concatenate([part[i] for part in parts]) for i in parts[0]}
            order = np.argsort(merged[0], kind="stable")
            yield Block({i: c[order] for i, c in merged.items()}, np.zeros(len(order)), {**skipped})
            skipped.clear()

    def _sources(self, wanted: Mapping[int, Kind]) -> list[Iterator[Block]]:
        """Return the blocks of each file that is needed, by this table's indices, in seconds."""
        opened, sizes = [], []
        for n, (table, clock) in enumerate(zip(self._tables, self._clocks, strict=True)):
            own = {i: self._places[i - 1][1] for i in wanted if i and self._places[i - 1][0] == n}
            kinds = {own[i]: wanted[i] for i in own} | {clock: table.kind_of_time(clock)}
            blocks = table.blocks(kinds)
            if own and (first := next(blocks, None)) is not None:
                opened.append((table.name, {0: clock} | own, chain([first], blocks)))
                times, unit = first.columns[clock], self.options.time_unit
                sizes.append(seconds_per_unit(table, clock, unit, times, self._period))
        shared = next(filter(None, sizes), 1.0)  # One file that shows its unit shows the others'.
        return [_timed(*each, size or shared) for each, size in zip(opened, sizes, strict=True)]


def _timed(
    name: str, indices: Mapping[int, int], blocks: Iterator[Block], size: float
) -> Iterator[Block]:
    last = -np.inf
    for columns, sections, skipped in blocks:
        timed = np.isfinite(columns[indices[0]])
        rows = {i: columns[own][timed] for i, own in indices.items()}
        times = np.append(last, rows[0] * size)
        if (back := np.flatnonzero(np.diff(times) < -MAX_LATENCY)).size:
            raise InputError(
                f"the time in {name} goes back after {times[back[0]] / size:.12g}, so it cannot be "
                "joined to other files. Give each run a folder of its own."
            )
        last = times[-1]
        yield Block(rows | {0: times[1:]}, sections[timed], skipped)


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
