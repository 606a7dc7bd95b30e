"""A model, with the evidence for it."""

import dataclasses
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rigloop_controller.report import Prediction
from rigloop_protocol.common.arrays import Matrix
from rigloop_protocol.common.errors import InputError
from rigloop_protocol.common.files import PathLike
from rigloop_protocol.common.validation import located
from rigloop_protocol.task.file import task_from_tables, task_tables
from rigloop_protocol.task.schema import Task
from rigloop_protocol.task.units import dimension, is_unit, terms_of
from rigloop_simulator.identified.linearisation import LinearModel
from rigloop_simulator.identified.model import Model
from rigloop_simulator.plants.fitted import model_of, table_of
from rigloop_trainer.identification.equations import equations_of
from rigloop_trainer.identification.findings import Finding
from rigloop_trainer.identification.model_file import ModelFile, read_model_file, write_model_file
from rigloop_trainer.identification.observing import observed
from rigloop_trainer.identification.series import conversions
from rigloop_trainer.identification.simulation import (
    as_row,
    best_member,
    free_run,
    operating_point,
)

MAX_STORED = 200_000  # numbers, of the estimated states


class StateSpace(NamedTuple):
    """x[k+1] = A x[k] + B u[k] and y[k] = C x[k] + D u[k], with `dt` seconds to a tick."""

    A: Matrix
    B: Matrix
    C: Matrix
    D: Matrix
    dt: float


@dataclass(frozen=True, eq=False, repr=False)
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

    def __repr__(self) -> str:
        """Return the best fit's equations, and the findings."""
        lines = [*equations_of(self.task, self.model), *(each.words for each in self.findings)]
        return "\n  ".join([f'A model of "{self.task.name}", over {self.task.period:g} s:', *lines])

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
        _, (a, b, c, _, _) = self._linear(member, reading, command)
        return StateSpace(a, b, c, np.zeros((len(c), len(b.T))), self.task.period)

    def response(self, z: ArrayLike, member: int = 0) -> NDArray[np.complex128]:
        """Return the transfer function of `linearize()` at each z: shape (z, signals, parts).

        It is NaN at a pole, such as z = 1 of an integrator.
        """
        model, (a, b, c, _, _) = self._linear(member, None, None)
        points, size = np.asarray(z, np.complex128).reshape(-1, 1, 1), len(model.moving)
        line = a[:size, size:].reshape(size, -1, len(b.T))  # Each lag is a factor of 1 / z.
        driven = b[:size] + np.einsum(
            "slp,zl->zsp", line, points[:, 0] ** -np.arange(1, len(line[0]) + 1)
        )
        pencils = points * np.eye(size) - a[:size, :size]
        pencils[np.linalg.slogdet(pencils)[0] == 0] = np.nan
        return np.asarray(c[:, :size] @ np.linalg.solve(pencils, driven))

    def for_task(self, task: Task) -> "Identification":
        """Return the model for a task that has the same plant, whatever it calls good."""
        for what, ours, theirs in [
            ("period", self.task.period, task.period),
            ("measured signals", list(self.task.measured), list(task.measured)),
            ("commands", self.task.action.names, task.action.names),
            ("command units", self.task.action.units, task.action.units),
        ]:
            if ours != theirs:
                raise InputError(
                    f'the model has the {what} {ours}, and the task "{task.name}" has {theirs}. '
                    "Identify a model with this task."
                )
        for name, signal in self.task.measured.items():
            if not _convertible(signal.unit, unit := task.measured[name].unit):
                raise InputError(
                    f'the model has "{name}" in {signal.unit}, and the task "{task.name}" in '
                    f"{unit}, to which it is never converted. Give the task the model's unit."
                )
        return dataclasses.replace(self, task=task)

    def save(self, path: PathLike) -> None:
        """Write the model file, which serves as a plant and can be given to `train`."""
        states = self.states[:, :: self.states.size // MAX_STORED + 1].T.tolist()
        task, plant = task_tables(self.task), table_of(self.model)
        contents = ModelFile(task, plant, self.horizon, self.predictions, self.findings, states)
        write_model_file(Path(path), contents)

    def _linear(
        self, member: int, reading: ArrayLike | None, command: ArrayLike | None
    ) -> tuple[Model, LinearModel]:
        if not isinstance(member, int | np.integer) or member not in range(self.model.members):
            raise InputError(f"member is {member!r}. Give one from 0 to {self.model.members - 1}.")
        weights = self.model.smooth().weight_of(member)
        model = best_member(
            self.model.with_weights({t: w for t, w in weights.items() if not t.is_load})
        )
        scales, offsets = conversions(self.task)[:, :, 0]
        signals = np.median(self.states[: len(scales)], axis=1)
        if reading is not None:
            signals = as_row("reading", reading, list(self.task.measured)) * scales + offsets
        held = None if command is None else as_row("command", command, model.commands)
        linear = model.linearize(*operating_point(model, signals, held))
        return model, linear._replace(C=linear.C / scales[:, None])


def _convertible(*units: str) -> bool:
    """A unit that is missing or the user's own may be of any kind."""
    kinds = [dimension(terms_of(unit)) for unit in units if is_unit(unit)]
    return kinds[:-1] == kinds[1:]


def load_model(path: PathLike) -> Identification:
    """Return what `identify` found, from the file that it was saved to."""
    file = read_model_file(Path(path))
    with located(path):
        task, model = task_from_tables(file.task), model_of(file.plant)
        sizes = {len(state) for state in file.states}
        names = [sensor.name for sensor in model.sensors], tuple(model.commands)
        if sizes != {len(model.variables)} or names != (list(task.measured), task.action.names):
            raise InputError("its task, plant and states do not agree. Identify the model again.")
    states = np.array(file.states).T
    return Identification(task, model, states, file.horizon, file.predictions, file.findings)
