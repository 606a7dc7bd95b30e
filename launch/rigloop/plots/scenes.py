"""Drawings of the plants that have one."""

import math
from collections.abc import Callable, Mapping
from typing import TypeAlias

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Circle, FancyArrow, FancyBboxPatch, Wedge

from rigloop.plots.pictures import COMMAND, FAINT, GOAL, INK, LIMIT, READING
from rigloop_protocol.common.arrays import Vector
from rigloop_protocol.task.schema import Task
from rigloop_simulator.plant import plant_of
from rigloop_simulator.plants.bicycle import Bicycle

Scene: TypeAlias = Callable[[Mapping[str, Vector], Vector], None]
"""Redraws from the plant's columns so far, in SI units, and the newest command."""


def pendulum(axes: Axes, task: Task) -> Scene:
    axes.set(xlim=(-1.3, 1.3), ylim=(-0.62, 1.3), aspect="equal")
    axes.axis("off")
    axes.add_patch(Wedge((0, 0), 1.12, 0, 180, color="#f3f6f9", zorder=0))
    for degrees in range(-90, 91, 30):
        x, y = math.sin(math.radians(degrees)), math.cos(math.radians(degrees))
        colour = LIMIT if abs(degrees) == 90 else FAINT
        axes.plot([0, 1.12 * x], [0, 1.12 * y], color=colour, lw=1, ls="--", zorder=1)
        axes.text(1.22 * x, 1.22 * y, f"{degrees}°", ha="center", va="center", size=9)
    axes.plot([-1.25, 1.25], [-0.34, -0.34], color=FAINT, lw=3)
    axes.add_patch(
        FancyBboxPatch((-0.24, -0.19), 0.48, 0.15, "round,pad=0.04", color=INK, zorder=2)
    )
    for x in (-0.16, 0.16):
        axes.add_patch(Circle((x, -0.26), 0.07, facecolor="white", edgecolor=INK, lw=2.5, zorder=3))
    ghosts = [axes.plot([], [], color=READING, lw=7, alpha=a)[0] for a in (0.08, 0.14, 0.22)]
    (pole,) = axes.plot([], [], color=READING, lw=7, marker="o", ms=20, markevery=[1], zorder=4)
    axes.plot([0], [0], "o", color="white", mec=INK, ms=8, zorder=5)
    arrow = FancyArrow(
        0, 0, 0, 0, width=0.05, head_length=0.1, color=COMMAND, length_includes_head=True
    )
    axes.add_patch(arrow)
    caption = axes.text(0, -0.5, "", ha="center", va="center", size=12)
    strongest = max(map(abs, task.action.ranges[0]))

    def draw(columns: Mapping[str, Vector], command: Vector) -> None:
        angles = columns["angle"][::-1]
        for line, angle in zip([pole, *reversed(ghosts)], angles, strict=False):
            line.set_data([0, np.sin(angle)], [0, np.cos(angle)])
        length = 0.5 * command[0] / strongest
        arrow.set_data(x=-0.3 * np.sign(length) - length, y=-0.12, dx=length, dy=0)
        arrow.set_visible(bool(length))
        caption.set_text(f"angle {np.degrees(angles[0]):+.1f}°     force {command[0]:+.0f} N")

    return draw


def bicycle(axes: Axes, task: Task) -> Scene:
    model = plant_of(task)
    assert isinstance(model, Bicycle)
    axes.set(xlabel="x (m)", ylabel="y (m)", box_aspect=1)
    axes.plot(*model.goal, "o", color=GOAL, mfc="none", ms=16, mew=2, label="goal")
    axes.plot([0, model.goal[0]], [0, model.goal[1]], color=GOAL, lw=1, ls=":", label="straight")
    (path,) = axes.plot([], [], color=READING, lw=2, label="front tyre")
    (rider,) = axes.plot([], [], "o", color=COMMAND, ms=8, label="now")
    # Inside the axes, the legend's ring would pass for the goal.
    axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.13), ncols=4, frameon=False, fontsize=9)

    def draw(columns: Mapping[str, Vector], command: Vector) -> None:
        x, y = columns["x"], columns["y"]
        path.set_data(x, y)
        rider.set_data(x[-1:], y[-1:])
        reach = max(3.0, 0.58 * max(np.nanmax(v) - np.nanmin(v) for v in (x, y)))
        for set_limits, values in ((axes.set_xlim, x), (axes.set_ylim, y)):
            middle = (np.nanmax(values) + np.nanmin(values)) / 2
            set_limits(middle - reach, middle + reach)
        axes.set_title(f"{columns['distance'][-1]:,.0f} m to the goal", size=12)

    return draw


def furuta(axes: Axes, task: Task) -> Scene:
    """Seen from in front and a little above, with the arm pointing at the viewer at 0."""
    axes.set(xlim=(-1.9, 1.9), ylim=(-2.25, 1.6), aspect="equal")
    axes.axis("off")
    tilt, length = 0.35, 1.4  # the sine of the elevation, and the pendulum in arms

    def seen(arm: Vector, pendulum: Vector | float, along: float) -> tuple[Vector, Vector]:
        side, up = along * np.sin(pendulum), along * np.cos(pendulum)
        toward = np.cos(arm) - side * np.sin(arm)
        return np.sin(arm) + side * np.cos(arm), up * math.sqrt(1 - tilt**2) - tilt * toward

    axes.add_patch(
        FancyBboxPatch((-0.42, -1.1), 0.84, 0.84, "round,pad=0.06", color="#e3e8ed", zorder=1)
    )
    axes.plot([0, 0], [-0.2, 0], color=INK, lw=9, solid_capstyle="butt", zorder=2)
    reach = np.linspace(-2.2, 2.2)  # rad, from end stop to end stop
    axes.plot(*seen(reach, 0, 0), color=FAINT, lw=1, ls="--", zorder=1.5)
    axes.plot(*seen(reach[[0, -1]], 0, 0), "|", color=LIMIT, ms=12, mew=2, zorder=1.5)
    (trail,) = axes.plot([], [], color=READING, lw=1.5, alpha=0.25, zorder=3)
    (link,) = axes.plot([], [], color=INK, lw=6, marker="o", ms=10, zorder=4)
    (pole,) = axes.plot([], [], lw=7, marker="o", ms=15, markevery=[1], zorder=5)
    caption = axes.text(0, -2.05, "", ha="center", va="center", size=12)

    def draw(columns: Mapping[str, Vector], command: Vector) -> None:
        arm, angle = columns["arm"][-30:], columns["pendulum"][-30:]
        (x, y), tip = map(float, seen(arm[-1], 0, 0)), seen(arm, angle, length)
        degrees = (np.degrees(angle[-1]) + 180) % 360 - 180
        trail.set_data(*tip)
        link.set_data([0, x], [0, y])
        pole.set_data([x, tip[0][-1]], [y, tip[1][-1]])
        pole.set_color(GOAL if abs(degrees) < 12 else READING)
        caption.set_text(f"{degrees:+.0f}° from upright     {command[0]:+.1f} V")

    return draw


_SCENES = {
    "furuta": (furuta, {"arm", "pendulum"}),
    "pendulum": (pendulum, {"angle"}),
    "bicycle": (bicycle, {"x", "y", "distance"}),
}


def scene_for(task: Task) -> Callable[[Axes, Task], Scene] | None:
    """Return the drawing of a task's plant, if there is one and the task measures what it needs."""
    scene, needs = _SCENES.get(str((task.plant or {}).get("kind")), (None, set()))
    measured = {signal.column or name for name, signal in task.measured.items()}
    return scene if needs <= measured else None
