"""How numbers, operators and users' words are spelled in C."""

import math
import re
import textwrap
from collections.abc import Iterable
from enum import IntEnum
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from rigloop_protocol.task.schema import Signal

Real: TypeAlias = Literal["float", "double"]
WIDTH = 100


class Binding(IntEnum):
    """C's precedence. `&&` and `||` share a level, since compilers want brackets between them."""

    CHOICE = 0
    LOGIC = 1
    COMPARISON = 2
    SUM = 3
    PRODUCT = 4
    UNARY = 5


class Expression(NamedTuple):
    text: str
    binding: Binding = Binding.UNARY
    flag: bool = False
    """Whether it is an int that is 0 or 1, and not a real number."""

    def above(self, binding: Binding) -> str:
        """Return the text, in brackets unless it binds more tightly than `binding`."""
        return self.text if self.binding > binding else f"({self.text})"

    def as_real(self, real: Real) -> "Expression":
        return Expression(f"({real}){self.above(Binding.PRODUCT)}") if self.flag else self

    def as_flag(self) -> "Expression":
        return self if self.flag else infix(self, "!=", Expression("0"))


_BINDING_OF = {
    **dict.fromkeys(["&&", "||"], Binding.LOGIC),
    **dict.fromkeys(["<", "<=", "==", "!="], Binding.COMPARISON),
    **dict.fromkeys("+-", Binding.SUM),
    **dict.fromkeys("*/", Binding.PRODUCT),
}


def infix(left: Expression, operator: str, right: Expression) -> Expression:
    """Return `left operator right`, bracketed so that it is computed in that order."""
    binding = _BINDING_OF[operator]
    if operator == "+" and right.text.startswith("-") and right.binding > binding:
        operator, right = "-", right._replace(text=right.text[1:])
    elif operator == "-" and right.text.startswith("-") and right.binding > binding:
        operator, right = "+", right._replace(text=right.text[1:])
    mixed = binding is Binding.LOGIC and {"&&": "||", "||": "&&"}[operator] in left.text
    text = left.text if left.binding is binding and not mixed else left.above(binding)
    return Expression(f"{text} {operator} {right.above(binding)}", binding, binding < Binding.SUM)


def literal(number: float, real: Real = "float") -> str:
    """Return the shortest text that gives the nearest float or double."""
    with np.errstate(over="ignore"):
        nearest = np.float32(number) if real == "float" else np.float64(number)
    if math.isfinite(nearest):
        return str(nearest) + "f" * (real == "float")
    return f"({real})" + ("NAN" if math.isnan(nearest) else "-" * (number < 0) + "INFINITY")


def comment(text: str) -> str:
    """Return a user's words without anything that could end, splice or reorder a C comment."""
    return re.sub(r"[^\w .,:/^%()+°·-]", " ", text)


def labelled(name: str, unit: str) -> str:
    return comment(f"{name} ({unit})" if unit else name)


def unit_of(signal: Signal) -> str:
    """Return what a reading of a signal is in."""
    unit = signal.unit or ("SI" if signal.scale is None else f"steps of {signal.scale:g}")
    return f"{unit}, before the offset of {signal.offset:g}" if signal.offset else unit


def folded(statement: str, indent: int = 0) -> str:
    """Return a statement or a list, broken at spaces to fit the page."""
    margin = " " * indent
    return textwrap.fill(
        statement,
        WIDTH,
        initial_indent=margin,
        subsequent_indent=margin + "    ",
        break_long_words=False,
        break_on_hyphens=False,
    )


def braced(items: Iterable[str]) -> str:
    return "{" + ", ".join(items) + "}"
