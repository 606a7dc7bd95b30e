"""Q-learning: one pass over the samples."""

from rigloop_trainer.lspi.batch.q_learning import q_learning
from rigloop_trainer.lspi.iteration import Fit
from rigloop_trainer.lspi.job import Job


def fit(job: Job) -> Fit:
    return q_learning(job, passes=1)
