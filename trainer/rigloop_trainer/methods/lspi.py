"""Least-Squares Policy Iteration (Lagoudakis & Parr 2003), and nothing else."""

import numpy as np

from rigloop_protocol.arrays import Matrix
from rigloop_trainer.iteration import Fit, iterate
from rigloop_trainer.job import Job
from rigloop_trainer.linear import solve
from rigloop_trainer.lstdq import Sums

MAX_ITERATIONS = 20


def fit(job: Job) -> Fit:
    """Repeat LSTDQ, (δI + Σ φ (φ − γφ′)ᵀ) w = Σ φ r, with φ′ greedy in the last w."""
    sums = Sums(job.task, job.basis, job.data)
    fixed = sums.gram + job.basis.ridge * np.eye(len(sums.gram))
    singular = False

    def lstdq(weights: Matrix) -> Matrix:
        nonlocal singular
        if not sums.follow(weights):
            return weights  # The same next actions would give exactly the same system.
        matrix = fixed - job.task.discount * sums.cross
        solution, singular = solve(matrix, sums.rewards, fixed.diagonal())
        return solution.reshape(weights.shape)

    result = iterate(lstdq, job.start, job.max_iterations or MAX_ITERATIONS, job.progress)
    if singular:
        result.notes.append(
            "The system was singular, so its least-norm solution was used. Some features repeat "
            "others, or the data never reaches them."
        )
    return result
