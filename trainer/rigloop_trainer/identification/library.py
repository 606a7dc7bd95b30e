"""The terms that an equation may choose from.

In a product, a signal counts only over the range that was logged. So past that range a model is
linear, where a polynomial would run wild.
"""

import math
from itertools import combinations_with_replacement
from typing import NamedTuple, TypeAlias

import numpy as np
from msgspec.structs import replace

from rigloop_protocol.common.arrays import Matrix, Vector
from rigloop_protocol.program.compiler import compile_program
from rigloop_protocol.program.graph import inputs
from rigloop_protocol.program.runner import run_on_columns
from rigloop_simulator.identified.model import FORMAT, Model
from rigloop_simulator.identified.terms import OF_COMMANDS, Factor, Scale, Source
from rigloop_trainer.identification.sensors import is_angle
from rigloop_trainer.identification.series import Series

Product: TypeAlias = tuple[Factor, ...]
MAX_PRODUCTS = 340
MAX_DEGREE = 5
SAME = 0.97  # a correlation
FAR = 0.03  # radians
MARGIN = 0.1  # of the logged range, at each end


class Structure(NamedTuple):
    """The order of each signal's difference equation, and the command's parts and lags that act,
    either directly or `lagged`. With `midway`, angles are taken halfway through a tick."""

    orders: tuple[int, ...]
    sent: tuple[Source, ...]
    linear: bool = True
    lagged: tuple[Source, ...] = ()
    midway: bool = False


class Library(NamedTuple):
    """`curved` gives each product with its degree."""

    linear: list[Product]
    curved: dict[Product, int]


def blank_model(series: Series) -> Model:
    """Return a model in which nothing moves, with the scales of these logs."""
    scales = []
    for place, changes in enumerate(series.changes):
        scales.append(_scale(Source("signal", place), series.values[place, series.sound]))
        scales.append(_scale(Source("rate", place), changes[~series.starts]))
    for part, (low, high) in enumerate(series.task.action.ranges):
        centre, spread = (low + high) / 2, (high - low) / 2 or 1.0
        ends = [float(end(series.sent[part]) - centre) / spread for end in (np.nanmin, np.nanmax)]
        scales.append(Scale(Source("command", part), centre, spread, *ends))
    return Model(FORMAT, series.sensors, list(series.task.action.names), [], scales, [], [], [])


def _scale(source: Source, values: Vector) -> Scale:
    mean, spread = float(values.mean()), float(values.std()) or 1.0
    centre = mean if abs(mean) > 1.5 * spread else 0.0  # Laws are simplest about a true zero.
    low, high = ((float(end) - centre) / spread for end in (values.min(), values.max()))
    return Scale(source, centre, spread, low - MARGIN * (high - low), high + MARGIN * (high - low))


def with_longer_reach(model: Model) -> Model:
    """Return the model with twice the margin, if its curves are of so low a degree that, fitting
    all but exactly, they are the law itself and not an approximation."""
    if any(len(term.factors) > 3 for term in model.terms):
        return model
    scales = [
        scale._replace(low=scale.low - more, high=scale.high + more)
        for scale in model.scales
        for more in [MARGIN * (scale.high - scale.low) * (scale.source.role != "command")]
    ]
    return replace(model, scales=scales)


def speed_of(model: Model, signal: int) -> Source:
    return Source("rate" if signal in model.rates else "signal", signal)


def reverses(scale: Scale) -> bool:
    """Return whether a source was logged with both signs, as a speed with dry friction is."""
    slack = MARGIN * (scale.high - scale.low) / (1 + 2 * MARGIN)
    return not scale.centre and scale.low + slack < 0 < scale.high - slack


def measured_rate(series: Series, signal: int, least: float = SAME) -> tuple[int, float] | None:
    """Return which other signal r of the state is this one's rate, and h in Δ = h (r + r′).

    Args:
        least: the correlation of the two sides that is asked for.
    """
    ticks, size = np.flatnonzero(series.usable(1, [])), series.task.reading_size
    change = series.changes[signal, ticks + 1]
    sums = series.values[:size, ticks] + series.values[:size, ticks + 1]
    sums -= sums.mean(axis=1, keepdims=True)
    with np.errstate(invalid="ignore", divide="ignore"):
        slopes = sums @ change / (len(ticks) * sums.var(axis=1))
        correlations = np.nan_to_num(np.abs(slopes) * sums.std(axis=1) / change.std())
    rate = int(np.argmax(correlations * (np.arange(size) != signal)))
    return (rate, float(slopes[rate])) if rate != signal and correlations[rate] > least else None


