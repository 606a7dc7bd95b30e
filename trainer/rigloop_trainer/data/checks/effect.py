"""Whether the log shows what the command does, apart from what the plant does by itself."""

from collections.abc import Iterator
from itertools import chain

import numpy as np

from rigloop_protocol.common.arrays import Matrix, Vector
from rigloop_protocol.common.errors import InputError
from rigloop_protocol.task.consistency import origin_of
from rigloop_protocol.task.schema import Task
from rigloop_trainer.data.checks.evidence import PREDICTABLE, Evidence, plainly_excited
from rigloop_trainer.data.checks.reading import GLANCE
from rigloop_trainer.data.conversion import transitions_and_rows
from rigloop_trainer.data.transitions import Transitions

FEWEST = 100  # With fewer transitions, even a real effect may not stand out.
CERTAIN = 3.5  # Standard errors. Noise alone seldom gives this, in the few dozen tests made.
HORIZONS = (1, 2, 4, 8, 16, 32, 64)
DELAYS = (2, 3, 4, 5)
LASTING = 8  # Ticks.
_CHANCE = 12  # By chance, the state seldom explains more than this many transitions' worth.
_STRETCHES, _STRETCH = 8, 1000

_EXCITE = (
    "Log again with random commands, or with random ones mixed into the controller's: a third of "
    "the ticks is plenty."
)
_LATE = (
    "a row seems to hold the command that led to it. If so, set table.commands_late = true in "
    "the task."
)


class NoAnswerError(InputError):
    """These simple tests found no effect of the command. A fitted plant still may."""


def check_varied(task: Task, data: Transitions, glance: Transitions) -> None:
    """Refuse a log that holds one command throughout."""
    first = glance.actions[0]
    if (glance.actions == first).all() and all((p.actions == first).all() for p in data.pieces()):
        commands = _stretches(task, data)[1]
        if (commands == commands[0]).all():
            raise InputError(
                f"the command never varies: it is {', '.join(f'{u:g}' for u in commands[0])} "
                "throughout. Check action.column, or log again with random commands."
            )


def check_effect(
    task: Task, data: Transitions, glance: Transitions, of_delay: bool
) -> Iterator[str]:
    """Refuse a log whose command follows from the state, or is followed by no change."""
    if len(data) < FEWEST:
        return
    first = data[:GLANCE].commands(task)[:, 0]
    first = first - first.mean()
    # A command that is like the next would pass the quick test even if it were logged late.
    restless = first[1:] @ first[:-1] < 0.15 * first @ first
    if restless and plainly_excited(task, glance, _values(task, glance)):
        return
    sample, commands = _stretches(task, data)
    evidence, delays = Evidence(task, sample), {}
    for name, command in zip(task.action.names, commands.T, strict=True):
        early = _early_answer(evidence, command)
        if evidence.follows_from_state(command):
            # A state that gives away the command that led to it looks just like tight feedback.
            otherwise = f" Or, if no controller ran, {_LATE}" if early else ""
            raise InputError(
                f'the command "{name}" follows from the state, as in the log of a controller, so '
                f"its effect cannot be told from the plant's own motion. {_EXCITE}{otherwise}"
            )
        if early and evidence.early_answer(command, beyond_feedback=True) > max(CERTAIN, early / 2):
            raise InputError(f'each change answers the "{name}" of the row after it, so {_LATE}')
        if soonest := _first_answer(evidence, command):
            delays[name] = soonest
    if not delays:
        raise NoAnswerError(
            f"the effect of the command ({', '.join(task.action.names)}) cannot be told from the "
            f"plant's own motion: in {len(data):,} transitions, no signal shows a lasting answer "
            "to it. Check that action.column is the command applied from each row to the next, "
            f"and that the state shows what it moves. {_EXCITE}"
        )
    remembered = {origin_of(task, name)[0] for name in task.state}
    for name in task.action.names:
        if name not in delays:
            yield f'No signal answers the command "{name}" in this log. Vary it more, or remove it.'
        elif of_delay and delays[name] > 1 and name not in remembered:
            yield (
                f'The command "{name}" shows no effect until about {delays[name]} ticks on. For a '
                f'delay, add it to the state, as in last = {{ past = "{name}" }}. For a slow '
                "plant, lengthen the period."
            )


def _early_answer(evidence: Evidence, command: Vector) -> float:
    """Return the answer to the next row's command, if it is far clearer than any to a row's own."""
    early = evidence.early_answer(command)
    own = (evidence.own_answer(command, n) for n in HORIZONS if n <= LASTING)
    return early if early > CERTAIN and all(early > 2 * answer for answer in own) else 0.0


def _first_answer(evidence: Evidence, command: Vector) -> int:
    """Return after how many ticks some signal answers a command; 0 if none does."""
    by_mean = (n for n in HORIZONS if evidence.answer(command, n, held=n) > CERTAIN)
    by_one = (n for n in HORIZONS if evidence.answer(command, n) > CERTAIN)
    # A short log has few long runs, but it shows a delayed command on one tick.
    delayed = (n for n in DELAYS if evidence.answer(np.roll(command, n - 1), 1) > CERTAIN)
    # The state shows which command is being held, though no controller chose it.
    held = np.count_nonzero(np.diff(command)) < 0.25 * len(command)
    feedback = 0 if held else evidence.explained(command)
    if feedback < PREDICTABLE:  # Even slight feedback makes the mean follow the change.
        return next(chain(by_mean if feedback * len(command) < _CHANCE else by_one, delayed), 0)
    # Under feedback, vibration reaches the command and mimics an effect. A true one lasts.
    if len(evidence.runs(LASTING)) >= 120 * LASTING and not any(n >= LASTING for n in by_mean):
        return 0
    return next(by_one, 0)


def _stretches(task: Task, data: Transitions) -> tuple[Transitions, Matrix]:
    """Return a few runs of transitions, with their commands as logged if those are known."""
    shape = (len(task.measured), len(task.action.names))
    recordings = [r for r in data.recordings if (len(r.rows), len(r.commands)) == shape]
    if sum(map(len, recordings)) > len(data):  # They hold all of it, not only the beginning.
        most = max(1, _STRETCHES // len(recordings))
        parts = [r[rows] for r in recordings for rows in _spread(len(r), most)]
        # Keeping only the commands near the values would hide feedback, and mimic an effect.
        pairs = [transitions_and_rows(task, part, any_command=True) for part in parts]
        commands = np.hstack(
            [p.commands[:, rows] for p, (_, rows) in zip(parts, pairs, strict=True)]
        )
        if commands.shape[1] >= min(len(data), FEWEST):
            return Transitions.joined([piece for piece, _ in pairs]), commands.T
    sample = Transitions.joined([data[rows] for rows in _spread(len(data), _STRETCHES)])
    return sample, _values(task, sample)


def _spread(rows: int, stretches: int) -> list[slice]:
    if rows <= stretches * _STRETCH:
        return [slice(0, rows)]
    firsts = np.linspace(0, rows - _STRETCH, stretches).astype(int)
    return [slice(first, first + _STRETCH) for first in firsts]


def _values(task: Task, data: Transitions) -> Matrix:
    return data.commands(task)
