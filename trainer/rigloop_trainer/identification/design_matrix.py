"""The regressors of one signal's equation, and what each must earn to be kept."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rigloop_protocol.common.arrays import Indices, Matrix, Vector
from rigloop_simulator.identified.model import Model
from rigloop_simulator.identified.terms import Factor, Source
from rigloop_trainer.identification.library import (
    Library,
    Product,
    Structure,
    library_for,
    values_of,
)
from rigloop_trainer.identification.noise import (
    Regression,
    maximum_likelihood,
)
from rigloop_trainer.identification.series import Series

MIN_SUPPORT = 0.01  # of the ticks


@dataclass(frozen=True, eq=False)
class Design:
    """The design matrix: every term's value on every tick."""

    series: Series
    blank: Model
    structure: Structure
    library: Library

    @classmethod
    def of(cls, series: Series, blank: Model, structure: Structure, signal: int = 0) -> "Design":
        return cls(series, blank, structure, library_for(series, blank, structure, signal))

    @cached_property
    def products(self) -> list[Product]:
        return [*self.library.linear, *self.library.curved]

    @cached_property
    def values(self) -> Matrix:
        """Shape (terms, ticks)."""
        return values_of(self.series, self.blank, self.products)

    @cached_property
    def ticks(self) -> Indices:
        """The ticks that tell of free motion: on which nothing runs into a stop."""
        usable = self.series.usable(max(self.structure.orders), list(self.structure.sent))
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
        """Return the most likely noise and weights.

        Each depends on the other, so they are found in turn, as by Steiglitz and McBride.
        """
        table, order = self.table(signal, ticks, terms), self.structure.orders[signal]
        own = [Source("signal", signal), *(Source("rate", signal, k) for k in range(order - 1))]
        spreads = [self.blank.scale_of[source._replace(lag=0)].spread for source in own]
        taps = integrator_taps(order)
        for _ in range(max(2, order)):
            result = maximum_likelihood(taps, ticks, table)
            if result.noise.ratio < 1e-3:
                break
            weight = {self.products[t]: w for t, w in zip(terms, result.weights, strict=True)}
            slopes = [weight.get((Factor("linear", source),), 0.0) for source in own]
            damping, *inertias = np.divide(slopes, spreads)
            taps = (1.0, *np.append(-1 - damping, np.zeros(order - 1)) - np.diff([0, *inertias, 0]))
        return result

    def penalties(self, ticks: Indices, correlation_time: float) -> Vector:
        """Return the BIC penalty of each term: more if it is one of many, or of high degree.

        No gain buys a curved term that only a few ticks bear on.
        """
        rows, degrees = len(ticks), np.array(list(self.library.curved.values()))
        curved = np.log(rows) + np.log1p(len(degrees)) + 2 * degrees + 0.003 * rows
        squares = self.values[len(self.library.linear) :, ticks] ** 2
        support = squares.sum(axis=1) ** 2 / (np.einsum("ij,ij->i", squares, squares) + 1e-300)
        curved[support < MIN_SUPPORT * rows] = 1e12
        linear = np.full(len(self.library.linear), np.log(rows))
        return np.append(linear, curved * correlation_time)


def integrator_taps(order: int) -> tuple[float, ...]:
    """Return the dynamics of a signal that only drifts, or coasts: a first guess for any."""
    return (1.0, -1.0) if order == 1 else (1.0, -2.0, 1.0)
