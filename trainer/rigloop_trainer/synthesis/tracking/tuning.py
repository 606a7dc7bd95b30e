"""Choose a design's knobs by CMA-ES. Over the standard trials, in the ensemble, it minimises

    mean of log(absolute error + FLOOR) + EFFORT · log(the command's travel) + PENALTY · Σ excess

The mean is over trials, and over their steps, ramps and loads. With logarithms, a tenth off the
error under load is worth as much as a tenth off a step's. Each excess is the share by which a
constraint is broken, so it is 0 for a law that meets them all.
"""

import math
from typing import NamedTuple

import numpy as np

from rigloop_controller.law import Law
from rigloop_protocol.common.arrays import Matrix, Vector
from rigloop_protocol.task.spaces import Box
from rigloop_trainer.evaluation import margins
from rigloop_trainer.evaluation.bench import PHASES, Setup
from rigloop_trainer.evaluation.responses import (
    GAINS,
    HALF_STEPS,
    NOMINAL,
    SLIPPERY,
    STRESSED,
    Figures,
    Trials,
)
from rigloop_trainer.evaluation.trim import Tracked
from rigloop_trainer.synthesis.cma_es import CmaEs
from rigloop_trainer.synthesis.tracking.knobs import Design, Laws

FLOOR = 0.05  # tolerances: an error below this is not worth chasing
EFFORT = 0.03
PENALTY = 3.0
CALM = 0.016  # of the command's range a tick, which leaves room under 2% for the model's error
MODULUS = 0.4  # So the sensitivity peaks at 2.5 or less.
CLEARANCE = 0.1  # of the Nyquist curve from −1, at the gains and delays that it should stand
SETTLED = 0.5  # tolerances
SPARE = 0.9  # of a required time or overshoot
PERSISTENCE = 0.01
SHORTEST, LONGEST = 100, 10_000  # ticks in a phase
WARM_UP, MIN_GENERATIONS, MAX_GENERATIONS = 4, 8, 80


class Course(NamedTuple):
    """What laws are tuned on: trials, the trims at which margins are taken, and a phase's ticks."""

    tracked: Tracked
    trials: Setup
    trims: Setup
    length: int


class Tuned(NamedTuple):
    law: Law
    cost: float
    excess: dict[str, float]
    length: int


class Judged(NamedTuple):
    """One entry for each law. `pace` is the ticks in which it gets over a step and a load."""

    costs: Vector
    excess: dict[str, Vector]
    pace: Vector


