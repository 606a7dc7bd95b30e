"""What every candidate is rehearsed in, and the scales that make any units alike."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rigloop_protocol.common.arrays import Flags, Indices, Matrix, Vector
from rigloop_protocol.program.compiler import compile_program
from rigloop_protocol.program.graph import FALSE, Value, inputs
from rigloop_protocol.program.maths import dot, maximum
from rigloop_protocol.program.runner import run_on_columns
from rigloop_protocol.task.consistency import origin_of
from rigloop_protocol.task.expressions import Scope
from rigloop_protocol.task.observation import observe
from rigloop_protocol.task.schema import Task
from rigloop_protocol.task.units import conversion
from rigloop_simulator.plants.fitted import Fitted
from rigloop_trainer.data.transitions import Transitions
from rigloop_trainer.identification.fit import FittedLog
from rigloop_trainer.synthesis.margins import KEYS, margins
from rigloop_trainer.synthesis.observing import extended

HORIZON = 1000  # ticks of an episode, while candidates are still many


@dataclass(frozen=True, eq=False)
class Rehearsal:
    """A task in its fitted plant.

    Attributes:
        task: with the state that the plant needs.
        logged: the plant's hidden states in the log, one a column.
        plausible: others that the plant might as well have been in.
        spread: how widely each number of the hidden state varied there.
        reward_spread: the unit in which anything is weighed against the reward.
        margin_sizes: for each of the task's conditions, the usual size of each of its margins.
    """

    task: Task
    plant: Fitted
    logged: Matrix
    plausible: Matrix
    spread: Vector
    reward_spread: float
    margin_sizes: dict[str, Vector]
    seed: int

    @property
    def horizon(self) -> int:
        return min(self.task.episode.max_steps, HORIZON)

    @property
    def history(self) -> int:
        """The ticks that must pass before every observed signal means what it says."""
        return max(origin_of(self.task, name)[1] for name in self.task.state)

    @property
    def wraps(self) -> Flags:
        """Which signals of the observed state are angles that go round."""
        equations = self.plant.equations
        return np.array([name in equations and equations[name].wraps for name in self.task.state])

    @property
    def hidden_angles(self) -> Indices:
        """The places of those angles in the hidden state."""
        return np.flatnonzero([equation.wraps for equation in self.plant.equations.values()])

    def random(self, *purpose: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, *purpose])

    @property
    def known_starts(self) -> float:
        """How many examples there are of where episodes begin."""
        measured = list(self.task.measured)[: self.task.reading_size]
        return math.inf if self.task.start.keys() >= set(measured) else len(self.plant.starts)

    def starts(self, count: int, random: np.random.Generator, widely: bool) -> Matrix:
        """Return hidden states in which episodes begin, one a column.

        Args:
            widely: blur the log's starts, and add plausible ones: the more, the fewer starts it
                has. A policy that is chosen on two starts learns those two by heart.
        """
        table = np.array(self.plant.starts).T
        starts = table[:, np.resize(random.permutation(table.shape[1]), count)]
        if widely:
            blur = np.minimum(table.std(axis=1), self.spread) / table.shape[1] ** 0.5
            starts += blur[:, None] * random.standard_normal(starts.shape)
        for row, name in zip(starts, self.plant.equations, strict=False):
            if (span := self.task.start.get(name)) is not None:
                row[:] = random.uniform(np.min(span), np.max(span), count)
        others = round(widely * count / (1 + self.known_starts / 2))
        starts[:, :others] = self.plausible[
            :, random.integers(self.plausible.shape[1], size=others)
        ]
        return starts

    def danger(self, signals: Scope) -> Value:
        """Return 0 as far from failing as the log ever was, and about 1 at the brink."""
        pairs = zip(
            margins(self.task, "fails_when", signals), self.margin_sizes["fails_when"], strict=True
        )
        return sum((maximum(0, margin * (1 / size) + 1) ** 2 for margin, size in pairs), FALSE)

    def shortfall(self, key: str, signals: Scope) -> Value:
        """Return how far a condition is from true."""
        short = [maximum(0, -margin) for margin in margins(self.task, key, signals)]
        return dot(1 / self.margin_sizes[key], short)


def rehearsal_of(task: Task, data: Transitions, fitted: FittedLog, seed: int) -> Rehearsal:
    task, logged = extended(task, fitted), fitted.states
    hidden = inputs(len(logged))
    signals = at_rest(task, hidden, [FALSE] * fitted.plant.parts)
    sizes = {}
    for key in KEYS:
        found = run_on_columns(compile_program(hidden, margins(task, key, signals)), logged)
        size = np.abs(found).max(axis=1) if key == "fails_when" else np.abs(found).mean(axis=1)
        sizes[key] = np.where(size > 0, size, 1.0)

    count = len(task.measured)
    middle = np.median(logged[:count], axis=1, keepdims=True)
    spread = logged.std(axis=1)
    around = fitted.series.difference(logged[:count], middle).std(axis=1)
    spread[:count] = np.minimum(spread[:count], around)
    rewards = data.sample(10_000).rewards
    size = float(np.abs(rewards).max())
    reward_spread = float(rewards.std()) if rewards.std() > 1e-9 * size else size or 1.0
    spread[spread == 0] = 1
    return Rehearsal(task, fitted.plant, logged, logged, spread, reward_spread, sizes, seed)


def row_of(task: Task, values: Sequence[Value]) -> list[Value]:
    """Return the measured signals, which come first in `values`, in their declared units."""
    conversions = map(conversion, task.measured.values())
    pairs = zip(conversions, values, strict=False)
    return [(value - offset) * (1 / scale) for (scale, offset), value in pairs]


def at_rest(task: Task, hidden: Sequence[Value], command: Sequence[Value]) -> dict[str, Value]:
    """Return every signal of a plant that has long been in one state, under one command."""
    return observe(task, _Steady(row_of(task, hidden), command))


@dataclass
class _Steady:
    same_row: Sequence[Value]
    same_command: Sequence[Value]

    def row(self, lag: int) -> Sequence[Value]:
        return self.same_row

    def command(self, lag: int) -> Sequence[Value]:
        return self.same_command
