"""How well a model predicts a log, several ticks ahead, from the commands alone."""

from typing import NamedTuple

import numpy as np

from rigloop_protocol.common.arrays import Flags, Indices, Matrix, Vector
from rigloop_protocol.program.compiler import compile_program
from rigloop_protocol.program.graph import FALSE, inputs
from rigloop_protocol.program.maths import where
from rigloop_protocol.program.runner import run_on_columns
from rigloop_simulator.identified.model import Model
from rigloop_simulator.identified.terms import Source
from rigloop_trainer.identification.scan import scan
from rigloop_trainer.identification.series import Series

MAX_HORIZON = 100
MAX_ORIGINS = 300
RUN_IN = 100  # ticks
MAX_WORK = 30_000  # ticks of prediction


class FreeRuns:
    """Runs of `horizon` ticks under the logged commands, each from the state at one origin.

    Args:
        states: `model.moving` on each tick of the series.
    """

    def __init__(
        self, model: Model, series: Series, states: Matrix, origins: Indices, horizon: int
    ) -> None:
        moving, weights = model.moving, inputs(len(model.terms))
        (begins, held), sent = inputs(2), inputs(len(model.sent))
        first, carried = inputs(len(moving)), inputs(len(moving))
        resets = [begins if source.role == "lagged" else held for source in moving]
        state = [where(*each) for each in zip(resets, first, carried, strict=True)]
        values = dict(zip(moving + model.sent, state + sent, strict=True))
        after = dict(zip(moving, model.dynamics(values, weights).following(moving), strict=True))
        signals = moving[: len(model.sensors)]
        readings = [after[s] + after.get(s._replace(role="gap"), FALSE) for s in signals]
        given = [begins, held, *sent, *first, *carried]
        self.program = compile_program(given, [*after.values(), *readings], weights)

        # A lag, which only the commands drive, is run in first with the weights on trial.
        self._lead = RUN_IN * any(source.role == "lagged" for source in moving)
        ahead = np.arange(-self._lead, horizon)
        firsts = origins - np.minimum(self._lead, series.age[origins])
        ticks = np.maximum(origins[:, None] + ahead, firsts[:, None])
        flags = [(ticks == firsts[:, None]).ravel(), np.tile(ahead <= 0, len(origins))]
        commands = np.nan_to_num(series.columns(model.sent))[:, ticks.ravel()]
        self._table = np.ascontiguousarray(
            np.vstack([*flags, commands, states[:, ticks.ravel()]]).T
        )
        self._series, self._counted = series, np.tile(ahead >= 0, len(origins))
        self.ticks = ticks.ravel()[self._counted] + 1

    def errors(self, weights: Matrix) -> Matrix:
        """Return logged − predicted on `ticks`, shape (signals, ticks, lanes); 0 where unread."""
        predicted = scan(self.program, self._table, weights)
        predicted = (predicted[self._counted] if self._lead else predicted).transpose(1, 0, 2)
        with np.errstate(invalid="ignore"):
            errors = self._series.difference(self._series.values[:, self.ticks, None], predicted)
        errors[:, ~self._series.sound[self.ticks]] = 0
        return errors


def one_step(model: Model, series: Series, states: Matrix) -> Matrix:
    """Return `model.moving` one tick after each of these states, under the logged commands."""
    sources = model.moving + model.sent
    given = inputs(len(sources))
    dynamics = model.dynamics(dict(zip(sources, given, strict=True)), model.weights())
    program = compile_program(given, dynamics.following(model.moving))
    return run_on_columns(program, [*states, *series.columns(model.sent)])


class Errors(NamedTuple):
    """Each signal's root mean square error over the horizon, and that of guessing no change."""

    predicted: Vector
    unchanged: Vector

    @property
    def shares(self) -> Vector:
        with np.errstate(invalid="ignore"):
            shares = self.predicted / np.where(self.unchanged > 0, self.unchanged, np.inf)
        return np.nan_to_num(shares, nan=np.inf, posinf=np.inf)

    def share(self, series: Series) -> float:
        """Return the mean share over the signals of the state that move."""
        of_state = [place for place in series.moving if place < series.task.reading_size]
        return float(np.mean(self.shares[of_state or series.moving]))


def errors_of(
    model: Model,
    series: Series,
    states: Matrix,
    origins: Indices,
    horizon: int,
    forgiven: float = 0.0,
) -> Errors:
    """Return the errors from these origins, leaving out the worst share `forgiven` of them."""
    runs = FreeRuns(model, series, states, origins, horizon)
    ticks = runs.ticks.reshape(-1, horizon)
    moved = series.difference(series.values[:, ticks], series.values[:, origins, None])
    errors = runs.errors(np.array(model.weights()).reshape(-1, 1)).reshape(moved.shape)
    with np.errstate(over="ignore", invalid="ignore"):
        squares = np.array([errors, moved * series.sound[ticks]]) ** 2
        kept = np.sort(squares.sum(axis=3))[..., : len(origins) - int(forgiven * len(origins))]
        return Errors(*np.sqrt(kept.mean(axis=2) / series.sound[ticks].sum(axis=1).mean()))


def horizon_of(series: Series, delay: int) -> int:
    """Return the ticks in which a typical signal moves by most of its spread, after the delay."""
    longest = max(1, min(MAX_HORIZON + delay, series.typical_length // 3, len(series) // 20))
    spreads = np.where(series.spreads > 0, series.spreads, 1)
    of_state = [place for place in series.moving if place < series.task.reading_size]
    for horizon in range(1, longest):
        later = np.flatnonzero((series.age >= horizon) & series.sound)[:: len(series) // 2000 + 1]
        moved = series.difference(series.values[:, later], series.values[:, later - horizon])
        shares = np.sqrt(np.mean(moved**2, axis=1)) / spreads
        if np.median(shares[of_state or series.moving]) > 0.8:
            return horizon
    return longest


def origins_in(
    series: Series, wanted: Flags, horizon: int, sent: list[Source], settled: int = 2
) -> Indices:
    """Return the wanted ticks with `settled` readings behind them, and `horizon` commands ahead."""
    goes_on = ~np.roll(series.starts, -1) & np.isfinite(series.columns(sent)).all(axis=0)
    breaks = np.append(0, np.cumsum(~(goes_on & wanted)))
    origins = np.flatnonzero(series.usable(settled, sent))
    origins = origins[origins + horizon < len(series)]
    return np.asarray(origins[breaks[origins + horizon] == breaks[origins]])


def a_few(origins: Indices, horizon: int) -> Indices:
    """Return as many of the origins as are worth predicting from, spread evenly."""
    return origins[:: len(origins) // max(1, min(MAX_ORIGINS, MAX_WORK // horizon)) + 1]


def apart(origins: Indices, ticks: int) -> Indices:
    """Return origins that are at least this far apart, each as early as it can be."""
    places = [0]
    while (place := int(np.searchsorted(origins, origins[places[-1]] + ticks))) < len(origins):
        places.append(place)
    return origins[places]
