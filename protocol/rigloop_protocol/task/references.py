"""References: what the user asks for while a loop runs.

As numbers or sequences they are in their declared units, like a row. In a scope they are in SI.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from numbers import Real

from rigloop_protocol.common.errors import InputError, choices
from rigloop_protocol.program.clock import Clock
from rigloop_protocol.program.graph import FALSE, TRUE, Memory, Operand, Value, as_value
from rigloop_protocol.program.maths import all_finite, where, wrap
from rigloop_protocol.task.expressions import Scope
from rigloop_protocol.task.observation import LiveHistory, credible, observe, wraps
from rigloop_protocol.task.schema import Signal, Task
from rigloop_protocol.task.units import conversion


def as_declared(task: Task, name: str) -> Signal:
    """Return how a signal is stated. A derived one with no unit takes its source's, per second."""
    signal = task.signals.get(name, Signal())  # A command is never converted.
    if signal.measured or signal.unit:
        return signal
    source = as_declared(task, str(signal.rate_of or signal.past))
    if signal.past is not None:
        return source
    return Signal(unit=source.unit and f"{source.unit}/s", scale=source.scale)


def signal_of(task: Task, name: str) -> Signal:
    """Return a signal with a reference's unit, scale and offset, and whether it goes round."""
    reference = task.reference[name]
    if reference.tracks is None:
        return Signal(unit=reference.unit)
    like = as_declared(task, reference.tracks)
    wrapped = wraps(task, reference.tracks)
    return Signal(unit=like.unit, scale=like.scale, offset=like.offset, wrap=wrapped)


def size_in_si(task: Task, name: str) -> float:
    """Return the size of one declared unit, which converts a tolerance, a span or an error."""
    return abs(conversion(signal_of(task, name))[0])


def references_in_si(task: Task, reference: Sequence[Operand]) -> dict[str, Value]:
    """Return references by name, to be joined with what `observe` gives."""
    scope = {}
    for name, value in zip(task.reference, reference, strict=True):
        scale, offset = conversion(signal := signal_of(task, name))
        converted = as_value(value) * scale + offset
        scope[name] = wrap(converted) if signal.wrap else converted
    return scope


def middle_references(task: Task) -> dict[str, Value]:
    """Return each reference at the middle of its range, in SI units."""
    return references_in_si(task, [sum(each.range) / 2 for each in task.reference.values()])


def tracking_errors(task: Task, signals: Scope) -> dict[str, Value]:
    """Return signal − reference for each that tracks one, in SI units, the short way round."""
    errors = {name: signals[tracked] - signals[name] for name, tracked in task.tracked.items()}
    return {n: wrap(e) if signal_of(task, n).wrap else e for n, e in errors.items()}


def drawn_references(task: Task, clock: Clock) -> list[Value]:
    """Return each reference as drawn from its range, once for an episode."""
    start = Clock(clock.seed, clock.episode, FALSE)
    return [start.uniform(f"reference.{n}", *each.range) for n, each in task.reference.items()]


def resting_references(task: Task, first: Value, row: Sequence[Value]) -> list[Value]:
    """Return what each is until it is set: its `initial`, or its signal's first sound reading.

    That reading may be outside the range: to clip it would move the plant unasked. A free one with
    no `initial` is NaN.
    """
    row, safe = credible(row), list(map(as_value, task.action.safe_command))
    at_rest = observe(task, LiveHistory(task, TRUE, row, safe))
    readings, resting = dict(zip(task.measured, row, strict=True)), []
    for each in task.reference.values():
        if each.initial is not None or each.tracks is None:
            resting.append(as_value(math.nan if each.initial is None else each.initial))
            continue
        scale, offset = conversion(as_declared(task, each.tracks))
        derived = (at_rest[each.tracks] - offset) / scale
        held = Memory()
        held.next = where(first | ~all_finite([held]), readings.get(each.tracks, derived), held)
        resting.append(held.next)
    return resting


def unless_set(asked: Sequence[Value], otherwise: Sequence[Value]) -> list[Value]:
    return [where(all_finite([x]), x, y) for x, y in zip(asked, otherwise, strict=True)]


def checked_references(task: Task, given: Mapping[str, object]) -> dict[str, float]:
    """Return values by name, or refuse them all if one is unknown or out of its range."""
    checked = {}
    for name, value in given.items():
        if name not in task.reference:
            listing = choices(str(name), task.reference, "Its references are")
            remedy = listing if task.reference else "Add a [reference] table, and train again."
            raise InputError(f'the task "{task.name}" has no reference "{name}". {remedy}')
        (low, high), unit = task.reference[name].range, signal_of(task, name).unit
        if not isinstance(value, Real) or not low <= float(value) <= high:
            raise InputError(
                f'the reference "{name}" cannot be {value!s:.40}. Give a number from {low:g} to '
                f"{high:g}{f', in {unit}' * bool(unit)}."
            )
        checked[name] = float(value)
    return checked


def check_given(task: Task, given: Collection[str], remedy: str) -> None:
    """Refuse to start while a free reference has no value."""
    for name, each in task.reference.items():
        if name not in given and each.tracks is None and each.initial is None:
            raise InputError(
                f'the reference "{name}" has no value, and tracks no signal to take one from. '
                f"{remedy}, or give it `initial` in the task."
            )
