"""What a bag or a table holds, which unlike a log has no task of its own."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from rigloop_protocol.task.schema import Task
from rigloop_trainer.data.recording import Recording
from rigloop_trainer.data.tables.table import Kind, Table


@dataclass(frozen=True)
class Columns:
    """`columns` has the `name`, `count`, `low` and `high` of each column of numbers."""

    rows: int
    columns: list[dict[str, Any]]
    others: list[str]
    skipped: dict[str, int]

    def describe(self) -> str:
        width = max((len(column["name"]) for column in self.columns), default=0)
        lines = [f"{self.rows:,} rows"]
        lines += [f"  {count:,} lines not used: {why}" for why, count in self.skipped.items()]
        for column in self.columns:
            varies = column.get("low") != column.get("high")
            span = ", from {low:.10g} to {high:.10g}" if varies else ", all {low:.10g}"
            span = span if column["count"] else ""
            lines.append(("{name:<{0}}  {count:,} numbers" + span).format(width, **column))
        lines += [f"Not numbers: {', '.join(self.others)}."] if self.others else []
        return "\n".join([*lines, "Add --task to count transitions and episodes."])


@dataclass(frozen=True)
class Ticks:
    """`episodes` counts stretches of ticks that follow one another, so a gap begins one too."""

    rows: int
    transitions: int
    episodes: int
    unused: dict[str, int]
    notes: list[str]

    def describe(self) -> str:
        lines = [f"{self.transitions:,} transitions from {self.rows:,} rows"]
        lines += [f"  {count:,} not used: {why}" for why, count in self.unused.items()]
        lines += [f"episodes, or stretches between gaps: {self.episodes:,}"]
        return "\n".join(lines + self.notes)


def ticks_of(task: Task, path: Path) -> Ticks:
    """Read a source as training would."""
    from rigloop_trainer.data.sources import recordings_of  # These load Numba.
    from rigloop_trainer.data.streaming import transitions_in

    episodes = 0

    def counted(pieces: Iterator[Recording]) -> Iterator[Recording]:
        nonlocal episodes
        for piece in pieces:
            episodes += int(np.count_nonzero(piece.starts))
            yield piece

    data = transitions_in(task, map(counted, recordings_of(task, [path])))
    unused = sum((Counter(source.unused) for source in data.sources), Counter[str]())
    notes = [note for recording in data.recordings for note in recording.notes]
    return Ticks(len(data) + unused.total(), len(data), episodes, dict(unused), notes)


def numeric_columns(table: Table) -> dict[int, str]:
    """Return the title of each column of numbers, by index."""
    numeric = (i for i, kind in enumerate(table.kinds) if kind is Kind.NUMBER)
    return {i: table.headings[i].text or f"column {i + 1}" for i in numeric}


def columns_of(table: Table) -> Columns:
    """Read a whole table, in bounded memory."""
    names, rows, skipped = numeric_columns(table), 0, Counter[str]()
    counts = Counter[int]()
    lows, highs = dict.fromkeys(names, np.inf), dict.fromkeys(names, -np.inf)
    for block in table.blocks(dict.fromkeys(names, Kind.NUMBER) or {0: table.kinds[0]}):
        rows += len(block.sections)
        skipped.update(block.skipped)
        for i in names:
            given = block.columns[i][np.isfinite(block.columns[i])]
            counts[i] += len(given)
            lows[i], highs[i] = given.min(initial=lows[i]), given.max(initial=highs[i])
    columns = [
        {"name": name, "count": counts[i]}
        | ({"low": float(lows[i]), "high": float(highs[i])} if counts[i] else {})
        for i, name in names.items()
    ]
    others = [table.title(i) for i in range(len(table.kinds)) if i not in names]
    return Columns(rows, columns, others, dict(skipped))
