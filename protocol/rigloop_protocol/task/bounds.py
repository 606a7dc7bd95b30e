"""Bounds that carry a unit, such as `speed = ["-5 rpm", "5 rpm"]`."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec

from rigloop_protocol.common.errors import InputError
from rigloop_protocol.common.validation import located, validate
from rigloop_protocol.task.dimensions import Measure, check_fits, measure_of
from rigloop_protocol.task.expressions import NUMBER
from rigloop_protocol.task.schema import Signal, Task, parts
from rigloop_protocol.task.units import terms_of, unit_factor

_BOUND = re.compile(rf"\s*([-+−]?{NUMBER})(?![\d.]|[eE][-+]?\d)\s*(\S.*)")


class Quantity(float):
    """A number in SI units, which remembers how it was written so that it is stored that way."""

    def __new__(cls, text: str) -> "Quantity":
        if (found := _BOUND.fullmatch(text)) is None:
            raise InputError(f'"{text}" is not a number with a unit. Write it as in "-5 rpm".')
        value = float(found[1].replace("−", "-")) * unit_factor(found[2])
        if abs(value) > 1e100:
            raise InputError(f'"{text}" is too large. Give a smaller number.')
        return super().__new__(cls, value)

    def __init__(self, text: str) -> None:
        self.text = text

    def __getnewargs__(self) -> tuple[Any]:
        return (self.text,)

    @property
    def unit(self) -> str:
        return _BOUND.sub(r"\2", self.text)


def validated_task(tables: dict[str, Any]) -> Task:
    """Return the task in some tables, with each bound that has a unit as a `Quantity`."""
    for path in ("start.*", "collect.start.*", "state.*.limits", "extra.*.limits"):
        tables = _converted(tables, path.split("."), "")
    # The library takes only plain floats, so quantities are put back afterwards.
    bounded = {key: tables[key] for key in ("start", "collect", "state", "extra") if key in tables}
    plain = tables | msgspec.to_builtins(bounded, enc_hook=float)
    # One by one first, because the library's errors leave out the keys of a table.
    for table in ("state", "extra"):
        for name, signal in validate(plain.get(table, {}), dict[str, Any], table).items():
            validate(signal, Signal, f"{table}.{name}")
    task: Task = _restored(validate(plain, Task), bounded)
    return task


def _restored(value: Any, written: Any) -> Any:
    if isinstance(value, msgspec.Struct):
        fields = {key: _restored(getattr(value, key), item) for key, item in written.items()}
        return msgspec.structs.replace(value, **fields)
    if isinstance(value, dict):
        return {key: _restored(item, written[key]) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_restored, value, written))
    return written if isinstance(written, Quantity) else value


def _converted(value: Any, path: list[str], place: str) -> Any:
    if path and isinstance(value, dict):
        return {
            key: _converted(item, path[1:], f"{place}.{key}") if path[0] in (key, "*") else item
            for key, item in value.items()
        }
    if not path and isinstance(value, list | tuple):
        return [_converted(item, path, place) for item in value]
    if not path and isinstance(value, str) and not re.fullmatch(rf"-?{NUMBER}", value):
        with located(place[1:]):
            return Quantity(value)
    return value


def starts_of(task: Task) -> Iterator[tuple[str, str, float]]:
    """Yield the place, the name and the value of each bound of a start."""
    for table, start in (("collect.start", task.collect.start or {}), ("start", task.start)):
        for name, span in start.items():
            yield from ((f"{table}.{name}", name, bound) for bound in parts(span))


def check_bounds(task: Task) -> None:
    """Refuse a bound whose unit is not of its signal's kind."""
    limits = [("limits", n, x) for n, signal in task.signals.items() for x in signal.limits or ()]
    for place, name, bound in [*starts_of(task), *limits]:
        if isinstance(bound, Quantity):
            with located(place):
                number = Measure(terms_of(bound.unit), numbers=(bound.text,))
                check_fits(number, measure_of(task, name))
