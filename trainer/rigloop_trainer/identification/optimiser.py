"""Fit a model's weights by Levenberg-Marquardt."""

from typing import NamedTuple

import numpy as np

from rigloop_protocol.common.arrays import Matrix, Vector
from rigloop_simulator.identified.model import Model
from rigloop_simulator.identified.terms import OF_COMMANDS, Source, Term
from rigloop_trainer.identification.objectives import Criterion, Objective, Quadratic

ONE_SIDED = ("friction", "dead_zone", "backlash", "floor", "ceiling")
NEURON = 0.2  # of the largest force: the prior deviation of its weight
_FORCES = ("signal", *OF_COMMANDS)
STEP = 1e-7  # of a weight's unit, for a finite difference
SETTLED = 1.0  # a gain in deviance that is not worth another iteration
DAMPINGS = 10.0 ** np.arange(-4, 4)  # tried side by side, about the last one that served
LEAKS = (1e-5, 0.03)  # the share of a load that fades in a tick


class Fit(NamedTuple):
    """A model of one member, at a minimum of its objective."""

    model: Model
    objective: Objective
    deviance: float
    quadratic: Quadratic


def unit_of(model: Model, term: Term) -> float:
    """Return the size that a term's weight would have, if the term were all that mattered."""
    if term.effect in ("activation", "divisor", "reaction") or term.sources("load"):
        return 1.0
    if term.target.role in OF_COMMANDS:
        if term.effect == "change" and term.factors[0].shape == "excess":
            return 1.0
        scale = model.scale_of[term.target.scaled_as]
        return scale.spread * (scale.high - scale.low) / 2 or 1.0
    return model.scale_of[Source("rate", term.target.place)].spread


def is_deviation(term: Term) -> bool:
    """Return whether a weight is a standard deviation, which is fitted through its square."""
    draws = term.sources("noise")
    own = bool(draws) and (term.target.role == "load" or draws[0].place == term.target.place)
    return own or term.effect == "sensor_noise"


def steps_for(model: Model, weights: Vector) -> Vector:
    """Return each weight's finite difference. A load's coupling has none, for it sets its unit."""
    steps = [
        0.0 if set(term.sources("load")) - {term.target} else unit_of(model, term) * STEP
        for term in model.terms
    ]
    return np.where(list(map(is_deviation, model.terms)), 100 * STEP * weights, steps)


def weight_decay(model: Model) -> Vector:
    """Return the precision of each weight's prior. Only a network's weights have one."""
    weight, precisions = model.weight_of(), np.zeros(len(model.terms))
    for place, term in enumerate(model.terms):
        if term.effect == "activation":
            precisions[place] = 1
        elif term.sources("neuron"):  # A neuron corrects the forces that are there already.
            forces = (t for t in weight if t[:2] == term[:2] and len(t.factors) == 1)
            sizes = [abs(weight[t]) for t in forces if t.factors[0].source.role in _FORCES]
            precisions[place] = (NEURON * max(sizes, default=unit_of(model, term))) ** -2
    return precisions


def prior_means(model: Model) -> Vector:
    """Return what each weight decays to: 0, but a neuron's inputs stay near where they are."""
    return np.where(
        [term.effect == "activation" for term in model.terms], np.array(model.weights()), 0
    )


def precision_of(model: Model, quadratic: Quadratic) -> Matrix:
    """Return the information with the priors: the network's, and that a deviation is within a
    few times its present size."""
    deviations = np.array(list(map(is_deviation, model.terms)))
    nearby = deviations / (np.array(model.weights()) ** 2 + 1e-200)
    prior: Matrix = np.diag(weight_decay(model) * quadratic.overdispersion + nearby)
    return quadratic.information + prior


def minimise(criterion: Criterion, model: Model, iterations: int, noise_only: bool = False) -> Fit:
    """Return the best weights for a model's terms, from those that it has."""
    objective, terms, decay = criterion(model), model.terms, weight_decay(model)
    weights, means, damping = np.array(model.weights()), prior_means(model), 1e-5
    free = np.array([term.is_noise or not noise_only for term in terms])
    deviations = np.array(list(map(is_deviation, terms)))[:, None]
    low, high = np.transpose(list(map(_bounds, terms)))[:, :, None]
    deviance = float(objective.deviance(weights[:, None])[0])
    for _ in range(iterations):
        quadratic = objective.quadratic(weights, steps_for(model, weights) * free)
        prior = decay * quadratic.overdispersion
        gradient = quadratic.gradient + prior * (weights - means)
        held = (
            ~free
            | ((weights <= low[:, 0]) & (gradient > 0))
            | ((weights >= high[:, 0]) & (gradient < 0))
        )
        moves = np.zeros((len(terms), len(DAMPINGS)))
        precision = precision_of(model, quadratic)[np.ix_(~held, ~held)]
        moves[~held] = _damped_steps(precision, gradient[~held], damping * DAMPINGS)
        now = weights[:, None]
        grown = now * np.sqrt(np.clip(1 + 2 * moves / np.where(now, now, 1), 0.05, 20))
        trials = np.clip(np.where(deviations, grown, now + moves), low, high)
        deviances = objective.deviance(trials)
        costs = deviances + prior @ (trials - means[:, None]) ** 2
        best = int(costs.argmin())
        gain = deviance + float(prior @ (weights - means) ** 2) - float(costs[best])
        if gain > 0:
            weights, deviance = trials[:, best], float(deviances[best])
            model = model.with_weights(dict(zip(terms, weights, strict=True)))
        elif damping < 0.01:  # Every step was too bold.
            damping = min(1, damping * 1e6)
            continue
        damping = float(np.clip(damping * DAMPINGS[best], 1e-9, 1))
        if not gain > max(SETTLED * quadratic.overdispersion**0.5, 2e-4 * quadratic.rows):
            break
    return Fit(model, objective, deviance, quadratic)


def _bounds(term: Term) -> tuple[float, float]:
    if term.target in term.sources("load"):
        return -LEAKS[1], -LEAKS[0]
    if term.is_lag:
        return 1e-4, 1.0
    return 0.0 if term.effect in ONE_SIDED and not term.factors else -np.inf, np.inf


def _damped_steps(precision: Matrix, gradient: Vector, dampings: Vector) -> Matrix:
    """Return −(H + λ diag H)⁻¹ g for each damping λ, one a column."""
    sizes = np.sqrt(np.where(precision.diagonal() > 0, precision.diagonal(), np.inf))
    values, vectors = np.linalg.eigh(precision / sizes / sizes[:, None])
    along = (vectors.T @ (gradient / sizes))[:, None] / (np.abs(values)[:, None] + dampings)
    steps: Matrix = -(vectors @ along) / sizes[:, None]
    return steps
