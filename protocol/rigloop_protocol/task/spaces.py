"""The set that a policy's commands come from: a list of them, or a box."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

from rigloop_protocol.program.graph import FALSE, Value
from rigloop_protocol.program.maths import clip, dot, lookup, maximum, where

Command: TypeAlias = tuple[float, ...]
Bounds: TypeAlias = tuple[tuple[float, float], ...]


@dataclass(frozen=True)
class Discrete:
    """`action.values`. An *action* is an index into `commands`."""

    commands: tuple[Command, ...]

    @property
    def bounds(self) -> Bounds:
        return tuple((min(part), max(part)) for part in zip(*self.commands, strict=True))

    def command_of(self, action: Value) -> list[Value]:
        return [lookup(part, action) for part in zip(*self.commands, strict=True)]

    def project(self, command: Sequence[Value], allowed: Sequence[Value]) -> list[Value]:
        """Return the allowed command that is nearest, with each part's range as its unit.

        Minimising Σ ((u − c) / range)² over c is maximising Σ (2u − c) c / range², linear in u.
        """
        weights = [(high - low or 1.0) ** -2 for low, high in self.bounds]
        closeness = [
            dot(
                [2 * w * c for w, c in zip(weights, each, strict=True)],
                command,
                -sum(w * c * c for w, c in zip(weights, each, strict=True)),
            )
            for each in self.commands
        ]
        return self.command_of(argmax(closeness, allowed))


@dataclass(frozen=True)
class Box:
    """`action.range`: every command whose parts are within their `bounds`."""

    bounds: Bounds

    def project(self, command: Sequence[Value], allowed: Sequence[Value] = ()) -> list[Value]:
        return [clip(part, *bound) for part, bound in zip(command, self.bounds, strict=True)]


def argmax(values: Sequence[Value], allowed: Sequence[Value]) -> Value:
    """Return the index of the highest allowed value; ties go to the first."""
    best, *others = [where(ok, x, -math.inf) for x, ok in zip(values, allowed, strict=True)]
    index = FALSE
    for place, value in enumerate(others, start=1):
        index = where(value > best, place, index)
        best = maximum(best, value)
    return index
