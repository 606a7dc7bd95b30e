"""What a round's log says of its policy, and which policy the plant has shown to be best."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median_low
from typing import NamedTuple

import numpy as np

from rigloop_controller.sparing import crossed, nearness
from rigloop_protocol.common.arrays import Vector
from rigloop_protocol.common.errors import InputError
from rigloop_protocol.log.reader import Log
from rigloop_protocol.program.compiler import compile_program
from rigloop_protocol.program.graph import inputs
from rigloop_protocol.program.runner import Runner
from rigloop_protocol.task.observation import LiveHistory, observe
from rigloop_protocol.task.outcome import Ending, judge_live
from rigloop_protocol.task.references import references_in_si
from rigloop_protocol.task.schema import Task
from rigloop_trainer.evaluation.assessment import READY
from rigloop_trainer.evaluation.rollouts import Episodes
from rigloop_trainer.tuning.journal import Round

NOTICEABLE = 0.01  # of a return
LOWER = 0.25  # of the spread between episodes. A forecast of a few dozen is no more exact.


class Episode(NamedTuple):
    """`earned[t]` is the return up to tick t."""

    earned: Vector
    succeeded: bool
    failed: bool


@dataclass(frozen=True, eq=False)
class Record:
    """Every judged episode of one controller. `first` is the round in which it was first run."""

    first: Round
    episodes: Sequence[Episode]
    steps: int
    dithered: bool = False

    @property
    def is_ready(self) -> bool:
        """Whether it succeeds often enough, just as it would be run."""
        return self.success_rate >= READY and not self.dithered

    @property
    def success_rate(self) -> float:
        return float(np.mean([each.succeeded for each in self.episodes]))

    @property
    def reliability(self) -> float:
        return self.success_rate - float(np.mean([each.failed for each in self.episodes]))

    @property
    def mean_reward(self) -> float:
        """The mean over all ticks."""
        ticks = sum(len(each.earned) - 1 for each in self.episodes)
        return sum(float(each.earned[-1]) for each in self.episodes) / max(1, ticks)

    @property
    def usual_reward(self) -> float:
        """The mean over the ticks of the median episode, which a lucky start does not raise."""
        return median_low(float(e.earned[-1]) / max(1, len(e.earned) - 1) for e in self.episodes)

    def mean_return(self, steps: int) -> float:
        """Return the mean over the first `steps` ticks of each episode."""
        return float(np.mean([each.earned[: steps + 1][-1] for each in self.episodes]))


def reward_spread(records: Iterable[Record]) -> float:
    """Return the standard deviation over all of their ticks."""
    return float(np.concatenate([np.diff(e.earned) for r in records for e in r.episodes]).std())


def read_round(round_: Round, path: Path, hardware: bool) -> tuple[int, list[Episode]]:
    """Return how many ticks a round drove, and those of its episodes that were not cut short.

    If the logger was killed, its last ticks are unknown, so the whole quota is taken as spent.
    """
    try:
        log = Log(path)
        columns = log.columns()
    except InputError:  # There is no log, or not a tick in it.
        return 0, []
    task, starts = log.task, np.flatnonzero(np.diff(columns["episode"], prepend=-1))
    ticks = len(columns["tick"]) - len(starts)
    if log.summary is None:
        ticks = max(ticks, int(round_.quota.most))
    holding, rescued = _judged(task, columns, round_.guard)
    episodes, finished = [], ticks < round_.quota.most and (log.summary or {}).get("complete", True)
    for rows in np.split(np.arange(len(holding)), starts[1:]) if len(starts) else []:
        tick, ending = columns["tick"][rows], columns["ending"][rows[-1]]
        # A simulated plant may end an episode itself. On a rig, a stop or a lost sensor did.
        by_itself = not hardware and (finished or rows[-1] < len(holding) - 1)
        if rescued[rows[-1]]:
            rows, ending = rows[: rescued[rows].argmax() + 1], Ending.FAILED
        if ending in (Ending.FAILED, Ending.SUCCEEDED) or tick[-1] >= round_.steps or by_itself:
            lapse = tick[: len(rows)][holding[rows] == 0].max()
            ended = Episodes.from_summary(np.array([[0, tick[-1], ending, lapse]]))
            earned = np.nancumsum(columns["reward"][rows])
            episodes.append(Episode(earned, bool(ended.succeeded(task)[0]), bool(ended.failed[0])))
    return ticks + log.lost_ticks, episodes


def _judged(task: Task, columns: dict[str, Vector], guard: float | None) -> tuple[Vector, Vector]:
    """Return for each row whether the task was held, and whether the guard had been crossed."""
    sizes = (1, len(task.action.names), len(task.measured), len(task.reference))
    (first,), command, row, reference = map(inputs, sizes)
    signals = observe(task, LiveHistory(task, first, row, command))
    signals |= references_in_si(task, reference)
    rescued = crossed(first, nearness(task, first, signals), guard or math.inf)
    outputs = [judge_live(task, first, command, signals).holding, rescued]
    judge = Runner(compile_program([first, *command, *row, *reference], outputs))
    starts = np.diff(columns["episode"], prepend=-1) != 0
    sent = zip(task.action.names, task.action.safe_command, strict=True)
    given = [
        starts,
        *(np.where(starts, safe, np.roll(columns[f"command.{name}"], 1)) for name, safe in sent),
        *(columns[f"reading.{name}"] for name in task.measured),
        *(columns[f"reference.{name}"] for name in task.reference),
    ]
    holding, crossings = np.reshape([judge(*tick) for tick in np.transpose(given)], (-1, 2)).T
    return holding, crossings


class Standing(NamedTuple):
    """The `best` policy so far, and how many have been tried since one last improved on it."""

    best: Record
    stale: int


def standing_of(records: Iterable[Record]) -> Standing | None:
    """Return how the policies stand, given in the order in which they were trained.

    A later policy has learned from more, so it takes the place of the best unless it is less
    reliable, or earns less: by a standard error if its forecast was lower too, and else by two.
    Picking the highest of a few noisy returns would often pick the luckiest start.
    """
    standing = None
    for new in records:
        if standing is None or new.reliability > standing.best.reliability:
            standing = Standing(new, 0)
            continue
        best, stale = standing
        steps = min(new.steps, best.steps)
        ours, theirs = new.mean_return(steps), best.mean_return(steps)
        spread = steps * min(new.first.spread, best.first.spread)
        error = spread * math.sqrt(1 / len(new.episodes) + 1 / len(best.episodes))
        if steps * (best.first.expected - new.first.expected) <= LOWER * spread:
            error = max(2 * error, NOTICEABLE * abs(theirs))
        if new.reliability < best.reliability or ours < theirs - error:
            standing = Standing(best, stale + 1)
        else:
            standing = Standing(new, 0 if ours > theirs + NOTICEABLE * abs(theirs) else stale + 1)
    return standing
