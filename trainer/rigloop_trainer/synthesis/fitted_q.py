"""Learn Q from samples of the model: by fitted Q-iteration, then LSPI, on Fourier features."""

from collections.abc import Iterator, Sequence

import numpy as np
from msgspec.structs import replace

from rigloop_controller.bases.fourier import Fourier
from rigloop_controller.basis import Basis
from rigloop_controller.laws.greedy import Greedy
from rigloop_protocol.common.arrays import Matrix
from rigloop_protocol.common.validation import kind_table
from rigloop_protocol.task.schema import Task
from rigloop_trainer.data.transitions import Transitions
from rigloop_trainer.evaluation.objective import best_of
from rigloop_trainer.lspi.batch.equations import Equations
from rigloop_trainer.lspi.job import Job
from rigloop_trainer.lspi.lstdq import Sums
from rigloop_trainer.synthesis import settings
from rigloop_trainer.synthesis.problem import Candidate, Family, Problem
from rigloop_trainer.synthesis.sampling import model_samples


def suits_q_table(task: Task) -> bool:
    """Return whether there are so few commands that each can have weights of its own."""
    return 0 < len(task.action.values or ()) * settings.MIN_FEATURES <= settings.MAX_WEIGHTS


def greedy_candidates(
    problem: Problem, seen: Sequence[Matrix], width: float, round_: int
) -> list[Candidate]:
    """Return the best of every ridge and iterate, unless all of them diverged.

    Args:
        seen: sets of the model's states, around which to sample.
    """
    data = _samples(problem, [states for states in seen if states.size], round_)
    if not len(data):
        return []
    basis = _fourier_basis(problem, data, width, round(100 * width) + round_)
    task = replace(problem.task, basis=kind_table(basis), discount=settings.Q_DISCOUNT)
    job = Job(task, basis, data, np.zeros((len(task.action.commands), basis.size(task.observed))))
    sums = Sums(task, basis, data)
    iterates = {
        f"ridge {ridge * len(data):.1g}, {stage}": weights
        for ridge in settings.RIDGES
        for stage, weights in _iterates(Equations(job, [sums], ridge * len(data)))
    }
    if not iterates:
        return []
    family = Family(problem, Greedy(job.start.tolist(), task.basis))
    scores = family.scores(np.reshape([*iterates.values()], (len(iterates), -1)))
    stage, weights = list(iterates.items())[best := best_of(scores)]
    law = Greedy((weights * problem.objective.reward_spread).tolist(), task.basis)
    name = f"LSPI on Fourier features of width {width}, {stage}"
    return [Candidate(scores[best], name, problem.policy(law))]


def _samples(problem: Problem, seen: Sequence[Matrix], draw: int) -> Transitions:
    """Return samples from near the states seen so far, and from all of the box that they span.

    Each lasts as many ticks as the plant takes to move a little.
    """
    random, commands = problem.scenarios.random(6, draw), np.array(problem.task.action.commands)
    count = max(300, settings.Q_SAMPLES // len(commands)) // (len(seen) + 1)
    near = np.hstack([states[:, random.integers(states.shape[1], size=count)] for states in seen])
    low, high = np.quantile(near, [0.002, 0.998], axis=1, keepdims=True)
    low, high = low - 0.1 * (high - low), high + 0.1 * (high - low)
    near += 0.04 * (high - low) * random.standard_normal(near.shape)
    states = np.hstack([near, random.uniform(low, high, (len(near), count))])

    probe = model_samples(problem, states[:, :: len(states.T) // 100 + 1], commands, 4)
    if not len(probe):
        return probe
    measured = [name in problem.task.measured for name in problem.task.observed]
    moved = np.median(np.abs(probe.next_states - probe.states), axis=0) / 4
    speed = np.max((moved / (probe.states.std(axis=0) + 1e-300))[measured])
    longest = problem.scenarios.horizon // 30 + 1
    ticks = int(np.clip(np.nan_to_num(settings.STRIDE / (speed + 1e-9)), 1, longest))
    return model_samples(problem, states, commands, ticks, settings.Q_DISCOUNT)


def _fourier_basis(problem: Problem, data: Transitions, width: float, seed: int) -> Basis:
    task, wraps = problem.task, problem.wraps
    centre, scale = data.states.mean(axis=0), data.states.std(axis=0)
    centre[wraps] = np.angle(np.exp(1j * data.states[:, wraps]).mean(axis=0))
    scale[wraps] = np.minimum(np.sin(data.states - centre).std(axis=0)[wraps], 0.7)
    scale[problem.past_commands] *= 4  # A past command shifts the value only a little.
    return Fourier(
        count=min(settings.FEATURES, settings.MAX_WEIGHTS // len(task.action.commands)),
        width=width * max(1.0, task.reading_size / 2) ** 0.5,
        seed=seed,
        centre=dict(zip(task.observed, centre.tolist(), strict=True)),
        scale=dict(zip(task.observed, np.where(scale > 0, scale, 1).tolist(), strict=True)),
        angles=[name for name, angle in zip(task.observed, wraps, strict=True) if angle],
    )


def _iterates(equations: Equations) -> Iterator[tuple[str, Matrix]]:
    weights = equations.job.start
    limit = 1e6 * (1 + np.abs(equations.job.data.rewards).max())
    for sweep in range(1, max(settings.SWEEPS) + 1):
        weights = equations.sweep(weights)
        if not np.abs(weights).max() < limit:
            return
        if sweep in settings.SWEEPS:
            yield f"sweep {sweep}", weights
    for iteration in range(1, settings.LSPI_ITERATIONS + 1):
        weights = equations.lstdq(weights)
        yield f"iteration {iteration}", weights
