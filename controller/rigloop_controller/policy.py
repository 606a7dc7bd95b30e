"""A policy: a task and a control law."""

import os
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import replace
from numpy.typing import ArrayLike

from rigloop_controller.acting import Actor
from rigloop_controller.basis import Basis
from rigloop_controller.decision import standalone
from rigloop_controller.law import Law, law_from
from rigloop_controller.laws.greedy import Greedy
from rigloop_controller.policy_file import PolicyFile, read_policy_file, write_policy_file
from rigloop_controller.report import Report
from rigloop_protocol.common.arrays import Matrix
from rigloop_protocol.common.errors import InputError
from rigloop_protocol.common.files import PathLike
from rigloop_protocol.common.validation import kind_table, located
from rigloop_protocol.program.compiler import Program, compile_program
from rigloop_protocol.program.graph import inputs
from rigloop_protocol.program.runner import run_on_columns
from rigloop_protocol.task.file import task_from_tables, task_tables
from rigloop_protocol.task.schema import Command, Task


class Policy:
    """A control law, with the task that says what its signals and commands are.

    Args:
        weights: a control law; or, for one that is greedy in Q on the task's `[basis]`, its weights
            with one row for each action, shape (actions, basis size).

    Attributes:
        task, law: read-only.
        report: how it was trained, and on what.
        exploration_only: it failed its forecast, and is good only for collecting a better log.
        fitted_plant: the `[plant]` table of the model that it was forecast in, if any.
    """

    def __init__(
        self,
        task: Task,
        weights: Law | ArrayLike,
        report: Report | None = None,
        exploration_only: bool = False,
        fitted_plant: dict[str, Any] | None = None,
    ) -> None:
        if not isinstance(task, Task):
            raise InputError(f"task is {task!r:.80}. Give what load_task returns.")
        self.task = task
        self.law = weights if isinstance(weights, Law) else _greedy(weights)
        self.law.check(task)
        if not np.isfinite(self.law.parameters()).all():
            raise InputError("the weights are not all finite. Train the policy again.")
        self.report = report or Report()
        self.exploration_only, self.fitted_plant = exploration_only, fitted_plant

    def __setattr__(self, name: str, value: object) -> None:
        if name in ("task", "law", "weights") and "law" in vars(self):
            raise AttributeError(f"a policy keeps its {name}. Make a new Policy(task, weights).")
        super().__setattr__(name, value)

    def __repr__(self) -> str:
        return f'<{type(self.law).__name__.lower()} policy for "{self.task.name}">'

    def reset(self) -> None:
        """Forget past readings and commands. Call it at the start of an episode."""
        if "_actor" in vars(self):
            self._actor.reset()

    def act(self, reading: Any, reference: Any = None) -> float | Command:
        """Return the command for one reading: a number, or a tuple if it has several parts.

        The command is the safe one if the reading is not finite or the task has failed.

        Args:
            reading: the measured signals of `[state]`, then any of `[extra]` that `fails_when`
                needs, in their declared units. A mapping, a series or a one-row data frame is read
                by name.
            reference: the task's references in their declared units, in order or by name. Any
                that is left out stays as it was, through `reset` too.
        """
        return self._actor.act(reading, reference)

    @property
    def weights(self) -> Matrix:
        """A greedy policy's, with one row for each action."""
        weights = np.array(self._greedy_law.weights)
        weights.flags.writeable = False  # The policy would not follow a change.
        return weights

    @property
    def basis(self) -> Basis:
        """A greedy policy's."""
        return self._greedy_law.basis_for(self.task)

    def q_values(self, states: ArrayLike) -> Matrix:
        """Return a greedy policy's Q for states in SI units: (n, state size) -> (n, actions)."""
        try:
            rows = np.atleast_2d(np.asarray(states, dtype=np.float64))
        except (TypeError, ValueError):
            raise InputError("states must be rows of numbers, one for each state.") from None
        if rows.shape[1:] != (len(self.task.observed),):
            raise InputError(
                f"states have shape {rows.shape}. Give one row a state, with the columns "
                f"{', '.join(self.task.observed)}."
            )
        return run_on_columns(self._q_program, rows.T).T

    def save(self, path: PathLike) -> None:
        """Write the policy as JSON. The file is replaced whole or not at all."""
        if not isinstance(path, str | os.PathLike):
            raise InputError(f"path is {path!r:.80}. Give a file's name.")
        rest = (self.report, self.exploration_only, self.fitted_plant)
        write_policy_file(
            Path(path), PolicyFile(task_tables(self.task), kind_table(self.law), *rest)
        )

    def check_ready(self) -> None:
        """Refuse to put a policy in charge of a plant if it is for exploration only."""
        if self.exploration_only:
            raise InputError(
                "the policy is for exploration only: it did not do its task in rehearsal. Tune "
                "for longer, or log with it (`rigloop collect --policy`) and train on all the logs."
            )

    def task_on(self, other: Task) -> Task:
        """Return another task for the same plant, with its state observed as this policy's is."""
        unseen = {name: s for name, s in other.signals.items() if name not in self.task.state}
        state = dict(self.task.state)
        for name in state.keys() & other.measured.keys():  # That plant has its own columns.
            theirs = other.measured[name]
            state[name] = replace(state[name], column=theirs.column, expression=theirs.expression)
        action, basis = self.task.action, self.task.basis
        if other.action.max_rates:  # Both the controller and the plant keep to their own.
            rates = map(min, other.action.max_rates, action.max_rates or other.action.max_rates)
            action = replace(action, max_rate=list(rates))
        reference = other.reference or self.task.reference
        changes = {"action": action, "basis": basis, "reference": reference}
        return replace(other, state=state, extra=unseen, **changes)

    @property
    def _greedy_law(self) -> Greedy:
        if not isinstance(self.law, Greedy):
            raise InputError(
                f"the policy's law is {type(self.law).__name__.lower()}, which has no Q values, "
                "basis or weights. Its gains are in policy.law. For Q, train with a [basis]."
            )
        return self.law

    @cached_property
    def _actor(self) -> Actor:
        return Actor(self.task, self.law.control)

    @cached_property
    def _q_program(self) -> Program:
        law, state = self._greedy_law, inputs(len(self.task.observed))
        signals = dict(zip(self.task.observed, state, strict=True))
        return compile_program(state, law.q_values(self.task, signals, law.parameters()))

    def __getstate__(self) -> dict[str, Any]:
        """A copy, or a worker, gets no compiled programs, and so no past readings either."""
        return {k: v for k, v in vars(self).items() if k not in ("_actor", "_q_program")}


def _greedy(weights: Any) -> Greedy:
    try:
        return Greedy([np.asarray(row, np.float64).tolist()[:] for row in weights])
    except (TypeError, ValueError):
        raise InputError("the weights must be rows of numbers, one for each action.") from None


def load_policy(path: PathLike) -> Policy:
    """Return the policy that `Policy.save` wrote."""
    contents = read_policy_file(Path(path))
    with located(path):
        rest = (contents.report, contents.exploration_only, contents.fitted_plant)
        policy = Policy(task_from_tables(contents.task), law_from(contents.law), *rest)
        standalone(policy.task, policy.law.control)  # Tracing checks a basis's expressions.
    return policy
