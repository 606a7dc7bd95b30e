"""LSPI with LSTDQ-Model, which has no sampling noise. The task's plant is the model."""

from rigloop_trainer.lspi.batch.equations import Equations
from rigloop_trainer.lspi.batch.expectation import ExpectedSums
from rigloop_trainer.lspi.iteration import Fit
from rigloop_trainer.lspi.job import Job


def fit(job: Job) -> Fit:
    """Repeat LSTDQ with r = R(s, a) and φ′ = Σ P(s, a, s′) φ(s′, π(s′))."""
    result = Equations(job, [ExpectedSums(job)]).policy_iteration()
    result.notes.append("The data gave only the states; the task's plant gave what follows them.")
    return result
