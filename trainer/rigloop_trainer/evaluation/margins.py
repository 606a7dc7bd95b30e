"""Stability margins at the plant's input, from the closed loop's impulse response.

An impulse d is added to the command u on its way to the plant, and u = T(z) d is recorded. With
the plant's input multiplied by 1 + Δ, the loop is stable while no locus of 1 − Δ T goes round 0.
It works for any smooth law and any dead time. For one loop, T = −L / (1 + L).
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from rigloop_controller.law import Law
from rigloop_controller.laws.linear import Linear
from rigloop_controller.laws.pid import Pid
from rigloop_controller.laws.scheduled import Scheduled
from rigloop_controller.laws.tracking import Tracking
from rigloop_protocol.common.arrays import Matrix, Vector
from rigloop_protocol.program.graph import Value
from rigloop_trainer.evaluation.bench import Bench, Setup, runs_of
from rigloop_trainer.evaluation.trim import Tracked

Complex: TypeAlias = NDArray[np.complex128]
IMPULSE = 1e-4  # of the command's range. In a slow loop, rounding would outlast a smaller one.
MOST_GAIN = 1e3  # A margin beyond this is given as this.


class Margins(NamedTuple):
    """The least over each part of the command alone, and all of them together.

    Attributes:
        gain_up, gain_down: the factors by which the gain may be multiplied, and divided.
        phase: in degrees.
        delay: in ticks.
        modulus: the least distance of the Nyquist curve from −1.
    """

    gain_up: float
    gain_down: float
    phase: float
    delay: float
    modulus: float


class Impulses:
    """Impulse responses of laws that differ only in their `gains`, compiled once.

    The model is made smooth, so the law is not to make up for a dead zone. For a linear law, a
    list of commands is taken as the range that it spans.
    """

    def __init__(self, tracked: Tracked, law: Law, gains: Sequence[Value] = ()) -> None:
        task, action = tracked.task, tracked.task.action
        if isinstance(law, Linear | Scheduled | Pid) and not action.smooth:
            action = replace(
                action, values=None, allowed_when=None, range=tracked.bounds.T.tolist()
            )
        tracked = Tracked(replace(task, action=action), tracked.model)
        bench = Bench(tracked, _without_dead_zones(law).control, gains, quiet=True)
        self.loop, self._widths = bench.compiled(bench.tick.command), tracked.widths

    def responses(self, setup: Setup, wait: int, steps: int, gains: Matrix) -> Matrix:
        """Return T's impulse response, shape (laws, setups, ticks, parts, parts), after `wait`."""
        parts, count = len(self._widths), len(setup.gain)
        runs = Setup(*(np.repeat(field, 1 + parts, axis=0) for field in setup))
        impulses = np.tile(IMPULSE * self._widths * np.eye(1 + parts, parts, -1), (count, 1))
        episodes, parameters = runs_of(runs._replace(load=impulses), wait, gains)
        commands = self.loop.traces(0, episodes, wait + steps, parameters)[:, wait:]
        commands = commands.reshape(len(gains), count, 1 + parts, -1, parts) / self._widths
        answers: Matrix = (commands[:, :, 1:] - commands[:, :, :1]) / IMPULSE
        return np.moveaxis(answers, 2, -1)


