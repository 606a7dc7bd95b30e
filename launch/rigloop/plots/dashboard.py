"""One figure for a run: the plant drawn, beside traces of its readings and commands."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure

from rigloop.plots.pictures import COMMAND, FAINT, GOAL, LIMIT, READING, label, paler
from rigloop.plots.scenes import scene_for
from rigloop_protocol.common.arrays import Flags, Matrix, Vector
from rigloop_protocol.task.references import as_declared, signal_of
from rigloop_protocol.task.schema import Task
from rigloop_protocol.task.units import conversion

MAX_TRACED_SIGNALS = 10
MAX_ROWS = 5
DENSE = 3000  # More ticks than this make a solid block, so their mean is drawn over it.
MEANS = 300
STROKES = 4000  # across a trace: several to a pixel


class Dashboard:
    def __init__(self, figure: Figure, task: Task) -> None:
        self._task = task
        signals = list(task.measured.items())[: min(task.reading_size, MAX_TRACED_SIGNALS)]
        traced = [name for name, _ in signals]
        followed = {name: each.tracks or name for name, each in task.reference.items()}
        apart = [name for name in followed.values() if name not in traced]
        count = len(signals) + len(task.action.names) + len(apart)
        columns = math.ceil(count / MAX_ROWS)
        rows = math.ceil(count / columns)
        scene = scene_for(task)
        figure.set_size_inches(7.5 + 3.5 * bool(scene) + 2 * (columns - 1), max(5.2, 1.6 * rows))
        self._title = figure.suptitle(task.name, size=13, x=0.01, ha="left")
        grid = figure.add_gridspec(
            rows,
            columns + bool(scene),
            width_ratios=[0.6 * columns + 0.3] * bool(scene) + [1] * columns,
        )
        self._scene = scene and scene(figure.add_subplot(grid[:, 0]), task)

        self._axes: list[Axes] = []
        for index in range(count):
            axes = figure.add_subplot(grid[index % rows, bool(scene) + index // rows])
            lowest = index % rows == rows - 1 or index == count - 1
            axes.set_xlabel("time (s)" if lowest else "")
            axes.tick_params(labelbottom=lowest)
            self._axes.append(axes)
        self._traces = []
        for axes, (name, signal) in zip(self._axes, signals, strict=False):
            axes.set_ylabel(label(name, signal.unit))
            for limit in signal.limits or ():
                axes.axhline(limit, color=LIMIT, lw=1, ls="--")
            self._traces += axes.plot([], [], color=READING, lw=1.5)
        parts = zip(task.action.names, task.action.units, task.action.ranges, strict=True)
        for axes, (name, unit, limits) in zip(self._axes[len(signals) :], parts, strict=False):
            axes.set_ylabel(label(name, unit))
            for limit in limits:
                axes.axhline(limit, color=FAINT, lw=1, ls="--")
            self._traces += axes.plot([], [], color=COMMAND, lw=1.3, drawstyle="steps-post")
        self._means = [
            axes.plot([], [], color=trace.get_color(), lw=1.5)[0]
            for axes, trace in zip(self._axes, self._traces, strict=False)
        ]
        axes_of = dict(zip([*traced, *task.action.names, *apart], self._axes, strict=True))
        self._derived = {
            name: axes_of[name].plot([], [], color=READING, lw=1.5)[0]
            for name in apart
            if name in task.state
        }
        self._references = [_ReferenceTrace(axes_of[followed[n]], task, n) for n in task.reference]
        self._traced = len(signals)
        figure.align_ylabels(self._axes)

    def show(
        self,
        times: Vector,
        rows: Matrix,
        commands: Matrix,
        references: Matrix,
        starts: Flags,
        status: str,
        last_seconds: float | None = None,
    ) -> None:
        """Draw ticks, laid out as in a recording. Traces scroll if `last_seconds` is given."""
        self._title.set_text(f"{self._task.name}:  {status}")
        if not len(times):
            return
        derived = _derived(self._task, list(self._derived), rows, commands, starts)
        breaks = np.flatnonzero(starts[1:]) + 1
        times = np.insert(times, breaks, times[breaks])
        rows, commands = (np.insert(table, breaks, np.nan, axis=1) for table in (rows, commands))
        begin = times[0] if last_seconds is None else max(0.0, times[-1] - last_seconds)
        end = max(times[-1], begin + (last_seconds or self._task.period))
        shown = slice(int(np.searchsorted(times, begin)), None)
        series = [*rows[: self._traced], *commands]
        if dense := len(times[shown]) > DENSE:
            self._title.set_text(f"{self._title.get_text()}   (pale: every tick; dark: the mean)")
        for reference, values in zip(self._references, references, strict=False):
            reference.show(times[shown], np.insert(values, breaks, np.nan)[shown])
        for trace, values in zip(self._derived.values(), derived, strict=True):
            trace.set_data(
                extremes(times[shown]), extremes(np.insert(values, breaks, np.nan)[shown])
            )
        lines = zip(self._traces, self._means, series, strict=True)
        for trace, mean, values in lines:
            trace.set_data(extremes(times[shown]), extremes(values[shown]))
            if dense:
                trace.set_color(tuple(paler(to_rgb(mean.get_color()), 0.3)))
                mean.set_data(_means(times[shown]), _means(values[shown]))
        for axes in self._axes:
            axes.relim()
            axes.autoscale_view(scalex=False)
            axes.set_xlim(begin, end)
        if self._scene is not None:
            columns = {}
            for (name, signal), values in zip(self._task.measured.items(), rows, strict=True):
                scale, offset = conversion(signal)
                columns[str(signal.column or name)] = values * scale + offset
            given = commands[:, ~np.isnan(commands[0])]  # An episode's last row has none.
            self._scene(columns, given[:, -1] if given.size else np.zeros(len(commands)))


class _ReferenceTrace:
    """A reference and its tolerance, over the signal that it tracks; or else on axes of its own."""

    def __init__(self, axes: Axes, task: Task, name: str) -> None:
        reference = task.reference[name]
        self._band = reference.band if reference.tracks else 0.0
        (self._line,) = axes.plot([], [], color=GOAL, lw=1.2, ls="--", drawstyle="steps-post")
        (self._ends,) = axes.plot([], [], ls="")  # Only lines count towards the axis's limits.
        self._fill = axes.fill_between([], [], color=GOAL, alpha=0.18, lw=0)
        axes.set_ylabel(label(reference.tracks or name, signal_of(task, name).unit))
        if reference.tracks:
            axes.set_title(f"- -  {name} ± {self._band:.3g}", loc="right", size=9, color=GOAL)

    def show(self, times: Vector, values: Vector) -> None:
        changes = np.flatnonzero(values[1:] != values[:-1])  # A held value needs only its ends.
        kept = np.unique([0, *changes, *(changes + 1), len(values) - 1])
        times, values = extremes(times[kept]), extremes(values[kept])
        self._line.set_data(times, values)
        low, high = values - self._band, values + self._band
        self._ends.set_data(np.tile(times, 2), np.append(low, high))
        corners = np.array(
            [
                [times[:-1], low[:-1]],
                [times[1:], low[:-1]],
                [times[1:], high[:-1]],
                [times[:-1], high[:-1]],
            ]
        )
        self._fill.set_verts(list(corners.transpose(2, 0, 1)[np.isfinite(values[:-1])]))


def _derived(
    task: Task, names: list[str], rows: Matrix, commands: Matrix, starts: Flags
) -> list[Vector]:
    """Return signals that need not be in a row, such as a rate, in their declared units."""
    if not names:
        return []
    from rigloop_trainer.data.conversion import observed_signals  # It loads Numba.
    from rigloop_trainer.data.recording import Recording

    recording = Recording("", rows, commands, np.append(True, starts[1:]))
    observed = dict(zip(task.signals, observed_signals(task, recording), strict=False))
    conversions = {name: conversion(as_declared(task, name)) for name in names}
    return [(observed[name] - offset) / scale for name, (scale, offset) in conversions.items()]


def extremes(values: Vector) -> Vector:
    """Return a trace that looks the same and draws quickly: each stretch's lowest, then highest."""
    if len(values) <= 10 * STROKES:
        return values
    edges = np.linspace(0, len(values), STROKES, endpoint=False).astype(np.int64)
    return np.column_stack(
        [np.fmin.reduceat(values, edges), np.fmax.reduceat(values, edges)]
    ).ravel()


def _means(values: Vector) -> Vector:
    """Return the mean of each of a few hundred equal stretches, leaving NaNs out."""
    edges = np.linspace(0, len(values), MEANS, endpoint=False).astype(np.int64)
    known = np.isfinite(values)
    sums, counts = np.add.reduceat([np.where(known, values, 0), known], edges, axis=1)
    means: Vector = sums / np.where(counts > 0, counts, np.nan)
    return means
