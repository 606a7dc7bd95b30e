"""The compiled loop that runs many episodes side by side."""

import numpy as np
from numpy.typing import NDArray

from rigloop_protocol.common.arrays import Indices, Matrix, Vector
from rigloop_protocol.program.kernels import kernel
from rigloop_protocol.program.machine import execute
from rigloop_protocol.task.outcome import Ending

SEED, EPISODE, TICK, REWARD, ENDING, HOLDING, RECORDED = range(7)  # registers
TOTAL, STEPS, ENDED_BY, LAST_LAPSE = range(4)  # rows of the summary


@kernel()
def roll_out(
    code: NDArray[np.uint32],
    numbers: Vector,
    registers: Matrix,
    summary: Matrix,
    first_rows: Indices,
    table: Matrix,
    seed: int,
    first: int,
    last: int,
    max_steps: int,
) -> None:
    """Run episodes `first` to `last` − 1 of a closed loop, one in each lane.

    Args:
        registers: with a multiple of 8 lanes.
        summary: filled in for these episodes, shape (4, all episodes).
        first_rows: where each episode begins in `table`.
        table: filled with each tick's row and command, unless it is empty.
    """
    lanes = min(registers.shape[1], last - first)
    for lane in range(lanes):
        registers[SEED, lane], registers[EPISODE, lane] = seed, first + lane
    waiting = first + lanes
    while lanes:
        # Whole vectors are quicker than the lanes left over from them. Idle lanes do no harm.
        execute(code, numbers, registers, lanes if lanes < 3 else (lanes + 7) // 8 * 8)
        for lane in range(lanes - 1, -1, -1):
            episode, tick = int(registers[EPISODE, lane]), int(registers[TICK, lane])
            for column in range(len(table)):
                table[column, first_rows[episode] + tick] = registers[RECORDED + column, lane]
            so_far = summary[TOTAL, episode] if tick else 0.0
            summary[TOTAL, episode] = so_far + registers[REWARD, lane]
            if not registers[HOLDING, lane]:
                summary[LAST_LAPSE, episode] = tick
            ending = registers[ENDING, lane]
            if not ending and tick < max_steps:
                registers[TICK, lane] = tick + 1
                continue
            summary[STEPS, episode] = tick
            summary[ENDED_BY, episode] = ending if ending else Ending.TRUNCATED.value
            if waiting < last:
                registers[EPISODE, lane], registers[TICK, lane] = waiting, 0
                waiting += 1
            else:  # Close the gap with the last lane.
                lanes -= 1
                for register in range(len(registers)):
                    registers[register, lane] = registers[register, lanes]
