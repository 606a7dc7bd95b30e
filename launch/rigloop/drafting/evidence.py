"""What the numbers say of how columns bear on one another. All series have the shape (rows,)."""

from collections.abc import Sequence
from itertools import combinations_with_replacement

import numpy as np

from rigloop_protocol.common.arrays import Flags, Indices, Matrix, Vector

_WINDOWS = np.array([1, 2, 3, 6, 16, 64])  # Rows. The long ones span dead time, and average noise.


def influence(series: Sequence[Vector], usable: Flags) -> Matrix:
    """Return the pairwise Granger causality, of shape (columns, columns).

    Entry (i, j) is the adjusted partial R²: the share of the error in predicting j's next value
    from its own past that i's past removes.

    Args:
        usable: shape (rows - 1,), whether the next row follows from each.
    """
    size, rows = len(series), int(usable.sum())
    windows = _WINDOWS[: max(2, np.searchsorted(_WINDOWS, rows / 10))]
    order = len(windows)
    if rows <= 4 * order:
        return np.zeros((size, size))
    # For each column, the means of its last few values, and then its next change.
    terms = np.array([term for x in series for term in (*_means(x, windows)[:, :-1], np.diff(x))])[
        :, usable
    ]
    terms -= terms.mean(axis=1, keepdims=True)
    terms /= np.maximum(np.linalg.norm(terms, axis=1, keepdims=True), 1e-300)
    gram = terms @ terms.T + 1e-9 * np.eye(len(terms))
    pasts = (order + 1) * np.arange(size)[:, None] + np.arange(order)

    def variance(j: int, *others: int) -> float:
        chosen = [*pasts[[j, *others]].ravel(), pasts[j, -1] + 1]
        squares = np.linalg.cholesky(gram[np.ix_(chosen, chosen)])[-1, -1] ** 2
        return float(squares / (rows - len(chosen)))

    alone = [variance(j) for j in range(size)]
    shares = [[i != j and 1 - variance(j, i) / alone[j] for j in range(size)] for i in range(size)]
    return np.maximum(shares, 0.0)


def _means(x: Vector, windows: Indices) -> Matrix:
    sums = np.cumsum(np.append(np.zeros(windows[-1]), x - x[0]))
    return np.array([(sums - np.roll(sums, w))[windows[-1] :] for w in windows])


def _residuals(target: Vector, regressors: Sequence[Vector]) -> Vector:
    """Return what least squares, with an intercept, leaves of the target."""
    if len(target) <= len(regressors) + 1:
        return target
    centred = np.array([(x - x.mean()) / (x.std() or 1) for x in regressors]).T
    left: Vector = target - target.mean()
    weights = np.linalg.lstsq(centred.T @ centred, centred.T @ left, rcond=1e-12)[0]
    left -= centred @ weights
    return left


def _unexplained(target: Vector, regressors: Sequence[Vector]) -> float:
    """Return 1 − R² of the target's changes on the regressors' changes, which ignores trends."""
    changes = np.diff(target)
    if len(changes) < 4 * (len(regressors) + 1) or not changes.var():
        return 1.0
    return float(_residuals(changes, [np.diff(x) for x in regressors]).var() / changes.var())


def is_computed(target: Vector, others: Sequence[Vector]) -> bool:
    """Return whether it is a quadratic, and not linear, function of one row, as rewards are."""
    if len(others) > 12:
        return False
    target, others = target[:2000], [x[:2000] - x[:2000].mean() for x in others]
    products = [*others, *(a * b for a, b in combinations_with_replacement(others, 2))]
    return any(
        _unexplained(target[:-1], [x[rows] for x in products]) < 0.01
        and _unexplained(target[:-1], [x[rows] for x in others]) > 0.1
        for rows in (slice(-1), slice(1, None))
    )


def is_shifted(a: Vector, b: Vector) -> bool:
    """Return whether either series repeats the other's changes a row later."""
    repeats = [(x[2:] == y[1:-1])[np.diff(y[:-1]) != 0] for x, y in ((a, b), (b, a))]
    return any(len(same) > 10 and same.mean() > 0.9 for same in repeats)


def innovations(x: Vector, series: Sequence[Vector], usable: Flags | slice) -> Vector:
    """Return how far the value after each usable row is from its prediction by that row."""
    regressors = [*(s[:-1] for s in series), np.diff(x, prepend=x[0])[:-1]]
    return np.abs(_residuals(np.diff(x)[usable], [r[usable] for r in regressors]))


def jumps_at(rows: Flags, surprises: Sequence[Vector]) -> bool:
    """Return whether some series' innovations are far larger after these rows than after others."""
    return bool(rows.any() and rows.mean() < 0.25) and any(
        np.median(s[rows]) > 3 * np.quantile(s[~rows], 0.75) for s in surprises
    )


def correlation(a: Vector, b: Vector) -> float:
    """Return the size of Pearson's correlation, or 0 where there is none to take."""
    return abs(float(np.corrcoef(a, b)[0, 1])) if len(a) > 2 and a.std() and b.std() else 0.0


def is_rate(rate: Vector, position: Vector) -> bool:
    """Return whether one series goes with the other's change, judged by signs to ignore resets."""
    change = np.sign(np.diff(position))
    agreement = max(abs(change @ np.sign(r)) for r in (rate[1:], rate[:-1], rate[1:] + rate[:-1]))
    return bool(agreement > 0.8 * np.count_nonzero(change))


def has_momentum(x: Vector, series: Sequence[Vector], usable: Flags) -> bool:
    """Return whether its last change foretells its next one, beyond what one row does."""
    if (rows := usable[:-1] & usable[1:]).sum() < 10 * len(series):
        return False
    change, row = np.diff(x), [s[1:-1][rows] for s in series]
    last, following = _residuals(change[:-1][rows], row), _residuals(change[1:][rows], row)
    return bool(last @ following > 0) and correlation(last, following) > 0.5


def distance(reading: Vector, set_point: Vector) -> float:
    """Return the median distance between two series, over the spread of the second."""
    return float(np.median(np.abs(reading - set_point)) / (set_point.std() or np.inf))
