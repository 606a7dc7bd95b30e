"""Fitted Q-iteration (Ernst, Geurts & Wehenkel 2005), with linear regression."""

from rigloop_trainer.lspi.batch.equations import Equations
from rigloop_trainer.lspi.iteration import Fit
from rigloop_trainer.lspi.job import Job


def fit(job: Job) -> Fit:
    """Repeat (δI + Σ φφᵀ) w ← Σ φ (r + γ max Q(s′, ·)). Its fixed points are LSPI's."""
    return Equations(job).value_iteration(job.progress)
