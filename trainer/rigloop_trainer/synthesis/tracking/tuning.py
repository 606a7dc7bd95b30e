"""Choose a design's knobs by CMA-ES. Over the standard trials, in the ensemble, it minimises

    ½ log(mean e) + ½ mean log(e) + EFFORT · log(the command's travel) + PENALTY · Σ excess

Each e is the mean absolute error of one step, ramp or load. The first term is what a user measures,
and the second keeps the large errors of long steps from hiding those under a load. Each excess is
the share by which a constraint is broken, so it is 0 for a law that meets them all.
"""

from typing import NamedTuple

import numpy as np

from rigloop_controller.law import Law
from rigloop_protocol.common.arrays import Matrix, Vector
from rigloop_trainer.evaluation import margins
from rigloop_trainer.evaluation.bench import PHASES, Setup
from rigloop_trainer.evaluation.responses import (
    HALF_STEPS,
    NOMINAL,
    SLIPPERY,
    Trials,
)
from rigloop_trainer.evaluation.trim import Tracked
from rigloop_trainer.synthesis.cma_es import CmaEs
from rigloop_trainer.synthesis.settings import POPULATION
from rigloop_trainer.synthesis.tracking.constraints import of_margins, of_trials
from rigloop_trainer.synthesis.tracking.knobs import Laws

FLOOR = 0.05  # tolerances: an error below this is not worth chasing
EFFORT = 0.03
PENALTY = 3.0
SPARED = 0.6  # of the moves' cost, in the feedback's search, since it does have some part in them
LEADERS = 4
MANY_STATES = 15
RESTART = 60  # generations
SHORTEST, LONGEST = 100, 10_000  # ticks in a phase
OVERRUN = 2  # times the work allowed, which the fewest generations may take
WARM_UPS, MIN_GENERATIONS, MAX_GENERATIONS = (2, 5), 10, 120


class Course(NamedTuple):
    """What laws are tuned on: trials, the trims at which margins are taken, and a phase's ticks."""

    tracked: Tracked
    trials: Setup
    trims: Setup
    length: int
    stride: int = 1
    """How many of the law's own ticks each of these stands for."""


class Tuned(NamedTuple):
    law: Law
    cost: float
    excess: dict[str, float]
    length: int
    leaders: Matrix
    """The last few points of the search that were the best so far."""


class Judged(NamedTuple):
    """One entry for each law.

    Attributes:
        moving, holding: the parts of the cost from steps and ramps, and from the feedback alone.
        pace: the ticks in which it gets over a step and a load.
    """

    costs: Vector
    moving: Vector
    holding: Vector
    excess: dict[str, Vector]
    pace: Vector


