"""Fitted Q-iteration (Ernst, Geurts & Wehenkel 2005) on samples of the model."""

from collections.abc import Iterator

import numpy as np

from rigloop_controller.bases.fourier import Fourier
from rigloop_controller.basis import Basis
from rigloop_controller.laws.greedy import Greedy
from rigloop_protocol.common.arrays import Matrix
from rigloop_protocol.common.validation import kind_table
from rigloop_protocol.program.compiler import compile_program
from rigloop_protocol.program.graph import inputs
from rigloop_protocol.program.runner import run_on_columns
from rigloop_protocol.task.schema import Task
from rigloop_trainer.data.transitions import Transitions
from rigloop_trainer.evaluation.objective import best_of
from rigloop_trainer.synthesis import settings
from rigloop_trainer.synthesis.feedback import OperatingPoint
from rigloop_trainer.synthesis.problem import Candidate, Family, Problem, ranked
from rigloop_trainer.synthesis.sampling import model_samples


def suits_q_table(task: Task) -> bool:
    """Return whether there are so few commands that each can have weights of its own."""
    return 0 < len(task.action.values or ()) * settings.MIN_FEATURES <= settings.MAX_WEIGHTS


def greedy_candidates(point: OperatingPoint) -> list[Candidate]:
    """Return a law for each width, best first, unless every sample failed."""
    problem, found = point.problem, []
    if not len(data := _samples(point)):
        return []
    for width in settings.WIDTHS:
        basis = _fourier_basis(problem, data, width)
        iterates = problem.objective.reward_spread * np.array(
            [*_iterates(problem.task, basis, data)]
        )
        law = Greedy(iterates[0].tolist(), kind_table(basis))
        scores = Family(problem, law).scores(iterates.reshape(len(iterates), -1))
        law = Greedy(iterates[best := best_of(scores)].tolist(), law.basis)
        name = f"fitted Q-iteration, on Fourier features of width {width}"
        found.append(Candidate(scores[best], name, problem.policy(law)))
    return ranked(found)


def _samples(point: OperatingPoint) -> Transitions:
    """Return samples from near plausible states, near the equilibrium, and from all of their box.

    Each lasts as many ticks as the plant takes to move a little.
    """
    problem, seen = (
        point.problem,
        [point.problem.scenarios.plausible, point.equilibrium.state[:, None]],
    )
    random, commands = problem.scenarios.random(6), np.array(problem.task.action.commands)
    count = max(300, settings.Q_SAMPLES // len(commands)) // 3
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


def _fourier_basis(problem: Problem, data: Transitions, width: float) -> Basis:
    task, wraps = problem.task, problem.wraps
    centre, scale = data.states.mean(axis=0), data.states.std(axis=0)
    centre[wraps] = np.angle(np.exp(1j * data.states[:, wraps]).mean(axis=0))
    scale[wraps] = np.minimum(np.sin(data.states - centre).std(axis=0)[wraps], 0.7)
    scale[problem.past_commands] *= 4  # A past command shifts the value only a little.
    return Fourier(
        count=min(settings.FEATURES, settings.MAX_WEIGHTS // len(task.action.commands)),
        width=width * max(1.0, task.reading_size / 2) ** 0.5,
        seed=round(100 * width),
        centre=dict(zip(task.observed, centre.tolist(), strict=True)),
        scale=dict(zip(task.observed, np.where(scale > 0, scale, 1).tolist(), strict=True)),
        angles=[name for name, angle in zip(task.observed, wraps, strict=True) if angle],
    )


def _iterates(task: Task, basis: Basis, data: Transitions) -> Iterator[Matrix]:
    """Yield weights, shape (actions, features), as each ridge regresses r + γ max Q(s′, ·) on φ(s).

    Q(s′, ·) is kept within the range of the last targets. Beyond the samples it would run away.
    """
    state = inputs(len(task.observed))
    program = compile_program(state, basis.features(dict(zip(task.observed, state, strict=True))))
    left, reached = (run_on_columns(program, each.T) for each in (data.states, data.next_states))
    taken = [np.flatnonzero(data.actions == action) for action in range(len(task.action.commands))]
    going, features = settings.Q_DISCOUNT * ~data.terminated, [left[:, rows] for rows in taken]
    for ridge in settings.RIDGES:
        added, targets = ridge * len(data) * np.eye(len(left)), data.rewards
        fits = [np.linalg.inv(phi @ phi.T + added) @ phi for phi in features]
        for sweep in range(1, max(settings.SWEEPS) + 1):
            weights = np.array([fit @ targets[rows] for fit, rows in zip(fits, taken, strict=True)])
            if sweep in settings.SWEEPS:
                yield weights
            ahead = (weights @ reached).max(axis=0).clip(targets.min(), targets.max())
            targets = data.rewards + going * ahead
