"""From the unit that a signal is declared in to SI units and radians."""

import math
import re
import unicodedata
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import TypeAlias

from rigloop_protocol.common.errors import InputError, choices
from rigloop_protocol.task.schema import Signal

Terms: TypeAlias = Mapping[str, float]
"""A product of powers of units, such as {"mm": 1, "s": -2}."""

TIME_UNITS = {
    **dict.fromkeys(["s", "sec", "secs", "second", "seconds"], 1.0),
    **dict.fromkeys(["ms", "msec", "millis", "milliseconds"], 1e-3),
    **dict.fromkeys(["us", "µs", "μs", "usec", "micros", "microseconds"], 1e-6),
    **dict.fromkeys(["ns", "nsec", "nsecs", "nanosec", "nanoseconds"], 1e-9),
    **dict.fromkeys(["min", "minutes"], 60.0),
    **dict.fromkeys(["h", "hours"], 3600.0),
    "days": 86400.0,
}
# Each SI unit, with the size of every unit of its kind. Temperatures and percentages are never
# converted, so each of their scales is a kind of its own.
_KINDS: dict[str, dict[str, float]] = {
    "1": {},
    "m": {"km": 1e3, "cm": 0.01, "mm": 1e-3, "um": 1e-6, "μm": 1e-6, "in": 0.0254, "ft": 0.3048},
    "rad": {
        **{"radians": 1.0, "mrad": 1e-3, "rev": math.tau, "turns": math.tau},
        **dict.fromkeys(["deg", "°", "degree", "degrees"], math.pi / 180),
    },
    "rad/s": {"rpm": math.tau / 60, "dps": math.pi / 180},
    "s": TIME_UNITS,
    "kg": {"g": 1e-3},
    "m^3": {"L": 1e-3, "mL": 1e-6},
    "N": {"mN": 1e-3, "kN": 1e3},
    "Nm": {"mNm": 1e-3},
    "V": {"volt": 1.0, "volts": 1.0, "mV": 1e-3},
    "A": {"ampere": 1.0, "amps": 1.0, "mA": 1e-3},
    "W": {"mW": 1e-3, "kW": 1e3},
    "J": {},
    "Pa": {"hPa": 100.0, "kPa": 1e3, "mbar": 100.0, "bar": 1e5, "psi": 6894.757293168},
    "Hz": {"kHz": 1e3},
    "K": {"kelvin": 1.0},
    "degC": dict.fromkeys(["°C", "C", "celsius"], 1.0),
    "degF": dict.fromkeys(["°F", "F", "fahrenheit"], 1.0),
    "percent": {"%": 1.0},
}
OWN_SCALES = ("K", "degC", "degF", "percent")
_UNITS = {
    name: (size, si)
    for si, sizes in _KINDS.items()
    for name, size in ({si: 1.0} | sizes).items()
    if name not in ("rad/s", "m^3")
}
_DERIVED: dict[str, Terms] = {
    "1": {},
    "rad/s": {"rad": 1, "s": -1},
    "m^3": {"m": 3},
}
_NAMED: dict[str, Terms] = {
    "N": {"kg": 1, "m": 1, "s": -2},
    **{name: {"kg": 1, "m": 2, "s": -2} for name in ("Nm", "J")},
    "W": {"kg": 1, "m": 2, "s": -3},
    "V": {"kg": 1, "m": 2, "s": -3, "A": -1},
    "Pa": {"kg": 1, "m": -1, "s": -2},
    "Hz": {"s": -1},
}
_AMBIGUOUS = {
    "g": "grams or gravity. Give `scale`, its size in SI units: 0.001 or 9.80665",
    r"ms\^?-\d": 'of metres and seconds, or of milliseconds. Write it as in "m/s" or "1/ms"',
}
# Letter case tells milli from mega, so only words may be written in any case.
_WORDS = {name for name in _UNITS if len(name) > 2 and name.islower()}


