"""Make rounding err on the safe side, so that C never drives where Python would not.

Each comparison in a limit is moved by a running bound on the rounding errors of its two sides
(Wilkinson's analysis). One that floats make exactly, such as of a reading with 10, stays as it is.
"""

from functools import reduce

from rigloop_controller.decision import Decision
from rigloop_controller.export.rearranged import nearest_floats
from rigloop_protocol.program.compiler import common_subexpressions, needed_by, rewritten
from rigloop_protocol.program.derivatives import partials
from rigloop_protocol.program.graph import FALSE, Op, Value, as_value
from rigloop_protocol.program.maths import maximum
from rigloop_protocol.task.observation import state_of
from rigloop_protocol.task.outcome import allowed_actions, fails
from rigloop_protocol.task.schema import Task

EPSILON = 2.0**-23  # twice a float's unit roundoff
_EXACT = (Op.COPY, Op.ABS, Op.WHERE, Op.MINIMUM, Op.MAXIMUM)
_COMPARISONS = (Op.LESS, Op.LESS_EQUAL)


def cautious(task: Task, decision: Decision) -> Decision:
    """Return the decision with `fails_when` true, and `allowed_when` false, wherever in doubt."""
    limits = dict.fromkeys(allowed_actions(task, state_of(task, decision.signals)), False)
    limits[fails(task, decision.signals)] = True
    results = [*decision.command, decision.reason, *decision.signals.values()]
    twin = common_subexpressions(needed_by([*results, *limits]))
    leanings, known = {twin[limit]: to_true for limit, to_true in limits.items()}, _Errors()

    def change(value: Value, copy: Value) -> Value:
        return _leaning(copy, leanings[twin[value]], known) if twin[value] in leanings else copy

    copy = rewritten(results, change)
    return decision._replace(
        command=[copy[part] for part in decision.command],
        reason=copy[decision.reason],
        signals={name: copy[signal] for name, signal in decision.signals.items()},
    )


class _Errors(dict[Value, Value]):
    """A bound on each value's rounding error. Readings, and what memory holds, count as exact."""

    def __missing__(self, value: Value) -> Value:
        if value.op is Op.CONSTANT:
            inexact = abs(nearest_floats([value.number])[0] - value.number) > 0
            return as_value(EPSILON * abs(value.number)) if inexact else FALSE
        if value.op in (Op.INPUT, Op.MEMORY, Op.FLOOR) or _is_flag(value):
            return FALSE
        pairs = zip(partials(value), map(self.__getitem__, value.arguments), strict=True)
        passed_on = [(slope, e) for slope, e in pairs if slope is not None and not e.is_constant(0)]
        if value.op in _EXACT:
            return reduce(maximum, [error for _, error in passed_on] or [FALSE])
        rounded = abs(value)
        if value.op is Op.SCALE_ADD:  # Its weight is rounded, and so is the product.
            rounded += abs(value.arguments[0]) * (2 * abs(value.number))
        self[value] = sum((abs(slope) * error for slope, error in passed_on), rounded * EPSILON)
        return self[value]


def _leaning(condition: Value, to_true: bool, errors: _Errors) -> Value:
    op, parts = condition.op, condition.arguments
    if not _is_flag(condition):
        return condition
    if op is Op.LESS and parts[0].is_constant(0) and _is_flag(parts[1]):
        return _leaning(parts[1], to_true, errors)
    if op is Op.EQUAL and _is_flag(parts[0]) and parts[1].is_constant(0):
        return ~_leaning(parts[0], not to_true, errors)
    if op not in (*_COMPARISONS, Op.EQUAL):
        return Value(op, *(_leaning(part, to_true, errors) for part in parts))
    left, right = parts
    if (rounding := errors[left] + errors[right]).is_constant(0):
        return condition
    if op is Op.EQUAL:
        return abs(left - right) <= rounding if to_true else condition
    return Value(op, left, right + rounding if to_true else right - rounding)


def _is_flag(value: Value) -> bool:
    """Return whether a value is a comparison, or made of comparisons by and, or and not."""
    if value.op in (Op.ABS, Op.MULTIPLY, Op.MAXIMUM):
        return all(map(_is_flag, value.arguments))
    return value.op in (*_COMPARISONS, Op.EQUAL)
