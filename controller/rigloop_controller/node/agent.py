"""What a controller node asks for its commands."""

from collections.abc import Sequence
from typing import Protocol

from rigloop_controller.assembly import assembled
from rigloop_controller.exploration import Exploration
from rigloop_controller.policy import Policy
from rigloop_controller.theirs import Theirs
from rigloop_protocol.task.schema import Task
from rigloop_protocol.wire.messages import State


class Agent(Protocol):
    def decide(self, state: State, follows: bool) -> Sequence[float]:
        """Return a `Reason`, then the command. It sees every state, even an episode's last.

        Args:
            follows: whether this state is the tick after the one that it saw last.
        """


class PolicyAgent:
    """What `assembled` makes of a policy, its exploration and any controller of the user's."""

    def __init__(
        self,
        plant: Task,
        policy: Policy | None,
        exploration: Exploration,
        seed: int,
        theirs: Theirs | None = None,
        guard: float | None = None,
    ) -> None:
        self._run = assembled(plant, policy, exploration, theirs, guard)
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
