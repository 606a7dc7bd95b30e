"""The picture of an identified model: free runs, their residuals, and its frequency response."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rigloop.plots.pictures import (
    COMMAND,
    FAINT,
    GOAL,
    INK,
    LIMIT,
    READING,
    label,
    save_picture,
    use_style,
)
from rigloop_protocol.task.units import conversion
from rigloop_trainer.identification import Identification

_SIGNALS = 6
_COLOURS = (READING, GOAL, LIMIT, INK)  # by part of the command


def draw_model(identified: Identification, path: Path) -> None:
    """Draw a row for each signal that moves."""
    use_style()
    task = identified.task
    names = [name for name, each in identified.predictions.items() if each.unchanged][:_SIGNALS]
    figure = Figure(figsize=(14, 0.8 + 3.4 * len(names)))
    grid = figure.subplots(2 * len(names), 2, squeeze=False, width_ratios=[2, 1])
    hertz = np.geomspace(min(1e-3, 0.02 / identified.horizon), 0.5, 300) / task.period
    z = np.exp(2j * np.pi * hertz * task.period)
    responses = np.array([identified.response(z, m) for m in range(identified.model.members)])
    for name, (runs, gain), (residuals, phase) in zip(names, grid[::2], grid[1::2], strict=True):
        _draw_runs(runs, residuals, identified, name)
        paths = responses[:, :, list(task.measured).index(name)]
        for part, (command, colour) in enumerate(zip(task.action.names, _COLOURS, strict=False)):
            if paths[0, :, part].any():
                sizes = np.abs(paths[..., part]).T + 1e-300
                angles = np.degrees(np.unwrap(np.angle(paths[..., part]))).T
                angles -= 360 * np.round((angles[0] + 80) / 360)
                for axes, curves in [(gain, sizes), (phase, angles)]:
                    axes.plot(hertz, curves[:, 1:], color=colour, alpha=0.12, lw=1)
                    axes.plot(hertz, curves[:, 0], color=colour, label=command)
        gain.set(xscale="log", yscale="log", ylabel=f"gain to {name}")
        phase.set(xscale="log", ylabel="phase (deg)", xlabel="frequency (Hz)")
        if phase.get_ylim()[0] < -560:  # Dead time turns the phase without end.
            phase.set_ylim(-560, 100)
        for axis in (gain.xaxis, gain.yaxis, phase.xaxis):
            axis.set_major_formatter("{x:g}")
            axis.set_minor_formatter("")
        if gain.lines:
            gain.legend(frameon=False, loc="lower left")
    grid[0, 0].set_title(
        f"Held out (blue), and predicted {identified.horizon} ticks on from each dot (orange)"
    )
    grid[0, 1].set_title("Frequency response, and its doubt (faint)")
    save_picture(figure, path)


def _draw_runs(runs: Axes, residuals: Axes, identified: Identification, name: str) -> None:
    task, each = identified.task, identified.predictions[name]
    scale, offset = conversion(task.measured[name])
    seconds = task.period * np.arange(len(each.logged))
    logged, predicted = (
        (np.array(path) - offset) / scale for path in (each.logged, each.predicted)
    )
    runs.plot(seconds, logged, color=READING, lw=2.5, alpha=0.5)
    by_run = [np.reshape(path, (-1, identified.horizon)).T for path in (seconds, predicted)]
    runs.plot(*by_run, color=COMMAND, lw=1, marker=".", markevery=[0], ms=4)
    runs.set(ylabel=label(name, task.measured[name].unit))
    residuals.axhline(0, color=FAINT)
    residuals.plot(seconds, logged - predicted, color=INK, lw=0.7)
    residuals.set(ylabel=label("residual", task.measured[name].unit), xlabel="time (s)")
