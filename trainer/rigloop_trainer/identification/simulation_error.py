"""The third fit: by the error of long free runs, with a small network if that pays.

Where no model of the class is right, the most likely one spends its weights on the next tick.
Each step here is kept only if it cuts the error on the part of the log that was held out.
"""

from collections.abc import Iterable, Mapping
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
ROUNDS = 5
GROWING = 1.2  # times the error, in runs of twice the length
SEVERAL = 10
OVERLAP = 6
MAX_TICKS = 50_000
MAX_LENGTH = 4000
WORK = 1.5e9  # instructions, times lanes, in one pass over a log
ROWS_PER_WEIGHT = 12


@dataclass(frozen=True, eq=False)
class Runs:
    """Free runs of one length in the wanted part of a series, from a filter's estimates."""

    series: Series
    states: Mapping[Source, Vector]
    origins: Indices
    length: int

    def error(self, model: Model) -> float:
        """Return the root mean square error, as a share of each signal's spread."""
        series, states = self.series, states_for(model, self.series, self.states)
        errors = errors_of(model, series, states, a_few(self.origins, self.length), self.length)
        shares = errors.predicted[series.moving] / series.spreads[series.moving]
        return float(np.nan_to_num(shares.mean(), nan=np.inf, posinf=np.inf))

    def criterion(self, model: Model) -> Criterion:
        """Runs overlap if there is time for that, and are a sample if there is not."""
        ticks = min(MAX_TICKS, WORK / (3 * (len(model.terms) + 20) ** 2))
        stride = self.length * max(1 / OVERLAP, len(self.origins) / ticks)
        return shooting(self.series, self.states, apart(self.origins, int(stride) + 1), self.length)


def runs_in(
    series: Series, model: Model, states: Mapping[Source, Vector], wanted: Flags, length: int
) -> list[Runs]:
    """Return runs of `length`, twice that and so on, as far as the model follows the log.

    While the error still grows with the length, as an integrator's does, a run is hardly more than
    one number to learn from, so the log must hold several.
    """
    settled = min(len(model.moving) + 2, series.typical_length // 4 + 1)
    found: list[Runs] = []
    last = 0.0
    while length <= MAX_LENGTH:
        runs = Runs(series, states, origins_in(series, wanted, length, model.sent, settled), length)
        if len(runs.origins) < max(1, wanted.sum() / 3):
            break
        error = runs.error(model)
        if found and (error > LOST or (error > GROWING * last and length * SEVERAL > len(series))):
            break
        found.append(runs)
        length, last = 2 * length, error
    return found


def fit_runs(
    seen: Runs,
    unseen: list[Runs],
    start: Model,
    others: Iterable[Model],
    random: np.random.Generator,
) -> Fit | None:
    """Return a fit with no noise terms that beats `start` on the held-out runs, if any does.

    Args:
        unseen: the longest count most. Any shortest guard against luck in those few.
        others: more models to start from, if the first shows that there is something to gain.
    """
    series, products = seen.series, PRODUCTS // len(seen.series.moving)

    def score(model: Model) -> float:
        return float(unseen[-1].error(model) * unseen[0].error(model) ** (0.5 * (len(unseen) > 1)))

    def fitted(model: Model, rounds: int) -> Fit:
        kept = {t: w for t, w in model.weight_of().items() if not (t.is_noise or t.is_load)}
        fit = minimise(criterion, model.with_weights(kept), 2 * ITERATIONS)
        return improve(series, criterion, fit, rounds, products)

    criterion, best, least = seen.criterion(start), None, score(start)
    fits = [fitted(start, 1)]
    if seen.error(fits[0].model) > WORTHWHILE * seen.error(start):
        return None
    fits.append(improve(series, criterion, fits[0], ROUNDS, products))
    fits += [fitted(model, ROUNDS) for model in others]
    scores = [score(fit.model) for fit in fits]
    fit = fits[int(np.argmin(scores))]
    larger = len(fit.model.terms) >= sum(not term.is_noise for term in start.terms)
    if min(scores) < WORTHWHILE**larger * least:
        best, least = fit, min(scores)
    for count in NEURONS if min(scores) < least / WORTHWHILE else ():
        model = with_neurons(series, fit.model, count, random)
        if len(model.terms) * ROWS_PER_WEIGHT > len(series) * len(series.moving):
            break
        fit = minimise(seen.criterion(model), model, NETWORK_ITERATIONS)
        if not (error := score(fit.model)) < WORTHWHILE * least:
            break
        best, least = fit, error
    return best
