"""The standard trials of a tracking law, and the figures that come of them."""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from rigloop_controller.law import Control
from rigloop_protocol.common.arrays import Matrix
from rigloop_protocol.program.graph import FALSE, Value
from rigloop_protocol.program.maths import dot, equal, floor, maximum, sign, where
from rigloop_protocol.task.conditions import slacks
from rigloop_protocol.task.references import signal_of
from rigloop_trainer.evaluation.bench import PHASES, Bench, Setup, at_rest, runs_of
from rigloop_trainer.evaluation.trim import Tracked

GAINS = (0.7, 1.4)  # that every law should stand, with one more tick of delay
LOAD = 0.1  # of the command's range
TAIL = 0.75  # of a phase: from here on, the loop is taken to be at rest

# Where the references go from the middle of their ranges: two steps, and a ramp.
MOVES = np.array(
    [
        [1.0, 0.5, 0.1],
        [0.0, 0.5, 0.9],
        [0.6, 0.45, 0.7],
        [0.05, 0.95, 0.6],
        [0.75, 0.25, 0.0],
        [0.3, 0.35, 0.2],
        [0.8, 0.2, 0.5],
        [0.05, 0.95, 0.5],
        [0.6, 0.4, 0.5],
    ]
)
HALF_STEPS, NOMINAL, STRESSED, SLIPPERY = slice(2), slice(6), slice(6, 8), 8


class Figures(NamedTuple):
    """Each has shape (laws, trials), but `errors` has the phases as a third axis.

    Attributes:
        errors: mean absolute errors, in tolerances.
        remaining: that of the worst reference and phase, once at rest.
        overshoot: the most by which a step is passed, as a share of it or of a fifth of the range.
        settling: the most ticks that a step takes to stay within the tolerance.
        activity: the root mean square change of the command in a tick at rest, over its range.
        upset, recovery: the load's peak error in tolerances, and its ticks to come within one.
        travel: the sum of all its changes, over its range.
        peak: its largest departure from the trim, over its range.
        danger: the share that it takes of the room between rest and `fails_when`.
        lasted: the share of the trial before any failure.
    """

    errors: Matrix
    remaining: Matrix
    activity: Matrix
    lasted: Matrix
    overshoot: Matrix
    settling: Matrix
    upset: Matrix
    recovery: Matrix
    travel: Matrix
    peak: Matrix
    danger: Matrix


