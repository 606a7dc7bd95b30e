"""Dimensional analysis of a task's expressions: whether each number fits what it is set against.

A number with a unit must be of its signal's dimension. A bare number is SI, and is *ambiguous*
against a signal that is declared in another unit. Signals are never checked against one another,
because a reward may add an angle to a length.
"""

import ast
import math
from collections.abc import Iterator
from functools import reduce
from itertools import pairwise
from typing import NamedTuple

from rigloop_protocol.common.errors import InputError
from rigloop_protocol.common.validation import located
from rigloop_protocol.task import units
from rigloop_protocol.task.expressions import parse, quoting
from rigloop_protocol.task.schema import Signal, Task
from rigloop_protocol.task.units import Terms, dimension, is_unit, product, spelled, terms_of


class Measure(NamedTuple):
    """What is known of the unit of a signal, or of part of an expression."""

    terms: Terms = {}  # noqa: RUF012 - never changed
    exact: bool = True
    """Whether `terms` is the whole unit. If not, a number in any unit fits."""
    signal: str = ""
    """A signal that it depends on: if there is one, one that is `converted`."""
    converted: bool = False
    """Whether its value differs from what the user reads in the declared unit."""
    numbers: tuple[str, ...] = ()
    """If it depends on no signal, the numbers in it other than a bare 0."""
    bare: bool = False
    """Whether none of those has a unit."""
    no_units: str = ""
    """Why no number with a unit may be set against it, if so."""
    radians_optional: bool = False
    """Whether it is a product such as radius · angle, which is a length."""


_UNKNOWN, _RADIAN = Measure(exact=False), Measure({"rad": 1})


def measure_of(task: Task, name: str) -> Measure:
    """Return the measure of a signal, a reference or a part of the command."""
    if (reference := task.reference.get(name)) is not None and reference.tracks in task.signals:
        return measure_of(task, reference.tracks)._replace(signal=name)
    if (signal := Signal(unit=reference.unit) if reference else task.signals.get(name)) is None:
        parts = dict(zip(task.action.names, task.action.units, strict=True))
        unit = parts.get(name, task.action.units[0] if name == "action" else "")
        if is_unit(unit) and units.unit_factor(unit) != 1:
            why = f"commands are never converted. Write a bare number, in {unit}"
            return Measure(signal=name, no_units=why)
        return Measure(terms_of(unit) if is_unit(unit) else {}, is_unit(unit), name)
    if not signal.measured and not signal.unit:
        source = measure_of(task, str(signal.rate_of or signal.past))
        per_second = [(source.terms, 1), ({"s": 1}, -1 if signal.rate_of else 0)]
        return source._replace(terms=product(per_second), signal=name)
    scale, known = abs(units.conversion(signal)[0]), is_unit(signal.unit)
    terms, size = (terms_of(signal.unit), units.unit_factor(signal.unit)) if known else ({}, 1)
    if dimension(terms).keys() & set(units.OWN_SCALES):
        contrary = not math.isclose(scale, size) or bool(signal.offset)
    else:  # With an SI unit, `scale` leads to it. With another, it should be that unit's size.
        contrary = size != 1 and not math.isclose(scale, size, rel_tol=0.05)
    why = f"its scale or offset takes it out of {signal.unit}. Remove its unit, or those"
    converted = not math.isclose(scale, 1) or (contrary and bool(signal.offset))
    return Measure(terms, known, name, converted, no_units=why * contrary)


def conditions_of(task: Task, *keys: str) -> Iterator[tuple[str, str]]:
    """Yield the place and the text of `allowed_when`, and of these keys of `[episode]`."""
    yield from ((f"episode.{k}", text) for k in keys if (text := getattr(task.episode, k)))
    yield from (("action.allowed_when", text) for text in task.action.allowed_when or ())


def check_dimensions(task: Task) -> None:
    """Refuse a number whose unit is not of the kind of what it is set against."""
    keys = ("fails_when", "succeeds_when", "holds_when", "reward", "potential")
    for place, text in conditions_of(task, *keys):
        with located(place), quoting(text):
            ambiguities(task, text)
    raw = {f'signal "{name}"': signal.expression for name, signal in task.signals.items()}
    for place, formula in (raw | {"table.starts_when": task.table.starts_when}).items():
        if formula and any(isinstance(node, ast.Subscript) for node in ast.walk(parse(formula))):
            raise InputError(
                f"{place}: columns are not converted here. Write bare numbers, in their units."
            )


def ambiguities(task: Task, text: str) -> list[str]:
    """Return advice on each ambiguous number in an expression. Refuse a unit that does not fit."""
    analysis = _Analysis(task)
    analysis.measure(parse(text))
    return analysis.advice


def check_fits(number: Measure, other: Measure) -> None:
    """Refuse a number with a unit that cannot be compared with, or added to, the other side."""
    against = f'{number.numbers[0]} is set against "{other.signal}"'
    if other.no_units:
        raise InputError(f"{against}, but {other.no_units}.")
    ratio = dict(dimension(product([(number.terms, 1), (other.terms, -1)])))
    if number.radians_optional or other.radians_optional:
        ratio.pop("rad", None)
    if ratio and number.exact and other.exact:
        given, wanted = (spelled(side.terms) or "no unit" for side in (number, other))
        raise InputError(
            f"{against}, but one side has {given} and the other {wanted}. Give the number a unit "
            "of the same kind. Signals are converted already, except for temperatures."
        )