@lru_cache(maxsize=1024)
def terms_of(unit: str) -> Terms:
    """Return the known units that one such as `mm/s^2` is made of."""
    text = unicodedata.normalize("NFKC", unit.replace("º", "°")).replace("−", "-").strip()
    text = re.sub(r"\s*([/*·.^])\s*", r"\1", text.replace("**", "^"))
    # A temperature is not an angle times a unit.
    text = re.sub(r"(?i)(?:°|deg(?:rees)?) ?([CFK])\b", lambda x: x[1].upper(), text)
    for pattern, meanings in _AMBIGUOUS.items():
        if re.fullmatch(pattern, text):
            raise InputError(f'"{unit}" could be {meanings}.')
    found, terms = [], re.split(r"([/*·. ])", text or "1")
    for joint, term in zip(["*", *terms[1::2]], terms[::2], strict=False):
        powered = re.fullmatch(r"(\D+?)\^?(-?\d)", term)
        name, power = (powered[1], int(powered[2])) if powered else (term, 1)
        if name not in _UNITS and name.lower() not in _WORDS:
            raise InputError(
                f'"{name or unit}" is not a known unit. Give `scale`, its size in SI units, or '
                f"choose another. {choices(name, _UNITS, 'The units are')}"
            )
        known = name if name in _UNITS else name.lower()
        found.append(({known: 1}, -power if joint == "/" else power))
    if sum(abs(power) for _, power in found) > 30:
        raise InputError(f'"{unit}" has too many terms. Give `scale`, its size in SI units.')
    return product(found)


def product(factors: Iterable[tuple[Terms, float]]) -> Terms:
    """Return the product of units, each to a power."""
    result: dict[str, float] = {}
    for terms, outer in factors:
        for name, power in terms.items():
            result[name] = result.get(name, 0) + power * outer
    return {name: power for name, power in result.items() if power and name != "1"}


def unit_factor(unit: str) -> float:
    """Return the size of a unit in SI units."""
    return math.prod(_UNITS[name][0] ** power for name, power in terms_of(unit).items())


def in_si(terms: Terms) -> Terms:
    """Return the SI unit of the same kind: N/m for kN/mm."""
    kinds = ((_UNITS[name][1], power) for name, power in terms.items())
    return product((_DERIVED.get(si, {si: 1}), power) for si, power in kinds)


def dimension(terms: Terms) -> Terms:
    """Return a unit's dimension in base units. An angle is one, so that rpm is not Hz."""
    return product((_NAMED.get(si, {si: 1}), power) for si, power in in_si(terms).items())


def spelled(terms: Terms) -> str:
    """Return a unit as an expression takes it, such as `mm/s^2`."""
    text = ""
    for name, power in sorted(terms.items(), key=lambda term: term[1] < 0):
        joint, power = ("", power) if not text else ("/" if power < 0 else "*", abs(power))
        word = _UNITS[name][1] if name in ("%", "C", "F") else name
        text += joint + word + (f"^{power:g}" if power != 1 else "")
    return text


def is_unit(text: str) -> bool:
    try:
        return bool(text) and unit_factor(text) > 0
    except InputError:
        return False


def other_temperature(one: str, other: str) -> bool:
    """Return whether two units are different scales of temperature, which are never converted."""
    pattern = r"(?:°|o|deg(?:rees)?)? ?([cfk])(?:elsius|ahrenheit|elvin)?(/.*)?"
    texts = (unicodedata.normalize("NFKC", unit).strip().lower() for unit in (one, other))
    found = filter(None, (re.fullmatch(pattern, unit) for unit in texts))
    return len({"c" if each[1] == "k" and each[2] else each[1] for each in found}) == 2  # K/s, °C/s


def conversion(signal: Signal) -> tuple[float, float]:
    """Return (scale, offset), where SI value = measured value · scale + offset."""
    return unit_factor(signal.unit) if signal.scale is None else signal.scale, signal.offset
