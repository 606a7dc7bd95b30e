"""Solve the small linear systems that learning ends in."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from rigloop_protocol.arrays import Matrix, Vector
from rigloop_protocol.errors import InputError

SINGULAR = 1e-14  # The reciprocal condition number below which a direct solution is noise.


class Solution(NamedTuple):
    weights: Vector
    singular: bool


def solve(matrix: Matrix, vector: Vector, squares: Vector) -> Solution:
    """Solve A w = b; if A is singular, return the least-squares solution of least norm.

    Args:
        squares: each feature's sum of squares. Dividing by their roots keeps a feature that is
            merely small from being taken for a missing one.
    """
    if not (np.isfinite(matrix).all() and np.isfinite(vector).all()):
        raise InputError(
            "some features or rewards overflow or are not numbers. Check the basis and the units "
            "against the size of the readings."
        )
    scale = 1 / np.sqrt(np.where(squares > 0, squares, 1))
    matrix, vector = matrix * scale * scale[:, None], vector * scale
    factors, pivots, zero_pivot = lapack.dgetrf(matrix)
    if not zero_pivot and lapack.dgecon(factors, np.abs(matrix).sum(axis=0).max())[0] > SINGULAR:
        return Solution(lapack.dgetrs(factors, pivots, vector)[0] * scale, singular=False)
    return Solution(np.linalg.lstsq(matrix, vector, rcond=1e-12)[0] * scale, singular=True)
