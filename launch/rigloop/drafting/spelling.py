"""Numbers and lines as a person would write them in a task file."""

import math
from typing import Any

import msgspec


def rounded(number: float, digits: int) -> float:
    return float(f"{number:.{digits}g}")


def inward(low: float, high: float, digits: int) -> list[float]:
    """Return a range rounded to so many digits of its width, and never widened."""
    places = digits - 1 - math.floor(math.log10(high - low))
    near = [round(float(end), places) for end in (low, high)]
    moves = [int(near[0] < low), -int(near[1] > high)]
    return [
        round(end + move * 10.0**-places, places) for end, move in zip(near, moves, strict=True)
    ]


def noted(line: str, note: str) -> str:
    return f"{line:<42}  # {note}"


def inline(name: str, /, **keys: Any) -> str:
    table = ",".join(f" {key} = {toml(value)}" for key, value in keys.items())
    return f"{name if name.isascii() else toml(name)} = {{{table and table + ' '}}}"


def toml(value: Any) -> str:
    """Spell a value as JSON does, which TOML reads alike. A header's text stays text."""
    if isinstance(value, list):
        return f"[{', '.join(map(toml, value))}]"
    whole = isinstance(value, float) and value.is_integer() and abs(value) < 1e15
    return msgspec.json.encode(int(value) if whole else value).decode().replace("\x7f", r"\u007f")
