"""From a recording's rows to transitions, as the task says."""

from collections.abc import Sequence

import numpy as np

from rigloop_controller.report import Source
from rigloop_protocol.arrays import Flags, Indices, Matrix, Vector
from rigloop_protocol.program.compiler import Program, compile_program
from rigloop_protocol.program.graph import FALSE, Value, inputs
from rigloop_protocol.program.maths import all_finite, where
from rigloop_protocol.program.runner import run_on_columns
from rigloop_protocol.task.consistency import origin_of
from rigloop_protocol.task.expressions import names_in
from rigloop_protocol.task.observation import observe, state_of
from rigloop_protocol.task.outcome import judge
from rigloop_protocol.task.schema import Task
from rigloop_trainer.data.recording import Recording
from rigloop_trainer.data.snapping import nearest_action
from rigloop_trainer.data.transitions import Transitions

# Why a row begins no transition. Where several hold, the first is given.
LAST = "last of an episode, or before a gap"
NO_COMMAND = "no command"
ENDED = "the task had already failed or succeeded"
FAR_COMMAND = "a command that is not among the task's values, nor near one"
NO_HISTORY = "too early in an episode for a rate or a past value"
NOT_FINITE = "a reading or reward that is missing or not finite"
_UNUSED = ("", LAST, NO_COMMAND, ENDED, FAR_COMMAND, NO_HISTORY, NOT_FINITE)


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
    return transitions_and_rows(task, recording)[0]


def transitions_and_rows(task: Task, recording: Recording) -> tuple[Transitions, Indices]:
    """Return the transitions, and the row at which each begins."""
    signals = observed_signals(task, recording)
    faults = [recording.starts[1:], _without_history(task, recording, signals)[:-1]]
    why, actions, rewards, endings = run_on_columns(
        _transition_program(task),
        [*signals[:, :-1], *signals[:, 1:], *recording.commands[:, :-1], *faults],
    )
    used = np.flatnonzero(why == 0)
    counts = np.bincount(why[why != 0].astype(np.int64), minlength=len(_UNUSED))
    counts[_UNUSED.index(LAST)] += min(1, len(recording))
    reasons = {text: int(count) for text, count in zip(_UNUSED, counts, strict=True) if count}
    total = len(recording) + sum(recording.skipped.values())
    states = np.stack(list(signals[: len(task.state)]), axis=1)
    data = Transitions(
        states.take(used, axis=0),
        actions.take(used).astype(np.int64),
        rewards.take(used),
        states[1:].take(used, axis=0),
        endings.take(used) != 0,
        sources=[Source(recording.name, total, len(used), recording.skipped | reasons)],
        recordings=[recording],
    )
    return data, used


def ticks_needed(task: Task, *, commands: bool = True) -> int:
    """Return how many earlier rows the signals need: all of them, or those made from readings."""
    origins = {name: origin_of(task, name) for name in task.signals}
    return max(ticks for source, ticks in origins.values() if commands or source in task.signals)


def _transition_program(task: Task) -> Program:
    """Return the program from two rows to (why unused, action, reward, ending)."""
    left, reached = (dict(zip(task.signals, inputs(len(task.signals)), strict=True)) for _ in "ab")
    command, (last, no_history) = inputs(len(task.action.names)), inputs(2)
    return compile_program(
        [*left.values(), *reached.values(), *command, last, no_history],
        transition(task, left, command, reached, last, no_history),
    )


def transition(
    task: Task,
    left: dict[str, Value],
    command: Sequence[Value],
    reached: dict[str, Value],
    last: Value,
    no_history: Value,
) -> list[Value]:
    """Return why two rows make no transition (0 if they do), then its action, reward and ending."""
    outcome = judge(task, left, command, reached)
    action, near = nearest_action(task.action, command)
    # A condition on a missing reading is false, which would hide a failure.
    conditions = [task.episode.fails_when, task.episode.succeeds_when]
    judged = [reached[name] for text in conditions if text for name in names_in(text)]
    numbers = [*state_of(task, left), *state_of(task, reached), *judged, outcome.reward]
    faults = {
        LAST: last,
        NO_COMMAND: ~all_finite(command),
        ENDED: ends(task, left),
        FAR_COMMAND: ~near,
        NO_HISTORY: no_history,
        NOT_FINITE: ~all_finite(numbers),
    }
    why = FALSE
    for reason in reversed(faults):
        why = where(faults[reason], _UNUSED.index(reason), why)
    return [why, action, outcome.reward, outcome.ending]


def ends(task: Task, signals: dict[str, Value]) -> Value:
    """Return whether reaching a state ends the episode."""
    return judge(task, signals, [FALSE] * len(task.action.names), signals).ending > 0


def _without_history(task: Task, recording: Recording, signals: Matrix) -> Flags:
    """Return the rows whose rates or past values would be made up.

    Before a clean start the command was the safe one. After a gap, or a failure that the
    recording runs through, even that is unknown.
    """
    young = np.zeros(len(recording), np.bool_)
    if ticks := ticks_needed(task):
        scope = dict(zip(task.signals, inputs(len(signals)), strict=True))
        ended = run_on_columns(compile_program([*scope.values()], [ends(task, scope)]), signals)[0]
        starts = np.flatnonzero(recording.starts | np.append(False, ended[:-1] != 0))
        unclean = starts[(starts > 0) & np.isfinite(recording.commands[0, starts - 1])]
        for firsts, count in (starts, ticks_needed(task, commands=False)), (unclean, ticks):
            rows = (firsts[:, None] + np.arange(count)).ravel()
            young[rows[rows < len(young)]] = True
    return young
