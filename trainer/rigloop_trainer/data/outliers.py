"""Which cells of a recording are no true readings or commands."""

from collections.abc import Sequence

import numpy as np

from rigloop_protocol.common.arrays import Flags, Indices, Matrix, Vector
from rigloop_trainer.data.discontinuities import is_fine, thin_out

BURST = 5  # Wild cells may come this many in a row, or any number if they are one error code.
FAR = 3  # times a signal's usual range
FROZEN = 20  # rows
SETTLED = 50  # live readings, before their range is taken as usual


def wild_commands(commands: Vector, low: float, high: float) -> Indices:
    """Return the commands that lie a whole span beyond both the task's and the log's usual ones."""
    beyond = (commands < 2 * low - high) | (commands > 2 * high - low)
    if beyond.any():
        least, most = usual_range(commands, 0.03)
        low, high = min(low, least), max(high, most)
        beyond = (commands < 2 * low - high) | (commands > 2 * high - low)
    return np.flatnonzero(beyond)


def bad_cells(
    values: Vector, steps: Vector, leaps: Indices, smooth: bool, continuous: bool
) -> Indices:
    """Return the rows of segments that the signal leaps into and out of, or else of stray ones.

    Args:
        smooth: the signal has no impacts, so a stray row need not be far out of its range.
        continuous: without it, only what is far out of range is bad.
    """
    edges = np.union1d(np.flatnonzero(np.append(np.isnan(steps), True)), leaps)
    firsts, ends, lengths = edges[:-1], edges[1:], np.diff(edges)
    into, out = (np.where(np.isin(e, leaps), steps.take(e, mode="clip"), 0) for e in (firsts, ends))
    constant = np.minimum.reduceat(values, firsts) == np.maximum.reduceat(values, firsts)
    # To stand still is no sign of an error code in a signal that mostly does, like a set point.
    code = constant & ((lengths <= BURST) | (np.mean(steps == 0) < 0.5))
    low, high = usual_range(values, 0.1)
    far = np.abs(values[firsts] - (low + high) / 2) > FAR * (high - low)
    returns = np.abs(into + out) < np.minimum(np.abs(into), np.abs(out)) / 2
    bad = returns & (code | far & (lengths <= BURST)) | (into != 0) & (out != 0) & (lengths == 1)
    if not (bad := bad & (far | continuous)).any():  # A bad cell's neighbour would look stray.
        bad = ((into != 0) | (out != 0)) & (far & code | smooth & (lengths == 1))
    return np.flatnonzero(np.repeat(bad, lengths))


def wild_transitions(states: Matrix, next_states: Matrix, terminated: Flags) -> Flags:
    """Return which transitions, given in any order, have a bad cell.

    A signal steps to it or from it by several times its whole range, or rests at the same code.
    """
    wild = np.zeros(len(states), np.bool_)
    for now, then in zip(states.T, next_states.T, strict=True):
        low, high = usual_range(thin_out(now), 0.01)
        steps = np.abs(then - now)
        if low < high and (leaps := (steps > FAR * (high - low)) & (steps < np.inf)).any():
            if np.count_nonzero(leaps & terminated) > max(1, np.count_nonzero(terminated) / 2):
                leaps &= ~terminated  # What follows an ending may be a mere placeholder.
            wild |= leaps | np.isin(now, now[leaps & (np.abs(now - low) > FAR * (high - low))])
    return wild


class RangeGate:
    """Outlier rejection for live readings, which cannot wait to see if a signal comes back.

    A reading far outside the range so far is NaN, unless more than a burst of them come in a row.
    """

    def __init__(self, signals: int) -> None:
        self._lows, self._highs = [np.inf] * signals, [-np.inf] * signals
        self._seen = self._rejected = 0

    def __call__(self, row: Sequence[float]) -> Sequence[float]:
        """Judge the row's first `signals` numbers."""
        ranges = list(zip(row, self._lows, self._highs, strict=False))
        far = any(max(low - x, x - high) > FAR * (high - low) > 0 for x, low, high in ranges)
        if far and self._seen >= SETTLED and self._rejected < BURST:
            self._rejected += 1
            return [np.nan] * len(row)
        self._lows = [min(low, x) for x, low, _ in ranges]
        self._highs = [max(high, x) for x, _, high in ranges]
        self._seen, self._rejected = self._seen + 1, 0
        return row


def frozen_rows(readings: Matrix, commands: Matrix, starts: Flags) -> Indices:
    """Return the rows in which moving readings have all stopped, whichever way they are driven.

    A log that is mostly so is left as it is, for the data check to refuse.
    """
    still = np.append(False, (readings[:, 1:] == readings[:, :-1]).all(axis=0)) & ~starts
    frozen = np.zeros_like(still)
    if FROZEN <= np.count_nonzero(still) <= len(still) / 2:
        firsts, ends = np.flatnonzero(np.diff(still, append=False)).reshape(-1, 2).T
        long = (ends - firsts >= FROZEN) & ~starts[firsts]
        if long.any() and any(is_fine(thin_out(np.diff(signal))) for signal in readings):
            lows, highs = np.transpose([usual_range(part, 0.1) for part in commands])
            for first, end in zip(firsts[long], ends[long], strict=True):
                early = commands[:, first : (first + end) // 2]  # Later ones may be on their way.
                tried = (early.min(axis=1) <= lows) & (early.max(axis=1) >= highs) & (lows < highs)
                frozen[first + 1 : end + 1] = tried.all()
    return np.flatnonzero(frozen)


def usual_range(values: Vector, tail: float) -> tuple[float, float]:
    """Return the quantiles that cut off a share of the values at each end, and one at least."""
    some = np.sort(thin_out(values[np.isfinite(values)]))
    cut = int(np.ceil(tail * (len(some) - 1)))
    return (some[cut], some[-1 - cut]) if len(some) else (0.0, 0.0)
