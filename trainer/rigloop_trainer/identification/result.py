"""A model, with the evidence for it."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from rigloop_controller.report import Prediction
from rigloop_protocol.common.arrays import Matrix
from rigloop_protocol.task.schema import Task
from rigloop_simulator.identified.model import Model
from rigloop_trainer.identification.findings import Finding
from rigloop_trainer.identification.observing import observed
from rigloop_trainer.identification.series import conversions
from rigloop_trainer.identification.simulation import (
    as_rows,
    best_member,
    free_run,
    operating_point,
)


class StateSpace(NamedTuple):
    """x[k+1] = A x[k] + B u[k] and y[k] = C x[k] + D u[k], with `dt` seconds to a tick."""

    A: Matrix
    B: Matrix
    C: Matrix
    D: Matrix
    dt: float


@dataclass(frozen=True, eq=False)
class Identification:
    """What a task's logs say of its plant.

    Attributes:
        model: if nothing could be fitted, one in which nothing moves. A fatal finding says why.
        states: the estimated state on sound ticks of the logs, shape (model.variables, ticks).
        horizon: how many ticks ahead the predictions go.
        predictions: each signal's errors on data that no weight was fitted to.
    """

    task: Task
    model: Model
    states: Matrix
    horizon: int
    predictions: dict[str, Prediction]
    findings: list[Finding]

    @property
    def delay(self) -> int:
        """Whole ticks before any command shows in a reading, beyond the one that it drives."""
        return min((delay for delay in self.model.delays if delay is not None), default=0)

    @property
    def fatal(self) -> Finding | None:
        """The first reason not to believe the model, if there is any."""
        return next((finding for finding in self.findings if finding.fatal), None)

    @cached_property
    def observed(self) -> Task:
        """The task, with the rates and past commands that a law with no observer needs."""
        return observed(self.task, self.model, self.states)

    def simulate(self, commands: ArrayLike, readings: ArrayLike) -> Matrix:
        """Return what the best fit would read on each row: shape (rows, measured signals).

        All is in the task's order and declared units. Before row 0, commands were safe.

        Args:
            commands: from each row to the next, shape (rows, parts).
            readings: of the first row or rows. Hidden states are estimated from them.
        """
        return free_run(self.task, self.model, commands, readings)

    def linearize(
        self, reading: ArrayLike | None = None, command: ArrayLike | None = None, member: int = 0
    ) -> StateSpace:
        """Return the model about a state of rest, with no sticking, dead zone, backlash or load.

        u and y are deviations in the task's declared units. x holds the delay line too.

        Args:
            reading: where it rests; by default, at the median of the logs.
            command: by default, the one that comes nearest to holding it there.
            member: which of the ensemble; 0 is the best fit.
        """
        weights = self.model.smooth().weight_of(member)
        model = best_member(
            self.model.with_weights({t: w for t, w in weights.items() if not t.is_load})
        )
        scales, offsets = conversions(self.task)[:, :, 0]
        signals = np.median(self.states[: len(scales)], axis=1)
        if reading is not None:
            signals = as_rows("readings", reading, list(self.task.measured))[0] * scales + offsets
        held = None if command is None else as_rows("commands", command, model.commands)[0]
        a, b, c, _, _ = model.linearize(*operating_point(model, signals, held))
        return StateSpace(a, b, c / scales[:, None], np.zeros((len(c), len(b.T))), self.task.period)
