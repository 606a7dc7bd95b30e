"""The picture of `rigloop inspect`: responses, the loop's frequency response, and the figures."""

import textwrap
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure

from rigloop.cli.sheets import describe_law, describe_pid, figure_lines
from rigloop.plots.pictures import COMMAND, INK, LIMIT, READING, label, save_picture, use_style
from rigloop_controller.law import law_from
from rigloop_protocol.common.arrays import Matrix
from rigloop_protocol.task.references import signal_of
from rigloop_protocol.task.schema import Task
from rigloop_protocol.task.units import conversion
from rigloop_trainer.evaluation.sheet import Curves
from rigloop_trainer.inspection import Inspection

ROWS = 3  # of signals, and of commands


def draw_inspection(inspection: Inspection, path: Path) -> None:
    use_style()
    task, sheet, pid = inspection.task, inspection.sheet, inspection.pid
    rows = min(ROWS, len(task.tracked) or task.reading_size) + min(ROWS, len(task.action.names))
    sides = [figure_lines(inspection), describe_law(law_from(sheet.law), task)]
    sides[1] += ["", *describe_pid(pid, task)] if pid is not None else []
    sides = [
        [part for line in side for part in textwrap.wrap(line, wide) or [""]]
        for side, wide in zip(sides, (66, 112), strict=True)
    ]
    heights = [
        1.7 * rows + 0.8,
        2.9 * bool(sheet.margins) + 0.01,
        0.16 * max(map(len, sides)) + 0.3,
    ]
    figure = Figure(figsize=(13, sum(heights)))
    responses, loop, words = figure.subfigures(3, 1, squeeze=False, height_ratios=heights)[:, 0]

    assert sheet.curves is not None
    theirs = pid.curves if pid is not None and pid.margins else None
    _draw_responses(responses, task, sheet.curves, theirs, rows)
    if sheet.margins:
        _draw_loop(loop, sheet.curves, theirs)
    for left, side in zip((0.02, 0.42), sides, strict=True):
        words.text(left, 0.97, "\n".join(side), family="monospace", size=8, va="top")
    save_picture(figure, path)


def _draw_responses(
    figure: SubFigure, task: Task, ours: Curves, theirs: Curves | None, rows: int
) -> None:
    count, tracked, length = len(task.measured), list(task.tracked), ours.runs.shape[1] // 4
    stretches = {
        "Two steps" if tracked else "From a start": slice(2 * length),
        "A ramp: the error": slice(2 * length, 3 * length),
        "A load" + ": the error" * bool(tracked): slice(3 * length, None),
    }
    if not tracked:
        del stretches["A ramp: the error"]
    grid = figure.subplots(rows, len(stretches), sharex="col", squeeze=False)
    seconds, parts = task.period * np.arange(4 * length), task.action.names[:ROWS]
    runs = np.concatenate([ours.runs, *([theirs.runs[:1]] if theirs else [])])

    def draw(axes: Axes, ticks: slice, lines: Matrix) -> None:
        _draw_lines(
            axes, seconds[ticks], lines[: len(ours.runs), ticks], lines[len(ours.runs) :, ticks]
        )

    for column, (title, ticks) in zip(grid.T, stretches.items(), strict=True):
        for place, (axes, name) in enumerate(
            zip(column[: -len(parts)], tracked or task.measured, strict=False)
        ):
            signal = signal_of(task, name) if tracked else task.measured[name]
            scale, offset = conversion(signal)
            values = (runs[:, :, place + count * bool(tracked)] - offset) / scale
            if tracked:
                asked = (
                    np.nanmax(runs[:, :, count + len(tracked) + place], axis=0) - offset
                ) / scale
                if ticks.start:
                    values, band = values - asked, task.reference[name].band
                    axes.axhspan(-band, band, color=INK, alpha=0.07, lw=0)
                else:
                    axes.plot(seconds[ticks], asked[ticks], color=INK, ls="--", lw=0.8)
            draw(axes, ticks, values)
            axes.set_ylabel(label(task.tracked.get(name, name), signal.unit))
        for part, (axes, name) in enumerate(zip(column[-len(parts) :], parts, strict=True)):
            draw(axes, ticks, runs[:, :, count + 2 * len(tracked) + part])
            axes.set_ylabel(label(name, task.action.units[part]))
        column[0].set_title(title)
        column[-1].set_xlabel("time (s)")
    figure.suptitle(
        f"{task.name}, in its fitted plant. Blue: the policy, paler in other members."
        + " Orange: the best PID." * (theirs is not None)
        + " Grey: the tolerance." * bool(tracked)
    )


def _draw_loop(figure: SubFigure, ours: Curves, theirs: Curves | None) -> None:
    gain, phase, nyquist = np.ravel(figure.subplots(1, 3))
    mine = np.concatenate(ours.loops.swapaxes(1, 2))
    others = np.empty((0, len(ours.hertz))) if theirs is None else theirs.loops[0].T
    parts = ours.loops.shape[2]
    for curves, hertz, colour in (
        (others, (theirs or ours).hertz, COMMAND),
        (mine, ours.hertz, READING),
    ):
        for place, curve in enumerate(curves):
            alpha = 1.0 if place < parts else 0.15
            turned = np.unwrap(np.angle(-curve))  # from −180°, as it is at the last crossover
            crossing = np.flatnonzero(np.abs(curve) > 1).max(initial=0)
            turned += np.angle(-curve[crossing]) - turned[crossing]
            gain.semilogx(hertz, 20 * np.log10(np.abs(curve) + 1e-9), color=colour, alpha=alpha)
            phase.semilogx(hertz, np.degrees(turned) - 180, color=colour, alpha=alpha)
            nyquist.plot(curve.real, curve.imag, color=colour, alpha=alpha)
    for axes in (gain, phase):
        axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_minor_formatter("")
    gain.axhline(0, color=INK, lw=0.8)
    phase.axhline(-180, color=INK, lw=0.8)
    gain.set(title="The loop's gain", xlabel="Hz", ylabel="dB", ylim=(-40, 40))
    phase.set(
        title="Its phase", xlabel="Hz", ylabel="degrees", ylim=(-360, 0), yticks=range(-360, 1, 90)
    )
    circle = np.exp(1j * np.linspace(0, 2 * np.pi, 100))
    nyquist.plot(circle.real, circle.imag, color=INK, lw=0.5, ls=":")
    nyquist.plot(-1, 0, "+", color=LIMIT, ms=10)
    nyquist.set(title="Nyquist curve", xlim=(-3, 1.5), ylim=(-1.5, 1.2), aspect="equal")


def _draw_lines(axes: Axes, seconds: Matrix, ours: Matrix, theirs: Matrix) -> None:
    for lines, colour, alpha in (
        (ours[1:], READING, 0.15),
        (theirs, COMMAND, 1),
        (ours[:1], READING, 1),
    ):
        for line in lines:
            axes.plot(seconds, line, color=colour, alpha=alpha, lw=1.1)
