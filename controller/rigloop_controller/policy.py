"""A policy: a task, a basis and weights."""

import struct
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import replace
from numpy.typing import ArrayLike

from rigloop_controller import greedy
from rigloop_controller.basis import Basis, basis_of
from rigloop_controller.decision import standalone
from rigloop_controller.policy_file import PolicyFile, read_policy_file, write_policy_file
from rigloop_controller.report import Report
from rigloop_protocol.common.arrays import Matrix
from rigloop_protocol.common.errors import InputError
from rigloop_protocol.common.files import PathLike
from rigloop_protocol.common.validation import located
from rigloop_protocol.program.compiler import Program, compile_program
from rigloop_protocol.program.graph import Value, inputs
from rigloop_protocol.program.runner import Runner, run_on_columns
from rigloop_protocol.task.file import task_from_tables, task_tables
from rigloop_protocol.task.schema import Command, Task


@dataclass(eq=False)
class Policy:
    """Chooses the action with the highest Q(s, a) = φ(s)·w_a.

    Attributes:
        task: the task, whose `[basis]` gives φ. Read-only.
        weights: one row per action, shape (actions, basis size). Read-only.
        report: how it was trained, and on what.
        exploration_only: it failed in rehearsal, and is good only for collecting a better log.
        fitted_plant: the `[plant]` table of the plant that it was rehearsed in, if any.
    """

    task: Task
    weights: Matrix
    report: Report = field(default_factory=Report)
    exploration_only: bool = False
    fitted_plant: dict[str, Any] | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        basis = basis_of(self.task)
        shape = (len(self.task.action.commands), basis.size(list(self.task.state)))
        if [len(row) for row in self.weights] != [shape[1]] * shape[0]:
            raise InputError(
                f"the weights must be {shape[0]} rows, one for each action, of {shape[1]} numbers, "
                "one for each feature. Train the policy again."
            )
        self.weights = np.array(self.weights, dtype=np.float64)
        self.weights.flags.writeable = False  # Programs hold copies, which would not follow.
        if not np.isfinite(self.weights).all():
            raise InputError("the weights are not all finite. Train the policy again.")
        self.basis: Basis = basis
        self.reset()

    def __setattr__(self, name: str, value: object) -> None:
        if name in ("task", "weights") and hasattr(self, "basis"):
            raise AttributeError(f"a policy keeps its {name}. Make a new Policy(task, weights).")
        super().__setattr__(name, value)

    def reset(self) -> None:
        """Forget past readings and commands. Call it at the start of an episode."""
        self._first = True

    def act(self, reading: Sequence[float]) -> float | Command:
        """Return the command for one reading: a number, or a tuple if it has several parts.

        The command is the safe one if the reading is not finite or the task has failed. A reading
        has no `[extra]` signal, so any part of `fails_when` that uses one is for you to watch.
        """
        try:
            command = self._actor(self._first, *reading)
        except (struct.error, TypeError):
            names = list(self.task.measured)[: self.task.reading_size]
            raise InputError(
                f"a reading is {len(names)} numbers ({', '.join(names)}), not {reading!r}."
            ) from None
        if self._first:  # Assigning on every tick would be a fifth of its cost.
            self._first = False
        return command if len(command) > 1 else command[0]

    def q_values(self, states: ArrayLike) -> Matrix:
        """Return Q for observed states in SI units: (n, state size) -> (n, actions)."""
        rows = np.atleast_2d(np.asarray(states, dtype=np.float64))
        if rows.shape[1:] != (len(self.task.state),):
            raise InputError(
                f"states have shape {rows.shape}. Give one row a state, with the columns "
                f"{', '.join(self.task.state)}."
            )
        return run_on_columns(self._q_program, rows.T).T

    def save(self, path: PathLike) -> None:
        """Write the policy as JSON. The file is replaced whole or not at all."""
        rest = (self.report, self.exploration_only, self.fitted_plant)
        write_policy_file(
            Path(path), PolicyFile(task_tables(self.task), self.weights.tolist(), *rest)
        )

    def check_ready(self) -> None:
        """Refuse to put a policy in charge of a plant if it is for exploration only."""
        if self.exploration_only:
            raise InputError(
                "the policy is for exploration only: it did not do its task in rehearsal. Log with "
                "it (`rigloop collect --policy`), and train again on all the logs."
            )

    def q_function(self, state: Sequence[Value]) -> list[Value]:
        """Return Q for each action, as part of a program."""
        return greedy.q_values(self.task, self.basis, self.weights, state)

    def task_on(self, other: Task) -> Task:
        """Return another task for the same plant, with its state observed as this policy's is."""
        unseen = {name: s for name, s in other.signals.items() if name not in self.task.state}
        state = dict(self.task.state)
        for name in state.keys() & other.measured.keys():  # That plant has its own columns.
            theirs = other.measured[name]
            state[name] = replace(state[name], column=theirs.column, expression=theirs.expression)
        return replace(other, state=state, extra=unseen, action=self.task.action)

    @cached_property
    def _actor(self) -> Runner:
        first, reading, _, decision = standalone(self.task, self.q_function)
        return Runner(compile_program([first, *reading], decision.command))

    @cached_property
    def _q_program(self) -> Program:
        state = inputs(len(self.task.state))
        return compile_program(state, self.q_function(state))

    def __getstate__(self) -> dict[str, Any]:
        """A copy, or a worker, gets no compiled programs, and so no past readings either."""
        kept = {k: v for k, v in vars(self).items() if k not in ("_actor", "_q_program")}
        return kept | {"_first": True}


def load_policy(path: PathLike) -> Policy:
    """Return the policy that `Policy.save` wrote."""
    contents = read_policy_file(Path(path))
    with located(path):
        weights: Any = contents.weights  # Perhaps ragged, until Policy has checked it.
        rest = (contents.report, contents.exploration_only, contents.fitted_plant)
        policy = Policy(task_from_tables(contents.task), weights, *rest)
        policy.q_function(inputs(len(policy.task.state)))
    return policy
