"""From a task with references and its model to a tuned law, and the best PID beside it."""

import math
from typing import NamedTuple

import numpy as np

from rigloop_trainer.evaluation.bench import Setup, at_rest
from rigloop_trainer.evaluation.margins import Complex
from rigloop_trainer.evaluation.responses import LOAD, NOMINAL, standard_setup
from rigloop_trainer.evaluation.trim import Tracked, Trims
from rigloop_trainer.synthesis.tracking.coarse import coarsened
from rigloop_trainer.synthesis.tracking.knobs import Laws
from rigloop_trainer.synthesis.tracking.lqg import Local, Lqg
from rigloop_trainer.synthesis.tracking.pid import Pids
from rigloop_trainer.synthesis.tracking.plant import LocalPlant, local_plant
from rigloop_trainer.synthesis.tracking.tuning import (
    LONGEST,
    SHORTEST,
    Course,
    Tuned,
    retried,
    tuned,
)

LQG_WORK, PID_WORK = 1.3e10, 3e9  # instructions: about 2.2 s, and 0.6 s
SHORT_DELAY = 25  # ticks
VARIES = 0.3  # of the plant's answer, across a range: more than this is scheduled
PUSH = 0.1  # of a signal's spread in the log: the most that a push moves its trim


class Designs(NamedTuple):
    lqg: Tuned
    pid: Tuned


def can_track(tracked: Tracked) -> bool:
    """Return whether the command moves each tracked signal, and can hold it in its range."""
    if not (len(tracked.spans) and tracked.middle.reachable[0]):
        return False
    answer = tracked.outputs @ _middle(tracked).response(np.array([0.1]))[0]
    swings = np.abs(answer) @ tracked.widths
    return bool((swings > np.spacing(tracked.spans)).all())  # less is lost in rounding


def designed(tracked: Tracked, seed: int) -> Designs:
    """Return the best law of each kind. A long dead time is tuned for at a longer period."""
    rates = any(tracked.task.state[name].rate_of for name in tracked.task.tracked.values())
    stride = 1 if rates else max(1, _middle(tracked).delay // SHORT_DELAY)
    rough = _middle(coarsened(tracked, stride) if stride > 1 else tracked)
    laws, course = _posed(rough, rough.bandwidth)
    states = len(rough.undelayed[0])
    lqg = tuned(laws, course._replace(stride=stride), seed, LQG_WORK, adapt=True, states=states)
    course = course._replace(stride=stride, length=lqg.length)
    pairings = [Pids(rough, rough.bandwidth, slowly) for slowly in (False, True)]
    distinct = {each.pairing[1].tobytes(): each for each in pairings}.values()
    pids = {
        p: tuned(Laws(p), course, seed, PID_WORK / len(distinct), adapt=False) for p in distinct
    }
    paired, pid = min(pids.items(), key=lambda each: each[1].cost)
    if stride == 1:
        return Designs(lqg, pid)
    fine, bandwidth = _middle(tracked), rough.bandwidth / stride
    laws, course = _posed(fine, bandwidth)
    course, pid_laws = (
        course._replace(length=lqg.length * stride),
        Laws(Pids(fine, bandwidth, paired.at_rest)),
    )
    return Designs(retried(laws, course, lqg), retried(pid_laws, course, pid))


def _middle(tracked: Tracked) -> LocalPlant:
    return local_plant(tracked, tracked.middle.states[0], tracked.middle.commands[0])


def _posed(middle: LocalPlant, bandwidth: float) -> tuple[Laws, Course]:
    tracked, (design, trims) = middle.tracked, _scheduled(middle, bandwidth)
    trials = _with_pushes(middle, standard_setup(tracked))
    length = np.clip(6 * (math.pi / bandwidth + middle.delay), 2 * SHORTEST, LONGEST)
    course = Course(tracked, trials, at_rest(tracked.model, trims, [1, 0, 2]), int(length))
    return Laws(design), course


def _scheduled(middle: LocalPlant, bandwidth: float) -> tuple[Lqg, Trims]:
    """Return a schedule along the reference that changes the plant most, if any does much."""
    tracked = middle.tracked
    frequencies = bandwidth * np.array([0.5, 1, 2])

    def answer(plant: LocalPlant) -> Complex:
        return tracked.outputs @ plant.response(frequencies) * tracked.widths

    usual, options = answer(middle), []
    # A chain of integrators, as from thrust to position, needs a reference's higher derivatives.
    slow, _, fast = np.linalg.norm(usual, axis=-1)
    order = int(np.clip(round(np.log2(slow / fast).max() / 2) - 1, 1, 3))
    for place, name in enumerate(tracked.task.tracked.values()):
        shares = np.repeat(tracked.middle.shares, 3, axis=0)
        shares[::2, place] = 0.05, 0.95
        trims = tracked.within_reach(shares)
        low, high = (local_plant(tracked, trims.states[i], trims.commands[i]) for i in (0, 2))
        gaps = [answer(low) - usual, answer(high) - usual, answer(high) - answer(low)]
        change = (np.linalg.norm(gaps, axis=-1) / np.linalg.norm(usual, axis=-1)).max()
        knots = tracked.references(trims.shares)[:, place]
        designs = [Local(plant, bandwidth, order) for plant in (low, middle, high)]
        alike = all(each.knobs() == designs[0].knobs() for each in designs)
        rising = np.unique(knots, return_index=True)[1]
        schedule = Lqg([designs[i] for i in rising], name, knots[rising].tolist())
        options.append((change * alike, place, schedule, trims))
    change, _, schedule, trims = max(options)
    if change > VARIES:
        return schedule, trims
    return Lqg([Local(middle, bandwidth, order)]), trims


def _with_pushes(plant: LocalPlant, trials: Setup) -> Setup:
    """With several signals, loads differ in kind: so push on each in turn, in some trials."""
    tracked, pushes = plant.tracked, plant.pushes[:, : len(plant.variances)]
    states, commands = plant.cancelling(pushes)
    moved = np.abs(states[: len(plant.steered)]) / tracked.spread[plant.steered, None] / PUSH
    sizes = np.vstack([moved, np.abs(commands) / tracked.widths[:, None] / LOAD]).max(axis=0)
    usable = np.flatnonzero((sizes > 0) & (len(sizes) > 1))
    for trial, place in zip(range(2, NOMINAL.stop), np.tile(usable, NOMINAL.stop), strict=False):
        trials.push[trial, tracked.places], trials.load[trial] = pushes[:, place] / sizes[place], 0
    return trials
