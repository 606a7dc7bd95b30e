"""The compiled part of learning on line: one tick's update, and many ticks of a model."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rigloop_protocol.common.arrays import Matrix, Vector
from rigloop_protocol.program.kernels import kernel
from rigloop_protocol.program.machine import execute
from rigloop_protocol.task.outcome import Ending
from rigloop_trainer.evaluation.kernel import ENDING, RECORDED, REWARD, TICK

# The columns of a remembered tick: the sampler's outputs, which end in a flag for each action and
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


class LearnerState(NamedTuple):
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
def _feature(state: LearnerState, row: int, index: int) -> tuple[int, float]:
    """Return the place in the basis, and the value, of one of a remembered tick's features."""
    entry = state.ticks[row, ALLOWED + len(state.weights) + index]
    return (int(entry), 1.0) if state.sparse else (index, entry)


@_inlined
def _value(state: LearnerState, row: int, action: int) -> float:
    total = 0.0
    for index in range(state.active):
        place, feature = _feature(state, row, index)
        total += state.weights[action, place] * feature
    return total


@_inlined
def _sarsa(state: LearnerState, row: int) -> None:
    """δ = r − R̄ + γ Q(s′, a′) − Q(s, a), then w ← w + α δ φ / ‖φ‖² and R̄ ← R̄ + β δ."""
    ticks, action = state.ticks, int(state.ticks[row, ACTION])
    error = ticks[row, EARNED] - state.tally[AVERAGE_REWARD] - _value(state, row - 1, action)
    if not ticks[row, TERMINAL]:
        error += state.discount * _value(state, row, int(ticks[row, NEXT_ACTION]))
    state.tally[AVERAGE_REWARD] += state.average_step * error
    square = 1e-300
    for index in range(state.active):
        square += _feature(state, row - 1, index)[1] ** 2
    for index in range(state.active):
        place, feature = _feature(state, row - 1, index)
        state.weights[action, place] += state.step_size * error * feature / square


@_kernel
def _add_product(
    state: LearnerState, row: int, other_row: int, other_action: int, factor: float
) -> None:
    """Add to A a multiple of φ(s, a) φ(other)ᵀ, for the sample that ends at `row`."""
    size = state.weights.shape[1]
    first = int(state.ticks[row, ACTION]) * size
    for i in range(state.active):
        place, feature = _feature(state, row - 1, i)
        for j in range(state.active):
            other_place, other = _feature(state, other_row, j)
            state.matrix[first + place, other_action * size + other_place] += (
                factor * feature * other
            )


@_kernel
def _add_sample(state: LearnerState, row: int) -> None:
    # Each sample counting for more than the last is the same as all the others fading.
    state.tally[EMPHASIS] /= state.forgetting
    ticks, action, emphasis = state.ticks, int(state.ticks[row, ACTION]), state.tally[EMPHASIS]
    ticks[row, COUNTS] = emphasis
    for index in range(state.active):
        place, feature = _feature(state, row - 1, index)
        place += action * state.weights.shape[1]
        state.vector[place] += emphasis * feature * ticks[row, EARNED]
        state.squares[place] += emphasis * feature**2
    _add_product(state, row, row - 1, action, emphasis)
    if not ticks[row, TERMINAL]:
        _add_product(state, row, row, int(ticks[row, NEXT_ACTION]), -state.discount * emphasis)


@_kernel
def follow_greedy(state: LearnerState) -> None:
    """Make the next action of each remembered sample the greedy one, in A too."""
    ticks = state.ticks
    for age in range(len(ticks) - 1):  # The oldest tick has lost the one before it.
        row = (int(state.tally[NEWEST]) - age) % len(ticks)
        if not ticks[row, COUNTS] or ticks[row, TERMINAL]:
            continue
        best, greedy = -np.inf, 0
        for action in range(len(state.weights)):
            value = _value(state, row, action)
            if ticks[row, ALLOWED + action] and value > best:
                best, greedy = value, action
        if greedy != ticks[row, NEXT_ACTION]:
            factor = state.discount * ticks[row, COUNTS]
            _add_product(state, row, row, int(ticks[row, NEXT_ACTION]), factor)
            _add_product(state, row, row, greedy, -factor)
            ticks[row, NEXT_ACTION] = greedy


@_inlined
def update(sampler: Machine, state: LearnerState) -> None:
    """Run the sampler on the inputs in its registers, and learn from the sample that it gives."""
    execute(sampler.code, sampler.numbers, sampler.registers, 1)
    row = int(state.tally[NEWEST]) + 1
    row = 0 if row == len(state.ticks) else row
    state.tally[NEWEST] = row
    for column in range(state.ticks.shape[1]):
        state.ticks[row, column] = sampler.registers[sampler.input_count + column, 0]
    if state.ticks[row, COUNTS]:
        state.tally[SAMPLES] += 1
        if len(state.vector):
            _add_sample(state, row)
        else:
            _sarsa(state, row)


@_kernel
def practise(
    loop: Machine, sampler: Machine, state: LearnerState, parts: int, max_steps: int, samples: float
) -> tuple[int, float]:
    """Run a closed loop until its episode ends, or the tally reaches `samples`.

    All its state is in the registers, so a later call carries on.

    Returns:
        The `Ending`, if the episode has one, and the reward earned in this call.
    """
    now, told, earned = loop.registers, sampler.registers, 0.0
    recorded = sampler.input_count - 2 - parts  # the row and the command
    for _ in range(TICKS_PER_CALL):
        execute(loop.code, loop.numbers, now, 1)
        tick = now[TICK, 0]
        told[0, 0], told[1, 0] = tick, tick == 0
        for part in range(parts):
            told[2 + part, 0] = told[2 + recorded + part, 0]
        for column in range(recorded):
            told[2 + parts + column, 0] = now[RECORDED + column, 0]
        update(sampler, state)
        earned += now[REWARD, 0]
        if now[ENDING, 0] or tick >= max_steps:
            return int(now[ENDING, 0]) or Ending.TRUNCATED.value, earned
        now[TICK, 0] = tick + 1
        if state.tally[SAMPLES] >= samples:
            break
    return 0, earned
