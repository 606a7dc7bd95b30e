"""The second fit: all equations at once, by maximum likelihood through a Kalman filter.

It finds what one equation at a time cannot: friction that sticks, hidden states, drifting loads,
and the delay of a plant under feedback.
"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from rigloop_protocol.common.arrays import Vector
from rigloop_simulator.identified.actuators import gain_terms
from rigloop_simulator.identified.model import Model
from rigloop_simulator.identified.terms import Factor, Source, Term
from rigloop_trainer.identification.candidates import structure_of
from rigloop_trainer.identification.feedback import CLOSED_LOOP, feedback_share
from rigloop_trainer.identification.library import Structure
from rigloop_trainer.identification.objectives import Criterion, likelihood
from rigloop_trainer.identification.optimiser import LEAKS, Fit, minimise
from rigloop_trainer.identification.prediction import horizon_of
from rigloop_trainer.identification.regression import noise_term, regress
from rigloop_trainer.identification.series import Series
from rigloop_trainer.identification.simulation import without_idle_rates
from rigloop_trainer.identification.stepwise import ITERATIONS, bic_gain, improve
from rigloop_trainer.identification.structure import may_have_inertia

WORK = 2e8  # instructions, times lanes, in one pass over a log
FEWEST_ROWS = 600  # A model that is too large to be fitted to this many keeps its first fit.
PRODUCTS = 40
MAX_ORDER = 8
MAX_ROUNDS = 5
WHITE = 3.0  # standard errors of the portmanteau test
INERTIA = 0.4  # A rate that carries over less than this from tick to tick may be spurious.
PLAIN = 0.1  # a gain in BIC, for each row
STATE = 0.03  # the gain in deviance, for each row, that is worth a hidden state
PLAUSIBLE = 6.0  # the BIC by which a rival may trail


class Refined(NamedTuple):
    """`rivals` are models of other orders, which the log does not rule out."""

    fit: Fit
    rivals: list[Model]


def affordable(series: Series, model: Model, work: float = WORK) -> Series | None:
    """Return as much of the series as a filter can be run over for every weight, if enough."""
    states, terms = len(model.moving) + 1, len(model.terms) + 8 * len(series.moving)
    rows = int(work / ((1.5 * states**3 + terms * (4 + 2 * states)) * terms))
    return series.sample(rows, pieces=5) if rows >= min(len(series), FEWEST_ROWS) else None


def likelihood_for(series: Series, model: Model) -> Criterion:
    """Leave out each episode's first ticks, which commands from before the log may have moved."""
    return likelihood(series, series.since > max((s.lag for s in model.sent), default=0))


