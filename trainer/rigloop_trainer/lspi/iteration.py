"""Repeat an improvement of the weights until they settle, cycle or run out of iterations."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from rigloop_protocol.common.arrays import Matrix
from rigloop_protocol.common.errors import RunError

TOLERANCE = 1e-9  # of the weights' own size, so that the reward's unit does not matter
DRIFT = 1e-6  # Sums are updated, not made afresh, so a cycle comes back only this near its start.
LONGEST_CYCLE = 20
DIVERGED = 1e100  # Past this, the next squares would overflow.

Progress: TypeAlias = Callable[[int, Matrix], None]
"""Hears each iteration's number and weights."""


@dataclass
class Fit:
    """What a method returns. `changes` has the distance moved in each iteration."""

    weights: Matrix
    converged: bool = False
    changes: list[float] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    details: dict[str, Any] = field(default_factory=dict)


def iterate(
    improve: Callable[[Matrix], Matrix],
    start: Matrix,
    cap: int,
    progress: Progress | None,
    settles: bool = True,
) -> Fit:
    """Return the last of at most `cap` iterates. A method that never `settles` expects the cap."""
    fit = Fit(start)
    earlier: deque[Matrix] = deque(maxlen=LONGEST_CYCLE)
    for iteration in range(1, cap + 1):
        earlier.append(fit.weights)
        fit.weights = improve(fit.weights)
        check_bounded(fit.weights)
        if progress is not None:
            progress(iteration, fit.weights)
        distances = np.sqrt(np.square(np.array(earlier) - fit.weights).sum(axis=(1, 2)))
        fit.changes.append(float(distances[-1]))
        step, size = fit.changes[-1], float(np.linalg.norm(fit.weights))
        if step <= TOLERANCE * size:
            fit.converged = True
            return fit
        # Weights that swing ever less are also near earlier ones, but not far nearer than a step.
        (repeats,) = (distances <= min(DRIFT * size, 1e-3 * step)).nonzero()
        if len(repeats):
            length = len(earlier) - repeats[-1]
            fit.notes.append(f"Stopped in a cycle of {length} policies, and kept the last.")
            return fit
    if settles:
        fit.notes.append(f"Stopped at the cap of {cap} iterations, and kept the last.")
    return fit


def check_bounded(weights: Matrix) -> None:
    """Fail if the weights have run away, as those of methods that bootstrap can."""
    if not np.abs(weights).max() < DIVERGED:
        raise RunError(
            "the weights grew without bound. Use a smaller step size if the method has one, a "
            "lower discount, or the method lspi."
        )
