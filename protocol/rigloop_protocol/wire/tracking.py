"""How closely signals followed their references, in the units that the task declares."""

import math
from collections.abc import Sequence

from rigloop_protocol.program.graph import Value
from rigloop_protocol.program.maths import all_finite, where
from rigloop_protocol.task.expressions import Scope
from rigloop_protocol.task.references import signal_of, size_in_si, tracking_errors
from rigloop_protocol.task.schema import Task
from rigloop_protocol.wire.messages import Tracking


def tracking_terms(task: Task, signals: Scope) -> list[Value]:
    """Return what a tick adds to the sums of 1, |e|, e² and |e| ≤ tolerance, for each reference."""
    terms = []
    for name, error in tracking_errors(task, signals).items():
        size = abs(error) / size_in_si(task, name)
        sound = all_finite([size * size])
        terms += [sound, where(sound, size, 0), where(sound, size * size, 0)]
        terms.append(size <= task.reference[name].band * (1 + 1e-9))  # SI and back rounds it.
    return terms


def tracking_from(task: Task, sums: Sequence[float]) -> dict[str, Tracking]:
    """Return the figures of each reference whose signal was ever read."""
    figures = {}
    for place, (name, signal) in enumerate(task.tracked.items()):
        count, absolute, squared, within = sums[4 * place : 4 * place + 4]
        if count:
            about = (signal, signal_of(task, name).unit, task.reference[name].band)
            means = (absolute / count, math.sqrt(squared / count), within / count)
            figures[name] = Tracking(*about, *means)
    return figures
