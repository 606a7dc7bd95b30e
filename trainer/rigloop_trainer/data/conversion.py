"""From a recording's rows to transitions, as the task says."""

from collections.abc import Sequence

import numpy as np

from rigloop_controller.report import Source
from rigloop_protocol.arrays import Flags, Matrix, Vector
from rigloop_protocol.program.compiler import compile_program
from rigloop_protocol.program.graph import FALSE, TRUE, Value, inputs
from rigloop_protocol.program.maths import all_finite, equal, every, minimum, where
from rigloop_protocol.program.runner import run_on_columns
from rigloop_protocol.task.observation import observe, state_of
from rigloop_protocol.task.outcome import judge
from rigloop_protocol.task.schema import Task
from rigloop_trainer.data.recording import Recording
from rigloop_trainer.data.transitions import Transitions

# Why a row begins no transition; 0 is a row that does.
_UNUSED = (
    "",
    "last of an episode, or before a gap",
    "a reading or reward that is not finite",
    "a command that is not among the task's values",
)


class RecordedHistory:
    """A history whose every lag is an input, so that all rows can be observed at once."""

    def __init__(self, task: Task, recording: Recording) -> None:
        self._safe, self._recording = task.action.safe_command, recording
        self._known: dict[tuple[str, int], list[Value]] = {}
        self.inputs: list[Value] = []
        self.columns: list[Vector] = []

    def row(self, lag: int) -> Sequence[Value]:
        return self._lagged("rows", lag)

    def command(self, lag: int) -> Sequence[Value]:
        return self._lagged("commands", lag)

    def _lagged(self, kind: str, lag: int) -> list[Value]:
        if (kind, lag) not in self._known:
            table: Matrix = getattr(self._recording, kind)
            for _ in range(lag):
                before = table if kind == "rows" else np.array(self._safe)[:, None]
                table = np.where(self._recording.starts, before, np.roll(table, 1, axis=1))
            self._known[kind, lag] = inputs(len(table))
            self.inputs += self._known[kind, lag]
            self.columns += list(table)
        return self._known[kind, lag]


def observed_signals(task: Task, recording: Recording) -> Matrix:
    """Return every signal of the task on every row, in SI units: shape (signals, rows)."""
    history = RecordedHistory(task, recording)
    signals = list(observe(task, history).values())
    return run_on_columns(compile_program(history.inputs, signals), history.columns)


def transitions_from(task: Task, recording: Recording) -> Transitions:
    """Return the transitions between neighbouring rows, never across a gap or a reset."""
    signals = observed_signals(task, recording)
    count = len(task.signals)
    left, reached = (dict(zip(task.signals, inputs(count), strict=True)) for _ in range(2))
    broken, *command = inputs(1 + len(task.action.names))
    outcome = judge(task, left, command, reached)
    action, listed = _nearest_action(task, command)
    finite = all_finite([*state_of(task, left), *state_of(task, reached), outcome.reward])
    unused = where(broken, 1, where(listed, where(finite, 0, 2), 3))
    program = compile_program(
        [*left.values(), *reached.values(), broken, *command],
        [unused, action, outcome.reward, outcome.ending],
    )
    columns: list[Vector | Flags] = [*signals[:, :-1], *signals[:, 1:], recording.starts[1:]]
    why, actions, rewards, endings = run_on_columns(
        program, [*columns, *recording.commands[:, :-1]]
    )

    used = np.flatnonzero(why == 0)
    counts = np.bincount(why.astype(np.int64), minlength=len(_UNUSED))
    counts[1] += min(1, len(recording))
    reasons = {text: int(n) for text, n in zip(_UNUSED[1:], counts[1:], strict=True) if n}
    total = len(recording) + sum(recording.skipped.values())
    states = signals[: len(task.state)]
    return Transitions(
        states.take(used, axis=1).T,
        actions[used].astype(np.int64),
        rewards[used],
        states.take(used + 1, axis=1).T,
        endings[used] != 0,
        sources=[Source(recording.name, total, len(used), recording.skipped | reasons)],
        recordings=[recording],
    )


def _nearest_action(task: Task, command: Sequence[Value]) -> tuple[Value, Value]:
    """Return the action nearest to a command, and whether the command may stand for it.

    A safe command that is not among the values is never taken for its neighbour.
    """
    spans = [(high - low) or 1.0 for low, high in task.action.ranges]
    nearest, *others = [
        sum(
            (((u - v) / span) ** 2 for u, v, span in zip(command, value, spans, strict=True)), FALSE
        )
        for value in task.action.commands
    ]
    action = FALSE
    for index, distance in enumerate(others, start=1):
        action = where(distance < nearest, index, action)
        nearest = minimum(nearest, distance)
    safe = task.action.safe_command
    not_safe = TRUE if safe in task.action.commands else ~every(map(equal, command, safe))
    return action, all_finite(command) & not_safe
