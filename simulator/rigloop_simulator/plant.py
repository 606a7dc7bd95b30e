"""The two ways to be a plant: equations that compile, or any Python object."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import ClassVar

from rigloop_protocol.common.errors import InputError
from rigloop_protocol.common.validation import Settings, from_kind_table
from rigloop_protocol.program.clock import Clock
from rigloop_protocol.program.graph import Value
from rigloop_protocol.task.expressions import names_in
from rigloop_protocol.task.schema import Command, Task


class Plant(ABC):
    """Anything that takes commands and gives readings, one tick at a time.

    `reset` and `step` return one number for each of `columns`, in the unit that the task declares.
    Without `columns`, they are those that the task reads, in its order.
    """

    columns: Sequence[str]
    finished = False
    """Set this in `step` when the plant cannot go on without a reset."""
    sampled_at: float | None = None
    """For hardware that measures once a period on its own clock: when, by `time.monotonic`, the
    last columns came. The plant node then keeps its ticks in step with that clock."""

    @abstractmethod
    def reset(self, seed: int) -> Sequence[float] | None:
        """Start an episode. A rig that is not ready returns None, and is asked again next tick."""

    @abstractmethod
    def step(self, command: Command) -> Sequence[float]:
        """Return the columns at the end of a tick that `command` drove.

        Hardware is asked when the tick is already over, so it only measures.
        """

    def apply(self, command: Command) -> None:  # noqa: B027
        """Act on a command at once. Hardware must have this; a simulation waits for `step`.

        While another method is blocked, the safe command comes here from another thread.
        """

    def release(self) -> None:  # noqa: B027
        """Hear that the user has said to go on."""

    def close(self) -> None:  # noqa: B027
        """Let go of whatever was opened. The safe command has been applied."""


class Adapter(Settings, frozen=True):
    """The `[plant]` table of a plant that is a Python object."""

    hardware: ClassVar[bool] = False
    """Whether it runs on its own clock, so that only real time makes sense."""

    def open(self, task: Task) -> Plant:
        raise NotImplementedError


class Model(Settings, frozen=True):
    """The `[plant]` table of a plant that is a set of equations. Its state is a list of values."""

    hardware: ClassVar[bool] = False
    command_parts: ClassVar[int | None] = 1
    divisible: ClassVar[bool] = False
    """Whether `step` can advance by part of a tick."""

    def start_variables(self) -> Mapping[str, float]:
        """Return what a task's `[start]` may set, each with the value it has otherwise."""
        raise NotImplementedError

    def start(self, chosen: Mapping[str, Value], clock: Clock) -> list[Value]:
        """Return an episode's first state, given a value for each start variable."""
        return list(chosen.values())

    def step(
        self, state: Sequence[Value], command: Sequence[Value], seconds: float, clock: Clock
    ) -> list[Value]:
        """Return the state after `command` has been held for `seconds`."""
        raise NotImplementedError

    def columns(self, state: Sequence[Value]) -> dict[str, Value]:
        """Return what can be measured, in SI units."""
        return dict(zip(self.start_variables(), state, strict=True))


def columns_named(task: Task) -> list[str]:
    """Return the columns that a task reads, in order: those of a plant that names none itself."""
    named: list[str] = []
    for name, signal in task.measured.items():
        column = signal.column if isinstance(signal.column, str) else name
        named += [column] if signal.expression is None else names_in(signal.expression)
    named += [each.column for each in task.reference.values() if each.column]
    return list(dict.fromkeys(named))


def plant_of(task: Task) -> Model | Adapter:
    """Return the checked `[plant]` table. Kind `x` is the class `KIND` in `plants/x.py`."""
    if task.plant is None:
        raise InputError(
            f'the task "{task.name}" names no plant, so there is nothing to run. '
            "Add a [plant] table to it, or name your own with --plant."
        )
    plant: Model | Adapter = from_kind_table(task.plant, "rigloop_simulator.plants", "plant")
    return plant
