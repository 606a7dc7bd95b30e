"""What a controller node asks for its commands."""

from collections.abc import Sequence
from typing import Protocol

import msgspec

from rigloop_controller.decision import controller_program
from rigloop_controller.exploration import Exploration
from rigloop_controller.policy import Policy
from rigloop_protocol.common.errors import InputError
from rigloop_protocol.program.runner import Runner
from rigloop_protocol.task.interface import check_policy_fits
from rigloop_protocol.task.schema import Task
from rigloop_protocol.wire.messages import State


class Agent(Protocol):
    def decide(self, state: State, follows: bool) -> Sequence[float]:
        """Return a `Reason`, then the command. It sees every state, even an episode's last.

        Args:
            follows: whether this state is the tick after the one that it saw last.
        """


class PolicyAgent:
    """A policy's law, with a share ε of random commands; or with no policy, all random."""

    def __init__(
        self, plant: Task, policy: Policy | None, exploration: Exploration, seed: int
    ) -> None:
        task = plant if policy is None else task_seen_by(policy, plant)
        control = None if policy is None else policy.law.control
        self._run = Runner(controller_program(task, control, exploration))
        self._seed = seed

    def decide(self, state: State, follows: bool) -> Sequence[float]:
        return self._run(
            self._seed,
            state.episode,
            state.tick,
            not follows,
            *state.last_command,
            *state.reading,
            *state.extra,
            *state.reference,
            state.stopped,
        )


def task_seen_by(policy: Policy, plant: Task) -> Task:
    """Return the policy's task, with the extra signals that this plant sends."""
    check_policy_fits(policy.task, plant)
    if policy.task.reference and not plant.reference:
        raise InputError(
            f"the policy follows {', '.join(policy.task.reference)}, and the task of this plant or "
            "log has no references. Use one whose task has the policy's [reference] table."
        )
    return msgspec.structs.replace(policy.task, extra=policy.task_on(plant).extra)
