"""Q-learning with experience replay (Lin 1992): many passes over the same samples."""

from rigloop_trainer.lspi.batch.q_learning import q_learning
from rigloop_trainer.lspi.iteration import Fit
from rigloop_trainer.lspi.job import Job

PASSES = 100


def fit(job: Job) -> Fit:
    return q_learning(job, job.max_iterations or PASSES)
