"""Open the fitted plants of format 1, whose terms were expressions."""

import re
from typing import Annotated, Any

from msgspec import Meta

from rigloop_protocol.common.errors import InputError
from rigloop_protocol.common.validation import NotNegative, Number, Settings, validate
from rigloop_simulator.identified.model import FORMAT, Model
from rigloop_simulator.identified.terms import Factor, Place, Scale, Sensor, Shape, Source, Term

_NAME = r"([ydwu]\d{1,2}(?:_\d{1,3})?)"
_NUMBER = r"(-?\d+\.?\d*(?:e[-+]?\d+)?)"
_SHAPES: dict[Shape, str] = {
    "beyond": rf"\(?z_{_NAME} - c_\1\)?",
    "linear": f"z_{_NAME}",
    "clipped": f"c_{_NAME}",
    "abs": rf"abs\(c_{_NAME}\)",
    "sign": rf"sign\({_NAME}\)",
    "sin": rf"sin\({_NAME}\)",
    "cos": rf"cos\({_NAME}\)",
    "raw": _NAME,
}
_ROLES: dict[str, Any] = {"y": "signal", "d": "rate", "w": "noise", "u": "command"}


class _Equation(Settings, frozen=True):
    terms: dict[str, list[Number]]
    noise: NotNegative = 0.0
    quantum: NotNegative = 0.0
    second_order: bool = False
    wraps: bool = False
    lowest: Number | None = None
    highest: Number | None = None
    halted_by: Place | None = None
    partner: Place | None = None


class _Format1(Settings, frozen=True):
    equations: dict[str, _Equation]
    let: dict[str, str]
    starts: Annotated[list[list[Number]], Meta(min_length=1)]
    parts: Annotated[int, Meta(ge=1, le=1000)] = 1
    memory: Place = 0


def from_format_1(table: dict[str, Any]) -> Model:
    """Return the model that gives the same readings as a format-1 table, draw for draw."""
    old = validate(table, _Format1, "plant")
    members = max((len(row) for e in old.equations.values() for row in e.terms.values()), default=1)
    sensors = []
    weights: dict[Term, list[float]] = {}
    for place, (name, e) in enumerate(old.equations.items()):
        signal = Source("signal", place)
        sensors.append(
            Sensor(name, e.quantum, e.wraps, e.lowest, e.highest, e.halted_by, e.partner)
        )
        weights |= {Term("change", signal, _factors(text)): row for text, row in e.terms.items()}
        weights[Term("sensor_noise", signal)] = [e.noise] * members
    rates = [place for place, e in enumerate(old.equations.values()) if e.second_order]
    names = [f"u{part}" for part in range(old.parts)]
    scales = {Source("command", part): (0.0, 1.0, -1.0, 1.0) for part in range(old.parts)}
    scales |= dict(_scale(name[2:], old.let) for name in old.let if name.startswith("z_"))
    listed = [Scale(source, *numbers) for source, numbers in scales.items()]
    return Model(FORMAT, sensors, names, rates, listed, [*weights], [*weights.values()], old.starts)


def _source(name: str) -> Source:
    return Source(_ROLES[name[0]], *map(int, name[1:].split("_")))


def _factors(text: str) -> tuple[Factor, ...]:
    return () if text == "1" else tuple(map(_factor, text.split(" * ")))


def _factor(text: str) -> Factor:
    for shape, pattern in _SHAPES.items():
        if found := re.fullmatch(pattern, text):
            return Factor(shape, _source(found[1]))
    raise _not_written_by_train(text)


def _scale(name: str, let: dict[str, str]) -> tuple[Source, tuple[float, float, float, float]]:
    standard = re.fullmatch(rf"\({_NAME} - {_NUMBER}\) ([*/]) {_NUMBER}", let[f"z_{name}"])
    limits = re.fullmatch(
        rf"clip\(\w+, {_NUMBER}, {_NUMBER}\)", let.get(f"c_{name}", "clip(z, -1, 1)")
    )
    if not (standard and limits and (factor := float(standard[4])) > 0):
        raise _not_written_by_train(let[f"z_{name}"])
    spread = factor if standard[3] == "/" else 1 / factor
    numbers = (float(standard[2]), spread, float(limits[1]), float(limits[2]))
    return _source(standard[1])._replace(lag=0), numbers


def _not_written_by_train(text: str) -> InputError:
    return InputError(f'the fitted plant has "{text}", which rigloop never wrote. Train it again.')
