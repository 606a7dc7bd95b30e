"""The look that every figure shares, and saving one."""

from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from rigloop_protocol.common.arrays import Matrix
from rigloop_protocol.common.errors import InputError, choices
from rigloop_protocol.common.files import check_output, replacing, unused
from rigloop_protocol.task.references import signal_of
from rigloop_protocol.task.schema import Task
from rigloop_protocol.task.units import conversion

INK, FAINT = "#22303c", "#c9d1d9"
READING, COMMAND, LIMIT, GOAL = "#1f6fb2", "#e08a1e", "#c8372d", "#2e9e5b"
KINDS = ("jpg", "pdf", "png", "svg")


def use_style() -> None:
    matplotlib.rcParams.update(
        {
            "text.parse_math": False,  # Names from a task file stay text.
            "figure.constrained_layout.use": True,
            "figure.constrained_layout.w_pad": 0.12,
            "figure.constrained_layout.h_pad": 0.07,
            "font.size": 10,
            "text.color": INK,
            "axes.labelcolor": INK,
            "axes.edgecolor": FAINT,
            "axes.spines.top": False,
            "axes.spines.right": False,
            "axes.grid": True,
            "grid.color": "#edf0f3",
            "xtick.color": "#5b6975",
            "ytick.color": "#5b6975",
            "agg.path.chunksize": 10_000,
            "toolbar": "none",
        }
    )


def label(name: str, unit: str) -> str:
    """Return a name and its unit: on two lines, if one would run past its axes."""
    gap = " " if len(name + unit) <= 15 else "\n"
    return f"{name}{gap}({unit})" if unit else name


def si_label(task: Task, name: str) -> str:
    """Return the label of an axis in SI units, with their size in the signal's own unit."""
    signal = task.signals.get(name) or signal_of(task, name)
    scale, offset = conversion(signal)
    if not signal.unit or offset:
        return name
    return label(name, signal.unit if scale == 1 else f"1 = {1 / scale:.4g} {signal.unit}")


def paler(colours: ArrayLike, strength: float) -> Matrix:
    """Return red, green and blue, mixed with white."""
    return 1 - strength * (1 - np.asarray(colours, np.float64))


def check_picture(path: Path) -> None:
    if (kind := path.suffix.lower().lstrip(".")) not in KINDS:
        listing = choices(kind, KINDS, "End its name with one of")
        raise InputError(f"cannot tell what kind of picture {path} is. {listing}")
    check_output(path, "picture")


def unused_picture(name: str) -> Path:
    """Return NAME.png or, so that no picture is lost, the first free one of NAME-2.png, ..."""
    plain = "".join(c if c.isalnum() else "-" for c in name[:40])
    return unused(Path(f"{plain}.png"))


def save_picture(figure: Figure, path: Path) -> None:
    with replacing(path) as draft:
        figure.savefig(draft, dpi=110)
