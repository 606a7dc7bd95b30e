"""Fit one equation for each signal, given the plant's structure."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rigloop_protocol.common.arrays import Indices, Matrix, Vector
from rigloop_protocol.program.compiler import compile_program
from rigloop_protocol.program.graph import inputs
from rigloop_protocol.program.runner import run_on_columns
from rigloop_protocol.task.expressions import evaluate
from rigloop_simulator.plants.fitted import Equation, term_scope
from rigloop_trainer.identification.noise import Noise, Regression, likeliest, pushes_of, whitened
from rigloop_trainer.identification.selection import select
from rigloop_trainer.identification.series import Series
from rigloop_trainer.identification.terms import Structure, Terms, terms_for

MEMBERS = 17  # The best fit, and eight opposite pairs.
DISTURBED = (1.0, 1.4, 0.0, 1.0)  # by member, in turn
BEYOND = 8.0  # times the doubt, as a disturbance
CAUTION = 1.5  # Standard errors leave out the doubt about which terms belong.
OUTLIER = 6.0  # standard deviations
MAX_OUTLIERS = 0.03
MAX_PERSISTENCE = 20
MIN_BEARING = 0.01


def hidden_states(series: Series, second_order: tuple[bool, ...], memory: int) -> Matrix:
    """Return the hidden state on each tick, taking the readings as true: shape (size, ticks)."""
    changes = series.changes[list(second_order)]
    return np.vstack([series.values, changes, series.past_commands(memory)])


@dataclass(frozen=True, eq=False)
class Design:
    """Every term's value on every tick."""

    series: Series
    structure: Structure
    terms: Terms

    @classmethod
    def for_each_signal(cls, series: Series, structure: Structure) -> list["Design"]:
        size = series.task.reading_size
        extras = [terms_for(series, structure, i) for i in range(size, len(series.sensors))]
        shared = cls(series, structure, terms_for(series, structure))
        return [shared] * size + [cls(series, structure, terms) for terms in extras]

    @cached_property
    def names(self) -> list[str]:
        return [*self.terms.linear, *self.terms.curved]

    @cached_property
    def values(self) -> Matrix:
        """Shape (terms, ticks)."""
        states = hidden_states(self.series, self.structure.second_order, max(self.structure.lags))
        hidden, command = inputs(len(states)), inputs(len(self.series.commands))
        scope = term_scope(self.terms.let, self.structure.second_order, hidden, command)
        program = compile_program([*hidden, *command], [evaluate(n, scope) for n in self.names])
        return run_on_columns(program, [*states, *self.series.commands])

    @cached_property
    def ticks(self) -> Indices:
        """The ticks that tell of free motion: on which nothing runs into a stop."""
        usable = self.series.usable(any(self.structure.second_order), max(self.structure.lags))
        free = usable.copy()
        for sensor, values in zip(self.series.sensors, self.series.values, strict=True):
            for stop in {sensor.lowest, sensor.highest} - {None}:
                free &= np.roll(values, -1) != stop
        return np.flatnonzero(free if free.sum() > usable.sum() / 5 else usable)

    def table(self, signal: int, ticks: Indices, terms: Indices) -> Matrix:
        """Return these terms, and then the signal's change: shape (ticks, terms + 1)."""
        chosen = self.values.take(terms, axis=0).take(ticks, axis=1)
        return np.column_stack([chosen.T, self.series.changes[signal, ticks + 1]])

    def regress(self, signal: int, ticks: Indices, terms: Indices) -> Regression:
        """Return the likeliest noise and weights. Each depends on the other, so go round twice."""
        table = self.table(signal, ticks, terms)
        damping, inertia = 0.0, float(self.structure.second_order[signal])
        for _ in range(2):
            result = likeliest((1.0, -1 - damping - inertia, inertia), ticks, table)
            if result.noise.ratio < 1e-3:
                break
            weight = {self.names[t]: w for t, w in zip(terms, result.weights, strict=True)}
            damping, inertia = (
                weight.get(f"z_{name}", 0.0) / self.terms.scales.get(name, 1.0)
                for name in (f"y{signal}", f"d{signal}")
            )
        return result

    def prices(self, ticks: Indices, persistence: float) -> Vector:
        """Return how much a term must explain: more if it is one of many, or of high degree.

        No price buys a curved term that only a few ticks bear on.
        """
        rows, degrees = len(ticks), np.array(list(self.terms.curved.values()))
        curved = np.log(rows) + np.log1p(len(degrees)) + 2 * degrees + 0.003 * rows
        squares = self.values[len(self.terms.linear) :, ticks] ** 2
        bearing = squares.sum(axis=1) ** 2 / (np.einsum("ij,ij->i", squares, squares) + 1e-300)
        curved[bearing < MIN_BEARING * rows] = 1e12
        return np.append(np.full(len(self.terms.linear), np.log(rows)), curved * persistence)