def with_midway_angles(series: Series, blank: Model) -> Model:
    """Return the model with each angle that turns far in a tick taken halfway through it.

    A mechanism's change is then nearly a tick times its acceleration, which few terms describe.
    """
    sensors = list(blank.sensors)
    for place, signal in enumerate(series.task.measured.values()):
        if (is_angle(signal) or sensors[place].wraps) and series.changes[place].std() > FAR:
            sensors[place] = replace(sensors[place], midway=measured_rate(series, place))
    return replace(blank, sensors=sensors)


def library_for(
    series: Series, blank: Model, structure: Structure, signal: int, most: int = MAX_PRODUCTS
) -> Library:
    """Return the terms for a signal's equation. All signals of the state have the same.

    An extra signal drives only itself. It is often a position or a distance, which the log ties to
    other signals by accident, and which a real run takes far away.
    """
    linear: list[Product] = [()]
    curved: dict[Product, int] = {}
    factors: list[Factor] = []
    trigonometric: list[Factor] = []
    speeds: list[Factor] = []
    size, signals = series.task.reading_size, list(series.task.measured.values())

    def add(source: Source, bounded: bool = False) -> None:
        clipped = Factor("clipped", source)
        linear.append((clipped if bounded else Factor("linear", source),))
        if not source.lag:
            factors.append(clipped)
            # Dry friction and drag act on speeds. On a position they would only fake a curve.
            position = source.role == "signal" and measured_rate(series, source.place)
            if reverses(blank.scale_of[source.scaled_as]) and not position:
                speeds.append(clipped)
                curved.update({(Factor("sign", source),): 3, (clipped, Factor("abs", source)): 3})

    for place in dict.fromkeys([*range(size), signal]):
        sensor, source = series.sensors[place], Source("signal", place)
        turning = [Factor("sin", source), Factor("cos", source)]
        if not series.spreads[place]:
            continue
        if sensor.partner is not None or sensor.wraps:
            bounded = turning if sensor.wraps else [Factor("raw", source)]
            linear += [(factor,) for factor in bounded]
            factors += bounded
            trigonometric += bounded
        else:
            add(source, bounded=place >= size)
            if is_angle(signals[place]) and np.ptp(series.values[place]) > 1.5:
                curved |= {(factor,): 2 for factor in turning}
                factors += turning
                trigonometric += turning
                speeds[:] = [speed for speed in speeds if speed.source != source]
        for lag in range(structure.orders[place] - 1):
            add(Source("rate", place, lag))
    for source in structure.lagged:
        add(source)
    linear += [(Factor("linear", source),) for source in structure.sent]
    for part in range(len(series.sent)):
        factors += [Factor("clipped", s) for s in structure.sent if s.place == part][:2]
    if structure.linear:
        return Library(linear, {})
    for degree in range(2, MAX_DEGREE + 1):
        if math.comb(len(factors) + degree, degree) <= most:
            curved |= dict.fromkeys(combinations_with_replacement(factors, degree), degree)
        elif most == MAX_PRODUCTS:
            curved |= {(factor,) * degree: degree for factor in factors}
    forces = [factor for factor in factors if factor.source.role in OF_COMMANDS]
    rigid = _rigid_body_terms(trigonometric, speeds, forces)
    if len(rigid) <= 2 * most:
        place = {factor: index for index, factor in enumerate(factors)}
        curved |= {
            tuple(sorted(product, key=place.__getitem__)): min(3, len(product)) for product in rigid
        }
    return Library(linear, curved)


def _rigid_body_terms(
    trigonometric: list[Factor], speeds: list[Factor], forces: list[Factor]
) -> list[Product]:
    """Return the terms of a mechanism's accelerations: functions of its angles, times gravity, a
    force, or two speeds, as centrifugal and Coriolis forces are."""
    shapes = [p for k in (1, 2) for p in combinations_with_replacement(trigonometric, k)]
    causes = [*((factor,) for factor in forces + speeds), *combinations_with_replacement(speeds, 2)]
    return [shape + cause for shape in shapes for cause in causes]


def values_of(series: Series, blank: Model, products: list[Product]) -> Matrix:
    """Return each product on each tick, taking the readings as true: shape (products, ticks)."""
    factors = list(dict.fromkeys(factor for product in products for factor in product))
    sources = list(dict.fromkeys([*blank.moving, *blank.sent, *(f.source for f in factors)]))
    given = inputs(len(sources))
    dynamics = blank.dynamics(dict(zip(sources, given, strict=True)), blank.weights())
    program = compile_program(given, [dynamics.factor(factor) for factor in factors])
    column = dict(zip(factors, run_on_columns(program, series.columns(sources)), strict=True))
    values = np.ones((len(products), len(series)))
    for row, product in zip(values, products, strict=True):
        for factor in product:
            row *= column[factor]
    return values
