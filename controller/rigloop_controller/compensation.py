"""What a tracking law adds to its linear command: for limits, dry friction and dead zones."""

from collections.abc import Sequence

from rigloop_controller.law import Situation
from rigloop_controller.laws.linear import Place
from rigloop_protocol.common.validation import NotNegative, Number, Positive, Settings
from rigloop_protocol.program.graph import Value
from rigloop_protocol.program.maths import affine, clip
from rigloop_protocol.task.references import tracking_errors


class Guard(Settings, frozen=True):
    """Changes the command as little as keeps outlook · [x, u − u₀] from `low` to `high`.

    That is a limited signal's deviation some ticks on, so this is a barrier function.
    """

    outlook: list[Number]
    relief: list[Number]
    low: Number
    high: Number

    def relieved(self, x: Sequence[Value], u: Sequence[Value], u0: Sequence[float]) -> list[Value]:
        (ahead,) = affine([self.outlook], [*x, *map(Value.__sub__, u, u0)])
        return affine(
            [[each] for each in self.relief], [clip(ahead, self.low, self.high) - ahead], u
        )


class Friction(Settings, frozen=True):
    """Adds size · clip(slope · (q[state] + offset) + pull · e, ±1) to a part of the command.

    It goes by the reference model's speed, and never by a measured one. To free a plant that has
    stuck, e is how far a `reference`'s error is beyond a `band`, within which nothing can hunt.
    """

    part: Place
    state: Place
    size: Number
    slope: Positive
    offset: Number = 0.0
    reference: str | None = None
    pull: Number = 0.0
    band: NotNegative = 0.0

    def push(self, now: Situation, state: Sequence[Value]) -> Value:
        direction = (state[self.state] + self.offset) * self.slope
        if self.reference is not None:
            error = tracking_errors(now.task, now.signals)[self.reference]
            direction += (clip(error, -self.band, self.band) - error) * self.pull
        return clip(direction, -1, 1) * self.size


class DeadZone(Settings, frozen=True):
    """Adds size · clip(u / width, ±1) to a part of the command, to carry it over its dead zone."""

    part: Place
    size: NotNegative
    width: Positive
