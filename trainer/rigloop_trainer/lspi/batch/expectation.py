"""LSTDQ-Model's sums, in which a model's expectation takes the place of the sampled s′."""

from functools import reduce
from operator import add

import numpy as np

from rigloop_protocol.common.arrays import Matrix, Vector
from rigloop_trainer.lspi.batch.per_sample import features_at
from rigloop_trainer.lspi.batch.successors import successors
from rigloop_trainer.lspi.job import Job

MAX_QUERY_STATES = 20_000


class ExpectedSums:
    """As `Sums`, over each distinct state of the data with each action that it allows."""

    def __init__(self, job: Job) -> None:
        task, basis = job.task, job.basis
        states = np.unique(job.data.sample(MAX_QUERY_STATES).states, axis=0)
        rows, actions = np.nonzero(features_at(task, basis, states).allowed)
        ahead = successors(task, states[rows], actions, job.seed)
        self._features = features_at(task, basis, states[rows]).with_actions(actions).T.tocsr()
        self._outcomes = [
            features_at(task, basis, s.states, s.probabilities * ~s.terminated) for s in ahead
        ]
        self._greedy = np.full((len(ahead), len(rows)), -1)
        self.gram: Matrix = (self._features @ self._features.T).toarray()
        self.cross: Matrix = np.zeros_like(self.gram)
        self.rewards = self._features @ np.sum([s.probabilities * s.rewards for s in ahead], axis=0)

    def follow(self, weights: Matrix) -> int:
        greedy = np.array([features.greedy(weights) for features in self._outcomes])
        changed, self._greedy = int(np.count_nonzero(greedy != self._greedy)), greedy
        pairs = zip(self._outcomes, greedy, strict=True)
        expected = reduce(add, (features.with_actions(actions) for features, actions in pairs))
        self.cross = (self._features @ expected).toarray()
        return changed

    def ahead(self, weights: Matrix) -> Vector:
        self.follow(weights)
        return self.cross @ weights.ravel()
