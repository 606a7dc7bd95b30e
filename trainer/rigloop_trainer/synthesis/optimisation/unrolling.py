"""The closed loop as a recurrence that can be differentiated: s′ = F(s, a), with a from outside.

A traced tick computes the features, waits for the network's action a, and then updates its
memories. Cutting it where a comes in makes the rest of one tick and the start of the next a single
function, of a and of the values s that cross the cut. So whatever the loop does, from delay lines
to rate limits, is differentiated as it really runs.
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from rigloop_protocol.program.compiler import needed_by, rewritten
from rigloop_protocol.program.graph import FALSE, Memory, Op, Value, as_value, inputs
from rigloop_protocol.program.maths import floor, where

_FINE = 2.0**60


class Recurrence(NamedTuple):
    """Values with no memory.

    Attributes:
        state: s, as inputs.
        first: the outputs and then s on tick 0, which depend on parameters alone.
        following: the same one tick on, from `state` and the action.
    """

    state: list[Value]
    first: list[Value]
    following: list[Value]


def recurrence_of(
    outputs: Sequence[Value], leading: Sequence[Value], action: Sequence[Value], tick: Value
) -> Recurrence:
    """Return the recurrence that gives `outputs`, which see `action` only through memories.

    Args:
        leading: distinct values of that kind, which are to begin the state.
    """
    values, late = needed_by([*outputs, *leading]), set(action)
    for value in values:
        if not late.isdisjoint(value.arguments):
            late.add(value)
    memories = [value for value in values if isinstance(value, Memory)]
    updates = [memory.next for memory in memories]
    used = [argument for value in values if value in late for argument in value.arguments]
    early = [v for v in [*updates, *used] if v not in late and v.op not in (Op.CONSTANT, Op.INPUT)]
    crossing = list(dict.fromkeys([*leading, tick, *early]))
    state, wanted = inputs(len(crossing)), [*outputs, *crossing]
    remembered = substituted(updates, dict(zip(crossing, state, strict=True)))
    starts = [v for v in values if v.op is Op.EQUAL and v.arguments[0] is tick]
    starts = [v for v in starts if v.arguments[1].is_constant(0)]

    def at(now: Value, first: bool, contents: Sequence[Value]) -> list[Value]:
        known: dict[Value, Value] = dict(zip(memories, contents, strict=True))
        return substituted(wanted, known | dict.fromkeys(starts, as_value(first)) | {tick: now})

    initial = [as_value(memory.number) for memory in memories]
    later = state[len(leading)] + 1
    return Recurrence(state, at(FALSE, True, initial), at(later, False, remembered))


def substituted(results: Sequence[Value], known: Mapping[Value, Value]) -> list[Value]:
    """Return the results, with some of the values that they depend on replaced."""

    def change(value: Value, copy: Value) -> Value:
        if value in known:
            return known[value]
        return where(*copy.arguments) if copy.op is Op.WHERE else copy

    copies = rewritten(results, change)
    return [copies[result] for result in results]


def straight_through(value: Value, proxy: Value) -> Value:
    """Return `value` with the derivative of `proxy` (Bengio et al. 2013, arXiv 1308.3432)."""
    # Rounding so finely changes nothing but the derivative, which it makes 0.
    return proxy + floor((value - proxy) * _FINE) * (1 / _FINE)


def through_quantisers(results: Sequence[Value]) -> list[Value]:
    """Return the results with a derivative of 1 for each q · floor(x / q + ½), as of an encoder."""

    def change(_: Value, copy: Value) -> Value:
        if copy.op is Op.FLOOR and copy.arguments[0].op is Op.ADD:
            steps, half = copy.arguments[0].arguments
            is_wrap = any(each.is_constant(1 / math.tau) for each in steps.arguments)
            if half.is_constant(0.5) and not is_wrap:
                return straight_through(copy, steps)
        return copy

    copies = rewritten(results, change)
    return [copies[result] for result in results]
