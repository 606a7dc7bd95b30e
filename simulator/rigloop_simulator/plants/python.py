"""A plant that the user writes as a Python class."""

import sys
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import msgspec

from rigloop_protocol.common.errors import InputError, RunError
from rigloop_protocol.common.users_code import class_in, imported, running
from rigloop_protocol.program.graph import Value
from rigloop_protocol.task.schema import Command, Task
from rigloop_simulator.bridges.rig import Rig
from rigloop_simulator.plant import Adapter, Plant, columns_named
from rigloop_simulator.plants.gym import Environment
from rigloop_simulator.simulation.tick import pick_row


class UsersClass(Adapter, frozen=True):
    """A subclass of `rigloop.Plant` or `gymnasium.Env`, called with `options` as keywords.

    Only the user gives `file`: it is dropped from any task that is read from a file or a message.
    """

    file: str | None = None
    name: str | None = msgspec.field(name="class", default=None)
    options: dict[str, Any] = {}  # noqa: RUF012
    columns: list[str] | None = None
    hardware: bool = False  # type: ignore[misc]

    def open(self, task: Task) -> Plant:
        if self.file is None:
            raise InputError(
                f'the plant of "{task.name}" is Python code, which no file runs by '
                "itself. If you trust it, name it: --plant FILE.py, or in Python, "
                'load_task(..., plant="FILE.py").'
            )
        path = Path(self.file)
        wanted = "one subclass of rigloop.Plant or gymnasium.Env"
        kind = class_in(path, imported(path, "plant"), self.name, _is_plant, wanted)
        self._check_hardware(kind, stated="hardware" in (task.plant or {}))
        plant = running(path, InputError, lambda: kind(**self.options))
        if not isinstance(plant, Plant):
            plant = Environment(plant, task, self.columns)
        columns = getattr(plant, "columns", self.columns or columns_named(task))
        guarded = Guarded(plant, path, columns)
        return UsersRig(task, guarded) if self.hardware else guarded

    def _check_hardware(self, kind: Any, stated: bool) -> None:
        """Only `apply` can make a machine safe, and only a machine has a use for it."""
        applies = issubclass(kind, Plant) and kind.apply is not Plant.apply
        if self.hardware and not applies:
            raise InputError(
                f"{self.file}: {kind.__name__} is hardware and has no apply(command), so the safe "
                "command would never reach it. Make it a rigloop.Plant whose apply sets the "
                "actuator at once."
            )
        if applies and not stated:
            raise InputError(
                f"{self.file}: {kind.__name__} has apply(command), as a real machine does. Add "
                "--set plant.hardware=true if it is one, or false to run it at full speed. The "
                "task says this, not the class."
            )


class Guarded(Plant):
    """The user's plant, with its mistakes told as one line that points into their file."""

    def __init__(self, plant: Plant, path: Path, columns: Sequence[str]) -> None:
        self._plant, self._path, self.columns = plant, path, columns

    def reset(self, seed: int) -> Sequence[float] | None:
        self._plant.finished = False
        columns = running(self._path, RunError, self._plant.reset, seed)
        self.sampled_at = self._plant.sampled_at
        return None if columns is None else self._numbers("reset", columns)

    def step(self, command: Command) -> Sequence[float]:
        columns = running(self._path, RunError, self._plant.step, command)
        self.finished, self.sampled_at = self._plant.finished, self._plant.sampled_at
        return self._numbers("step", columns)

    def apply(self, command: Command) -> None:
        running(self._path, RunError, self._plant.apply, command)

    def release(self) -> None:
        running(self._path, RunError, self._plant.release)

    def close(self) -> None:
        running(self._path, RunError, self._plant.close)

    def _numbers(self, method: str, columns: Any) -> list[float]:
        try:
            return [float(number) for number, _ in zip(columns, self.columns, strict=True)]
        except (TypeError, ValueError):
            raise InputError(
                f"{self._path}: {method} returned {columns!r:.80}. Return a list of numbers, one "
                f"for each of: {', '.join(self.columns)}."
            ) from None


class UsersRig(Rig):
    """The user's hardware, under the rules of every rig once its own `reset` says it is ready."""

    def __init__(self, task: Task, plant: Plant) -> None:
        self._plant = plant
        self._first: Sequence[float] = ()
        try:
            super().__init__(task, plant.columns)
        except BaseException:
            with closing(plant):
                plant.apply(task.action.safe_command)
            raise

    def reset(self, seed: int) -> Sequence[float] | None:
        if (first := self._plant.reset(seed)) is None:
            self._go = False  # Kept, it could start the motor when nobody expects it.
            return None
        self._first = first
        return super().reset(seed)

    def read(self, command: Command, starting: bool) -> Sequence[float]:
        columns = self._first if starting else self._plant.step(command)
        self.finished, self.sampled_at = self._plant.finished, self._plant.sampled_at
        return columns

    def row(self, columns: Mapping[str, Value]) -> list[Value]:
        return pick_row(self.task, columns)  # just as when the same class is not hardware

    def apply(self, command: Command) -> None:
        self._plant.apply(command)

    def release(self) -> None:
        super().release()
        self._plant.release()

    def close(self) -> None:
        self._plant.close()


def _is_plant(kind: type) -> bool:
    return issubclass(kind, (Plant, getattr(sys.modules.get("gymnasium"), "Env", Plant)))


KIND = UsersClass
