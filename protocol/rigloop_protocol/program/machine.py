"""The one kernel that runs every program."""

import math
from collections.abc import Callable
from functools import cache
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from rigloop_protocol.common.arrays import Matrix, Vector
from rigloop_protocol.program.elementary import (
    LARGEST_ANGLE,
    exp,
    hashed_uniform,
    quarter_turned_sin,
)
from rigloop_protocol.program.graph import Op
from rigloop_protocol.program.kernels import by_address, helper, kernel

Execute: TypeAlias = Callable[[NDArray[np.uint32], Vector, Matrix, int], None]


@kernel(no_cfunc_wrapper=False)
def execute(code: NDArray[np.uint32], numbers: Vector, r: Matrix, lanes: int) -> None:
    """Run a program once on the first `lanes` columns of its registers `r`.

    Each instruction is a loop over the lanes, which the compiler vectorises, so the cost of
    decoding it is shared. A lane's result never depends on how many run beside it.
    """
    count = np.uint64(lanes)
    for step in range(len(code)):
        op, b, c, number = code[step, 0], code[step, 3], code[step, 4], numbers[step]
        out, x, y, z = r[code[step, 1]], r[code[step, 2]], r[b], r[c]
        if op == Op.SCALE_ADD:
            for i in range(count):
                out[i] = x[i] * number + y[i]
        elif op == Op.MULTIPLY_ADD:
            for i in range(count):
                out[i] = x[i] * y[i] + z[i]
        elif op == Op.MULTIPLY:
            for i in range(count):
                out[i] = x[i] * y[i]
        elif op == Op.ADD:
            for i in range(count):
                out[i] = x[i] + y[i]
        elif op == Op.SUBTRACT:
            for i in range(count):
                out[i] = x[i] - y[i]
        elif op == Op.DIVIDE:
            for i in range(count):
                out[i] = x[i] / y[i]
        elif op == Op.COPY:
            for i in range(count):
                out[i] = x[i]
        elif op == Op.WHERE:
            for i in range(count):
                if_true, if_false = y[i], z[i]
                out[i] = if_true if x[i] != 0 else if_false
        elif op == Op.LESS:
            for i in range(count):
                out[i] = x[i] < y[i]
        elif op == Op.LESS_EQUAL:
            for i in range(count):
                out[i] = x[i] <= y[i]
        elif op == Op.EQUAL:
            for i in range(count):
                out[i] = x[i] == y[i]
        elif op == Op.MINIMUM:
            for i in range(count):
                u, v = x[i], y[i]
                out[i] = u if (u < v) | (u != u) else v
        elif op == Op.MAXIMUM:
            for i in range(count):
                u, v = x[i], y[i]
                out[i] = u if (u > v) | (u != u) else v
        elif op == Op.ABS:
            for i in range(count):
                out[i] = abs(x[i])
        elif op == Op.FLOOR:
            for i in range(count):
                out[i] = np.floor(x[i])
        elif op == Op.SINGLE:
            for i in range(count):
                out[i] = np.float32(x[i])
        elif op == Op.SQRT:
            for i in range(count):
                out[i] = math.sqrt(x[i])
        elif op == Op.EXP:
            for i in range(count):
                out[i] = exp(x[i])
        elif op == Op.SIN or op == Op.COS:
            any_large = False
            for i in range(count):
                any_large |= abs(x[i]) > LARGEST_ANGLE
                out[i] = quarter_turned_sin(x[i], 1 if op == Op.COS else 0)
            if any_large:
                for i in range(count):
                    if abs(x[i]) > LARGEST_ANGLE:
                        out[i] = _from_c_library(op, x[i], 0.0)
        elif op == Op.RANDOM:
            for i in range(count):
                out[i] = hashed_uniform(x[i], y[i], number)
        elif op == Op.LOOKUP:
            for i in range(count):
                out[i] = numbers[b + (int(x[i]) if 0 <= x[i] < c else 0)]
        elif op == Op.GATHER:
            for i in range(count):
                out[i] = r[b + (int(x[i]) if 0 <= x[i] < c else 0), i]
        else:
            for i in range(count):
                out[i] = _from_c_library(op, x[i], y[i])


@cache
def execute_pointer() -> Execute:
    """Return `execute` as an argument for a kernel, which then compiles in a third of the time."""
    return by_address(execute, np.empty((0, 5), np.uint32), np.empty(0), np.empty((0, 0)), 0)


@helper()
def _from_c_library(op: int, x: float, y: float) -> float:
    if op == Op.ATAN2:
        return math.atan2(x, y)
    if op == Op.POWER:
        return math.pow(x, y)
    if op == Op.LOG:
        return math.log(x)
    if op == Op.SIN:
        return math.sin(x)
    if op == Op.COS:
        return math.cos(x)
    if op == Op.TAN:
        return math.tan(x)
    if op == Op.ASIN:
        return math.asin(x)
    if op == Op.ACOS:
        return math.acos(x)
    if op == Op.ATAN:
        return math.atan(x)
    return math.tanh(x)
