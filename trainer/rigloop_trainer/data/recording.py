"""Rows as they were measured: what logs, tables and rollouts all become."""

from dataclasses import dataclass, field

from rigloop_protocol.arrays import Flags, Matrix


@dataclass(frozen=True, eq=False)
class Recording:
    """One row a tick, for one task.

    Attributes:
        name: where it came from.
        rows: the task's measured signals in their declared units, shape (signals, ticks).
        commands: what was accepted from each row to the next, shape (parts, ticks). It is NaN
            where there was none, as on an episode's last row.
        starts: rows that do not follow from the row before: the first, and after a reset or a gap.
        skipped: rows of the source that are not here, counted by the reason why.
        notes: what the user should know about the source.
    """

    name: str
    rows: Matrix
    commands: Matrix
    starts: Flags
    skipped: dict[str, int] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.starts)
