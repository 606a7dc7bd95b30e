"""Q-learning: one pass over the samples."""

from rigloop_trainer.batch.q_learning import q_learning
from rigloop_trainer.iteration import Fit
from rigloop_trainer.job import Job


def fit(job: Job) -> Fit:
    return q_learning(job, passes=1)