def standard_setup(tracked: Tracked) -> Setup:
    """Return a trial for each of `MOVES`, most in a member of its own.

    Two are stressed. The last cannot stick or rest on one count, which would hide the noise.
    """
    count, references = len(MOVES), len(tracked.spans)
    moves = np.repeat(MOVES[:, :, None], references, axis=2)
    for trial, place in np.ndindex(count, references):  # Several references part ways, by turns.
        if place and (trial + place // 2) % 2:
            moves[trial, :, place] = 0.5 + (0.5 - moves[trial, :, place]) / 2
    # A step of half a turn or more would go the other way round.
    turns = [signal_of(tracked.task, name).wrap for name in tracked.task.tracked]
    moves = 0.5 + (moves - 0.5) * np.where(turns, np.minimum(1, 3 / tracked.spans), 1)
    trims = tracked.within_reach(moves.reshape(3 * count, references))
    start = tracked.trims(np.repeat(tracked.middle.shares, count, axis=0))
    setup = at_rest(tracked.model, start, [0, 0, 1, 2, 3, 4, 0, 0, 0])
    setup.gain[STRESSED, 0], setup.late[STRESSED] = GAINS, 1
    # Compensation for friction grows with the gain too, which no linear margin shows.
    setup.gain[STRESSED.stop - 1] = max(GAINS[1], tracked.task.require.gain_margin or 1)
    setup.late[STRESSED.stop - 1] = tracked.task.require.gain_margin is None
    setup.weights[SLIPPERY] *= [term.effect != "friction" for term in tracked.model.terms]
    setup.dither[SLIPPERY] = 1
    # Each load is one that the command has room to hold, on each part by turns.
    side = np.where(trims.commands[2::3] > tracked.bounds.mean(axis=0), 1, -1)
    turn = np.arange(count)[:, None] % len(tracked.widths) == np.arange(len(tracked.widths))
    first, second, third = (trims.shares[phase::3] for phase in range(3))
    load = LOAD * tracked.widths * side * turn
    load[STRESSED] /= 2
    return setup._replace(first=first, second=second, third=third, load=load)


class Trials:
    """Trials of laws that differ only in their `gains`, compiled once."""

    def __init__(self, tracked: Tracked, control: Control, gains: Sequence[Value] = ()) -> None:
        bench = Bench(tracked, control, gains)
        self.loop = bench.compiled(metrics=_metrics(tracked, bench))

    def figures(self, setup: Setup, length: int, gains: Matrix) -> Figures:
        steps = len(PHASES) * length - 1
        episodes, parameters = runs_of(setup, length, gains)
        rollouts = self.loop.run(0, episodes, steps, parameters)
        metrics = np.nan_to_num(rollouts.metrics, nan=1e30).reshape(-1, len(gains), len(setup.gain))
        errors, tails, plain, activities = np.split(metrics, np.cumsum([len(PHASES)] * 2 + [7]))
        rest = (1 - TAIL) * length
        return Figures(
            np.moveaxis(errors, 0, -1) / length,
            tails.max(axis=0) / rest,
            np.sqrt(activities.max(axis=0) / (len(PHASES) * rest)),
            rollouts.episodes.steps.reshape(len(gains), -1) / steps,
            *plain,
        )


def _metrics(tracked: Tracked, bench: Bench) -> list[Value]:
    tick, setup = bench.tick, bench.setup
    phase = floor((tick.clock.tick + 0.5) / bench.length)
    since = tick.clock.tick - phase * bench.length
    during, resting = [equal(phase, k) for k in range(len(PHASES))], since >= TAIL * bench.length
    sizes = [abs(e) * (1 / t) for e, t in zip(bench.errors, tracked.tolerances, strict=True)]
    mean, worst = dot([1 / len(sizes)] * len(sizes), sizes), reduce(maximum, sizes)

    overshoot, spans = FALSE, tracked.ends[1] - tracked.ends[0]
    each = zip(
        bench.errors, tracked.middle.shares[0], setup.first, setup.second, spans, strict=True
    )
    for error, start, first, second, span in each:
        step = where(during[0], first - start, second - first) * span
        overshoot = maximum(overshoot, error * sign(step) / maximum(abs(step), abs(span) / 5))
    commands = list(
        zip(tick.command, tick.accepted, setup.command, 1 / tracked.widths, strict=True)
    )
    changes = [(now - last) * scale for now, last, _, scale in commands]
    departure = reduce(maximum, [abs(now - trim) * scale for now, _, trim, scale in commands])

    limits = zip(slacks(tracked.task, "fails_when", tick.signals), tracked.room, strict=True)
    danger = reduce(maximum, [slack * (1 / room) + 1 for slack, room in limits if room > 0], FALSE)

    def total(value: Value) -> Value:
        return tick.accumulated(value, Value.__add__)

    return [
        *(total(mean * on) for on in during),
        *(total(worst * (on * resting)) for on in during),
        tick.accumulated(overshoot * (phase < 2), maximum),
        tick.accumulated((since + 1) * (worst > 1) * (phase < 2), maximum),
        tick.accumulated(worst * during[3], maximum),
        tick.accumulated((since + 1) * (worst > 1) * during[3], maximum),
        total(dot([1 / len(changes)] * len(changes), map(abs, changes))),
        tick.accumulated(departure, maximum),
        tick.accumulated(danger, maximum),
        *(total(change * change * resting) for change in changes),
    ]
