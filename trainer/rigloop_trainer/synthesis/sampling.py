"""Samples from the model: what each of a few commands does, as the policy would observe it."""

import numpy as np
from msgspec.structs import replace

from rigloop_controller.law import Proposal, Situation, rows_of
from rigloop_protocol.common.arrays import Matrix
from rigloop_protocol.program.graph import Memory, Value, inputs
from rigloop_protocol.program.maths import choose, lookup, minimum, where
from rigloop_protocol.task.consistency import origin_of
from rigloop_protocol.task.observation import state_of
from rigloop_protocol.task.outcome import Ending
from rigloop_trainer.data.transitions import Transitions
from rigloop_trainer.evaluation.closed_loop import Tick
from rigloop_trainer.evaluation.scenarios import EnsembleLoop
from rigloop_trainer.synthesis.problem import Problem


def model_samples(
    problem: Problem, states: Matrix, commands: Matrix, ticks: int = 1, discount: float = 0.0
) -> Transitions:
    """Return what follows when each command is held for some ticks, from near each state.

    Random ones of the commands come first, until every observed signal means what it says. All
    then meet the same noise, so that their differences are sharp. Rewards are the objective's, and
    failing is as bad as the worst reward for ever, at this discount.

    Args:
        states: of the model, one a column.
        commands: shape (actions, parts). The samples' actions are indices into it.
    """
    task, scenarios, random = problem.task, problem.scenarios, problem.scenarios.random(2)
    history = max(origin_of(task, name)[1] for name in task.state)
    count, (actions, parts) = states.shape[1], commands.shape
    taken = np.repeat(np.arange(actions), count)
    warm_up = np.tile(random.integers(actions, size=(count, history)), (actions, 1))
    schedules = commands[np.column_stack([warm_up, taken])].transpose(0, 2, 1)

    schedule = inputs(parts * (history + 1))
    loop = EnsembleLoop(
        scenarios.model,
        replace(task, action=replace(task.action, max_rate=None)),
        lambda now: _open_loop(now, rows_of(schedule, history + 1)),
        schedule,
        lambda tick: _sample(problem, tick, history),
    )
    draw = scenarios.nominal(states, int(random.integers(2**52))).repeated(actions)
    rollouts = loop.run(draw, history + ticks, schedules.reshape(len(taken), -1))

    kept = rollouts.episodes.steps > history
    (rewards,), left, reached = np.split(rollouts.metrics[:, kept], [1, 1 + len(task.observed)])
    endings = rollouts.episodes.endings[kept]
    failed = endings == Ending.FAILED
    rewards += failed * rewards[~failed].min(initial=0) / (1 - discount)
    terminated = endings != Ending.TRUNCATED
    return Transitions(left.T, taken[kept], rewards, np.nan_to_num(reached.T), terminated)


def _open_loop(now: Situation, schedule: list[list[Value]]) -> Proposal:
    """Send each part's row of the schedule in turn, and hold the last."""
    place = Memory()
    place.next = where(now.first, 0, minimum(place + 1, len(schedule[0]) - 1))
    return Proposal([lookup(row, place.next) for row in schedule], [])


def _sample(problem: Problem, tick: Tick, history: int) -> list[Value]:
    """Return the reward since tick `history`, the state then, and the state now."""
    begun, objective = tick.clock.tick > history, problem.objective
    reward = tick.outcome.reward * (1 / objective.reward_spread) - objective.penalty(tick)
    state = state_of(problem.task, tick.signals)
    left = [Memory() for _ in state]
    for memory, value in zip(left, choose(begun, left, state), strict=True):
        memory.next = value
    return [tick.accumulated(where(begun, reward, 0), Value.__add__), *left, *state]
