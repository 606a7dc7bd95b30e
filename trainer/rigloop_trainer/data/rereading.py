"""Transitions as one task would have read them, when another did."""

import numpy as np

from rigloop_controller.report import Source
from rigloop_protocol.common.errors import InputError
from rigloop_protocol.task.schema import Task
from rigloop_trainer.data.cleaning import FEWEST, NAMED
from rigloop_trainer.data.meaning import differences, row_differences
from rigloop_trainer.data.outliers import wild_transitions
from rigloop_trainer.data.recording import Recording
from rigloop_trainer.data.streaming import transitions_in
from rigloop_trainer.data.transitions import FIELDS, Transitions


def for_task(task: Task, data: Transitions) -> Transitions:
    """Return `data` with the states, actions, rewards and endings of `task`, or refuse it."""
    if not isinstance(data, Transitions):
        raise InputError(
            f"the data must be transitions, not a {type(data).__name__}. Read it first, as in "
            'rigloop.read_logs(task, "log.csv").'
        )
    if data.task is None:
        return _of_arrays(task, data)
    if not differences(data.task, task):
        return data
    return _converted(task, recordings_behind(task, data))


def recordings_behind(task: Task, data: Transitions) -> list[Recording]:
    """Return the rows that transitions were made of, if they are whole and fit `task`."""
    if (own := data.task) and not row_differences(own, task) and _is_as_read(own, data):
        return data.recordings
    if own and (changed := differences(own, task)):
        raise InputError(
            f"these transitions were made for a task with another {' and '.join(changed)}, and "
            "cannot be made again from what they hold. Read or collect them with this task."
        )
    raise InputError(
        "these transitions do not hold all of their rows in order, since they were sliced, edited, "
        "given as arrays or very long. Give the logs that they came from."
    )


def _of_arrays(task: Task, data: Transitions) -> Transitions:
    """Return transitions that were given as arrays, less any that have a bad cell."""
    if task.action.values is None and data.actions.ndim == 1:  # Commands that happen to be whole.
        actions = data.actions[:, None]
        data = Transitions(data.states, actions, data.rewards, data.next_states, data.terminated)
    if len(data) < FEWEST or (task.basis or {}).get("kind") == "tabular":
        return data
    with np.errstate(over="ignore", invalid="ignore"):
        wild = wild_transitions(data.states, data.next_states, data.terminated)
    if not len(places := np.flatnonzero(wild)):
        return data
    kept, why = data[np.flatnonzero(~wild)], f"a bad cell, at {places[:NAMED].tolist()}"
    kept.sources = [Source("the arrays", len(data), len(kept), {why: len(places)})]
    return kept


def _is_as_read(task: Task, data: Transitions) -> bool:
    """Return whether the kept rows give these very transitions: none cut, changed or doubled."""
    if not data.recordings or data.second_next_states is not None:
        return False
    again = _converted(task, data.recordings)
    return all(np.array_equal(getattr(again, name), getattr(data, name)) for name in FIELDS)


def _converted(task: Task, recordings: list[Recording]) -> Transitions:
    return transitions_in(task, ([recording] for recording in recordings))
