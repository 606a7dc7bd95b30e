"""What an engineer reads off a linear model: its modes, and its gain on each path."""

import math
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from rigloop_protocol.common.arrays import Indices
from rigloop_trainer.identification.result import Identification

AT_ONE = 1e-7  # A pole this near to 1 is an integrator.
NO_GAIN = 0.02  # of the gain at the pace of the horizon
FASTEST = 0.01  # What is left after a tick, of a mode that is too fast to name.


class Mode(NamedTuple):
    """A real pole z or a complex pair, as s = ln z / period.

    Attributes:
        time_constant: −1 / Re s, in seconds. It is negative if the mode grows; None, if neither.
        frequency: |s| / 2π, in hertz, and `damping`: −Re s / |s|. Both are None for a real s.
    """

    pole: tuple[float, float]
    time_constant: float | None
    frequency: float | None
    damping: float | None


class Gain(NamedTuple):
    """How far a signal settles for a unit of command; with integrators, its derivative.

    Attributes:
        delay: whole ticks before the command shows in this signal, beyond the one that it drives.
    """

    signal: str
    command: str
    gain: float
    integrators: int
    delay: int


def modes_of(identified: Identification) -> list[Mode]:
    """Return the modes about the middle of the logs, the slowest first."""
    a, *_, period = identified.linearize()
    modes = []
    for z in sorted(np.linalg.eigvals(a).astype(complex), key=abs, reverse=True):
        if z.imag >= 0 and abs(z) > FASTEST:
            s = np.log(z) / period
            time_constant = -1 / float(s.real) if abs(abs(z) - 1) > AT_ONE else None
            ringing = (
                (float(abs(s)) / math.tau, float(-s.real / abs(s))) if s.imag else (None, None)
            )
            modes.append(Mode((float(z.real), float(z.imag)), time_constant, *ringing))
    return modes


def gains_of(identified: Identification) -> list[Gain]:
    """Return the gain of each path on which the command has one, in the declared units."""
    nudge, task, gains = 10 * AT_ONE, identified.task, []
    near, far, moving = identified.response(
        [1 + nudge, 1 + 2 * nudge, 1 + 0.3j / identified.horizon]
    )
    delays = _delays(identified)
    for (row, part), gain in np.ndenumerate(near.real):
        if far[row, part] and abs(gain) > NO_GAIN * abs(moving[row, part]):
            # Near z = 1, each integrator goes as 1 / (z − 1).
            integrators = max(0, round(math.log2(abs(gain / far[row, part]))))
            names = list(task.measured)[row], task.action.names[part]
            size = float(gain) * (nudge / task.period) ** integrators
            gains.append(Gain(*names, size, integrators, int(delays[row, part])))
    return gains


def _delays(identified: Identification) -> Indices:
    """Return each path's first k at which C Aᵏ B is not 0: shape (signals, parts)."""
    a, b, c, *_ = identified.linearize()
    links, reached, shown = csr_array(a != 0), b != 0, []
    for _ in range(len(a)):
        shown.append((c != 0) @ reached)
        reached = links @ reached
    return np.asarray(np.argmax(shown, axis=0))
