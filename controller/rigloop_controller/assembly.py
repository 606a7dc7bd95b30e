"""A whole controller for a plant, of a policy, its exploration and a controller of the user's."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from msgspec.structs import replace

from rigloop_controller.decision import controller_program
from rigloop_controller.exploration import GREEDY, Exploration
from rigloop_controller.law import Proposal, Situation, saturated
from rigloop_controller.policy import Policy
from rigloop_controller.sparing import with_fallback
from rigloop_controller.theirs import PythonController, Theirs
from rigloop_protocol.common.errors import InputError
from rigloop_protocol.program.graph import inputs
from rigloop_protocol.program.runner import Runner
from rigloop_protocol.task.interface import check_policy_fits
from rigloop_protocol.task.schema import Task

Controller: TypeAlias = Callable[..., Sequence[float]]
"""Takes the inputs of `controller_program`, and gives its outputs."""


def assembled(
    plant: Task,
    policy: Policy | None,
    exploration: Exploration,
    theirs: Theirs | None = None,
    guard: float | None = None,
) -> Controller:
    """Return the controller that follows a policy, or else the user's, or else explores alone.

    Args:
        guard: with both, the nearness to a limit at which the user's controller takes over.
    """
    task = plant if policy is None else task_seen_by(policy, plant)
    if theirs is None or (policy is not None and guard is None):
        control = None if policy is None else policy.law.control
        return Runner(controller_program(task, control, exploration))
    commanded = inputs(len(task.action.names))

    def control_with(now: Situation) -> Proposal:
        trusted = saturated(now, commanded)
        if policy is None or guard is None:
            return trusted
        return with_fallback(now, policy.law.control(now), trusted, guard)

    run = Runner(controller_program(task, control_with, exploration, commanded))
    ask = assembled(plant, theirs, GREEDY) if isinstance(theirs, Policy) else _asking(plant, theirs)

    def controller(*given: float) -> Sequence[float]:
        run.parameters[:] = ask(*given)[1:]  # On every tick, so that it is ready to take over.
        return run(*given)

    return controller


def task_seen_by(policy: Policy, plant: Task) -> Task:
    """Return the policy's task, with this plant's extra signals and its way of collecting."""
    check_policy_fits(policy.task, plant)
    if policy.task.reference and not plant.reference:
        raise InputError(
            f"the policy follows {', '.join(policy.task.reference)}, and the task of this plant or "
            "log has no references. Use one whose task has the policy's [reference] table."
        )
    return replace(policy.task, extra=policy.task_on(plant).extra, collect=plant.collect)


def _asking(task: Task, theirs: PythonController) -> Controller:
    parts, signals, episodes = len(task.action.names), len(task.measured), [-1.0]

    def ask(seed: float, episode: float, tick: float, forget: float, *rest: float) -> list[float]:
        if episode != episodes[0]:
            episodes[0] = episode
            theirs.reset()
        row, reference = rest[parts : parts + signals], rest[parts + signals : -1]
        return [0, *theirs.act(task, row[: task.reading_size], reference)]

    return ask
