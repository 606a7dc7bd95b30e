"""Samples from the fitted plant: the states that a policy visits, and what each action does."""

import numpy as np

from rigloop_controller.policy import Policy
from rigloop_protocol.common.arrays import Matrix
from rigloop_protocol.program.graph import FALSE
from rigloop_protocol.task.outcome import Ending
from rigloop_trainer.data.transitions import Transitions
from rigloop_trainer.synthesis.loop import FORCED, Loop, Tally
from rigloop_trainer.synthesis.rehearsal import Rehearsal
from rigloop_trainer.synthesis.trial import loop_for

EPISODES, LOOKS = 64, 100


def visited(rehearsal: Rehearsal, policy: Policy, widely: bool) -> Matrix:
    """Return hidden states that a policy passes through, one a column."""
    loop, random = loop_for(rehearsal, policy, watched=True), rehearsal.random(1)
    registers, seen = _lanes(loop, rehearsal.starts(EPISODES, random, widely), random), []
    for _ in range(min(LOOKS, rehearsal.horizon)):
        seen.append(loop.hidden(registers)[:, loop.tallies(registers)[Tally.ENDING] == 0])
        loop.run(registers, max(1, rehearsal.horizon // LOOKS))
    return np.hstack(seen)


def every_action(
    rehearsal: Rehearsal, states: Matrix, ticks: int = 1, discount: float = 0.0
) -> Transitions:
    """Return what follows when each action is held for some ticks, from near each hidden state.

    All actions meet the same disturbances, so that their differences are sharp. Rewards are less
    the strain, and failing is as bad as the worst reward for ever, at this discount.
    """
    task, random = rehearsal.task, rehearsal.random(2)
    actions = len(task.action.commands)
    loop = Loop(rehearsal, task, lambda *_: [FALSE] * actions, watched=True)
    registers = _lanes(loop, states, random)
    for _ in range(rehearsal.history):
        registers[FORCED] = random.integers(actions, size=registers.shape[1])
        loop.run(registers, 1)
    registers = np.tile(registers[:, loop.tallies(registers)[Tally.ENDING] == 0], actions).copy()
    registers[FORCED] = taken = np.repeat(np.arange(actions), registers.shape[1] // actions)

    left, before = loop.observed(registers).T.copy(), loop.tallies(registers).copy()
    loop.run(registers, ticks)
    gained = loop.tallies(registers) - before
    rewards = gained[Tally.RETURN] / rehearsal.reward_spread - gained[Tally.STRAIN]
    failed = gained[Tally.ENDING] == Ending.FAILED
    rewards += failed * rewards[~failed].min(initial=0) / (1 - discount)
    reached = np.nan_to_num(loop.observed(registers).T)
    return Transitions(left, taken, rewards, reached, gained[Tally.ENDING] != 0)


def _lanes(loop: Loop, states: Matrix, random: np.random.Generator) -> Matrix:
    """Return a lane of the best-fitting member for each state, after its first reading."""
    episodes = np.arange(states.shape[1])
    nothing = np.empty((0, len(episodes)))
    registers = loop.registers(int(random.integers(2**52)), episodes, states, 0 * episodes, nothing)
    loop.run(registers, 1)
    return registers
