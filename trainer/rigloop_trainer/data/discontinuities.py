"""Steps of a signal that neither its usual motion nor the commands explain."""

import math
from typing import TypeVar

import numpy as np

from rigloop_protocol.common.arrays import Flags, Indices, Matrix, Vector
from rigloop_protocol.task.schema import Signal
from rigloop_protocol.task.units import conversion

LARGE = 2.5  # times the upper quartile of steps
SUDDEN = 8.0  # times the median second difference, which is 5.4 σ of it for Gaussian noise
NEARBY = 12  # rows on each side
LAGS = 10  # of the commands, that may explain a step
_SAMPLE = 2048

Items = TypeVar("Items", Vector, Indices)


def steps_of(signal: Signal, values: Vector, starts: Flags) -> Vector:
    """Return the change into each row, the short way round for an angle; NaN if unknown."""
    steps = np.empty_like(values)
    np.subtract(values[1:], values[:-1], out=steps[1:])
    steps[0] = np.nan
    steps[starts | np.isinf(steps)] = np.nan
    turn = math.tau / abs(conversion(signal)[0])
    if signal.wrap:
        return steps - turn * np.round(steps / turn)
    sizes = np.abs(steps)
    for full in (turn, 360.0):  # An angle that the task does not declare shows by its range.
        wraps = np.flatnonzero((sizes > 0.8 * full) & (sizes < 1.001 * full))
        if len(wraps) and np.ptp(np.nanquantile(thin_out(values), [0.02, 0.98])) < 1.001 * full:
            steps[wraps] -= full * np.sign(steps[wraps])
    return steps


def discontinuities(steps: Vector, commands: Matrix) -> Indices:
    """Return the rows whose step is large, unlike the step on either side, and not commanded.

    Sizes are robust quantiles, of the whole signal and of the rows nearby. Zeros are left out of
    them, so an encoder that rests, or a signal that moves by rare steps, sets its own scale.
    """
    sizes, sample = np.abs(steps), thin_out(np.arange(1, len(steps)))
    if np.count_nonzero(sizes[sample] > 0) < _SAMPLE / 10:
        sample = thin_out(np.flatnonzero(sizes > 0))
    # The two largest may be one bad cell's. With no others, a step of 1 is usual, as for a flag.
    moves = np.sort(sizes[sample][sizes[sample] > 0])
    usual = moves[min(len(moves) * 3 // 4, len(moves) - 3)] if len(moves) > 2 else 1.0
    found = np.flatnonzero(sizes > LARGE * usual)
    if not len(found):
        return found
    rounding = 1e-6 * usual
    others = sample[sizes[sample] <= LARGE * usual]
    usual_bend = _median(np.append(np.abs(steps[others] - steps[others - 1]), 0), rounding)
    padded = np.pad(steps, NEARBY, constant_values=np.nan)
    bends = np.fmin(*(np.abs(steps[found] - padded[found + NEARBY + side]) for side in (-1, 1)))
    sudden = ~(bends < np.fmax(SUDDEN * usual_bend, sizes[found] / 2))
    found, bends = found[sudden], bends[sudden]
    if not len(found):
        return found
    sides = padded[found[:, None] + np.delete(np.arange(2 * NEARBY + 1), NEARBY).reshape(2, 1, -1)]
    nearby, nearby_bend = (np.fmax(*_median(np.abs(s), -1)) for s in (sides, np.diff(sides)))
    found = found[~(sizes[found] < LARGE * nearby) & ~(bends < SUDDEN * nearby_bend)]
    return np.delete(found, _commanded(steps, commands, found)) if len(found) else found


def is_rate(index: int, signals: Matrix, starts: Flags) -> bool:
    """Return whether a signal is the rate of another, by rank correlation. It may leap, on impact.

    A position is also much like the rate of its speed, so the closer of the two ways counts.
    """
    rows = thin_out(np.flatnonzero(~starts[1:]))
    before, after = signals[:, rows], signals[:, rows + 1]

    def drives(rate: int, position: int) -> float:
        mean, steps = before[rate] + after[rate], after[position] - before[position]
        both = np.isfinite(mean + steps) & (steps != 0)
        ranks = _ranks(steps[both]), _ranks(mean[both])
        return float(np.nan_to_num(abs(np.corrcoef(*ranks)[0, 1]))) if both.sum() > 5 else 0.0

    return any(
        drives(index, other) > max(0.7, drives(other, index)) for other in range(len(signals))
    )


def is_fine(steps: Vector) -> bool:
    """Return whether a signal's steps are of many sizes. A coarse sensor's are of one count."""
    sizes = np.abs(steps[np.abs(steps) > 0])
    return len(sizes) > 3 and bool(np.median(sizes) > 2.5 * sizes.min())


def thin_out(items: Items) -> Items:
    """Return enough items for a quantile, at an odd stride."""
    return items[:: len(items) // _SAMPLE | 1]


def _commanded(steps: Vector, commands: Matrix, rows: Indices) -> Flags:
    """Return which steps a finite impulse response to the commands predicts more than half of."""
    lags = min(LAGS, len(steps) // (15 * len(commands)))
    known = np.flatnonzero(np.isfinite(steps))
    fitted = np.append(rows, np.setdiff1d(thin_out(known), rows))
    past = commands[:, np.maximum(fitted - np.arange(lags + 1)[:, None], 0)]
    design = np.vstack([np.ones(len(fitted)), *np.nan_to_num(past, posinf=0, neginf=0)]).T
    target = steps[fitted] / np.abs(steps[rows]).max()
    residuals = target - design @ np.linalg.lstsq(design, target, rcond=1e-9)[0]
    explained: Flags = (np.abs(residuals) < np.abs(target) / 2)[: len(rows)]
    return explained


def _median(sizes: Matrix, above: float) -> Vector:
    """Return the median along the last axis of the sizes above a floor; NaN if there are none."""
    ordered = np.sort(np.where(sizes > above, sizes, np.nan))
    place = np.count_nonzero(sizes > above, axis=-1, keepdims=True) // 2
    return np.take_along_axis(ordered, place, -1)[..., 0]


def _ranks(values: Vector) -> Indices:
    return np.searchsorted(np.sort(values), values)
