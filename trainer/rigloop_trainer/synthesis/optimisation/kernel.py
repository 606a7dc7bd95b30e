"""The compiled loops that run a recurrence and a network forward in time, and then backward.

The network is in 32-bit floats, for twice the speed. Its tapes have shape (ticks, lanes, units).
"""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from rigloop_protocol.common.arrays import Matrix, Vector
from rigloop_protocol.program.kernels import helper, kernel
from rigloop_protocol.program.machine import Execute

Singles: TypeAlias = NDArray[np.float32]
Code: TypeAlias = NDArray[np.uint32]

GONE = 1e-4  # a chance of survival at which a rollout no longer matters


@kernel(allocates=True)
def forward(
    execute: Execute,
    code: Code,
    numbers: Vector,
    r: Matrix,
    weights: tuple[Singles, ...],
    states: NDArray[np.float64],
    layers: tuple[Singles, ...],
    slopes: tuple[Singles, ...],
    rewards: Matrix,
) -> int:
    """Run from the outputs that are in the registers `r`. Return the number of ticks that ran.

    Args:
        code, numbers: a program from (action, state) to (reward, features, next state). The state
            begins with the chance of survival.
        weights: each layer's, shape (inputs, outputs).
        states: filled with the program's inputs, shape (ticks, inputs, lanes).
        layers: filled with each layer's input, then the action. The last feature stays as it is.
        slopes: filled with the derivative of each hidden layer's activation.
        rewards: filled in, shape (ticks, lanes).
    """
    ticks, given, lanes = states.shape
    features, parts = layers[0].shape[2] - 1, layers[-1].shape[2]
    shift = given + 1 + features - parts  # from a state among the inputs to its successor
    for tick in range(ticks):
        gone = True
        for chance in r[parts + shift]:
            gone &= chance < GONE
        if gone:
            return tick
        for row in range(features):
            for lane in range(lanes):
                layers[0][tick, lane, row] = r[given + 1 + row, lane]
        for layer in range(len(weights)):
            np.dot(layers[layer][tick], weights[layer], layers[layer + 1][tick])
            if layer + 1 < len(weights):
                _activate(layers[layer + 1][tick].reshape(-1), slopes[layer][tick].reshape(-1))
        for row in range(given):
            if row < parts:
                for lane in range(lanes):
                    r[row, lane] = layers[-1][tick, lane, row]
            else:
                _copy(r[row + shift], r[row])
            _copy(r[row], states[tick, row])
        execute(code, numbers, r, lanes)
        _copy(r[given], rewards[tick])
    return len(states)


@kernel(allocates=True)
def backward(
    execute: Execute,
    code: Code,
    numbers: Vector,
    r: Matrix,
    weights: tuple[Singles, ...],
    states: NDArray[np.float64],
    deltas: tuple[Singles, ...],
) -> None:
    """Carry the adjoint from the last of `states` to the first.

    Args:
        code, numbers: a program from (action, state, adjoints of the features and next state) to
            the adjoints of (action, state).
        weights: each layer's, shape (outputs, inputs).
        deltas: the `slopes`, and a tape for the action. Each becomes the adjoint of a layer's sums.
    """
    ticks, given, lanes = states.shape
    features, parts = weights[0].shape[1] - 1, deltas[-1].shape[2]
    first_output = 2 * given + features - parts
    r[given:first_output] = 0
    passed = [np.empty((lanes, weight.shape[1]), np.float32) for weight in weights]
    for tick in range(ticks - 1, -1, -1):
        for row in range(given):
            _copy(states[tick, row], r[row])
        execute(code, numbers, r, lanes)
        for row in range(given):
            if row < parts:
                for lane in range(lanes):
                    deltas[-1][tick, lane, row] = r[first_output + row, lane]
            else:
                _copy(r[first_output + row], r[first_output + row - given])
        for layer in range(len(weights) - 1, -1, -1):
            np.dot(deltas[layer][tick], weights[layer], passed[layer])
            if layer:
                _multiply(deltas[layer - 1][tick].reshape(-1), passed[layer].reshape(-1))
        for row in range(features):
            for lane in range(lanes):
                r[given + row, lane] = passed[0][lane, row]


@helper(fastmath=True)
def _activate(sums: Singles, slopes: Singles) -> None:
    """Replace x by x / √(1 + x²), whose slope is (1 + x²)^(−3/2)."""
    one = np.float32(1)
    for i in range(len(sums)):
        inverse = one / np.sqrt(one + sums[i] * sums[i])
        sums[i] *= inverse
        slopes[i] = inverse * inverse * inverse


@helper()
def _multiply(values: Singles, factors: Singles) -> None:
    for i in range(len(values)):
        values[i] *= factors[i]


@helper()
def _copy(source: Vector, target: Vector) -> None:
    """Assigning a slice takes several times as long."""
    for i in range(len(source)):
        target[i] = source[i]
