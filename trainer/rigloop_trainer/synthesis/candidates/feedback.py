"""Policies that aim at a command μ(s) = W φ(s), and take the nearest one that is allowed.

With Q(s, a) = |μ|² − |u_a − μ|², that is an ordinary policy: Q is linear in φ. Commands are scaled
to run from −1 to 1.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement

import numpy as np
from msgspec.structs import replace

from rigloop_controller.bases.terms import Terms
from rigloop_controller.basis import basis_table
from rigloop_controller.policy import Policy
from rigloop_protocol.common.arrays import Matrix, Vector
from rigloop_protocol.program.graph import FALSE, Value
from rigloop_protocol.program.maths import dot
from rigloop_protocol.task.schema import Task
from rigloop_trainer.synthesis.loop import Loop
from rigloop_trainer.synthesis.rehearsal import Rehearsal


@dataclass(frozen=True, eq=False)
class Feedback:
    """φ is 1, each (signal − centre) / scale, then products of those up to `degree`.

    An angle gives its sine there, and 1 − its cosine after the other signals.
    """

    rehearsal: Rehearsal
    centre: Vector
    scale: Vector
    degree: int = 1

    @cached_property
    def basis(self) -> Terms:
        task = self.rehearsal.task
        mark = "z"
        while any(name.startswith(mark) for name in task.state):
            mark += "_"
        firsts, cosines = [], []
        columns = (task.state, self.rehearsal.wraps, self.centre.tolist(), self.scale.tolist())
        for name, wraps, centre, scale in zip(*columns, strict=True):
            offset, factor = f"({name} - {centre!r})", repr(1 / scale)
            firsts.append(f"{'sin' * bool(wraps)}{offset} * {factor}")
            cosines += [f"(1 - cos{offset}) * {factor}"] * bool(wraps)
        let = {f"{mark}{index}": text for index, text in enumerate(firsts + cosines)}
        # Past commands matter for where the plant is about to be, which is linear in them.
        past = [s.past in task.action.names for s in task.state.values()] + [False] * len(cosines)
        curved = [name for name, is_past in zip(let, past, strict=True) if not is_past]
        products = [
            " * ".join(product)
            for degree in range(2, self.degree + 1)
            for product in combinations_with_replacement(curved, degree)
        ]
        return Terms(terms=["1", *let, *products], let=let)

    @cached_property
    def task(self) -> Task:
        return replace(self.rehearsal.task, basis=basis_table(self.basis))

    @property
    def shape(self) -> tuple[int, int]:
        """W's: one row for each part of the command."""
        return len(self.task.action.names), len(self.basis.terms)

    @cached_property
    def loop(self) -> Loop:
        return Loop(self.rehearsal, self.task, self._q_values, math.prod(self.shape))

    def policy(self, gains: Matrix) -> Policy:
        commands = scaled(self.task, np.array(self.task.action.commands))
        weights = 2 * commands @ gains.reshape(self.shape)
        weights[:, 0] -= np.sum(commands**2, axis=1)
        return Policy(self.task, weights)

    def gains(self, policy: Policy) -> Matrix:
        """Return the W that `policy` was made from."""
        commands = scaled(self.task, np.array(self.task.action.commands))
        weights = policy.weights.copy()
        weights[:, 0] += np.sum(commands**2, axis=1)
        return np.linalg.lstsq(2 * commands, weights, rcond=None)[0].astype(np.float64)

    def _q_values(self, state: Sequence[Value], gains: Sequence[Value]) -> list[Value]:
        features = self.basis.features(dict(zip(self.task.state, state, strict=True)))
        next_gain = iter(gains)
        aim = [sum((f * next(next_gain) for f in features), FALSE) for _ in self.task.action.names]
        commands = scaled(self.task, np.array(self.task.action.commands))
        return [dot(2 * command, aim, -float(command @ command)) for command in commands]


def scaled(task: Task, commands: Matrix) -> Matrix:
    """Return commands, one a row, with each part's range as −1 to 1."""
    low, high = np.transpose(task.action.ranges)
    result: Matrix = (2 * commands - low - high) / np.where(high > low, high - low, 1)
    return result
