"""From a recording with several rows to each tick, to one with a row a tick."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from rigloop_protocol.common.arrays import Flags, Indices
from rigloop_protocol.program.compiler import compile_program
from rigloop_protocol.program.graph import FALSE, TRUE, as_value, inputs
from rigloop_protocol.program.runner import run_on_columns
from rigloop_protocol.task.observation import LiveHistory, observe
from rigloop_protocol.task.schema import Task
from rigloop_trainer.data.conversion import ends
from rigloop_trainer.data.recording import Recording


def thinned(task: Task, pieces: Iterable[Recording], stride: int) -> Iterator[Recording]:
    """Keep every `stride`th row, with the mean of the commands from it to the next one kept.

    A row at which the episode ends is kept too, or most failures would go unseen.
    """
    rest: Recording | None = None
    for piece in pieces:
        whole = piece if rest is None else Recording.joined([rest, piece])
        ended = _ended(task, whole)
        starts = whole.starts | np.append(False, ended[:-1])
        kept = np.flatnonzero(_on_ticks(whole, starts, stride) | ended)
        if not len(kept):
            rest = whole
            continue
        # The last tick may go on in the next piece, so it waits.
        done, last = kept[:-1], kept[-1]
        stretch = np.cumsum(starts)[kept]
        begins = np.append(stretch[0] > 0, np.diff(stretch) > 0)
        means = np.add.reduceat(whole.commands, kept, axis=1)[:, :-1] / np.diff(kept)
        held = np.isclose(means, whole.commands[:, done], rtol=1e-12, atol=0)
        commands = np.where(held, whole.commands[:, done], means)
        skipped = _with_between(whole.skipped, last - len(done))
        terminal = np.logical_or.reduceat(whole.terminal, kept)[:-1]
        yield Recording(
            whole.name, whole.rows[:, done], commands, begins[:-1], skipped, whole.notes, terminal
        )
        waiting = np.append(begins[-1], starts[last + 1 :])
        rest = replace(whole.part(slice(last, None)), starts=waiting)
    if rest is not None:
        skipped = _with_between(rest.skipped, len(rest) - 1)
        yield replace(
            rest.part(slice(1)), skipped=skipped, terminal=np.array([rest.terminal.any()])
        )


def _on_ticks(recording: Recording, starts: Flags, stride: int) -> Flags:
    """Return the rows that begin a tick. Where commands were held, ticks begin as they change."""
    rows = np.arange(len(starts))
    stretch = np.cumsum(starts)
    anchors: Indices = np.append(0, np.flatnonzero(starts))
    changed = (np.diff(recording.commands) != 0).any(axis=0) & ~starts[1:]
    changes = np.flatnonzero(changed) + 1
    holds = np.diff(changes)[np.diff(stretch[changes]) == 0]
    if np.count_nonzero(holds % stride == 0) > 0.75 * len(holds):
        # Stretch 0 goes on from the last piece, and keeps its rhythm.
        changing, first = np.unique(stretch[changes], return_index=True)
        anchors[changing] = np.where(changing > 0, changes[first], 0)
    on_ticks: Flags = (rows - anchors[stretch]) % stride == 0
    return on_ticks


def _ended(task: Task, recording: Recording) -> Flags:
    """Return the rows whose measured signals alone show a failure or a success."""
    row = inputs(len(task.measured))
    command = [FALSE] * len(task.action.names)
    seen = observe(task, LiveHistory(task, TRUE, row, command))
    signals = {n: seen[n] if n in task.measured else as_value(math.nan) for n in seen}
    program = compile_program(row, [ends(task, signals)])
    ended: Flags = run_on_columns(program, recording.rows)[0] != 0
    return ended


def _with_between(skipped: dict[str, int], count: int) -> dict[str, int]:
    return skipped | {"between ticks": int(count)} if count else skipped
