"""What a training method is given."""

from dataclasses import dataclass

from rigloop_controller.basis import Basis
from rigloop_protocol.common.arrays import Matrix
from rigloop_protocol.task.schema import Task
from rigloop_trainer.data.transitions import Transitions
from rigloop_trainer.lspi.iteration import Progress


@dataclass(frozen=True, eq=False)
class Job:
    """`start` has shape (actions, basis size). With no `max_iterations`, the method chooses."""

    task: Task
    basis: Basis
    data: Transitions
    start: Matrix
    max_iterations: int | None = None
    seed: int = 0
    progress: Progress | None = None
