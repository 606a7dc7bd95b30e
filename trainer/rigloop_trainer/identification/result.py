"""A model, with the evidence for it."""

from dataclasses import dataclass
from functools import cached_property

from rigloop_controller.report import Prediction
from rigloop_protocol.common.arrays import Matrix
from rigloop_protocol.task.schema import Task
from rigloop_simulator.identified.model import Model
from rigloop_trainer.identification.findings import Finding
from rigloop_trainer.identification.observing import observed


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
