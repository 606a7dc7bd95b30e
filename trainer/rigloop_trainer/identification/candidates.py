"""The terms that a fitted model lacks, and might be better for."""

import numpy as np

from rigloop_simulator.identified.model import Model
from rigloop_simulator.identified.terms import MAX_DELAY, Effect, Factor, Source, Term
from rigloop_trainer.identification.library import Structure, library_for, reverses, speed_of
from rigloop_trainer.identification.optimiser import STEP, unit_of
from rigloop_trainer.identification.series import Series

# A flaw of no size has no slope, or a misleading one. So each is tried at this share of its unit.
SECANTS: dict[Effect, float] = {"dead_zone": 0.05, "backlash": 0.05, "floor": 0.3, "ceiling": 0.3}
FEWEST_LEVELS = 5
SUPPORT = 0.02  # of the ticks


def structure_of(model: Model) -> Structure:
    orders = [
        sum(s.role == "rate" and s.place == i for s in model.moving) + 1
        for i in range(len(model.sensors))
    ]
    curved = any(len(term.factors) > 1 for term in model.terms)
    direct = {s for t in model.terms if t.target.role != "lagged" for s in t.sources("command")}
    lagged = tuple(source for source in model.moving if source.role == "lagged")
    return Structure(tuple(orders), tuple(sorted(direct)), not curved, lagged)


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
    found += _friction(series, model) + _actuator_flaws(series, model) + _mechanics(series, model)
    for term in (term for term in model.terms if term.is_lag):
        level = Factor("clipped", term.target)  # A tank drains faster or slower as it fills.
        found += [Term("divisor", term.target, (level,)), Term("ceiling", term.target)]
    steps = {t: unit_of(model, t) * SECANTS.get(t.effect, STEP) for t in found}
    for term in (
        term for term in steps if term.effect == "ceiling" and term.target.role == "lagged"
    ):
        steps[term] *= 2  # A lag stays well inside its command's range.
    present = set(model.terms)
    return {term: step for term, step in steps.items() if term not in present}


def _friction(series: Series, model: Model) -> list[Term]:
    """Return Coulomb friction on each speed; where it has that, stiction and its reactions."""
    found, has = [], model.weight_of()
    for place in (place for place in series.moving if place < series.task.reading_size):
        speed = speed_of(model, place)
        if (
            reverses(model.scale_of[speed]) and not model.sensors[place].wraps
        ) or speed.role == "rate":
            found.append(Term("friction", speed))
        if Term("friction", speed) in has:
            found.append(Term("friction", speed, (Factor("still", speed),)))
            force = (Factor("raw", Source("friction", place)),)
            found += [
                Term("reaction", Source("signal", i), force) for i in series.moving if i != place
            ]
    return found


def _mechanics(series: Series, model: Model) -> list[Term]:
    """Return what an impact at a stop does to the other signals, and inertias that turn."""
    signals, found = [Source("signal", place) for place in series.moving], []
    for place, sensor in enumerate(model.sensors):
        if (sensor.lowest, sensor.highest) != (None, None):
            impact = (Factor("raw", Source("impact", place)),)
            found += [
                Term("reaction", signal, impact) for signal in signals if signal.place != place
            ]
    turning = {f.source for term in model.terms for f in term.factors if f.shape in ("sin", "cos")}
    for cosine in (Factor("cos", angle) for angle in sorted(turning)):
        found += [
            Term("divisor", signal, (cosine,) * power) for signal in signals for power in (1, 2)
        ]
    return found


def _actuator_flaws(series: Series, model: Model) -> list[Term]:
    """Return the flaws that the logged commands would show, apart from a gain and an offset."""
    found = []
    for part in sorted({source._replace(lag=0) for source in model.sent}):
        sent = series.column(part)
        levels = np.unique(sent := sent[np.isfinite(sent)])
        if len(levels) >= FEWEST_LEVELS:
            cut = SECANTS["floor"] * np.ptp(levels) / 2
            shown: dict[Effect, float | np.floating] = {
                "dead_zone": np.mean(np.abs(sent) < cut),
                "backlash": 1,
                "floor": np.mean(sent < levels[0] + cut),
                "ceiling": np.mean(sent > levels[-1] - cut),
            }
            found += [Term(effect, part) for effect, share in shown.items() if share > SUPPORT]
    return found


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
    weights = model.all_weights()
    first = len({term.target for term in model.terms if term.effect == "activation"})
    for neuron in (Source("neuron", first + index) for index in range(count)):
        draws = [random.normal(), *random.normal(0, 1.5 / len(seen) ** 0.5, len(seen))]
        weights |= {
            Term("activation", neuron, p): w for p, w in zip([(), *seen], draws, strict=True)
        }
        for signal in (place for place in series.moving if place < series.task.reading_size):
            weights[Term("change", Source("signal", signal), (Factor("raw", neuron),))] = 0.0
    return model.with_weights(weights)
