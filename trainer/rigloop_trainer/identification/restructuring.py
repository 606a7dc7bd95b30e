"""Models with another state than a fitted one: more or fewer rates, an actuator's lag, or loads."""

from collections.abc import Iterator

import numpy as np

from rigloop_protocol.common.arrays import Vector
from rigloop_simulator.identified.actuators import gain_terms
from rigloop_simulator.identified.model import Model
from rigloop_simulator.identified.terms import Factor, Source, Term
from rigloop_trainer.identification.candidates import structure_of
from rigloop_trainer.identification.library import Structure
from rigloop_trainer.identification.optimiser import LEAKS, Fit
from rigloop_trainer.identification.prediction import horizon_of
from rigloop_trainer.identification.regression import noise_term, regress
from rigloop_trainer.identification.series import Series
from rigloop_trainer.identification.simulation import without_idle_rates
from rigloop_trainer.identification.structure import may_have_inertia

MAX_ORDER = 8
WHITE = 3.0  # standard errors of the portmanteau test
INERTIA = 0.4  # A rate that carries over less than this from tick to tick may be spurious.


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


def _whiteness(fit: Fit) -> Vector:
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


def coloured(series: Series, fit: Fit) -> list[int]:
    """Return the signals whose innovations are not white, the worst first."""
    colours = dict(zip(series.moving, _whiteness(fit), strict=True))
    return sorted((i for i in colours if colours[i] > WHITE), key=lambda i: -colours[i])


def more_loads(series: Series, fit: Fit) -> Iterator[Model]:
    if signals := coloured(series, fit)[:3]:
        yield _with_loads(fit.model, [Source("load", i) for i in signals], series.typical_length)


def smoother_loads(series: Series, fit: Fit) -> Iterator[Model]:
    if loads := loads_of(fit.model):
        drifts = [load._replace(lag=1) for load in loads]
        yield _with_loads(fit.model, drifts, series.typical_length)


def _inertias(model: Model) -> dict[int, float]:
    """Return the share of each signal's rate that carries over to the next tick."""
    weight, found = model.weight_of(), {}
    for rate in (Source("rate", place) for place in model.rates):
        own = Term("change", Source("signal", rate.place), (Factor("linear", rate),))
        found[rate.place] = weight.get(own, 0) / model.scale_of[rate].spread
    return found


def lower_orders(series: Series, fit: Fit) -> Iterator[Model]:
    model, structure, inertia = fit.model, structure_of(fit.model), _inertias(fit.model)
    spurious = sorted(
        (place for place in inertia if inertia[place] < INERTIA), key=inertia.__getitem__
    )
    for signal in spurious[:1]:
        oldest = Source("rate", signal, structure.orders[signal] - 2)
        weights = model.all_weights()
        kept = {t: w for t, w in weights.items() if oldest not in (t.target, *t.sources("rate"))}
        yield without_idle_rates(model.with_weights(kept))


def gear_backlash(series: Series, fit: Fit) -> Iterator[Model]:
    """Yield the model with backlash before a reading, which friction mimics at each reversal."""
    return _with_backlash(fit.model, coloured(series, fit), 0.4)


def wide_backlash(series: Series, fit: Fit) -> Iterator[Model]:
    """Yield the same with a gap that takes several ticks to cross. A narrow guess shrinks to 0
    there, and friction may even whiten the innovations."""
    rubbing = [term.target.place for term in fit.model.terms if term.effect == "friction"]
    return _with_backlash(fit.model, coloured(series, fit) + rubbing, 2.5)


def _with_backlash(model: Model, signals: list[int], ticks: float) -> Iterator[Model]:
    inertia = _inertias(model)
    for signal in [i for i in signals if inertia.get(i, 0) > INERTIA][:1]:
        width = ticks * model.scale_of[Source("rate", signal)].spread
        smooth = {term: w for term, w in model.all_weights().items() if term.is_smooth}
        yield model.with_weights(smooth | {Term("backlash", Source("signal", signal)): width})


def actuator_lags(series: Series, fit: Fit) -> Iterator[Model]:
    """Yield models in which each command first fills a hidden state, with the rates or without."""
    structure = structure_of(fit.model)
    if len(structure.sent) > len(fit.model.commands) or coloured(series, fit):
        yield from _with_lags(series, fit.model, structure.orders, 0.5)
        yield from lags_for_rates(series, fit.model)


def lags_for_rates(series: Series, model: Model) -> Iterator[Model]:
    if model.rates and len(model.rates) <= len(model.commands):
        rate = min(0.5, 2 / horizon_of(series, 0))
        yield from _with_lags(series, model, (1,) * len(model.sensors), rate)


def _with_lags(
    series: Series, model: Model, orders: tuple[int, ...], rate: float
) -> Iterator[Model]:
    structure = structure_of(model)
    parts = {source.place: source for source in reversed(structure.sent)}
    linear = structure.linear or orders != structure.orders
    for first in _restructured(series, model, Structure(orders, tuple(parts.values()), linear)):
        weights = {_through_lag(term): w for term, w in first.all_weights().items()}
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


def higher_orders(series: Series, fit: Fit) -> Iterator[Model]:
    """Yield the model with one more lag, and with one more mode, where it is least white."""
    structure = structure_of(fit.model)
    for signal in [i for i in coloured(series, fit) if may_have_inertia(series, i)][:1]:
        for more in (1, 2):
            orders = tuple(order + more * (i == signal) for i, order in enumerate(structure.orders))
            later = {s._replace(lag=s.lag + k) for s in structure.sent for k in range(-1, more + 1)}
            sent = tuple(sorted(source for source in later if source.lag >= 0))
            if max(orders) <= MAX_ORDER:
                larger = structure._replace(orders=orders, sent=sent)
                yield from _restructured(series, fit.model, larger)


def _restructured(series: Series, model: Model, structure: Structure) -> Iterator[Model]:
    """Yield a first fit of another structure, with the model's loads, if the log has room."""
    usable = series.usable(max(structure.orders), list(structure.sent))
    if structure.sent and not structure_of(model).lagged and usable.mean() > 0.5:
        first = with_noise(series, regress(series, model.with_weights({}), structure).model)
        loads = {term: w for term, w in model.weight_of().items() if term.is_load}
        yield first.with_weights(first.all_weights() | loads)


def loads_of(model: Model) -> list[Source]:
    return [source for source in model.moving if source.role == "load"]


def _with_loads(model: Model, loads: list[Source], ticks: int) -> Model:
    """Add loads, or their drifts, each of which wanders, and fades over about `ticks`."""
    weights = model.all_weights()
    for load in loads:
        target = load._replace(lag=0) if load.lag else load._replace(role="signal")
        itself, draw = (Factor("raw", load),), load.place + load.lag * len(model.sensors)
        weights[Term("change", target, itself)] = 1.0
        weights[Term("change", load, itself)] = -min(0.01, 3 / ticks)
        size = 0.02 * weights[noise_term(target, draw)]
        weights[noise_term(load, draw + len(model.sensors))] = size
    return model.with_weights(weights)


def is_sound(new: Model, old: Model) -> bool:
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
