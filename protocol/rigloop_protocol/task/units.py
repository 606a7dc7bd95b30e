"""From the unit that a signal is declared in to SI units and radians."""

import math
import re
import unicodedata
from functools import lru_cache

from rigloop_protocol.common.errors import InputError, choices
from rigloop_protocol.task.schema import Signal

TIME_UNITS = {
    **dict.fromkeys(["s", "sec", "secs", "seconds"], 1.0),
    **dict.fromkeys(["ms", "msec", "millis", "milliseconds"], 1e-3),
    **dict.fromkeys(["us", "µs", "μs", "usec", "micros", "microseconds"], 1e-6),
    **dict.fromkeys(["ns", "nsec", "nanoseconds"], 1e-9),
    **dict.fromkeys(["min", "minutes"], 60.0),
    **dict.fromkeys(["h", "hours"], 3600.0),
}
_FACTORS = {
    **dict.fromkeys(["1", "m", "rad", "N", "Nm", "V", "A", "W", "J", "Pa", "Hz", "kg"], 1.0),
    **dict.fromkeys(["radians", "volts", "amps", "K", "degC", "°C", "C", "degF", "%"], 1.0),
    **dict.fromkeys(["F", "celsius", "fahrenheit", "kelvin"], 1.0),
    **dict.fromkeys(["mm", "mrad", "mN", "mNm", "mV", "mA", "mW", "g", "L"], 1e-3),
    **dict.fromkeys(["um", "μm", "mL"], 1e-6),
    **dict.fromkeys(["km", "kN", "kW", "kPa", "kHz"], 1e3),
    **dict.fromkeys(["deg", "°", "degree", "degrees", "dps"], math.pi / 180),
    **dict.fromkeys(["rev", "turns"], math.tau),
    **dict.fromkeys(["mbar", "hPa"], 100.0),
    "rpm": math.tau / 60,
    "cm": 0.01,
    "in": 0.0254,
    "ft": 0.3048,
    "bar": 1e5,
    "psi": 6894.757293168,
    **TIME_UNITS,
}
_AMBIGUOUS = {
    "g": "grams or gravity. Give `scale`, its size in SI units: 0.001 or 9.80665",
    r"ms\^?-\d": 'of metres and seconds, or of milliseconds. Write it as in "m/s" or "1/ms"',
}
# Letter case tells milli from mega, so only words may be written in any case.
_WORDS = {name: size for name, size in _FACTORS.items() if len(name) > 2 and name.islower()}


@lru_cache(maxsize=1024)
def unit_factor(unit: str) -> float:
    """Return the size of a unit, such as `mm/s^2`, in SI units."""
    spelled = unicodedata.normalize("NFKC", unit.replace("º", "°")).replace("−", "-").strip()
    spelled = re.sub(r"\s*([/*·.^])\s*", r"\1", spelled.replace("**", "^"))
    spelled = re.sub(r"(?i)(°|deg(rees)?) ?[CFK]\b", "°C", spelled)  # Not an angle times a unit.
    for pattern, meanings in _AMBIGUOUS.items():
        if re.fullmatch(pattern, spelled):
            raise InputError(f'"{unit}" could be {meanings}.')
    factor, terms = 1.0, re.split(r"([/*·. ])", spelled or "1")
    for joint, term in zip(["*", *terms[1::2]], terms[::2], strict=False):
        powered = re.fullmatch(r"(\D+?)\^?(-?\d)", term)
        name, power = (powered[1], int(powered[2])) if powered else (term, 1)
        if (size := _FACTORS.get(name) or _WORDS.get(name.lower())) is None:
            raise InputError(
                f'"{name or unit}" is not a known unit. Give `scale`, its size in SI units, or '
                f"choose another. {choices(name, _FACTORS, 'The units are')}"
            )
        factor *= size ** (-power if joint == "/" else power)
    return factor


def is_unit(text: str) -> bool:
    try:
        return bool(text) and unit_factor(text) > 0
    except InputError:
        return False


def other_temperature(one: str, other: str) -> bool:
    """Return whether two units are different scales of temperature, which are never converted."""
    pattern = r"(?:°|o|deg(?:rees)?)? ?([cfk])(?:elsius|ahrenheit|elvin)?(/.*)?"
    spelled = (unicodedata.normalize("NFKC", unit).strip().lower() for unit in (one, other))
    found = filter(None, (re.fullmatch(pattern, unit) for unit in spelled))
    return len({"c" if each[1] == "k" and each[2] else each[1] for each in found}) == 2  # K/s, °C/s


def conversion(signal: Signal) -> tuple[float, float]:
    """Return (scale, offset), where SI value = measured value · scale + offset."""
    return unit_factor(signal.unit) if signal.scale is None else signal.scale, signal.offset
