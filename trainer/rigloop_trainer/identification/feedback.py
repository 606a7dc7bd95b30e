"""How far a log's commands were chosen by a controller."""

import numpy as np

from rigloop_protocol.common.arrays import Matrix
from rigloop_simulator.identified.model import Model
from rigloop_simulator.identified.terms import Source
from rigloop_trainer.identification.kalman import KalmanFilter
from rigloop_trainer.identification.series import Series

CLOSED_LOOP = 0.15  # the least `feedback_share` of a controller's log
MEMORY = 12  # ticks


def feedback_share(series: Series) -> float:
    """Return the share of a command's news that the readings foretell, for the part with the most.

    Its news is what its own past leaves open. The share is 0 in an open loop, and 1 with no dither.
    """
    parts, signals = range(len(series.sent)), series.moving
    sent = [Source("command", part, lag) for lag in range(4) for part in parts]
    readings = [Source("signal", i) for i in signals]
    readings += [Source("rate", i, lag) for i in signals for lag in range(2)]
    ticks = series.usable(3, sent)
    commands, past = np.split(series.columns(sent)[:, ticks], [len(parts)])
    return _explained(commands, past, series.columns(readings)[:, ticks])


def noise_fed_back(series: Series, model: Model) -> float:
    """Return the share of a command's variance that answers a model's recent innovations."""
    errors, variances = KalmanFilter(model, series).innovations(np.array(model.weights())[:, None])
    with np.errstate(all="ignore"):
        scores = np.clip(np.nan_to_num(errors / np.sqrt(variances))[:, :, 0].T, -4, 4)
    recent = np.vstack([np.roll(scores, lag, axis=1) for lag in range(MEMORY)])
    now = [Source("command", part) for part in range(len(series.sent))]
    ticks = series.usable(1, now)
    return _explained(series.columns(now)[:, ticks], recent[:0, ticks], recent[:, ticks])


def _explained(targets: Matrix, known: Matrix, causes: Matrix) -> float:
    """Return the largest partial R² of a target on the causes, beyond chance. Each is a row."""
    rows, left = targets.shape[1], []
    if rows < 2 * (1 + len(known) + len(causes)):
        return 0.0
    for table in (known, np.vstack([known, causes])):
        centred = table - table.mean(axis=1, keepdims=True)
        given = np.vstack(
            [np.ones(rows), centred / (centred.std(axis=1, keepdims=True) + 1e-300)]
        ).T
        errors = targets.T - given @ np.linalg.lstsq(given, targets.T, rcond=1e-9)[0]
        left.append(
            np.sum(errors**2, axis=0) / (rows - given.shape[1])
            + 1e-9 * targets.var(axis=1)
            + 1e-300
        )
    return float(np.max(1 - left[1] / left[0]))
