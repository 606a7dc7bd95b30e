"""The third fit: by the error of long free runs, with a small network if that pays.

Where no model of the class is right, the most likely one spends its weights on the next tick.
Each step here is kept only if it cuts the error on the part of the log that was held out.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from rigloop_protocol.common.arrays import Flags, Indices, Vector
from rigloop_simulator.identified.model import Model
from rigloop_simulator.identified.terms import Source
from rigloop_trainer.identification.candidates import with_neurons
from rigloop_trainer.identification.objectives import Criterion, shooting, states_for
from rigloop_trainer.identification.optimiser import Fit, minimise
from rigloop_trainer.identification.prediction import a_few, apart, errors_of, origins_in
from rigloop_trainer.identification.series import Series
from rigloop_trainer.identification.stepwise import ITERATIONS, improve

LOST = 0.4  # of a signal's spread: a run that strays further teaches nothing.
WORTHWHILE = 0.9  # of the held-out error
NEURONS = (4, 4, 8)  # added in turn
NETWORK_ITERATIONS = 40
PRODUCTS = 60
WORK = 1.5e9  # instructions, times lanes, in one pass over a log
ROWS_PER_WEIGHT = 12


@dataclass(frozen=True, eq=False)
class Runs:
    """Free runs of one length along a series, from a filter's estimates."""

    series: Series
    states: Mapping[Source, Vector]
    length: int

    def origins(self, model: Model, wanted: Flags) -> Indices:
        longer = [s._replace(lag=s.lag + more) for s in model.sent for more in (0, 8)]
        settled = min(len(model.moving) + 2, self.series.typical_length // 4 + 1)
        return origins_in(
            self.series,
            wanted,
            self.length,
            longer[:: 1 + (self.series.typical_length < 100)],
            settled,
        )

    def error(self, model: Model, origins: Indices) -> float:
        """Return the root mean square error, as a share of each signal's spread."""
        series, states = self.series, states_for(model, self.series, self.states)
        errors = errors_of(model, series, states, a_few(origins, self.length), self.length)
        shares = errors.predicted[series.moving] / series.spreads[series.moving]
        return float(np.nan_to_num(shares.mean(), nan=np.inf, posinf=np.inf))

    def criterion(self, model: Model, origins: Indices) -> Criterion:
        """Runs overlap in a short log, and are a sample of a long one."""
        origins = apart(origins, max(1, self.length // int(np.clip(4000 // len(origins), 1, 4))))
        affordable = WORK / (3 * (len(model.terms) + 20) ** 2 * self.length)
        origins = origins[:: int(len(origins) / max(4, affordable)) + 1]
        return shooting(self.series, self.states, origins, self.length)


def longest_runs(
    series: Series, model: Model, states: Mapping[Source, Vector], held: Flags, horizon: int
) -> Runs | None:
    """Return the longest runs, from `horizon` up, that the model follows and the log can hold."""
    found = None
    while True:
        runs = Runs(series, states, horizon)
        seen, unseen = runs.origins(model, ~held), runs.origins(model, held)
        if len(unseen) < max(1, held.sum() / 4) or len(seen) < (~held).sum() / 4:
            return found
        if found and runs.error(model, apart(seen, horizon)) > LOST:
            return found
        found, horizon = runs, 2 * horizon


def fit_runs(runs: Runs, model: Model, held: Flags, random: np.random.Generator) -> Fit | None:
    """Return a fit with no noise terms that beats `model` on the held-out runs, if one does."""
    series, seen, unseen = runs.series, runs.origins(model, ~held), runs.origins(model, held)
    best, least = None, runs.error(model, unseen)
    weights = {t: w for t, w in model.weight_of().items() if not (t.is_noise or t.sources("load"))}
    model = model.with_weights(weights)
    criterion = runs.criterion(model, seen)
    fit = minimise(criterion, model, 2 * ITERATIONS)
    fit = improve(series, criterion, fit, 4, PRODUCTS // len(series.moving))
    if (error := runs.error(fit.model, unseen)) < WORTHWHILE * least:
        best, least = fit, error
    for count in NEURONS:
        model = with_neurons(series, fit.model, count, random)
        if len(model.terms) * ROWS_PER_WEIGHT > len(series) * len(series.moving):
            break
        criterion = runs.criterion(model, seen)
        fit = minimise(criterion, model, NETWORK_ITERATIONS)
        if not (error := runs.error(fit.model, unseen)) < WORTHWHILE * least:
            break
        best, least = fit, error
    return best
