"""A small matrix that stays in the processor's vector registers, for use in kernels.

BLAS would need each group of samples copied together first, and that costs more than their product.
A tile takes its operands where they lie. Numba has no vectors, so these few operations are written
as LLVM instructions, which LLVM then fits to whatever vectors the processor has.

`tile_plain` says what each operation means. Only `tile` may import this, behind its guard.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core.cgutils import get_or_insert_function
from numba.extending import intrinsic, models, register_model

from rigloop_protocol.common.arrays import Vector
from rigloop_protocol.program.kernels import kernel
from rigloop_trainer.lspi.lstdq.tile_plain import COLUMNS, ROWS

# Two tiles side by side share their loads, but only AVX-512 has the registers for both.
STRIP = COLUMNS * (2 if binding.get_host_cpu_features().get("avx512f") else 1)

IR: TypeAlias = Any

_INTEGER, _NUMBER = ir.IntType(32), ir.DoubleType()
_ROW = ir.VectorType(_NUMBER, COLUMNS)
_TILE = ir.ArrayType(_ROW, ROWS)


class _TileType(types.Opaque):  # type: ignore[misc]
    pass


register_model(_TileType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _TILE))


def _operation(write: Callable[..., list[IR] | None]) -> Any:
    """Return an operation for kernels. `write` sees arrays as pointers, and tiles as their rows."""

    def generate(context: Any, code: IR, signature: Any, packed: IR) -> IR:
        arguments = []
        for index, kind in enumerate(signature.args[0]):
            value = code.extract_value(packed[0], index)
            if isinstance(kind, types.Array):
                value = context.make_array(kind)(context, code, value).data
            elif isinstance(kind, _TileType):
                value = [code.extract_value(value, row) for row in range(ROWS)]
            arguments.append(value)
        tile = _TILE(None)
        for index, row in enumerate(write(code, *arguments) or []):
            tile = code.insert_value(tile, row, index)
        return tile

    def signature(context: Any, *kinds: Any) -> Any:
        return _TileType("tile")(types.StarArgTuple.from_types(kinds)), generate

    return intrinsic(signature)


@_operation
def zeros(code: IR) -> list[IR]:
    return [_ROW(None)] * ROWS


@_operation
def load(code: IR, array: IR, place: IR, step: IR) -> list[IR]:
    return [code.load(row, align=8) for row in _addresses(code, array, place, step, _ROW)]


@_operation
def plus_outer(code: IR, tile: IR, u: IR, u_place: IR, step: IR, v: IR, v_place: IR) -> list[IR]:
    factors = map(code.load, _addresses(code, u, u_place, step, _NUMBER))
    row = code.load(_addresses(code, v, v_place, step, _ROW)[0], align=8)
    return [_multiply_add(code, x, row, total) for x, total in zip(factors, tile, strict=True)]


@_operation
def add_to(code: IR, array: IR, place: IR, step: IR, factor: IR, tile: IR) -> None:
    for address, row in zip(_addresses(code, array, place, step, _ROW), tile, strict=True):
        code.store(_multiply_add(code, factor, row, code.load(address, align=8)), address, align=8)


@_operation
def store_turned(code: IR, array: IR, place: IR, step: IR, tile: IR) -> None:
    rows = tile[:COLUMNS]
    for bit in (1, 2, 4):  # Each round swaps one bit of the row's number with the column's.
        low = [(c ^ bit) + COLUMNS if c & bit else c for c in range(COLUMNS)]
        rows = [
            _shuffle(code, rows[r & ~bit], rows[r | bit], [c | r & bit for c in low])
            for r in range(COLUMNS)
        ]
    for address, row in zip(_addresses(code, array, place, step, _ROW), rows, strict=False):
        code.store(row, address, align=8)


@_operation
def prefetch(code: IR, array: IR, place: IR) -> None:
    address = _addresses(code, array, place, place, ir.IntType(8))[0]
    _call(code, "llvm.prefetch.p0", ir.VoidType(), address, *map(_INTEGER, (0, 3, 1)))


def check() -> None:
    """Raise an error unless every operation compiles, and together they give the right answer."""
    x = np.arange(float(ROWS * COLUMNS))
    tile = x.reshape(ROWS, COLUMNS) + 2 * np.outer(x[:ROWS], x[:COLUMNS])
    _use_each(x)
    if x[: COLUMNS**2].tolist() != tile[:COLUMNS].T.ravel().tolist():
        raise ArithmeticError("vector tiles compute wrongly")


@kernel()
def _use_each(x: Vector) -> None:
    prefetch(x, 0)
    add_to(x, 0, COLUMNS, 2.0, plus_outer(zeros(), x, 0, 1, x, 0))
    store_turned(x, 0, COLUMNS, load(x, 0, COLUMNS))


def _addresses(code: IR, array: IR, place: IR, step: IR, kind: IR) -> list[IR]:
    places = [code.add(place, code.mul(step, step.type(row))) for row in range(ROWS)]
    return [code.bitcast(code.gep(array, [place]), kind.as_pointer()) for place in places]


def _multiply_add(code: IR, number: IR, row: IR, total: IR) -> IR:
    first = code.insert_element(_ROW(None), number, _INTEGER(0))
    spread = _shuffle(code, first, first, [0] * COLUMNS)
    return _call(code, f"llvm.fmuladd.v{COLUMNS}f64", _ROW, spread, row, total)


def _shuffle(code: IR, first: IR, second: IR, picks: list[int]) -> IR:
    return code.shuffle_vector(first, second, ir.VectorType(_INTEGER, COLUMNS)(picks))


def _call(code: IR, name: str, result: IR, *arguments: IR) -> IR:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return code.call(get_or_insert_function(code.module, kind, name), arguments)
