"""Q-learning on logged samples: the baseline of Lagoudakis & Parr (2003)."""

from itertools import count

import numpy as np

from rigloop_protocol.common.arrays import Indices, Matrix, Vector
from rigloop_protocol.program.kernels import kernel
from rigloop_trainer.lspi.batch.per_sample import Features, features_at
from rigloop_trainer.lspi.iteration import Fit, iterate
from rigloop_trainer.lspi.job import Job

FIRST_STEP, LAST_STEP = 0.5, 0.01


def q_learning(job: Job, passes: int) -> Fit:
    """Go through the samples in random order, with a step size that falls as 1/t."""
    data, random, done = job.data, np.random.default_rng(job.seed), count()
    now = features_at(job.task, job.basis, data.states)
    then = features_at(job.task, job.basis, data.next_states, ~data.terminated)
    # One step size suits all features only if they are of one size.
    scale = np.ones(now.size) if job.basis.sparse else np.abs(now.values).max(axis=0)
    scale[scale == 0] = 1
    now, then = (f._replace(values=f.values / scale[f.places]) for f in (now, then))

    def one_pass(weights: Matrix) -> Matrix:
        elapsed = (next(done) + np.arange(len(data)) / len(data)) / passes
        steps = FIRST_STEP / (1 + elapsed * (FIRST_STEP / LAST_STEP - 1))
        weights, order = weights * scale, random.permutation(len(data))
        _update(weights, order, steps, job.task.discount, now, then, data.actions, data.rewards)
        return weights / scale

    return iterate(one_pass, job.start, passes, job.progress, settles=False)


@kernel(fastmath={"reassoc", "contract"})
def _update(
    weights: Matrix,
    order: Indices,
    steps: Vector,
    discount: float,
    now: Features,
    then: Features,
    actions: Indices,
    rewards: Vector,
) -> None:
    """w ← w + α (r + γ max Q(s′, ·) − Q(s, a)) φ, with α never so large as to pass the target."""
    places, values, _, _ = now
    next_places, next_values, allowed, _ = then
    active = places.shape[1]
    for time, row in enumerate(order):
        best = -np.inf
        for action in range(len(weights)):
            ahead = 0.0
            for i in range(active):
                ahead += weights[action, np.uint64(next_places[row, i])] * next_values[row, i]
            if allowed[row, action]:
                best = max(best, ahead)
        error = rewards[row] + (discount * best if best > -np.inf else 0.0)
        taken, square = actions[row], 0.0
        for i in range(active):
            error -= weights[taken, np.uint64(places[row, i])] * values[row, i]
            square += values[row, i] ** 2
        change = min(steps[time], 1 / square) * error
        for i in range(active):
            weights[taken, np.uint64(places[row, i])] += change * values[row, i]
