"""Values that record the arithmetic done on them."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from enum import IntEnum, auto
from typing import Any, NoReturn, TypeAlias


class Op(IntEnum):
    """What a value is. All but the first three are instructions; true is 1 and false is 0."""

    INPUT = auto()
    CONSTANT = auto()
    MEMORY = auto()
    COPY = auto()
    ADD = auto()
    SUBTRACT = auto()
    MULTIPLY = auto()
    DIVIDE = auto()
    SCALE_ADD = auto()  # a * number + b
    MULTIPLY_ADD = auto()  # a * b + c
    LESS = auto()
    LESS_EQUAL = auto()
    EQUAL = auto()
    WHERE = auto()  # b if a else c
    MINIMUM = auto()  # Both extremes pass a NaN on.
    MAXIMUM = auto()
    ABS = auto()
    FLOOR = auto()
    SINGLE = auto()  # a, rounded to a 32-bit float
    SQRT = auto()
    EXP = auto()
    SIN = auto()
    COS = auto()
    RANDOM = auto()  # Uniform on [0, 1): a hash of a, b and number.
    LOOKUP = auto()  # table[a]; the first entry if a is out of range
    GATHER = auto()  # The same, in a table of parameters.
    POWER = auto()
    LOG = auto()
    TAN = auto()
    ASIN = auto()
    ACOS = auto()
    ATAN = auto()
    ATAN2 = auto()
    TANH = auto()


_serials = itertools.count()


class Value:
    """A number that is known only when the program runs."""

    __slots__ = ("arguments", "number", "op", "serial", "table")
    __array_ufunc__ = None  # Makes `numpy_float * value` come to __rmul__.

    def __init__(
        self, op: Op, *arguments: Operand, number: float = 0.0, table: Sequence[Any] = ()
    ) -> None:
        self.op = op
        self.arguments = tuple(map(as_value, arguments))
        self.number = number
        self.table = table
        self.serial = next(_serials)  # Arguments are older, so this orders a computation.

    def is_constant(self, number: float) -> bool:
        return self.op is Op.CONSTANT and self.number == number

    def __add__(self, other: Operand) -> Value:
        other = as_value(other)
        if self.is_constant(0):
            return other
        return self if other.is_constant(0) else Value(Op.ADD, self, other)

    def __sub__(self, other: Operand) -> Value:
        other = as_value(other)
        return self if other.is_constant(0) else Value(Op.SUBTRACT, self, other)

    def __mul__(self, other: Operand) -> Value:
        other = as_value(other)
        if self.is_constant(1):
            return other
        return self if other.is_constant(1) else Value(Op.MULTIPLY, self, other)

    def __truediv__(self, other: Operand) -> Value:
        other = as_value(other)
        if self.op is other.op is Op.CONSTANT and other.number:
            return as_value(self.number / other.number)
        return self if other.is_constant(1) else Value(Op.DIVIDE, self, other)

    def __pow__(self, other: Operand) -> Value:
        other = as_value(other)
        if other.op is Op.CONSTANT and other.number in range(1, 9):
            return self if other.number == 1 else self ** (other.number - 1) * self
        return Value(Op.POWER, self, other)

    def __neg__(self) -> Value:
        return as_value(-self.number) if self.op is Op.CONSTANT else self * -1

    def __abs__(self) -> Value:
        return Value(Op.ABS, self)

    def __rsub__(self, other: float) -> Value:
        return as_value(other) - self

    def __rtruediv__(self, other: float) -> Value:
        return as_value(other) / self

    def __lt__(self, other: Operand) -> Value:
        return Value(Op.LESS, self, other)

    def __le__(self, other: Operand) -> Value:
        return Value(Op.LESS_EQUAL, self, other)

    def __gt__(self, other: Operand) -> Value:
        return Value(Op.LESS, other, self)

    def __ge__(self, other: Operand) -> Value:
        return Value(Op.LESS_EQUAL, other, self)

    def __and__(self, other: Value) -> Value:
        return FALSE if self.is_constant(0) or other.is_constant(0) else self * other

    def __or__(self, other: Value) -> Value:
        if self.is_constant(0) or other is TRUE:
            return other
        return self if other.is_constant(0) else Value(Op.MAXIMUM, self, other)

    def __invert__(self) -> Value:
        return as_value(not self.number) if self.op is Op.CONSTANT else Value(Op.EQUAL, self, 0)

    def __bool__(self) -> NoReturn:
        raise TypeError("a Value is not known yet: branch with maths.where, combine with & | ~")

    __radd__ = __add__
    __rmul__ = __mul__


Operand: TypeAlias = Value | float


class Memory(Value):
    """What `next` was when the program last ran; `initial` before that."""

    __slots__ = ("next",)

    def __init__(self, initial: float = 0.0) -> None:
        super().__init__(Op.MEMORY, number=initial)
        self.next: Value = self


def as_value(operand: Operand) -> Value:
    return operand if isinstance(operand, Value) else Value(Op.CONSTANT, number=float(operand))


def inputs(count: int) -> list[Value]:
    """Return values that the caller supplies: on each run, or now and then as parameters."""
    return [Value(Op.INPUT) for _ in range(count)]


FALSE = as_value(0)
TRUE = as_value(1)
