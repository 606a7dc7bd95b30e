"""Whether the commands were logged so that their effect can be identified.

A fitted model cannot say this of itself: it fits a controller, commands a row late, or the mean of
two rigs as readily as a plant. Whether there is any effect at all is left to it.
"""

from collections.abc import Iterator
from itertools import chain, permutations

import numpy as np
from msgspec.structs import replace

from rigloop_protocol.common.arrays import Vector
from rigloop_protocol.task.consistency import origin_of
from rigloop_protocol.task.schema import Task
from rigloop_trainer.data.checks.findings import Finding, Refusal, Remark
from rigloop_trainer.data.checks.reading import SUBSET, by_source
from rigloop_trainer.data.checks.regression import (
    PREDICTABLE,
    Regression,
    factors,
    is_held,
    linear_scores,
)
from rigloop_trainer.data.conversion import transitions_from
from rigloop_trainer.data.transitions import Transitions

FEWEST = 50  # transitions, to judge anything
ENOUGH = 100  # With fewer, even a real effect may not stand out.
CERTAIN, PLAIN = 3.5, 5.0  # standard errors
LASTING = 8  # ticks
INDEPENDENT = 0.02  # of a part's standard deviation: less may be only the rounding of a table
_CHANCE = 12  # By chance, the state seldom explains more than this many transitions' worth.
_STRETCHES, _STRETCH = 8, 1000


def check_varied(task: Task, data: Transitions, subset: Transitions) -> Iterator[Finding]:
    """Find a log that holds one command throughout."""
    if all((part.actions == subset.actions[0]).all() for part in chain([subset], data.pieces())):
        commands = _as_logged(task, data).commands(task)
        if (commands == commands[0]).all():
            shown = ", ".join(f"{u:g}" for u in commands[0])
            yield Finding(Refusal.CONSTANT_COMMAND, command=shown)


def check_excited(task: Task, data: Transitions) -> Iterator[Finding]:
    """Find a part of a range that is constant, or collinear with those before it.

    No model can say what it does, so a policy would be free to drive it anywhere.
    """
    if task.action.values or len(data) < FEWEST:
        return
    commands, names = data.commands(task), task.action.names
    changes = commands - commands[0]
    changes -= changes.mean(axis=0)
    own = np.abs(np.linalg.qr(changes)[1].diagonal())  # what earlier parts leave unexplained
    for part, size in enumerate(np.linalg.norm(changes, axis=0)):
        if not size:
            yield Finding(Refusal.CONSTANT_PART, name=names[part], level=commands[0, part])
        elif own[part] < INDEPENDENT * size:
            yield Finding(Refusal.COLLINEAR, name=names[part], others=", ".join(names[:part]))


def check_agreement(task: Task, data: Transitions) -> Iterator[Finding]:
    """Find two logs whose clearest answers to a command, in like states, have opposite signs."""
    if len(sources := [source for source in by_source(data) if source[2] >= FEWEST]) < 2:
        return
    logs = [data[first : first + min(count, _STRETCH)] for _, first, count in sources]
    for part, name in enumerate(task.action.names):
        lagged = ([np.roll(log.commands(task)[:, part], n) for n in range(LASTING)] for log in logs)
        pairs = zip(logs, map(np.transpose, lagged), strict=True)
        scores = np.array([linear_scores(task, log, commands)[0] for log, commands in pairs])
        clear = np.maximum(PLAIN, np.abs(scores).max(axis=(1, 2), keepdims=True) / 2)
        for one, lag, signal in np.argwhere(scores > clear):
            for other in np.flatnonzero((scores < -clear)[:, lag, signal]):
                if _overlap(task, logs[one], logs[other]):
                    both = {"one": sources[one][0], "other": sources[other][0]}
                    yield Finding(Refusal.OPPOSITE, name=name, signal=[*task.state][signal], **both)


def check_effect(task: Task, data: Transitions, subset: Transitions) -> Iterator[Finding]:
    """Find commands that follow from the state, stand a row late, or show no plain effect."""
    if len(data) < FEWEST or _white_and_effective(task, data, subset):
        return
    sample = _as_logged(task, data)
    fit, remembered = Regression(task, sample), {origin_of(task, name)[0] for name in task.state}
    for name, command in zip(task.action.names, sample.commands(task).T, strict=True):
        early = fit.partial_response(command, 1, lead=1)
        own = (fit.partial_response(command, ticks, lead=0) for ticks in (1, 2, 4, LASTING))
        late = early > CERTAIN and all(early > 2 * score for score in own)
        if fit.follows_from_state(command):
            # A state that gives away the command that led to it looks just like tight feedback.
            yield Finding(Refusal.FEEDBACK_OR_LATE if late else Refusal.FEEDBACK, name=name)
        elif late and _drives_its_own_row(fit, command, early):
            yield Finding(Refusal.LATE, name=name)
        elif len(data) >= ENOUGH:
            yield from _check_response(fit, command, name, name in remembered)


