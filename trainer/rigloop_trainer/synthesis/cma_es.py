"""Direct policy search by CMA-ES (Hansen 2016).

It needs only a ranking, so it works on the task itself: its failures, its noise, its few commands,
and every member of the ensemble.
"""

import math

import numpy as np

from rigloop_protocol.common.arrays import Matrix, Vector
from rigloop_trainer.evaluation.objective import Score, best_of
from rigloop_trainer.synthesis import settings
from rigloop_trainer.synthesis.problem import Family


def search(
    family: Family, start: Vector, steps: Vector, draw: int, rival: Score | None = None
) -> tuple[Score, Vector]:
    """Return the best parameters found, with their score.

    Args:
        steps: how far to look at first, in each parameter.
        rival: give up once the pace of the last two laps would not reach this score.
    """
    strategy, best = CmaEs(len(start), family.problem.scenarios.random(5, draw)), start
    records, laps = family.scores(start[None]), settings.MAX_GENERATIONS // settings.LAP
    for lap in range(laps):
        for generation in range(lap * settings.LAP, (lap + 1) * settings.LAP):
            tried = start + steps * strategy.ask()
            scores = family.scores(tried, settings.SEARCH_EPISODES, 1000 * draw + generation)
            strategy.tell(sorted(range(len(scores)), key=scores.__getitem__, reverse=True))
        parents = [score.value for score in sorted(scores)[len(scores) // 2 :]]
        mean = start + steps * strategy.mean
        pair = [records[-1], *family.scores(mean[None])]
        records.append(pair[best_of(pair)])
        best = (best, mean)[best_of(pair)]
        pace = (records[-1].value - records[-3].value) / 2 if lap else math.inf
        beaten = rival and records[-1].value + pace * (laps - 1 - lap) < rival.value
        settled = max(parents) - min(parents) < settings.NEGLIGIBLE
        if beaten or settled or family.work > settings.SEARCH_WORK:
            break
    return records[-1], best


class CmaEs:
    """A normal distribution that learns its mean, covariance and step size from rankings."""

    def __init__(self, size: int, random: np.random.Generator) -> None:
        self._random = random
        self.mean, self._sigma = np.zeros(size), 1.0
        self._covariance, self._paths = np.eye(size), np.zeros((2, size))
        weights = np.log(settings.POPULATION / 2 + 0.5) - np.log(
            np.arange(settings.POPULATION // 2) + 1
        )
        self._weights = weights / weights.sum()

    def ask(self) -> Matrix:
        """Return a generation, one a row."""
        values, axes = np.linalg.eigh(self._covariance)
        self._draws = self._random.standard_normal((settings.POPULATION, len(self.mean)))
        self._moves = self._draws @ (axes * np.sqrt(values.clip(1e-20)) @ axes.T)
        generation: Matrix = self.mean + self._sigma * self._moves
        return generation

    def tell(self, best_first: list[int]) -> None:
        n, weights = len(self.mean), self._weights
        mu_eff, parents = 1 / (weights @ weights), best_first[: len(weights)]
        moves = self._moves[parents]
        self.mean = self.mean + self._sigma * weights @ moves

        rates = np.array(
            [[(mu_eff + 2) / (n + mu_eff + 5)], [(4 + mu_eff / n) / (n + 4 + 2 * mu_eff / n)]]
        )
        steps = np.array([weights @ self._draws[parents], weights @ moves])
        self._paths = (1 - rates) * self._paths + np.sqrt(rates * (2 - rates) * mu_eff) * steps
        rank_one = 2 / ((n + 1.3) ** 2 + mu_eff)
        rank_mu = min(1 - rank_one, 2 * (mu_eff - 2 + 1 / mu_eff) / ((n + 2) ** 2 + mu_eff))
        self._covariance *= 1 - rank_one - rank_mu
        self._covariance += rank_one * np.outer(self._paths[1], self._paths[1])
        self._covariance += rank_mu * (moves.T * weights) @ moves
        length = np.linalg.norm(self._paths[0]) / (n**0.5 * (1 - 1 / (4 * n)))
        self._sigma *= float(np.exp(min(1.0, rates[0, 0] / (1 + rates[0, 0]) * (length - 1))))
