"""Functions of values."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from itertools import chain, repeat

from rigloop_protocol.program.graph import FALSE, TRUE, Memory, Op, Operand, Value, as_value


def _unary(op: Op) -> Callable[[Operand], Value]:
    return lambda x: Value(op, x)


def _binary(op: Op) -> Callable[[Operand, Operand], Value]:
    return lambda x, y: Value(op, x, y)


floor, sqrt, exp, log = map(_unary, [Op.FLOOR, Op.SQRT, Op.EXP, Op.LOG])
sin, cos, tan, tanh = map(_unary, [Op.SIN, Op.COS, Op.TAN, Op.TANH])
asin, acos, atan = map(_unary, [Op.ASIN, Op.ACOS, Op.ATAN])
atan2, equal, minimum, maximum = map(_binary, [Op.ATAN2, Op.EQUAL, Op.MINIMUM, Op.MAXIMUM])


def where(condition: Value, if_true: Operand, if_false: Operand) -> Value:
    if condition.op is Op.CONSTANT:
        return as_value(if_true if condition.number else if_false)
    return Value(Op.WHERE, condition, if_true, if_false)


def choose(
    condition: Value, if_true: Iterable[Operand], if_false: Iterable[Operand]
) -> list[Value]:
    """Return one of two equally long lists."""
    return [where(condition, a, b) for a, b in zip(if_true, if_false, strict=True)]


def sign(x: Value) -> Value:
    return (x > 0) - (x < 0)


def clip(x: Operand, low: Operand, high: Operand) -> Value:
    return minimum(maximum(x, low), high)


def wrap(angle: Value) -> Value:
    """Return the same angle in [−π, π)."""
    return angle - math.tau * floor(angle * (1 / math.tau) + 0.5)


def every(conditions: Iterable[Value]) -> Value:
    return reduce(Value.__and__, conditions, TRUE)


def all_finite(values: Sequence[Value]) -> Value:
    # Zero times a finite number is zero; times anything else it is NaN.
    return equal(dot([0.0] * len(values), values), 0)


def dot(weights: Iterable[Operand], values: Iterable[Value], start: Operand = FALSE) -> Value:
    """Return start + Σ weight · value, in one instruction a term."""
    total = as_value(start)
    for weight, value in zip(weights, values, strict=True):
        if isinstance(weight, Value):
            total = Value(Op.MULTIPLY_ADD, value, weight, total)
        else:
            total = Value(Op.SCALE_ADD, value, total, number=float(weight))
    return total


def affine(
    matrix: Iterable[Iterable[Operand]], values: Sequence[Value], offsets: Iterable[Operand] = ()
) -> list[Value]:
    """Return matrix · values + offsets. A weight that is known to be 0 costs nothing."""
    results = []
    for row, offset in zip(matrix, chain(offsets, repeat(FALSE)), strict=False):
        terms = [(w, x) for w, x in zip(row, values, strict=True) if isinstance(w, Value) or w]
        results.append(dot((w for w, _ in terms), (x for _, x in terms), offset))
    return results


def lookup(table: Sequence[Operand], index: Value) -> Value:
    """Return table[index]. The table is numbers, or a run of a program's parameters."""
    return Value(Op.GATHER if isinstance(table[0], Value) else Op.LOOKUP, index, table=table)


def previous(value: Value, first: Value, at_first: Operand) -> Value:
    """Return what `value` was one tick ago, or `at_first` on an episode's first tick."""
    memory = Memory()
    memory.next = value
    return where(first, at_first, memory)
