"""What a fit minimises: a deviance, −2 log likelihood, of prediction errors e with variances S.

    Σ ρ(e² / S) + log S,   where ρ is itself up to `OUTLIER` deviations, and logarithmic beyond

The errors are a Kalman filter's innovations, which is unbiased under feedback too, or those of
free runs, which is the better guide where no model of the class is quite right.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from rigloop_protocol.common.arrays import Flags, Indices, Matrix, Vector
from rigloop_simulator.identified.model import Model
from rigloop_simulator.identified.terms import Source
from rigloop_trainer.identification.kalman import KalmanFilter
from rigloop_trainer.identification.prediction import FreeRuns
from rigloop_trainer.identification.series import Series

OUTLIER = 4.0
BLOCKS = 24


class Quadratic(NamedTuple):
    """deviance(θ + δ) ≈ deviance(θ) + 2 gradientᵀδ + δᵀ information δ, by Gauss-Newton.

    `overdispersion` is how many times less the errors tell than independent ones would.
    """

    gradient: Vector
    information: Matrix
    overdispersion: float
    rows: int


@dataclass(frozen=True)
class Objective:
    """`errors` takes weights (terms, lanes) to e and S, each (ticks, signals, lanes).

    S may have one tick only, which then stands for all.
    """

    errors: Callable[[Matrix], tuple[Matrix, Matrix]]

    def deviance(self, weights: Matrix) -> Vector:
        with np.errstate(all="ignore"):
            errors, variances = self.errors(weights)
            squares, limit = errors**2 / variances, OUTLIER**2
            far = squares > limit
            squares[far] = limit * (1 + np.log(squares[far] / limit))
            total = squares.sum(axis=(0, 1)) + len(errors) * np.log(variances).mean(axis=0).sum(0)
        return np.where(np.isfinite(total), total, np.inf)

    def quadratic(self, weights: Vector, steps: Vector) -> Quadratic:
        """Take forward differences with these steps. A weight whose step is 0 is held."""
        free = np.flatnonzero(steps)
        lanes = weights[:, None] + np.pad(np.diag(steps)[:, free], [(0, 0), (1, 0)])
        with np.errstate(all="ignore"):
            errors, variances = self.errors(lanes)
            deviations = np.sqrt(variances[..., :1])
            scores = errors[..., :1] / deviations
            trust = np.minimum(1, OUTLIER / np.abs(scores))
            slopes = [(errors[..., 1:] - errors[..., :1]) * (trust / deviations)]
            targets = [scores * trust]
            if len(variances) > 1:
                slopes.append((variances[..., 1:] / variances[..., :1] - 1) * 0.5**0.5)
                targets.append((1 - targets[0] ** 2) * 0.5**0.5)
            information, blocks = np.zeros((len(weights),) * 2), np.zeros((BLOCKS, len(weights)))
            for slope, target in zip(slopes, targets, strict=True):
                flat = slope.reshape(-1, len(free))
                information[np.ix_(free, free)] += flat.T @ flat
                pieces = (np.array_split(a, BLOCKS) for a in (flat, target.ravel()))
                blocks[:, free] += [part @ piece for piece, part in zip(*pieces, strict=True)]
            sizes = np.where(steps != 0, steps, 1)
            information, blocks = information / sizes / sizes[:, None], blocks / sizes
        wild = ~np.isfinite(information.diagonal())  # A step of these weights diverged.
        information[wild] = information[:, wild] = blocks[:, wild] = 0
        information, blocks = (np.nan_to_num(a, posinf=0, neginf=0) for a in (information, blocks))
        return Quadratic(
            blocks.sum(axis=0), information, _overdispersion(information, blocks), len(errors)
        )


Criterion: TypeAlias = Callable[[Model], Objective]


def likelihood(series: Series, counted: Flags) -> Criterion:
    """Return the prediction-error criterion, over these ticks."""

    def objective(model: Model) -> Objective:
        kalman = KalmanFilter(model, series)
        ticks = np.flatnonzero(counted & kalman.updated)

        def errors(weights: Matrix) -> tuple[Matrix, Matrix]:
            innovations, variances = kalman.innovations(weights)
            return innovations[ticks], variances[ticks]

        return Objective(errors)

    return objective


def shooting(
    series: Series, states: Mapping[Source, Vector], origins: Indices, horizon: int
) -> Criterion:
    """Return the multiple-shooting criterion: free runs from the estimated states at `origins`."""

    def objective(model: Model) -> Objective:
        runs = FreeRuns(model, series, states_for(model, series, states), origins, horizon)

        def errors(weights: Matrix) -> tuple[Matrix, Matrix]:
            found = runs.errors(weights)[series.moving].transpose(1, 0, 2)
            return found, np.mean(found**2, axis=0, keepdims=True) + 1e-300

        return Objective(errors)

    return objective


def states_for(model: Model, series: Series, known: Mapping[Source, Vector]) -> Matrix:
    """Return a model's `moving`, from another's estimates wherever that has the same state."""
    return np.array([known[s] if s in known else series.column(s) for s in model.moving])


def _overdispersion(information: Matrix, blocks: Matrix) -> float:
    """Return tr(H⁻¹ J) / rank, where J is the scatter of the gradient between blocks of time."""
    sizes = np.sqrt(np.where(information.diagonal() > 0, information.diagonal(), np.inf))
    values, vectors = np.linalg.eigh(information / sizes / sizes[:, None])
    kept = values > 1e-10
    scatter = ((blocks - blocks.mean(axis=0)) / sizes @ vectors[:, kept]) ** 2
    return max(1.0, float(np.median(scatter.sum(axis=0) / values[kept]))) if kept.any() else 1.0
