"""A control law: from the observation and its own memory to a command."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias, TypeVar

from rigloop_protocol.common.errors import InputError
from rigloop_protocol.common.validation import Settings, from_kind_table
from rigloop_protocol.program.graph import Operand, Value
from rigloop_protocol.task.schema import Task
from rigloop_protocol.task.spaces import Box

L = TypeVar("L", bound="Law")


class Situation(NamedTuple):
    """What a law knows on one tick.

    Attributes:
        signals: by name, in SI units, and the references too.
        first: whether its memory is to be set afresh: at a start or a release, or after a gap or
            a bad reading. One that is swapped in starts some ticks back, and catches up.
        accepted: the command that the plant accepted for the tick before, which a limit, a stop or
            a late answer may have made another than the one asked for.
        allowed: for each of a discrete space's actions, whether it may be taken.
    """

    task: Task
    signals: Mapping[str, Value]
    first: Value
    accepted: Sequence[Value]
    allowed: Sequence[Value]


class Proposal(NamedTuple):
    """A command from the action space. It is sent only if all of `computed` is finite."""

    command: list[Value]
    computed: list[Value]


Control: TypeAlias = Callable[[Situation], Proposal]
"""A law as a function of traced values: the one definition that Python, the node and C all run."""


class Law(Settings, frozen=True):
    """A policy file's `law` table. Kind `x` is the class `KIND` in `laws/x.py`.

    Its *parameters* are the numbers that training may vary, as one flat list.
    """

    def parameters(self) -> list[float]:
        raise NotImplementedError

    def with_parameters(self: L, parameters: Sequence[float]) -> L:
        raise NotImplementedError

    def propose(self, now: Situation, parameters: Sequence[Operand]) -> Proposal:
        """Return this tick's command, with `parameters` in place of the law's own."""
        raise NotImplementedError

    def check(self, task: Task) -> None:
        """Refuse a law whose shapes or names do not fit the task."""
        raise NotImplementedError

    def control(self, now: Situation) -> Proposal:
        return self.propose(now, self.parameters())


def saturated(now: Situation, command: list[Value]) -> Proposal:
    """Return the proposal that is nearest to a command, for a law that may compute any at all."""
    action = now.task.action
    continuous = action.smooth and action.allowed_when is None
    space = Box(action.space.bounds) if continuous else action.space
    return Proposal(space.project(command, now.allowed), command)


def rows_of(numbers: Sequence[Any], width: int) -> list[list[Any]]:
    """Return a flat list as a matrix."""
    return [list(numbers[first : first + width]) for first in range(0, len(numbers), width)]


def flattened(matrix: Sequence[Sequence[float]]) -> list[float]:
    return [number for row in matrix for number in row]


def check_shape(name: str, matrix: Sequence[Sequence[float]], rows: int, columns: int) -> None:
    if [len(row) for row in matrix] != [columns] * rows:
        raise InputError(
            f"the law's {name} must be {rows} rows of {columns} numbers. Train the policy again."
        )


def law_from(table: Mapping[str, Any]) -> Law:
    law: Law = from_kind_table(table, "rigloop_controller.laws", "law")
    return law
