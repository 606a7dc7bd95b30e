"""The closed loop in a fitted plant, with the start, the member and the policy as its inputs.

So one program runs many policies side by side, on the very same episodes.
"""

from collections.abc import Callable, Sequence
from enum import IntEnum
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from rigloop_controller.decision import decide
from rigloop_controller.exploration import GREEDY
from rigloop_controller.greedy import command_of
from rigloop_protocol.common.arrays import Indices, Matrix, Vector
from rigloop_protocol.program.clock import Clock
from rigloop_protocol.program.compiler import compile_program
from rigloop_protocol.program.graph import FALSE, Memory, Value, inputs
from rigloop_protocol.program.kernels import kernel
from rigloop_protocol.program.machine import execute
from rigloop_protocol.program.maths import all_finite, choose, dot, minimum, where
from rigloop_protocol.task.observation import LiveHistory, observe, state_of
from rigloop_protocol.task.outcome import Ending, judge_live
from rigloop_protocol.task.schema import Task
from rigloop_trainer.synthesis.rehearsal import Rehearsal, row_of

# Both are weighed in units of the reward's spread.
DANGER = 0.02  # It should only settle near ties.
CHATTER = 0.07  # Any less, and a high gain that swings from end to end wins by 2% of the return.
LANES = 96
TICK, FORCED = 2, 3  # input registers

Family: TypeAlias = Callable[[Sequence[Value], Sequence[Value]], list[Value]]
"""Q for each action, from a state and from the parameters that pick one policy of many."""


class Tally(IntEnum):
    """What is known of an episode so far. The loop's first outputs."""

    RETURN = 0
    STEPS = 1
    ENDING = 2
    LAST_LAPSE = 3
    STRAIN = 4  # danger and chatter, summed
    NEAREST = 5  # the least shortfall from succeeding
    UNHELD = 6  # the shortfall from holding, summed with more weight on later ticks


class Loop:
    """`registers` makes episodes, one a lane, and `run` advances them.

    Args:
        task: the policy's, which may observe less than the rehearsal's.
        watched: also give the observed and the hidden state, after the tallies.
    """

    def __init__(
        self,
        rehearsal: Rehearsal,
        task: Task,
        family: Family,
        parameters: int = 0,
        watched: bool = False,
    ) -> None:
        plant, clock = rehearsal.plant, Clock.from_inputs()
        self._members = np.array(plant.weights).reshape(len(plant.weights), -1)
        forced, start = inputs(1)[0], inputs(len(plant.starts[0]))
        weights, chosen = inputs(len(self._members)), inputs(parameters)

        sent, before = (
            [Memory(part) for part in task.action.safe_command],
            [Memory() for _ in start],
        )
        last = choose(forced >= 0, command_of(task, forced), sent) if watched else list(sent)
        hidden = choose(
            clock.first, plant.possible(start), plant.advance(before, last, weights, clock)
        )
        row = row_of(task, plant.read(hidden, clock))
        signals = observe(task, LiveHistory(task, clock.first, row, last))
        command = decide(task, lambda state: family(state, chosen), GREEDY, clock, signals).command
        for memory, value in zip([*sent, *before], [*command, *hidden], strict=True):
            memory.next = value

        outputs = _tallies(rehearsal, task, clock, last, command, signals)
        if watched:
            outputs += [*state_of(task, signals), *hidden]
        given = [*clock.values, forced, *start, *weights, *chosen]
        self.program, self._observed = compile_program(given, outputs), len(task.state)
        self.work = 0
        """Instructions run so far: a measure of time that is the same on any machine."""

    def registers(
        self, seed: int, episodes: Indices, starts: Matrix, members: Indices, parameters: Matrix
    ) -> Matrix:
        """Return new lanes, given a column of each array for each. Equal episodes draw alike."""
        registers = self.program.registers(len(episodes))
        registers[0], registers[1], registers[FORCED] = seed, episodes, -1
        given = np.vstack([starts, self._members[:, members], parameters])
        registers[FORCED + 1 : self.program.input_count] = given
        return registers

    def run(self, registers: Matrix, ticks: int) -> None:
        block = self.program.registers(LANES)
        _repeat(self.program.code, self.program.numbers, registers, block, ticks)
        self.work += len(self.program.code) * ticks * (registers.shape[1] + 16)

    def finish(self, registers: Matrix, steps: int) -> Matrix:
        """Run new lanes for `steps` steps, or until they end. Return their tallies."""
        tallies, lanes = np.empty((len(Tally), registers.shape[1])), np.arange(registers.shape[1])
        ticks = 0
        while len(lanes) and ticks <= steps:
            self.run(registers, more := min(16 + ticks // 2, 4096, steps + 1 - ticks))
            ticks += more
            tallies[:, lanes] = self.tallies(registers)
            if not (going := tallies[Tally.ENDING, lanes] == 0).all():
                lanes, registers = lanes[going], registers.compress(going, axis=1)
        tallies[Tally.ENDING, lanes] = Ending.TRUNCATED
        return tallies

    def tallies(self, registers: Matrix) -> Matrix:
        return registers[self.program.input_count :][: len(Tally)]

    def observed(self, registers: Matrix) -> Matrix:
        return registers[self.program.input_count + len(Tally) :][: self._observed]

    def hidden(self, registers: Matrix) -> Matrix:
        outputs = registers[self.program.input_count :][: self.program.output_count]
        return outputs[len(Tally) + self._observed :]


def _tallies(
    rehearsal: Rehearsal,
    task: Task,
    clock: Clock,
    last: Sequence[Value],
    command: Sequence[Value],
    signals: dict[str, Value],
) -> list[Value]:
    reward, ending, holding = judge_live(task, clock.first, last, signals)
    strain = rehearsal.danger(signals) * DANGER
    if task.action.smooth:
        prices = [CHATTER / ((high - low) or 1) for low, high in task.action.ranges]
        strain = dot(prices, [abs(a - b) for a, b in zip(command, last, strict=True)], strain)
    sound = all_finite([*state_of(task, signals), reward])
    tallies = [Memory(1e300 if tally is Tally.NEAREST else 0) for tally in Tally]
    total, _, ended, last_lapse, strains, nearest, unheld = tallies
    updates = [
        total + reward,
        clock.tick,
        ending,
        where(holding, last_lapse, clock.tick),
        strains + strain,
        minimum(nearest, rehearsal.shortfall("succeeds_when", signals)),
        unheld + rehearsal.shortfall("holds_when", signals) * clock.tick**2,
    ]
    going = sound & ~ended
    for memory, update in zip(tallies, updates, strict=True):
        memory.next = where(going, update, memory)
    ended.next = where(ended, ended, where(sound, ending, Ending.FAILED))
    if task.episode.holds_when is None:
        last_lapse.next = unheld.next = FALSE
    return [memory.next for memory in tallies]


@kernel()
def _repeat(
    code: NDArray[np.uint32], numbers: Vector, registers: Matrix, block: Matrix, ticks: int
) -> None:
    """Run a program for some ticks on every lane, a block of lanes at a time."""
    for first in range(0, registers.shape[1], LANES):
        lanes = min(LANES, registers.shape[1] - first)
        for register in range(len(registers)):
            for lane in range(lanes):
                block[register, lane] = registers[register, first + lane]
        for _ in range(ticks):
            # Whole vectors are quicker than a ragged end.
            execute(code, numbers, block, min(LANES, (lanes + 15) // 16 * 16))
            for lane in range(lanes):
                block[TICK, lane] += 1
        for register in range(len(registers)):
            for lane in range(lanes):
                registers[register, first + lane] = block[register, lane]
