"""Choose the few terms that matter, by stepwise regression."""

from collections.abc import Callable

import numpy as np

from rigloop_protocol.common.arrays import Flags, Indices, Matrix, Vector

MAX_TERMS = 48  # Penalties stop most fits far sooner. Coupled links in a clean log need this many.
EXACT = 3e-4  # An error this small a share of the target is not worth another term.
_NEW = 1e-7  # The least share of a term that the chosen ones must leave unexplained.


class Tableau:
    """A least-squares problem, with terms swept in and out one at a time (Goodnight 1979).

    Args:
        gram: XᵀX of the terms, with the target as the last of them.
        target_size: the unit of the errors; by default, the target's own length.
    """

    def __init__(self, gram: Matrix, target_size: float | None = None) -> None:
        self._size = np.sqrt(np.maximum(gram.diagonal(), 1e-300))
        self._size[-1] = target_size or self._size[-1]
        self._swept = gram / self._size / self._size[:, None]
        self.chosen = np.zeros(len(gram) - 1, np.bool_)

    @property
    def error(self) -> float:
        return float(self._swept[-1, -1])

    @property
    def weights(self) -> Vector:
        return np.where(self.chosen, self._swept[-1, :-1] * self._size[-1] / self._size[:-1], 0)

    @property
    def movable(self) -> Flags:
        """The chosen terms, and the others that are not just a mix of those."""
        movable: Flags = self.chosen | (self._swept.diagonal()[:-1] > _NEW)
        return movable

    def reach(self, term: int, rise: float) -> float:
        """Return the largest weight of a term left out, for which the error grows by `rise`."""
        pivot, slope = max(self._swept[term, term], 1e-12), self._swept[-1, term]
        root = (slope + (slope**2 + pivot * rise) ** 0.5) / pivot
        return float(root * self._size[-1] / self._size[term])

    def shift(self, weights: Vector) -> None:
        """Add to the target this mix of the chosen terms."""
        self._swept[-1, :-1] += weights * self.chosen * self._size[:-1] / self._size[-1]
        self._swept[:-1, -1] = self._swept[-1, :-1]

    def toggle(self, term: int) -> None:
        swept = self._swept
        pivot, column = swept[term, term], swept[term].copy()
        swept -= np.outer(column, column / pivot)
        swept[term] = swept[:, term] = column / abs(pivot)
        swept[term, term] = -1 / pivot
        self.chosen[term] = not self.chosen[term]

    def descend(
        self, deviance: Callable[[Vector], Vector], penalties: Vector, most: int, positive: Flags
    ) -> None:
        """Add and drop terms while that lowers deviance(error) + the chosen terms' penalties.

        Args:
            positive: terms that are taken only with a weight above 0.
        """
        for _ in range(4 * most):
            pivots, slopes = self._swept.diagonal()[:-1], self._swept[-1, :-1]
            after = self.error - slopes**2 / np.where(self.movable, pivots, np.inf)
            change = deviance(after) - deviance(np.array(self.error))
            change += np.where(self.chosen, -penalties, penalties)
            change = np.where(positive & (slopes <= 0), np.where(self.chosen, -1, 1), change)
            drops = np.where(self.chosen, change, np.inf)
            term = int(np.argmin(drops if drops.min() < 0 else change))
            if not change[term] < 0 or (self.chosen.sum() >= most and not self.chosen[term]):
                break
            self.toggle(term)


def select(gram: Matrix, rows: int, penalties: Vector, first: Indices) -> Indices:
    """Return the terms that minimise the BIC: rows · log(squared error) + their penalties.

    Args:
        gram: XᵀX of the terms, with the target as the last of them.
        first: the terms to begin with.
    """
    tableau = Tableau(gram)
    for term in first:
        if tableau.movable[term]:
            tableau.toggle(term)

    def deviance(error: Vector) -> Vector:
        return np.asarray(rows * np.log(np.maximum(error, 0) + EXACT**2))

    most = min(max(MAX_TERMS, len(first)), rows // 3)
    tableau.descend(deviance, penalties, most, np.zeros(len(penalties), np.bool_))
    return np.flatnonzero(tableau.chosen)
