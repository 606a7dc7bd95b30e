"""Run a recurrence along a log, for many sets of weights side by side."""

import numpy as np
from numpy.typing import NDArray

from rigloop_protocol.common.arrays import Matrix, Vector
from rigloop_protocol.program.compiler import Program
from rigloop_protocol.program.kernels import kernel
from rigloop_protocol.program.machine import Execute, execute_pointer

LANES = 64  # More would not stay in the cache.


def scan(program: Program, table: Matrix, parameters: Matrix) -> Matrix:
    """Return the results on each tick, shape (ticks, results, lanes).

    Args:
        program: from a row of the table and a carried state, to the next state and the results.
        table: shape (ticks, channels).
        parameters: shape (parameters, lanes).
    """
    carried, lanes = program.input_count - table.shape[1], parameters.shape[1]
    results = np.empty((len(table), program.output_count - carried, lanes))
    machine = (execute_pointer(), program.code, program.numbers)
    for first in range(0, lanes, LANES):
        block = parameters[:, first : first + LANES]
        # Whole vectors are quicker than the lanes left over from them.
        spare = -block.shape[1] % 8 if block.shape[1] > 4 else 0
        registers = program.registers(block.shape[1] + spare)
        program.parameters(registers)[:] = np.pad(block, [(0, 0), (0, spare)], "edge")
        _scan(*machine, registers, table, carried, results, first)
    return results


@kernel()
def _scan(
    execute: Execute,
    code: NDArray[np.uint32],
    numbers: Vector,
    registers: Matrix,
    table: Matrix,
    carried: int,
    results: Matrix,
    first: int,
) -> None:
    channels, lanes = table.shape[1], registers.shape[1]
    outputs = channels + carried
    for tick in range(len(table)):
        for channel in range(channels):
            for lane in range(lanes):
                registers[channel, lane] = table[tick, channel]
        execute(code, numbers, registers, lanes)
        for place in range(channels, outputs):
            for lane in range(lanes):
                registers[place, lane] = registers[place + carried, lane]
        for place in range(results.shape[1]):
            for lane in range(min(lanes, results.shape[2] - first)):
                results[tick, place, first + lane] = registers[outputs + carried + place, lane]
