"""A model about one state, for a Kalman filter or LQR."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rigloop_protocol.common.arrays import Matrix, Vector
from rigloop_protocol.program.compiler import compile_program
from rigloop_protocol.program.derivatives import jacobian
from rigloop_protocol.program.graph import Value
from rigloop_protocol.program.runner import run_on_columns


class LinearModel(NamedTuple):
    """x′ = Ax + Bu + w and y = Cx + v, in deviations, where cov w = Q and cov v = R.

    Attributes:
        A, Q: shape (states, states).
        B: shape (states, command parts).
        C: shape (measured signals, states).
        R: shape (measured signals, measured signals), with quantisation. It may be singular.
    """

    A: Matrix
    B: Matrix
    C: Matrix
    Q: Matrix
    R: Matrix


def jacobian_at(outputs: Sequence[Value], wrt: Sequence[Value], point: Vector) -> Matrix:
    """Return ∂outputs/∂wrt where the inputs `wrt` equal `point`: shape (outputs, inputs)."""
    column = {value: place for place, value in enumerate(wrt)}
    slopes = np.zeros((len(outputs), len(wrt)))
    computed = [row for row, output in enumerate(outputs) if output not in column]
    for row, output in enumerate(outputs):  # A long delay line only passes its inputs on.
        if output in column:
            slopes[row, column[output]] = 1
    entries = [entry for row in jacobian([outputs[r] for r in computed], wrt) for entry in row]
    found = run_on_columns(compile_program(wrt, entries), point[:, None])
    slopes[computed] = found.reshape(-1, len(wrt))
    return slopes
