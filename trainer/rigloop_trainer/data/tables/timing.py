"""What a time column says: how long a row lasts, and where rows are missing."""

import re
from typing import NamedTuple

import numpy as np

from rigloop_protocol.common.arrays import Flags, Vector
from rigloop_protocol.common.errors import InputError
from rigloop_protocol.task.units import TIME_UNITS
from rigloop_trainer.data.tables.table import Kind, Table

TOLERANCE = 0.05  # How far a period may be from a whole number of rows.
_GAP = 1.5  # In rows. Less than this is jitter.
_BURST = 0.1  # Rows this close waited in a buffer, and were stamped as they came out.
_PACED, _OTHER_RATE = 256, 0.2  # So many rows, so far off the step on average, have another rate.


class Timing(NamedTuple):
    """`step` is from one row to the next in the column's own unit; `stride` rows make a tick."""

    step: float
    stride: int
    column: str = ""

    def breaks(self, times: Vector) -> Flags:
        """Return, for each row but the first, whether it comes after a gap or a restart."""
        steps = np.diff(times)
        breaks: Flags = ~((steps > 0) & (steps <= _GAP * self.step))
        steps[breaks | (steps < _BURST * self.step)] = self.step
        # Jitter averages out over a few hundred rows. A change of rate does not.
        paces = steps[: len(steps) // _PACED * _PACED].reshape(-1, _PACED).mean(axis=1) / self.step
        if (odd := np.flatnonzero(np.abs(paces - 1) > _OTHER_RATE)).size:
            raise InputError(
                f"{self.column} changes its rate: near {times[odd[0] * _PACED + 1]:.12g}, rows are "
                f"{paces[odd[0]]:.2g} times as far apart as usual. Save each rate as a file of its "
                "own, or remove episode.time_column if the rows were in truth evenly spaced."
            )
        return breaks


def timing_of(table: Table, index: int, times: Vector, period: float, unit: str | None) -> Timing:
    """Return how a table's rows make up ticks, or refuse a period that they cannot."""
    step = usual_step(table, index, times)
    if np.isnan(step):
        return Timing(np.inf, 1)
    size = stated_unit(table, index, unit)
    if size is None:  # Only a step of exactly one period is proof of a smaller unit.
        fitting = [s for s in (1e-3, 1e-6, 1e-9) if abs(step * s / period - 1) <= TOLERANCE]
        size = fitting[0] if fitting else 1.0
    seconds, column = step * size, f"column {table.title(index)} of {table.name}"
    stride = max(1, round(period / seconds))
    timing = Timing(step, stride, column)
    if abs(stride * seconds / period - 1) > TOLERANCE:
        timing.breaks(times)  # The step may be the mean of two rates, and then that is the fault.
        raise InputError(
            f"the task's period is {period:g} s, but {column} has a row every {seconds:.4g} s. Set "
            "period to that or a whole multiple of it. If the column is not in seconds, set "
            'table.time_unit, as in "ms". If its clock is too coarse to time a row, remove '
            "episode.time_column."
        )
    return timing


def usual_step(table: Table, index: int, times: Vector) -> float:
    """Return the mean time from one row to the next, gaps left out; NaN if there is one row."""
    steps = np.diff(times[:20_000])
    steps = steps[np.isfinite(steps)]
    if not len(steps):
        return np.nan
    forward = steps[steps > 0]
    if 2 * len(forward) < np.count_nonzero(steps >= 0) or not len(forward):
        raise InputError(
            f"column {table.title(index)} of {table.name} does not advance from most rows to the "
            "next. Sort the rows by time, name a finer clock in episode.time_column, or remove "
            "that key if the rows are evenly spaced."
        )
    middle = np.quantile(forward, 0.5, method="lower")
    return float(forward[forward < 1.75 * middle].mean())


def stated_unit(table: Table, index: int, unit: str | None = None) -> float | None:
    """Return the seconds in one unit of a time column, if the task or the table says."""
    if table.kinds[index] is Kind.DATE:
        return 1.0
    heading = table.headings[index]
    *rest, last_word = re.split(r"[\W_]+", heading.name.lower())
    suffix = last_word if rest or len(last_word) > 1 else ""
    return TIME_UNITS.get(unit or heading.unit.lower() or suffix)
