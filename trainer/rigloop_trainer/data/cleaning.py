"""Outlier rejection: bad cells become missing values, and unmarked resets become starts.

A signal's *discontinuities* cut an episode into segments. A short segment that the signal leaps
into and out of is bad cells. Any discontinuity that remains is a reset, unless it is an impact.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np

from rigloop_protocol.common.arrays import Flags, Indices, Matrix, Vector
from rigloop_protocol.task.expressions import names_in
from rigloop_protocol.task.schema import Task
from rigloop_trainer.data.discontinuities import discontinuities, is_rate, steps_of, thin_out
from rigloop_trainer.data.recording import Recording, at_least

FEWEST = 12  # With fewer rows, nothing is usual.
PIECE_ROWS = 1 << 15
CONTEXT = 512  # rows of the neighbouring pieces
BURST = 5  # Wild cells may come this many in a row, or any number if they are one error code.
PASSES = 4  # Bad cells that lie close together hide one another.
SLIGHT = 0.1  # of a signal's usual range. A smaller jump is a sensor's flaw, not a reset.
NAMED = 10


class Repair(NamedTuple):
    """A bad cell, or with `jump`, a row that does not follow from the one before."""

    row: int
    column: str
    value: float
    jump: bool = False


def cleaned(task: Task, pieces: Iterable[Recording]) -> Iterator[Recording]:
    """Yield the consecutive pieces of a source, repaired. The last has notes on what was."""
    before: list[Recording] = []
    report, first = _Report(), 0
    for piece, following in pairwise(chain(at_least(PIECE_ROWS, pieces), [None])):
        assert piece is not None
        after = [] if following is None else [following.part(slice(CONTEXT))]
        lead = sum(map(len, before))
        window, repairs = repaired(task, Recording.joined([*before, piece, *after]))
        before = [piece.part(slice(-CONTEXT, None))]
        if repairs := [r for r in repairs if 0 <= r.row - lead < len(piece)]:
            report.add([r._replace(row=r.row - lead + first) for r in repairs])
        if window is not None:
            own = window.part(slice(lead, lead + len(piece)))
            piece = replace(own, skipped=piece.skipped, notes=piece.notes)
        first += len(piece)
        yield piece if after else replace(piece, notes=piece.notes + report.notes(piece.name))


def repaired(task: Task, recording: Recording) -> tuple[Recording | None, list[Repair]]:
    """Return a repaired copy of a recording, or None if it needs none, and what was repaired."""
    if len(recording) < FEWEST:
        return None, []
    rows, commands, starts = recording.rows, recording.commands, recording.starts
    repairs: list[Repair] = []

    def without(table: Matrix, index: int, bad: Indices, column: str | int) -> Matrix:
        if len(bad):
            repairs.extend(Repair(row, _title(column), table[index, row]) for row in bad)
            table = table.copy()
            table[index, bad] = np.nan
        return table

    for part, column in enumerate(task.action.columns):
        bad = _wild_commands(commands[part], *task.action.ranges[part])
        commands = without(commands, part, bad, column)

    # A table of states says nothing of which are near one another.
    continuous = (task.basis or {}).get("kind") != "tabular"
    rewarded = set(names_in(task.episode.reward or "0")) & task.extra.keys()
    leaps: dict[str, tuple[Vector, Indices]] = {}
    with np.errstate(over="ignore", invalid="ignore"):
        for index, (name, signal) in enumerate(task.measured.items()):
            for _ in range(PASSES):
                steps = steps_of(signal, rows[index], starts)
                found = discontinuities(steps, commands)
                leaps[name] = steps, found
                if not len(found):
                    break
                smooth = continuous and not is_rate(rows[index], rows, starts)
                bad = _bad_cells(rows[index], steps, found, smooth, continuous)
                if name in rewarded and _are_events(bad, starts):
                    break
                if not len(bad):
                    break
                rows = without(rows, index, bad, signal.column or name)

        for index, (name, signal) in enumerate(task.measured.items()):
            steps, found = leaps[name]
            if (
                len(found)
                and continuous
                and name in task.state
                and not is_rate(rows[index], rows, starts)
            ):
                # A leap into an episode's last row is how that episode ended.
                jumps = found[~starts[found] & ~np.append(starts[1:], True)[found]]
                jumps = jumps[np.abs(steps[jumps]) > SLIGHT * np.ptp(_usual(rows[index], 0.1))]
                starts = starts.copy()
                starts[jumps] = True
                title = _title(signal.column or name)
                repairs += [Repair(row, title, rows[index, row], jump=True) for row in jumps]
    if not repairs:
        return None, []
    return replace(recording, rows=rows, commands=commands, starts=starts), sorted(repairs)


def _wild_commands(commands: Vector, low: float, high: float) -> Indices:
    """Return the commands that lie a whole span beyond both the task's and the log's usual ones."""
    beyond = (commands < 2 * low - high) | (commands > 2 * high - low)
    if beyond.any():
        least, most = _usual(commands, 0.03)
        low, high = min(low, least), max(high, most)
        beyond = (commands < 2 * low - high) | (commands > 2 * high - low)
    return np.flatnonzero(beyond)


def _bad_cells(
    values: Vector, steps: Vector, leaps: Indices, smooth: bool, continuous: bool
) -> Indices:
    """Return the rows of segments that the signal leaps into and out of, or else of stray ones.

    Args:
        smooth: the signal has no impacts, so a stray segment need not be out of its range.
        continuous: without it, only what is out of range is bad.
    """
    edges = np.union1d(np.flatnonzero(np.append(np.isnan(steps), True)), leaps)
    firsts, ends = edges[:-1], edges[1:]
    into, out = (np.where(np.isin(e, leaps), steps.take(e, mode="clip"), 0) for e in (firsts, ends))
    constant = np.minimum.reduceat(values, firsts) == np.maximum.reduceat(values, firsts)
    low, high = _usual(values, 0.1)
    far = np.abs(values[firsts] - (low + high) / 2) > 3 * (high - low)
    lengths = ends - firsts
    returns = np.abs(into + out) < np.minimum(np.abs(into), np.abs(out)) / 2
    bad = returns & (constant | far & (lengths <= BURST)) | (into != 0) & (out != 0) & (
        lengths == 1
    )
    if not (bad := bad & (far | continuous)).any():  # A bad cell's neighbour would look stray.
        bad = ((into != 0) | (out != 0)) & (far & constant | smooth & (lengths == 1))
    return np.flatnonzero(np.repeat(bad, lengths))


def _are_events(rows: Indices, starts: Flags) -> bool:
    """Return whether a logged reward's outliers recur, or come as an episode ends: a bonus."""
    ends = np.append(starts, [True, True])
    return len(rows) > 2 or bool((ends[rows + 1] | ends[rows + 2]).all())


