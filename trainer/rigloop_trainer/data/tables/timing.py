"""What a time column says: how long a row lasts, and where rows are missing."""

import re
from typing import NamedTuple

import numpy as np

from rigloop_protocol.common.arrays import Flags, Vector
from rigloop_protocol.common.errors import InputError
from rigloop_protocol.task.units import TIME_UNITS
from rigloop_trainer.data.tables.table import Kind, Table

TOLERANCE = 0.05  # How far a period may be from a whole number of rows.
_SAMPLE = 20_000  # rows
CLOCK_UNITS = ("s", "ms", "us", "ns")  # What a clock with no unit may count.
_GAP = 1.5  # In rows. Less than this is jitter.
_BURST = 0.25  # Rows this close, as a share of the usual wait, left a buffer together.
_LONGEST_WAIT = 0.25  # Seconds in a buffer. A longer pause is a person's.
_PACED, _OTHER_RATE = 256, 0.2  # So many rows, so far off the step on average, have another rate.


class Cadence(NamedTuple):
    """How rows follow one another, in the unit of their times.

    Attributes:
        step: the mean time from one row to the next, gaps left out; NaN if they do not advance.
        wait: from one burst to the next, where a PC stamped rows as they left a buffer; else 0.
    """

    step: float
    wait: float = 0.0

    def follows(self, steps: Vector) -> Flags:
        """Return the steps that are neither gaps nor restarts."""
        if self.wait:  # A burst may come a whole turn late.
            return (steps > -_BURST * self.wait) & (steps <= (1 + _GAP) * self.wait)
        return (steps > 0) & (steps <= _GAP * self.step)


def cadence_of(times: Vector, bursts: bool = True) -> Cadence:
    steps = np.diff(times[:_SAMPLE])
    steps = steps[np.isfinite(steps)]
    forward = np.sort(steps[steps > 0])
    if not len(forward) or np.median(steps) < -_BURST * np.median(forward):
        return Cadence(np.nan)
    middle = forward[(len(forward) - 1) // 2]
    # The step in which most of the time passes: a row's own, or the wait between bursts.
    waits = forward[forward < max(1.75 * middle, _LONGEST_WAIT)]
    wait = float(waits[np.searchsorted(waits.cumsum(), waits.sum() / 2)])
    if bursts and np.count_nonzero(np.abs(steps) < _BURST * wait) > 2 + len(steps) / 20:
        follows = Cadence(0.0, wait).follows(steps)
        unbroken = steps[follows]
        # From the head of a burst to that of the next, since one beside an end or a gap is partial.
        edges = np.flatnonzero(~follows | (steps > wait / 2))
        whole = np.repeat(follows[edges[:-1]] & follows[edges[1:]], np.diff(edges))
        step = float(
            (steps[edges[0] + 1 : edges[-1] + 1][whole] if whole.any() else unbroken).mean()
        )
        # A steady source makes up for each delay. Rows that are in truth uneven wander off.
        lags, span = np.cumsum(unbroken - step), min(len(unbroken) // 2, _PACED)
        if step > 0 and np.median(np.abs(lags[span:] - lags[:-span])) < wait:
            return Cadence(step, wait)
    return Cadence(float(forward[forward < 1.75 * middle].mean()))


class Timing(NamedTuple):
    """`stride` rows make a tick."""

    cadence: Cadence
    stride: int = 1
    column: str = ""

    def breaks(self, times: Vector) -> Flags:
        """Return, for each row but the first, whether it comes after a gap or a restart."""
        steps, (step, wait) = np.diff(times), self.cadence
        breaks = ~self.cadence.follows(steps)
        steps[breaks if wait else breaks | (steps < _BURST * step)] = step
        # Jitter averages out over a few hundred rows, or a few bursts. A change of rate does not.
        size = max(_PACED, int(16 * wait / step))
        paces = steps[: len(steps) // size * size].reshape(-1, size).mean(axis=1) / step
        if (odd := np.flatnonzero(np.abs(paces - 1) > _OTHER_RATE)).size:
            raise InputError(
                f"{self.column} changes its rate: near {times[odd[0] * size + 1]:.12g}, rows are "
                f"{paces[odd[0]]:.2g} times as far apart as usual. Save each rate as a file of its "
                "own, or remove episode.time_column if the rows were in truth evenly spaced."
            )
        return breaks


def timing_of(table: Table, index: int, times: Vector, period: float, unit: str | None) -> Timing:
    """Return how a table's rows make up ticks, or refuse a period that they cannot."""
    if not np.isfinite(np.diff(times[:_SAMPLE])).any():
        return Timing(Cadence(np.inf))
    cadence, steady = cadence_of(times), cadence_of(times, bursts=False)
    column = f"column {table.title(index)} of {table.name}"
    if not cadence.step > 0:
        raise InputError(
            f"{column} does not advance from most rows to the next. Sort the rows by time, name a "
            "finer clock in episode.time_column, or remove that key if the rows are evenly spaced."
        )
    size = seconds_per_unit(table, index, unit, times, period) or 1.0
    # Rows that are now and then written twice look like bursts. The period tells them apart.
    even = np.mean(steady.follows(np.diff(times))) > 0.5 and fits(steady.step * size, period)
    cadence = steady if even and not fits(cadence.step * size, period) else cadence
    seconds = cadence.step * size
    timing = Timing(cadence, max(1, round(period / seconds)), column)
    if not fits(timing.stride * seconds, period):
        timing.breaks(times)  # The step may be the mean of two rates, and then that is the fault.
        raise wrong_period(period, f"{column} has a row", seconds)
    return timing


def fits(seconds: float, period: float) -> bool:
    return abs(seconds / period - 1) <= TOLERANCE


def wrong_period(period: float, what: str, seconds: float) -> InputError:
    return InputError(
        f"the task's period is {period:g} s, but {what} every {seconds:.4g} s. Set period to that "
        "or a whole multiple of it. If the time is not in seconds, set table.time_unit, as in "
        '"ms".'
    )


def stated_unit(table: Table, index: int, unit: str | None, times: Vector) -> str | None:
    """Return a time column's unit, if the task or the table says."""
    if table.kinds[index] is Kind.DATE or index == table.clock:
        return "s"
    heading = table.headings[index]
    *rest, last_word = re.split(r"[\W_]+", heading.name.lower())
    suffix = last_word if rest or len(last_word) > 1 else ""
    named = heading.unit.lower() or suffix
    # A count of milliseconds has no fractions. Teleplot heads its seconds since 1970 so.
    if named == "ms" and unit_of_dates(times) == "s" and (times % 1 > 0).any():
        named = "s"
    return unit or (named if named in TIME_UNITS else None)


def unit_of_dates(times: Vector) -> str | None:
    """Return the unit in which these are times since 1970, if there is one."""
    last = np.fmax.reduce(times, initial=0)
    return next((unit for unit in CLOCK_UNITS if 1e9 < last * TIME_UNITS[unit] < 5e9), None)


def seconds_per_unit(
    table: Table, index: int, unit: str | None, times: Vector, period: float
) -> float | None:
    """Return the stated unit; else one in which a row lasts a period, or the times are dates."""
    step = cadence_of(times).step
    fitting = next((u for u in CLOCK_UNITS if fits(step * TIME_UNITS[u], period)), None)
    found = stated_unit(table, index, unit, times) or fitting or unit_of_dates(times)
    return TIME_UNITS.get(found or "")
