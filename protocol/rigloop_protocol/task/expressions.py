"""Users' expressions: arithmetic over named values, and nothing else.

Python's parser reads the text, and only the forms listed here become part of a program. Nothing is
ever evaluated by Python.
"""

import ast
import math
import operator
import re
import warnings
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache, reduce
from itertools import product
from typing import TypeAlias

from rigloop_protocol.common.errors import InputError, choices
from rigloop_protocol.program import maths
from rigloop_protocol.program.graph import Value, as_value

SMALL_LEVEL = math.tau  # A number up to this may well be meant as radians or metres.
MAX_LENGTH = 2000
MAX_DEPTH = 100

Scope: TypeAlias = Mapping[str, Value]

# Each function, with the number of its arguments; None is "two or more".
FUNCTIONS: dict[str, tuple[Callable[..., Value], int | None]] = {
    "abs": (abs, 1),
    **{
        name: (getattr(maths, name), 1)
        for name in ("sign", "floor", "sqrt", "exp", "log", "wrap", "tanh")
    },
    **{name: (getattr(maths, name), 1) for name in ("sin", "cos", "tan", "asin", "acos", "atan")},
    "radians": (lambda degrees: degrees * (math.pi / 180), 1),
    "degrees": (lambda radians: radians * (180 / math.pi), 1),
    "atan2": (maths.atan2, 2),
    "hypot": (lambda x, y: maths.sqrt(x * x + y * y), 2),
    "min": (lambda *values: reduce(maths.minimum, values), None),
    "max": (lambda *values: reduce(maths.maximum, values), None),
    "clip": (maths.clip, 3),
    "where": (maths.where, 3),
}
_OPERATORS: dict[type[ast.AST], Callable[..., Value]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
    ast.Mod: lambda x, y: x - y * maths.floor(x / y),
    ast.UAdd: lambda x: x,
    ast.USub: operator.neg,
    ast.Not: operator.invert,
    ast.And: lambda x, y: ~(~x | ~y),
    ast.Or: lambda x, y: ~(~x & ~y),
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: maths.equal,
    ast.NotEq: lambda x, y: ~maths.equal(x, y),
}


def evaluate(text: str, scope: Scope, before: Scope | None = None) -> Value:
    """Return the value of an expression.

    Args:
        scope: the names that it may use.
        before: the names that it may use inside `before(...)`, if it may use that.
    """
    with _quoting(text):
        return _value(_parse(text), scope, before, depth=0)


def condition(text: str, scope: Scope) -> Value:
    """Return 1 where an expression is true, and 0 elsewhere."""
    return abs(evaluate(text, scope)) > 0


def names_in(text: str) -> list[str]:
    """Return the names that an expression takes from its scope."""
    with _quoting(text):
        nodes = list(ast.walk(_parse(text)))
    called = {node.func for node in nodes if isinstance(node, ast.Call)}
    names = [node.id for node in nodes if isinstance(node, ast.Name) and node not in called]
    return [name for name in dict.fromkeys(names) if name != "pi"]


def levels_in(text: str) -> Iterator[tuple[str, float]]:
    """Yield each name that is set against a number, as in `abs(x) > 2` or `(x - 2) ** 2`."""
    for node in ast.walk(_parse(text)):
        match node:
            case ast.Compare(left, _, others):
                sides = [left, *others]
            case ast.BinOp(ast.BinOp(left, ast.Add() | ast.Sub(), right), ast.Pow()) | ast.Call(
                ast.Name("abs"), [ast.BinOp(left, ast.Add() | ast.Sub(), right)]
            ):
                sides = [left, right]
            case _:
                continue
        bare = list(map(_unsigned, sides))
        for name, number in product(bare, bare):
            match name, number:
                case ast.Name(signal), ast.Constant(int(level) | float(level)):
                    yield signal, level


def _unsigned(node: ast.expr) -> ast.expr:
    match node:
        case ast.UnaryOp(ast.USub(), inner) | ast.Call(ast.Name("abs"), [inner]):
            return _unsigned(inner)
    return node


def alternatives_without(text: str, unknown: Collection[str]) -> str:
    """Return the condition `a or b or ...`, less each part that uses an unknown name."""
    if not any(name in unknown for name in names_in(text)):
        return text
    match _parse(text):
        case ast.BoolOp(ast.Or(), parts):
            kept = (alternatives_without(ast.unparse(part), unknown) for part in parts)
            return " or ".join(f"({part})" for part in kept)
    return "0"


@contextmanager
def _quoting(text: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        shown = text if len(text) <= 80 else f"{text[:77]}..."
        raise InputError(f'in "{shown}", {error}') from None


@lru_cache(maxsize=1024)
def _parse(text: str) -> ast.expr:
    if len(text) > MAX_LENGTH:
        raise InputError(f"there are more than {MAX_LENGTH} characters. Shorten it.")
    # Comments go first, or joining the lines would make each hide all that follows it.
    line = " ".join(re.sub("#.*", "", text).split())
    if not line:
        raise InputError("nothing is written yet. Give an expression, such as -x ** 2.")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            # People write powers with ^, which Python would read with the wrong precedence.
            return ast.parse(line.replace("^", "**"), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        cause = getattr(error, "msg", "too deeply nested")
        raise InputError(
            f"the arithmetic cannot be read ({cause}). Write it as in: abs(x) > 0.2 or y < 0"
        ) from None


def _value(node: ast.expr, scope: Scope, before: Scope | None, depth: int) -> Value:
    if depth > MAX_DEPTH:
        raise InputError(f"operations are nested more than {MAX_DEPTH} deep. Simplify it.")

    def of(child: ast.expr) -> Value:
        return _value(child, scope, before, depth + 1)

    match node:
        case ast.Constant(value=int() | float() as number) if abs(number) < 1e300:
            return as_value(number)
        case ast.Name(id=name) if name in scope:
            return scope[name]
        case ast.Name(id="pi"):
            return as_value(math.pi)
        case ast.Name(id=name):
            raise InputError(f'"{name}" is not known. {choices(name, scope, "The names here are")}')
        case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
            return _OPERATORS[type(op)](of(operand))
        case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
            return _OPERATORS[type(op)](of(left), of(right))
        case ast.BoolOp(op, operands):
            return reduce(_OPERATORS[type(op)], map(of, operands))
        case ast.Compare(left, ops, rest) if all(type(op) in _OPERATORS for op in ops):
            sides = [of(side) for side in (left, *rest)]
            return maths.every(_OPERATORS[type(op)](*sides[i : i + 2]) for i, op in enumerate(ops))
        case ast.IfExp(test, if_true, if_false):
            return maths.where(of(test), of(if_true), of(if_false))
        case ast.Call(ast.Name(id="before"), [argument], []) if before is not None:
            return _value(argument, before, None, depth + 1)
        case ast.Call(ast.Name(id=name), arguments, []):
            return _call(name, [of(argument) for argument in arguments])
    raise InputError(
        "there is more than arithmetic. Use numbers, names, functions, + - * / % **, "
        "comparisons, and, or, not."
    )


def _call(name: str, arguments: list[Value]) -> Value:
    if name not in FUNCTIONS:
        raise InputError(f'"{name}" is not a function here. {choices(name, FUNCTIONS)}')
    function, count = FUNCTIONS[name]
    if len(arguments) != (count or max(2, len(arguments))):
        raise InputError(f"{name} has {len(arguments)} arguments. Give it {count or '2 or more'}.")
    return function(*arguments)
