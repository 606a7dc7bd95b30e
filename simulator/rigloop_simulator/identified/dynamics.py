"""One tick of a model's equations, traced."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import reduce

from rigloop_protocol.program.graph import FALSE, TRUE, Operand, Value, as_value
from rigloop_protocol.program.maths import (
    clip,
    cos,
    dot,
    equal,
    maximum,
    minimum,
    sign,
    sin,
    sqrt,
    wrap,
)
from rigloop_simulator.identified.terms import Effect, Factor, Scale, Sensor, Source, Term

MIN_DIVISOR = 0.05  # An inertia stays positive, wherever the state goes.
STILL = 0.03  # of a speed's spread


class Dynamics:
    """A model's terms, with one member's weights, at one state.

    Args:
        values: every state, and each command that the terms use.
        noise: gives the process noise of each place.
    """

    def __init__(
        self,
        sensors: Sequence[Sensor],
        scales: Mapping[Source, Scale],
        terms: Iterable[tuple[Term, Operand]],
        values: Mapping[Source, Value],
        noise: Callable[[int], Value],
    ) -> None:
        self._sensors, self._scales, self._values, self._noise = sensors, scales, values, noise
        self._factors: dict[Factor, Value] = {}
        self._sums: dict[tuple[Effect, Source], Value] = {}
        self._terms: dict[tuple[Effect, Source], list[tuple[Term, Value]]] = defaultdict(list)
        for term, weight in terms:
            if not (weight := as_value(weight)).is_constant(0):
                self._terms[term.effect, term.target].append((term, weight))

    def following(self, states: Sequence[Source]) -> list[Value]:
        """Return these states one tick later. None of them is in the delay line."""
        before = [self._values[Source("signal", place)] for place in range(len(self._sensors))]
        moved = [x + self._change(Source("signal", place)) for place, x in enumerate(before)]
        signals = within_stops(self._sensors, moved)

        def after(state: Source) -> Value:
            if state.role == "signal":
                return signals[state.place]
            if state.role == "play":
                return self._actuated(state._replace(role="command"))
            if state.role in ("load", "lagged"):
                return self._saturated(self._values[state] + self._change(state), state)
            if state.lag:
                return self._values[state._replace(lag=state.lag - 1)]
            step = signals[state.place] - before[state.place]
            step = wrap(step) if self._sensors[state.place].wraps else step
            width = self.total("backlash", Source("signal", state.place))
            return step if state.role == "rate" else clip(self._values[state] - step, -width, width)

        return [after(state) for state in states]

    def total(self, effect: Effect, target: Source) -> Value:
        """Return Σ weight · Π factors, over the terms with this effect on this target."""
        if (key := (effect, target)) not in self._sums:
            terms = self._terms[key]
            products = (reduce(Value.__mul__, map(self.factor, t.factors), TRUE) for t, _ in terms)
            self._sums[key] = dot((weight for _, weight in terms), products)
        return self._sums[key]

    def factor(self, factor: Factor) -> Value:
        if factor not in self._factors:
            self._factors[factor] = self._shaped(factor)
        return self._factors[factor]

    def _shaped(self, factor: Factor) -> Value:
        shape, source = factor
        if shape == "raw":
            return self._raw(source)
        if shape == "sign":
            return sign(self.factor(Factor("raw", source)))
        if shape in ("sin", "cos"):
            angle = self.factor(Factor("raw", source))
            if midway := self._sensors[source.place].midway:
                angle += self._values[Source("signal", midway[0])] * midway[1]
            return (sin if shape == "sin" else cos)(angle)
        if shape == "excess":
            return self.factor(Factor("raw", source)) - self._values[Source("lagged", source.place)]
        scale = self._scales[source.scaled_as]
        if shape == "linear":
            return (self.factor(Factor("raw", source)) - scale.centre) * (1 / scale.spread)
        if shape == "still":
            return 1 / ((self._values[source] * (1 / STILL / scale.spread)) ** 2 + 1)
        linear = self.factor(Factor("linear", source))
        if shape == "clipped":
            return clip(linear, scale.low, scale.high)
        clipped = self.factor(Factor("clipped", source))
        if shape == "abs":
            return abs(clipped)
        return linear - clipped if shape == "beyond" else clip(linear - clipped, -1, 1)

    def _raw(self, source: Source) -> Value:
        if source.role == "noise":
            return self._noise(source.place)
        if source.role == "neuron":
            activation = self.total("activation", source)
            return activation / sqrt(activation * activation + 1)
        if source.role == "friction":
            return self._friction(Source("signal", source.place))
        if source.role == "impact":
            sensor, signal = self._sensors[source.place], Source("signal", source.place)
            moved = self._values[signal] + self._free_change(signal) - self._friction(signal)
            return _stopped(sensor, moved) - moved
        return self._actuated(source) if source.role == "command" else self._values[source]

    def _actuated(self, command: Source) -> Value:
        """Return what is left of a command after saturation, dead zone and backlash."""
        part = command._replace(lag=0)
        value = self._saturated(self._values[command], part)
        if self._terms["dead_zone", part]:
            width = self.total("dead_zone", part)
            value -= clip(value, -width, width)
        if self._terms["backlash", part]:
            width = self.total("backlash", part)
            value = clip(self._values[command._replace(role="play")], value - width, value + width)
        return value

    def _saturated(self, value: Value, target: Source) -> Value:
        if self._terms["floor", target] or self._terms["ceiling", target]:
            _, centre, spread, low, high = self._scales[target.scaled_as]
            if self._terms["floor", target]:
                value = maximum(value, self.total("floor", target) + (centre + low * spread))
            if self._terms["ceiling", target]:
                value = minimum(value, (centre + high * spread) - self.total("ceiling", target))
        return value

    def _free_change(self, state: Source) -> Value:
        change = self.total("change", state)
        if self._terms["divisor", state]:
            rate = state._replace(role="rate")
            coasting = self._values.get(rate, FALSE) if state.role == "signal" else FALSE
            divisor = maximum(self.total("divisor", state) + 1, MIN_DIVISOR)
            change = coasting + (change - coasting) / divisor
        return change

    def _friction(self, signal: Source) -> Value:
        """Coulomb friction by time stepping: it takes all of a small speed, so the plant sticks."""
        taken = FALSE
        for speed in (signal, signal._replace(role="rate")):
            if self._terms["friction", speed]:
                free = self._free_change(signal) + (self._values[signal] if speed == signal else 0)
                limit = maximum(self.total("friction", speed), 0)
                taken += clip(free, -limit, limit)
        return taken

    def _change(self, state: Source) -> Value:
        friction = self._friction(state) if state.role == "signal" else FALSE
        return self._free_change(state) - friction + self.total("reaction", state)


def within_stops(sensors: Sequence[Sensor], signals: Sequence[Value]) -> list[Value]:
    """Return the nearest signals that are within the end stops, and on each angle's circle."""
    result = []
    for sensor, signal in zip(sensors, signals, strict=True):
        if sensor.partner is not None:
            signal /= sqrt(signal**2 + signals[sensor.partner] ** 2)
        result.append(wrap(signal) if sensor.wraps else _stopped(sensor, signal))
    for place, sensor in enumerate(sensors):
        if (other := sensor.halted_by) is not None:
            result[place] *= equal(result[other], signals[other])
    return result


def _stopped(sensor: Sensor, signal: Value) -> Value:
    if sensor.lowest is not None:
        signal = maximum(signal, sensor.lowest)
    return signal if sensor.highest is None else minimum(signal, sensor.highest)
