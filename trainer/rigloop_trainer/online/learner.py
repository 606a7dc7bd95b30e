"""What learns from each tick, wherever the ticks come from."""

import math
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future
from typing import Any

import numpy as np

from rigloop_controller.basis import basis_of
from rigloop_controller.exploration import Exploration
from rigloop_controller.policy import Policy
from rigloop_controller.report import Report
from rigloop_protocol.arrays import Matrix
from rigloop_protocol.program.compiler import Program
from rigloop_protocol.task.outcome import Ending
from rigloop_protocol.task.schema import Task
from rigloop_trainer.iteration import check_bounded
from rigloop_trainer.linear import Solver
from rigloop_trainer.online.programs import LiveWeights, listening_program
from rigloop_trainer.online.updates import AVERAGE_REWARD, EMPHASIS, SAMPLES, Machine, Mind, hear
from rigloop_trainer.training import first_weights

KEPT_EPISODES = 10_000  # in the report
INERTIA = 1.0
LONGEST_FADE = 1e50  # A solve, which rescales the sums, comes before the emphasis grows past this.


class Learner:
    """Weights, and what it takes to improve them, as the task's `[learn]` table says.

    Args:
        solver: where LSPI solves its system. Without one, that is done at once.
    """

    def __init__(
        self, task: Task, start: Policy | None = None, solver: Executor | None = None
    ) -> None:
        self.task, self.method = task, task.learn.method
        self.exploration = Exploration(task.learn.epsilon)
        self._began, self._solver, self._solves = time.perf_counter(), solver, 0
        self._solving: Future[Matrix] | None = None
        self.episodes: list[list[float]] = []
        """The steps, return and ending of each one that has finished."""
        basis, settings, weights = basis_of(task), task.learn, first_weights(task, start).copy()
        self._live, self._ridge = LiveWeights(task, basis), basis.ridge
        self.q_function = self._live.q_function
        program = listening_program(task, basis)
        self.listener = machine_of(program)

        differential = self.method == "differential-sarsa"
        average = start.report.details.get("average_reward", 0.0) if start and differential else 0
        active = program.output_count - 5 - len(weights)
        unknowns = weights.size if self.method == "lspi" else 0
        self.mind = Mind(
            weights=weights,
            places=np.tile(np.arange(active, dtype=np.uint64), (2, 1)),
            values=np.ones((2, active)),
            tally=np.array([0.0, average, 1.0]),
            matrix=np.zeros((unknowns, unknowns)),
            vector=np.zeros(unknowns),
            squares=np.zeros(unknowns),
            sparse=basis.sparse,
            discount=1.0 if differential else float(task.discount),
            step_size=float(settings.step_size),
            average_step=float(settings.average_step) if differential else 0.0,
            forgetting=float(settings.forgetting),
        )
        self._interval = settings.solve_every if unknowns else math.inf
        if unknowns and settings.forgetting < 1:
            self._interval = min(self._interval, math.log(LONGEST_FADE, 1 / settings.forgetting))
        self.due = float(self._interval)
        """The number of samples at which `reflect` next has something to do."""

    def drive(self, program: Program) -> None:
        """Keep the weights inside a program that was built on `q_function`, from now on."""
        inside = self._live.inside(program)
        inside[:] = self.mind.weights
        self.mind = self.mind._replace(weights=inside)

    def hear(self, tick: int, forget: bool, numbers: Sequence[float]) -> None:
        """Learn from one tick: the last accepted command, the row, and the command just chosen."""
        self.listener.registers[: self.listener.input_count, 0] = (tick, forget, *numbers)
        hear(self.listener, self.mind)
        self.reflect()

    def reflect(self) -> None:
        """Solve LSPI's system if it is time to, and take up a solution that is ready."""
        if self._solving is not None and self._solving.done():
            self.mind.weights[:], self._solving = self._solving.result(), None
        if self.mind.tally[SAMPLES] < self.due:
            return
        self.due += self._interval
        for sums in (self.mind.matrix, self.mind.vector, self.mind.squares):
            sums /= self.mind.tally[EMPHASIS]
        self.mind.tally[EMPHASIS] = 1
        if self._solver is None:
            self.mind.weights[:] = self._system()()
        elif self._solving is None:
            self._solving = self._solver.submit(self._system())

    def _system(self) -> Callable[[], Matrix]:
        mind = self.mind
        self._solves += 1
        count = min(mind.tally[SAMPLES], 1 / max(1 - mind.forgetting, 1e-12))
        squares = mind.squares.reshape(mind.weights.shape).sum(axis=0) / count
        inertia = INERTIA * np.tile(squares + 1e-300, len(mind.weights))
        matrix = mind.matrix + np.diag(inertia + self._ridge)
        vector = mind.vector + inertia * mind.weights.ravel()
        diagonal = mind.squares + inertia + self._ridge
        return lambda: Solver(matrix, diagonal)(vector).reshape(mind.weights.shape)

    def policy(self) -> Policy:
        """Return an ordinary policy, with the weights as they are now."""
        check_bounded(self.mind.weights)
        samples = int(self.mind.tally[SAMPLES])
        steps, returns, endings = np.reshape(self.episodes, (-1, 3)).T
        details: dict[str, Any] = {
            "episodes": len(steps),
            "failures": int(np.sum(endings == Ending.FAILED)),
            "steps": steps[-KEPT_EPISODES:].astype(int).tolist(),
            "returns": returns[-KEPT_EPISODES:].tolist(),
        }
        if self.method == "differential-sarsa":
            details["average_reward"] = float(self.mind.tally[AVERAGE_REWARD])
        report = Report(
            method=f"on-line {self.method}",
            transitions=samples,
            iterations=self._solves if self.method == "lspi" else samples,
            seconds=time.perf_counter() - self._began,
            details=details,
        )
        return Policy(self.task, self.mind.weights, report)


def machine_of(program: Program) -> Machine:
    return Machine(program.code, program.numbers, program.registers(1), program.input_count)
