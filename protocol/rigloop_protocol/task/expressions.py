"""Users' expressions: arithmetic over named values, and nothing else.

Python's parser reads the text, and only the forms listed here become part of a program. Nothing is
ever evaluated by Python.
"""

import ast
import keyword
import math
import operator
import re
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache, reduce
from typing import TypeAlias

from rigloop_protocol.common.errors import InputError, choices
from rigloop_protocol.program import maths
from rigloop_protocol.program.graph import Value, as_value
from rigloop_protocol.task.units import is_unit, unit_factor

MAX_LENGTH = 2000
MAX_DEPTH = 100

Scope: TypeAlias = Mapping[str, Value]

NUMBER = r"(?:\d(?:_?\d)*(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?"
# A unit has no spaces and is never called, which tells `2 m/min` from `2 m / h` and `min(a, b)`.
_TERM = r"(?:°?[^\W\d]+\d?|°)(?![\w(])(?:\*\*-?\d(?![\d.]))?"
_QUANTITY = re.compile(
    rf"(?<![\w.])(?!0[xX]|0[bo]\d)({NUMBER})(?![eE][-+]?\d|_) ?({_TERM}(?:[/*·]{_TERM})*)"
)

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
    with quoting(text):
        return _value(parse(text), scope, before, depth=0)


def condition(text: str, scope: Scope) -> Value:
    """Return 1 where an expression is true, and 0 elsewhere."""
    return abs(evaluate(text, scope)) > 0


def names_in(text: str) -> list[str]:
    """Return the names that an expression takes from its scope."""
    with quoting(text):
        nodes = list(ast.walk(parse(text)))
    called = {node.func for node in nodes if isinstance(node, ast.Call)}
    names = [node.id for node in nodes if isinstance(node, ast.Name) and node not in called]
    return [name for name in dict.fromkeys(names) if name != "pi"]


@contextmanager
def quoting(text: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        shown = text if len(text) <= 80 else f"{text[:77]}..."
        raise InputError(f'in "{shown}", {error}') from None


@lru_cache(maxsize=1024)
def parse(text: str) -> ast.expr:
    """Return an expression's tree, in which `12 deg` stands as `12["deg"]`."""
    if len(text) > MAX_LENGTH:
        raise InputError(f"there are more than {MAX_LENGTH} characters. Shorten it.")
    # Comments go first, or joining the lines would make each hide all that follows it.
    line = " ".join(re.sub("#.*", "", text).split())
    if not line:
        raise InputError("nothing is written yet. Give an expression, such as -x ** 2.")
    # People write powers with ^, which Python would read with the wrong precedence.
    line = _QUANTITY.sub(_with_unit, line.replace("^", "**"))
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.parse(line, mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        cause = getattr(error, "msg", "too deeply nested")
        remedy = "Write it as in: abs(x) > 20 mm or y < 0"
        if "%" in line:
            remedy = "The sign % gives a remainder. Write a percentage as in: duty > 80 percent"
        raise InputError(f"the arithmetic cannot be read ({cause}). {remedy}") from None


def _with_unit(found: re.Match[str]) -> str:
    """Bind a number to as much of what follows it as is a unit. In `2 m/x`, that is `m`."""
    number, rest = found.groups()
    first = re.split(r"[/*·]", rest)[0]
    if keyword.iskeyword(first) and first != "in":
        return found[0]
    ends = [joint.start() for joint in re.finditer(r"/|·|(?<!\*)\*(?!\*)|$", rest)]
    for end in reversed(ends):
        if is_unit(rest[:end]):
            return f"{number}[{rest[:end]!r}]{rest[end:]}"
    raise InputError(
        f'"{rest[: ends[0]]}" follows a number, and is not a unit with one meaning. Use one such '
        "as mm, deg, rpm or m/s^2, or put * in between."
    )


def _value(node: ast.expr, scope: Scope, before: Scope | None, depth: int) -> Value:
    if depth > MAX_DEPTH:
        raise InputError(f"operations are nested more than {MAX_DEPTH} deep. Simplify it.")

    def of(child: ast.expr) -> Value:
        return _value(child, scope, before, depth + 1)

    match node:
        case ast.Constant(value=int() | float() as number) if abs(number) < 1e300:
            return as_value(number)
        case ast.Subscript(ast.Constant() as bare, ast.Constant(str(unit))):
            return of(bare) * unit_factor(unit)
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