def _drives_its_own_row(fit: Regression, command: Vector, score: float) -> bool:
    """Return whether a change still answers the next command, once two other causes are known.

    A controller may have chosen it from the state reached. Or it was planned, as a doublet's second
    half is, and so goes along with a speed that the first half built.
    """
    unseen = fit.partial_response(command, 1, 1, state_lead=1) > max(CERTAIN, score / 2)
    return unseen and fit.partial_response(command, 1, 1, past=3) > 0.75 * score


def _check_response(
    fit: Regression, command: Vector, name: str, remembered: bool
) -> Iterator[Finding]:
    # The state shows which command is being held, though no controller chose it.
    explained = 0 if is_held(command) else fit.explained(command)
    # Even slight feedback makes the mean of later commands follow the change.
    feedback, slight = explained >= PREDICTABLE, explained * len(command) > _CHANCE
    horizons = (1, 2, 4, 8, 16, 32, 64)
    # Under feedback, vibration reaches the command and mimics an effect. A true one lasts.
    lasting = (fit.response(command, n, held=n) > CERTAIN for n in horizons if n >= LASTING)
    answered = (n for n in horizons if fit.response(command, n, 1 if slight else n) > CERTAIN)
    # A short log has few long runs, but it shows a delayed command on one tick.
    delayed = (n for n in (2, 3, 4, 5) if fit.response(np.roll(command, n - 1), 1) > CERTAIN)
    if feedback and len(fit.runs(LASTING)) >= 120 * LASTING and not any(lasting):
        yield Finding(Refusal.RIPPLE, name=name)
    elif not (ticks := next(chain(answered, () if feedback else delayed), 0)):
        yield Finding(Remark.UNSURE_EFFECT, name=name)
    elif ticks > 1 and not remembered:
        yield Finding(Remark.DELAY, name=name, ticks=ticks)


def _white_and_effective(task: Task, data: Transitions, subset: Transitions) -> bool:
    """Return whether a linear fit finds each part white, unpredictable and effective."""
    first = data[:SUBSET].commands(task)
    first = first - first.mean(axis=0)
    # A command that is like the next would seem effective even if it were logged late.
    white = np.sum(first[1:] * first[:-1], axis=0) < 0.15 * np.sum(first**2, axis=0)
    scores, free = linear_scores(task, subset, subset.commands(task))
    return bool((white & free & (np.abs(scores).max(axis=1) > PLAIN)).all())


def _overlap(task: Task, one: Transitions, other: Transitions) -> bool:
    """Return whether one log's median state is in the other's range, so gains should agree."""
    spans = [
        np.quantile(factors(task, log.states), [0.02, 0.5, 0.98], axis=1) for log in (one, other)
    ]
    return any(((a[0] <= b[1]) & (b[1] <= a[2])).all() for a, b in permutations(spans))


def _as_logged(task: Task, data: Transitions) -> Transitions:
    """Return a few runs of transitions, with their commands as logged if those are known.

    Keeping only the commands near the task's values would hide feedback, and mimic an effect.
    """
    if sum(map(len, data.recordings)) >= len(data):  # They hold all of it, not only the beginning.
        box = replace(task, action=replace(task.action, values=None, range=[-1, 1]))
        most = max(1, _STRETCHES // len(data.recordings))
        parts = [r[rows] for r in data.recordings for rows in _spread(len(r), most)]
        sample = Transitions.joined([transitions_from(box, part) for part in parts])
        if len(sample) >= min(len(data), ENOUGH):
            return sample
    return Transitions.joined([data[rows] for rows in _spread(len(data), _STRETCHES)])


def _spread(rows: int, stretches: int) -> list[slice]:
    if rows <= stretches * _STRETCH:
        return [slice(0, rows)]
    firsts = np.linspace(0, rows - _STRETCH, stretches).astype(int)
    return [slice(first, first + _STRETCH) for first in firsts]
