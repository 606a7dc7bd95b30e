"""The best state in which the fitted plant can rest, and what straying from it costs."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rigloop_protocol.common.arrays import Matrix, Vector
from rigloop_protocol.program.compiler import Program, compile_program
from rigloop_protocol.program.graph import FALSE, Value, as_value, inputs
from rigloop_protocol.program.maths import wrap
from rigloop_protocol.program.runner import run_on_columns
from rigloop_protocol.task.expressions import Scope
from rigloop_protocol.task.observation import state_of
from rigloop_protocol.task.outcome import fails, judge
from rigloop_trainer.synthesis.loop import DANGER
from rigloop_trainer.synthesis.rehearsal import Rehearsal, at_rest

GUESSES, ROUNDS, NEWTON_STEPS = 120, 7, 3
NUDGE = 1e-4
PLAUSIBLE = 2000


class SetPoint(NamedTuple):
    """`signals` are all the task's, the observed state first."""

    hidden: Vector
    signals: Vector
    command: Vector


def set_point_of(rehearsal: Rehearsal) -> SetPoint:
    """Move guesses to rest by Newton's method, then guess again around the best."""
    task, random, size = rehearsal.task, rehearsal.random(3), rehearsal.task.reading_size
    program, (low, high) = _resting(rehearsal), np.transpose(task.action.ranges)
    scale = np.append(rehearsal.spread[:size], np.maximum((high - low) / 2, 1e-300))[:, None]
    logged = rehearsal.logged[:size, random.integers(rehearsal.logged.shape[1], size=GUESSES)]
    guesses = np.vstack([logged, random.uniform(low, high, (GUESSES, len(low))).T])
    usual = np.sqrt(np.mean(run_on_columns(program, guesses)[1 : 1 + size] ** 2, axis=1)) + 1e-300
    # The best state need not be near any that was logged.
    guesses[:size, ::2] += 3 * scale[:size] * random.standard_normal((size, GUESSES // 2))
    angles = rehearsal.hidden_angles[rehearsal.hidden_angles < size]
    guesses[angles, ::2] = random.uniform(-np.pi, np.pi, (len(angles), GUESSES // 2))

    def drift(points: Matrix) -> Matrix:
        drifts: Matrix = run_on_columns(program, points)[1 : 1 + size] / usual[:, None]
        return np.nan_to_num(drifts)

    for round_ in range(ROUNDS):
        for _ in range(NEWTON_STEPS):
            here = drift(guesses)
            nudged = [drift(guesses + NUDGE * scale * unit[:, None]) for unit in np.eye(len(scale))]
            slopes = np.transpose((np.array(nudged) - here) / NUDGE)
            normal = slopes @ slopes.swapaxes(1, 2) + 1e-5 * np.eye(size)
            step = slopes.swapaxes(1, 2) @ np.linalg.solve(normal, here.T[:, :, None])
            guesses -= scale * np.clip(step[:, :, 0].T, -2, 2)
            guesses[size:] = np.clip(guesses[size:], low[:, None], high[:, None])
        results = run_on_columns(program, guesses)
        unrest = np.maximum(np.linalg.norm(drift(guesses), axis=0) - 0.003, 0)
        # Among equals, prefer a state that is like the log's.
        strangeness = np.abs((guesses[:size].T - logged.mean(axis=1)).T / scale[:size]).sum(axis=0)
        merit = results[0] - 100 * unrest - 1e-5 * strangeness
        order = np.argsort(-np.nan_to_num(merit, nan=-np.inf))
        best, found = guesses[:, order[0]], results[1 + size :, order[0]]
        guesses = guesses[:, np.resize(order[:4], GUESSES)]
        guesses[:, 4:] += 2 * 0.4**round_ * scale * random.standard_normal(guesses[:, 4:].shape)
    return SetPoint(found[: len(rehearsal.logged)], found[len(rehearsal.logged) :], best[size:])


def plausible_states(rehearsal: Rehearsal, point: SetPoint) -> Matrix:
    """Return states with each signal from a tick of its own.

    A short log may spin one way only. So a signal that rests at zero takes either sign, and an
    angle that went far takes any value.
    """
    random, logged = rehearsal.random(8), rehearsal.logged
    ticks = random.integers(logged.shape[1], size=(len(logged), PLAUSIBLE))
    states = np.take_along_axis(logged, ticks, axis=1)
    about_zero = np.abs(point.hidden) < 0.05 * rehearsal.spread
    about_zero[len(logged) - rehearsal.plant.memory * rehearsal.plant.parts :] = False
    states[about_zero] *= random.choice([-1, 1], states[about_zero].shape)
    for index in rehearsal.hidden_angles:
        if rehearsal.spread[index] > 0.7:
            states[index] = random.uniform(-np.pi, np.pi, PLAUSIBLE)
    return states


def costs_around(rehearsal: Rehearsal, point: SetPoint, steps: Vector) -> Vector:
    """Return the merit lost by a step of this size, either way, in each observed signal."""
    task, state = rehearsal.task, inputs(len(steps))
    centre = dict(zip(task.signals, map(as_value, point.signals), strict=True))
    moved = centre | dict(zip(task.state, state, strict=True))
    merit = _merit(rehearsal, centre, list(map(as_value, point.command)), moved)
    offsets = np.hstack([np.diag(steps), -np.diag(steps), 0 * steps[:, None]])
    states = point.signals[: len(steps), None] + offsets
    *around, middle = run_on_columns(compile_program(state, [merit]), states)[0]
    costs: Vector = np.nan_to_num(middle - np.reshape(around, (2, -1)).mean(axis=0)).clip(0)
    return costs


def _resting(rehearsal: Rehearsal) -> Program:
    """Return the program from a reading and a command to merit, drift, hidden state and signals."""
    task, plant = rehearsal.task, rehearsal.plant
    reading, command = inputs(task.reading_size), inputs(plant.parts)
    extras = np.median(rehearsal.logged[len(reading) : len(task.measured)], axis=1)
    changes = [FALSE] * sum(plant.second_order)
    hidden = [*reading, *map(as_value, extras), *changes, *command * plant.memory]
    possible = plant.possible(hidden)
    after = plant.advance(possible, command, [row[0] for row in plant.weights], None)
    drifts = [
        wrap(moved - value) if equation.wraps else moved - value
        for value, moved, equation in zip(reading, after, plant.equations.values(), strict=False)
    ]
    left = at_rest(task, possible, command)
    reached = at_rest(task, [*possible[: len(reading)], *after[len(reading) :]], command)
    merit = _merit(rehearsal, left, command, reached) - 1000 * fails(task, reached)
    signals = [*state_of(task, left), *(left[name] for name in task.extra)]
    return compile_program([*reading, *command], [merit, *drifts, *possible, *signals])


def _merit(rehearsal: Rehearsal, left: Scope, command: Sequence[Value], reached: Scope) -> Value:
    reward = judge(rehearsal.task, left, command, reached).reward * (1 / rehearsal.reward_spread)
    short = (rehearsal.shortfall(key, reached) for key in ("succeeds_when", "holds_when"))
    return reward - sum(short, rehearsal.danger(reached) * DANGER)
