"""Q values, and the action that is best by them."""

import math
from collections.abc import Sequence

from rigloop_controller.basis import Basis
from rigloop_protocol.arrays import Matrix
from rigloop_protocol.program.graph import FALSE, Value
from rigloop_protocol.program.maths import dot, lookup, maximum, where
from rigloop_protocol.task.schema import Task


def q_values(task: Task, basis: Basis, weights: Matrix, state: Sequence[Value]) -> list[Value]:
    """Return Q(s, a) = φ(s)·w_a for each action.

    Args:
        weights: one row per action, shape (actions, basis size).
    """
    features = basis.features(dict(zip(task.state, state, strict=True)))
    if basis.sparse:
        return [sum((lookup(row, index) for index in features), FALSE) for row in weights.tolist()]
    return [dot(row, features) for row in weights.tolist()]


def best_action(values: Sequence[Value], allowed: Sequence[Value]) -> Value:
    """Return the index of the highest allowed value; ties go to the first action."""
    best, *others = [where(ok, q, -math.inf) for q, ok in zip(values, allowed, strict=True)]
    action = FALSE
    for index, value in enumerate(others, start=1):
        action = where(value > best, index, action)
        best = maximum(best, value)
    return action


def command_of(task: Task, action: Value) -> list[Value]:
    """Return the command that an action's index stands for."""
    return [lookup(part, action) for part in zip(*task.action.commands, strict=True)]
