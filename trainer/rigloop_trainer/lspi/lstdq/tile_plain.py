"""What each operation on a tile means, in plain Numba. `tile_vectors` does the same, faster.

A `place` counts numbers from the start of a contiguous array, and is not checked.
"""

import numpy as np

from rigloop_protocol.common.arrays import Matrix
from rigloop_protocol.program.kernels import helper

ROWS, COLUMNS = 10, 8  # Ten sums in flight hide the time that one takes.
STRIP = COLUMNS


@helper()
def zeros() -> Matrix:
    return np.zeros((ROWS, COLUMNS))


@helper()
def load(array: Matrix, place: int, step: int) -> Matrix:
    """Return the tile that begins at `place`, with its rows `step` apart."""
    tile = np.empty((ROWS, COLUMNS))
    for row, column in np.ndindex(ROWS, COLUMNS):
        tile[row, column] = array.flat[place + row * step + column]
    return tile


@helper()
def plus_outer(tile: Matrix, u: Matrix, u_place: int, step: int, v: Matrix, v_place: int) -> Matrix:
    """Return the tile plus the outer product of u[u_place::step] and v[v_place:]."""
    total = tile.copy()
    for row, column in np.ndindex(ROWS, COLUMNS):
        total[row, column] += u.flat[u_place + row * step] * v.flat[v_place + column]
    return total


@helper()
def add_to(array: Matrix, place: int, step: int, factor: float, tile: Matrix) -> None:
    """Add a multiple of the tile to the one that `load` would return."""
    for row, column in np.ndindex(ROWS, COLUMNS):
        array.flat[place + row * step + column] += factor * tile[row, column]


@helper()
def store_turned(array: Matrix, place: int, step: int, tile: Matrix) -> None:
    """Store the transpose of the tile's first COLUMNS rows, in order."""
    for row, column in np.ndindex(COLUMNS, COLUMNS):
        array.flat[place + row * step + column] = tile[column, row]


@helper()
def prefetch(array: Matrix, place: int) -> None:
    """Begin to fetch a place from memory. It may be past the array's end."""
