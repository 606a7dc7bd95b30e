"""End stops that give a little, so that readings do not pile up on one value.

No term describes their force, and a polynomial that tried would spoil the fit of the free motion.
"""

import dataclasses

import numpy as np
from msgspec.structs import replace

from rigloop_protocol.common.arrays import Flags, Vector
from rigloop_simulator.identified.terms import Source
from rigloop_trainer.identification.library import measured_rate
from rigloop_trainer.identification.series import MIN_ROWS, Series

DEPTH = 0.03  # of a position's range, at each end
STOPPED = 0.2  # of a speed or an acceleration, what a stop leaves of it
GROSS = 5.0  # usual errors
PRESSED = 0.1  # of the ticks there. A controller may hold a position at an end too.
MAX_ROWS = 5000


def with_hard_stops(series: Series) -> Series:
    """Return the series with a hard stop wherever a position was stopped and held at an end of its
    range, and without the ticks that it spent there."""
    sensors, kept = list(series.sensors), np.ones(len(series), np.bool_)
    for place in series.moving:
        values, depth = series.values[place], DEPTH * np.ptp(series.values[place])
        ends = {"lowest": values < values.min() + depth, "highest": values > values.max() - depth}
        away = ~(ends["lowest"] | ends["highest"])
        for sign, (end, there) in zip((-1, 1), ends.items(), strict=True):
            known = sensors[place].wraps or getattr(sensors[place], end) is not None
            if known or not _is_stopped(there, sign * series.changes[place]):
                continue
            rate = measured_rate(series, place)
            if rate and _is_held(series, rate[0], sign * np.sign(rate[1]), there, away):
                sensors[place] = replace(sensors[place], **{end: float(np.median(values[there]))})
                sensors[rate[0]] = replace(sensors[rate[0]], halted_by=place)
                kept &= ~there
    if kept.all() or kept.sum() < 3 * MIN_ROWS:
        return series
    return dataclasses.replace(series, sensors=sensors).only(kept)


def _is_stopped(there: Flags, speed: Vector) -> bool:
    """Return whether it ever got there, and was all but still a few ticks later."""
    ticks = np.flatnonzero(~there[:-1] & there[1:]) + 1
    later = ticks[:, None] + np.arange(2, 12)
    speeds = np.where(
        there.take(later, mode="clip"), np.abs(speed.take(later, mode="clip")), np.inf
    )
    return bool((STOPPED * speed[ticks] > np.maximum(speeds[:, 1:], speeds[:, :-1]).T).any())


def _is_held(series: Series, rate: int, outward: float, there: Flags, away: Flags) -> bool:
    """Return whether it stayed there, when a linear fit of its free motion says it could not."""
    now = [Source("command", part) for part in range(len(series.sent))]
    usable = series.usable(1, now)
    free, held = (np.flatnonzero(usable & each & np.roll(each, -1)) for each in (away, there))
    if len(free := free[:: len(free) // MAX_ROWS + 1]) < MIN_ROWS:
        return False
    causes = np.vstack([series.values, series.columns(now), np.ones(len(series))]).T
    gained = outward * np.roll(series.changes[rate], -1)
    expected = causes @ np.linalg.lstsq(causes[free], gained[free])[0]
    usual = np.median(np.abs(expected - gained)[free])
    refused = (expected > GROSS * usual) & (np.abs(gained) < STOPPED * expected)
    return bool(refused[held].sum() > max(1, PRESSED * len(held)))
