"""The features of a stretch of samples, with one column for each state that they pass through.

A sample's s′ is the column after its s. Where a sample begins at the last one's s′, as all along
an episode, the two share that column. A terminal s′ has none. That halves the work and the memory.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from rigloop_protocol.arrays import Flags, Indices, Matrix, Vector
from rigloop_protocol.kernels import kernel
from rigloop_protocol.program.compiler import Program
from rigloop_protocol.program.machine import execute
from rigloop_trainer.data.transitions import Transitions

LANES = 256
BLOCK_COLUMNS = 8 * LANES + 8  # Not a power of two, or a block's rows would share cache sets.
NONE = -1

Actions: TypeAlias = NDArray[np.int16]
Origins: TypeAlias = NDArray[np.int32]


class Table(NamedTuple):
    """Columns come in blocks, and no sample spans two.

    Attributes:
        values: the outputs of the features' program, shape (blocks, outputs, columns).
        leading: the action that led to each column, or NONE; shape (blocks, columns).
        greedy: the action that the policy takes in each column, or NONE before there is one.
    """

    values: Matrix
    leading: Actions
    greedy: Actions


def tabulate(
    program: Program, data: Transitions, allocate: Callable[[tuple[int, ...]], Matrix]
) -> tuple[Table, Origins]:
    """Return the table, and the sample that each column begins; if none, a negative number."""
    width = min(BLOCK_COLUMNS, 2 * len(data))
    shape = (2 * len(data) // (width - 1) + 1, width)  # enough if no column is shared
    origins, leading = np.empty(shape, np.int32), np.empty(shape, np.int16)
    blocks = _lay_out(
        data.states, data.actions, data.next_states, data.terminated, origins, leading
    )
    origins, leading = origins[:blocks], leading[:blocks].copy()
    values = allocate((blocks, program.output_count, width))
    registers = program.registers(LANES + 8)
    _fill(program.code, program.numbers, registers, data.states, data.next_states, origins, values)
    return Table(values, leading, np.full_like(leading, NONE)), origins


@kernel()
def _lay_out(
    states: Matrix,
    actions: Indices,
    next_states: Matrix,
    terminated: Flags,
    origins: Origins,
    leading: Actions,
) -> int:
    """Give each column an origin: i for the s of sample i, or ~i for its s′. Count the blocks."""
    blocks, width = 0, origins.shape[1]
    i, count = np.uint64(0), np.uint64(len(actions))
    one = np.uint64(1)
    while i < count:
        origin, action = origins[blocks], leading[blocks]
        for unused in range(width):
            origin[unused], action[unused] = ~0, NONE
        column = np.uint64(0)
        while i < count and column + one < np.uint64(width):
            origin[column] = i
            column += one
            if not terminated[i]:
                origin[column], action[column] = ~np.int64(i), actions[i]
                differs = i + one == count
                if not differs:
                    for signal in range(np.uint64(states.shape[1])):
                        if next_states[i, signal] != states[i + one, signal]:
                            differs = True
                            break
                if differs:
                    column += one
            i += one
        blocks += 1
    return blocks


@kernel()
def _fill(
    code: NDArray[np.uint32],
    numbers: Vector,
    registers: Matrix,
    states: Matrix,
    next_states: Matrix,
    origins: Origins,
    values: Matrix,
) -> None:
    blocks, outputs, width = values.shape
    signals = states.shape[1]
    for block in range(blocks):
        for start in range(0, width, registers.shape[1]):
            origin = origins[block, start:]
            lanes = min(registers.shape[1], width - start)
            for signal in range(signals):
                for lane in range(lanes):
                    i = origin[lane]
                    registers[signal, lane] = (
                        states[np.uint32(i), signal]
                        if i >= 0
                        else next_states[np.uint32(~i), signal]
                    )
            execute(code, numbers, registers, lanes)
            for output in range(outputs):
                row = values[block, output, start:]
                for lane in range(lanes):
                    row[lane] = registers[signals + output, lane]
