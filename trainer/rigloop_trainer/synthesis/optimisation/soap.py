"""SOAP (Vyas et al. 2024, arXiv 2409.11321): Adam in the eigenbasis of a layer's gradients."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray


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
        for covariance, side in zip(self._covariances, (gradient, gradient.T), strict=True):
            covariance += (1 - self._decay) * (side @ side.T - covariance)
        if self._steps % self._steps_per_basis == 0:
            self._turn()
        self._steps += 1
        q, p = self._bases
        self._mean += (1 - self._momentum) * (gradient - self._mean)
        self._square += (1 - self._decay) * ((q.T @ gradient @ p) ** 2 - self._square)
        mean = q.T @ self._mean @ p / (1 - self._momentum**self._steps)
        size = np.sqrt(self._square / (1 - self._decay**self._steps))
        # Directions in which there is only rounding error get no step.
        step: NDArray[Any] = q @ (mean / (size + 1e-6 * size.max() + 1e-300)) @ p.T
        return step

    def _turn(self) -> None:
        """Take new bases, and carry the second moments into them as independent variances."""
        bases = [np.linalg.eigh(covariance)[1] for covariance in self._covariances]
        left, right = ((new.T @ old) ** 2 for new, old in zip(bases, self._bases, strict=True))
        self._square, self._bases = left @ self._square @ right.T, bases
