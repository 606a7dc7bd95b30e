"""The safety check that every command passes before it reaches the plant."""

from collections.abc import Sequence
from typing import NamedTuple

from rigloop_protocol.program.clock import Clock
from rigloop_protocol.program.graph import Memory, Value
from rigloop_protocol.program.maths import all_finite, choose, equal, every, where
from rigloop_protocol.task.outcome import rate_limited
from rigloop_protocol.task.schema import Task
from rigloop_protocol.wire.reasons import Reason

MAX_HELD_TICKS = 2


class Verdict(NamedTuple):
    """The accepted command, why it is not the one requested, and whether it may be held again."""

    command: list[Value]
    reason: Value
    may_hold: Value


def admit(
    task: Task,
    clock: Clock,
    requested: Sequence[Value],
    arrived: Value,
    stopped: Value,
    at_once: Value,
) -> Verdict:
    """Decide which command drives this tick.

    One that is not finite or out of range gives the safe command at once. When none arrives, the
    last one holds for two ticks, and then the safe one applies. Any other is slowed to `max_rate`.

    Args:
        at_once: whether the safe command is asked for as such. That is never ramped.
    """
    safe = task.action.safe_command
    received = arrived
    if task.defects.drop:
        received &= clock.uniform("drop") >= task.defects.drop
    spans = zip(requested, task.action.ranges, strict=True)
    in_range = every((part >= low) & (part <= high) for part, (low, high) in spans)

    last, missed = [Memory(part) for part in safe], Memory()
    missed.next = where(received, 0, where(clock.first, 0, missed) + 1)
    held = choose(clock.first | (missed.next > MAX_HELD_TICKS), safe, last)
    slowed = rate_limited(task, requested, choose(clock.first, safe, last))
    granted = choose(in_range & ~at_once, slowed, safe)
    command = choose(stopped, safe, choose(received, granted, held))
    for memory, part in zip(last, command, strict=True):
        memory.next = part

    invalid = where(all_finite(requested), Reason.OUT_OF_RANGE, Reason.NOT_FINITE)
    absent = where(arrived, Reason.DROPPED, Reason.LATE)
    absent = where(missed.next > MAX_HELD_TICKS, Reason.TIMED_OUT, absent)
    valid = where(at_once | every(map(equal, slowed, requested)), Reason.NONE, Reason.RATE_LIMITED)
    reason = where(received, where(in_range, valid, invalid), absent)
    return Verdict(command, where(stopped, Reason.STOPPED, reason), missed.next < MAX_HELD_TICKS)
