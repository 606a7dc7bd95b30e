"""Rows as they were measured: what logs, tables and rollouts all become."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from rigloop_protocol.common.arrays import Flags, Matrix


@dataclass(frozen=True, eq=False)
class Recording:
    """One row a tick, for one task.

    A long source is read as consecutive pieces, each a recording. A piece that carries on from
    the one before has no start on its first row, and each has its own `skipped` and `notes`.

    Attributes:
        name: where it came from.
        rows: the task's measured signals in their declared units, shape (signals, ticks).
        commands: what was accepted from each row to the next, shape (parts, ticks). It is NaN
            where there was none, as on an episode's last row.
        starts: rows that do not follow from the row before: the first, and after a reset or a gap.
        skipped: rows of the source that are not here, counted by the reason why.
        notes: what the user should know about the source.
        terminal: rows that the source flags as a failure or a success: after the row's command,
            or if it has none, on reaching the row. By default there are none.
        references: those in force, shape (references, ticks), if known. Training ignores them.
    """

    name: str
    rows: Matrix
    commands: Matrix
    starts: Flags
    skipped: dict[str, int] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    terminal: Flags = field(default_factory=lambda: np.empty(0, np.bool_))
    references: Matrix = field(default_factory=lambda: np.empty((0, 0)))

    def __post_init__(self) -> None:
        if not len(self.terminal):
            object.__setattr__(self, "terminal", np.zeros(len(self), np.bool_))

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, rows: slice) -> "Recording":
        """Return a copy of some rows, as if the recording had begun with them."""
        arrays = {name: array[..., rows].copy() for name, array in self._arrays().items()}
        arrays["starts"][:1] = True
        return replace(self, **arrays)

    def part(self, rows: slice) -> "Recording":
        """Return a view of some rows, as one of consecutive pieces."""
        arrays = {name: array[..., rows] for name, array in self._arrays().items()}
        return replace(self, **arrays, skipped={}, notes=[])

    @classmethod
    def joined(cls, pieces: Sequence["Recording"]) -> "Recording":
        """Return consecutive pieces as one."""
        if len(pieces) == 1:
            return pieces[0]
        arrays: dict[str, Any] = {
            name: np.concatenate([getattr(piece, name) for piece in pieces], axis=-1)
            for name in pieces[0]._arrays()
        }
        skipped = sum((Counter(piece.skipped) for piece in pieces), Counter[str]())
        notes = dict.fromkeys(note for piece in pieces for note in piece.notes)
        return replace(pieces[0], **arrays, skipped=dict(skipped), notes=list(notes))

    def _arrays(self) -> dict[str, Any]:
        return {name: item for name, item in vars(self).items() if isinstance(item, np.ndarray)}


def at_least(rows: int, pieces: Iterable[Recording]) -> Iterator[Recording]:
    """Join short pieces, since work on each has a fixed cost."""
    waiting, count = [], 0
    for piece in pieces:
        waiting.append(piece)
        count += len(piece)
        if count >= rows:
            yield Recording.joined(waiting)
            waiting, count = [], 0
    if waiting:
        yield Recording.joined(waiting)
