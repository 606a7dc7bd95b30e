"""What can be told of a sensor from its readings alone."""

import math
from itertools import combinations, permutations
from typing import NamedTuple

import numpy as np

from rigloop_protocol.common.arrays import Flags, Matrix, Vector
from rigloop_protocol.task.schema import Signal

_ANGLE_UNITS = ("rad", "mrad", "deg", "°", "rev")
GLITCH = 4.0  # times a large change over one tick


class Sensor(NamedTuple):
    """`lowest` and `highest` are stops that the signal was seen to hit."""

    is_angle: bool
    wraps: bool
    quantum: float
    lowest: float | None
    highest: float | None
    halted_by: int | None = None
    partner: int | None = None


def sensor_of(signal: Signal, values: Vector, starts: Flags) -> Sensor:
    """Return what a signal's readings, in SI units, show of it."""
    is_angle = signal.wrap or signal.unit in _ANGLE_UNITS
    goes_round = np.abs(values).max() < math.pi + 1e-3 and np.ptp(values) > 0.9 * math.tau
    jumps = (np.abs(np.diff(values))[~starts[1:]] > 0.8 * math.tau).any()
    wraps = bool(signal.wrap or (goes_round and (is_angle or jumps)))
    quantum = _quantum(values)
    inner = values[(values > values.min()) & (values < values.max())]
    if wraps or len(np.unique(inner)) < 0.8 * len(inner):  # Then any value may come twice.
        return Sensor(is_angle or wraps, wraps, quantum, None, None)
    lowest, highest = (_stop(values, starts, end) for end in (values.min(), values.max()))
    return Sensor(is_angle, False, quantum, lowest, highest)


def related(sensors: list[Sensor], values: Matrix) -> list[Sensor]:
    """Return the sensors with what ties one to another: a circle, or a stop."""
    sensors, squares = list(sensors), values[:, :: len(values.T) // 500 + 1] ** 2
    for one, other in combinations(range(len(sensors)), 2):
        off_circle = np.quantile(np.abs(squares[one] + squares[other] - 1), 0.9)
        if off_circle < min(0.05, 0.2 * squares[one].std(), 0.2 * squares[other].std()):
            sensors[one] = Sensor(False, False, 0.0, None, None, partner=other)
            sensors[other] = Sensor(False, False, 0.0, None, None, partner=one)
    for one, other in permutations(range(len(sensors)), 2):
        for stopped in (values[one] == sensors[one].lowest, values[one] == sensors[one].highest):
            if stopped.any() and not values[other, stopped].any():
                sensors[other] = sensors[other]._replace(halted_by=one)
    return sensors


def glitches(changes: Matrix, starts: Flags) -> Flags:
    """Return the ticks on which a signal leaps away, and straight back."""
    ends = np.roll(starts, -1)
    found = np.zeros(len(starts), np.bool_)
    for into in changes:
        if not (moving := np.abs(into[into != 0])).size:
            continue
        out = np.roll(into, -1)
        leaps_in, leaps_out = np.abs([into, out]) > GLITCH * np.quantile(moving, 0.8)
        found |= leaps_in & leaps_out & (into * out < 0)
        found |= starts & leaps_out & ~np.roll(leaps_out, -1)
        found |= ends & leaps_in & ~np.roll(leaps_in, 1)
    return found


def _quantum(values: Vector) -> float:
    """Return the step of an encoder, or 0 if the readings are on no grid."""
    gaps = np.diff(np.unique(values))
    if not 1 < len(gaps) < 0.8 * len(values):
        return 0.0
    step = np.quantile(gaps, 0.1, method="lower")
    counts = gaps[gaps < 10 * step] / step
    on_grid = np.mean(np.abs(counts - np.round(counts)) < 0.05) > 0.95
    return float(step) if on_grid and len(counts) > len(gaps) / 2 else 0.0


def _stop(values: Vector, starts: Flags, extreme: float) -> float | None:
    """Return an extreme that the signal ran into and stayed at, or reached by several ways."""
    there = (values[1:] == extreme) & ~starts[1:]
    ways = np.setdiff1d(values[:-1][there], [extreme])
    return float(extreme) if len(ways) > 1 or (len(ways) and there.sum() > 2) else None
