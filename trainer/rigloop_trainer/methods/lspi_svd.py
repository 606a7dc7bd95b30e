"""LSPI with the paper's other cure for a singular system."""

from rigloop_trainer.lspi.batch.equations import Equations
from rigloop_trainer.lspi.iteration import Fit
from rigloop_trainer.lspi.job import Job


def fit(job: Job) -> Fit:
    """Repeat LSTDQ with no ridge, through the singular value decomposition."""
    return Equations(job, ridge=0.0, svd=True).policy_iteration()
