"""The first fit: one equation for each signal, by stepwise generalised least squares."""

import dataclasses
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace
from scipy.linalg import block_diag

from rigloop_protocol.common.arrays import Matrix, Vector
from rigloop_simulator.identified.model import Model
from rigloop_simulator.identified.terms import Factor, Source, Term
from rigloop_trainer.identification.design_matrix import Design
from rigloop_trainer.identification.library import Structure, speed_of, with_midway_angles
from rigloop_trainer.identification.noise import (
    Noise,
    process_noise,
    squared_error,
    whitened,
)
from rigloop_trainer.identification.prediction import one_step
from rigloop_trainer.identification.selection import select
from rigloop_trainer.identification.series import Series

OUTLIER = 6.0  # standard deviations
MAX_OUTLIERS = 0.03
HEAVY_TAILS = 1.5  # the errors' root mean square, over what a normal distribution would give
REWEIGHTINGS = 10
MAX_CORRELATION_TIME = 20  # ticks


@dataclass(frozen=True, eq=False)
class Equation:
    """One signal's change over a tick.

    Attributes:
        cholesky: a factor of the weights' covariance.
        size: the standard deviation of the process noise.
        draws: its most likely value on each tick of the series.
    """

    weights: dict[Term, float]
    cholesky: Matrix
    noise: Noise
    size: float
    draws: Vector
    heavy_tailed: bool


@dataclass(frozen=True, eq=False)
class Regressed:
    """A model of one member, whose terms begin with those of `equations`, by signal."""

    structure: Structure
    model: Model
    equations: dict[int, Equation]

    @property
    def cholesky(self) -> Matrix:
        """A factor of the covariance of the model's weights: one row for each term."""
        factor: Matrix = block_diag(*(equation.cholesky for equation in self.equations.values()))
        return np.pad(factor, [(0, len(self.model.terms) - len(factor)), (0, 0)])

    def estimates(self, series: Series, hindsight: bool) -> Matrix:
        """Return `model.moving` on each tick, with each sensor's noise taken out by itself.

        Without `hindsight`, no estimate uses a later reading. Orders may be 1 or 2.
        """
        moving = self.model.moving
        states = series.columns(moving)
        known = np.isfinite(series.columns(self.model.sent)).all(axis=0)
        ticks = np.flatnonzero(series.usable(max(self.structure.orders), []) & known)
        guesses = one_step(self.model, series, states)[: len(series.values), ticks]
        errors = series.difference(series.values[:, ticks + 1], guesses)
        for signal, equation in self.equations.items():
            if hindsight:
                noise = equation.noise.smoothed(ticks, errors[signal], len(series))
                in_change = np.where(series.starts, 0, noise - np.roll(noise, 1))
            else:
                noise, in_change = equation.noise.filtered(ticks, errors[signal], len(series))
            states[signal] -= noise
            if (rate := Source("rate", signal)) in moving:
                change = states[moving.index(rate)] - in_change
                first = series.starts & hindsight  # A first reading shows no change yet.
                states[moving.index(rate)] = np.where(first, np.roll(change, -1), change)
        return states


def regress(series: Series, blank: Model, structure: Structure) -> Regressed:
    """Fit every signal that moves."""
    blank = with_midway_angles(series, blank) if structure.midway else blank
    shared, size = Design.of(series, blank, structure), series.task.reading_size
    equations = {
        i: _equation(shared if i < size else Design.of(series, blank, structure, i), i)
        for i in series.moving
    }
    blank = replace(
        blank, rates=[place for place, order in enumerate(structure.orders) if order > 1]
    )
    equations = _with_sticking(blank, equations)
    weights = {term: w for e in equations.values() for term, w in e.weights.items()}
    mixtures = _mixtures(np.array([equation.draws for equation in equations.values()]))
    for (signal, equation), mixture in zip(equations.items(), mixtures, strict=True):
        target = Source("signal", signal)
        for other, share in zip(equations, mixture, strict=True):
            if share:
                weights[noise_term(target, other)] = equation.size * share
        variance = equation.size**2 * equation.noise.ratio * (equation.noise.ratio > 1e-3)
        variance -= series.sensors[signal].quantum ** 2 / 12
        weights[Term("sensor_noise", target)] = max(0, variance) ** 0.5
    return Regressed(structure, blank.with_weights(weights), equations)


