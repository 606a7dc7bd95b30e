"""The samples that every batch method learns from."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from rigloop_controller.report import Source
from rigloop_protocol.errors import InputError
from rigloop_protocol.task.schema import Task
from rigloop_trainer.data.recording import Recording

_FIELDS = ("states", "actions", "rewards", "next_states", "terminated")


class Transitions:
    """Samples (s, a, r, s′), one a row.

    Attributes:
        states, next_states: observed states in SI units, shape (n, state size).
        actions: indices into the task's `values`, shape (n,).
        terminated: whether s′ has no future. Running out of time is not that.
        second_next_states: an independent second s′ for each (s, a), if there is one.
        sources: the files that they came from.
        recordings: the rows that they were made of, in order of time.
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
    ) -> None:
        self.states, self.next_states = _as_rows(states), _as_rows(next_states)
        self.second_next_states = (
            None if second_next_states is None else _as_rows(second_next_states)
        )
        given = np.asarray(actions)
        if given.dtype.kind not in "iub" and np.any(given != np.floor(given)):
            raise InputError("actions must be whole numbers: indices into the task's values.")
        self.actions = given.astype(np.int64, copy=False)
        self.rewards = np.asarray(rewards, dtype=np.float64)
        self.terminated = np.asarray(terminated, dtype=np.bool_)
        self.sources, self.recordings = list(sources), list(recordings)
        shapes = {name: getattr(self, name).shape for name in _FIELDS}
        table, column = self.states.shape, self.states.shape[:1]
        if len(table) != 2 or list(shapes.values()) != [table, column, column, table, column]:
            listing = ", ".join(f"{name} {shape}" for name, shape in shapes.items())
            raise InputError(f"the arrays must have one row per transition, but are: {listing}.")

    def __len__(self) -> int:
        return len(self.actions)

    def __repr__(self) -> str:
        return f"<{len(self):,} transitions>"

    @classmethod
    def joined(cls, pieces: Sequence["Transitions"]) -> "Transitions":
        if len(pieces) == 1:
            return pieces[0]
        return cls(
            *(np.concatenate([getattr(piece, name) for piece in pieces]) for name in _FIELDS),
            sources=[source for piece in pieces for source in piece.sources],
            recordings=[recording for piece in pieces for recording in piece.recordings],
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
        if self.actions.min() < 0 or self.actions.max() >= len(task.action.values):
            raise InputError(
                f"actions run from {self.actions.min()} to {self.actions.max()}. They must be "
                f"indices into the task's values, from 0 to {len(task.action.values) - 1}."
            )
        for name in ("states", "rewards", "next_states"):
            if not (finite := np.isfinite(getattr(self, name))).all():
                row = np.argwhere(~finite)[0, 0]
                raise InputError(f"{name}[{row}] is not finite. Remove that transition.")


def _as_rows(states: ArrayLike) -> np.typing.NDArray[np.float64]:
    array = np.asarray(states, dtype=np.float64)
    return array[:, None] if array.ndim == 1 else array
