"""The checks, in two groups. Training that rehearses in a fitted plant needs only the first."""

import numpy as np

from rigloop_protocol.task.schema import Task
from rigloop_trainer.data.checks.coverage import check_commands_tried, check_reach, check_reward
from rigloop_trainer.data.checks.effect import check_effect, check_varied
from rigloop_trainer.data.checks.reading import GLANCE, check_accounts, check_sizes
from rigloop_trainer.data.transitions import Transitions


def check_data(
    task: Task, data: Transitions, *, coverage: bool = True, strict: bool = True
) -> list[str]:
    """Refuse data that cannot give a sound policy. Return notes on what else the user should know.

    Args:
        coverage: also judge whether the log itself holds the rewards, commands and states that
            the task and its basis need. Without it, only that the log was read rightly and that
            it shows what the command does.
        strict: without it, refuse only what is malformed.
    """
    notes = [note for recording in data.recordings for note in recording.notes]
    notes += check_accounts(task, data) if strict else []
    data.check_against(task)
    if not strict:
        return notes
    count = min(len(data), GLANCE)
    glance = data[np.arange(count) * len(data) // count]
    check_sizes(task, data, glance)
    check_varied(task, data, glance)
    if coverage and task.action.values:
        notes += check_commands_tried(task, data, glance)
        notes += check_reward(task, data, glance)
        notes += check_reach(task, data, glance)
    return notes + list(check_effect(task, data, glance, of_delay=coverage))