class Judge:
    """The objective, for one design.

    Attributes:
        work: instructions run so far: a measure of time that is the same on any machine.
        work_per_tick: what one law takes, for each tick of a phase.
    """

    def __init__(self, course: Course, laws: Laws) -> None:
        self._course, self._laws, self.work = course, laws, 0.0
        self._trials = Trials(course.tracked, laws.traced.control, laws.parameters)
        self._impulses = margins.Impulses(course.tracked, laws.traced, laws.parameters)
        impulses = len(course.trims.gain) * (1 + len(course.tracked.widths))
        runs = len(course.trials.gain) + impulses
        self.work_per_tick = runs * len(PHASES) * len(self._trials.loop.program.code)

    def __call__(self, points: Matrix, length: int) -> Judged:
        course, gains, steps = self._course, self._laws.numbers(points), len(PHASES) * length
        figures = self._trials.figures(course.trials, length, gains)
        figures = figures._replace(activity=figures.activity / course.stride**0.5)
        responses = self._impulses.responses(course.trims, 1, steps // 2, gains)
        self.work += len(points) * length * self.work_per_tick

        of_feedback = of_margins(course.tracked, responses)
        excess = of_trials(course.tracked, figures) | of_feedback
        excess = {name: np.nan_to_num(each, nan=10).clip(0, 10) for name, each in excess.items()}
        # What a failed trial never came to is no better than a whole range of error.
        lost = (course.tracked.spans / course.tracked.tolerances).mean()
        errors = np.where(figures.lasted[:, :, None] < 1, lost, figures.errors.clip(max=lost))
        *moves, load = np.log(errors[:, :SLIPPERY] + FLOOR).mean(axis=1).T / (2 * len(PHASES))
        moving = np.log(errors[:, NOMINAL].mean(axis=(1, 2)) + FLOOR) / 2 + sum(moves)
        costs = moving + load + PENALTY * sum(excess.values())
        costs += EFFORT * np.log(1 + figures.travel.mean(axis=1))
        holding = load + PENALTY * sum(excess.get(name, 0) for name in (*of_feedback, "calm"))

        left = np.abs(responses[:, :, ::-1].cumsum(axis=2)).max(axis=(1, 3, 4))
        pace = left.shape[1] - (left > 0.1).argmax(axis=1)
        steps_take = 4 * length * figures.errors[:, HALF_STEPS, :2].mean(axis=(1, 2)) / lost
        return Judged(costs, moving, holding, excess, np.maximum(pace, steps_take))


def tuned(
    laws: Laws, course: Course, seed: int, work: float, adapt: bool, states: int = 1
) -> Tuned:
    """Return the best law found within some work.

    The knobs of the reference model and of the feedback hardly interact. So each set has a search
    of its own, on the same samples, which is spared most of the noise that the other one makes.

    Args:
        adapt: after a warm-up, fit the phases' length to how fast the best law so far is.
        states: of its Riccati equations, whose cost grows as their cube.
    """
    judge, length, random = Judge(course, laws), course.length, np.random.default_rng([seed, 16])
    sets = [own for own in (~laws.plans, laws.plans) if own.any()]
    points = np.zeros((POPULATION + 2, laws.size))  # A generation, its mean, and the best so far.
    leaders: list[Vector] = []
    # In a poor model nothing settles, and phases would grow without end.
    affordable = OVERRUN * work / (MIN_GENERATIONS * len(points) * judge.work_per_tick)
    longest = np.clip(affordable, 2 * SHORTEST, LONGEST) if adapt else length
    length = int(min(length, longest))
    most = round(MAX_GENERATIONS * min(1, (MANY_STATES / states) ** 3))
    for generation in range(max(most, MIN_GENERATIONS)):
        if generation % RESTART == 0:  # Friction makes the cost rugged.
            searches, origin = [CmaEs(int(own.sum()), random) for own in sets], points[-1].copy()
        for own, search in zip(sets, searches, strict=True):
            points[:-1, own] = origin[own] + np.vstack([search.ask(), search.mean])
        judged = judge(points, length)
        spared = (SPARED * judged.moving * laws.plans.any(), judged.holding)
        for search, part in zip(searches, spared, strict=False):
            search.tell(np.argsort((judged.costs - part)[:POPULATION]).tolist())
        if (best := int(judged.costs.argmin())) < len(points) - 1:
            points[-1] = points[best]
            leaders.append(points[-1].copy())
        if adapt and generation in WARM_UPS:
            length = int(np.clip(3 * judged.pace[best], SHORTEST, longest))
        if generation >= MIN_GENERATIONS and judge.work > work:
            break
    return _best(judge, laws, np.array([*leaders[-LEADERS:], points[-1]]), length)


def retried(laws: Laws, course: Course, earlier: Tuned) -> Tuned:
    """Return the best of an earlier search's leaders, on another course."""
    leaders = earlier.leaders if earlier.leaders.shape[1] == laws.size else np.zeros((1, laws.size))
    return _best(Judge(course, laws), laws, leaders, course.length)


def _best(judge: Judge, laws: Laws, points: Matrix, length: int) -> Tuned:
    judged = judge(points, length)
    best = int(judged.costs.argmin())
    excess = {name: float(each[best]) for name, each in judged.excess.items() if each[best]}
    return Tuned(laws.at(points[best]), float(judged.costs[best]), excess, length, points)
