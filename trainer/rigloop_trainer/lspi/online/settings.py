"""Settle what a learner is to do, from the task and from what the user adds."""

from typing import Any

import msgspec

from rigloop_controller.basis import basis_of
from rigloop_controller.policy import Policy
from rigloop_protocol.common.errors import InputError, choices
from rigloop_protocol.common.validation import validate
from rigloop_protocol.task.interface import check_policy_fits
from rigloop_protocol.task.schema import Learning, Task
from rigloop_trainer.lspi.fitting import first_weights

METHODS = ("sarsa", "differential-sarsa", "lspi")


def task_to_learn(task: Task, start: Policy | None, **settings: Any) -> Task:
    """Return the task with its `[learn]` table complete. One with no basis takes `start`'s."""
    if start is not None and task.basis is None:
        check_policy_fits(start.task, task)
        task = msgspec.structs.replace(start.task_on(task), basis=start.task.basis)
    first_weights(task, start)  # One that does not fit is refused before a rig is started.
    given = {key: value for key, value in settings.items() if value is not None}
    table = msgspec.structs.asdict(task.learn) | given
    table["method"] = _method(task, table["method"])
    return msgspec.structs.replace(task, learn=validate(table, Learning, "learn"))


def _method(task: Task, name: str | None) -> str:
    if name is None:
        if task.average_reward:
            return "differential-sarsa"
        return "sarsa" if basis_of(task).sparse else "lspi"
    method = name.lower().replace("_", "-").removeprefix("online-")
    if method not in METHODS:
        raise InputError(f'there is no on-line method "{name}". {choices(method, METHODS)}')
    if method == "differential-sarsa" and (task.episode.fails_when or task.episode.succeeds_when):
        raise InputError(
            f'differential SARSA is for tasks that never end, and "{task.name}" can fail or '
            "succeed. Use sarsa or lspi."
        )
    return method
