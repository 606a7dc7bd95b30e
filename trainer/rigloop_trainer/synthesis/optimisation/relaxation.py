"""The task, made smooth: what a tick is worth, and the chance that the episode outlives it."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from rigloop_protocol.common.arrays import Matrix, Vector
from rigloop_protocol.program.compiler import compile_program, needed_by, rewritten
from rigloop_protocol.program.graph import FALSE, Op, Operand, Value, inputs
from rigloop_protocol.program.maths import all_finite, exp, maximum, minimum, sqrt, where
from rigloop_protocol.program.runner import run_on_columns
from rigloop_protocol.task.expressions import Scope, condition
from rigloop_protocol.task.outcome import fails, judge
from rigloop_trainer.evaluation.objective import DANGER, Objective
from rigloop_trainer.synthesis.optimisation import settings
from rigloop_trainer.synthesis.optimisation.unrolling import substituted


class Samples(NamedTuple):
    """Transitions, one a column: from the rollouts' starts, driven hard, and at the equilibrium."""

    usual: Matrix
    driven: Matrix
    resting: Matrix


class Stage(NamedTuple):
    """One transition's `value`, in spreads of the reward, and its chance of `survival`."""

    value: Value
    survival: Value


def relaxed(
    objective: Objective,
    names: Sequence[str],
    transition: Sequence[Value],
    samples: Samples,
    width: Value,
    discount: float,
) -> Stage:
    """Return a transition's worth, with each comparison softened.

    A tick is worth its reward above the lowest sampled, so that surviving pays. Failing costs a
    spread for ever, and succeeding earns for ever a spread more than the best sampled.

    Args:
        transition: the signals `names` as they were left, the same as reached, and the command.
        samples: of that, which give each comparison and the reward their scales.
        width: of the reward's comparisons, as a share of the usual distance between their sides.
    """
    task, given, every = objective.task, inputs(len(transition)), np.hstack(samples[:2])
    left, reached = (dict(zip(names, given[n:], strict=False)) for n in (0, len(names)))
    going = replace(task, episode=replace(task.episode, fails_when=None, succeeds_when=None))
    reward = judge(going, left, given[2 * len(names) :], reached).reward

    def sampled(values: Sequence[Value], at_width: float = 0.0, at: Matrix = every) -> Matrix:
        columns = [*at, np.full(at.shape[1], at_width)]
        found = run_on_columns(compile_program([*given, width], values), columns)
        return np.nan_to_num(found, posinf=0, neginf=0)

    def arriving(x: Value, margins: Vector) -> Value:
        return _abrupt(x / (size_of(margins) * sqrt(width)))

    def failing(x: Value, margins: Vector) -> Value:
        """It stays wide, to leave room for the model's errors, but clear of every goal."""
        aims = {reached[r.tracks]: reached[n] for n, r in task.reference.items() if r.tracks}
        room = 0.0
        if len(aims) == len(task.reference):  # Or else a goal may lie anywhere.
            usual = np.median(np.abs(margins[: samples.usual.shape[1]]))
            room = np.abs(sampled(substituted([x], aims), at=samples.resting)).min(initial=usual)
        return _abrupt(x / maximum(size_of(margins) * sqrt(width), float(room)))

    reward, last_width = softened(reward, sampled, partial(gradual, width)), settings.WIDTHS[1]
    (rewards,) = sampled([reward], last_width)
    spread = float(rewards[: samples.usual.shape[1]].std())
    value = reward * (1 / spread) if spread > 1e-9 * np.abs(rewards).max() else FALSE
    value -= _shortfall(objective, reached)
    (values,) = sampled([value], last_width)
    low, high = np.quantile(values, [0.01, 1]).tolist()
    failed = softened(fails(task, reached), sampled, failing)
    arrived = softened(condition(task.episode.succeeds_when or "0", reached), sampled, arriving)
    arrived *= 1 - failed
    value += (arrived * (high - low + 1) - failed) * (1 / (1 - discount)) - low
    known = dict(zip(given, transition, strict=True))
    return Stage(*substituted([value, 1 - failed - arrived], known))


def softened(
    result: Value,
    sampled: Callable[[Sequence[Value]], Matrix],
    step: Callable[[Value, Vector], Value],
) -> Value:
    """Return a value in which each a < b is step(b − a, samples of b − a), and logic is fuzzy."""
    compared = [each for each in needed_by([result]) if each.op in (Op.LESS, Op.LESS_EQUAL)]
    gaps = sampled([each.arguments[1] - each.arguments[0] for each in compared])
    margins = dict(zip(compared, gaps, strict=True))
    chances: set[Value] = set()

    def change(value: Value, copy: Value) -> Value:
        parts = copy.arguments
        if value in margins:
            if parts[0].is_constant(0) and parts[1].op is Op.ABS:  # "is not 0", from `condition`
                return truth if (truth := parts[1].arguments[0]) in chances else copy
            copy = step(parts[1] - parts[0], margins[value])
        elif copy.op is Op.EQUAL and parts[0] in chances and parts[1].is_constant(0):
            copy = 1 - parts[0]
        elif copy.op is Op.WHERE and parts[0] in chances:
            blend = parts[2] + parts[0] * (parts[1] - parts[2])
            # A branch may mean nothing where it is not taken.
            return where(all_finite([blend]), blend, where(parts[0] > 0.5, *parts[1:]))
        elif copy.op not in (Op.MULTIPLY, Op.MAXIMUM) or not chances.issuperset(parts):
            return copy
        chances.add(copy)
        return copy

    return rewritten([result], change)[result]


def size_of(samples: Vector) -> float:
    """Return the root mean square, or 1 in place of 0."""
    return float(np.sqrt(np.mean(samples**2))) or 1.0


def gradual(width: Operand, margin: Value, margins: Vector) -> Value:
    """Return a step from 0 to 1, over `width` times the usual size of the margin."""
    x = margin * (1 / size_of(margins))
    narrow, wide = (x / sqrt(each * each + x * x) for each in (width, settings.WIDTHS[0]))
    return 0.5 + 0.5 * (narrow + settings.WIDE_SHARE * (wide - narrow))


def _abrupt(x: Value) -> Value:
    """A hazard must vanish, for it is met on every tick."""
    return 1 / (1 + exp(minimum(x * (-1 / settings.ENDING_WIDTH), 50)))


def _shortfall(objective: Objective, signals: Scope) -> Value:
    short = (objective.distance(key, signals) for key in ("succeeds_when", "holds_when"))
    return sum(short, objective.danger(signals) * DANGER)
