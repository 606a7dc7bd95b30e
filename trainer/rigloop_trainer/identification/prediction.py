"""How well a plant predicts a log, several ticks ahead, from the commands alone."""

from typing import NamedTuple

import numpy as np

from rigloop_protocol.common.arrays import Flags, Indices, Vector
from rigloop_trainer.identification.model import Identified
from rigloop_trainer.identification.series import Series

MAX_HORIZON = 100
MAX_ORIGINS = 300


class Errors(NamedTuple):
    """Each signal's root mean square error over the horizon, and that of guessing no change."""

    predicted: Vector
    unchanged: Vector

    @property
    def shares(self) -> Vector:
        shares = self.predicted / np.where(self.unchanged > 0, self.unchanged, np.inf)
        return np.nan_to_num(shares, nan=np.inf)


def horizon_of(series: Series) -> int:
    """Return the ticks in which a typical signal moves by most of its spread."""
    values = series.values[:, series.sound]
    spread = series.difference(values, np.median(values, axis=1, keepdims=True)).std(axis=1)
    longest = max(1, min(MAX_HORIZON, series.typical_length // 3, len(series) // 20))
    for horizon in range(1, longest):
        later = np.flatnonzero((series.age >= horizon) & series.sound)
        moved = series.difference(series.values[:, later], series.values[:, later - horizon])
        shares = np.sqrt(np.mean(moved**2, axis=1)) / np.where(spread > 0, spread, 1)
        if np.median(shares[: series.task.reading_size]) > 0.8:
            return horizon
    return longest


def origins_in(series: Series, wanted: Flags, horizon: int, past: int) -> Indices:
    """Return some wanted ticks with `past` ticks behind them, and `horizon` ahead."""
    usable = series.usable(past > 0, past) & wanted
    goes_on = ~np.roll(series.starts, -1) & np.isfinite(series.commands).all(axis=0)
    for ahead in range(1, horizon):
        usable &= np.roll(goes_on, -ahead)
    origins = np.flatnonzero(usable)
    return origins[:: len(origins) // MAX_ORIGINS + 1]


def errors_of(
    model: Identified, series: Series, origins: Indices, horizon: int, forgiven: float = 0.0
) -> Errors:
    """Return the errors from these origins, leaving out the worst share `forgiven` of them."""
    ticks = origins + np.arange(1, horizon + 1)[:, None]
    logged, sound = series.values[:, ticks], series.sound[ticks]
    guesses = [model.predict(series, origins, horizon), series.values[:, None, origins]]
    with np.errstate(over="ignore", invalid="ignore"):
        squares = np.array([series.difference(logged, guess) ** 2 * sound for guess in guesses])
        kept = np.sort(squares.sum(axis=2))[..., : len(origins) - int(forgiven * len(origins))]
        return Errors(*np.sqrt(kept.mean(axis=2) / sound.sum(axis=0).mean()))
