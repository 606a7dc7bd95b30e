"""The noise model: tell sensor noise from process noise, and fit without the bias of either.

An equation's error is e = w + D v: white process noise w, and the sensor's white noise v, passed
through the signal's own dynamics D. Least squares on e is biased, since v is in the terms too. On
L⁻¹e, where L Lᵀ is e's banded covariance, it minimises the error of a Kalman predictor, which is
not biased, in a closed loop or an open one.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_solve_banded, cholesky_banded, lapack

from rigloop_protocol.common.arrays import Indices, Matrix, Vector
from rigloop_protocol.program.kernels import kernel

_EXPONENTS = (-6.0, -1.0, 0.0, 1.0, 2.0, 3.0, 4.0, 5.0, 6.5)


class Noise(NamedTuple):
    """`ratio` is var v / var w. `taps` are D's weights for the next reading, and earlier."""

    ratio: float
    taps: tuple[float, ...]

    def factor(self, ticks: Indices) -> Matrix:
        """Return the bands of L for the errors on these ticks, in units of w."""
        count = len(self.taps)
        covariance = np.correlate(self.taps, self.taps, "full")[count - 1 :] * self.ratio
        covariance = np.append(covariance, 0)
        covariance[0] += 1
        bands = np.zeros((count, len(ticks)))
        for band in range(min(count, len(ticks))):
            gaps = ticks[band:] - ticks[: len(ticks) - band]
            bands[band, : len(gaps)] = covariance[np.minimum(gaps, count)]
        lower: Matrix = cholesky_banded(bands, lower=True, check_finite=False)
        return lower

    def smoothed(self, ticks: Indices, errors: Vector, length: int) -> Vector:
        """Return the most likely noise in each of `length` readings, given all the errors."""
        spread = np.zeros(length)
        spread[ticks] = cho_solve_banded((self.factor(ticks), True), errors) * self.ratio
        return np.asarray(sum(tap * np.roll(spread, 1 - k) for k, tap in enumerate(self.taps)))

    def filtered(self, ticks: Indices, errors: Vector, length: int) -> Matrix:
        """Return the most likely noise in each reading, and in its last change, given the past."""
        lower = self.factor(ticks)
        surprise = whitened(lower, errors[:, None])[:, 0] * self.ratio / lower[0]
        follows = np.diff(ticks, prepend=-2) == 1
        carried = np.where(follows, np.roll(lower[1] / lower[0], 1), 0)
        now, revision = np.zeros((2, length))
        now[ticks + 1], revision[ticks + 1] = surprise, surprise * (self.taps[1] - carried)
        return np.array([now, now - np.roll(now, 1) - revision])


def whitened(lower: Matrix, columns: Matrix) -> Matrix:
    """Return L⁻¹ columns."""
    solved = np.array(columns, order="C")
    _substitute(lower.T, solved)
    return solved


def process_noise(lower: Matrix, white_errors: Vector) -> Vector:
    """Return the most likely process noise, L⁻ᵀ white_errors."""
    noise: Vector = lapack.dtbtrs(lower, white_errors[:, None], uplo="L", trans="T")[0][:, 0]
    return noise


@kernel()
def _substitute(bands: Matrix, table: Matrix) -> None:
    """Solve for all columns abreast. LAPACK takes one at a time, which is five times as slow."""
    for row in range(len(table)):
        for back in range(min(row, bands.shape[1] - 1), 0, -1):
            weight = bands[row - back, back]
            for column in range(table.shape[1]):
                table[row, column] -= weight * table[row - back, column]
        pivot = bands[row, 0]
        for column in range(table.shape[1]):
            table[row, column] /= pivot


def squared_error(gram: Matrix) -> tuple[float, Vector]:
    """Return the least squared error of the last column on the rest, and the weights for it."""
    damped = gram[:-1, :-1] + np.diag(1e-10 * gram.diagonal()[:-1] + 1e-300)
    weights = np.linalg.solve(damped, gram[:-1, -1]).astype(np.float64)
    return max(gram[-1, -1] - weights @ gram[:-1, -1], 0) + 1e-9 * gram[-1, -1] + 1e-300, weights


class Regression(NamedTuple):
    """`deviance` is −2 log likelihood, less a constant."""

    deviance: float
    noise: Noise
    weights: Vector


def maximum_likelihood(taps: tuple[float, ...], ticks: Indices, table: Matrix) -> Regression:
    """Return the best noise ratio, with the regression of the table's last column on the rest."""

    def regress(exponent: float) -> Regression:
        noise = Noise(10**exponent, taps)
        lower = noise.factor(ticks)
        white = whitened(lower, table)
        squares, weights = squared_error(white.T @ white)
        deviance = len(ticks) * np.log(squares) + 2 * np.log(lower[0]).sum()
        # A few dozen samples can look like sensor noise by chance.
        return Regression(deviance + 3 * (exponent > _EXPONENTS[0]), noise, weights)

    tried = {exponent: regress(exponent) for exponent in _EXPONENTS}
    best = min(tried, key=lambda exponent: tried[exponent].deviance)
    near = [regress(best + step) for step in (-0.35, 0.35) if best > _EXPONENTS[0]]
    return min([tried[best], *near], key=lambda regression: regression.deviance)
