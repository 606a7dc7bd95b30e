"""A table's rows as recordings, cut wherever one row does not follow from the last."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

import numpy as np

from rigloop_protocol.common.arrays import Flags, Matrix, Vector
from rigloop_protocol.common.errors import InputError
from rigloop_protocol.task.schema import Task
from rigloop_trainer.data.cleaning import cleaned
from rigloop_trainer.data.recording import Recording
from rigloop_trainer.data.tables.joining import Join, is_sparse
from rigloop_trainer.data.tables.plan import Plan
from rigloop_trainer.data.tables.table import Block, Table
from rigloop_trainer.data.tables.thinning import thinned
from rigloop_trainer.data.tables.timing import Cadence, Timing, seconds_per_unit, timing_of
from rigloop_trainer.parallel.threads import read_ahead

_SLICE_NUMBERS = 320_000


def table_recordings(task: Task, table: Table) -> Iterator[Recording]:
    """Yield a table piece by piece, one row a tick. Each piece goes on from the one before."""
    plan = Plan(task, table)
    blocks = read_ahead(table.blocks(plan.wanted))
    if (first := next(blocks, None)) is None:
        raise InputError(f"{table.name} has no rows. Log some first.")
    timing, rows, notes = _timed(task, table, plan, first, chain([first], blocks))
    pieces: Iterator[Recording] = (
        replace(p, notes=[*notes]) for p in _pieces(table.name, plan, timing, _in_slices(rows))
    )
    pieces = cleaned(task, pieces)
    if plan.commands_late:
        pieces = _commands_moved_up(pieces)
    yield from pieces if timing.stride == 1 else thinned(task, pieces, timing.stride)


def _timed(
    task: Task, table: Table, plan: Plan, first: Block, blocks: Iterator[Block]
) -> tuple[Timing, Iterator[Block], list[str]]:
    """Return how rows make ticks; the rows, joined by time if they are sparse; and notes."""
    signals = {i: first.columns[i] for i in (*plan.reading_columns, *plan.command_columns)}
    # A bag's first rows may be of one topic only.
    sparse = plan.tick is None and (table.clock is not None or is_sparse(signals.values()))
    if plan.time is None:
        if sparse and np.isnan(list(signals.values())).any(axis=0).all():
            raise InputError(
                f"every row of {table.name} has an empty cell in one of the columns "
                f"{', '.join(map(table.title, signals))}. To join such rows by time, name the "
                "clock in episode.time_column."
            )
        return Timing(Cadence(np.inf)), blocks, []
    time, times = plan.time, first.columns[plan.time]
    if not sparse:
        timing = timing_of(table, time, times, task.period, plan.time_unit)
        _check_steps_take_time(table, timing, times, plan.commands(first.columns))
        return timing, blocks, []
    sampled = times[~np.isnan(first.columns[[*plan.reading_columns, time][0]])]
    size = seconds_per_unit(table, time, plan.time_unit, sampled, task.period) or 1.0
    labels = [] if plan.episode is None else [plan.episode]
    join = Join(table, task.period, time, plan.reading_columns, plan.command_columns, labels)
    in_seconds = (b._replace(columns=b.columns | {time: b.columns[time] * size}) for b in blocks)
    return Timing(Cadence(task.period), 1, table.name), join.blocks(in_seconds), join.notes


def _check_steps_take_time(table: Table, timing: Timing, times: Vector, commands: Matrix) -> None:
    """Refuse a step test whose other command is on no row but one that the next supersedes."""
    instant = np.append(np.diff(times) == 0, False)
    if timing.cadence.wait or not instant.any():
        return
    held = commands[:, ~instant]
    if (held == held[:, :1]).all() and (commands[:, instant] != held[:, :1]).any():
        row = int(np.argmax(instant & (commands != held[:, :1]).any(axis=0)))
        raise InputError(
            f"in {table.name}, the command differs only on row {row + 1:,}, which shares its time, "
            f"{times[row]:.12g}, with the next row. So it is never held, and the log cannot show "
            "what it does. Log some ticks of it before the step."
        )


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
