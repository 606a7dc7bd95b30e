"""Local models of a function by central differences. Wide steps see past corners and noise."""

from collections.abc import Callable
from itertools import combinations

import numpy as np

from rigloop_protocol.common.arrays import Matrix, Vector


def quadratic_model(
    function: Callable[[Matrix], Vector], origin: Vector, steps: Vector
) -> tuple[Vector, Matrix]:
    """Return g and H, for which f(origin + z · steps) is about f(origin) + gᵀz + ½ zᵀHz.

    H is made positive semidefinite.

    Args:
        function: takes points as columns.
    """
    unit, (i, j) = np.eye(len(steps)), np.transpose(list(combinations(range(len(steps)), 2)))
    directions = np.vstack([unit, unit[i] + unit[j], unit[i] - unit[j]])
    points = origin + np.vstack([directions, -directions, 0 * steps]) * steps
    heights = function(points.T)
    *around, middle = np.where(np.isfinite(heights), heights, np.nan)  # as beyond a logarithm's end
    ahead, behind = np.reshape(around, (2, -1))
    bends = np.nan_to_num(ahead + behind - 2 * middle)
    along, together, apart = np.split(bends, [len(unit), len(unit) + len(i)])
    hessian = np.diag(along)
    hessian[i, j] = hessian[j, i] = (together - apart) / 4
    values, axes = np.linalg.eigh(hessian)
    gradient = np.nan_to_num(ahead - behind)[: len(unit)] / 2
    return gradient, axes * values.clip(0) @ axes.T
