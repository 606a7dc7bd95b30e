"""Sparing the rig: how near it is to its limits, and how hard it may be excited there."""

from functools import reduce

from rigloop_controller.law import Proposal, Situation
from rigloop_protocol.program.clock import Clock
from rigloop_protocol.program.graph import FALSE, Memory, Value, as_value
from rigloop_protocol.program.maths import choose, clip, equal, exp, maximum, minimum, where
from rigloop_protocol.task.conditions import slacks
from rigloop_protocol.task.expressions import Scope
from rigloop_protocol.task.outcome import fails
from rigloop_protocol.task.schema import Task

FAR, NEAR = 0.35, 0.55  # nearness, below which the amplitude grows and above which it shrinks
DOUBLING, RECOVERY = 40, 2000  # ticks in which it doubles: at first, and after a failure
BLIND_GROWTH = 0.14  # A tick's, where no limit could slow it: it doubles in five.
AS_LONG = 0.6  # of an episode under the least amplitude


def nearness(task: Task, first: Value, signals: Scope) -> Value:
    """Return the share of its room that the plant has used up: 0 at its farthest, 1 at a limit.

    A limit is a comparison in `fails_when`, and the room is the most slack that it has had in this
    episode. So it needs no scale, and no log.
    """
    shares = []
    for slack in slacks(task, "fails_when", signals):
        room = Memory()
        before = where(first, 0, room)
        room.next = where(-slack > before, -slack, before)  # A bad reading leaves it as it was.
        shares.append(where(room.next > 0, 1 + slack / room.next, 0))
    return reduce(maximum, shares, FALSE)


def governed(
    now: Situation, clock: Clock, near: Value, least: float, most: float, open_loop: bool
) -> Value:
    """Return an amplitude that starts at `least`, and grows towards `most` while limits are far.

    It carries over from one episode to the next, and a failure halves it for long. But an unstable
    plant falls whatever is sent, and small commands would only teach less: so a quick fall doubles
    it, if episodes lasted little longer under the least.
    """
    if least == most:
        return as_value(most)
    if now.task.episode.fails_when is None:
        rising = minimum(least * exp(minimum(clock.tick * BLIND_GROWTH, 50)), most)
        return where(equal(clock.episode, 0), rising, most)
    level, usual, step = Memory(least), Memory(), 2 ** (1 / DOUBLING)
    failed, length = fails(now.task, now.signals), clock.tick
    usual.next = where(
        failed & (level < 2 * least), where(usual, (usual + length) / 2, length), usual
    )
    inevitable = (length < DOUBLING) & (length >= AS_LONG * usual)
    fell = failed & inevitable if open_loop else FALSE
    factor = where(near < FAR, step, where(near > NEAR, step**-2, 1))
    ceiling = Memory(most)
    recovered = where(failed, level / 2, ceiling * 2 ** (1 / RECOVERY))
    ceiling.next = clip(where(fell, most, recovered), least, most)
    level.next = clip(level * where(fell, 2, factor), least, ceiling.next)
    return level


def crossed(first: Value, near: Value, guard: float) -> Value:
    """Return whether nearness has passed `guard` at any time in this episode."""
    latch = Memory()
    latch.next = (near > guard) | (latch & ~first)
    return latch.next


def with_fallback(now: Situation, proposal: Proposal, trusted: Proposal, guard: float) -> Proposal:
    """Return a proposal, until a limit is near: the trusted one then has the rest of the episode.

    This is the simplex architecture.
    """
    rescued = crossed(now.first, nearness(now.task, now.first, now.signals), guard)
    return Proposal(choose(rescued, trusted.command, proposal.command), proposal.computed)
