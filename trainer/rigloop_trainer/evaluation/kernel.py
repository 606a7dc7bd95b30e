"""The compiled loop that runs many episodes side by side."""

import numpy as np
from numpy.typing import NDArray

from rigloop_protocol.common.arrays import Indices, Matrix, Vector
from rigloop_protocol.program.kernels import kernel
from rigloop_protocol.program.machine import Execute
from rigloop_protocol.task.outcome import Ending

SEED, EPISODE, TICK, REWARD, ENDING, HOLDING, RECORDED = range(7)  # registers
TOTAL, STEPS, ENDED_BY, LAST_LAPSE, METRICS = range(5)  # columns of the summary


@kernel(allocates=True)
def roll_out(
    execute: Execute,
    code: NDArray[np.uint32],
    numbers: Vector,
    registers: Matrix,
    episodes: Indices,
    parameters: Matrix,
    summary: Matrix,
    first_rows: Indices,
    table: Matrix,
    first_parameter: int,
    max_steps: int,
) -> None:
    """Run rollouts of a closed loop, one in each lane. A lane that ends takes up the next.

    Args:
        registers: with a multiple of 8 lanes, and the seed in each.
        episodes: each rollout's number. Equal numbers meet equal random draws.
        parameters: each rollout's own, shape (rollouts, parameters).
        summary: filled in, with the program's last outputs as metrics, shape (rollouts, columns).
        first_rows: where each rollout begins in `table`.
        table: filled with each tick's recorded outputs, unless it is empty.
    """
    metrics = summary.shape[1] - METRICS
    rollout = np.full(registers.shape[1], -1)
    lanes, waiting = min(len(rollout), len(episodes)), 0
    while lanes:
        for lane in range(lanes):
            if rollout[lane] < 0:
                rollout[lane], waiting = waiting, waiting + 1
                registers[EPISODE, lane], registers[TICK, lane] = episodes[rollout[lane]], 0
                for place in range(parameters.shape[1]):
                    registers[first_parameter + place, lane] = parameters[rollout[lane], place]
        # Whole vectors are quicker than the lanes left over from them. Idle lanes do no harm.
        execute(code, numbers, registers, lanes if lanes < 3 else (lanes + 7) // 8 * 8)
        unclaimed = len(episodes) - waiting
        for lane in range(lanes - 1, -1, -1):
            row, tick = rollout[lane], int(registers[TICK, lane])
            for column in range(len(table)):
                table[column, first_rows[row] + tick] = registers[RECORDED + column, lane]
            summary[row, TOTAL] = (summary[row, TOTAL] if tick else 0.0) + registers[REWARD, lane]
            if not registers[HOLDING, lane]:
                summary[row, LAST_LAPSE] = tick
            ending = registers[ENDING, lane]
            if not ending and tick < max_steps:
                registers[TICK, lane] = tick + 1
                continue
            summary[row, STEPS] = tick
            summary[row, ENDED_BY] = ending if ending else Ending.TRUNCATED.value
            for place in range(metrics):
                summary[row, METRICS + place] = registers[first_parameter - metrics + place, lane]
            if unclaimed:
                rollout[lane], unclaimed = -1, unclaimed - 1
            else:  # Close the gap with the last lane.
                lanes -= 1
                rollout[lane] = rollout[lanes]
                for register in range(len(registers)):
                    registers[register, lane] = registers[register, lanes]
