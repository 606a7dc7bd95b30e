"""Monte Carlo scenarios for a model: a member of its ensemble, a first state, and the noise."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np
from msgspec.structs import replace

from rigloop_controller.law import Control
from rigloop_controller.policy import Policy
from rigloop_protocol.common.arrays import Indices, Matrix, Vector, wrapped
from rigloop_protocol.program.clock import Clock
from rigloop_protocol.program.graph import Operand, Value, inputs
from rigloop_protocol.task.observation import observe
from rigloop_protocol.task.references import middle_references
from rigloop_protocol.task.schema import Task
from rigloop_protocol.task.units import conversion
from rigloop_simulator import plant
from rigloop_simulator.identified.model import Model
from rigloop_trainer.evaluation.closed_loop import Schedule, Tick, closed_loop
from rigloop_trainer.evaluation.rollouts import CompiledLoop, Rollouts

HORIZON = 1000  # ticks of an episode, while candidates are still many
VISITS, LOOKS = 64, 100  # episodes, and states from each


class Draw(NamedTuple):
    """Some scenarios. Those with the same seed and episode meet the same noise.

    Attributes:
        starts: shape (states, scenarios).
    """

    seed: int
    episodes: Indices
    starts: Matrix
    members: Indices

    def repeated(self, times: int) -> "Draw":
        episodes, members = np.tile([self.episodes, self.members], times)
        return Draw(self.seed, episodes, np.tile(self.starts, times), members)


@dataclass(frozen=True, eq=False)
class Scenarios:
    """A task in its model.

    Attributes:
        task: as `on_fitted_plant` gives it.
        logged: the model's states in the log, one a column.
        plausible: others that the plant might as well have been in.
        goal: the state that a good policy leads to, as one column, once that is known.
    """

    task: Task
    model: Model
    logged: Matrix
    plausible: Matrix
    seed: int
    goal: Matrix | None = None

    @property
    def horizon(self) -> int:
        return min(self.task.episode.max_steps, HORIZON)

    @cached_property
    def angles(self) -> Indices:
        """The places of the model's states that go round."""
        return np.flatnonzero([variable.wraps for variable in self.model.variables])

    @cached_property
    def spread(self) -> Vector:
        """Each state's standard deviation in the log; 1 if it never moved."""
        spread, angles = self.logged.std(axis=1), self.logged[self.angles]
        around = wrapped(angles - np.median(angles, axis=1, keepdims=True)).std(axis=1)
        spread[self.angles] = np.minimum(spread[self.angles], around)
        return np.where(spread > 0, spread, 1.0)

    @property
    def known_starts(self) -> float:
        """How many examples there are of where episodes begin."""
        measured = list(self.task.measured)[: self.task.reading_size]
        return math.inf if self.task.start.keys() >= set(measured) else len(self.model.starts)

    def random(self, *purpose: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, *purpose])

    def draw(self, count: int, number: int, widely: bool) -> Draw:
        """Return scenarios that take the members in turn. The same `number` gives the same ones.

        Args:
            widely: begin with starts nearer the goal, then plausible ones, then the log's, blurred.
                The fewer it has, the more are others: a policy learns two starts by heart.
        """
        random, table = self.random(0, number), np.array(self.model.starts).T
        members = (np.arange(count) + random.integers(self.model.members)) % self.model.members
        seed = int(random.integers(2**52))
        starts = table[:, np.resize(random.permutation(table.shape[1]), count)]
        if widely:
            blur = np.minimum(table.std(axis=1), self.spread) / table.shape[1] ** 0.5
            starts += blur[:, None] * random.standard_normal(starts.shape)
        for row, name in zip(starts, self.task.measured, strict=False):
            if (span := self.task.start.get(name)) is not None:
                row[:] = random.uniform(np.min(span), np.max(span), count)
        others = round(widely * count / (1 + self.known_starts / 2))
        elsewhere = self.plausible[:, random.integers(len(self.plausible.T), size=others)]
        if self.goal is not None:  # Short moves are the ones that friction spoils.
            away = starts[:, : others // 2] - self.goal
            elsewhere[:, : others // 2] = self.goal + away * random.uniform(-1, 1, others // 2)
        starts[:, :others] = elsewhere
        return Draw(seed, np.arange(count), starts, members)

    def nominal(self, starts: Matrix, seed: int) -> Draw:
        """Return scenarios of the best-fitting member, from these states."""
        episodes = np.arange(starts.shape[1])
        return Draw(seed, episodes, starts, np.zeros_like(episodes))

    def visited(self, policy: Policy, widely: bool) -> Matrix:
        """Return states that a policy passes through in the best fit, one a column."""
        draw, task = self.draw(VISITS, 0, widely), policy.task_on(self.task)
        loop = EnsembleLoop(self.model, task, policy.law.control, record_states=True)
        rollouts = loop.run(self.nominal(draw.starts, draw.seed), self.horizon)
        going = np.asarray(np.isfinite(rollouts.table).all(axis=0))
        going[rollouts.first_rows - 1] = False  # An episode's last state may be a failed one.
        return rollouts.table[:, going][:, :: max(1, self.horizon // LOOKS)]


class EnsembleLoop:
    """The closed loop in a model, with the member, the first state and the gains as parameters.

    So one program runs many laws side by side, on the very same scenarios.

    Args:
        gains: the parameters of `control`.
        metrics: gives the values to keep from an episode's last tick.
        reference: gives references in place of those drawn. It may use some of `gains`.
    """

    def __init__(
        self,
        model: Model,
        task: Task,
        control: Control,
        gains: Sequence[Value] = (),
        metrics: Callable[[Tick], Sequence[Value]] = lambda _: (),
        record_states: bool = False,
        reference: Schedule | None = None,
    ) -> None:
        self._uncertain = np.reshape(
            [row for row in model.ensemble if len(set(row)) > 1], (-1, model.members)
        )
        start, uncertain = inputs(len(model.variables)), inputs(len(self._uncertain))
        drawn = iter(uncertain)
        weights = [next(drawn) if len(set(row)) > 1 else row[0] for row in model.ensemble]
        tick = closed_loop(
            replace(task, start={}), _Member(model, start, weights), control, reference=reference
        )
        states = tick.state[len(task.measured) :] if record_states else []
        self.tick, self.start, self.scenario = tick, start, [*start, *uncertain]
        self._loop = CompiledLoop(tick, states, metrics(tick), [*self.scenario, *gains])
        self.instructions = len(self._loop.program.code)

    def run(self, draw: Draw, steps: int, gains: Matrix | None = None) -> Rollouts:
        """Run each scenario. `gains` has one row for each."""
        own = self.scenario_values(draw).T
        parameters = own if gains is None else np.hstack([own, gains])
        return self._loop.run(draw.seed, draw.episodes, steps, parameters)

    def scenario_values(self, draw: Draw) -> Matrix:
        """Return the values of the parameters in `scenario`, shape (parameters, scenarios)."""
        return np.vstack([draw.starts, self._uncertain[:, draw.members]])


class _Member(plant.Model, frozen=True):
    """One member as a plant. Its state is its readings, then the model's state."""

    command_parts: ClassVar[int | None] = None

    model: Model
    first_state: Sequence[Value]
    weights: Sequence[Operand]

    def start_variables(self) -> Mapping[str, float]:
        return {}

    def start(self, chosen: Mapping[str, Value], clock: Clock) -> list[Value]:
        return self._measured(self.model.project(self.first_state), clock)

    def step(
        self, state: Sequence[Value], command: Sequence[Value], seconds: float, clock: Clock
    ) -> list[Value]:
        own = state[-len(self.first_state) :]
        return self._measured(self.model.advance(own, command, self.weights, clock), clock)

    def columns(self, state: Sequence[Value]) -> dict[str, Value]:
        return self.model.columns(state)

    def _measured(self, state: list[Value], clock: Clock) -> list[Value]:
        return [*self.model.measure(state, self.weights, clock), *state]


def steady_signals(
    task: Task, state: Sequence[Value], command: Sequence[Value]
) -> dict[str, Value]:
    """Return every signal of a model that has long been in one state, under one command.

    References are at the middle of their ranges.
    """
    pairs = zip(map(conversion, task.measured.values()), state, strict=False)
    row = [(value - offset) * (1 / scale) for (scale, offset), value in pairs]
    return observe(task, _Steady(row, command)) | middle_references(task)


@dataclass
class _Steady:
    same_row: Sequence[Value]
    same_command: Sequence[Value]

    def row(self, lag: int) -> Sequence[Value]:
        return self.same_row

    def command(self, lag: int) -> Sequence[Value]:
        return self.same_command
