"""Many episodes of a traced closed loop, over lanes and threads."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np

from rigloop_protocol.common.arrays import Flags, Indices, Matrix, Vector
from rigloop_protocol.program.graph import Value
from rigloop_protocol.program.machine import execute_pointer
from rigloop_protocol.task.outcome import Ending
from rigloop_protocol.task.schema import Task
from rigloop_protocol.wire.messages import Tracking
from rigloop_trainer.data.recording import Recording
from rigloop_trainer.evaluation.closed_loop import Tick
from rigloop_trainer.evaluation.kernel import METRICS, SEED, STEPS, roll_out
from rigloop_trainer.parallel.threads import in_threads, thread_count

LANES = 96
TICKS_AT_A_TIME = 10_000_000  # Ctrl-C is heard only between calls of the kernel.
HELD_FROM = 0.75  # of an episode's length


@dataclass(frozen=True, eq=False)
class Episodes:
    """One entry per episode. `last_lapse` is the last tick on which the task was not held.

    `tracking` is over all of them, by reference.
    """

    steps: Indices
    returns: Vector
    endings: Indices
    last_lapse: Indices
    recording: Recording | None = None
    tracking: dict[str, Tracking] = field(default_factory=dict)

    @classmethod
    def from_summary(cls, summary: Matrix) -> "Episodes":
        steps, endings, last_lapse = summary[:, STEPS:METRICS].T.astype(np.int64)
        return cls(steps, summary[:, 0], endings, last_lapse)

    @property
    def failed(self) -> Flags:
        failed: Flags = self.endings == Ending.FAILED
        return failed

    def succeeded(self, task: Task) -> Flags:
        arrived: Flags = self.endings == Ending.SUCCEEDED
        lasted: Flags = self.endings == Ending.TRUNCATED
        if task.must_hold:
            return arrived | (lasted & (self.last_lapse <= HELD_FROM * self.steps))
        return lasted if task.episode.succeeds_when is None else arrived


class Rollouts(NamedTuple):
    """What a closed loop gave.

    Attributes:
        summary: one row for each rollout, with the kernel's columns.
        table: the recorded values, one column a tick, rollout after rollout.
    """

    summary: Matrix
    table: Matrix

    @property
    def episodes(self) -> Episodes:
        return Episodes.from_summary(self.summary)

    @property
    def metrics(self) -> Matrix:
        """Each metric as it was on the last tick, shape (metrics, rollouts)."""
        return self.summary[:, METRICS:].T

    @property
    def first_rows(self) -> Indices:
        """Where each rollout begins in `table`."""
        lengths = self.summary[:, STEPS].astype(np.int64) + 1
        first_rows: Indices = np.cumsum(lengths) - lengths
        return first_rows


class CompiledLoop:
    """A closed loop, ready to run.

    Args:
        recorded: values to keep from every tick.
        metrics: values to keep from an episode's last tick.
        parameters: inputs that each rollout has values of its own for.
    """

    def __init__(
        self,
        tick: Tick,
        recorded: Sequence[Value] = (),
        metrics: Sequence[Value] = (),
        parameters: Sequence[Value] = (),
    ) -> None:
        self.program = tick.program(recorded, metrics, parameters)
        self._recorded, self._metrics = len(recorded), len(metrics)

    def run(
        self,
        seed: int,
        episodes: Indices,
        max_steps: int,
        parameters: Matrix | None = None,
        progress: Callable[[int], None] | None = None,
        in_order: bool = False,
    ) -> Rollouts:
        """Run these episodes. `parameters` has shape (episodes, parameters).

        Args:
            in_order: in one lane, for a program whose memory lasts from one episode to the next.
        """
        run_all = partial(self._run_all, seed, episodes, max_steps, parameters, progress, in_order)
        result = run_all(np.empty(0, np.int64), np.empty((0, 0)))
        if not self._recorded:
            return result
        # The same episodes again, now that it is known where each one's rows go.
        ticks = int(result.summary[:, STEPS].sum()) + len(episodes)
        return run_all(result.first_rows, np.empty((self._recorded, ticks)))

    def traces(self, seed: int, episodes: Indices, steps: int, parameters: Matrix) -> Matrix:
        """Return what is recorded, shape (episodes, ticks, values). After an ending it is NaN."""
        table = np.full((self._recorded, len(episodes), steps + 1), np.nan)
        rows = np.arange(len(episodes)) * (steps + 1), table.reshape(len(table), -1)
        self._run_all(seed, episodes, steps, parameters, None, False, *rows)
        return table.transpose(1, 2, 0)

    def _run_all(
        self,
        seed: int,
        episodes: Indices,
        max_steps: int,
        parameters: Matrix | None,
        progress: Callable[[int], None] | None,
        in_order: bool,
        first_rows: Indices,
        table: Matrix,
    ) -> Rollouts:
        program, count = self.program, len(episodes)
        own = np.empty((count, 0)) if parameters is None else np.ascontiguousarray(parameters)
        summary = np.zeros((count, METRICS + self._metrics))
        most = min(count / thread_count(), max(LANES, TICKS_AT_A_TIME / max_steps))
        share = 8 * math.ceil(most / 8) or 8  # whole vectors
        share, lanes = (count, 1) if in_order else (share, min(LANES, share))
        first_parameter = program.input_count + program.output_count
        done: list[int] = []

        def run_share(first: int) -> None:
            rows, registers = slice(first, first + share), program.registers(lanes)
            registers[SEED] = seed
            machine = (execute_pointer(), program.code, program.numbers, registers)
            arguments = (*machine, episodes[rows], own[rows], summary[rows], first_rows[rows])
            roll_out(*arguments, table, first_parameter, max_steps)
            done.append(len(episodes[rows]))
            if progress is not None:
                progress(sum(done))

        in_threads(run_share, range(0, count, share))
        return Rollouts(summary, table)
