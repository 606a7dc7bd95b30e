"""How well a policy does its task."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from msgspec.structs import asdict, replace

from rigloop_controller.exploration import GREEDY
from rigloop_controller.policy import Policy
from rigloop_protocol.task.interface import check_policy_fits
from rigloop_protocol.task.schema import Task
from rigloop_protocol.wire.messages import Tracking
from rigloop_simulator.plant import plant_of
from rigloop_simulator.plants.fitted import is_fitted, on_fitted_plant
from rigloop_trainer.evaluation.episodes import run_episodes
from rigloop_trainer.evaluation.rollouts import Episodes


@dataclass(frozen=True)
class Evaluation:
    """Means over the episodes; returns are not discounted. `each` has them one by one.

    `fitted_plant` tells a rehearsal, in a plant fitted to a log, from the real thing. `tracking`
    has the figures of each reference that tracks a signal.
    """

    episodes: int
    mean_steps: float
    mean_return: float
    success_rate: float
    failure_rate: float
    fitted_plant: bool
    tracking: dict[str, Tracking]
    each: Episodes = field(repr=False, compare=False)


def evaluate(
    policy: Policy,
    episodes: int = 100,
    seed: int = 0,
    *,
    task: Task | None = None,
    fitted: bool = False,
    record: bool = False,
    reference: Mapping[str, float] | None = None,
    progress: Callable[[int], None] | None = None,
) -> Evaluation:
    """Run a policy in closed loop, as fast as possible.

    Args:
        task: take the plant, its defects, the starts and the endings from this task.
        fitted: use the policy's fitted plant, as happens anyway if the task has none to simulate.
        record: keep every tick, in `each.recording`.
        reference: values by name, in their declared units. Others are drawn for each episode.
        progress: called with the number of episodes done.
    """
    if task is not None:
        check_policy_fits(policy.task, task)
    task = policy.task if task is None else policy.task_on(task)
    if fitted or (policy.fitted_plant is not None and not _can_simulate(task)):
        task = _in_rehearsal(task, policy)
    each = run_episodes(
        task, policy.law.control, GREEDY, episodes, seed, record, progress, reference
    )
    return Evaluation(
        episodes=episodes,
        mean_steps=float(each.steps.mean()),
        mean_return=float(each.returns.mean()),
        success_rate=float(each.succeeded(task).mean()),
        failure_rate=float(each.failed.mean()),
        fitted_plant=is_fitted(task),
        tracking=each.tracking,
        each=each,
    )


def _in_rehearsal(task: Task, policy: Policy) -> Task:
    """Return the task on the fitted plant, with any defects that were set since training."""
    rehearsed = on_fitted_plant(task, policy.fitted_plant)
    if policy.task.plant is None:  # Then a task with a plant describes the one that was logged.
        return rehearsed
    logged = asdict(policy.task.defects)
    added = {key: value for key, value in asdict(task.defects).items() if value != logged[key]}
    return replace(rehearsed, defects=replace(rehearsed.defects, **added))


def _can_simulate(task: Task) -> bool:
    plant = None if task.plant is None else plant_of(task)
    return plant is not None and not plant.hardware
