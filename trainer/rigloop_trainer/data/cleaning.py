"""Outlier rejection: bad cells become missing values, and unmarked resets become starts.

A signal's discontinuities cut an episode into segments. A short segment that the signal leaps into
and out of is bad cells. Any discontinuity that remains is a reset, unless it is an impact.
"""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from enum import Enum
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np

from rigloop_protocol.common.arrays import Flags, Indices, Vector
from rigloop_protocol.task.expressions import names_in
from rigloop_protocol.task.schema import Task
from rigloop_trainer.data.discontinuities import discontinuities, is_rate, steps_of
from rigloop_trainer.data.outliers import bad_cells, frozen_rows, usual_range, wild_commands
from rigloop_trainer.data.recording import Recording, at_least

FEWEST = 12  # With fewer rows, or fewer steps, nothing is usual.
PIECE_ROWS = 1 << 15
CONTEXT = 512  # rows of the neighbouring pieces
PASSES = 4  # Bad cells that lie close together hide one another.
SLIGHT = 0.1  # of a signal's usual range. A smaller jump is a sensor's flaw, not a reset.
NAMED = 10


class Fault(Enum):
    CELL = "left out as a bad cell, being far from its neighbours"
    FROZEN = "left out as frozen, since no command moves any reading"
    JUMP = "taken as a reset, since no column explains the jump to it"


class Repair(NamedTuple):
    row: int
    column: str | int
    value: float
    fault: Fault


def cleaned(task: Task, pieces: Iterable[Recording]) -> Iterator[Recording]:
    """Yield the consecutive pieces of a source, repaired. The last has notes on what was."""
    before: list[Recording] = []
    named: list[Repair] = []
    counts, first = Counter[Fault](), 0
    for piece, following in pairwise(chain(at_least(PIECE_ROWS, pieces), [None])):
        assert piece is not None
        after = [] if following is None else [following.part(slice(CONTEXT))]
        lead = sum(map(len, before))
        window, repairs = repaired(task, Recording.joined([*before, piece, *after]))
        for repair in repairs:
            if 0 <= repair.row - lead < len(piece):
                counts[repair.fault] += 1
                if counts[repair.fault] <= NAMED:
                    named.append(repair._replace(row=repair.row - lead + first))
        notes = [] if after else [_note(piece.name, named, *each) for each in counts.items()]
        own = window.part(slice(lead, lead + len(piece)))
        yield replace(own, skipped=piece.skipped, notes=piece.notes + notes)
        before, first = [piece.part(slice(-CONTEXT, None))], first + len(piece)


@np.errstate(over="ignore", invalid="ignore", divide="ignore")
def repaired(task: Task, recording: Recording) -> tuple[Recording, list[Repair]]:
    """Return a recording with its faults repaired, and those in order. It is not changed itself."""
    if len(recording) < FEWEST:
        return recording, []
    log, repairs = recording, list[Repair]()

    def blank(field: str, index: int, bad: Indices, column: str | int, fault: Fault) -> Recording:
        if not len(bad):
            return log
        table = getattr(log, field).copy()
        repairs.extend(Repair(row, column, table[index, row], fault) for row in bad)
        table[index, bad] = np.nan
        return replace(log, **{field: table})

    for part, column in enumerate(task.action.columns):
        bad = wild_commands(log.commands[part], *task.action.ranges[part])
        log = blank("commands", part, bad, column, Fault.CELL)

    # A table of states says nothing of which are near one another.
    continuous = (task.basis or {}).get("kind") != "tabular"
    frozen = frozen_rows(log.rows[: task.reading_size], log.commands, log.starts)
    rewarded = set(names_in(task.episode.reward or "0")) & task.extra.keys()
    jumps: dict[int, Repair] = {}
    for index, (name, signal) in enumerate(task.measured.items()):
        column = signal.column or name
        if continuous and name in task.state:
            log = blank("rows", index, frozen, column, Fault.FROZEN)
        for _ in range(PASSES):
            steps = steps_of(signal, log.rows[index], log.starts)
            if not len(leaps := discontinuities(steps, log.commands)):
                break
            smooth = continuous and not is_rate(index, log.rows, log.starts)
            bad = bad_cells(log.rows[index], steps, leaps, smooth, continuous)
            if not len(bad) or (name in rewarded and _are_bonuses(bad, log.starts)):
                if smooth and name in task.state:
                    for row in _resets(log.rows[index], steps, leaps, log.starts):
                        jumps.setdefault(row, Repair(row, column, log.rows[index, row], Fault.JUMP))
                break
            log = blank("rows", index, bad, column, Fault.CELL)
    if jumps:
        log = replace(log, starts=log.starts | np.isin(np.arange(len(log)), list(jumps)))
    return log, sorted([*repairs, *jumps.values()], key=lambda repair: repair.row)


def _resets(values: Vector, steps: Vector, leaps: Indices, starts: Flags) -> Indices:
    """A set point moves by a few steps, and a leap into a last row is how that episode ended."""
    moves = np.count_nonzero(np.abs(steps) > 0) >= FEWEST
    large = np.abs(steps[leaps]) > SLIGHT * np.ptp(usual_range(values, 0.1))
    return leaps.compress(moves & large & ~np.append(starts[1:], True)[leaps])


def _are_bonuses(rows: Indices, starts: Flags) -> bool:
    """Return whether a logged reward's outliers recur, or come as an episode ends."""
    ends = np.append(starts, [True, True])
    return len(rows) > 2 or bool((ends[rows + 1] | ends[rows + 2]).all())


def _note(source: str, named: list[Repair], fault: Fault, count: int) -> str:
    places = [
        f"row {row + 1:,}, column {json.dumps(column, ensure_ascii=False)} ({value:g})"
        for row, column, value, kind in named
        if kind is fault
    ]
    more = [f"and {count - NAMED:,} more"] if count > NAMED else []
    return f"{source}: {fault.value}: {'; '.join(places + more)}."
