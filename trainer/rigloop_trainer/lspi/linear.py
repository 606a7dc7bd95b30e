"""Solve the linear systems that learning ends in.

Each feature is first divided by the root of its sum of squares, so that one that is merely small is
not taken for a missing one. A singular system gets its least-norm solution, in least squares. This
uses NumPy alone, since importing SciPy's LAPACK takes longer than most training.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from rigloop_protocol.common.arrays import Matrix, Vector
from rigloop_protocol.common.errors import InputError

SINGULAR = 1e-14  # The reciprocal condition number below which a direct solution is noise.
NEGLIGIBLE = 1e-12  # Singular values under this share of the largest then count as zero.


class Solution(NamedTuple):
    weights: Vector
    singular: bool


def solve(matrix: Matrix, vector: Vector, squares: Vector, svd: bool = False) -> Solution:
    """Solve A w = b.

    Args:
        squares: each feature's sum of squares.
        svd: use the singular value decomposition even if A is regular.
    """
    check_finite(matrix)
    check_finite(vector)
    used = squares > 0
    if not used.all():  # Features that no sample reaches keep a weight of zero. Tiles have many.
        weights, kept = np.zeros(len(vector)), np.ix_(used, used)
        if used.any():
            weights[used] = solve(matrix[kept], vector[used], squares[used], svd).weights
        return Solution(weights, singular=True)
    scale = squares**-0.5
    matrix, vector = matrix * scale * scale[:, None], vector * scale
    if not svd and (direct := _if_regular(matrix, vector)) is not None:
        return Solution(direct * scale, singular=False)
    least, _, rank, _ = np.linalg.lstsq(matrix, vector, rcond=NEGLIGIBLE)
    return Solution(least * scale, singular=bool(rank < len(vector)))


def _if_regular(matrix: Matrix, vector: Vector) -> Vector | None:
    """For a vector p of standard normals, ‖A⁻¹p‖ is about ‖A⁻¹‖, which gives the condition."""
    sides = _probes(len(vector)).copy()
    sides[:, 0] = vector
    try:
        solved: Matrix = np.linalg.solve(matrix, sides).astype(float, copy=False)
    except np.linalg.LinAlgError:
        return None
    condition = np.linalg.norm(matrix) * np.linalg.norm(solved[:, 1:])
    return solved[:, 0] if condition * SINGULAR < 1 else None


@lru_cache(maxsize=8)
def _probes(size: int) -> Matrix:
    """Return a spare column, then three probes with a total variance of 1 in each row."""
    return np.random.default_rng(0).normal(0, 3**-0.5, (size, 4))


class Regression:
    """Solves G w = b for any number of b, where G is made of symmetric blocks on its diagonal.

    Args:
        blocks: shape (blocks, k, k).
    """

    def __init__(self, blocks: Matrix) -> None:
        check_finite(blocks)
        squares = blocks.diagonal(axis1=1, axis2=2)
        scale = np.where(squares > 0, squares, np.inf)[:, :, None] ** -0.5
        unused = (scale == 0) * np.eye(scale.shape[1])
        values, vectors = np.linalg.eigh(blocks * scale * scale.swapaxes(1, 2) + unused)
        if values.min() < SINGULAR * values.max():
            values[values < NEGLIGIBLE * values.max()] = np.inf
        # G⁻¹ = R Rᵀ. Multiplying that out would lose the digits that nearly equal features need.
        self._root = scale * vectors * values[:, None, :] ** -0.5

    def __call__(self, vector: Vector) -> Vector:
        check_finite(vector)
        half = vector.reshape(len(self._root), 1, -1) @ self._root
        weights: Vector = (self._root @ half.swapaxes(1, 2)).ravel()
        return weights


def check_finite(sums: Matrix) -> None:
    if not np.isfinite(sums).all():
        raise InputError(
            "some features or rewards overflow or are not numbers. Check the basis and the units "
            "against the size of the readings."
        )
