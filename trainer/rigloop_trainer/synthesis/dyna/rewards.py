"""What logged and imagined transitions are worth to the critic."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from rigloop_controller.coordinates import from_unit_range
from rigloop_protocol.common.arrays import Flags, Matrix
from rigloop_protocol.program.compiler import compile_program
from rigloop_protocol.program.graph import Value, inputs
from rigloop_protocol.program.runner import run_on_columns
from rigloop_protocol.task.expressions import condition
from rigloop_protocol.task.outcome import Ending, judge
from rigloop_protocol.task.schema import Task
from rigloop_trainer.synthesis.dyna.dynamics import Steps
from rigloop_trainer.synthesis.optimisation.relaxation import gradual, size_of, softened

WIDTH = 0.15  # of a comparison, as a share of the usual distance between its sides
GOAL = 0.5  # usual rewards, for a tick at the goal


class Judged(NamedTuple):
    """The `value` for learning, then the task's own outcome."""

    value: Matrix
    reward: Matrix
    ending: Matrix
    holding: Matrix

    @property
    def reached(self) -> Flags:
        """For rollouts, of shape (ticks, rollouts): whether none before it has ended its own."""
        ended = self.ending != Ending.NONE
        reached: Flags = np.cumsum(ended, axis=0) == ended
        return reached


class Rewards:
    """The reward with its comparisons softened, over its root mean square in the log.

    Failure also costs 1 for ever.
    """

    def __init__(self, task: Task, log: Steps, discount: float) -> None:
        left, reached = (
            dict(zip(task.signals, inputs(len(task.signals)), strict=True)) for _ in "ab"
        )
        unit, episode = inputs(len(task.action.names)), task.episode
        given, command = [*left.values(), *unit, *reached.values()], from_unit_range(task, unit)

        def sampled(values: Sequence[Value]) -> Matrix:
            found = run_on_columns(compile_program(given, values), np.hstack(log).T)
            return np.nan_to_num(found, posinf=0, neginf=0)

        soft = partial(softened, sampled=sampled, step=partial(gradual, WIDTH))
        outcome = judge(task, left, command, reached)
        endless = replace(task, episode=replace(episode, fails_when=None))
        running = judge(endless, left, command, reached).reward
        smooth = soft(running)
        value = (smooth + outcome.reward - running) * (1 / size_of(sampled([smooth])[0]))
        value += GOAL * soft(condition(episode.holds_when or "0", reached))
        value -= (outcome.ending > 0) * (1 / (1 - discount))
        self._program = compile_program(given, [value, *outcome])

    def __call__(self, steps: Steps) -> Judged:
        given = np.concatenate(steps, axis=-1)
        found = run_on_columns(self._program, given.reshape(-1, given.shape[-1]).T)
        return Judged(*np.nan_to_num(found, posinf=0, neginf=0).reshape(-1, *given.shape[:-1]))
