"""Solve the small linear systems that learning ends in."""

import numpy as np
from scipy.linalg import lapack

from rigloop_protocol.arrays import Matrix, Vector
from rigloop_protocol.errors import InputError

SINGULAR = 1e-14  # The reciprocal condition number below which a direct solution is noise.
NEGLIGIBLE = 1e-12  # Singular values under this share of the largest count as zero.


class Solver:
    """Solves A w = b for any b; if A is singular, in least squares and with the least norm.

    Args:
        squares: each feature's sum of squares. Dividing by their roots keeps a feature that is
            merely small from being taken for a missing one.
        svd: use the singular value decomposition even if A is regular.
    """

    def __init__(self, matrix: Matrix, squares: Vector, svd: bool = False) -> None:
        check_finite(matrix)
        # Features that no sample reaches keep a weight of zero. Tiles have many.
        self._used = np.flatnonzero(squares > 0)
        self._scale = 1 / np.sqrt(squares[self._used])
        self.singular = len(self._used) < len(squares)
        if self.singular:
            matrix = matrix[np.ix_(self._used, self._used)]
        matrix = matrix * self._scale * self._scale[:, None]
        self._inverse: Matrix | None = None
        if len(matrix) and not svd:
            self._factors, self._pivots, zero_pivot = lapack.dgetrf(matrix)
            norm = np.abs(matrix).sum(axis=0).max()
            if not zero_pivot and lapack.dgecon(self._factors, norm)[0] > SINGULAR:
                return
        left, values, right = np.linalg.svd(matrix)
        kept = values > NEGLIGIBLE * values.max(initial=0)
        self._inverse = right[kept].T / values[kept] @ left[:, kept].T
        self.singular |= not kept.all()

    def __call__(self, vector: Vector) -> Vector:
        check_finite(vector)
        weights, scaled = np.zeros(len(vector)), vector[self._used] * self._scale
        if self._inverse is None:
            weights[self._used] = lapack.dgetrs(self._factors, self._pivots, scaled)[0]
        else:
            weights[self._used] = self._inverse @ scaled
        weights[self._used] *= self._scale
        return weights


def check_finite(sums: Matrix) -> None:
    if not np.isfinite(sums).all():
        raise InputError(
            "some features or rewards overflow or are not numbers. Check the basis and the units "
            "against the size of the readings."
        )
