"""Find the features that can have one weight for all actions.

Over one short tick, a command moves the state only a little. So the actions' Q values differ by
nearly the slope of one value function, and its higher terms are common to them all.
"""

from collections.abc import Sequence

import numpy as np

from rigloop_protocol.common.arrays import Matrix
from rigloop_trainer.lspi.batch.equations import Equations, Summed
from rigloop_trainer.lspi.features import features_of
from rigloop_trainer.lspi.job import Job

PROBES = 16


def product_terms(job: Job) -> list[int]:
    """Return the features that are the product of two others, as x² and x·y are of x and y."""
    if job.basis.sparse:
        return []
    random, states = np.random.default_rng(0), job.data.sample(PROBES).states
    probes = states * random.uniform(0.9, 1.1, states.shape) + random.normal(0, 1e-3, states.shape)
    sizes = np.abs(features_of(job.task, job.basis, probes)[0])
    varying = np.flatnonzero(np.ptp(sizes, axis=0) > 0)
    if not len(varying):
        return []
    # One number for each feature, such that a product's is the sum of its factors'.
    marks = random.uniform(0.5, 1, len(probes)) @ np.log(sizes[:, varying] + 1e-300)
    ordered, products = np.sort(marks), []
    for feature, mark in zip(varying, marks, strict=True):
        wanted = mark - marks
        nearest = ordered[np.searchsorted(ordered, wanted - 1e-11).clip(max=len(marks) - 1)]
        if np.any(np.abs(nearest - wanted) < 1e-11):
            products.append(int(feature))
    return products


def lost_by_sharing(
    job: Job, parts: Sequence[Summed], shared: Sequence[int], weights: Matrix
) -> float:
    """Return the share of the actions' effect on the Bellman targets that sharing cannot fit."""
    separate, tied, no_action = (
        Equations(job, parts, 0.0, features).explained(weights)
        for features in ([], shared, range(weights.shape[1]))
    )
    return (separate - tied) / (separate - no_action) if separate > no_action else 1.0
