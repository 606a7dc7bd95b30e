"""The signals that a law feeds back, as numbers of a like size about an operating point."""

from collections.abc import Mapping, Sequence

from rigloop_protocol.common.errors import InputError, choices
from rigloop_protocol.common.validation import Number, Positive, Settings
from rigloop_protocol.program.graph import Value
from rigloop_protocol.program.maths import cos, dot, sin, wrap
from rigloop_protocol.task.schema import Task


class Coordinate(Settings, frozen=True):
    """z = (signal − centre) / scale, in SI units. An `angle` goes round."""

    centre: Number = 0.0
    scale: Positive = 1.0
    angle: bool = False


def deviations(coordinates: Mapping[str, Coordinate], signals: Mapping[str, Value]) -> list[Value]:
    """Return each z, the short way round for an angle."""
    offsets = ((signals[name] - each.centre, each) for name, each in coordinates.items())
    return [(wrap(x) if each.angle else x) * (1 / each.scale) for x, each in offsets]


def embedding(coordinates: Mapping[str, Coordinate], signals: Mapping[str, Value]) -> list[Value]:
    """Return each z with no jump: an angle gives its sine, and after the rest, 1 − its cosine."""
    offsets = [(signals[name] - each.centre, each) for name, each in coordinates.items()]
    return [
        *((sin(x) if each.angle else x) * (1 / each.scale) for x, each in offsets),
        *((1 - cos(x)) * (1 / each.scale) for x, each in offsets if each.angle),
    ]


def embedding_size(coordinates: Mapping[str, Coordinate]) -> int:
    return sum(1 + each.angle for each in coordinates.values())


def from_unit_range(task: Task, command: Sequence[Value]) -> list[Value]:
    """Return a command whose parts were given from −1 to 1, over the action space."""
    pairs = zip(command, task.action.space.bounds, strict=True)
    return [dot([(high - low) / 2], [part], (low + high) / 2) for part, (low, high) in pairs]


def check_coordinates(coordinates: Mapping[str, Coordinate], task: Task) -> None:
    for name in coordinates:
        if name not in task.observed:
            listing = choices(name, task.observed, "The state's signals are")
            raise InputError(f'the law feeds back "{name}", which is not in the state. {listing}')
