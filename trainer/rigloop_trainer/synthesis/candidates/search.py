"""Improve a feedback's gains by trying them, with CMA-ES (Hansen 2016).

It needs only a ranking, so it works on the task itself: its failures, its noise, its few commands,
and every member of the ensemble.
"""

import numpy as np

from rigloop_protocol.common.arrays import Matrix, Vector
from rigloop_trainer.synthesis.candidates.feedback import Feedback
from rigloop_trainer.synthesis.trial import Score, best_of, try_out

POPULATION, EPISODES = 24, 12
MIN_GENERATIONS, MAX_GENERATIONS = 8, 80
KEPT = 6  # means along the way, of which the best is returned


def search(
    feedback: Feedback, start: Vector, steps: Vector, work: float, draw: int
) -> tuple[Score, Vector]:
    """Return the best gains found, with their score.

    Args:
        steps: how far to look at first, in each gain.
        work: how many of the loop's instructions to spend.
    """
    rehearsal, loop = feedback.rehearsal, feedback.loop
    strategy, means = Strategy(len(start), rehearsal.random(5, draw)), [start]
    stop = loop.work + work
    while len(means) <= MIN_GENERATIONS or (loop.work < stop and len(means) <= MAX_GENERATIONS):
        tried = start + steps * strategy.ask()
        scores = try_out(rehearsal, loop, tried, EPISODES, 1000 * draw + len(means)).scores()
        strategy.tell(sorted(range(POPULATION), key=scores.__getitem__, reverse=True))
        means.append(start + steps * strategy.mean)
    kept = np.array([start, *means[:: -max(1, len(means) // (2 * KEPT))][:KEPT]])
    scores = try_out(rehearsal, loop, kept).scores()
    return scores[best_of(scores)], kept[best_of(scores)]


class Strategy:
    """A normal distribution that learns its mean, its shape and its size from rankings."""

    def __init__(self, size: int, random: np.random.Generator) -> None:
        self._random = random
        self.mean, self._sigma = np.zeros(size), 1.0
        self._shape, self._paths = np.eye(size), np.zeros((2, size))
        weights = np.log(POPULATION / 2 + 0.5) - np.log(np.arange(POPULATION // 2) + 1)
        self._weights = weights / weights.sum()

    def ask(self) -> Matrix:
        """Return a generation, one a row."""
        values, axes = np.linalg.eigh(self._shape)
        self._draws = self._random.standard_normal((POPULATION, len(self.mean)))
        self._moves = self._draws @ (axes * np.sqrt(values.clip(1e-20)) @ axes.T)
        generation: Matrix = self.mean + self._sigma * self._moves
        return generation

    def tell(self, best_first: list[int]) -> None:
        n, weights = len(self.mean), self._weights
        mass, parents = 1 / (weights @ weights), best_first[: len(weights)]
        moves = self._moves[parents]
        self.mean = self.mean + self._sigma * weights @ moves

        rates = np.array([[(mass + 2) / (n + mass + 5)], [(4 + mass / n) / (n + 4 + 2 * mass / n)]])
        steps = np.array([weights @ self._draws[parents], weights @ moves])
        self._paths = (1 - rates) * self._paths + np.sqrt(rates * (2 - rates) * mass) * steps
        rank_one = 2 / ((n + 1.3) ** 2 + mass)
        rank_many = min(1 - rank_one, 2 * (mass - 2 + 1 / mass) / ((n + 2) ** 2 + mass))
        self._shape *= 1 - rank_one - rank_many
        self._shape += rank_one * np.outer(self._paths[1], self._paths[1])
        self._shape += rank_many * (moves.T * weights) @ moves
        length = np.linalg.norm(self._paths[0]) / (n**0.5 * (1 - 1 / (4 * n)))
        self._sigma *= float(np.exp(min(1.0, rates[0, 0] / (1 + rates[0, 0]) * (length - 1))))
