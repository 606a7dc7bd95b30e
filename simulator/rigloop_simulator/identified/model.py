"""A model identified from logs. It is a plant, with its uncertainty."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Annotated, ClassVar

import numpy as np
from msgspec import Meta
from msgspec.structs import replace
from numpy.typing import ArrayLike

from rigloop_protocol.common.validation import Number
from rigloop_protocol.program.clock import Clock
from rigloop_protocol.program.graph import FALSE, Op, Operand, Value, as_value, inputs
from rigloop_protocol.program.maths import dot, floor, lookup
from rigloop_simulator import plant
from rigloop_simulator.identified.dynamics import Dynamics, within_stops
from rigloop_simulator.identified.linearisation import LinearModel, jacobian_at
from rigloop_simulator.identified.terms import (
    Actuator,
    Effect,
    Factor,
    Role,
    Scale,
    Sensor,
    Source,
    Term,
    Variable,
)

FORMAT = 2
_NOT_SMOOTH = ("friction", "reaction", "dead_zone", "backlash")
_ORDER = ("signal", "rate", "hidden", "load", "gap", "play")


class Model(plant.Model, frozen=True, dict=True):
    """x′ = f(x, u, w), y = h(x) + v: an ensemble of members that all agree with the logs.

    The state x is `variables`. It begins with the true values of the measured signals, in the
    task's order and SI units, and ends with the delay line. Commands are in their own units.

    Attributes:
        commands: the name of each part of the command.
        rates: the places of the signals whose last change is part of the state.
        ensemble: a row for each term, and a column for each member. Member 0 is the best fit.
        starts: states in which the logged episodes began.
    """

    command_parts: ClassVar[int | None] = None

    format: Annotated[int, Meta(ge=FORMAT, le=FORMAT)]
    sensors: Annotated[list[Sensor], Meta(min_length=1)]
    commands: Annotated[list[str], Meta(min_length=1)]
    rates: list[int]
    scales: list[Scale]
    terms: list[Term]
    ensemble: list[Annotated[list[Number], Meta(min_length=1)]]
    starts: list[list[Number]]

    @cached_property
    def variables(self) -> list[Variable]:
        """The state, in order."""
        used = {source for term in self.terms for source in _sources(term)}
        states = {source for source in used if source.role in ("hidden", "load")}
        states |= {Source("signal", place) for place in range(len(self.sensors))}
        states |= {Source("rate", place) for place in self.rates}
        slack = {term.target for term in self.terms if term.effect == "backlash"}
        states |= {source._replace(role="gap") for source in slack if source.role == "signal"}
        sent = {factor.source for term in self.terms for factor in term.factors}
        sent = {source for source in sent if source.role == "command"}
        states |= {s._replace(role="play") for s in sent if s._replace(lag=0) in slack}
        lags = range(1, max((source.lag for source in sent), default=0) + 1)
        line = [Source("command", part, lag) for lag in lags for part in range(len(self.commands))]
        ordered = sorted(states, key=lambda source: (_ORDER.index(source.role), source))
        return [self._variable(source) for source in ordered + line]

    @property
    def members(self) -> int:
        return max(map(len, self.ensemble), default=1)

    @cached_property
    def delays(self) -> tuple[int | None, ...]:
        """For each part of the command, the ticks before it acts, beyond the one that it drives.

        It is None for a part that moves nothing in the best fit.
        """
        best = self.weight_of()
        sent = {f.source for term in best for f in term.factors if f.source.role == "command"}
        parts = range(len(self.commands))
        return tuple(min((s.lag for s in sent if s.place == p), default=None) for p in parts)

    def weights(self, member: int | Value = 0) -> list[Operand]:
        """Return one member's weights, to be given to `advance` and `measure`."""
        if isinstance(member, Value):
            return [row[0] if len(set(row)) == 1 else lookup(row, member) for row in self.ensemble]
        return [row[member] for row in self.ensemble]

    def advance(
        self,
        state: Sequence[Value],
        command: Sequence[Value],
        weights: Sequence[Operand],
        clock: Clock | None,
    ) -> list[Value]:
        """Return the state one tick later. With no clock, there is no process noise."""

        def noise(place: int) -> Value:
            return FALSE if clock is None else _draw(clock, f"fitted.w{place}")

        return self._advance(state, command, weights, noise)

    def measure(
        self, state: Sequence[Value], weights: Sequence[Operand], clock: Clock | None
    ) -> list[Value]:
        """Return the readings, in SI units. With no clock, they have no noise or quantisation."""
        values, readings = self._values(state, ()), []
        dynamics = self.dynamics(values, weights)
        for place, sensor in enumerate(self.sensors):
            reading = state[place] + values.get(Source("gap", place), FALSE)
            size = dynamics.total("sensor_noise", Source("signal", place))
            if clock is not None and not size.is_constant(0):
                reading += _draw(clock, f"fitted.noise.{sensor.name}") * size
            if clock is not None and sensor.quantum:
                reading = floor(reading * (1 / sensor.quantum) + 0.5) * sensor.quantum
            readings.append(reading)
        return readings

    def project(self, state: Sequence[Value]) -> list[Value]:
        """Return the nearest state that is within the end stops, and on each angle's circle."""
        count = len(self.sensors)
        return [*within_stops(self.sensors, state[:count]), *state[count:]]

    def at_rest(self, signals: Sequence[Operand], command: Sequence[Operand]) -> list[Value]:
        """Return the state of a plant that has long had these signals, command, and no load."""
        state = [as_value(signal) for signal in signals]
        for variable in self.variables[len(state) :]:
            held = variable.source.role in ("command", "play")
            state.append(as_value(command[variable.part]) if held else FALSE)
        hidden = [i for i, v in enumerate(self.variables) if v.source.role == "hidden"]
        if hidden:  # One step of Newton's method, which is exact if they are linear.
            middle = np.median(self.starts, axis=0), [0.0] * len(command)
            slopes = self.smooth().linearize(*middle).A[np.ix_(hidden, hidden)]
            after = self.advance(state, [*map(as_value, command)], self.weights(), None)
            for place, row in zip(
                hidden, np.linalg.pinv(np.eye(len(hidden)) - slopes), strict=True
            ):
                state[place] = dot(row, [after[other] for other in hidden])
        return state

    def smooth(self) -> "Model":
        """Return the model with no sticking, dead zone or backlash, and the same state."""
        ensemble = [
            [0.0] * len(row) if _is_rough(term) else row
            for term, row in zip(self.terms, self.ensemble, strict=True)
        ]
        return replace(self, ensemble=ensemble)

    def actuators(self, member: int = 0) -> list[Actuator]:
        """Return what `smooth` leaves out, as each part of the command meets it."""
        weight = self.weight_of(member)
        sources = [variable.source for variable in self.variables]
        return [self._actuator(weight, sources, part) for part in range(len(self.commands))]

    def linearize(self, state: ArrayLike, command: ArrayLike, member: int = 0) -> LinearModel:
        """Return the Jacobians and the noise of one member, about this state and command.

        At rest a plant that sticks answers nothing, so for design, linearise `smooth()`.
        """
        weights, size, parts = self.weights(member), len(self.variables), len(self.commands)
        used = (factor.source for term in self.terms for factor in term.factors)
        streams = 1 + max((source.place for source in used if source.role == "noise"), default=0)
        x, u, w = inputs(size), inputs(parts), inputs(streams)
        outputs = [*self._advance(x, u, weights, w.__getitem__), *self.measure(x, weights, None)]
        point = np.hstack([state, command, np.zeros(streams)])
        slopes = jacobian_at(outputs, [*x, *u, *w], point)
        a, b, g = np.hsplit(slopes[:size], [size, size + parts])
        variances = np.diag(self.reading_variances(member))
        return LinearModel(a, b, slopes[size:, :size], g @ g.T, variances)

    def reading_variances(self, member: int = 0) -> list[float]:
        """Return the variance of each reading's error, from noise and quantisation."""
        weight = self.weight_of(member)
        return [
            weight.get(Term("sensor_noise", Source("signal", place)), 0) ** 2 + s.quantum**2 / 12
            for place, s in enumerate(self.sensors)
        ]

    def weight_of(self, member: int = 0) -> dict[Term, float]:
        """Return the terms that one member has, with their weights."""
        return {
            t: row[member] for t, row in zip(self.terms, self.ensemble, strict=True) if row[member]
        }

    def dynamics(
        self,
        values: Mapping[Source, Value],
        weights: Sequence[Operand],
        noise: Callable[[int], Value] = lambda _: FALSE,
    ) -> Dynamics:
        """Return the equations at a state that is given by source, with no delay line to move."""
        scales = {scale.source: scale for scale in self.scales}
        return Dynamics(self.sensors, scales, zip(self.terms, weights, strict=True), values, noise)

    def start_variables(self) -> Mapping[str, float]:
        """A signal that the task leaves out starts as one of the log's episodes did."""
        return {sensor.name: math.nan for sensor in self.sensors}

    def start(self, chosen: Mapping[str, Value], clock: Clock) -> list[Value]:
        """As a plant, it draws a member for each episode, and keeps its readings and that first."""
        pick = floor(clock.uniform("fitted.start", 0, len(self.starts)))
        state = [lookup(column, pick) for column in zip(*self.starts, strict=True)]
        for place, value in enumerate(chosen.values()):
            if not (value.op is Op.CONSTANT and math.isnan(value.number)):
                state[place] = value
        member = floor(clock.uniform("fitted.member", 0, self.members))
        return [*self.measure(state, self.weights(member), clock), member, *state]

    def step(
        self, state: Sequence[Value], command: Sequence[Value], seconds: float, clock: Clock
    ) -> list[Value]:
        member, *own = state[len(self.sensors) :]
        weights = self.weights(member)
        own = self.advance(own, command, weights, clock)
        return [*self.measure(own, weights, clock), member, *own]

    def columns(self, state: Sequence[Value]) -> dict[str, Value]:
        return {sensor.name: reading for sensor, reading in zip(self.sensors, state, strict=False)}

    def _values(self, state: Sequence[Value], command: Sequence[Value]) -> dict[Source, Value]:
        values = {v.source: value for v, value in zip(self.variables, state, strict=True)}
        return values | {Source("command", part): value for part, value in enumerate(command)}

    def _advance(
        self,
        state: Sequence[Value],
        command: Sequence[Value],
        weights: Sequence[Operand],
        noise: Callable[[int], Value],
    ) -> list[Value]:
        moving = [variable.source for variable in self.variables if variable.role != "command"]
        moved = self.dynamics(self._values(state, command), weights, noise).following(moving)
        return [*moved, *command, *state[len(moving) :]][: len(state)]

    def _variable(self, source: Source) -> Variable:
        kind, place, lag = source
        role: Role = "hidden"
        if kind in ("signal", "rate", "load", "command"):
            role = kind  # type: ignore[assignment]
        if kind in ("hidden", "load"):
            name = f"{kind}[{place + 1}]"
        elif kind in ("command", "play"):
            name = f"{self.commands[place]}[k−{lag}]" + " after backlash" * (kind == "play")
        else:
            name = {"signal": "", "rate": "Δ", "gap": "gap of "}[kind] + self.sensors[place].name
        return Variable(name, role, kind == "signal" and self.sensors[place].wraps, source)

    def _actuator(self, weight: dict[Term, float], sources: list[Source], part: int) -> Actuator:
        command = Source("command", part)
        _, centre, spread, low, high = next(s for s in self.scales if s.source == command)
        friction, place = 0.0, None
        for signal in sources[: len(self.sensors)]:
            speed = rate if (rate := signal._replace(role="rate")) in sources else signal
            force = weight.get(Term("friction", signal), 0.0)
            force -= weight.get(Term("change", signal, (Factor("sign", speed),)), 0.0)
            gain = sum(
                w / spread
                for (effect, target, factors), w in weight.items()
                if (effect, target, len(factors)) == ("change", signal, 1)
                and factors[0].source._replace(lag=0) == command
            )
            # Of several speeds, the one that this part moves most easily is the one that it drives.
            if force > 0 and gain and (place is None or force / abs(gain) < abs(friction)):
                friction, place = force / gain, sources.index(speed)

        def size(effect: Effect) -> float:
            return weight.get(Term(effect, command), 0.0)

        ends = centre + low * spread + size("floor"), centre + high * spread - size("ceiling")
        return Actuator(friction, place, size("dead_zone"), size("backlash"), *ends)


def _sources(term: Term) -> list[Source]:
    return [term.target, *(factor.source for factor in term.factors)]


def _is_rough(term: Term) -> bool:
    return term.effect in _NOT_SMOOTH or any(factor.shape == "sign" for factor in term.factors)


def _draw(clock: Clock, stream: str) -> Value:
    """Return a draw of variance 1 from a triangle, which costs far less than a normal one."""
    return (clock.uniform(f"{stream}.up") - clock.uniform(f"{stream}.down")) * 6**0.5
