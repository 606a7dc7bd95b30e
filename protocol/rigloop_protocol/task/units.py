"""From the unit that a signal is declared in to SI units and radians."""

import math
import re

from rigloop_protocol.errors import InputError, choices
from rigloop_protocol.task.schema import Signal

_FACTORS = {
    **dict.fromkeys(["1", "m", "s", "rad", "N", "Nm", "V", "A", "W", "J", "Pa", "Hz", "kg"], 1.0),
    **dict.fromkeys(["K", "degC", "°C", "C", "%"], 1.0),
    **dict.fromkeys(["mm", "ms", "mrad", "mN", "mV", "mA", "mW", "g", "L"], 1e-3),
    **dict.fromkeys(["um", "µm", "us", "µs"], 1e-6),
    **dict.fromkeys(["km", "kN", "kW", "kPa"], 1e3),
    **dict.fromkeys(["deg", "°"], math.pi / 180),
    "rev": math.tau,
    "rpm": math.tau / 60,
    "cm": 0.01,
    "in": 0.0254,
    "ft": 0.3048,
    "min": 60.0,
    "h": 3600.0,
    "bar": 1e5,
}


def unit_factor(unit: str) -> float:
    """Return the size of a unit, such as `mm/s^2`, in SI units."""
    factor = 1.0
    spelled = unit.replace("²", "^2").replace("³", "^3").replace(" ", "")
    for joint, name, power in re.findall(r"([/*·]?)([^/*·^]+)(?:\^(\d))?", spelled):
        if name not in _FACTORS:
            raise InputError(
                f'"{name}" is not a known unit. Give `scale`, its size in SI units, or choose '
                f"another. {choices(name, _FACTORS, 'The units are')}"
            )
        factor *= _FACTORS[name] ** (int(power or 1) * (-1 if joint == "/" else 1))
    return factor


def conversion(signal: Signal) -> tuple[float, float]:
    """Return (scale, offset), where SI value = measured value · scale + offset."""
    return unit_factor(signal.unit) if signal.scale is None else signal.scale, signal.offset
