"""Columns that flag the last row of an episode, as logs of Gymnasium environments have."""

from collections.abc import Container, Mapping

import numpy as np

from rigloop_protocol.common.arrays import Flags, Vector
from rigloop_protocol.task.schema import Task
from rigloop_trainer.data.tables.table import Kind, Table

TERMINATED = ("terminated", "terminal", "terminals", "terminations", "is_terminal")
TRUNCATED = ("truncated", "truncations", "timeout", "timeouts", "TimeLimit.truncated")
DONE = ("done", "dones", "is_last")  # Either of those.


def flag_columns(table: Table, headings: tuple[str, ...]) -> list[int]:
    """Return the columns of numbers or flags that have one of these headings."""
    found = [index for heading in headings for index in table.matches(heading)]
    return [index for index in found if table.kinds[index] is Kind.NUMBER]


def flag_conditions(task: Task, table: Table, taken: Container[int | None]) -> dict[str, str]:
    """Return the conditions for terminated, truncated and done: the task's, or by heading.

    Args:
        taken: the columns that the task has another use for.
    """

    def by_heading(headings: tuple[str, ...]) -> str:
        free = [index for index in flag_columns(table, headings) if index not in taken]
        return " or ".join(f"column_{index + 1} == 1" for index in free)

    conditions = {
        "terminated": task.table.terminated_when or by_heading(TERMINATED),
        "truncated": task.table.truncated_when or by_heading(TRUNCATED),
        "done": "" if task.table.terminated_when else by_heading(DONE),
    }
    return {key: text for key, text in conditions.items() if text}


class EpisodeEnds:
    """Turns the flags of consecutive blocks into starts and terminal rows."""

    def __init__(self, task: Task) -> None:
        self._can_end = bool(task.episode.fails_when or task.episode.succeeds_when)
        self._max_steps = task.episode.max_steps
        self._ended, self._age = False, 0

    def __call__(self, flags: Mapping[str, Vector], starts: Flags) -> tuple[Flags, Flags]:
        """Return `starts` with the rows after a flag, and the rows that have no future.

        With no column that says which, `done` is terminal if the task can end and time is not up.
        """
        if not flags or not len(starts):
            return starts, np.zeros_like(starts)
        terminated, truncated, done = (
            np.abs(flags.get(key, np.zeros(len(starts)))) > 0
            for key in ("terminated", "truncated", "done")
        )
        ends = terminated | truncated | done
        starts = starts | np.append(self._ended, ends[:-1])
        rows = np.arange(len(starts))
        ages = rows + 1 - np.maximum.accumulate(np.where(starts, rows, -self._age))
        self._ended, self._age = ends[-1], ages[-1]
        if "terminated" not in flags:
            early = "truncated" in flags or self._can_end & (ages < self._max_steps)
            terminated = done & ~truncated & early
        return starts, terminated
