"""What learns from each tick, wherever the ticks come from."""

import math
import time
from collections.abc import Sequence
from concurrent.futures import Executor
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from rigloop_controller.basis import basis_of
from rigloop_controller.exploration import Exploration
from rigloop_controller.laws.greedy import Greedy
from rigloop_controller.policy import Policy
from rigloop_controller.report import Report
from rigloop_protocol.common.arrays import Matrix, Vector
from rigloop_protocol.common.errors import RunError
from rigloop_protocol.program.compiler import Program
from rigloop_protocol.program.graph import inputs
from rigloop_protocol.task.outcome import Ending
from rigloop_protocol.task.schema import Task
from rigloop_trainer.lspi.fitting import first_weights
from rigloop_trainer.lspi.iteration import check_bounded
from rigloop_trainer.lspi.online.lspi import Solving
from rigloop_trainer.lspi.online.programs import sampling_program
from rigloop_trainer.lspi.online.updates import (
    ALLOWED,
    AVERAGE_REWARD,
    SAMPLES,
    LearnerState,
    Machine,
    update,
)

EPSILON = 0.1  # from zero weights. A saved policy is given no random commands unless asked.
TICKS_PER_WEIGHT = 33  # LSPI's memory, 1 / (1 − forgetting), unless the task sets that
REMEMBERED_TICKS = 2000
REPORTED_EPISODES = 10_000


class Episode(NamedTuple):
    steps: int
    total: float
    ending: int


class Learner:
    """Weights, and what it takes to improve them, as the task's `[learn]` table says.

    Args:
        task: as `task_to_learn` returns it.
        background: where LSPI solves its system, so that no tick waits.
    """

    def __init__(
        self, task: Task, start: Policy | None = None, background: Executor | None = None
    ) -> None:
        self.task, self._began = task, time.perf_counter()
        basis, settings, weights = basis_of(task), task.learn, first_weights(task, start).copy()
        usual = EPSILON if start is None else 0.0
        self.exploration = Exploration(usual if settings.epsilon is None else settings.epsilon)
        self.episodes: list[Episode] = []
        self.parameters = inputs(weights.size)
        self.control = partial(Greedy(weights.tolist()).propose, parameters=self.parameters)
        program = sampling_program(task, basis)
        self.sampler = machine_of(program)

        lspi, differential = settings.method == "lspi", settings.method == "differential-sarsa"
        average = start.report.details.get("average_reward") if start and differential else 0.0
        unknowns = weights.size if lspi else 0
        self.state = LearnerState(
            weights=weights,
            ticks=np.zeros((REMEMBERED_TICKS if lspi else 2, program.output_count)),
            tally=np.array([0.0, 0.0, average if isinstance(average, float) else 0.0, 1.0]),
            matrix=np.zeros((unknowns, unknowns)),
            vector=np.zeros(unknowns),
            squares=np.zeros(unknowns),
            active=program.output_count - ALLOWED - len(weights),
            sparse=basis.sparse,
            discount=1.0 if differential else float(task.discount),
            step_size=float(settings.step_size),
            average_step=float(settings.average_step) if differential else 0.0,
            forgetting=float(settings.forgetting or 1 - 1 / (TICKS_PER_WEIGHT * weights.size)),
        )
        self._solving = Solving(task, self.state, background) if lspi else None

    @property
    def samples(self) -> int:
        return int(self.state.tally[SAMPLES])

    @property
    def due(self) -> float:
        """The number of samples at which `solve_if_due` next has something to do."""
        return math.inf if self._solving is None else self._solving.due

    def drive(self, parameters: Vector) -> None:
        """Keep the weights in the registers of a program that runs `control`, from now on."""
        inside = parameters.reshape(self.state.weights.shape)
        inside[:] = self.state.weights
        self.state = self.state._replace(weights=inside)

    def update(self, tick: int, forget: bool, numbers: Sequence[float]) -> None:
        """Learn from one tick: the accepted command, the row, references and the new command."""
        self.sampler.registers[: self.sampler.input_count, 0] = (tick, forget, *numbers)
        update(self.sampler, self.state)
        self.solve_if_due()

    def solve_if_due(self) -> None:
        """Do what the kernels leave to be done between ticks."""
        if self._solving is not None:
            self.state = self._solving.keep_up(self.state)

    def policy(self, weights: Matrix | None = None) -> Policy:
        """Return an ordinary policy, by default with the weights as they are now."""
        if not self.samples:
            raise RunError(
                "no transition was learned from, so there is no policy. Check that the plant ran, "
                "and that its readings, the reward and the features are finite."
            )
        weights = self.state.weights if weights is None else weights
        check_bounded(weights)
        latest = self.episodes[-REPORTED_EPISODES:]
        details: dict[str, Any] = {
            "episodes": len(self.episodes),
            "failures": sum(episode.ending == Ending.FAILED for episode in self.episodes),
            "steps": [episode.steps for episode in latest],
            "returns": [episode.total for episode in latest],
        }
        if self.state.average_step:
            details["average_reward"] = float(self.state.tally[AVERAGE_REWARD])
        report = Report(
            method=f"online-{self.task.learn.method}",
            transitions=self.samples,
            iterations=self.samples if self._solving is None else self._solving.solves,
            seconds=time.perf_counter() - self._began,
            details=details,
        )
        return Policy(self.task, weights, report)


def machine_of(program: Program) -> Machine:
    return Machine(program.code, program.numbers, program.registers(1), program.input_count)
