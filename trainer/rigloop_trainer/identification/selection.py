"""Choose the few terms that explain a target, by stepwise regression."""

import numpy as np

from rigloop_protocol.common.arrays import Indices, Matrix, Vector

MAX_TERMS = 48  # Prices stop most fits far sooner. Coupled links in a clean log need this many.
EXACT = 3e-4  # An error this small a share of the target is not worth another term.
_NEW = 1e-7  # The least share of a term that the chosen ones must leave unexplained.


def select(gram: Matrix, rows: int, prices: Vector, first: Indices) -> Indices:
    """Return the terms that minimise rows · log(squared error) + the sum of their prices.

    Args:
        gram: XᵀX of the terms, with the target as the last of them.
        first: the terms to begin with.
    """
    size = np.sqrt(np.maximum(gram.diagonal(), 1e-300))
    swept = gram / size / size[:, None]
    chosen = np.zeros(len(prices), np.bool_)

    def toggle(term: int) -> None:
        """Sweep a term in or out (Goodnight 1979). The last entry stays the squared error."""
        pivot, column = swept[term, term], swept[term].copy()
        swept[:] -= np.outer(column, column / pivot)
        swept[term] = swept[:, term] = column / abs(pivot)
        swept[term, term] = -1 / pivot
        chosen[term] = not chosen[term]

    for term in first:
        if swept[term, term] > _NEW:
            toggle(term)
    for _ in range(4 * MAX_TERMS + len(first)):
        pivots, error = swept.diagonal()[:-1], max(swept[-1, -1], 0) + EXACT**2
        movable = chosen | (pivots > _NEW)
        after = error - swept[-1, :-1] ** 2 / np.where(movable, pivots, np.inf)
        change = rows * np.log(np.maximum(after, EXACT**2) / error)
        change += np.where(chosen, -prices, prices)
        drops = np.where(chosen, change, np.inf)
        term = int(np.argmin(drops if drops.min() < 0 else change))
        full = chosen.sum() >= min(max(MAX_TERMS, len(first)), rows // 3)
        if change[term] >= 0 or (full and not chosen[term]):
            break
        toggle(term)
    return np.flatnonzero(chosen)
