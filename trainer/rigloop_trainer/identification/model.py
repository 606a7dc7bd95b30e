"""A plant of one structure, fitted; and what it makes of a log."""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rigloop_protocol.common.arrays import Indices, Matrix
from rigloop_protocol.program.compiler import Program, compile_program
from rigloop_protocol.program.graph import inputs
from rigloop_protocol.program.runner import run_on_columns
from rigloop_simulator.plants.fitted import Fitted
from rigloop_trainer.identification.equations import Design, SignalFit, fit_signal, hidden_states
from rigloop_trainer.identification.series import Series
from rigloop_trainer.identification.terms import Structure, lags_in


@dataclass(frozen=True, eq=False)
class Identified:
    """`lags` are the ages of the commands that act on the state. There may be none."""

    structure: Structure
    fits: list[SignalFit]
    plant: Fitted
    lags: set[int]

    @cached_property
    def step(self) -> Program:
        """The program from a hidden state and a command to the best guess of the next state."""
        hidden, command = inputs(len(self.plant.starts[0])), inputs(self.plant.parts)
        best = [row[0] for row in self.plant.weights]
        return compile_program([*hidden, *command], self.plant.advance(hidden, command, best, None))

    def estimates(self, series: Series, hindsight: bool) -> Matrix:
        """Return each tick's hidden state, with the sensors' noise taken out: (size, ticks).

        Without `hindsight`, no estimate uses a later reading.
        """
        orders, count = self.structure.second_order, len(self.fits)
        states = hidden_states(series, orders, self.plant.memory)
        ticks = np.flatnonzero(series.usable(any(orders), 0) & np.isfinite(states).all(axis=0))
        guesses = run_on_columns(self.step, [*states[:, ticks], *series.commands[:, ticks]])
        errors = series.difference(series.values[:, ticks + 1], guesses[:count])
        for signal, (fit, error) in enumerate(zip(self.fits, errors, strict=True)):
            if hindsight:
                noise = fit.noise.smoothed(ticks, error, len(series))
                in_change = np.where(series.starts, 0, noise - np.roll(noise, 1))
            else:
                noise, in_change = fit.noise.filtered(ticks, error, len(series))
            states[signal] -= noise
            if orders[signal]:
                states[count + sum(orders[:signal])] -= in_change
        return states

    def predict(self, series: Series, origins: Indices, horizon: int) -> Matrix:
        """Return the signals that the logged commands lead to: (signals, horizon, origins)."""
        state, path = self.estimates(series, hindsight=False)[:, origins], []
        for ahead in range(horizon):
            state = run_on_columns(self.step, [*state, *series.commands[:, origins + ahead]])
            path.append(state[: len(self.fits)])
        return np.stack(path, axis=1)


def identify(series: Series, structure: Structure, seed: int) -> Identified:
    """Fit every signal. The plant's one start is a placeholder."""
    designs = Design.for_each_signal(series, structure)
    fits = [fit_signal(design, signal) for signal, design in enumerate(designs)]
    random, task = np.random.default_rng(seed), series.task
    each = zip(task.measured, fits, _mixtures(fits), strict=True)
    equations = {name: fit.equation(mixture, random) for name, fit, mixture in each}

    terms = " ".join(term for equation in equations.values() for term in equation.terms)
    used = {name[2:] for name in re.findall(r"\b[zc]_\w+", terms)}
    let = {k: text for design in designs for k, text in design.terms.let.items() if k[2:] in used}
    memory = max(lags_in([name for fit in fits for name in fit.names]), default=0)
    size = len(hidden_states(series, structure.second_order, memory))
    plant = Fitted(equations, let, [[0.0] * size], len(series.commands), memory)
    lags = lags_in([name for fit in fits[: task.reading_size] for name in fit.names])
    return Identified(structure, fits, plant, lags)


def _mixtures(fits: list[SignalFit]) -> Matrix:
    """Return how independent draws make up each signal's disturbance: one push moves several."""
    pushes = np.array([fit.pushes for fit in fits])
    pushes /= np.linalg.norm(pushes, axis=1, keepdims=True) + 1e-300
    mixtures = np.linalg.cholesky(pushes @ pushes.T + 1e-6 * np.eye(len(fits)))
    mixtures[(np.abs(mixtures) < 0.2) & ~np.eye(len(fits), dtype=np.bool_)] = 0
    scaled: Matrix = mixtures / np.linalg.norm(mixtures, axis=1, keepdims=True)
    return scaled
