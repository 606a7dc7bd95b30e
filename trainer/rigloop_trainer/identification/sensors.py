"""What can be told of a sensor from its readings alone."""

import math
from itertools import combinations, permutations

import numpy as np
from msgspec.structs import replace

from rigloop_protocol.common.arrays import Flags, Matrix, Vector
from rigloop_protocol.task.schema import Signal, Task
from rigloop_simulator.identified.terms import Sensor

_ANGLE_UNITS = ("rad", "mrad", "deg", "°", "rev")
GLANCE = 20_000  # readings
PILED = 8  # times as many readings at a stop as on the encoder steps next to it


def is_angle(signal: Signal) -> bool:
    return signal.wrap or signal.unit in _ANGLE_UNITS


def sensors_of(task: Task, values: Matrix, starts: Flags) -> list[Sensor]:
    """Return what the readings, in SI units, show of each sensor, and what ties one to another."""
    signals = zip(task.measured.items(), values, strict=True)
    sensors = [_sensor(name, signal, row, starts) for (name, signal), row in signals]
    squares = values[:, :: len(values.T) // 500 + 1].clip(-2, 2) ** 2
    for one, other in combinations(range(len(sensors)), 2):
        off_circle = np.quantile(np.abs(squares[one] + squares[other] - 1), 0.9)
        if off_circle < min(0.05, 0.2 * squares[one].std(), 0.2 * squares[other].std()):
            sensors[one] = Sensor(sensors[one].name, partner=other)
            sensors[other] = Sensor(sensors[other].name, partner=one)
    for one, other in permutations(range(len(sensors)), 2):
        for stop in {sensors[one].lowest, sensors[one].highest} - {None}:
            if values[other].any() and not values[other, values[one] == stop].any():
                sensors[other] = replace(sensors[other], halted_by=one)
    return sensors


def _sensor(name: str, signal: Signal, values: Vector, starts: Flags) -> Sensor:
    goes_round = np.abs(values).max() < math.pi + 1e-3 and np.ptp(values) > 0.9 * math.tau
    jumps = (np.abs(np.diff(values))[~starts[1:]] > 0.8 * math.tau).any()
    quantum = _quantum(values[:GLANCE])
    if signal.wrap or (goes_round and (is_angle(signal) or jumps)):
        return Sensor(name, quantum, wraps=True)
    return Sensor(name, quantum, False, _stop(values, starts, -1), _stop(values, starts, 1))


def _quantum(values: Vector) -> float:
    """Return the step of an encoder, or 0 if the readings are on no grid."""
    gaps = np.diff(np.unique(values))
    if len(gaps) < 2:
        return 0.0
    step = np.quantile(gaps, 0.1, method="lower")
    counts = gaps[gaps < 10 * step] / step
    on_grid = np.mean(np.abs(counts - np.round(counts)) < 0.05) > 0.95
    repeats = len(counts) > len(gaps) / 2 and len(gaps) < 0.8 * len(values)
    return float(step) if on_grid and (repeats or len(counts) > 30) else 0.0


def _stop(values: Vector, starts: Flags, sign: int) -> float | None:
    """Return an extreme that the signal ran into and stayed at, or reached by several ways."""
    inward = (values * sign).max() - values * sign
    there = (inward[1:] == 0) & ~starts[1:]
    ways = np.setdiff1d(inward[:-1][there], [0])
    inner = inward[(inward > 0) & (inward < inward.max())]
    levels, counts = np.unique(inner[:GLANCE], return_counts=True)
    if not len(ways) or not len(levels):
        return None
    if len(levels) > 0.8 * counts.sum():
        by_chance = 2 * counts.max() * (counts.sum() > 1.02 * len(levels))
        found = (len(ways) > 1 or there.sum() > 2) and there.sum() > by_chance
    else:  # Any value may come twice, and a signal that settles piles up too, but arrives slowly.
        abrupt = np.sum(ways > 3.5 * np.quantile(np.diff(levels, prepend=0), 0.1)) > 1
        found = abrupt and np.mean(there) > PILED * counts[:5].mean() / len(inner[:GLANCE])
    return float(values[inward.argmin()]) if found else None
