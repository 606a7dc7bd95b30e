"""The second fit: all equations at once, by maximum likelihood through a Kalman filter.

It finds what one equation at a time cannot: friction that sticks, hidden states, drifting loads,
and the delay of a plant under feedback.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from rigloop_simulator.identified.model import Model
from rigloop_trainer.identification.candidates import structure_of
from rigloop_trainer.identification.feedback import CLOSED_LOOP, feedback_share
from rigloop_trainer.identification.objectives import Criterion, likelihood
from rigloop_trainer.identification.optimiser import Fit, minimise
from rigloop_trainer.identification.restructuring import (
    actuator_lags,
    coloured,
    gear_backlash,
    higher_orders,
    is_sound,
    loads_of,
    lower_orders,
    more_loads,
    smoother_loads,
    wide_backlash,
    with_noise,
)
from rigloop_trainer.identification.series import Series
from rigloop_trainer.identification.stepwise import ITERATIONS, bic_gain, improve

WORK = 2e8  # instructions, times lanes, in one pass over a log
FEWEST_ROWS = 600  # A model that is too large to be fitted to this many keeps its first fit.
PRODUCTS = 40
MAX_ROUNDS = 5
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
        curved = not closed and coloured(series, fit)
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
        if any(term.effect in ("floor", "ceiling") for term in plain.model.terms):
            plain = settled(plain.model)  # Until those were found, the misses hid the sensor noise.
        best = plain if bic_gain(best, plain) < PLAIN * len(series) * closed else best
    # Loads go first: a higher order can mimic one, by a pole and a zero that hide the gain.
    moves = [lower_orders, gear_backlash, wide_backlash, actuator_lags, more_loads, smoother_loads]
    for move in moves + [higher_orders] * MAX_ROUNDS:
        trials = [t for t in map(fitted, move(series, best)) if is_sound(t.model, best.model)]
        leader = max(trials, key=partial(_gain, old=best), default=best)
        if _gain(leader, best) > PLAIN * len(series) * (move is wide_backlash):
            best = polished(leader)
        elif move is higher_orders:
            break
    orders = structure_of(best.model).orders
    close = [
        fit.model
        for fit in tried
        if bic_gain(fit, best) > -PLAUSIBLE * (len(fit.model.moving) <= len(best.model.moving))
        and is_sound(fit.model, best.model)
    ]
    return Refined(best, [model for model in close if structure_of(model).orders != orders][:2])


def _gain(new: Fit, old: Fit) -> float:
    """Return the gain in BIC, less what a hidden state must earn, since a law must track it."""
    added = [len(fit.model.moving) - len(loads_of(fit.model)) for fit in (new, old)]
    cost = PLAUSIBLE + STATE * new.quadratic.rows / new.quadratic.overdispersion
    return bic_gain(new, old) - cost * float(np.sign(added[0] - added[1]))
