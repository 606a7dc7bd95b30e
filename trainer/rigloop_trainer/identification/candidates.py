"""The terms that a fitted model lacks, and might be better for."""

import numpy as np

from rigloop_simulator.identified.model import Model
from rigloop_simulator.identified.terms import MAX_DELAY, Effect, Factor, Source, Term
from rigloop_trainer.identification.library import Structure, library_for, reverses
from rigloop_trainer.identification.optimiser import STEP, unit_of
from rigloop_trainer.identification.series import Series

# A flaw of no size has no slope, or a misleading one. So each is tried at this share of its unit.
SECANTS: dict[Effect, float] = {"dead_zone": 0.05, "backlash": 0.05, "floor": 0.3, "ceiling": 0.3}


def structure_of(model: Model) -> Structure:
    orders = [
        sum(s.role == "rate" and s.place == i for s in model.moving) + 1
        for i in range(len(model.sensors))
    ]
    curved = any(len(term.factors) > 1 for term in model.terms)
    return Structure(tuple(orders), tuple(model.sent), not curved)


def shifted(term: Term, part: int, ticks: int) -> Term | None:
    """Return a term with one part of the command this much later, if that can be."""
    factors = []
    for shape, source in term.factors:
        lag = source.lag + ticks * ((source.role, source.place) == ("command", part))
        if not 0 <= lag <= MAX_DELAY:
            return None
        factors.append(Factor(shape, source._replace(lag=lag)))
    return term._replace(factors=tuple(factors))


def candidates_for(series: Series, model: Model, products: int) -> dict[Term, float]:
    """Return each candidate with its finite difference.

    Args:
        products: the most that each equation is offered of those.
    """
    found, parts = [], range(len(model.commands))
    structure = structure_of(model)._replace(linear=not products)
    for signal in series.moving:
        library = library_for(series, model, structure, signal, products)
        curved = [p for p in library.curved if p[0].shape != "sign" and len(p) < 4]
        found += [Term("change", Source("signal", signal), p) for p in library.linear + curved]
    for term in (
        term for term in model.terms if term.sources("command") and term.effect == "change"
    ):
        moves = (-1, 1) if len(term.factors) > 1 else (-2, -1, 1, 2)
        found += filter(None, (shifted(term, part, ticks) for part in parts for ticks in moves))
    found += _friction(series, model) + _actuator_flaws(model)
    steps = {t: unit_of(model, t) * SECANTS.get(t.effect, STEP) for t in found}
    return {term: step for term, step in steps.items() if term not in set(model.terms)}


def _friction(series: Series, model: Model) -> list[Term]:
    """Return Coulomb friction on each speed; where it has that, stiction and its reactions."""
    found, has = [], model.weight_of()
    for place in (place for place in series.moving if place < series.task.reading_size):
        speed = speed_of(model, place)
        if (
            reverses(model.scale_of[speed]) and not model.sensors[place].wraps
        ) or speed.role == "rate":
            found.append(Term("friction", speed))
        if speed.role == "rate":
            found.append(Term("backlash", Source("signal", place)))
        if Term("friction", speed) in has:
            found.append(Term("friction", speed, (Factor("still", speed),)))
            force = (Factor("raw", Source("friction", place)),)
            found += [
                Term("reaction", Source("signal", i), force) for i in series.moving if i != place
            ]
    return found


def _actuator_flaws(model: Model) -> list[Term]:
    effects: list[Effect] = ["dead_zone", "backlash", "floor", "ceiling"]
    parts = sorted({source._replace(lag=0) for source in model.sent})
    found = [Term(effect, part) for part in parts for effect in effects]
    for part in parts:  # If the commands keep clear of 0, a dead zone is only an offset.
        _, centre, spread, low, high = model.scale_of[part]
        if abs(centre / spread + (low + high) / 2) > 0.55 * (high - low):
            found.remove(Term("dead_zone", part))
    return found


def speed_of(model: Model, signal: int) -> Source:
    return Source("rate" if signal in model.rates else "signal", signal)


def with_sticking(model: Model) -> Model:
    """Return the model with friction that sticks, in place of a sign that would chatter."""
    weights = model.weight_of() | {
        t: 0.0 for t in model.terms if t.is_noise and t not in model.weight_of()
    }
    for place in range(len(model.sensors)):
        speed = speed_of(model, place)
        sign, force = (Factor("sign", speed),), (Factor("raw", Source("friction", place)),)
        if (own := weights.get(Term("change", Source("signal", place), sign), 0)) < 0:
            weights[Term("friction", speed)] = -own
            for term in [term for term in weights if term.factors == sign]:
                share = weights.pop(term) / -own
                if term.target.place != place:
                    weights[Term("reaction", term.target, force)] = share
    return model.with_weights(
        {t: w for t, w in weights.items() if t.is_smooth or t.effect != "change"}
    )


def with_neurons(series: Series, model: Model, count: int, random: np.random.Generator) -> Model:
    """Return the model with more neurons, of random weights, that as yet move nothing."""
    library = library_for(series, model, structure_of(model)._replace(linear=True), 0)
    seen = [
        (Factor("clipped" if shape == "linear" else shape, source),)
        for ((shape, source),) in library.linear[1:]
        if source.role == "command" or not source.lag
    ]
    for part in range(len(model.commands)):  # Neighbouring lags are much alike.
        lags = [p for p in seen if p[0].source[:2] == ("command", part)]
        seen = [p for p in seen if p not in lags[2:]]
    weights = dict(zip(model.terms, map(float, model.weights()), strict=True))  # type: ignore[arg-type]
    first = len({term.target for term in model.terms if term.effect == "activation"})
    for neuron in (Source("neuron", first + index) for index in range(count)):
        draws = [random.normal(), *random.normal(0, 1.5 / len(seen) ** 0.5, len(seen))]
        weights |= {
            Term("activation", neuron, p): w for p, w in zip([(), *seen], draws, strict=True)
        }
        for signal in (place for place in series.moving if place < series.task.reading_size):
            weights[Term("change", Source("signal", signal), (Factor("raw", neuron),))] = 0.0
    return model.with_weights(weights)
