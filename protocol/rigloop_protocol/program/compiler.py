"""Turn a graph of values into instructions over numbered registers."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rigloop_protocol.common.arrays import Matrix, Vector
from rigloop_protocol.program.graph import Memory, Op, Operand, Value, as_value

_STORED = (Op.INPUT, Op.CONSTANT, Op.MEMORY)


class Program(NamedTuple):
    """Straight-line code. The registers begin with the inputs, the outputs and the parameters.

    Attributes:
        code: one instruction a row: op, result register, then three argument registers. A lookup
            has its table's start in `numbers`, and its length, in place of the last two.
        numbers: each instruction's own number, followed by the tables.
        initial: what each register holds before the first run.
    """

    code: NDArray[np.uint32]
    numbers: Vector
    initial: Vector
    input_count: int
    output_count: int
    parameter_count: int

    def outputs(self, registers: Matrix) -> Matrix:
        return registers[self.input_count :][: self.output_count]

    def parameters(self, registers: Matrix) -> Matrix:
        """Return a view to write the parameters to, shape (parameters, lanes). They start at 0."""
        return registers[self.input_count + self.output_count :][: self.parameter_count]

    def registers(self, lanes: int) -> Matrix:
        """Return fresh registers, shape (registers, lanes); each lane is one sample."""
        # Vectors are loaded and stored twice as fast if they do not straddle cache lines.
        room = np.empty(len(self.initial) * lanes + 7)
        first = -room.ctypes.data % 64 // 8
        registers = room[first : first + len(room) - 7].reshape(-1, lanes)
        registers[:] = self.initial[:, None]
        return registers


def compile_program(
    inputs: Sequence[Value], outputs: Sequence[Operand], parameters: Sequence[Value] = ()
) -> Program:
    """Return the program that computes `outputs`, with repeated and unused work left out.

    Args:
        parameters: inputs that keep their values from run to run, such as a law's gains. They can
            change without compiling again, and differ from lane to lane.
    """
    results = [as_value(output) for output in outputs]
    needed = needed_by(results)
    # Copying every update first lets one memory be the `next` of another.
    updates = {m: Value(Op.COPY, m.next) for m in needed if isinstance(m, Memory)}
    canonical = common_subexpressions([*needed, *updates.values()])
    steps = [
        value for value, first in canonical.items() if value is first and value.op not in _STORED
    ]

    register = {value: index for index, value in enumerate(inputs)}
    register |= {value: i for i, value in enumerate(parameters, start=len(inputs) + len(results))}
    copies = []
    for index, result in enumerate(results, start=len(inputs)):
        if result.op in _STORED or canonical[result] in register:
            copies.append((index, canonical[result]))
        else:
            register[canonical[result]] = index
    initial = [0.0] * (len(inputs) + len(results) + len(parameters))
    for value in needed:
        if value.op in (Op.CONSTANT, Op.MEMORY) and canonical[value] is value:
            register[value] = len(initial)
            initial.append(value.number)
    copies += [(register[memory], canonical[update]) for memory, update in updates.items()]
    kept = {source for _, source in copies}
    initial += [0.0] * _assign_scratch(steps, canonical, register, kept, first=len(initial))

    numbers = [step.number for step in steps] + [0.0] * len(copies)
    table_start: dict[int, int] = {}
    code = []
    for step in steps:
        operands = [register[canonical[argument]] for argument in step.arguments]
        if step.op is Op.LOOKUP:
            if id(step.table) not in table_start:
                table_start[id(step.table)] = len(numbers)
                numbers.extend(step.table)
            operands += [table_start[id(step.table)], len(step.table)]
        elif step.op is Op.GATHER:
            operands += [register[step.table[0]], len(step.table)]
        code.append([step.op, register[step], *operands, 0, 0][:5])
    code += [[Op.COPY, target, register[source], 0, 0] for target, source in copies]
    return Program(
        np.array(code, np.uint32).reshape(-1, 5),
        np.array(numbers, np.float64),
        np.array(initial),
        len(inputs),
        len(results),
        len(parameters),
    )


def needed_by(results: list[Value]) -> list[Value]:
    """Return every value that the results depend on, arguments before their users."""
    seen: set[Value] = set()
    waiting = list(results)
    while waiting:
        value = waiting.pop()
        if value not in seen:
            seen.add(value)
            waiting += [value.next] if isinstance(value, Memory) else value.arguments
    return sorted(seen, key=lambda value: value.serial)


def rewritten(
    results: Sequence[Value], change: Callable[[Value, Value], Value]
) -> dict[Value, Value]:
    """Map each value that the results need to a copy, which `change(value, copy)` may replace."""
    copy: dict[Value, Value] = {}
    memories: dict[Memory, Memory] = {}
    for value in needed_by(list(results)):
        fresh = value
        if isinstance(value, Memory):
            fresh = memories[value] = Memory(value.number)
        elif value.arguments:
            arguments = (copy[argument] for argument in value.arguments)
            fresh = Value(value.op, *arguments, number=value.number, table=value.table)
        copy[value] = change(value, fresh)
    for memory, renewed in memories.items():
        renewed.next = copy[memory.next]
    return copy


def common_subexpressions(values: list[Value]) -> dict[Value, Value]:
    """Map each value to the first one that is computed in the same way."""
    canonical: dict[Value, Value] = {}
    by_recipe: dict[object, Value] = {}
    for value in values:
        if value.op in (Op.INPUT, Op.MEMORY):
            canonical[value] = value
        else:
            arguments = [canonical[argument].serial for argument in value.arguments]
            recipe = (value.op, value.number, id(value.table), *arguments)
            canonical[value] = by_recipe.setdefault(recipe, value)
    return canonical


def _assign_scratch(
    steps: list[Value],
    canonical: dict[Value, Value],
    register: dict[Value, int],
    kept: set[Value],
    first: int,
) -> int:
    """Give each step a register, reusing them to stay in cache. Return how many were added."""
    last_user = {canonical[argument]: step for step in steps for argument in step.arguments}
    free: list[int] = []
    added = 0
    for step in steps:
        if step not in register:
            if not free:
                free.append(first + added)
                added += 1
            register[step] = free.pop()
        # Freed only now: a result that shared an argument's register would not be vectorised.
        for used in dict.fromkeys(canonical[argument] for argument in step.arguments):
            if last_user[used] is step and register[used] >= first and used not in kept:
                free.append(register[used])
    return added
