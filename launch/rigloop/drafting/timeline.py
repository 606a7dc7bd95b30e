"""Which columns say when a row was logged: the clock, counters, and what parts episodes."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from rigloop.drafting import evidence
from rigloop.drafting.columns import Column
from rigloop_protocol.common.arrays import Flags
from rigloop_trainer.data.tables.table import Kind

_TIME = r"time|times|timestamp|stamp|date|datetime|clock|millis|micros|seconds|secs?"
_SHORT_TIME = r"t|ts|ms|us"  # T may also be a temperature.
_COUNTER = r"index|idx|row|n|k|i|tick|step|sample|seq|iteration|frame|unnamed"
_EPISODE = r"episode|trial|run|ep|eps|experiment|attempt|segment"


class Mark(NamedTuple):
    """A column that parts episodes.

    Attributes:
        key: the task's key for it: `column` for a label, or one of `[table]`'s conditions.
        cuts: shape (rows - 1,), whether each row is the last of an episode.
        value: what it holds where the condition is true.
    """

    column: Column
    key: str
    cuts: Flags
    value: float = 1


def _named_time(column: Column) -> bool:
    return column.kind is Kind.DATE or column.called(_TIME)


def runs_backwards(column: Column) -> bool:
    """Return whether it is the clock of a table with its newest row first, as from a database."""
    return _named_time(column) and bool(np.mean(np.diff(column.values) < 0) > 0.98)


def clock_among(columns: Sequence[Column]) -> Column | None:
    """Return the column that rises steadily. One that is named as a time need only rise."""

    def possible(c: Column) -> bool:
        if _named_time(c):
            return c.rises
        restarting = _counts_rows(c) and (np.diff(c.values) < 0).any()
        if c.called(_COUNTER) or c.command_odds or restarting:
            return False
        likely = c.index == 0 or c.called(_SHORT_TIME)
        return c.steadiness > 0.6 if likely else c.steadiness > 0.9 and not c.position

    def merit(c: Column) -> tuple[float, ...]:
        filled = np.isfinite(c.values).mean() > 0.9  # One topic's own stamp may not be.
        steadiness, short = round(c.steadiness, 1), c.called(_SHORT_TIME)
        return _named_time(c), bool(filled), steadiness, short, not _counts_rows(c)

    clocks = [c for c in columns if c.kind is not Kind.LABEL and len(c.levels) > 1 and possible(c)]
    return max(clocks, key=merit, default=None)


def is_counter(column: Column) -> bool:
    steady = column.steadiness > (0.8 if column.called(_COUNTER) else 0.98)
    steady |= column.called(_TIME) and column.rises
    return not column.command_odds and not column.position and (steady or _counts_rows(column))


def _counts_rows(column: Column) -> bool:
    return bool(np.mean(np.diff(column.values) == 1) > 0.75)


def marks_among(columns: Sequence[Column], signals: Sequence[Column]) -> Iterator[Mark]:
    """Yield the columns that are named as labels, or at whose changes the signals jump."""
    series = [c.series for c in signals]
    smooth = [c for c in signals if not c.stepwise and not c.command_odds]
    surprises = [evidence.innovations(c.series, series, slice(None)) for c in smooth]
    for column in columns:
        if not len(column.levels) or column.command_odds or column.set_point:
            continue
        label = Mark(column, "column", np.diff(column.series) != 0)
        if column.called(_EPISODE) and label.cuts.mean() < 0.5:
            yield label
        else:
            marks = _readings_of(label)
            yield from [mark for mark in marks if evidence.jumps_at(mark.cuts, surprises)][:1]


def _readings_of(label: Mark) -> list[Mark]:
    """Return the ways in which a column's shape lets it part episodes."""
    column, x = label.column, label.column.series
    if is_counter(column):
        return [Mark(column, "starts_when", x[1:] == x.min(), x.min())]
    if column.levels.tolist() == [0, 1] and not (x[1:] * x[:-1]).any():
        lengths = np.diff(np.flatnonzero(x), prepend=-1)
        key = "terminated_when" if np.ptp(lengths) else "truncated_when"
        return [Mark(column, key, x[:-1] == 1), Mark(column, "starts_when", x[1:] == 1)]
    counted = np.isin(np.diff(x), (0, 1)).all()
    named = column.kind is Kind.LABEL and label.cuts.sum() < len(column.levels)
    return [label] if counted or named else []
