"""Names for the array types that appear in signatures, and arithmetic on arrays of angles."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Vector: TypeAlias = NDArray[np.float64]
Matrix: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.int64]
Flags: TypeAlias = NDArray[np.bool_]


def wrapped(angles: Matrix) -> Matrix:
    """Return the same angles in [−π, π)."""
    return (angles + np.pi) % (2 * np.pi) - np.pi