def _usual(values: Vector, tail: float) -> tuple[float, float]:
    some = np.sort(thin_out(values[np.isfinite(values)]))
    cut = int(np.ceil(tail * (len(some) - 1)))
    return (some[cut], some[-1 - cut]) if len(some) else (0.0, 0.0)


def _title(column: str | int) -> str:
    return f'column "{column}"' if isinstance(column, str) else f"column {column}"


@dataclass
class _Report:
    """The first few repairs of each kind, and how many there were."""

    named: dict[bool, list[Repair]] = field(default_factory=lambda: {False: [], True: []})
    counts: dict[bool, int] = field(default_factory=lambda: {False: 0, True: 0})

    def add(self, repairs: list[Repair]) -> None:
        for repair in repairs:
            self.counts[repair.jump] += 1
            if self.counts[repair.jump] <= NAMED:
                self.named[repair.jump].append(repair)

    def notes(self, source: str) -> list[str]:
        openings = {
            False: "left out as a bad cell, being far from its neighbours",
            True: "taken as a reset, since no column explains the jump to it",
        }
        return [
            f"{source}: {openings[jump]}: "
            + "; ".join(f"row {r.row + 1:,}, {r.column} ({r.value:g})" for r in self.named[jump])
            + (f"; and {count - NAMED:,} more." if count > NAMED else ".")
            for jump, count in self.counts.items()
            if count
        ]
