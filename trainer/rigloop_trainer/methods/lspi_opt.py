"""LSPI with LSTDQ-OPT, which keeps the inverse of A up to date and never solves a system."""

import numpy as np

from rigloop_protocol.common.arrays import Matrix, Vector
from rigloop_protocol.program.kernels import kernel
from rigloop_trainer.lspi.batch.equations import POLICY_ITERATIONS
from rigloop_trainer.lspi.batch.per_sample import features_at
from rigloop_trainer.lspi.iteration import Fit, iterate
from rigloop_trainer.lspi.job import Job
from rigloop_trainer.lspi.linear import check_finite

SMALL_RIDGE = 1e-6
CHUNK = 256  # samples that are made dense at a time


def fit(job: Job) -> Fit:
    """Repeat w = B Σ φ r, with B = (δI + Σ φ (φ − γφ′)ᵀ)⁻¹ built one sample at a time."""
    task, data, ridge = job.task, job.data, job.basis.ridge or SMALL_RIDGE
    now = features_at(task, job.basis, data.states).with_actions(data.actions)
    then = features_at(task, job.basis, data.next_states, ~data.terminated)
    check_finite(now.power(2).sum(axis=0))
    rewards = now.T @ data.rewards

    def lstdq_opt(weights: Matrix) -> Matrix:
        inverse = np.eye(weights.size) / ridge
        differences = now - task.discount * then.following(weights)
        for first in range(0, len(data), CHUNK):
            rows = slice(first, first + CHUNK)
            _sherman_morrison(inverse, now[rows].toarray(), differences[rows].toarray())
        solution: Vector = inverse.T @ rewards
        return solution.reshape(weights.shape)

    result = iterate(lstdq_opt, job.start, job.max_iterations or POLICY_ITERATIONS, job.progress)
    if not job.basis.ridge:
        result.notes.append(f"LSTDQ-OPT needs a ridge to start from, so {ridge:g} was used.")
    return result


@kernel(fastmath={"reassoc", "contract"}, allocates=True)
def _sherman_morrison(inverse: Matrix, features: Matrix, differences: Matrix) -> None:
    """For each φ and Δ, B ← B − Bφ ΔᵀB / (1 + ΔᵀBφ). `inverse` holds Bᵀ."""
    size = len(inverse)
    column = np.empty(size)
    for sample in range(len(features)):
        column[:] = 0
        for j in range(size):
            if features[sample, j] != 0:
                for i in range(size):
                    column[i] += inverse[j, i] * features[sample, j]
        denominator = 1.0
        for i in range(size):
            denominator += differences[sample, i] * column[i]
        for j in range(size):
            along = 0.0
            for i in range(size):
                along += differences[sample, i] * inverse[j, i]
            along /= denominator
            for i in range(size):
                inverse[j, i] -= along * column[i]
