"""One signal, sampled at moments of its own. Times are in seconds."""

import numpy as np

from rigloop_protocol.common.arrays import Indices, Vector
from rigloop_trainer.data.tables.timing import Cadence, cadence_of

_SAME_TIME = 1e-6  # Seconds since 1970 are rounded to a quarter of this.
_SETTLED = 100  # samples, from which a cadence is known


class Samples:
    """The samples that are still needed, in order of time. An index of −1 stands for none.

    Args:
        buffered: if it comes in bursts, it was taken evenly. Not so a command, as a rule.

    Attributes:
        regular: it comes at a steady rate, and not only when it changes.
    """

    def __init__(self, buffered: bool = False) -> None:
        self._buffered = buffered
        self.times: Vector = np.empty(0)
        self.values: Vector = np.empty(0)
        self.cadence, self.regular, self._judged_on = Cadence(np.nan), False, 0

    @classmethod
    def among(cls, times: Vector, values: Vector) -> "Samples":
        samples = cls()
        samples.add(times, values)
        return samples

    def add(self, times: Vector, values: Vector) -> None:
        """Take the rows that have both a time and a value."""
        given = np.isfinite(times) & ~np.isnan(values)
        times, values = np.append(self.times, times[given]), np.append(self.values, values[given])
        order = np.argsort(times, kind="stable")
        times, values = times[order], values[order]
        # A driver that repeats a sample and its stamp has measured nothing new.
        new = (np.diff(times, prepend=-np.inf) > 0) | (np.diff(values, prepend=np.nan) != 0)
        self.times, self.values = times[new], values[new]
        if self._judged_on < min(_SETTLED, len(self.times)) and len(self.times) > 1:
            self.cadence, self._judged_on = cadence_of(self.times), len(self.times)
            self.regular = bool(np.mean(self.cadence.follows(np.diff(self.times))) > 0.8)
        if self._buffered and self.cadence.wait:
            self.times = _unbuffered(self.times, self.cadence)

    def forget(self, before: float) -> None:
        """Keep what is needed from this time on, which includes the last sample before it."""
        first = max(0, int(np.searchsorted(self.times, before)) - bool(before < np.inf))
        self.times, self.values = self.times[first:], self.values[first:]

    def changes(self) -> Vector:
        changes: Vector = self.times[1:][np.diff(self.values) != 0]
        return changes

    def times_at(self, indices: Indices) -> Vector:
        return np.append(self.times, np.nan)[indices]

    def values_at(self, indices: Indices) -> Vector:
        return np.append(self.values, np.nan)[indices]

    def latest(self, moments: Vector, age: float = np.inf) -> Indices:
        """Return the last sample at or before each moment, unless it is older than `age`."""
        indices = np.searchsorted(self.times, moments + _SAME_TIME, "right") - 1
        return np.where(moments - self.times_at(indices) <= age, indices, -1)

    def nearest(self, moments: Vector, within: float = np.inf) -> Indices:
        indices = np.searchsorted((self.times[1:] + self.times[:-1]) / 2, moments)
        return np.where(np.abs(moments - self.times_at(indices)) <= within, indices, -1)

    def in_force(self, begins: Vector, ends: Vector, lasts: float) -> Vector:
        """Return the value that is held for most of each interval, or if none is, the time mean.

        Args:
            begins, ends: shape (intervals,), in order, and not overlapping.
            lasts: how long a sample is held at most. After that the value is unknown.
        """
        edges = np.unique(np.concatenate([begins, ends, self.times]))
        spans, middles = np.diff(edges), (edges[1:] + edges[:-1]) / 2
        owners = np.searchsorted(begins, middles, "right") - 1
        inside = (owners >= 0) & (middles < ends[owners])
        spans, owners = spans[inside], owners[inside]
        values = self.values_at(self.latest(middles[inside] - _SAME_TIME, lasts))
        lengths = np.bincount(owners, spans, len(begins))
        with np.errstate(invalid="ignore"):
            result: Vector = np.bincount(owners, spans * values, len(begins)) / lengths
        # Total the time of each value in each interval.
        order = np.lexsort((values, owners))
        spans, owners, values = spans[order], owners[order], values[order]
        other = (np.diff(owners, prepend=-1) != 0) | (values != np.roll(values, 1))
        firsts = np.flatnonzero(other)
        held = np.bincount(np.cumsum(other) - 1, spans)
        most = firsts[held > lengths[owners[firsts]] / 2 + _SAME_TIME]
        result[owners[most]] = values[most]
        return result


def phase_of(times: Vector, period: float) -> tuple[float, float]:
    """Return the circular mean of times within a period, from −period/2, and its length, 0 to 1."""
    mean = np.exp(2j * np.pi * times / period).sum() / max(1, len(times))
    return float(np.angle(mean)) * period / (2 * np.pi), float(abs(mean))


def _unbuffered(times: Vector, cadence: Cadence) -> Vector:
    """Return when samples that came in bursts were taken: tᵢ = min over j ≥ i of tⱼ − (j − i)·step.

    A sample is never early, so the promptest of the next few bursts shows the true time.
    """
    from scipy.ndimage import minimum_filter1d

    reach = 2 * int(np.ceil(cadence.wait / cadence.step))
    steady = np.arange(len(times)) * cadence.step
    lags = minimum_filter1d(times - steady, 2 * reach + 1, mode="nearest", origin=-reach)
    taken: Vector = steady + lags
    return taken
