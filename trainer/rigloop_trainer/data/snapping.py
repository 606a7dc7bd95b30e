"""Which of a task's actions a logged command stands for."""

from collections.abc import Sequence
from itertools import pairwise

from rigloop_protocol.program.graph import FALSE, TRUE, Operand, Value, as_value
from rigloop_protocol.program.maths import choose, equal, every, minimum, where
from rigloop_protocol.task.schema import Action


def nearest_action(action: Action, command: Sequence[Value]) -> tuple[Value, Value]:
    """Return the action nearest to a command, and whether the command may stand for it.

    It may if each part is within half a spacing of the action's, and at most a quarter of one
    beyond the values. A safe command that is not among them is never taken for its neighbour.
    """
    spacing = spacings(action)

    def offsets(value: Sequence[Operand]) -> list[Value]:
        return [(u - v) * (1 / s) for u, v, s in zip(command, value, spacing, strict=True)]

    nearest, *others = [sum((x * x for x in offsets(value)), FALSE) for value in action.commands]
    index, chosen = FALSE, list(map(as_value, action.commands[0]))
    for other, distance in enumerate(others, start=1):
        nearer = distance < nearest
        index, nearest = where(nearer, other, index), minimum(nearest, distance)
        chosen = choose(nearer, action.commands[other], chosen)
    close = []
    for u, levels, step in zip(command, zip(*action.commands, strict=True), spacing, strict=True):
        close += [u >= min(levels) - step / 4, u <= max(levels) + step / 4]
    if len(command) > 1:  # The values need not be every combination of the parts' levels.
        close += [abs(offset) <= 0.500001 for offset in offsets(chosen)]
    safe = action.safe_command
    not_safe = TRUE if safe in action.commands else ~every(map(equal, command, safe))
    return index, every(close) & not_safe


def spacings(action: Action) -> list[float]:
    """Return, for each part, the widest step between neighbouring values."""
    by_part = [sorted(set(levels)) for levels in zip(*action.commands, strict=True)]
    return [
        max((high - low for low, high in pairwise(levels)), default=abs(levels[0]) / 10 or 1e-9)
        for levels in by_part
    ]
