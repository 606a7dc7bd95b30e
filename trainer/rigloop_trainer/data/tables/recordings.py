"""A table's rows as recordings, cut wherever one row does not follow from the last."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

import numpy as np

from rigloop_protocol.common.arrays import Flags, Vector
from rigloop_protocol.common.errors import InputError
from rigloop_protocol.task.schema import Task
from rigloop_trainer.data.cleaning import cleaned
from rigloop_trainer.data.recording import Recording
from rigloop_trainer.data.tables.plan import Plan
from rigloop_trainer.data.tables.table import Block, Table
from rigloop_trainer.data.tables.thinning import thinned
from rigloop_trainer.data.tables.timing import Timing, timing_of
from rigloop_trainer.parallel.threads import read_ahead

_SLICE_NUMBERS = 320_000


def table_recordings(task: Task, table: Table) -> Iterator[Recording]:
    """Yield a table piece by piece, one row a tick. Each piece goes on from the one before."""
    plan = Plan(task, table)
    blocks = read_ahead(table.blocks(plan.wanted))
    if (first := next(blocks, None)) is None:
        raise InputError(f"{table.name} has no rows. Log some first.")
    timing = Timing(np.inf, 1)
    if plan.time is not None:
        times = first.columns[plan.time]
        timing = timing_of(table, plan.time, times, task.period, plan.time_unit)
    pieces = _pieces(table.name, plan, timing, _in_slices(chain([first], blocks)))
    pieces = cleaned(task, pieces)
    if plan.commands_late:
        pieces = _commands_moved_up(pieces)
    yield from pieces if timing.stride == 1 else thinned(task, pieces, timing.stride)


def _in_slices(blocks: Iterator[Block]) -> Iterator[Block]:
    """The reader is quickest on large blocks, and all that follows on ones that stay in cache."""
    for columns, sections, skipped in blocks:
        step = len(sections) // max(1, len(sections) * len(columns) // _SLICE_NUMBERS) + 1
        for first in range(0, max(1, len(sections)), step):
            rows = slice(first, first + step)
            sliced = {index: column[rows] for index, column in columns.items()}
            yield Block(sliced, sections[rows], {} if first else skipped)


def _pieces(name: str, plan: Plan, timing: Timing, blocks: Iterator[Block]) -> Iterator[Recording]:
    last: dict[str, float] = {}

    def with_last(key: str, column: Vector) -> Vector:
        """Return a column after the last value that it had in the block before."""
        joined = np.append(last.get(key, np.nan), column)
        if key == "episode" and np.isnan(column).any():  # A label may stand on its first row only.
            joined = joined[np.maximum.accumulate(np.arange(len(joined)) * ~np.isnan(joined))]
        last[key] = joined[-1]
        return joined

    for columns, sections, skipped in blocks:
        starts: Flags = np.diff(with_last("section", sections)) != 0
        if plan.episode is not None:
            labels = with_last("episode", columns[plan.episode])
            starts |= (labels[1:] != labels[:-1]) & ~np.isnan(labels[1:])
        if plan.tick is not None:
            starts |= np.diff(with_last("tick", columns[plan.tick])) != 1
        elif plan.time is not None:
            starts |= timing.breaks(with_last("time", columns[plan.time]))
        if plan.marks is not None:
            starts |= np.abs(plan.marks.of(columns)) > 0
        starts, terminal = plan.ends(
            {k: flag.of(columns) for k, flag in plan.flags.items()}, starts
        )
        rows, commands = plan.rows(columns), plan.commands(columns)
        yield Recording(name, rows, commands, starts, skipped, terminal=terminal)


def _commands_moved_up(pieces: Iterator[Recording]) -> Iterator[Recording]:
    """Give each row the command that stands on the next, for which the last one has to wait."""
    waiting: list[Recording] = []
    for piece in pieces:
        whole = Recording.joined([*waiting, piece])
        commands = np.where(whole.starts, np.nan, whole.commands)[:, 1:]
        moved = replace(whole.part(slice(-1)), commands=commands)
        yield replace(moved, skipped=whole.skipped, notes=whole.notes)
        none = np.full_like(whole.commands[:, -1:], np.nan)
        waiting = [replace(whole.part(slice(-1, None)), commands=none)]
    yield from waiting
