"""Least-Squares Policy Iteration (Lagoudakis & Parr 2003), and nothing else."""

from rigloop_trainer.lspi.batch.equations import Equations
from rigloop_trainer.lspi.iteration import Fit
from rigloop_trainer.lspi.job import Job


def fit(job: Job) -> Fit:
    """Repeat LSTDQ, (δI + Σ φ (φ − γφ′)ᵀ) w = Σ φ r, with φ′ greedy in the last w."""
    return Equations(job).policy_iteration()