@dataclass(frozen=True, eq=False)
class SignalFit:
    """One signal's equation.

    Attributes:
        root: times its transpose, the covariance of the weights.
        pushes: the likeliest disturbance on each tick of the series.
    """

    design: Design
    signal: int
    chosen: Indices
    weights: Vector
    root: Matrix
    noise: Noise
    disturbance: float
    pushes: Vector

    @property
    def names(self) -> list[str]:
        return [self.design.names[term] for term in self.chosen]

    def equation(self, mixture: Vector, random: np.random.Generator) -> Equation:
        """Return the equation, with members that differ as far as the log leaves room for.

        Args:
            mixture: the share of each independent disturbance in this signal's.
        """

        def members(best: Vector, root: Matrix) -> list[list[float]]:
            draws = root @ random.standard_normal((len(best), MEMBERS // 2))
            return list((best[:, None] + np.hstack([0 * draws[:, :1], draws, -draws])).tolist())

        terms = dict(zip(self.names, members(self.weights, CAUTION * self.root), strict=True))
        # What looks like a disturbance may be a flaw of the fit, and a policy must not need it.
        for index in np.flatnonzero(mixture):
            size = self.disturbance * mixture[index]
            terms[f"w{index}"] = (size * np.resize(DISTURBED, MEMBERS)).tolist()
        doubts = self._doubts()
        beyond = members(np.zeros(len(doubts)), np.diag(list(doubts.values())))
        for term, doubt in doubts.items():  # Out there, no policy can count on its timing.
            terms[f"({term}) * w{self.signal}"] = [BEYOND * doubt] * MEMBERS
        sensor = self.design.series.sensors[self.signal]
        variance = self.disturbance**2 * self.noise.ratio * (self.noise.ratio > 1e-3)
        return Equation(
            terms | dict(zip(doubts, beyond, strict=True)),
            float(np.sqrt(max(0, variance - sensor.quantum**2 / 12))),
            sensor.quantum,
            self.design.structure.second_order[self.signal],
            sensor.wraps,
            sensor.lowest,
            sensor.highest,
            sensor.halted_by,
            sensor.partner,
        )

    def _doubts(self) -> dict[str, float]:
        """Return how unsure the slope is past each signal's range: as much as it bends inside."""
        series, doubts = self.design.series, {}
        ticks = self.design.ticks
        linear = self.design.values[: len(self.design.terms.linear), ticks].T
        for name in self.design.terms.scales:
            bent = [f"c_{name}" in term.split(" * ") for term in self.names]
            if any(bent) and int(name[1:]) < series.task.reading_size:
                part = self.weights[bent] @ self.design.values[self.chosen[bent]][:, ticks]
                bend = part - linear @ np.linalg.lstsq(linear, part, rcond=None)[0]
                doubts[f"z_{name} - c_{name}"] = float(bend.std())
        return doubts


def fit_signal(design: Design, signal: int) -> SignalFit:
    """Choose a signal's terms and its noise in turn, leaving out the ticks that defy both."""
    ticks = design.ticks
    chosen, everything = np.arange(len(design.terms.linear)), np.arange(len(design.names))
    persistence = 1.0
    for last in (False, True):
        noise = design.regress(signal, ticks, chosen).noise
        noise = noise._replace(ratio=min(noise.ratio * design.structure.smoothing, 1e8))
        lower = noise.factor(ticks)
        white = whitened(lower, design.table(signal, ticks, everything))
        prices = design.prices(ticks, persistence)
        chosen = select(white.T @ white, len(ticks), prices, chosen)
        basis, triangle = np.linalg.qr(white[:, chosen])
        target = white[:, -1].copy()
        explained = basis.T @ target
        errors = target - basis @ explained
        persistence = _persistence(errors)
        if not last:
            sizes = np.abs(errors)
            limit = max(OUTLIER * np.quantile(sizes, 0.68), np.quantile(sizes, 1 - MAX_OUTLIERS))
            ticks = ticks[sizes <= limit]
    disturbance = float(np.sqrt(errors @ errors / max(1, len(ticks) - len(chosen))))
    inverse = np.linalg.inv(triangle)
    weights = inverse @ explained
    root = inverse * disturbance * persistence**0.5
    pushes = np.zeros(len(design.series))
    pushes[ticks] = pushes_of(lower, errors)
    return SignalFit(design, signal, chosen, weights, root, noise, disturbance, pushes)


def _persistence(errors: Vector) -> float:
    """Return how many errors in a row are worth one independent error. Real rigs drift."""
    run = min(MAX_PERSISTENCE, len(errors) // 30 + 1)
    sums = np.convolve(errors, np.ones(run), "valid")
    return max(1.0, float(np.mean(sums**2) / (run * np.mean(errors**2) + 1e-300)))
