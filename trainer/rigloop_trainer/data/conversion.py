"""From a recording's rows to transitions, as the task says."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np
from msgspec.structs import replace

from rigloop_controller.report import Source
from rigloop_protocol.common.arrays import Flags, Matrix, Vector
from rigloop_protocol.program.compiler import Program, compile_program
from rigloop_protocol.program.graph import FALSE, TRUE, Value, as_value, inputs
from rigloop_protocol.program.maths import all_finite, choose, where
from rigloop_protocol.program.runner import run_on_columns
from rigloop_protocol.task.consistency import origin_of
from rigloop_protocol.task.expressions import names_in
from rigloop_protocol.task.observation import observe
from rigloop_protocol.task.outcome import Outcome, judge
from rigloop_protocol.task.schema import Task
from rigloop_trainer.data.recording import Recording
from rigloop_trainer.data.snapping import nearest_action
from rigloop_trainer.data.transitions import Transitions

T = TypeVar("T")

# Why a row begins no transition. Where several hold, the first is given.
LAST = "last of an episode, or before a gap"
NO_COMMAND = "no command"
ENDED = "the task had already failed or succeeded"
FAR_COMMAND = "a command that is not among the task's values, nor near one"
NO_HISTORY = "too early in an episode for a rate or a past value"
NOT_FINITE = "a reading or reward that is missing or not finite"
_UNUSED = ("", LAST, NO_COMMAND, ENDED, FAR_COMMAND, NO_HISTORY, NOT_FINITE)


class _Lags:
    """A history whose every lag is an input, so that all rows can be observed at once."""

    def __init__(self, task: Task) -> None:
        self._task = task
        self.rows: dict[int, list[Value]] = {}
        self.commands: dict[int, list[Value]] = {}

    def row(self, lag: int) -> Sequence[Value]:
        return self.rows.setdefault(lag, inputs(len(self._task.measured)))

    def command(self, lag: int) -> Sequence[Value]:
        return self.commands.setdefault(lag, inputs(len(self._task.action.names)))


def _kept_with_task(build: Callable[[Task], T]) -> Callable[[Task], T]:
    """Trace once for a task, not for each piece of a long source. A task cannot be hashed."""

    def kept(task: Task) -> T:
        known: dict[str, T] = vars(task)
        if build.__name__ not in known:
            known[build.__name__] = build(task)
        return known[build.__name__]

    return kept


def observed_signals(task: Task, recording: Recording) -> Matrix:
    """Return every signal in SI units, then whether the episode ends: shape (signals + 1, rows)."""
    program, lags = _observation_program(task)
    starts, safe = np.flatnonzero(recording.starts), np.array(task.action.safe_command)[:, None]
    columns: list[Vector] = []
    for table, wanted, before in (
        (recording.rows, lags.rows, None),
        (recording.commands, lags.commands, safe),
    ):
        for lag in range(max(wanted, default=0) + 1):
            if lag:
                later, table = table, np.roll(table, 1, axis=1)
                table[:, starts] = later[:, starts] if before is None else before
            columns += list(table) if lag in wanted else []
    return run_on_columns(program, columns)


@_kept_with_task
def _observation_program(task: Task) -> tuple[Program, _Lags]:
    lags = _Lags(task)
    signals = observe(task, lags)
    given = [x for kind in (lags.rows, lags.commands) for lag in sorted(kind) for x in kind[lag]]
    return compile_program(given, [*signals.values(), ends(task, signals)]), lags


def transitions_from(task: Task, recording: Recording) -> Transitions:
    """Return the transitions between neighbouring rows, never across a gap or a reset."""
    commands = recording.commands
    observed = observed_signals(task, recording)
    signals, ended = observed[:-1], observed[-1]
    reached, last, flagged = _successors(recording, signals)
    young, count = _without_history(task, recording, ended), len(last)
    why, actions, rewards, endings = run_on_columns(
        _transition_program(task),
        [*signals[:, :count], *reached, *commands[:, :count], last, young[:count], flagged],
    )
    used = np.flatnonzero(why == 0)
    counts = np.bincount(why[why != 0].astype(np.int64), minlength=len(_UNUSED))
    counts[_UNUSED.index(LAST)] += len(recording) - count
    reasons = {text: int(count) for text, count in zip(_UNUSED, counts, strict=True) if count}
    total = len(recording) + sum(recording.skipped.values())
    states, next_states = (np.stack(list(s[: len(task.state)]), axis=1) for s in (signals, reached))
    return Transitions(
        states.take(used, axis=0),
        actions.take(used).astype(np.int64) if task.action.values else commands.T[used],
        rewards.take(used),
        next_states.take(used, axis=0),
        endings.take(used) != 0,
        sources=[Source(recording.name, total, len(used), recording.skipped | reasons)],
        recordings=[recording],
        task=task,
    )


def _successors(recording: Recording, signals: Matrix) -> tuple[Matrix, Flags, Flags]:
    """Return what each row leads to, whether nothing does, and whether a flag ends it there.

    Where a flagged ending's own reading was never written, the last change is carried on.
    """
    if not recording.terminal.any():
        return signals[:, 1:], recording.starts[1:], recording.terminal[1:]
    driven = np.isfinite(recording.commands).all(axis=0)
    last = np.append(recording.starts[1:], True)
    unwritten = recording.terminal & driven & last
    written = np.append((recording.terminal & ~driven)[1:], False) & ~last
    changes = np.where(recording.starts, 0, np.nan_to_num(signals - np.roll(signals, 1, axis=1)))
    reached = np.where(unwritten, signals + changes, np.roll(signals, -1, axis=1))
    return reached, last & ~unwritten, unwritten | written


def ticks_needed(task: Task, *, commands: bool = True) -> int:
    """Return how many earlier rows the signals need: all of them, or those made from readings."""
    origins = {name: origin_of(task, name) for name in task.signals}
    return max(ticks for source, ticks in origins.values() if commands or source in task.signals)


@_kept_with_task
def _transition_program(task: Task) -> Program:
    """Return the program from two rows to (why unused, action, reward, ending)."""
    left, reached = (dict(zip(task.signals, inputs(len(task.signals)), strict=True)) for _ in "ab")
    command, marks = inputs(len(task.action.names)), inputs(3)
    return compile_program(
        [*left.values(), *reached.values(), *command, *marks],
        transition(task, left, command, reached, *marks),
    )


def transition(
    task: Task,
    left: dict[str, Value],
    command: Sequence[Value],
    reached: dict[str, Value],
    last: Value,
    no_history: Value,
    flagged: Value = FALSE,
) -> list[Value]:
    """Return why two rows make no transition (0 if they do), then its action, reward and ending.

    Args:
        flagged: the log says that the episode ends here. Where the task does not see that, it is a
            failure, or a success if the task has only those.
    """
    outcome = _outcome(task, left, command, reached)
    if flagged is not FALSE:
        arrives = task.episode.succeeds_when and not task.episode.fails_when
        episode = replace(task.episode, **{"succeeds_when" if arrives else "fails_when": "1 > 0"})
        forced = _outcome(replace(task, episode=episode), left, command, reached)
        outcome = Outcome(*choose(flagged & ~(outcome.ending > 0), forced, outcome))
    action, near = nearest_action(task.action, command) if task.action.values else (FALSE, TRUE)
    # A condition on a missing reading is false, which would hide a failure.
    conditions = [task.episode.fails_when, task.episode.succeeds_when]
    judged = [reached[n] for text in conditions if text for n in names_in(text) if n in reached]
    numbers = [*(side[n] for side in (left, reached) for n in task.state), *judged, outcome.reward]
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
    return _outcome(task, signals, [FALSE] * len(task.action.names), signals).ending > 0


def _outcome(
    task: Task, left: dict[str, Value], command: Sequence[Value], reached: dict[str, Value]
) -> Outcome:
    """A log need not hold references, and until they are given it earns nothing and meets none."""
    if task.reference.keys() <= reached.keys():
        return judge(task, left, command, reached)
    task = replace(task, episode=replace(task.episode, reward="0", potential=None))
    unknown = dict.fromkeys(task.reference, as_value(np.nan))
    return judge(task, unknown | left, command, unknown | reached)


def _without_history(task: Task, recording: Recording, ended: Vector) -> Flags:
    """Return the rows whose rates or past values would be made up.

    Before a clean start the command was the safe one. After a gap, or a failure that the
    recording runs through, even that is unknown.
    """
    young = np.zeros(len(recording), np.bool_)
    if ticks := ticks_needed(task):
        starts = np.flatnonzero(recording.starts | np.append(False, ended[:-1] != 0))
        unclean = starts[(starts > 0) & np.isfinite(recording.commands[0, starts - 1])]
        for firsts, count in (starts, ticks_needed(task, commands=False)), (unclean, ticks):
            rows = (firsts[:, None] + np.arange(count)).ravel()
            young[rows[rows < len(young)]] = True
    return young
