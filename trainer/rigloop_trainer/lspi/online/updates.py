"""The compiled part of learning on line: one tick's update, and many ticks of a model."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rigloop_protocol.common.arrays import Matrix, Vector
from rigloop_protocol.program.kernels import kernel
from rigloop_protocol.program.machine import execute
from rigloop_protocol.task.outcome import Ending
from rigloop_trainer.evaluation.kernel import ENDING, RECORDED, REWARD, TICK

# The columns of a remembered tick: the listener's outputs, which end in a flag for each action and
# then the features. COUNTS is 0 unless the tick ends a sample; LSPI puts the sample's weight there.
COUNTS, ACTION, EARNED, TERMINAL, NEXT_ACTION, ALLOWED = range(6)
NEWEST, SAMPLES, AVERAGE_REWARD, EMPHASIS = range(4)  # places in the tally
TICKS_PER_CALL = 100_000  # Between calls, Ctrl-C is heard.

# Counting references to arrays, which none of these makes, would take most of a tick's time.
_kernel = kernel(_nrt=False)
_inlined = kernel(_nrt=False, forceinline=True)


class Machine(NamedTuple):
    """A program with one lane of registers."""

    code: NDArray[np.uint32]
    numbers: Vector
    registers: Matrix
    input_count: int


class Mind(NamedTuple):
    """All that a learner knows.

    Attributes:
        ticks: the latest ticks, one a row, in a ring.
        matrix, vector, squares: what is new in LSTDQ's A, its b, and Σ φ². SARSA's are empty.
        active: the number of features in a tick; if `sparse`, they are indices.
    """

    weights: Matrix
    ticks: Matrix
    tally: Vector
    matrix: Matrix
    vector: Vector
    squares: Vector
    active: int
    sparse: bool
    discount: float
    step_size: float
    average_step: float
    forgetting: float


@_inlined
def _feature(mind: Mind, row: int, index: int) -> tuple[int, float]:
    """Return the place in the basis, and the value, of one of a remembered tick's features."""
    entry = mind.ticks[row, ALLOWED + len(mind.weights) + index]
    return (int(entry), 1.0) if mind.sparse else (index, entry)


@_inlined
def _value(mind: Mind, row: int, action: int) -> float:
    total = 0.0
    for index in range(mind.active):
        place, feature = _feature(mind, row, index)
        total += mind.weights[action, place] * feature
    return total


@_inlined
def _sarsa(mind: Mind, row: int) -> None:
    """δ = r − R̄ + γ Q(s′, a′) − Q(s, a), then w ← w + α δ φ / ‖φ‖² and R̄ ← R̄ + β δ."""
    ticks, action = mind.ticks, int(mind.ticks[row, ACTION])
    error = ticks[row, EARNED] - mind.tally[AVERAGE_REWARD] - _value(mind, row - 1, action)
    if not ticks[row, TERMINAL]:
        error += mind.discount * _value(mind, row, int(ticks[row, NEXT_ACTION]))
    mind.tally[AVERAGE_REWARD] += mind.average_step * error
    square = 1e-300
    for index in range(mind.active):
        square += _feature(mind, row - 1, index)[1] ** 2
    for index in range(mind.active):
        place, feature = _feature(mind, row - 1, index)
        mind.weights[action, place] += mind.step_size * error * feature / square


@_kernel
def _add_product(mind: Mind, row: int, other_row: int, other_action: int, factor: float) -> None:
    """Add to A a multiple of φ(s, a) φ(other)ᵀ, for the sample that ends at `row`."""
    size = mind.weights.shape[1]
    first = int(mind.ticks[row, ACTION]) * size
    for i in range(mind.active):
        place, feature = _feature(mind, row - 1, i)
        for j in range(mind.active):
            other_place, other = _feature(mind, other_row, j)
            mind.matrix[first + place, other_action * size + other_place] += (
                factor * feature * other
            )


@_kernel
def _add_sample(mind: Mind, row: int) -> None:
    # Each sample counting for more than the last is the same as all the others fading.
    mind.tally[EMPHASIS] /= mind.forgetting
    ticks, action, emphasis = mind.ticks, int(mind.ticks[row, ACTION]), mind.tally[EMPHASIS]
    ticks[row, COUNTS] = emphasis
    for index in range(mind.active):
        place, feature = _feature(mind, row - 1, index)
        place += action * mind.weights.shape[1]
        mind.vector[place] += emphasis * feature * ticks[row, EARNED]
        mind.squares[place] += emphasis * feature**2
    _add_product(mind, row, row - 1, action, emphasis)
    if not ticks[row, TERMINAL]:
        _add_product(mind, row, row, int(ticks[row, NEXT_ACTION]), -mind.discount * emphasis)


@_kernel
def follow_greedy(mind: Mind) -> None:
    """Make the next action of each remembered sample the greedy one, in A too."""
    ticks = mind.ticks
    for age in range(len(ticks) - 1):  # The oldest tick has lost the one before it.
        row = (int(mind.tally[NEWEST]) - age) % len(ticks)
        if not ticks[row, COUNTS] or ticks[row, TERMINAL]:
            continue
        best, greedy = -np.inf, 0
        for action in range(len(mind.weights)):
            value = _value(mind, row, action)
            if ticks[row, ALLOWED + action] and value > best:
                best, greedy = value, action
        if greedy != ticks[row, NEXT_ACTION]:
            factor = mind.discount * ticks[row, COUNTS]
            _add_product(mind, row, row, int(ticks[row, NEXT_ACTION]), factor)
            _add_product(mind, row, row, greedy, -factor)
            ticks[row, NEXT_ACTION] = greedy


@_inlined
def hear(listener: Machine, mind: Mind) -> None:
    """Run the listener on the inputs in its registers, and learn from the sample that it gives."""
    execute(listener.code, listener.numbers, listener.registers, 1)
    row = int(mind.tally[NEWEST]) + 1
    row = 0 if row == len(mind.ticks) else row
    mind.tally[NEWEST] = row
    for column in range(mind.ticks.shape[1]):
        mind.ticks[row, column] = listener.registers[listener.input_count + column, 0]
    if mind.ticks[row, COUNTS]:
        mind.tally[SAMPLES] += 1
        if len(mind.vector):
            _add_sample(mind, row)
        else:
            _sarsa(mind, row)


@_kernel
def practise(
    loop: Machine, listener: Machine, mind: Mind, parts: int, max_steps: int, samples: float
) -> tuple[int, float]:
    """Run a closed loop until its episode ends, or the tally reaches `samples`.

    All its state is in the registers, so a later call carries on.

    Returns:
        The `Ending`, if the episode has one, and the reward earned in this call.
    """
    now, told, earned = loop.registers, listener.registers, 0.0
    recorded = listener.input_count - 2 - parts  # the row and the command
    for _ in range(TICKS_PER_CALL):
        execute(loop.code, loop.numbers, now, 1)
        tick = now[TICK, 0]
        told[0, 0], told[1, 0] = tick, tick == 0
        for part in range(parts):
            told[2 + part, 0] = told[2 + recorded + part, 0]
        for column in range(recorded):
            told[2 + parts + column, 0] = now[RECORDED + column, 0]
        hear(listener, mind)
        earned += now[REWARD, 0]
        if now[ENDING, 0] or tick >= max_steps:
            return int(now[ENDING, 0]) or Ending.TRUNCATED.value, earned
        now[TICK, 0] = tick + 1
        if mind.tally[SAMPLES] >= samples:
            break
    return 0, earned