def _with_sticking(blank: Model, equations: dict[int, Equation]) -> dict[int, Equation]:
    """Return the equations with friction that sticks, in place of a sign that would chatter."""
    frictions = {}
    for signal, equation in equations.items():
        sign = (Factor("sign", speed_of(blank, signal)),)
        if (weight := equation.weights.get(Term("change", Source("signal", signal), sign), 0)) < 0:
            frictions[sign] = -weight

    def converted(term: Term) -> tuple[Term, float]:
        if term.factors not in frictions:
            return term, 1.0
        if (speed := term.factors[0].source).place == term.target.place:
            return Term("friction", speed), -1.0
        force = Factor("raw", Source("friction", speed.place))
        return Term("reaction", term.target, (force,)), 1 / frictions[term.factors]

    for signal, equation in equations.items():
        pairs = [converted(term) for term in equation.weights]
        weights = {t: k * w for (t, k), w in zip(pairs, equation.weights.values(), strict=True)}
        cholesky = np.array([k for _, k in pairs])[:, None] * equation.cholesky
        equations[signal] = dataclasses.replace(equation, weights=weights, cholesky=cholesky)
    return equations


def noise_term(target: Source, draw: int) -> Term:
    return Term("change", target, (Factor("raw", Source("noise", draw)),))


def _equation(design: Design, signal: int) -> Equation:
    """Choose a signal's terms and its noise in turn, leaving out the ticks that defy both."""
    ticks = design.ticks
    chosen, everything = np.arange(len(design.library.linear)), np.arange(len(design.products))
    correlation_time, factors = 1.0, None
    for last in (False, True):
        noise = design.regress(signal, ticks, chosen).noise
        lower = noise.factor(ticks)
        white = whitened(lower, design.table(signal, ticks, everything))
        penalties = design.penalties(ticks, correlation_time)
        chosen = select(white.T @ white, len(ticks), penalties, chosen)
        if last and (factors := _robust_weights(white[:, chosen], white[:, -1])) is not None:
            weighted = white * factors[:, None]
            chosen = select(weighted.T @ weighted, len(ticks), penalties, chosen)
            again = _robust_weights(white[:, chosen], white[:, -1])
            white *= (factors if again is None else again)[:, None]
        basis, triangle = np.linalg.qr(white[:, chosen])
        target = white[:, -1].copy()
        explained = basis.T @ target
        errors = target - basis @ explained
        correlation_time = _correlation_time(errors)
        if not last:
            sizes = np.abs(errors)
            limit = max(OUTLIER * np.quantile(sizes, 0.68), np.quantile(sizes, 1 - MAX_OUTLIERS))
            ticks = ticks[sizes <= limit]
    size = float(np.sqrt(errors @ errors / max(1, len(ticks) - len(chosen))))
    inverse = np.linalg.inv(triangle)
    terms = [Term("change", Source("signal", signal), design.products[term]) for term in chosen]
    draws = np.zeros(len(design.series))
    draws[ticks] = process_noise(lower, errors)
    weights = dict(zip(terms, (inverse @ explained).tolist(), strict=True))
    cholesky = inverse * size * correlation_time**0.5
    return Equation(weights, cholesky, noise, size, draws, factors is not None)


def _robust_weights(terms: Matrix, target: Vector) -> Vector | None:
    """Return a factor for each row, if the errors have heavy tails.

    They are those of a Cauchy likelihood, by iteratively reweighted least squares. A model that
    misses in violent motion then stays exact in calm motion, and the misses do not pass for noise.
    """
    factors = np.ones(len(target))
    for step in range(REWEIGHTINGS):
        weighted = np.column_stack([terms, target]) * factors[:, None]
        errors = target - terms @ squared_error(weighted.T @ weighted)[1]
        spread = np.quantile(np.abs(errors), 0.68) + 1e-300
        if not step and np.mean(errors**2) < (HEAVY_TAILS * spread) ** 2:
            return None
        factors = spread / np.hypot(spread, errors)
    return factors


def _correlation_time(errors: Vector) -> float:
    """Return how many errors in a row are worth one independent error. Real rigs drift."""
    run = min(MAX_CORRELATION_TIME, len(errors) // 30 + 1)
    sums = np.convolve(errors, np.ones(run), "valid")
    return max(1.0, float(np.mean(sums**2) / (run * np.mean(errors**2) + 1e-300)))


def _mixtures(draws: Matrix) -> Matrix:
    """Return how independent draws make up each signal's process noise: one push moves several."""
    draws = draws / (np.linalg.norm(draws, axis=1, keepdims=True) + 1e-300)
    mixtures = np.linalg.cholesky(draws @ draws.T + 1e-6 * np.eye(len(draws)))
    mixtures[(np.abs(mixtures) < 0.2) & ~np.eye(len(draws), dtype=np.bool_)] = 0
    scaled: Matrix = mixtures / np.linalg.norm(mixtures, axis=1, keepdims=True)
    return scaled
