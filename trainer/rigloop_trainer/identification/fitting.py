"""Up to three fits, each dearer than the last, and tried only where the log is worth it."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from rigloop_protocol.common.arrays import Flags, Matrix
from rigloop_simulator.identified.model import Model
from rigloop_trainer.identification import refinement
from rigloop_trainer.identification.ensemble import Uncertainty, uncertainty_of
from rigloop_trainer.identification.feedback import noise_fed_back
from rigloop_trainer.identification.kalman import KalmanFilter
from rigloop_trainer.identification.library import blank_model
from rigloop_trainer.identification.optimiser import minimise
from rigloop_trainer.identification.prediction import errors_of, horizon_of
from rigloop_trainer.identification.refinement import (
    affordable,
    likelihood_for,
    refine,
)
from rigloop_trainer.identification.regression import Regressed, regress
from rigloop_trainer.identification.restructuring import lags_for_rates, with_noise
from rigloop_trainer.identification.screening import best_structure, held_out_origins
from rigloop_trainer.identification.series import Series
from rigloop_trainer.identification.simulation_error import fit_runs, runs_in
from rigloop_trainer.identification.stepwise import ITERATIONS

Estimator: TypeAlias = Callable[[Series, bool], Matrix]
HELD_OUT, MANY_EPISODES = 0.2, 10
MAX_ROWS = 8000  # More would cost time, and hardly sharpen a regression.
WORTH_REFINING = 8.0  # rows, times the share of the motion that is left unexplained
WORTH_SHOOTING = 600  # rows
SHORTEST_RUN = 16  # ticks. Shorter runs say little that the innovations do not.
WORSE = 1.3  # times the held-out error, at which a more likely model is given up
FEEDBACK = 0.1  # of the command's variance


class Estimated(NamedTuple):
    """A model of one member, and how its `moving` is estimated, with hindsight or without."""

    model: Model
    estimates: Estimator


class Fitted(NamedTuple):
    """`validated` saw nothing of the held-out part. `final` is the same, fitted to all."""

    validated: Estimated
    final: Estimated
    uncertainty: Uncertainty


def held_out(series: Series) -> Flags:
    """Return every fifth of many short episodes, or else the last fifth of the ticks.

    Where logs differ, the last alone would favour whichever model best guesses what it never saw.
    """
    episodes = np.cumsum(series.since == 0)
    lengths = np.bincount(episodes)
    short = np.flatnonzero((lengths > 0) & (lengths < HELD_OUT * len(series)))
    if len(short) >= MANY_EPISODES:
        return np.isin(episodes, short[:: -round(1 / HELD_OUT)])
    return np.arange(len(series)) >= (1 - HELD_OUT) * len(series)


def fit(whole: Series, random: np.random.Generator) -> Fitted:
    """Return the best model that the series is worth."""
    series = whole.sample(MAX_ROWS, pieces=10)
    blank, held = blank_model(whole), held_out(series)
    structure = best_structure(series, blank, held)
    first = regress(series.only(~held), blank, structure)
    best = Estimated(first.model, first.estimates)
    error = _held_out_error(series, first.model)
    share = error(best)

    refined, fed_back = None, False
    if known := _worth_refining(series.only(~held), first, share, len(whole)):
        refined = refine(known, first.model)
        most_likely = _filtered(refined.fit.model)
        fed_back = noise_fed_back(known, refined.fit.model) > FEEDBACK
        # Under feedback, later commands give away the noise, and a wrong model predicts best.
        if fed_back or error(most_likely) < WORSE * share:
            best = most_likely
        else:
            refined = None
        if (
            not fed_back
            and len(whole) >= WORTH_SHOOTING
            and (found := _by_runs(whole, best, random))
        ):
            return found
    if refined and (sample := affordable(whole, refined.fit.model, 4 * refinement.WORK)):
        criterion = likelihood_for(sample, refined.fit.model)
        final = minimise(criterion, refined.fit.model, ITERATIONS)
        cholesky, rivals = uncertainty_of(sample, criterion, final)
        return Fitted(best, _filtered(final.model), Uncertainty(cholesky, refined.rivals + rivals))
    last = regress(series, blank, structure)
    validated = Estimated(first.model, first.estimates)
    return Fitted(validated, Estimated(last.model, last.estimates), Uncertainty(last.cholesky, []))


def _worth_refining(series: Series, first: Regressed, share: float, rows: int) -> Series | None:
    """Return the ticks to refine a first fit on, if it leaves enough of the motion unexplained."""
    model = first.model
    sticks = any(term.effect == "friction" for term in model.terms)
    # With every state measured, a short log gives the likelihood nothing to add but chance.
    # Nor does a log in which a few large errors would rule it.
    normal = not any(equation.heavy_tailed for equation in first.equations.values())
    informative = model.rates or (normal and rows >= WORTH_SHOOTING)
    enough = informative and min(share, 1) * rows > WORTH_REFINING
    if not (model.sent and (sticks or enough)):
        return None
    horizon = horizon_of(series, max(source.lag for source in model.sent))
    return affordable(series.sample(max(2500, 100 * horizon), pieces=5), model)


def _held_out_error(series: Series, model: Model) -> Callable[[Estimated], float]:
    horizon, origins = held_out_origins(series, held_out(series), model.sent)

    def error(fit: Estimated) -> float:
        states = fit.estimates(series, False)
        return errors_of(fit.model, series, states, origins, horizon).share(series)

    return error


def _filtered(model: Model) -> Estimated:
    return Estimated(model, lambda series, later: KalmanFilter(model, series).estimates(later))


def _by_runs(series: Series, start: Estimated, random: np.random.Generator) -> Fitted | None:
    """Return the fit to free runs, with its noise fitted afterwards, if that is the better."""
    held = held_out(series)
    states = dict(zip(start.model.moving, start.estimates(series, False), strict=True))
    horizon = held_out_origins(series, held, start.model.sent)[0]
    seen, unseen = (runs_in(series, start.model, states, w, horizon) for w in (~held, held))
    if not (seen and unseen) or seen[-1].length < SHORTEST_RUN:
        return None
    others = lags_for_rates(series.only(~held).sample(MAX_ROWS), start.model)
    if not (validated := fit_runs(seen[-1], unseen, start.model, others, random)):
        return None
    every = runs_in(series, start.model, states, held | True, seen[-1].length) or seen[-1:]
    criterion = every[0].criterion(validated.model)
    final = minimise(criterion, validated.model, ITERATIONS)
    cholesky, rivals = uncertainty_of(series, criterion, final)

    sample = series.sample(MAX_ROWS // 2, pieces=5)
    noise = {t: w for t, w in start.model.weight_of().items() if t.is_noise and not t.is_load}
    noisy = with_noise(sample, final.model.with_weights(final.model.weight_of() | noise))
    noisy = minimise(likelihood_for(sample, noisy), noisy, ITERATIONS, noise_only=True).model
    noise = {term: weight for term, weight in noisy.weight_of().items() if term.is_noise}

    def with_that_noise(model: Model) -> Estimated:
        return _filtered(model.with_weights(model.all_weights() | noise))

    uncertainty = Uncertainty(np.pad(cholesky, [(0, len(noise)), (0, 0)]), rivals)
    return Fitted(with_that_noise(validated.model), with_that_noise(final.model), uncertainty)
