"""Random actions, for collecting."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

from rigloop_protocol.common.errors import InputError
from rigloop_protocol.program.clock import Clock
from rigloop_protocol.program.graph import FALSE, TRUE, Memory, Value
from rigloop_protocol.program.maths import equal, floor, where


@dataclass(frozen=True)
class Exploration:
    """Act at random with probability `epsilon`, keeping each choice for 1 to `hold` ticks."""

    epsilon: float = 0.0
    hold: int = 1

    def __post_init__(self) -> None:
        if not 0 <= self.epsilon <= 1:
            raise InputError(f"epsilon is {self.epsilon}. Give a probability, from 0 to 1.")
        if self.hold < 1:
            raise InputError(f"hold is {self.hold}. Give a number of ticks, 1 or more.")


GREEDY = Exploration()


def explore(exploration: Exploration, clock: Clock, allowed: Sequence[Value]) -> list[Value]:
    """Return whether to act at random on this tick, and the allowed action to take if so."""
    counts = list(accumulate(allowed))
    pick = floor(clock.uniform("controller.action") * counts[-1])
    action = sum((count <= pick for count in counts[:-1]), FALSE)
    epsilon = exploration.epsilon
    exploring = TRUE if epsilon == 1 else clock.uniform("controller.explore") < epsilon
    if exploration.hold == 1:
        return [exploring, action]

    ticks_left, was_exploring, held = Memory(), Memory(), Memory()
    still_allowed = sum((equal(held, index) & ok for index, ok in enumerate(allowed)), FALSE)
    keep = ~clock.first & (ticks_left > 0) & still_allowed
    duration = floor(clock.uniform("controller.hold", 0, exploration.hold))
    ticks_left.next = where(keep, ticks_left - 1, duration)
    was_exploring.next = where(keep, was_exploring, exploring)
    held.next = where(keep, held, action)
    return [was_exploring.next, held.next]
