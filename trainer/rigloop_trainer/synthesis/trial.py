"""Run policies on the same episodes of the fitted plant, and rank them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rigloop_controller.policy import Policy
from rigloop_protocol.common.arrays import Flags, Indices, Matrix
from rigloop_protocol.task.outcome import Ending
from rigloop_trainer.evaluation.episodes import Episodes
from rigloop_trainer.evaluation.evaluation import successes
from rigloop_trainer.identification.equations import MEMBERS
from rigloop_trainer.synthesis.loop import Loop, Tally
from rigloop_trainer.synthesis.rehearsal import Rehearsal

AUDITION = 4 * MEMBERS  # episodes
AS_RELIABLE = 0.025  # One failure in a hundred episodes, or two or three that merely fall short.
HASTE = 0.01  # A policy that barely arrives in rehearsal may not arrive at all.
NO_PARAMETERS = np.empty((1, 0))


class Score(NamedTuple):
    """Higher is better. Succeeding and lasting come first, and only then the return."""

    reliability: float
    value: float
    success_rate: float
    mean_return: float


class Candidate(NamedTuple):
    score: Score
    name: str
    policy: Policy


@dataclass(frozen=True, eq=False)
class Trial:
    """`tallies` has shape (tallies, policies, episodes)."""

    rehearsal: Rehearsal
    steps: int
    members: Indices
    tallies: Matrix

    @property
    def succeeded(self) -> Flags:
        whole = self.tallies[[Tally.STEPS, Tally.ENDING, Tally.LAST_LAPSE]]
        steps, endings, lapses = whole.astype(np.int64)
        each = Episodes(steps, self.tallies[Tally.RETURN], endings, lapses, None)
        return successes(self.rehearsal.task, each)

    @property
    def failed(self) -> Flags:
        failed: Flags = self.tallies[Tally.ENDING] == Ending.FAILED
        return failed

    def scores(self) -> list[Score]:
        returns, steps, strain = self.tallies[[Tally.RETURN, Tally.STEPS, Tally.STRAIN]]
        nearest, unheld = self.tallies[[Tally.NEAREST, Tally.UNHELD]]
        succeeded = self.succeeded
        reliability = succeeded - self.failed * (2 - steps / self.steps)
        shortfall = nearest * self.steps + 3 * unheld / self.steps**2
        if self.rehearsal.task.episode.succeeds_when is not None:
            strain = strain + HASTE * steps
        with np.errstate(over="ignore", invalid="ignore"):
            value = returns / self.rehearsal.reward_spread - strain - ~succeeded * shortfall
            means = np.mean([reliability, value, succeeded, returns], axis=2)
        return [Score(*column) for column in np.nan_to_num(means, nan=-np.inf).T.tolist()]


def try_out(
    rehearsal: Rehearsal,
    loop: Loop,
    parameters: Matrix,
    episodes: int = AUDITION,
    draw: int = 0,
    steps: int | None = None,
    widely: bool = True,
) -> Trial:
    """Run each row of `parameters`. Trials with the same `draw` have the same episodes."""
    random, count = rehearsal.random(0, draw), len(parameters)
    members = (np.arange(episodes) + random.integers(MEMBERS)) % MEMBERS
    registers = loop.registers(
        int(random.integers(2**52)),
        np.tile(np.arange(episodes), count),
        np.tile(rehearsal.starts(episodes, random, widely), count),
        np.tile(members, count),
        np.repeat(parameters.T, episodes, axis=1),
    )
    steps = steps or rehearsal.horizon
    tallies = loop.finish(registers, steps).reshape(len(Tally), count, episodes)
    return Trial(rehearsal, steps, members, tallies)


def loop_for(rehearsal: Rehearsal, policy: Policy, watched: bool = False) -> Loop:
    return Loop(rehearsal, policy.task, lambda state, _: policy.q_function(state), 0, watched)


def audition(rehearsal: Rehearsal, name: str, policy: Policy) -> Candidate:
    (score,) = try_out(rehearsal, loop_for(rehearsal, policy), NO_PARAMETERS).scores()
    return Candidate(score, name, policy)


def best_of(scores: Sequence[Score]) -> int:
    """Return the place of the highest value, among those as reliable as a trial can tell."""
    enough = max(score.reliability for score in scores) - AS_RELIABLE
    return max(range(len(scores)), key=lambda i: (scores[i].reliability >= enough, scores[i].value))


def ranked(candidates: Sequence[Candidate]) -> list[Candidate]:
    """Return the candidates, best first."""
    left = list(candidates)
    return [left.pop(best_of([each.score for each in left])) for _ in candidates]
