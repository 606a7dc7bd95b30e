"""The compiled part of learning on line: one tick's update, and many ticks of a model."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rigloop_protocol.arrays import Indices, Matrix, Vector
from rigloop_protocol.kernels import kernel
from rigloop_protocol.program.machine import execute
from rigloop_protocol.task.outcome import Ending
from rigloop_trainer.rollouts.kernel import ENDING, EPISODE, RECORDED, REWARD, TICK

USABLE, ACTION, EARNED, TERMINAL, NEXT_ACTION, ALLOWED = range(6)  # outputs of the listener
SAMPLES, AVERAGE_REWARD, EMPHASIS = range(3)  # places in the tally
STEPS, TOTAL, ENDED_BY = range(3)  # columns of the episodes' summary


class Machine(NamedTuple):
    """A program with one lane of registers."""

    code: NDArray[np.uint32]
    numbers: Vector
    registers: Matrix
    input_count: int


class Mind(NamedTuple):
    """All that a learner knows.

    Attributes:
        places, values: φ(s) in row 0 and φ(s′) in row 1, as in `Features`.
        matrix, vector, squares: LSTDQ's A and b, and Σ φ². They are empty for SARSA.
    """

    weights: Matrix
    places: Indices
    values: Matrix
    tally: Vector
    matrix: Matrix
    vector: Vector
    squares: Vector
    sparse: bool
    discount: float
    step_size: float
    average_step: float
    forgetting: float


@kernel(forceinline=True)
def hear(listener: Machine, mind: Mind) -> None:
    """Run the listener on the inputs in its registers, and learn from the sample that it gives."""
    weights, places, values, tally, matrix, vector, squares = mind[:7]
    heard, first, (actions, size) = listener.registers, listener.input_count, weights.shape
    execute(listener.code, listener.numbers, heard, 1)
    active = places.shape[1]
    for i in range(active):
        places[0, i], values[0, i] = places[1, i], values[1, i]
        feature = heard[first + ALLOWED + actions + i, 0]
        if mind.sparse:
            places[1, i] = int(feature) if 0 <= feature < size else 0
        else:
            values[1, i] = feature
    if not heard[first + USABLE, 0]:
        return
    tally[SAMPLES] += 1
    action, reward = int(heard[first + ACTION, 0]), heard[first + EARNED, 0]
    next_action = int(heard[first + NEXT_ACTION, 0])
    discount = 0.0 if heard[first + TERMINAL, 0] else mind.discount

    if not len(vector):  # SARSA
        error, square = reward - tally[AVERAGE_REWARD], 0.0
        for i in range(active):
            error += discount * weights[next_action, places[1, i]] * values[1, i]
            error -= weights[action, places[0, i]] * values[0, i]
            square += values[0, i] ** 2
        tally[AVERAGE_REWARD] += mind.average_step * error
        change = mind.step_size * error / square if square else 0.0
        for i in range(active):
            weights[action, places[0, i]] += change * values[0, i]
        return

    best = -np.inf  # LSPI evaluates the greedy policy, whatever was tried.
    for candidate in range(actions):
        value = 0.0
        for i in range(active):
            value += weights[candidate, places[1, i]] * values[1, i]
        if heard[first + ALLOWED + candidate, 0] and value > best:
            best, next_action = value, candidate
    # Each sample counting for more than the last is the same as all the others fading.
    tally[EMPHASIS] /= mind.forgetting
    for i in range(active):
        row, feature = action * size + places[0, i], tally[EMPHASIS] * values[0, i]
        vector[row] += feature * reward
        squares[row] += feature * values[0, i]
        for j in range(active):
            matrix[row, action * size + places[0, j]] += feature * values[0, j]
            matrix[row, next_action * size + places[1, j]] -= feature * discount * values[1, j]


@kernel()
def practise(
    loop: Machine,
    listener: Machine,
    mind: Mind,
    summary: Matrix,
    parts: int,
    max_steps: int,
    samples: float,
) -> None:
    """Run a closed loop until `summary` has no more episodes, or the tally reaches `samples`.

    All its state is in the registers, so a later call carries on. A call makes a bounded number
    of ticks, so that Ctrl-C is heard.
    """
    now, told = loop.registers, listener.registers
    recorded = listener.input_count - 2 - parts  # the row and the command
    for _ in range(100_000):
        episode, tick = int(now[EPISODE, 0]), int(now[TICK, 0])
        if episode >= len(summary) or mind.tally[SAMPLES] >= samples:
            return
        execute(loop.code, loop.numbers, now, 1)
        told[0, 0], told[1, 0] = tick, tick == 0
        for part in range(parts):
            told[2 + part, 0] = told[2 + recorded + part, 0]
        for column in range(recorded):
            told[2 + parts + column, 0] = now[RECORDED + column, 0]
        hear(listener, mind)
        summary[episode, STEPS] = tick
        summary[episode, TOTAL] += now[REWARD, 0]
        now[TICK, 0] = tick + 1
        if now[ENDING, 0] or tick >= max_steps:
            summary[episode, ENDED_BY] = now[ENDING, 0] or Ending.TRUNCATED.value
            now[EPISODE, 0], now[TICK, 0] = episode + 1, 0
