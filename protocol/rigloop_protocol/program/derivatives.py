"""Exact derivatives of traced values, by reverse-mode automatic differentiation."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from rigloop_protocol.program.compiler import needed_by
from rigloop_protocol.program.graph import FALSE, TRUE, Op, Operand, Value, as_value
from rigloop_protocol.program.maths import cos, log, sign, sin, sqrt, where

Rule: TypeAlias = Callable[..., Sequence[Value | None]]
"""From the adjoint g, the result y and the arguments, to each argument's share of g."""

# Whatever is not here is piecewise constant, or has no arguments.
_RULES: dict[Op, Rule] = {
    Op.COPY: lambda g, y, a: [g],
    Op.SINGLE: lambda g, y, a: [g],
    Op.ADD: lambda g, y, a, b: [g, g],
    Op.SUBTRACT: lambda g, y, a, b: [g, -g],
    Op.MULTIPLY: lambda g, y, a, b: [g * b, g * a],
    Op.DIVIDE: lambda g, y, a, b: [g / b, -g * y / b],
    Op.SCALE_ADD: lambda g, y, a, b: [g * y.number, g],
    Op.MULTIPLY_ADD: lambda g, y, a, b, c: [g * b, g * a, g],
    Op.WHERE: lambda g, y, a, b, c: [None, where(a, g, 0), where(a, 0, g)],
    Op.MINIMUM: lambda g, y, a, b: [where(a <= b, g, 0), where(a <= b, 0, g)],
    Op.MAXIMUM: lambda g, y, a, b: [where(a >= b, g, 0), where(a >= b, 0, g)],
    Op.ABS: lambda g, y, a: [g * sign(a)],
    Op.SQRT: lambda g, y, a: [where(y > 0, g * 0.5 / y, 0)],  # so that a distance has one at 0
    Op.EXP: lambda g, y, a: [g * y],
    Op.SIN: lambda g, y, a: [g * cos(a)],
    Op.COS: lambda g, y, a: [-g * sin(a)],
    Op.POWER: lambda g, y, a, b: [g * b * Value(Op.POWER, a, b - 1), g * y * log(a)],
    Op.LOG: lambda g, y, a: [g / a],
    Op.TAN: lambda g, y, a: [g * (1 + y * y)],
    Op.ASIN: lambda g, y, a: [g / sqrt(1 - a * a)],
    Op.ACOS: lambda g, y, a: [-g / sqrt(1 - a * a)],
    Op.ATAN: lambda g, y, a: [g / (1 + a * a)],
    Op.ATAN2: lambda g, y, a, b: [g * b / (a * a + b * b), -g * a / (a * a + b * b)],
    Op.TANH: lambda g, y, a: [g * (1 - y * y)],
}


def gradient(
    outputs: Sequence[Value], wrt: Sequence[Value], weights: Sequence[Operand] = (TRUE,)
) -> list[Value]:
    """Return ∂(Σ weight · output)/∂x for each x of `wrt`, with the weights held fixed.

    That is the vector-Jacobian product, at a few times the cost of the outputs themselves.
    """
    adjoint: dict[Value, Value] = {}
    for output, weight in zip(outputs, weights, strict=True):
        adjoint[output] = adjoint.get(output, FALSE) + as_value(weight)
    for value in reversed(needed_by(list(outputs))):
        if value in adjoint and value.op in _RULES:
            shares = _RULES[value.op](adjoint[value], value, *value.arguments)
            for argument, share in zip(value.arguments, shares, strict=True):
                if share is not None:
                    adjoint[argument] = adjoint.get(argument, FALSE) + share
    return [adjoint.get(x, FALSE) for x in wrt]


def partials(value: Value) -> Sequence[Value | None]:
    """Return the derivative of one operation by each of its arguments, where it has one."""
    if value.op not in _RULES:
        return [None] * len(value.arguments)
    return _RULES[value.op](TRUE, value, *value.arguments)


def jacobian(outputs: Sequence[Value], wrt: Sequence[Value]) -> list[list[Value]]:
    """Return ∂output/∂x, with one row for each output."""
    return [gradient([output], wrt) for output in outputs]
