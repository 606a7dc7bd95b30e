"""Excitation: the random commands that a plant is poked with while it is logged."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

from rigloop_controller.law import Situation
from rigloop_controller.sparing import NEAR, governed, nearness
from rigloop_protocol.common.errors import InputError
from rigloop_protocol.program.clock import Clock
from rigloop_protocol.program.graph import FALSE, TRUE, Memory, Operand, Value
from rigloop_protocol.program.maths import choose, clip, equal, exp, floor, log, sqrt, where
from rigloop_protocol.task.schema import Task, parts
from rigloop_protocol.task.spaces import Box

POKING, DITHER = (1 / 16, 1.0), (1 / 64, 1 / 4)  # the least and most amplitude, of half the range
LEAST_HOLD, MOST_HOLD = 8, 400  # ticks
USUAL_EPSILON = 0.1


@dataclass(frozen=True)
class Exploration:
    """What is random in a controller's commands. With no law, all is.

    Attributes:
        epsilon: the share of the law's commands that random ones replace.
        hold: each random choice is kept for 1 to this many ticks; if None, the `usual_hold`.
        dither: in place of that, disturb the law's commands as much as the limits allow.
    """

    epsilon: float = 0.0
    hold: int | None = 1
    dither: bool = False

    def __post_init__(self) -> None:
        if not 0 <= self.epsilon <= 1:
            raise InputError(f"epsilon is {self.epsilon}. Give a probability, from 0 to 1.")
        if self.hold is not None and self.hold < 1:
            raise InputError(f"hold is {self.hold}. Give a number of ticks, 1 or more.")


GREEDY = Exploration()


def for_logging(task: Task, theirs: bool, epsilon: float | None, hold: int | None) -> Exploration:
    """Return what `collect` does about a policy, or about a controller of the user's (`theirs`)."""
    if epsilon is None and (theirs or task.collect.amplitude or task.action.values is None):
        return Exploration(0.0, hold, dither=True)
    return Exploration(USUAL_EPSILON if epsilon is None else epsilon, hold)


def usual_hold(task: Task) -> int:
    """Return `collect.hold`, or else a tenth of an episode for a range, and 1 for a list."""
    tenth = min(
        max((task.collect.max_steps or task.episode.max_steps) // 10, LEAST_HOLD), MOST_HOLD
    )
    return task.collect.hold or (tenth if isinstance(task.action.space, Box) else 1)


def amplitudes(task: Task, open_loop: bool) -> tuple[float, float]:
    """Return the amplitude that excitation starts at, and the most that it grows to."""
    least, most = POKING if open_loop else DITHER
    given = parts(task.collect.amplitude or most)
    return min(given[0] if len(given) > 1 else least, given[-1]), given[-1]


def remembers_episodes(task: Task, exploration: Exploration, open_loop: bool) -> bool:
    """Return whether episodes must run in order, since each one's amplitude follows the last's."""
    least, most = amplitudes(task, open_loop)
    varies = task.action.values is None if open_loop else exploration.dither
    return varies and least < most and task.episode.fails_when is not None


def explored(
    now: Situation, exploration: Exploration, clock: Clock, proposed: list[Value] | None
) -> list[Value]:
    """Return a law's command with its exploration; or with no law, the excitation alone."""
    task, epsilon, space = now.task, exploration.epsilon, now.task.action.space
    hold = exploration.hold or usual_hold(task)
    if proposed is None and isinstance(space, Box):
        return _poked(now, space, hold, clock)
    chance: Operand = epsilon
    if proposed is not None and exploration.dither:
        # A controller that is near a limit needs all of its authority.
        near = nearness(task, clock.first, now.signals) * 1.5
        chance = governed(now, clock, near, *amplitudes(task, False), False) * (near < 1)
        if isinstance(space, Box):
            return _dithered(space, proposed, chance, hold, clock)
    elif proposed is not None and not epsilon:
        return proposed
    exploring = TRUE if epsilon == 1 else clock.uniform("controller.explore") < chance
    if isinstance(space, Box):
        exploring, command = _aprbs(space, exploring, hold, clock)
    else:
        exploring, action = _random_action(now.allowed, exploring, hold, clock)
        command = space.command_of(action)
    return command if proposed is None else choose(exploring, command, proposed)


def _poked(now: Situation, box: Box, hold: int, clock: Clock) -> list[Value]:
    """Return commands about the trim. As they grow, their middle moves to the range's own."""
    task, (least, most) = now.task, amplitudes(now.task, True)
    near = nearness(task, clock.first, now.signals)
    level = governed(now, clock, near, least, most, True)
    if task.episode.fails_when is None or least == 1:
        unit = Box(((-1.0, 1.0),) * len(box.bounds))
        waves = [level * wave for wave in _aprbs(unit, TRUE, hold, clock)[1]]
    else:
        tapered = level * where(near > NEAR, 0.25, 1)
        waves = _multisteps(len(box.bounds), tapered, hold * sqrt(level), clock)
    trim = task.action.safe_command if task.collect.trim is None else parts(task.collect.trim)
    command = []
    for middle, wave, (low, high) in zip(trim, waves, box.bounds, strict=True):
        half = (high - low) / 2
        command.append(clip(middle, low + level * half, high - level * half) + wave * half)
    return box.project(command)


def _dithered(
    box: Box, proposed: list[Value], level: Value, hold: int, clock: Clock
) -> list[Value]:
    """Feedback cancels a slow dither, so this one is quicker than open-loop commands are."""
    waves = _multisteps(len(proposed), level, hold / 4, clock)
    each = zip(proposed, waves, box.bounds, strict=True)
    return box.project(
        [u + wave * (level > 0) * ((high - low) / 2) for u, wave, (low, high) in each]
    )


def _multisteps(count: int, level: Value, hold: Operand, clock: Clock) -> list[Value]:
    """Return independent 1-2-1 multisteps: +a for T ticks, −a for 2T, and +a for T.

    Each leaves a free mass at rest where it found it, so the plant does not wander to its limits.
    a is uniform within ±level, and 2T is log-uniform up to `hold`.
    """
    waves, longest = [], log(clip(hold * 0.5, 1, math.inf) + 1)
    for part in range(count):
        ticks, length = Memory(), Memory()
        keep = ~clock.first & (ticks + 1 < 4 * length)
        ticks.next = where(keep, ticks + 1, 0)
        drawn = floor(exp(clock.uniform(f"controller.hold.{part}") * longest))
        length.next = where(keep, length, drawn)
        size = _sample_and_hold(clock.uniform(f"controller.level.{part}", -1, 1) * level, keep)
        waves.append(
            where((ticks.next >= length.next) & (ticks.next < 3 * length.next), -size, size)
        )
    return waves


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
