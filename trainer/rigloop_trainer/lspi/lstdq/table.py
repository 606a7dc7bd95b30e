"""The features of a stretch of samples, with one row for each state that they pass through.

A sample's s′ is the row after its s. Where a sample begins at the last one's s′, as all along an
episode, the two share that row. A terminal s′ has none. That halves the work and the memory.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from rigloop_controller.basis import Basis
from rigloop_protocol.common.arrays import Flags, Indices, Matrix, Vector
from rigloop_protocol.program.compiler import Program, compile_program
from rigloop_protocol.program.graph import inputs
from rigloop_protocol.program.kernels import kernel
from rigloop_protocol.program.machine import Execute, execute_pointer
from rigloop_protocol.task.outcome import allowed_actions
from rigloop_protocol.task.schema import Task
from rigloop_trainer.data.transitions import Transitions
from rigloop_trainer.lspi.lstdq import tile
from rigloop_trainer.lspi.lstdq.tile import COLUMNS

LANES = 24 * COLUMNS
SPARE_ROWS = 2 * COLUMNS  # Tiles run past the last row, and give results that are never used.
NONE = -1

Actions: TypeAlias = NDArray[np.int16]


class Table(NamedTuple):
    """Rows of states, most of which begin a sample.

    Attributes:
        values: in each row, the state's features, then the sample's reward, then whether the state
            allows each action, if the task forbids any.
        taken: the sample's action; NONE where no sample begins.
        chosen: its next action; NONE where there is no s′.
    """

    values: Matrix
    taken: Actions
    chosen: Actions


def row_program(task: Task, basis: Basis) -> tuple[Program, int]:
    """Return the program from a state and a reward to a row, and how many features that has."""
    return _traced(
        _Wanted(repr((basis, list(task.observed), task.action.allowed_when)), task, basis)
    )


@dataclass(frozen=True)
class _Wanted:
    """A key for the cache. Tasks and bases hold lists, which cannot be hashed."""

    description: str
    task: Task = field(compare=False)
    basis: Basis = field(compare=False)


@lru_cache(maxsize=16)
def _traced(wanted: _Wanted) -> tuple[Program, int]:
    task, basis = wanted.task, wanted.basis
    *state, reward = given = inputs(len(task.observed) + 1)
    features = basis.features(dict(zip(task.observed, state, strict=True)))
    allowed = [] if task.action.allowed_when is None else allowed_actions(task, state)
    program = compile_program(given, [*features, reward, *allowed])
    spare = np.zeros(tile.ROWS)  # as SPARE_ROWS
    return program._replace(initial=np.concatenate([program.initial, spare])), len(features)


def tabulate(
    program: Program, data: Transitions, allocate: Callable[[tuple[int, int]], Matrix]
) -> Table:
    origins = np.empty(2 * len(data), np.int32)
    taken, chosen = np.empty(len(origins), np.int16), np.empty(len(origins), np.int16)
    count = _lay_out(
        data.states, data.actions, data.next_states, data.terminated, origins, taken, chosen
    )
    values = allocate((count + SPARE_ROWS, program.output_count))
    machine = (execute_pointer(), program.code, program.numbers, program.registers(LANES))
    _fill(*machine, data.states, data.rewards, data.next_states, origins[:count], values)
    return Table(values, taken[:count], chosen[:count])


@kernel()
def _lay_out(
    states: Matrix,
    actions: Indices,
    next_states: Matrix,
    terminated: Flags,
    origins: NDArray[np.int32],
    taken: Actions,
    chosen: Actions,
) -> int:
    """Give each row an origin: i for the s of sample i, or ~i for its s′. Count the rows."""
    # Unsigned indices are not checked for being negative, and an `if` could not be predicted.
    row, last = np.uint64(0), len(actions) - 1
    for i in range(len(actions)):
        after, apart = row + np.uint64(1), i == last
        origins[row], taken[row], chosen[row] = i, actions[i], NONE * terminated[i]
        origins[after], taken[after], chosen[after] = ~i, NONE, NONE
        for signal in range(states.shape[1]):
            if next_states[i, signal] != states[np.uint64(min(i + 1, last)), signal]:
                apart = True
                break
        row = after + np.uint64(apart & (not terminated[i]))
    return int(np.int64(row))


@kernel(allocates=tile.ALLOCATES)
def _fill(
    execute: Execute,
    code: NDArray[np.uint32],
    numbers: Vector,
    registers: Matrix,
    states: Matrix,
    rewards: Vector,
    next_states: Matrix,
    origins: NDArray[np.int32],
    values: Matrix,
) -> None:
    signals, width = states.shape[1], values.shape[1]
    for start in range(0, len(origins), LANES):
        lanes = min(LANES, len(origins) - start)
        for lane in range(lanes):
            i = origins[np.uint64(start + lane)]
            sample = np.uint32(max(i, ~i))
            registers[signals, lane] = rewards[sample]
            for signal in range(signals):
                now, then = states[sample, signal], next_states[sample, signal]
                registers[signal, lane] = now if i >= 0 else then
        execute(code, numbers, registers, lanes)
        for lane in range(0, lanes, COLUMNS):
            # The last tile of a row spills into the next row, so the first goes in after it.
            for column in range((width - 1) // COLUMNS * COLUMNS, -1, -COLUMNS):
                outputs = tile.load(registers, (signals + 1 + column) * LANES + lane, LANES)
                tile.store_turned(values, (start + lane) * width + column, width, outputs)
