"""Use a task's symmetry: every sample stands for its mirror image too."""

import math
from collections.abc import Mapping, Sequence
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from rigloop_controller.basis import Basis
from rigloop_protocol.common.arrays import Indices, Matrix, Vector, wrapped
from rigloop_protocol.program.compiler import compile_program
from rigloop_protocol.program.graph import Value, inputs
from rigloop_protocol.program.runner import run_on_columns
from rigloop_protocol.task.observation import state_of
from rigloop_protocol.task.outcome import allowed_actions, judge
from rigloop_protocol.task.schema import Task
from rigloop_trainer.data.transitions import Transitions
from rigloop_trainer.lspi.job import Job
from rigloop_trainer.lspi.lstdq import Sums

CHECKED = 2000  # transitions
MOST_TERMS = 100  # in the polynomial that is fitted to them
# A symmetry is wrong if assuming it raises that fit's squared error by many times what chance
# would, and also by a noticeable share of what there is to predict.
BEYOND_CHANCE = 8.0
NOTICEABLE = 0.005


class Mirror(NamedTuple):
    """The sign that each signal and command part takes, and the action that each one becomes."""

    signs: dict[str, float]
    actions: Indices

    def of(self, names: Sequence[str] | Mapping[str, object]) -> Vector:
        return np.array([self.signs[name] for name in names])


def mirror_of(task: Task, data: Transitions) -> Mirror | str:
    """Return the task's symmetry, or why it cannot be true."""
    signs = {
        name: _sign(task, name) for name in (*task.signals, *task.reference, *task.action.names)
    }
    commands = task.action.commands
    images = [
        tuple(signs[name] * part for name, part in zip(task.action.names, command, strict=True))
        for command in commands
    ]
    if missing := [image for image in images if image not in commands]:
        return f"the mirrored command {[part + 0.0 for part in missing[0]]} is not in action.values"
    mirror = Mirror(signs, np.array([commands.index(image) for image in images]))
    sample = data.sample(CHECKED)
    return _against_rules(task, mirror, sample) or _against_data(task, mirror, sample) or mirror


class MirroredSums:
    """The `Sums` of the mirrored samples, without a copy of them: the basis is mirrored instead."""

    def __init__(self, job: Job, mirror: Mirror) -> None:
        kind = _MirroredSparse if job.basis.sparse else _Mirrored
        self._sums = Sums(job.task, kind(job.basis, mirror.signs), job.data)
        self._actions = mirror.actions
        self._order = np.arange(job.start.size).reshape(job.start.shape)[mirror.actions].ravel()
        self.gram, self.rewards = self._swapped(self._sums.gram), self._sums.rewards[self._order]

    @property
    def cross(self) -> Matrix:
        return self._swapped(self._sums.cross)

    def follow(self, weights: Matrix) -> int:
        return self._sums.follow(weights[self._actions])

    def ahead(self, weights: Matrix) -> Vector:
        return self._sums.ahead(weights[self._actions])[self._order]

    def _swapped(self, matrix: Matrix) -> Matrix:
        return matrix[np.ix_(self._order, self._order)]


class _Mirrored(Basis, frozen=True):
    original: Basis
    signs: dict[str, float]

    def size(self, names: Sequence[str]) -> int:
        return self.original.size(names)

    def features(self, state: Mapping[str, Value]) -> list[Value]:
        return self.original.features({name: x * self.signs[name] for name, x in state.items()})


class _MirroredSparse(_Mirrored, frozen=True):
    sparse = True


def _sign(task: Task, name: str) -> float:
    """A rate or a past value changes sign with what it is derived from; a reference too."""
    if name in task.tracked:
        return _sign(task, task.tracked[name])
    signal = task.signals.get(name)
    if signal is not None and not signal.measured:
        return _sign(task, str(signal.rate_of or signal.past))
    return -1.0 if task.symmetry is not None and name in task.symmetry.negate else 1.0


def _against_rules(task: Task, mirror: Mirror, sample: Transitions) -> str | None:
    """Work out the task's own expressions on the samples and on their images."""
    names = [*task.observed, *task.extra]
    left, reached = (dict(zip(names, inputs(len(names)), strict=True)) for _ in "12")
    command = inputs(len(task.action.names))
    reward, ending, _ = judge(task, left, command, reached)
    outputs = [reward, ending, *allowed_actions(task, state_of(task, reached))]
    program = compile_program([*left.values(), *reached.values(), *command], outputs)
    # Transitions hold no extra signals, and any values must do.
    extras = np.random.default_rng(0).normal(size=(2, len(sample), len(task.extra)))
    commands = np.array(task.action.commands)[sample.actions]
    rows = np.hstack([sample.states, extras[0], sample.next_states, extras[1], commands])
    signs = mirror.of([*names, *names, *task.action.names])
    plain, image = run_on_columns(program, rows.T), run_on_columns(program, (rows * signs).T)
    image[2:] = image[2:][mirror.actions]
    differs = ~np.isclose(plain, image, rtol=1e-6, atol=1e-12, equal_nan=True).all(axis=1)
    if not differs.any():
        return None
    what = ["the reward", "the episode's end", "which actions are allowed"][
        min(int(differs.argmax()), 2)
    ]
    return f"mirroring changes {what}"


def _against_data(task: Task, mirror: Mirror, sample: Transitions) -> str | None:
    """Fit each signal's change, on the samples alone and together with their images."""
    states = sample.states[:, : len(task.state)]  # References have no effect on the plant.
    change = sample.next_states[:, : len(task.state)] - states
    wraps = [signal.wrap for signal in task.state.values()]
    change[:, wraps] = wrapped(change[:, wraps])
    commands = np.array(task.action.commands)[sample.actions]
    causes = np.hstack([np.ones((len(sample), 1)), states, commands])
    causes /= np.abs(causes).max(axis=0) + 1e-300
    images = causes * np.append(1, mirror.of([*task.state, *task.action.names]))
    count, room = causes.shape[1], min(len(sample) // 4, MOST_TERMS)
    degrees = [degree for degree in (1, 2, 3) if math.comb(count + degree - 1, degree) <= room]
    if not degrees:
        return None  # Too few samples to tell.
    factors = np.array(list(combinations_with_replacement(range(count), degrees[-1])))
    terms = np.vstack([causes, images])[:, factors].prod(axis=2)
    alone = _squared_error(terms[: len(sample)], change)
    together = _squared_error(terms, np.vstack([change, change * mirror.of(task.state)]))
    chance = alone * len(factors) / (len(sample) - len(factors))
    noticeable = NOTICEABLE * np.mean(change**2, axis=0)
    wrong = together - alone > BEYOND_CHANCE * chance + noticeable
    if not wrong.any():
        return None
    return f'in the data, "{list(task.state)[wrong.argmax()]}" does not move as its mirror image'


def _squared_error(terms: Matrix, effects: Matrix) -> Vector:
    slopes, _, rank, _ = np.linalg.lstsq(terms, effects, rcond=1e-10)
    error: Vector = np.sum((effects - terms @ slopes) ** 2, axis=0) / (len(terms) - rank)
    return error