def advice_on(number: str, against: Measure) -> str:
    """Return the spellings that a bare number could have been meant as."""
    start = f'{number} against "{against.signal}"'
    if against.no_units:
        return f"{start}, where {against.no_units}, then give the number a unit"
    own, si = spelled(against.terms), spelled(units.in_si(against.terms)) or "m/m"
    if own not in ("", si):
        return f'{start}: write "{number} {own}", or "{number} {si}" as it is read now'
    example = f"{number} {si if own else 'rad'}"
    return f'{start}, which has a scale: give the number after scaling a unit, as in "{example}"'


class _Analysis:
    def __init__(self, task: Task) -> None:
        self._task = task
        self.advice: list[str] = []

    def measure(self, node: ast.expr) -> Measure:
        match node:
            case ast.Constant(number):
                return Measure(numbers=(repr(number),) * bool(number), bare=True)
            case ast.Subscript(ast.Constant(number), ast.Constant(str(unit))):
                return Measure(terms_of(unit), numbers=(f"{number!r} {unit}",))
            case ast.Name("pi"):  # Whoever writes pi is thinking in radians.
                return _UNKNOWN
            case ast.Name(name):
                return measure_of(self._task, name)
            case ast.UnaryOp(ast.USub() | ast.UAdd(), inner) | ast.Call(
                ast.Name("abs" | "wrap" | "floor" | "before"), [inner]
            ):
                return self.measure(inner)
            case ast.BinOp(left, ast.Mult() | ast.Div() as op, right):
                power = 1 if isinstance(op, ast.Mult) else -1
                return _times(self.measure(left), self.measure(right), power)
            case ast.BinOp(left, ast.Pow(), right):
                base, _ = self.measure(left), self.measure(right)
                if isinstance(right, ast.Constant) and isinstance(right.value, int | float):
                    return base._replace(terms=product([(base.terms, right.value)]))
                return base._replace(exact=False)
            case ast.BinOp(left, _, right):
                return self._alike([left, right])
            case ast.Compare(left, _, rest):
                for pair in pairwise([left, *rest]):
                    self._alike(list(pair))
            case ast.IfExp(test, one, other) | ast.Call(ast.Name("where"), [test, one, other]):
                self.measure(test)
                return self._alike([one, other])
            case ast.Call(ast.Name(name), arguments):
                return self._call(name, self._alike(arguments))
            case _:
                for child in ast.iter_child_nodes(node):
                    if isinstance(child, ast.expr):
                        self.measure(child)
        return Measure(bare=True)

    def _call(self, name: str, argument: Measure) -> Measure:
        if name in ("min", "max", "clip", "hypot"):
            return argument
        if name == "sqrt":
            return argument._replace(terms=product([(argument.terms, 0.5)]))
        if name == "radians" and argument.bare:
            return _UNKNOWN
        if name in ("radians", "degrees"):  # So converting an angle twice gives rad^2.
            turned = [
                (units.in_si(argument.terms), 1),
                (_RADIAN.terms, 1 if name[0] == "r" else -1),
            ]
            converted = argument.converted and name == "radians"
            return argument._replace(terms=product(turned), converted=converted)
        result = _RADIAN if name in ("asin", "acos", "atan", "atan2") else Measure()
        return result._replace(signal=argument.signal)

    def _alike(self, nodes: list[ast.expr]) -> Measure:
        """Return the measure of values that are compared, added or chosen among."""
        sides = [self.measure(node) for node in nodes]
        constants = [side for side in sides if not side.signal]
        signals = sorted((s for s in sides if s.signal), key=lambda side: not side.converted)
        if not signals:
            with_unit = [side for side in constants if not side.bare]
            for one, other in pairwise(side for side in with_unit if side.numbers):
                check_fits(one, other._replace(signal=other.numbers[0]))
            # A bare number must not hide behind one with a unit.
            bare = tuple(number for side in constants if side.bare for number in side.numbers)
            return Measure(numbers=bare, bare=True) if bare or not with_unit else with_unit[0]
        for constant in constants:
            if constant.bare and signals[0].converted:
                self.advice += [advice_on(number, signals[0]) for number in constant.numbers]
            for signal in signals if constant.numbers and not constant.bare else ():
                check_fits(constant, signal)
        return reduce(_either, signals)


def _either(one: Measure, other: Measure) -> Measure:
    same = other.exact and dimension(one.terms) == dimension(other.terms)
    return one._replace(exact=one.exact and same, no_units=one.no_units or other.no_units)


def _times(one: Measure, other: Measure, power: int) -> Measure:
    """Return the measure of one · other^power."""
    terms, exact = product([(one.terms, 1), (other.terms, power)]), one.exact and other.exact
    main = max(one, other, key=lambda side: (side.converted, bool(side.signal), not side.bare))
    lesser = other if main is one else one
    if main.no_units and lesser.numbers and not lesser.bare:
        check_fits(lesser, main)
    # A ratio of like things is a pure number, whatever their units.
    pure = bool(lesser.terms) and (not dimension(terms) if exact else power < 0 and not main.terms)
    return main._replace(
        terms={} if pure else terms,
        exact=exact,
        converted=main.converted and not pure,
        numbers=() if main.signal else main.numbers or lesser.numbers * main.bare,
        radians_optional=main.radians_optional or bool(one.terms and other.terms),
    )
