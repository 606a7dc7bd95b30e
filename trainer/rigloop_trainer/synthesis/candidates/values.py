"""Learn Q from samples of the fitted plant: by fitted Q-iteration, then LSPI."""

from collections.abc import Iterator, Sequence

import numpy as np
from msgspec.structs import replace

from rigloop_controller.bases.fourier import Fourier
from rigloop_controller.basis import Basis, basis_table
from rigloop_controller.policy import Policy
from rigloop_protocol.common.arrays import Matrix
from rigloop_protocol.program.graph import FALSE, Value
from rigloop_trainer.data.transitions import Transitions
from rigloop_trainer.lspi.batch.equations import Equations
from rigloop_trainer.lspi.job import Job
from rigloop_trainer.lspi.lstdq import Sums
from rigloop_trainer.synthesis.loop import Loop
from rigloop_trainer.synthesis.rehearsal import Rehearsal
from rigloop_trainer.synthesis.sampling import every_action
from rigloop_trainer.synthesis.trial import Candidate, best_of, try_out

SAMPLES = 9000
FEATURES, MAX_WEIGHTS = 140, 600
STRIDE = 0.15  # of a signal's spread, in one sample
DISCOUNT = 0.97  # a sample
RIDGES = (1e-7, 1e-5)  # a sample
SWEEPS, KEPT_SWEEPS, LSPI_ITERATIONS = 60, (30, 60), 3


def lesson_from(rehearsal: Rehearsal, seen: Sequence[Matrix], draw: int) -> Transitions:
    """Return samples from near the hidden states seen so far, and from all of the box they span.

    Each lasts as many ticks as the plant takes to move a little.
    """
    random, actions = rehearsal.random(6, draw), len(rehearsal.task.action.commands)
    count = max(300, SAMPLES // actions) // (len(seen) + 1)
    near = np.hstack([states[:, random.integers(states.shape[1], size=count)] for states in seen])
    low, high = np.quantile(near, [0.002, 0.998], axis=1, keepdims=True)
    low, high = low - 0.1 * (high - low), high + 0.1 * (high - low)
    near += 0.04 * (high - low) * random.standard_normal(near.shape)
    states = np.hstack([near, random.uniform(low, high, (len(near), count))])

    probe = every_action(rehearsal, states[:, :: len(states.T) // 100 + 1], 4)
    measured = [signal.measured for signal in rehearsal.task.state.values()]
    moved = np.median(np.abs(probe.next_states - probe.states), axis=0) / 4
    speed = np.max((moved / (probe.states.std(axis=0) + 1e-300))[measured])
    ticks = int(np.clip(np.nan_to_num(STRIDE / (speed + 1e-9)), 1, rehearsal.horizon // 30 + 1))
    return every_action(rehearsal, states, ticks, DISCOUNT)


def fourier_basis(rehearsal: Rehearsal, data: Transitions, width: float, seed: int) -> Basis:
    task, wraps = rehearsal.task, rehearsal.wraps
    centre, scale = data.states.mean(axis=0), data.states.std(axis=0)
    centre[wraps] = np.angle(np.exp(1j * data.states[:, wraps]).mean(axis=0))
    scale[wraps] = np.minimum(np.sin(data.states - centre).std(axis=0)[wraps], 0.7)
    # A past command shifts the value only a little.
    scale *= [4 if signal.past in task.action.names else 1 for signal in task.state.values()]
    return Fourier(
        count=max(20, min(FEATURES, MAX_WEIGHTS // len(task.action.commands))),
        width=width * max(1.0, task.reading_size / 2) ** 0.5,
        seed=seed,
        centre=dict(zip(task.state, centre.tolist(), strict=True)),
        scale=dict(zip(task.state, np.where(scale > 0, scale, 1).tolist(), strict=True)),
        angles=[name for name, angle in zip(task.state, wraps, strict=True) if angle],
    )


def learn(rehearsal: Rehearsal, lesson: Transitions, basis: Basis, name: str) -> list[Candidate]:
    """Return the best of every ridge and iterate, unless all of them diverged."""
    task = replace(rehearsal.task, basis=basis_table(basis))
    shape = (len(task.action.commands), basis.size(list(task.state)))
    job = Job(replace(task, discount=DISCOUNT), basis, lesson, np.zeros(shape))
    sums = Sums(job.task, basis, job.data)
    iterates = {
        f"ridge {ridge * len(job.data):.1g}, {stage}": weights
        for ridge in RIDGES
        for stage, weights in _iterates(Equations(job, [sums], ridge * len(job.data)))
    }
    if not iterates:
        return []

    def q_values(state: Sequence[Value], weights: Sequence[Value]) -> list[Value]:
        features, weight = basis.features(dict(zip(task.state, state, strict=True))), iter(weights)
        return [sum((f * next(weight) for f in features), FALSE) for _ in task.action.commands]

    loop = Loop(rehearsal, task, q_values, job.start.size)
    scores = try_out(
        rehearsal, loop, np.reshape([*iterates.values()], (len(iterates), -1))
    ).scores()
    stage, weights = list(iterates.items())[best_of(scores)]
    policy = Policy(task, weights * rehearsal.reward_spread)
    return [Candidate(scores[best_of(scores)], f"{name}, {stage}", policy)]


def _iterates(equations: Equations) -> Iterator[tuple[str, Matrix]]:
    weights = equations.job.start
    limit = 1e6 * (1 + np.abs(equations.job.data.rewards).max())
    for sweep in range(1, SWEEPS + 1):
        weights = equations.sweep(weights)
        if not np.abs(weights).max() < limit:
            return
        if sweep in KEPT_SWEEPS:
            yield f"sweep {sweep}", weights
    for iteration in range(1, LSPI_ITERATIONS + 1):
        weights = equations.lstdq(weights)
        yield f"iteration {iteration}", weights
