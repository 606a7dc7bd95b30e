"""Q values, and the action that is best by them."""

import math
from collections.abc import Sequence

from rigloop_controller.basis import Basis
from rigloop_protocol.common.arrays import Matrix
from rigloop_protocol.program.graph import FALSE, Value
from rigloop_protocol.program.maths import clip, dot, equal, every, lookup, maximum, where
from rigloop_protocol.task.schema import Command, Task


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


def smooth_command(
    task: Task, values: Sequence[Value], allowed: Sequence[Value], best: Value
) -> list[Value]:
    """Return the peak of the parabola through Q at the best command and its two neighbours.

    Each part has its own parabola, through commands that differ in that part alone. Where two
    commands tie, the parabolas of both peak halfway between them, so the command does not jump.
    """
    command = command_of(task, best)
    for part in range(len(command)):
        for action in range(len(values)):
            if trio := _neighbours(task.action.commands, action, part):
                x0, x1, x2 = (task.action.commands[index][part] for index in trio)
                q0, q1, q2 = (values[index] for index in trio)
                rise, fall = (q1 - q0) * (1 / (x1 - x0)), (q2 - q1) * (1 / (x2 - x1))
                peak = rise / (rise - fall) * ((x2 - x0) / 2) + (x0 + x1) / 2
                applies = every([equal(best, action), fall < rise, *(allowed[i] for i in trio)])
                command[part] = where(applies, clip(peak, x0, x2), command[part])
    return command


def _neighbours(commands: Sequence[Command], action: int, part: int) -> list[int]:
    """Return three actions in a row along one part, around an action; none if there are fewer."""

    def rest(index: int) -> Command:
        return commands[index][:part] + commands[index][part + 1 :]

    line = [index for index in range(len(commands)) if rest(index) == rest(action)]
    line.sort(key=lambda index: commands[index][part])
    first = min(max(line.index(action) - 1, 0), len(line) - 3)
    return line[first : first + 3] if first >= 0 else []
