"""The samples that every batch method learns from."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rigloop_controller.report import Source
from rigloop_protocol.common.arrays import Indices, Matrix, Vector
from rigloop_protocol.common.errors import InputError
from rigloop_protocol.task.schema import Task
from rigloop_trainer.data.meaning import differences
from rigloop_trainer.data.recording import Recording
from rigloop_trainer.parallel.threads import in_threads

FIELDS = ("states", "actions", "rewards", "next_states", "terminated")
PIECE_BYTES = 1 << 22
_ABREAST = 512


class Transitions:
    """Samples (s, a, r, s′), one a row.

    There may be more of them than memory holds. Then the arrays are mapped from disk, and
    `data[start:stop]`, `pieces` and `sample` are the ways to read them in little memory.

    Attributes:
        states, next_states: observed states in SI units, shape (n, state size).
        actions: indices into the task's `values`, shape (n,). For a task with a `range`, the
            commands themselves, shape (n, parts).
        terminated: whether s′ has no future. Running out of time is not that.
        second_next_states: an independent second s′ for each (s, a), if there is one.
        sources: the files that they came from.
        recordings: the rows that they were made of, in order of time. Of very long sources,
            only the first million rows or so are kept.
        task: the task that they were made for, unless they were given as arrays.
    """

    def __init__(
        self,
        states: ArrayLike,
        actions: ArrayLike,
        rewards: ArrayLike,
        next_states: ArrayLike,
        terminated: ArrayLike,
        *,
        second_next_states: ArrayLike | None = None,
        sources: Sequence[Source] = (),
        recordings: Sequence[Recording] = (),
        task: Task | None = None,
    ) -> None:
        try:
            self.states, self.next_states = _as_rows(states), _as_rows(next_states)
            self.second_next_states = (
                None if second_next_states is None else _as_rows(second_next_states)
            )
            given = np.asarray(actions)
            whole = given.dtype.kind in "iub" or (
                given.ndim == 1 and np.all(given == np.floor(given))
            )
            self.actions: NDArray[Any] = (
                np.asarray(given, np.int64, order="C")
                if whole and given.ndim == 1
                else _as_rows(given)
            )
            self.rewards = np.asarray(rewards, np.float64, order="C")
            self.terminated = np.asarray(terminated, np.bool_, order="C")
        except (TypeError, ValueError) as error:
            raise InputError(f"transitions must be arrays of numbers: {error}.") from None
        self.sources, self.recordings = list(sources), list(recordings)
        self.task = task
        shapes = {name: getattr(self, name).shape for name in FIELDS}
        table, column = self.states.shape, self.states.shape[:1]
        expected = [table, column + self.actions.shape[1:2], column, table, column]
        if len(table) != 2 or list(shapes.values()) != expected:
            listing = ", ".join(f"{name} {shape}" for name, shape in shapes.items())
            raise InputError(f"the arrays must have one row per transition, but are: {listing}.")

    def __len__(self) -> int:
        return len(self.actions)

    def __repr__(self) -> str:
        return f"<{len(self):,} transitions>"

    def __getitem__(self, rows: slice | Indices) -> "Transitions":
        """Return some of the samples, in memory."""
        second = self.second_next_states
        return Transitions(
            *(getattr(self, name)[rows] for name in FIELDS),
            second_next_states=None if second is None else second[rows],
            task=self.task,
        )

    def commands(self, task: Task) -> Matrix:
        """Return the command of each sample, shape (n, parts)."""
        indexed = self.actions.ndim == 1
        commands: Matrix = np.array(task.action.commands)[self.actions] if indexed else self.actions
        return commands

    @property
    def bytes_in_memory(self) -> int:
        return sum(getattr(self, name).nbytes for name in FIELDS)

    def pieces(self) -> Iterator["Transitions"]:
        """Yield all the samples in order, a few megabytes at a time."""
        return (self[rows] for rows in self._stretches())

    def spans(self) -> Matrix:
        """Return each signal's lowest and highest value among the states, shape (signals, 2)."""
        found = np.array(in_threads(lambda rows: _spans(self[rows].states), self._stretches()))
        return np.array([found[:, 0].min(axis=0), found[:, 1].max(axis=0)]).T

    def sample(self, most: int) -> "Transitions":
        """Return at most this many samples, drawn evenly from all; the same ones every time."""
        if len(self) <= most:
            return self
        # One from each stretch. A fixed stride could fall in step with the episodes.
        edges = np.arange(most + 1) * len(self) // most
        return self[np.random.default_rng(0).integers(edges[:-1], edges[1:])]

    @classmethod
    def joined(cls, pieces: Sequence["Transitions"]) -> "Transitions":
        if len(pieces) == 1:
            return pieces[0]
        tasks = [piece.task for piece in pieces if piece.task is not None]
        for task in tasks:
            if task is not tasks[0] and (changed := differences(tasks[0], task)):
                raise InputError(
                    f"these transitions were made for tasks that differ in {', '.join(changed)}. "
                    "Read or collect them all with one task."
                )
        seconds = [p.second_next_states for p in pieces if p.second_next_states is not None]
        return cls(
            *in_threads(lambda name: np.concatenate([getattr(p, name) for p in pieces]), FIELDS),
            second_next_states=np.concatenate(seconds) if len(seconds) == len(pieces) else None,
            sources=[source for piece in pieces for source in piece.sources],
            recordings=[recording for piece in pieces for recording in piece.recordings],
            task=tasks[0] if tasks else None,
        )

    def check_against(self, task: Task) -> None:
        """Refuse samples that do not belong to a task, or that would poison its weights."""
        if not len(self):
            raise InputError("there are no transitions to train on. Log some first.")
        if self.states.shape[1] != len(task.state):
            raise InputError(
                f'the states have {self.states.shape[1]} columns, and the task "{task.name}" has '
                f"{len(task.state)}: {', '.join(task.state)}. Give one column for each."
            )
        values, parts = task.action.values, len(task.action.names)
        if values and self.actions.ndim != 1:
            raise InputError("actions must be whole numbers: indices into the task's values.")
        if not values and self.actions.shape[1:] != (parts,):
            raise InputError(
                f'the task "{task.name}" has action.range, so actions must be the commands, with '
                f"shape {(len(self), parts)}, not {self.actions.shape}."
            )
        faults = in_threads(partial(self._fault, len(values or ())), self._stretches())
        if fault := next(filter(None, faults), None):
            raise InputError(fault)

    def _fault(self, choices: int, rows: slice) -> str | None:
        piece = self[rows]
        if choices and piece.actions.view(np.uint64).max() >= choices:  # A negative one is huge.
            row = np.flatnonzero(piece.actions.view(np.uint64) >= choices)[0]
            return (
                f"actions[{rows.start + row}] is {piece.actions[row]}. Actions must be indices "
                f"into the task's values, from 0 to {choices - 1}."
            )
        for name in FIELDS[:-1]:
            if not (finite := np.isfinite(getattr(piece, name))).all():
                row = rows.start + np.argwhere(~finite)[0, 0]
                return f"{name}[{row}] is not finite. Remove that transition."
        return None

    def _stretches(self) -> list[slice]:
        step = PIECE_BYTES // (16 * self.states.shape[1] + 17)
        return [slice(start, start + step) for start in range(0, len(self), step)]


def _spans(states: Matrix) -> list[Vector]:
    # NumPy is slow across short rows, so many are first laid end to end.
    whole, signals = len(states) // _ABREAST * _ABREAST, states.shape[1]
    wide = states[:whole].reshape(-1, _ABREAST * signals)
    ends = [end(axis=0).reshape(-1, signals) for end in (wide.min, wide.max) if whole]
    few = np.concatenate([*ends, states[whole:]]).T.copy()
    return [few.min(axis=1), few.max(axis=1)]


def _as_rows(states: ArrayLike) -> Matrix:
    array = np.asarray(states, np.float64, order="C")
    return array[:, None] if array.ndim == 1 else array
