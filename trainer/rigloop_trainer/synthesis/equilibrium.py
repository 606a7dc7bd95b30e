"""The equilibrium: the best state in which the model can rest, and the cost of straying from it."""

from functools import partial
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from rigloop_protocol.common.arrays import Matrix, Vector
from rigloop_protocol.program.compiler import Program, compile_program
from rigloop_protocol.program.graph import Value, as_value, inputs
from rigloop_protocol.program.maths import wrap
from rigloop_protocol.program.runner import run_on_columns
from rigloop_protocol.task.expressions import Scope
from rigloop_protocol.task.outcome import fails, judge
from rigloop_protocol.task.schema import Task
from rigloop_trainer.evaluation.objective import Objective
from rigloop_trainer.evaluation.scenarios import Scenarios, steady_signals
from rigloop_trainer.synthesis import settings
from rigloop_trainer.synthesis.differences import quadratic_model
from rigloop_trainer.synthesis.optimisation.relaxation import gradual, softened

_DIFFERENCE = 1e-4  # of a spread, for the Jacobian
_TIE_BREAK = 0.01
_AT_REST = 0.003  # of the usual residual


class Equilibrium(NamedTuple):
    """x₀ = f(x₀, u₀). `signals` are all the task's there, the observed state first."""

    state: Vector
    signals: Vector
    command: Vector


