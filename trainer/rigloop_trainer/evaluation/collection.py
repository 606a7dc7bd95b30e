"""Collect transitions in one process."""

from typing import Any

from rigloop_controller.assembly import assembled
from rigloop_controller.exploration import for_logging
from rigloop_controller.policy import Policy
from rigloop_controller.theirs import controller_from
from rigloop_protocol.common.errors import InputError
from rigloop_protocol.task.file import for_collecting
from rigloop_protocol.task.interface import check_policy_fits
from rigloop_protocol.task.schema import Task
from rigloop_trainer.data.cleaning import cleaned
from rigloop_trainer.data.conversion import transitions_from
from rigloop_trainer.data.transitions import Transitions
from rigloop_trainer.evaluation.episodes import run_episodes


def collect(
    task: Task,
    episodes: int | None = None,
    seed: int = 0,
    *,
    policy: Policy | None = None,
    controller: Any = None,
    epsilon: float | None = None,
    hold: int | None = None,
) -> Transitions:
    """Return the transitions that `rigloop collect` would log with the same seed.

    Args:
        episodes: how many; by default, the task's `collect.episodes`.
        policy: follow this, with some exploration. With neither, all commands are random.
        controller: or follow your own, with a dither: a policy, its file, a Python file, a function
            of the reading, or an object with `act`.
        epsilon: the share of its commands that random ones replace. By default it is 0.1 for a
            policy with a list of commands, and any other gets a dither.
        hold: keep each random command for 1 to this many ticks; by default, `collect.hold`.
    """
    if policy is not None and controller is not None:
        raise InputError("it follows either a policy or a controller. Leave one out.")
    theirs = None if controller is None else controller_from(controller)
    exploration = for_logging(task, theirs is not None, epsilon, hold)
    if isinstance(theirs, Policy):
        policy, theirs = theirs, None
    if policy is not None:
        check_policy_fits(policy.task, task)
    collecting = for_collecting(task if policy is None else policy.task_on(task))
    result = run_episodes(
        collecting,
        None if policy is None else policy.law.control,
        exploration,
        task.collect.episodes if episodes is None else episodes,
        seed,
        record=True,
        controller=None if theirs is None else assembled(collecting, None, exploration, theirs),
    )
    assert result.recording is not None
    return transitions_from(task, *cleaned(task, [result.recording]))
