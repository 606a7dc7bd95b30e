"""Call a program from Python: on one sample, or on whole columns."""

import struct
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from rigloop_protocol.common.arrays import Matrix
from rigloop_protocol.program.compiler import Program
from rigloop_protocol.program.machine import execute

_BLOCK_BYTES = 1 << 19  # Registers of this size stay in the second-level cache.


class Runner:
    """A program with its memory, called with one number per input."""

    def __init__(self, program: Program) -> None:
        self._code, self._numbers = program.code, program.numbers
        self._registers = program.registers(1)
        self.parameters = program.parameters(self._registers)[:, 0]
        # Packing into a buffer costs a third of assigning to an array.
        self._buffer = self._registers.data.cast("B")
        self._store = struct.Struct(f"{program.input_count}d").pack_into
        self._load = struct.Struct(f"{8 * program.input_count}x{program.output_count}d").unpack_from
        execute(self._code, self._numbers, self._registers, 0)  # Loads the kernel before tick 0.

    def __call__(self, *inputs: float) -> tuple[float, ...]:
        self._store(self._buffer, 0, *inputs)
        execute(self._code, self._numbers, self._registers, 1)
        return self._load(self._buffer)


def run_on_columns(program: Program, columns: Sequence[ArrayLike] | Matrix) -> Matrix:
    """Run a program that has no memory on every row.

    Args:
        columns: one per input, each of shape (rows,).

    Returns:
        One row per output, shape (outputs, rows).
    """
    given = [np.asarray(column) for column in columns]
    rows, first_output = len(given[0]), program.input_count
    lanes = max(1, min(rows, max(64, _BLOCK_BYTES // program.initial.nbytes // 8 * 8)))
    registers = program.registers(lanes)
    results = np.empty((program.output_count, rows))
    for start in range(0, rows, lanes):
        stop = min(start + lanes, rows)
        for register, column in zip(registers[:first_output], given, strict=True):
            register[: stop - start] = column[start:stop]
        execute(program.code, program.numbers, registers, stop - start)
        results[:, start:stop] = program.outputs(registers)[:, : stop - start]
    return results