def refine(series: Series, first: Model) -> Refined:
    """Return the most likely model for its size, adding states while the innovations ask for it."""
    criterion = likelihood_for(series, first)
    tried: list[Fit] = []
    closed = feedback_share(series) > CLOSED_LOOP

    def fitted(model: Model) -> Fit:
        tried.append(improve(series, criterion, minimise(criterion, model, ITERATIONS), 1))
        return tried[-1]

    def polished(fit: Fit) -> Fit:
        fit = improve(series, criterion, fit, MAX_ROUNDS)
        curved = not closed and _coloured(series, fit)
        return improve(series, criterion, fit, 3, PRODUCTS // len(series.moving)) if curved else fit

    def settled(model: Model) -> Fit:
        return improve(series, criterion, fitted(with_noise(series, model)), MAX_ROUNDS)

    # A curve in the command may stand in for a dead zone. Under feedback, any may be the law's own.
    best = settled(first)
    suspects = [t for t in best.model.terms if len(t.factors) > 1]
    suspects = [t for t in suspects if closed or len(t.sources("command")) == len(t.factors)]
    if suspects:
        kept = {t: w for t, w in best.model.weight_of().items() if t not in suspects}
        plain = settled(best.model.with_weights(kept))
        best = plain if bic_gain(best, plain) < PLAIN * len(series) * closed else best
    # Loads go first: a higher order can mimic one, by a pole and a zero that hide the gain.
    moves = [_lower_orders, _actuator_lags, _more_loads, _smoother_loads]
    for move in moves + [_higher_orders] * MAX_ROUNDS:
        trials = [t for t in map(fitted, move(series, best)) if _is_sound(t.model, best.model)]
        leader = max(trials, key=partial(_gain, old=best), default=best)
        if _gain(leader, best) > 0:
            best = polished(leader)
        elif move is _higher_orders:
            break
    orders = structure_of(best.model).orders
    close = [
        fit.model
        for fit in tried
        if bic_gain(fit, best) > -PLAUSIBLE * (len(fit.model.moving) <= len(best.model.moving))
        and _is_sound(fit.model, best.model)
    ]
    return Refined(best, [model for model in close if structure_of(model).orders != orders][:2])


def _gain(new: Fit, old: Fit) -> float:
    """Return the gain in BIC, less what a hidden state must earn, since a law must track it."""
    added = [len(fit.model.moving) - len(_loads_of(fit.model)) for fit in (new, old)]
    cost = PLAUSIBLE + STATE * new.quadratic.rows / new.quadratic.overdispersion
    return bic_gain(new, old) - cost * float(np.sign(added[0] - added[1]))


def with_noise(series: Series, model: Model) -> Model:
    """Return the model with every noise term that is to be fitted, and no deviation at 0."""
    weights = model.weight_of()
    for signal in series.moving:
        target = Source("signal", signal)
        noises = [Term("sensor_noise", target), noise_term(target, signal)]
        least = 1e-4 * model.scale_of[Source("rate", signal)].spread
        size = max(least, *(weights.get(term, 0.0) for term in noises))
        weights[noises[0]] = max(weights.get(noises[0], 0.0), 0.2 * size)
        weights[noises[1]] = max(weights.get(noises[1], 0.0), 0.003 * size)
        for other in series.moving[: series.moving.index(signal)] if len(series.moving) < 5 else ():
            weights.setdefault(noise_term(target, other), 0.0)
    return model.with_weights(weights)


def colour(fit: Fit) -> Vector:
    """Return how far each signal's innovations are from white, in standard errors (Box-Pierce)."""
    errors, variances = fit.objective.errors(np.array(fit.model.weights())[:, None])
    scores = np.clip(np.nan_to_num(errors / np.sqrt(variances))[:, :, 0], -4, 4)
    rows, found = len(scores), []
    for block in (1, 16) if rows > 1000 else (1,):  # A slow drift hardly shows from tick to tick.
        means = scores[: rows // block * block].reshape(-1, block, scores.shape[1]).mean(axis=1)
        lags = range(1, 1 + min(12, len(means) // 4))
        sums = np.array([np.sum(means[lag:] * means[:-lag], axis=0) for lag in lags])
        statistic = len(means) * np.sum((sums / (np.sum(means**2, axis=0) + 1e-300)) ** 2, axis=0)
        found.append((statistic - len(lags)) / (2 * len(lags)) ** 0.5)
    return np.asarray(np.max(found, axis=0))


def _coloured(series: Series, fit: Fit) -> list[int]:
    """Return the signals whose innovations are not white, the worst first."""
    colours = dict(zip(series.moving, colour(fit), strict=True))
    return sorted((i for i in colours if colours[i] > WHITE), key=lambda i: -colours[i])


def _more_loads(series: Series, fit: Fit) -> Iterator[Model]:
    if signals := _coloured(series, fit)[:3]:
        yield _with_loads(fit.model, [Source("load", i) for i in signals], series.typical_length)


def _smoother_loads(series: Series, fit: Fit) -> Iterator[Model]:
    if loads := _loads_of(fit.model):
        drifts = [load._replace(lag=1) for load in loads]
        yield _with_loads(fit.model, drifts, series.typical_length)


def _lower_orders(series: Series, fit: Fit) -> Iterator[Model]:
    model, weight, structure = fit.model, fit.model.weight_of(), structure_of(fit.model)

    def inertia(place: int) -> float:
        rate = Source("rate", place)
        own = Term("change", Source("signal", place), (Factor("linear", rate),))
        return weight.get(own, 0) / model.scale_of[rate].spread

    for signal in sorted((place for place in model.rates if inertia(place) < INERTIA), key=inertia)[
        :1
    ]:
        oldest = Source("rate", signal, structure.orders[signal] - 2)
        weights = _all_weights(model)
        kept = {t: w for t, w in weights.items() if oldest not in (t.target, *t.sources("rate"))}
        yield without_idle_rates(model.with_weights(kept))


def _actuator_lags(series: Series, fit: Fit) -> Iterator[Model]:
    """Yield a model in which each command first fills a hidden state: as well as the rates,
    or in their place."""
    structure = structure_of(fit.model)
    if len(structure.sent) > len(fit.model.commands) or _coloured(series, fit):
        yield from with_lags(series, fit.model, structure.orders, 0.5)
        yield from lags_for_rates(series, fit.model)


def lags_for_rates(series: Series, model: Model) -> Iterator[Model]:
    if model.rates and len(model.rates) <= len(model.commands):
        rate = min(0.5, 2 / horizon_of(series, 0))
        yield from with_lags(series, model, (1,) * len(model.sensors), rate)


def with_lags(
    series: Series, model: Model, orders: tuple[int, ...], rate: float
) -> Iterator[Model]:
    structure = structure_of(model)
    parts = {source.place: source for source in reversed(structure.sent)}
    linear = structure.linear or orders != structure.orders
    for first in _restructured(series, model, Structure(orders, tuple(parts.values()), linear)):
        weights = {_through_lag(term): w for term, w in _all_weights(first).items()}
        for part, source in parts.items():
            sooner = source._replace(lag=max(0, source.lag - 1))
            weights[Term("change", Source("lagged", part), (Factor("excess", sooner),))] = rate
        yield first.with_weights(weights)


def _through_lag(term: Term) -> Term:
    factors = (
        Factor(shape, Source("lagged", source.place) if source.role == "command" else source)
        for shape, source in term.factors
    )
    return term._replace(factors=tuple(factors))


def _higher_orders(series: Series, fit: Fit) -> Iterator[Model]:
    """Yield the model with one more lag, and with one more mode, where it is least white."""
    structure = structure_of(fit.model)
    for signal in [i for i in _coloured(series, fit) if may_have_inertia(series, i)][:1]:
        for more in (1, 2):
            orders = tuple(order + more * (i == signal) for i, order in enumerate(structure.orders))
            later = {s._replace(lag=s.lag + k) for s in structure.sent for k in range(-1, more + 1)}
            sent = tuple(sorted(source for source in later if source.lag >= 0))
            if max(orders) <= MAX_ORDER:
                yield from _restructured(
                    series, fit.model, Structure(orders, sent, structure.linear)
                )


def _restructured(series: Series, model: Model, structure: Structure) -> Iterator[Model]:
    """Yield a first fit of another structure, with the model's loads, if the log has room."""
    if (
        structure.sent
        and not structure_of(model).lagged
        and series.usable(max(structure.orders), list(structure.sent)).mean() > 0.5
    ):
        first = with_noise(series, regress(series, model.with_weights({}), structure).model)
        loads = {term: w for term, w in model.weight_of().items() if term.is_load}
        yield first.with_weights(_all_weights(first) | loads)


def _loads_of(model: Model) -> list[Source]:
    return [source for source in model.moving if source.role == "load"]


def _all_weights(model: Model) -> dict[Term, float]:
    return {term: row[0] for term, row in zip(model.terms, model.ensemble, strict=True)}


def _with_loads(model: Model, loads: list[Source], ticks: int) -> Model:
    """Add loads, or their drifts, each of which wanders, and fades over about `ticks`."""
    weights = _all_weights(model)
    for load in loads:
        target = load._replace(lag=0) if load.lag else load._replace(role="signal")
        itself, draw = (Factor("raw", load),), load.place + load.lag * len(model.sensors)
        weights[Term("change", target, itself)] = 1.0
        weights[Term("change", load, itself)] = -min(0.01, 3 / ticks)
        size = 0.02 * weights[noise_term(target, draw)]
        weights[noise_term(load, draw + len(model.sensors))] = size
    return model.with_weights(weights)


def _is_sound(new: Model, old: Model) -> bool:
    """A load that fades at once is no load, but a flaw of the fit."""
    leaks = [-w for term, w in new.weight_of().items() if term.target in term.sources("load")]
    return max(leaks, default=0) < LEAKS[1] and not _lost_gain(new, old)


def _lost_gain(new: Model, old: Model) -> bool:
    """Return whether a signal no longer settles at a level that the command sets."""

    def settles(model: Model, signal: Source) -> bool:
        weight = model.weight_of()
        parts = [
            [weight[t] for t in gain_terms(weight, signal, p)] for p in range(len(model.commands))
        ]
        held = any(abs(sum(gains)) > 0.01 * sum(map(abs, gains)) for gains in parts)
        return held or any(signal in t.sources("signal") for t in weight if t.target == signal)

    return any(settles(old, s) and not settles(new, s) for s in old.moving[: len(old.sensors)])
