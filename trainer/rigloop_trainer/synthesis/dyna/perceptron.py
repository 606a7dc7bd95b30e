"""A multilayer perceptron in 32-bit floats, with its optimiser. A batch has one sample a row."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rigloop_protocol.program.kernels import kernel
from rigloop_trainer.synthesis.optimisation.kernel import Singles
from rigloop_trainer.synthesis.optimisation.soap import Soap

WEIGHT_DECAY = 0.05


class Perceptron:
    """One input, and the last unit of each hidden layer, is 1 and so carries the biases.

    Args:
        bounded: activate as the `Network` law does, and not by a smooth ramp.

    Attributes:
        weights: each layer's, shape (inputs, outputs).
    """

    def __init__(self, sizes: Sequence[int], random: np.random.Generator, bounded: bool) -> None:
        self.weights = [
            random.normal(0, ((1 if bounded else 2) / n) ** 0.5, (n, m)).astype(np.float32)
            for n, m in pairwise(sizes)
        ]
        self.weights[-1] *= 0.1
        self._optimisers = [Soap(n, m, 0.9, 0.99, 80, np.float32) for n, m in pairwise(sizes)]
        self._bounded = bounded

    def __call__(self, x: Singles, weights: Sequence[Singles] = ()) -> Singles:
        """Return the outputs, with its own weights or others, and keep what `back` needs."""
        *hidden, last = weights or self.weights
        self._inputs, self._slopes = [x], []
        for layer in hidden:
            self._inputs.append(x := x @ layer)
            self._slopes.append(np.empty_like(x))
            _activate(x.reshape(-1), self._slopes[-1].reshape(-1), x.shape[1], self._bounded)
        return x @ last

    def back(self, adjoint: Singles, rate: float = 0.0) -> Singles:
        """Return the adjoint of the last call's inputs. With a `rate`, step up the gradient."""
        for place, layer in reversed(list(enumerate(self.weights))):
            passed = np.dot(adjoint, layer.T)
            if rate:
                direction = self._optimisers[place].direction(self._inputs[place].T @ adjoint)
                layer += rate * (direction - WEIGHT_DECAY * layer)
            adjoint = passed
            if place:
                adjoint *= self._slopes[place - 1]
        return adjoint


def beside(*arrays: NDArray[Any]) -> Singles:
    return np.concatenate(arrays, axis=-1, dtype=np.float32)


@kernel(fastmath=True)
def _activate(sums: Singles, slopes: Singles, width: int, bounded: bool) -> None:
    """Replace x by x / √(1 + x²), or else by (x + √(¼ + x²) − ½) / 2."""
    one, half = np.float32(1), np.float32(0.5)
    if bounded:
        for i in range(len(sums)):
            inverse = one / np.sqrt(one + sums[i] * sums[i])
            sums[i], slopes[i] = sums[i] * inverse, inverse * inverse * inverse
    else:
        for i in range(len(sums)):
            root = np.sqrt(half * half + sums[i] * sums[i])
            ramp = half * (sums[i] + root)
            sums[i], slopes[i] = ramp - half * half, ramp / root
    for i in range(width - 1, len(sums), width):
        sums[i], slopes[i] = 1, 0
