"""Excitation: the random commands that a plant is poked with while it is logged."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

from rigloop_protocol.common.errors import InputError
from rigloop_protocol.program.clock import Clock
from rigloop_protocol.program.graph import FALSE, TRUE, Memory, Value
from rigloop_protocol.program.maths import equal, exp, floor, where
from rigloop_protocol.task.schema import Task
from rigloop_protocol.task.spaces import Box

BOX_HOLD = 40  # ticks


@dataclass(frozen=True)
class Exploration:
    """Act at random with probability `epsilon`, keeping each choice for 1 to `hold` ticks.

    With no `hold`, it is the `usual_hold`.
    """

    epsilon: float = 0.0
    hold: int | None = 1

    def __post_init__(self) -> None:
        if not 0 <= self.epsilon <= 1:
            raise InputError(f"epsilon is {self.epsilon}. Give a probability, from 0 to 1.")
        if self.hold is not None and self.hold < 1:
            raise InputError(f"hold is {self.hold}. Give a number of ticks, 1 or more.")


GREEDY = Exploration()


def usual_hold(task: Task) -> int:
    """Return the task's `collect.hold`, or else what suits its action space."""
    return task.collect.hold or (BOX_HOLD if isinstance(task.action.space, Box) else 1)


def explore(
    task: Task, exploration: Exploration, clock: Clock, allowed: Sequence[Value]
) -> tuple[Value, list[Value]]:
    """Return whether to act at random on this tick, and the command to send if so."""
    epsilon, space = exploration.epsilon, task.action.space
    exploring = TRUE if epsilon == 1 else clock.uniform("controller.explore") < epsilon
    hold = exploration.hold or usual_hold(task)
    if isinstance(space, Box):
        return _aprbs(space, exploring, hold, clock)
    exploring, action = _random_action(allowed, exploring, hold, clock)
    return exploring, space.command_of(action)


def _random_action(
    allowed: Sequence[Value], exploring: Value, hold: int, clock: Clock
) -> list[Value]:
    counts = list(accumulate(allowed))
    pick = floor(clock.uniform("controller.action") * counts[-1])
    action = sum((count <= pick for count in counts[:-1]), FALSE)
    if hold == 1:
        return [exploring, action]
    held = Memory()
    still_allowed = sum((equal(held, index) & ok for index, ok in enumerate(allowed)), FALSE)
    keep = _keeping(~clock.first & still_allowed, floor(clock.uniform("controller.hold", 0, hold)))
    held.next = where(keep, held, action)
    return [_sample_and_hold(exploring, keep), held.next]


def _aprbs(box: Box, exploring: Value, hold: int, clock: Clock) -> tuple[Value, list[Value]]:
    """Return an amplitude-modulated pseudo-random signal: steps to levels drawn over the range.

    Each part steps at times of its own, so that their effects can be told apart. Lengths are
    log-uniform, which excites the fast and the slow motion of a plant whose pace is not yet known.
    """
    keeps = [
        _keeping(
            ~clock.first,
            floor(exp(clock.uniform(f"controller.hold.{part}", 0, math.log(hold + 1)))) - 1,
        )
        for part in range(len(box.bounds))
    ]
    command = [
        _sample_and_hold(clock.uniform(f"controller.level.{part}", *bounds), keeps[part])
        for part, bounds in enumerate(box.bounds)
    ]
    return _sample_and_hold(exploring, keeps[0]), command


def _keeping(possible: Value, further_ticks: Value) -> Value:
    """Return whether the last choice still holds. When a new one is made, it lasts this long."""
    left = Memory()
    keep = possible & (left > 0)
    left.next = where(keep, left - 1, further_ticks)
    return keep


def _sample_and_hold(fresh: Value, keep: Value) -> Value:
    held = Memory()
    held.next = where(keep, held, fresh)
    return held.next
