"""Repeat a trial over seeds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from rigloop.tasks import load_task
from rigloop_protocol.common.arrays import Matrix
from rigloop_protocol.task.schema import Task
from rigloop_trainer.executor import run_jobs

T = TypeVar("T")
UNSEEN = 2**32  # Added to a training seed, it gives one whose episodes no training has met.

builtin: Callable[[str], Task] = cache(load_task)


@dataclass(frozen=True)
class Sweep:
    """With `quick`, every experiment shrinks to where it shows only that it runs."""

    seeds: int = 100
    first_seed: int = 0
    quick: bool = False
    cluster: str | None = None
    progress: Callable[[int], None] | None = None

    def over_seeds(self, trial: Callable[[int], ArrayLike], share: float = 1.0) -> Matrix:
        """Return a trial's figures for this share of the seeds, with the seed on the first axis."""
        seeds = range(self.first_seed, self.first_seed + max(2, round(share * self.seeds)))
        return np.array(run_jobs(trial, seeds, self.cluster, self.progress), dtype=np.float64)

    def points(self, full: Sequence[T]) -> Sequence[T]:
        """Return the points of a curve: all, or for a quick run only the first two."""
        return full[:2] if self.quick else full
