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
from rigloop_protocol.program.maths import floor, lookup
from rigloop_protocol.task.schema import MAX_SIGNALS
from rigloop_simulator import plant
from rigloop_simulator.identified.actuators import Actuator, actuator_of
from rigloop_simulator.identified.dynamics import Dynamics, within_stops
from rigloop_simulator.identified.linearisation import LinearModel, jacobian_at
from rigloop_simulator.identified.terms import (
    OF_COMMANDS,
    Place,
    Role,
    Scale,
    Sensor,
    Source,
    Term,
    Variable,
)

FORMAT = 2
_ORDER = ("signal", "rate", "lagged", "load", "gap", "play")
_ROLES: dict[str, Role] = {"signal": "signal", "rate": "rate", "load": "load", "command": "command"}
_PREFIXES = {
    "rate": "Δ",
    "load": "load on ",
    "lagged": "lagged ",
    "gap": "slack of ",
    "play": "travel of ",
}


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
    commands: Annotated[list[str], Meta(min_length=1, max_length=MAX_SIGNALS)]
    rates: list[Place]
    scales: list[Scale]
    terms: list[Term]
    ensemble: list[Annotated[list[Number], Meta(min_length=1)]]
    starts: list[list[Number]]

    def __post_init__(self) -> None:
        if len(self.ensemble) != len(self.terms) or len(set(map(len, self.ensemble))) > 1:
            raise ValueError("the ensemble must have a row for each term, all of one length")

    @cached_property
    def sent(self) -> list[Source]:
        """The parts and lags of the command that its terms use."""
        return sorted({source for term in self.terms for source in term.sources("command")})

    @cached_property
    def moving(self) -> list[Source]:
        """The state, but for the delay line."""
        states = {Source("signal", place) for place in range(len(self.sensors))}
        states |= {Source("rate", place) for place in self.rates}
        for term in self.terms:
            touched = [term.target, *(factor.source for factor in term.factors)]
            states.update(source for source in touched if source.role in ("lagged", "load"))
            for rate in term.sources("rate"):
                states.update(rate._replace(lag=lag) for lag in range(rate.lag + 1))
        slack = {term.target for term in self.terms if term.effect == "backlash"}
        states |= {source._replace(role="gap") for source in slack if source.role == "signal"}
        states |= {s._replace(role="play") for s in self.sent if s._replace(lag=0) in slack}
        return sorted(states, key=lambda s: (_ORDER.index(s.role), s.lag, s.place))

    @cached_property
    def variables(self) -> list[Variable]:
        """The state, in order."""
        lags = range(1, max((source.lag for source in self.sent), default=0) + 1)
        line = [Source("command", part, lag) for lag in lags for part in range(len(self.commands))]
        return [self.variable(source) for source in self.moving + line]

    @cached_property
    def scale_of(self) -> dict[Source, Scale]:
        return {scale.source: scale for scale in self.scales}

    @property
    def members(self) -> int:
        return max(map(len, self.ensemble), default=1)

    @property
    def noises(self) -> int:
        """How many draws of process noise a tick takes."""
        return max((s.place + 1 for term in self.terms for s in term.sources("noise")), default=0)

    @cached_property
    def delays(self) -> tuple[int | None, ...]:
        """For each part of the command, the ticks before it acts, beyond the one that it drives.

        It is None for a part that moves nothing in the best fit.
        """
        sent = {source for term in self.weight_of() for source in term.sources("command")}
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
            held = variable.source.role in OF_COMMANDS
            state.append(as_value(command[variable.part]) if held else FALSE)
        return state

    def smooth(self) -> "Model":
        """Return the model with no sticking, dead zone or backlash, and the same state."""
        ensemble = [
            row if term.is_smooth else [0.0] * len(row)
            for term, row in zip(self.terms, self.ensemble, strict=True)
        ]
        return replace(self, ensemble=ensemble)

    def actuators(self, member: int = 0) -> list[Actuator]:
        """Return what `smooth` leaves out, as each part of the command meets it."""
        weight, parts = self.weight_of(member), range(len(self.commands))
        return [
            actuator_of(weight, self.moving, self.scale_of[Source("command", p)]) for p in parts
        ]

    def linearize(self, state: ArrayLike, command: ArrayLike, member: int = 0) -> LinearModel:
        """Return the Jacobians and the noise of one member, about this state and command.

        At rest a plant that sticks answers nothing, so for design, linearise `smooth()`.
        """
        weights, size, parts = self.weights(member), len(self.variables), len(self.commands)
        x, u, w = inputs(size), inputs(parts), inputs(self.noises)
        outputs = [*self._advance(x, u, weights, w.__getitem__), *self.measure(x, weights, None)]
        point = np.hstack([state, command, np.zeros(self.noises)])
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

    def all_weights(self, member: int = 0) -> dict[Term, float]:
        return {term: row[member] for term, row in zip(self.terms, self.ensemble, strict=True)}

    def weight_of(self, member: int = 0) -> dict[Term, float]:
        """Return the terms that one member has, with their weights."""
        return {term: weight for term, weight in self.all_weights(member).items() if weight}

    def dynamics(
        self,
        values: Mapping[Source, Value],
        weights: Sequence[Operand],
        noise: Callable[[int], Value] = lambda _: FALSE,
    ) -> Dynamics:
        """Return the equations at a state that is given by source, with no delay line to move."""
        terms = zip(self.terms, weights, strict=True)
        return Dynamics(self.sensors, self.scale_of, terms, values, noise)

    def with_weights(self, weights: Mapping[Term, float]) -> "Model":
        """Return the model with one member, which has these terms."""
        ensemble = [[float(weight)] for weight in weights.values()]
        return replace(self, terms=list(weights), ensemble=ensemble)

    def is_whole(self) -> bool:
        """Return whether all that its terms and sensors name is there, as a file's may not be."""
        parts = [Source("command", part) for part in range(len(self.commands))]
        try:
            state = inputs(len(self.variables))
            self.advance(state, inputs(len(parts)), [1.0] * len(self.terms), None)
        except (LookupError, RecursionError):
            return False
        sizes = {len(start) for start in self.starts}
        return sizes == {len(state)} and self.scale_of.keys() >= set(parts)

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
        dynamics = self.dynamics(self._values(state, command), weights, noise)
        return [*dynamics.following(self.moving), *command, *state[len(self.moving) :]][
            : len(state)
        ]

    def variable(self, source: Source) -> Variable:
        """Return a state or a command, with its name."""
        kind, place, lag = source
        name = self.commands[place] if kind in OF_COMMANDS else self.sensors[place].name
        name = _PREFIXES.get(kind, "") + name
        if lag:
            name = f"drift of {name}" if kind == "load" else f"{name}[k−{lag}]"
        role = "hidden" if kind == "rate" and lag else _ROLES.get(kind, "hidden")
        return Variable(name, role, kind == "signal" and self.sensors[place].wraps, source)


def _draw(clock: Clock, stream: str) -> Value:
    """Return a draw of variance 1 from a triangle, which costs far less than a normal one."""
    return (clock.uniform(f"{stream}.up") - clock.uniform(f"{stream}.down")) * 6**0.5