def persistence(responses: Matrix) -> Matrix:
    """Return the share of a response's size that is in its last quarter: near 0 if it is stable."""
    sizes = np.abs(responses).sum(axis=(-1, -2))
    share = sizes[..., -sizes.shape[-1] // 4 :].sum(axis=-1) / (sizes.sum(axis=-1) + 1e-300)
    return np.asarray(np.nan_to_num(share, nan=1.0))


def loci(responses: Matrix, points: int) -> tuple[Vector, Complex]:
    """Return frequencies in radians a tick, and T's diagonal and eigenvalues at each.

    Returns:
        The loci have the frequencies on their last axis but one.
    """
    size = 2 ** math.ceil(math.log2(max(2 * responses.shape[-3], 4 * points)))
    bins = np.unique(np.append(0, np.geomspace(1, size // 2, points).round().astype(int)))
    spectrum = np.fft.rfft(np.nan_to_num(responses), size, axis=-3)[..., bins, :, :]
    found = np.diagonal(spectrum, axis1=-2, axis2=-1)
    if found.shape[-1] > 1:
        found = np.concatenate([found, _eigenvalues(spectrum)], axis=-1)
    return bins * (math.tau / size), found


def clearance(frequencies: Vector, curves: Complex, gain: float, delay: float) -> Matrix:
    """Return how near 1 − Δ T comes to 0, for this gain and delay; negated if it goes round."""
    difference = 1 - (gain * np.exp(-1j * frequencies * delay) - 1)[:, None] * curves
    parts = (curves.shape[-1] + 1) // 2
    # Eigenvalues come in no order, but their product has one phase.
    whole = np.concatenate(
        [difference[..., :parts], difference[..., -parts:].prod(-1, keepdims=True)], -1
    )
    turned = np.angle(whole[..., 1:, :] * whole[..., :-1, :].conj()).sum(axis=-2)
    nearest: Matrix = np.abs(difference).min(axis=(-1, -2))
    return np.where((np.abs(turned) > math.pi / 2).any(axis=-1), -nearest, nearest)


def modulus(curves: Complex) -> Matrix:
    """Return 1 / max |S|, where the sensitivity S is 1 + T."""
    return np.asarray(1 / np.abs(1 + curves).max(axis=(-1, -2)))


def margins_of(response: Matrix) -> Margins:
    """Return the margins of one stable response, shape (ticks, parts, parts)."""
    frequencies, curves = loci(response, 4000)
    if (parts := response.shape[-1]) > 1:  # Follow each eigenvalue from frequency to frequency.
        from scipy.optimize import linear_sum_assignment  # slow to import

        for last, row in zip(curves[:-1, parts:], curves[1:, parts:], strict=True):
            row[:] = row[linear_sum_assignment(np.abs(last[:, None] - row))[1]]
    # The gain 1 + 1/T is critical where T is real. |L| = 1 where Re T = −1/2.
    real = np.concatenate([_crossings(frequencies, curves, curves.imag)[1], curves[-1]])
    gains = 1 + 1 / real.real[(np.abs(real) > 1e-9) & (np.abs(real.imag) < 1e-9)]
    at, crossing = _crossings(frequencies, curves, curves.real + 0.5)
    lag = np.angle(crossing / (1 + crossing))  # of −L
    return Margins(
        float(gains[gains > 1].min(initial=MOST_GAIN)),
        float(1 / gains[gains < 1].max(initial=1 / MOST_GAIN)),
        math.degrees(np.abs(lag).min(initial=math.pi)),
        float((lag % math.tau / at).min(initial=len(response))),
        float(modulus(curves)),
    )


def _without_dead_zones(law: Law) -> Law:
    if isinstance(law, Scheduled):
        return replace(law, laws=[replace(each, dead_zones=[]) for each in law.laws])
    return replace(law, dead_zones=[]) if isinstance(law, Tracking) else law


def _crossings(frequencies: Vector, curves: Complex, level: Matrix) -> tuple[Vector, Complex]:
    """Return the frequencies and the curves' values, wherever `level` changes sign."""
    row, column = np.nonzero(level[:-1] * level[1:] < 0)
    share = level[row, column] / (level[row, column] - level[row + 1, column])
    values = curves[row, column] + share * (curves[row + 1, column] - curves[row, column])
    return frequencies[row] + share * (frequencies[row + 1] - frequencies[row]), values


def _eigenvalues(matrices: Complex) -> Complex:
    if matrices.shape[-1] > 2:
        return np.linalg.eigvals(matrices).astype(np.complex128)
    (a, b), (c, d) = np.moveaxis(matrices, (-2, -1), (0, 1))  # A formula is far quicker.
    root = np.sqrt((a - d) ** 2 / 4 + b * c)
    return np.stack([(a + d) / 2 + root, (a + d) / 2 - root], axis=-1)
