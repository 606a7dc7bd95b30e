"""Linear feedback, with an observer for whatever is not measured."""

from collections.abc import Sequence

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
from rigloop_protocol.common.validation import Number, Settings
from rigloop_protocol.program.graph import Memory, Operand, Value
from rigloop_protocol.program.maths import affine, choose
from rigloop_protocol.task.schema import Task

Gains = list[list[Number]]


class Observer(Settings, frozen=True):
    """A Luenberger observer in current form, such as a steady-state Kalman filter.

    x̄ = A x̂ + B (u − u₀), with the command that the plant accepted, and then x̂ = x̄ + L (y − C x̄).
    It starts from x̄ = S y.

    Attributes:
        A: shape (states, states).
        B: shape (states, parts).
        C: shape (signals, states).
        L, S: shape (states, signals).
    """

    A: Gains
    B: Gains
    C: Gains
    L: Gains
    S: Gains

    def check(self, signals: int, parts: int) -> None:
        n = len(self.A)
        shapes = {"A": (n, n), "B": (n, parts), "C": (signals, n), "L": (n, signals)}
        for name, shape in (shapes | {"S": (n, signals)}).items():
            check_shape(f"observer.{name}", getattr(self, name), *shape)

    def estimate(self, first: Value, y: Sequence[Value], u: Sequence[Value]) -> list[Value]:
        last = [Memory() for _ in self.A]
        prior = choose(first, affine(self.S, y), affine(self.A, last, affine(self.B, u)))
        innovation = [seen - x for seen, x in zip(y, affine(self.C, prior), strict=True)]
        state = affine(self.L, innovation, prior)
        for memory, value in zip(last, state, strict=True):
            memory.next = value
        return state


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

    def parameters(self) -> list[float]:
        return flattened(self.gain)

    def with_parameters(self, parameters: Sequence[float]) -> "Linear":
        return replace(self, gain=rows_of(parameters, len(self.gain[0])))

    def check(self, task: Task) -> None:
        parts, size = len(task.action.names), len(self.signals)
        check_coordinates(self.signals, task)
        check_shape("command", [self.command], 1, parts)
        if self.observer is not None:
            self.observer.check(size, parts)
            size = len(self.observer.A)
        check_shape("gain", self.gain, parts, size or 1)

    def propose(self, now: Situation, parameters: Sequence[Operand]) -> Proposal:
        state = deviations(self.signals, now.signals)
        if self.observer is not None:
            driven = [u - u0 for u, u0 in zip(now.accepted, self.command, strict=True)]
            state = self.observer.estimate(now.first, state, driven)
        feedback = affine(rows_of(parameters, len(state)), state)
        return saturated(now, [u0 - u for u0, u in zip(self.command, feedback, strict=True)])


KIND = Linear
