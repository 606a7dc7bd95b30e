"""SOAP (Vyas et al. 2024, arXiv 2409.11321): Adam in the eigenbasis of a layer's gradients."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from rigloop_protocol.program.kernels import kernel

SAMPLES = 10  # gradients that enter the covariances between one basis and the next


class Soap:
    """The optimiser's state for one weight matrix.

    With gradients G, it keeps moving means of GGᵀ and GᵀG, whose eigenvectors are Q and P. Adam
    runs on QᵀGP, so that a step suits inputs and outputs that are correlated.
    """

    def __init__(
        self,
        rows: int,
        columns: int,
        momentum: float = 0.7,
        decay: float = 0.95,
        steps_per_basis: int = 10,
        dtype: DTypeLike = np.float64,
    ) -> None:
        self._momentum, self._decay, self._steps_per_basis = momentum, decay, steps_per_basis
        self._covariances = [np.zeros((size, size), dtype) for size in (rows, columns)]
        self._bases = [np.eye(size, dtype=dtype) for size in (rows, columns)]
        self._mean, self._square = np.zeros((2, rows, columns), dtype)
        self._steps = 0

    def direction(self, gradient: NDArray[Any]) -> NDArray[Any]:
        """Return the step to take, whose entries are at most about 1."""
        if self._steps % (stride := self._steps_per_basis // SAMPLES) == 0:
            for covariance, side in zip(self._covariances, (gradient, gradient.T), strict=True):
                covariance += (1 - self._decay**stride) * (side @ side.T - covariance)
        if self._steps % self._steps_per_basis == 0:
            self._turn()
        self._steps += 1
        q, p = self._bases
        turned = q.T @ gradient @ p
        _adam(turned, self._mean, self._square, self._momentum, self._decay, self._steps)
        step: NDArray[Any] = q @ turned @ p.T
        return step

    def _turn(self) -> None:
        """Take new bases, and carry the moments into them, the second as independent variances."""
        bases = [np.linalg.eigh(covariance)[1] for covariance in self._covariances]
        left, right = (new.T @ old for new, old in zip(bases, self._bases, strict=True))
        self._mean, self._bases = left @ self._mean @ right.T, bases
        self._square = left**2 @ self._square @ right.T**2


@kernel(fastmath=True)
def _adam(
    gradient: NDArray[Any],
    mean: NDArray[Any],
    square: NDArray[Any],
    momentum: float,
    decay: float,
    steps: int,
) -> None:
    """Update the moments, and replace the gradient by the step."""
    g, m, v, total = gradient.reshape(-1), mean.reshape(-1), square.reshape(-1), 0.0
    for i in range(len(g)):
        m[i] += (1 - momentum) * (g[i] - m[i])
        v[i] += (1 - decay) * (g[i] * g[i] - v[i])
        total += v[i]
    # Directions in which there is only rounding error get no step.
    least, scale = 1e-6 * np.sqrt(total) + 1e-100, np.sqrt(1 - decay**steps) / (1 - momentum**steps)
    for i in range(len(g)):
        g[i] = scale * m[i] / (np.sqrt(v[i]) + least)
