"""Greedy in Q: the law that LSPI and its relatives learn."""

from collections.abc import Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from rigloop_controller.basis import Basis, basis_of
from rigloop_controller.law import Law, Proposal, Situation, check_shape, flattened, rows_of
from rigloop_protocol.program.graph import FALSE, Operand, Value
from rigloop_protocol.program.maths import clip, dot, equal, every, lookup, where
from rigloop_protocol.task.schema import Command, Task
from rigloop_protocol.task.spaces import Discrete, argmax


class Greedy(Law, frozen=True):
    """u = argmax_a Q(s, a), where Q(s, a) = φ(s)·w_a. Ties go to the first action.

    Attributes:
        weights: one row for each action, shape (actions, basis size).
        basis: the table that gives φ; by default, the task's.
    """

    weights: list[list[float]]
    basis: dict[str, Any] | None = None

    def parameters(self) -> list[float]:
        return flattened(self.weights)

    def with_parameters(self, parameters: Sequence[float]) -> "Greedy":
        return replace(self, weights=rows_of(parameters, len(self.weights[0])))

    def basis_for(self, task: Task) -> Basis:
        return basis_of(task if self.basis is None else replace(task, basis=self.basis))

    def check(self, task: Task) -> None:
        size = self.basis_for(task).size(list(task.observed))
        check_shape("weights", self.weights, len(task.action.commands), size)

    def q_values(
        self, task: Task, signals: Mapping[str, Value], parameters: Sequence[Operand]
    ) -> list[Value]:
        """Return Q(s, a) for each action."""
        basis, rows = self.basis_for(task), rows_of(parameters, len(self.weights[0]))
        features = basis.features({name: signals[name] for name in task.observed})

        def q(row: list[Operand]) -> Value:
            if not isinstance(row[0], Value) and not any(row):
                return FALSE
            if basis.sparse:
                return sum((lookup(row, index) for index in features), FALSE)
            return dot(row, features)

        return list(map(q, rows))

    def propose(self, now: Situation, parameters: Sequence[Operand]) -> Proposal:
        values = self.q_values(now.task, now.signals, parameters)
        best = argmax(values, now.allowed)
        if not now.task.action.smooth:
            return Proposal(Discrete(now.task.action.commands).command_of(best), values)
        command = _smooth_command(now.task, values, now.allowed, best)
        return Proposal(command, [*values, *command])


def _smooth_command(
    task: Task, values: Sequence[Value], allowed: Sequence[Value], best: Value
) -> list[Value]:
    """Return the peak of the parabola through Q at the best command and its two neighbours.

    Each part has its own parabola, through commands that differ in that part alone. Where two
    commands tie, the parabolas of both peak halfway between them, so the command does not jump.
    """
    command = Discrete(task.action.commands).command_of(best)
    for part in range(len(command)):
        for action in range(len(values)):
            if trio := _neighbours(task.action.commands, action, part):
                x0, x1, x2 = (task.action.commands[index][part] for index in trio)
                q0, q1, q2 = (values[index] for index in trio)
                rise, fall = (q1 - q0) * (1 / (x1 - x0)), (q2 - q1) * (1 / (x2 - x1))
                peak = rise / (rise - fall) * ((x2 - x0) / 2) + (x0 + x1) / 2
                applies = every([equal(best, action), fall < rise, *(allowed[i] for i in trio)])
                command[part] = where(applies, clip(peak, x0, x2), command[part])
    return command


def _neighbours(commands: Sequence[Command], action: int, part: int) -> list[int]:
    """Return three actions in a row along one part, around an action; none if there are fewer."""

    def rest(index: int) -> Command:
        return commands[index][:part] + commands[index][part + 1 :]

    line = [index for index in range(len(commands)) if rest(index) == rest(action)]
    line.sort(key=lambda index: commands[index][part])
    first = min(max(line.index(action) - 1, 0), len(line) - 3)
    return line[first : first + 3] if first >= 0 else []


KIND = Greedy
