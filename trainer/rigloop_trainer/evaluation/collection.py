"""Collect transitions in one process."""

from rigloop_controller.exploration import Exploration
from rigloop_controller.policy import Policy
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
    epsilon: float = 0.1,
    hold: int | None = None,
) -> Transitions:
    """Return the transitions that `rigloop collect` would log with the same seed.

    Args:
        episodes: how many; by default, the task's `collect.episodes`.
        policy: follow this, with a share `epsilon` of random commands. Without it, all are random.
        hold: keep each random command for 1 to this many ticks; by default, `collect.hold`.
    """
    if policy is not None:
        check_policy_fits(policy.task, task)
    result = run_episodes(
        for_collecting(task if policy is None else policy.task_on(task)),
        None if policy is None else policy.law.control,
        Exploration(epsilon, hold),
        task.collect.episodes if episodes is None else episodes,
        seed,
        record=True,
    )
    assert result.recording is not None
    return transitions_from(task, *cleaned(task, [result.recording]))
