"""From a log to a fitted plant, with its error on data that it was not fitted to."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from msgspec.structs import replace

from rigloop_controller.report import Prediction
from rigloop_protocol.common.arrays import Indices, Matrix
from rigloop_protocol.common.errors import InputError
from rigloop_protocol.program.compiler import compile_program
from rigloop_protocol.program.graph import as_value, inputs
from rigloop_protocol.program.runner import run_on_columns
from rigloop_protocol.task.outcome import fails
from rigloop_protocol.task.schema import Task
from rigloop_simulator.plants.fitted import Fitted
from rigloop_trainer.data.transitions import Transitions
from rigloop_trainer.identification.model import Identified, identify
from rigloop_trainer.identification.prediction import errors_of, horizon_of, origins_in
from rigloop_trainer.identification.series import MIN_ROWS, Series, series_of
from rigloop_trainer.identification.structure import plausible_structures
from rigloop_trainer.identification.terms import Structure
from rigloop_trainer.parallel.threads import in_threads

HELD_OUT = 0.2
FORGIVEN = 0.05  # of the predictions: one collision must not decide between structures.
MAX_STARTS = 256
WORTHWHILE = 1.05  # A rate or a lag must cut the error by this factor,
NEGLIGIBLE = 0.05  # beyond this share of the error of guessing no change.
ROUGH = 0.12  # With more error than this, smoothing is tried too.
FEW_SIGNALS = 10  # With more, that would take too long.
SMOOTHINGS = (10.0, 200.0)
PICTURED = 400  # ticks


@dataclass(frozen=True, eq=False)
class FittedLog:
    """A fitted plant, and the evidence for it.

    Attributes:
        states: the plant's hidden state on each sound tick of the log, one a column.
        reliance: how many times its held-out error grows if it is not told the commands.
    """

    series: Series
    model: Identified
    plant: Fitted
    states: Matrix
    horizon: int
    predictions: dict[str, Prediction]
    reliance: float


def fit_plant(task: Task, data: Transitions, seed: int = 0) -> FittedLog:
    """Fit each plausible structure to most of the log, and the one that predicts best to it all."""
    series = series_of(task, data)
    held = np.arange(len(series)) >= (1 - HELD_OUT) * len(series)
    known = series.only(~held)
    if known.usable(False, 0).sum() < MIN_ROWS or not series.usable(False, 0)[held].any():
        raise InputError(
            f"{len(data)} transitions are too few to fit a plant to. Log a few hundred, with "
            "random commands."
        )
    structures, identified = plausible_structures(known), partial(identify, known, seed=seed)
    models = in_threads(identified, structures)

    horizon = horizon_of(series)
    past = max(max(model.plant.memory, any(model.structure.second_order)) for model in models)
    while not len(unseen := origins_in(series, held, horizon, past)):
        horizon, past = max(1, horizon // 2), past // 2
    seen = origins_in(series, ~held, horizon, past)

    def judged(model: Identified) -> list[float]:
        parts = [errors_of(model, series, o, horizon, FORGIVEN) for o in (seen, unseen) if len(o)]
        return [float(part.shares[: task.reading_size].mean()) for part in parts]

    errors = np.array(in_threads(judged, models))
    if (least := errors.mean(axis=1).min()) > ROUGH and task.reading_size <= FEW_SIGNALS:
        close = [s for s, row in zip(structures, errors, strict=True) if row.mean() < 1.5 * least]
        smoother = [s._replace(smoothing=factor) for s in close[-8:] for factor in SMOOTHINGS]
        more = in_threads(identified, smoother)
        models, errors = models + more, np.vstack([errors, *in_threads(judged, more)])
    best = models[_simplest_good([model.structure for model in models], errors)]
    final = identify(series, best.structure, seed)
    states = final.estimates(series, hindsight=True)
    plant = replace(final.plant, starts=_starts(series, final, states).T.tolist())
    sound = series.sound & np.roll(series.sound, 1) & np.isfinite(states).all(axis=0)
    predictions = _predictions(best, series, unseen, horizon)
    blind, told = (errors_of(best, log, unseen, horizon).shares for log in (series.blind(), series))
    reliance = float(np.max((blind + NEGLIGIBLE) / (told + NEGLIGIBLE)))
    return FittedLog(series, final, plant, states[:, sound], horizon, predictions, reliance)


def _simplest_good(structures: list[Structure], errors: Matrix) -> int:
    """Return the structure with the least error for its size.

    Args:
        errors: one row a structure, with its error on the held-out part last.
    """
    sizes = [
        any(s.second_order) + len(s.lags) + 0.5 * any(s.lags) + (s.smoothing > 1)
        for s in structures
    ]
    costs = (errors.mean(axis=1) + NEGLIGIBLE) * WORTHWHILE ** np.array(sizes)
    linear = np.array([structure.linear for structure in structures])
    straight = np.argmin(np.where(linear, costs, np.inf))
    # Curves must prove themselves where they were not fitted, unless the log is plainly curved.
    proven = (errors[:, -1] < errors[straight, -1]) | (errors[:, 0] < errors[straight, 0] / 4)
    return int(np.argmin(np.where(linear | proven, costs, np.inf)))


def _starts(series: Series, model: Identified, states: Matrix) -> Matrix:
    """Return the hidden states in which the log's episodes began, unless they began failed."""
    task, count = series.task, len(series.sensors)
    row = inputs(count)
    signals = dict.fromkeys(task.signals, as_value(0)) | dict(zip(task.measured, row, strict=True))
    failed = run_on_columns(compile_program(row, [fails(task, signals)]), states[:count])[0] != 0
    usable = series.usable(False, 0) & np.isfinite(states).all(axis=0)
    for wanted in (series.begins & usable & ~failed, usable & ~failed, usable):
        if len(ticks := np.flatnonzero(wanted)):
            break
    ticks = ticks[:: len(ticks) // MAX_STARTS + 1]
    starts, changes = states[:, ticks], slice(count, count + sum(model.structure.second_order))
    starts[changes] = states[changes, ticks + 1]  # A first reading shows no change yet.
    return starts


def _predictions(
    model: Identified, series: Series, origins: Indices, horizon: int
) -> dict[str, Prediction]:
    """Return each signal's errors, and a few predictions end to end for a picture."""
    errors = errors_of(model, series, origins, horizon)
    apart = [origins[0]]
    for origin in origins:
        if origin >= apart[-1] + horizon and len(apart) * horizon < PICTURED:
            apart.append(origin)
    shown = np.array(apart)
    logged = series.values[:, shown + np.arange(1, horizon + 1)[:, None]]
    predicted = logged + series.difference(model.predict(series, shown, horizon), logged)

    def rounded(paths: Matrix) -> list[float]:
        return [float(f"{value:.5g}") for value in np.nan_to_num(paths.T).ravel()]

    return {
        name: Prediction(
            float(np.nan_to_num(errors.predicted[index], nan=1e300, posinf=1e300)),
            float(errors.unchanged[index]),
            rounded(logged[index]),
            rounded(predicted[index]),
        )
        for index, name in enumerate(series.task.measured)
    }
