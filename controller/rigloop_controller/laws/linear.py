"""Linear feedback, with an observer for whatever is not measured."""

from collections.abc import Sequence
from typing import Annotated, TypeAlias, TypeVar

from msgspec import Meta
from msgspec.structs import replace

from rigloop_controller.coordinates import Coordinate, check_coordinates, deviations
from rigloop_controller.law import (
    Law,
    Proposal,
    Situation,
    check_shape,
    flattened,
    rows_of,
    saturated,
)
from rigloop_protocol.common.validation import NotNegative, Number, Settings
from rigloop_protocol.program.graph import Memory, Operand, Value
from rigloop_protocol.program.maths import affine, choose, equal, every, previous, wrap
from rigloop_protocol.task.schema import Task

L = TypeVar("L", bound="Linear")
MAX_DELAY = 2000  # ticks
Gains: TypeAlias = list[list[Number]]
Place: TypeAlias = Annotated[int, Meta(ge=0)]


def within_a_turn(
    state: list[Value], rest: Gains, y: Sequence[Value], angles: Sequence[bool], first: Value
) -> list[Value]:
    """Return a state that has jumped by a turn with each angle in y that wrapped on this tick.

    Otherwise it would grow while a motor turns, until a float could not hold one encoder count.
    `rest` gives the state at rest from y, so the jump changes no command.
    """
    for place in (place for place, angle in enumerate(angles) if angle):
        step = y[place] - previous(y[place], first, y[place])
        state = affine([[row[place]] for row in rest], [step - wrap(step)], state)
    return state


class Observer(Settings, frozen=True):
    """A Luenberger observer in current form, such as a steady-state Kalman filter.

    x̄ = A x̂ + B [u(k−1−delay), u(k−2−delay), …], and then x̂ = x̄ + L (y − C x̄), where C picks the
    first states. u is what the plant accepted, so the states that estimate `loads` give integral
    action that cannot wind up.

    It starts from x̄ = rest [y, u]: the plant at rest, under whatever loads explain that. So a law
    takes over with the command that it finds. But a plant under the safe command may be falling,
    and if that would take a load above `max_load`, it starts from x̄ = S y, with none.

    Attributes:
        A: shape (states, states).
        B: shape (states, parts · lags).
        L, S: shape (states, signals).
        rest: shape (states, signals + parts).
    """

    A: Gains
    B: Annotated[Gains, Meta(min_length=1)]
    L: Gains
    S: Gains
    rest: Gains
    delay: Annotated[int, Meta(ge=0, le=MAX_DELAY)] = 0
    loads: list[Place] = []  # noqa: RUF012 - msgspec copies empty defaults
    max_load: NotNegative = 0.0

    def size(self, parts: int) -> int:
        """Return the length of what `estimate` gives."""
        return len(self.A) + self.delay * parts + len(self.B[0])

    def check(self, signals: int, parts: int) -> None:
        n = max(len(self.A), signals, *(place + 1 for place in self.loads))
        lags = max(1, len(self.B[0]) // parts)
        widths = {"A": n, "B": parts * lags, "L": signals, "S": signals, "rest": signals + parts}
        for name, width in widths.items():
            check_shape(f"observer.{name}", getattr(self, name), n, width)

    def estimate(
        self, now: Situation, y: Sequence[Value], u: Sequence[Value], angles: Sequence[bool]
    ) -> list[Value]:
        """Return x̂, and then the delay line: u(k−1), u(k−2) and so on."""
        line, last = list(u), [Memory() for _ in self.A]
        while len(line) < self.size(len(u)) - len(last):
            line.append(previous(line[-len(u)], now.first, u[len(line) % len(u)]))
        resting = affine(self.rest, [*y, *u])
        idle = every(map(equal, now.accepted, now.task.action.safe_command))
        plausible = every(abs(resting[place]) < self.max_load for place in self.loads)
        start = choose(plausible | ~idle, resting, affine(self.S, y))
        moved = affine(self.A, last, affine(self.B, line[self.delay * len(u) :]))
        prior = choose(now.first, start, within_a_turn(moved, self.rest, y, angles, now.first))
        errors = zip(map(Value.__sub__, y, prior), angles, strict=True)
        state = affine(self.L, [wrap(e) if angle else e for e, angle in errors], prior)
        for memory, value in zip(last, state, strict=True):
            memory.next = value
        return [*state, *line]


class Linear(Law, frozen=True):
    """u = u₀ − K x, where x is the observer's estimate, or else y: the signals less their centres.

    Attributes:
        signals: those that are fed back, each with its value at the equilibrium.
        command: u₀, which holds that equilibrium, shape (parts,).
        gain: K, shape (parts, size of x).
    """

    signals: dict[str, Coordinate]
    command: list[Number]
    gain: Gains
    observer: Observer | None = None

    @property
    def angles(self) -> list[bool]:
        return [each.angle for each in self.signals.values()]

    def parameters(self) -> list[float]:
        return flattened(self.gain)

    def with_parameters(self: L, parameters: Sequence[float]) -> L:
        return replace(self, gain=rows_of(parameters, len(self.gain[0])))

    def check(self, task: Task) -> None:
        parts, size = len(task.action.names), len(self.signals)
        check_coordinates(self.signals, task)
        check_shape("command", [self.command], 1, parts)
        if self.observer is not None:
            self.observer.check(size, parts)
            size = self.observer.size(parts)
        check_shape("gain", self.gain, parts, size or 1)

    def propose(self, now: Situation, parameters: Sequence[Operand]) -> Proposal:
        state = self.state(now, now.accepted)
        feedback = affine(rows_of(parameters, len(state)), state)
        return saturated(now, [u0 - u for u0, u in zip(self.command, feedback, strict=True)])

    def state(self, now: Situation, applied: Sequence[Value]) -> list[Value]:
        """Return x, given the command that acted on the tick before."""
        state = deviations(self.signals, now.signals)
        if self.observer is not None:
            driven = [u - u0 for u, u0 in zip(applied, self.command, strict=True)]
            state = self.observer.estimate(now, state, driven, self.angles)
        return state


KIND = Linear