class Judge:
    """The objective, for one design.

    Attributes:
        work: instructions run so far: a measure of time that is the same on any machine.
    """

    def __init__(self, course: Course, laws: Laws) -> None:
        self._course, self._laws, self.work = course, laws, 0.0
        self._trials = Trials(course.tracked, laws.traced.control, laws.parameters)
        self._impulses = margins.Impulses(course.tracked, laws.traced, laws.parameters)

    def __call__(self, points: Matrix, length: int) -> Judged:
        course, gains, steps = self._course, self._laws.numbers(points), len(PHASES) * length
        figures = self._trials.figures(course.trials, length, gains)
        responses = self._impulses.responses(course.trims, 1, steps // 2, gains)
        runs = len(course.trials.gain) + responses.shape[1] * (1 + responses.shape[-1])
        self.work += len(points) * runs * steps * len(self._trials.loop.program.code)

        excess = _of_trials(course.tracked, figures) | _of_margins(course.tracked, responses)
        excess = {name: np.nan_to_num(each, nan=10).clip(0, 10) for name, each in excess.items()}
        # What a failed trial never came to is no better than a whole range of error.
        lost = (course.tracked.spans / course.tracked.tolerances).mean()
        errors = np.where(figures.lasted[:, :, None] < 1, lost, figures.errors.clip(max=lost))
        costs = np.log(errors[:, :SLIPPERY] + FLOOR).mean(axis=(1, 2)) / 2
        costs += np.log(errors[:, NOMINAL].mean(axis=(1, 2)) + FLOOR) / 2
        costs += EFFORT * np.log(1 + figures.travel.mean(axis=1)) + PENALTY * sum(excess.values())

        left = np.abs(responses[:, :, ::-1].cumsum(axis=2)).max(axis=(1, 3, 4))
        pace = left.shape[1] - (left > 0.1).argmax(axis=1)
        steps_take = 4 * length * figures.errors[:, HALF_STEPS, :2].mean(axis=(1, 2)) / lost
        return Judged(costs, excess, np.maximum(pace, steps_take))


def tuned(design: Design, course: Course, seed: int, work: float, adapt: bool) -> Tuned:
    """Return the best law found within some work.

    Args:
        adapt: after a warm-up, fit the phases' length to how fast the best law so far is.
    """
    laws, length = Laws(design), course.length
    judge, search = Judge(course, laws), CmaEs(laws.size, np.random.default_rng([seed, 16]))
    best, lowest, excess, pace = search.mean, math.inf, {}, 0.0
    for generation in range(MAX_GENERATIONS):
        if adapt and generation == WARM_UP:
            length, lowest = int(np.clip(3 * pace, SHORTEST, LONGEST)), math.inf
        points = np.vstack([search.ask(), search.mean, best])
        judged = judge(points, length)
        search.tell(np.argsort(judged.costs[:-2]).tolist())
        if judged.costs[place := int(judged.costs.argmin())] < lowest:
            best, lowest, pace = points[place], float(judged.costs[place]), judged.pace[place]
            excess = {
                name: float(each[place]) for name, each in judged.excess.items() if each[place]
            }
        if generation >= MIN_GENERATIONS and judge.work > work:
            break
    return Tuned(laws.at(best), lowest, excess, length)


def _of_trials(tracked: Tracked, figures: Figures) -> dict[str, Vector]:
    task, require = tracked.task, tracked.task.require
    excess = {
        "failures": ((figures.lasted < 1) * (2 - figures.lasted)).mean(axis=1),
        "settling under stress": np.log(figures.remaining[:, STRESSED].max(axis=1) / 3 + 1e-9) / 10,
        "settling": np.log(figures.remaining[:, NOMINAL].mean(axis=1) / SETTLED + 1e-9) / 20,
    }
    if isinstance(task.action.space, Box):
        excess["calm"] = np.log(
            np.delete(figures.unrest, STRESSED, axis=1).max(axis=1) / CALM + 1e-9
        )
    if require.overshoot is not None:
        overshoot = figures.overshoot[:, HALF_STEPS].max(axis=1)
        excess["overshoot"] = 5 * (overshoot - SPARE * require.overshoot)
    if require.settling_time is not None:
        settling = figures.settling[:, HALF_STEPS].max(axis=1) * task.period
        excess["settling_time"] = np.log(settling / (SPARE * require.settling_time) + 1e-9)
    return excess


def _of_margins(tracked: Tracked, responses: Matrix) -> dict[str, Vector]:
    require, (frequencies, curves) = tracked.task.require, margins.loci(responses, 200)

    def short(*cases: tuple[float, float], room: float = CLEARANCE) -> Vector:
        clear = [margins.clearance(frequencies, curves, *case).min(axis=1) for case in cases]
        return np.asarray(2 * (room - np.min(clear, axis=0)))

    excess = {
        "stability": np.log(margins.persistence(responses).max(axis=1) / PERSISTENCE + 1e-9) / 3,
        "sensitivity": np.log(MODULUS / margins.modulus(curves).min(axis=1)),
        "robustness": short(*((gain, delay) for gain in GAINS for delay in (0, 1))),
    }
    if (gain := require.gain_margin) is not None:
        excess["gain_margin"] = short((gain, 0), (1 / gain, 0), room=CLEARANCE / 3) * 3
    if require.delay_margin is not None:
        delays = np.linspace(0.25, 1, 4) * require.delay_margin / tracked.task.period
        excess["delay_margin"] = short(*((1, delay) for delay in delays), room=CLEARANCE / 3) * 3
    return excess
