"""An ensemble of networks that give the next signals, and how unsure they are."""

from collections.abc import Callable
from itertools import product
from typing import NamedTuple

import numpy as np

from rigloop_controller.coordinates import Coordinate, embedding_size
from rigloop_protocol.common.arrays import Matrix, wrapped
from rigloop_protocol.task.expressions import names_in
from rigloop_protocol.task.observation import wraps
from rigloop_protocol.task.schema import Task
from rigloop_trainer.synthesis.dyna.perceptron import Perceptron, beside
from rigloop_trainer.synthesis.optimisation.kernel import Singles

MEMBERS, HIDDEN = 3, (32,) * 6  # Impacts want depth more than width.
BATCH, RATES = 256, (0.02, 0.0003)
LEAST_LOG_SCALE = -4.5
GLITCHES = 0.001  # So many of the most extreme rows may be bad readings, and set no scale.
SLACK = 0.1  # of a signal's logged range, by which a rollout may pass it


class Steps(NamedTuple):
    """Transitions of all of a task's signals, along the last axis. Commands are from −1 to 1."""

    left: Matrix
    commands: Matrix
    reached: Matrix


class Dynamics:
    """x′ = x + d (μ + σε), where a network gives μ and log σ, and d is the usual change in a tick.

    σ grows where an impact may or may not happen, so that the fit elsewhere does not suffer by it.
    Each tick of a rollout takes a member at random, so that no policy can lean on one's errors.
    """

    def __init__(self, task: Task, log: Steps, random: np.random.Generator) -> None:
        self._angles = np.array([wraps(task, name) for name in task.signals])
        limited = names_in(task.episode.fails_when or "0")
        self._limited = np.array([name in limited for name in task.signals])
        self._centres = np.where(self._angles, 0, log.reached.mean(axis=0))
        self._scales = np.where(self._angles, 0.7, _spreads(log.reached))
        each = zip(
            self._centres.tolist(), self._scales.tolist(), self._angles.tolist(), strict=True
        )
        self.coordinates = {n: Coordinate(*c) for n, c in zip(task.signals, each, strict=True)}
        self._changes, self._random = _spreads(self.difference(log.reached, log.left)), random
        inputs = embedding_size(self.coordinates) + 1 + log.commands.shape[1]
        sizes = [inputs, *HIDDEN, 2 * len(task.signals)]
        self._members = [Perceptron(sizes, random, bounded=False) for _ in range(MEMBERS)]

    def features(self, x: Matrix) -> Singles:
        """Return the `embedding` of signals in the `coordinates`, and then 1."""
        z, angles = np.array(x - self._centres), x[..., self._angles]
        z[..., self._angles] = np.sin(angles)
        versines = (1 - np.cos(angles)) / self._scales[self._angles]
        return beside(z / self._scales, versines, np.ones_like(x[..., :1]))

    def difference(self, x: Matrix, y: Matrix) -> Matrix:
        return np.where(self._angles, wrapped(x - y), x - y)

    def fit(self, log: Steps, iterations: int) -> None:
        """Lower √(1 + e²) + 0.6 log σ, for errors of e σ, weighted by a fixed √σ.

        With no weight, what is hard to predict would be left unlearned (Seitzer et al. 2022).
        Impacts are rare, so half of the rows are drawn in proportion to their errors.
        """
        inputs = beside(self.features(log.left), log.commands)
        targets = beside(self.difference(log.reached, log.left) / self._changes)
        misses = [np.abs(targets - np.hsplit(each(inputs), 2)[0]) for each in self._members]
        errors = np.mean(misses, axis=(0, 2), dtype=float)
        errors = errors.clip(0, np.quantile(errors, 1 - GLITCHES))
        odds = np.cumsum(errors + errors.mean())
        for network, rate in product(self._members, np.linspace(*RATES, iterations).tolist()):
            rows = odds.searchsorted(self._random.uniform(0, odds[-1], BATCH))
            mean, log_scale = np.hsplit(network(inputs[rows]), 2)
            scale = np.exp(log_scale.clip(LEAST_LOG_SCALE, 10))
            error, weight = (targets[rows] - mean) / scale, np.sqrt(scale) / BATCH
            pull = error / np.sqrt(1 + error * error)
            widening = error * pull - 0.6
            widening *= (log_scale > LEAST_LOG_SCALE) | (widening > 0)
            network.back(beside(pull * weight / scale, widening * weight), rate)
        low, high = log.reached.min(axis=0), log.reached.max(axis=0)
        self._bounds = low - SLACK * (high - low), high + SLACK * (high - low)

    def advance(self, x: Matrix, commands: Matrix, noisy: bool) -> Matrix:
        """Signals stay near their logged range, unless they have a limit to run into."""
        inputs = beside(self.features(x.clip(*self._bounds)), commands)
        outputs = np.empty((len(x), 2 * x.shape[1]), np.float32)
        for place, network in enumerate(self._random.permutation(np.array(self._members))):
            outputs[place::MEMBERS] = network(inputs[place::MEMBERS])
        change, log_scale = np.hsplit(outputs, 2)
        if noisy:
            noise = self._random.standard_normal(x.shape, np.float32)
            change = change + np.exp(log_scale.clip(LEAST_LOG_SCALE, 0)) * noise
        x = x + change * self._changes
        x[:, self._angles] = wrapped(x[:, self._angles])
        return np.asarray(np.where(self._limited, x, x.clip(*self._bounds)))

    def rollouts(self, x: Matrix, act: Callable[[Singles], Singles], ticks: int) -> Steps:
        """Return shapes (ticks, rollouts, ·). They carry on past any ending."""
        states, commands = [x], []
        for _ in range(ticks):
            commands.append(act(self.features(states[-1])).astype(float))
            states.append(self.advance(states[-1], commands[-1], noisy=True))
        path = np.array(states)
        return Steps(path[:-1], np.array(commands), path[1:])


def _spreads(columns: Matrix) -> Matrix:
    """A deviation alone would make giants of the rare impacts, in a signal that mostly rests."""
    ranges = np.ptp(np.quantile(columns, [GLITCHES, 1 - GLITCHES], axis=0), axis=0)
    spreads = np.maximum(columns.std(axis=0), ranges / 5)
    return np.where(spreads > 1e-12, spreads, 1.0)
