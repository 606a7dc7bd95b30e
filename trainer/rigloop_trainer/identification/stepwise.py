"""Choose a model's terms by BIC, from the sensitivities of its prediction errors to many more."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rigloop_protocol.common.arrays import Flags, Matrix, Vector
from rigloop_simulator.identified.model import Model
from rigloop_simulator.identified.terms import Term
from rigloop_trainer.identification.candidates import SECANTS, candidates_for, shifted
from rigloop_trainer.identification.objectives import Criterion, Quadratic
from rigloop_trainer.identification.optimiser import (
    ONE_SIDED,
    Fit,
    minimise,
    precision_of,
    prior_means,
    steps_for,
    weight_decay,
)
from rigloop_trainer.identification.selection import Tableau
from rigloop_trainer.identification.series import Series
from rigloop_trainer.identification.simulation import without_idle_rates

ITERATIONS = 12
NEGLIGIBLE = 0.002  # of the errors' variance: no log is long enough to make that worth a term.


def is_slope(term: Term) -> bool:
    """Return whether a term is an entry of A, in x′ = Ax + Bu: one that may decide stability."""
    linear = [factor.shape for factor in term.factors] == ["linear"]
    return linear and not term.sources("command")


def penalty_of(term: Term, quadratic: Quadratic) -> float:
    """Return the BIC penalty: more for a term that is one of many, or of high degree."""
    penalty = float(np.log(quadratic.rows))
    if is_slope(term):
        return penalty * quadratic.overdispersion
    linear = term.is_noise or (term.effect == "change" and len(term.factors) < 2)
    penalty += 3 * bool(term.sources("command")) + (0 if linear else 4 + 2 * len(term.factors))
    return penalty * quadratic.overdispersion + NEGLIGIBLE * quadratic.rows


def bic_gain(new: Fit, old: Fit) -> float:
    """Return how much better one fit is than another of the same errors, for its size."""
    judge = min(new.quadratic, old.quadratic, key=lambda quadratic: quadratic.overdispersion)
    bics = [f.deviance + sum(penalty_of(t, judge) for t in f.model.terms) for f in (old, new)]
    return (bics[0] - bics[1]) / judge.overdispersion if np.isfinite(bics[1]) else -np.inf


@dataclass(frozen=True, eq=False)
class Neighbourhood:
    """A model with its candidates at weight 0, and the deviance near there as a quadratic."""

    wide: Model
    active: Flags
    steps: Vector
    quadratic: Quadratic

    @classmethod
    def of(
        cls, criterion: Criterion, fit: Fit, candidates: Mapping[Term, float]
    ) -> "Neighbourhood":
        model = fit.model
        weights = model.all_weights()
        wide = model.with_weights(weights | dict.fromkeys(candidates, 0.0))
        steps = np.append(steps_for(model, np.array(model.weights())), list(candidates.values()))
        quadratic = criterion(wide).quadratic(np.array(wide.weights()), steps)
        quadratic = quadratic._replace(overdispersion=fit.quadratic.overdispersion)
        return cls(wide, np.arange(len(steps)) < len(weights), steps, quadratic)

    @cached_property
    def weights(self) -> Vector:
        return np.array(self.wide.weights())

    @cached_property
    def fixtures(self) -> Flags:
        """The terms that stay whatever they add: those of noise, loads, lags and a network."""
        loads = [term.is_noise or term.is_load or term.is_lag for term in self.wide.terms]
        fixtures: Flags = np.array(loads) | (weight_decay(self.wide) > 0)
        return fixtures

    @cached_property
    def gram(self) -> Matrix:
        prior = weight_decay(self.wide) * self.quadratic.overdispersion
        target = -(self.quadratic.gradient + prior * (self.weights - prior_means(self.wide)))
        precision = precision_of(self.wide, self.quadratic)
        precision += np.diag(1e-11 * precision.diagonal() + 1e-200)
        return np.block([[precision, target[:, None]], [target, 1]])

    def tableau(self, chosen: Flags, forced: Vector | float = 0.0) -> Tableau:
        """Return the best fit of the chosen terms, with each other one held at `forced`.

        Its error is the deviance, less a constant.
        """
        moves = np.where(chosen, 0, forced - self.weights)
        gram = self.gram.copy()
        pushed = gram[:-1, :-1] @ moves
        gram[-1, -1] += moves @ (pushed - 2 * gram[-1, :-1])
        gram[-1, :-1] = gram[:-1, -1] = gram[-1, :-1] - pushed
        tableau = Tableau(gram, target_size=1.0)
        for term in np.flatnonzero(chosen):
            tableau.toggle(int(term))
        tableau.shift(self.weights)
        return tableau

    def delayed(self, part: int, ticks: int) -> Flags | None:
        """Return the active terms with one part this much later, if all are here."""
        terms = self.wide.terms
        moved = {shifted(t, part, ticks) for t, has in zip(terms, self.active, strict=True) if has}
        chosen = np.array([term in moved for term in terms])
        return chosen if chosen.sum() == len(moved) and (chosen != self.active).any() else None

    def terms_of(self, tableau: Tableau) -> dict[Term, float]:
        """Return a tableau's weights. Noise keeps its own, which a quadratic predicts badly."""
        own = np.array([t.is_noise or bool(t.sources("load")) for t in self.wide.terms])
        secant = np.array([term.effect in SECANTS for term in self.wide.terms]) & ~self.active
        weights = np.where(own, self.weights, tableau.weights)
        weights = np.where(secant, np.clip(weights, self.steps / 2, 3 * self.steps), weights)
        return {self.wide.terms[i]: float(weights[i]) for i in np.flatnonzero(tableau.chosen)}

    def best_terms(self) -> dict[Term, float]:
        """Search stepwise from the active terms, and from those with another delay."""
        terms, parts = self.wide.terms, range(len(self.wide.commands))
        penalties = np.array([penalty_of(term, self.quadratic) for term in terms])
        positive = np.array([term.effect in ONE_SIDED for term in terms])
        firsts = [self.active, *(self.delayed(part, ticks) for part in parts for ticks in (-1, 1))]
        tableaus = [self.tableau(first) for first in firsts if first is not None]
        for tableau in tableaus:
            kept = np.where(self.fixtures, np.where(tableau.chosen, -np.inf, np.inf), penalties)
            tableau.descend(lambda error: error, kept, len(terms), positive)
        return self.terms_of(min(tableaus, key=lambda t: t.error + penalties @ t.chosen))


def improve(series: Series, criterion: Criterion, fit: Fit, rounds: int, products: int = 0) -> Fit:
    """Change a fit's terms, round after round, for as long as the BIC falls."""
    for _ in range(rounds):
        near = Neighbourhood.of(criterion, fit, candidates_for(series, fit.model, products))
        weights = near.best_terms()
        if weights.keys() == set(fit.model.terms) or not weights:
            break
        trial = minimise(criterion, without_idle_rates(fit.model.with_weights(weights)), ITERATIONS)
        if bic_gain(trial, fit) <= 0:  # The quadratic may have led too far: only add.
            added = {term: 0.0 for term in weights if not term.is_lag} | fit.model.weight_of()
            trial = minimise(criterion, fit.model.with_weights(added), ITERATIONS)
            if bic_gain(trial, fit) <= 0:
                break
        fit = trial
    return fit