def equilibrium_of(scenarios: Scenarios, objective: Objective) -> Equilibrium:
    """Bring guesses to rest by the Gauss-Newton method, then guess again around the best.

    One new guess is a step of sequential quadratic programming, which finds a smooth peak exactly.
    """
    task, random, size = scenarios.task, scenarios.random(3), scenarios.task.reading_size
    program, count = _residual_program(scenarios, objective), settings.GUESSES
    low, high = np.transpose(task.action.space.bounds)
    scale = np.append(scenarios.spread[:size], np.maximum((high - low) / 2, 1e-300))[:, None]
    logged = scenarios.logged[:size, random.integers(scenarios.logged.shape[1], size=count)]
    guesses = np.vstack([logged, random.uniform(low, high, (count, len(low))).T])
    usual = np.sqrt(np.mean(run_on_columns(program, guesses)[1 : 1 + size] ** 2, axis=1)) + 1e-300
    # The best state need not be near any that was logged.
    guesses[:size, ::2] += 3 * scale[:size] * random.standard_normal((size, count // 2))
    angles = scenarios.angles[scenarios.angles < size]
    guesses[angles, ::2] = random.uniform(-np.pi, np.pi, (len(angles), count // 2))

    def residuals(points: Matrix) -> Matrix:
        scaled: Matrix = run_on_columns(program, points)[1 : 1 + size] / usual[:, None]
        return np.clip(np.nan_to_num(scaled), -1e50, 1e50)

    def cost(points: Matrix) -> Vector:
        costs: Vector = -run_on_columns(program, points)[0]
        return costs

    for round_ in range(settings.GUESSING_ROUNDS):
        for _ in range(settings.NEWTON_STEPS):
            here, moves = residuals(guesses), _DIFFERENCE * scale.T * np.eye(len(scale))
            moved = np.array([residuals(guesses + move[:, None]) for move in moves])
            jacobians = np.transpose((moved - here) / _DIFFERENCE)
            normal = jacobians @ jacobians.swapaxes(1, 2)
            normal += (1e-5 + 1e-12 * normal.max(axis=(1, 2), keepdims=True)) * np.eye(size)
            step = jacobians.swapaxes(1, 2) @ np.linalg.solve(normal, here.T[:, :, None])
            guesses -= scale * np.clip(step[:, :, 0].T, -2, 2)
            guesses[size:] = np.clip(guesses[size:], low[:, None], high[:, None])
        results = run_on_columns(program, guesses)
        residual = np.maximum(np.linalg.norm(residuals(guesses), axis=0) - _AT_REST, 0)
        # Among equals, prefer a state that is like the log's.
        distance = np.abs((guesses[:size].T - logged.mean(axis=1)).T / scale[:size]).sum(axis=0)
        merit = results[0] - 100 * residual - 1e-5 * distance
        order = np.argsort(-np.nan_to_num(merit, nan=-np.inf))
        best, found = guesses[:, order[0]], np.nan_to_num(results[1 + size :, order[0]])
        guesses = guesses[:, np.resize(order[:4], count)]
        reach = 2 * 0.4**round_ * scale
        guesses[:, 5:] += reach * random.standard_normal(guesses[:, 5:].shape)
        slopes = quadratic_model(cost, best, reach[:, 0] / 10)
        guesses[:, 4] += reach[:, 0] / 10 * _sqp_step(*slopes, jacobians[order[0]])
    state, signals = np.split(found, [len(scenarios.logged)])
    return Equilibrium(state, signals, best[size:])


def _sqp_step(gradient: Vector, hessian: Matrix, jacobian: Matrix) -> Vector:
    """Return the z that minimises gᵀz + ½ zᵀHz while Jz = 0."""
    _, sizes, axes = np.linalg.svd(jacobian)
    free = axes[np.count_nonzero(sizes > 1e-2 * sizes[0]) :].T
    step: Vector = -free @ np.linalg.pinv(free.T @ hessian @ free, 1e-6) @ free.T @ gradient
    return step


def plausible_states(scenarios: Scenarios, point: Equilibrium) -> Matrix:
    """Return states with each variable from a tick of its own.

    A short log may spin one way only. So a variable that rests at zero takes either sign, and an
    angle that went far takes any value.
    """
    random, logged, count = scenarios.random(8), scenarios.logged, settings.PLAUSIBLE_STATES
    ticks = random.integers(logged.shape[1], size=(len(logged), count))
    states = np.take_along_axis(logged, ticks, axis=1)
    about_zero = np.abs(point.state) < 0.05 * scenarios.spread
    about_zero &= [variable.role != "command" for variable in scenarios.model.variables]
    states[about_zero] *= random.choice([-1, 1], states[about_zero].shape)
    for place in scenarios.angles:
        if scenarios.spread[place] > 0.7:
            states[place] = random.uniform(-np.pi, np.pi, count)
    return states


def quadratic_cost(objective: Objective, point: Equilibrium, steps: Vector) -> Matrix:
    """Return H, for which a tick at z steps from the equilibrium costs about zᵀHz.

    Args:
        steps: of each observed signal, and then each part of the command.
    """
    task, size = objective.task, len(steps)
    given = inputs(size)
    centre = dict(zip(_names(task), map(as_value, point.signals), strict=True))
    moved = centre | dict(zip(task.observed, given, strict=False))
    # A reward may be written of the state left or of the one reached. A potential cancels.
    value = objective.stage_value(moved, given[len(task.observed) :], moved)
    program = compile_program(given, [value])
    origin = np.append(point.signals[: len(task.observed)], point.command)
    return quadratic_model(lambda points: -run_on_columns(program, points)[0], origin, steps)[1] / 2


def _names(task: Task) -> list[str]:
    return [*task.observed, *task.extra]


def _depth(objective: Objective, signals: Scope, command: list[Value]) -> Value:
    """Return a tie-break for the middle of a region of equal reward. No law can hold its edge."""
    task = objective.task
    going = replace(task, episode=replace(task.episode, fails_when=None, succeeds_when=None))
    reward = judge(going, signals, command, signals).reward
    soft = softened(reward, lambda margins: np.ones((len(margins), 1)), partial(gradual, 1.0))
    return (soft - reward) * (_TIE_BREAK / objective.reward_spread)


def _residual_program(scenarios: Scenarios, objective: Objective) -> Program:
    """Return the program from a reading and a command to value, f(x, u) − x, x and the signals."""
    task, model = scenarios.task, scenarios.model.smooth()
    reading, command = inputs(task.reading_size), inputs(len(task.action.names))
    extras = np.median(scenarios.logged[len(reading) : len(task.measured)], axis=1)
    state = model.project(model.at_rest([*reading, *extras], command))
    after = model.advance(state, command, model.weights(), None)
    residuals = [
        wrap(moved - value) if variable.wraps else moved - value
        for value, moved, variable in zip(reading, after, model.variables, strict=False)
    ]
    left = steady_signals(task, state, command)
    reached = steady_signals(task, [*state[: len(reading)], *after[len(reading) :]], command)
    value = objective.stage_value(left, command, reached) - 1000 * fails(task, reached)
    value += _depth(objective, left, command)
    signals = [left[name] for name in _names(task)]
    return compile_program([*reading, *command], [value, *residuals, *state, *signals])
