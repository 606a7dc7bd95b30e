"""What `rigloop identify` says of a model."""

import textwrap
from collections.abc import Iterator
from typing import Any

from rigloop_protocol.task.units import conversion
from rigloop_simulator.identified.terms import Source, Term
from rigloop_trainer.identification import Identification
from rigloop_trainer.identification.equations import equations_of
from rigloop_trainer.identification.poles import Gain, Mode, gains_of, modes_of

WIDTH = 100
MOST = 12  # modes or gains that are listed


def model_summary(identified: Identification) -> tuple[dict[str, Any], str]:
    """Return the figures, in the task's declared units, and the same in words."""
    task, model = identified.task, identified.model
    equations = equations_of(task, model)
    modes, gains = modes_of(identified), gains_of(identified)
    scales = {name: abs(conversion(signal)[0]) for name, signal in task.measured.items()}
    errors = {
        name: {"error": each.error / scales[name], "unchanged": each.unchanged / scales[name]}
        for name, each in identified.predictions.items()
    }
    fields = {
        "delay": identified.delay,
        "delays": dict(zip(model.commands, model.delays, strict=True)),
        "horizon": identified.horizon,
        "errors": errors,
        "equations": equations,
        "modes": [mode._asdict() for mode in modes],
        "gains": [gain._asdict() for gain in gains],
        "actuators": {
            n: a._asdict() for n, a in zip(model.commands, model.actuators(), strict=True)
        },
        "findings": [finding._asdict() for finding in identified.findings],
    }
    sections = {
        f"Over a tick of {task.period:g} s, where Δ is the change over the last one:": equations,
        "Delay and flaws:": list(_flaws(identified)),
        "About the middle of the log:": [
            *map(_mode, modes[:MOST]),
            *(_gain(identified, gain) for gain in gains[:MOST]),
        ],
        f"Held-out error over {_ticks(identified.horizon, task.period)}:": [
            f"{name}: {_in_unit(identified, name, each['error'])}, which is "
            f"{each['error'] / each['unchanged']:.1%} of the error of guessing no change"
            for name, each in errors.items()
            if each["unchanged"]
        ],
    }
    lines = []
    for heading, items in sections.items():
        lines += [heading] * bool(items)
        lines += [
            textwrap.fill(i, WIDTH, initial_indent="  ", subsequent_indent=" " * 6) for i in items
        ]
    return fields, "\n".join(lines + [finding.words for finding in identified.findings])


def _flaws(identified: Identification) -> Iterator[str]:
    task, model = identified.task, identified.model
    each = zip(model.commands, task.action.units, model.delays, model.actuators(), strict=True)
    for (name, unit, delay, actuator), ends in zip(each, task.action.ranges, strict=True):
        sizes = {
            "friction worth ": abs(actuator.friction),
            "a dead zone of ±": actuator.dead_zone,
            "backlash of ±": actuator.backlash,
        }
        flaws = [f"{what}{size:.3g} {unit}".rstrip() for what, size in sizes.items() if size]
        for end, limit in zip(ends, (actuator.low, actuator.high), strict=True):
            if abs(end - limit) > 1e-9 * (ends[1] - ends[0]):
                flaws.append(f"saturation at {limit:.3g} {unit}".rstrip())
        late = "no effect" if delay is None else f"a delay of {_ticks(delay, task.period)}"
        yield f"{name}: {', '.join([late, *flaws])}"
    weight, sources = model.weight_of(), [variable.source for variable in model.variables]
    for place, (name, signal) in enumerate(task.measured.items()):
        sensor, (scale, offset) = model.sensors[place], conversion(signal)
        noise = weight.get(Term("sensor_noise", Source("signal", place)), 0)
        sizes = {
            "noise of ": noise * (noise > sensor.quantum / 10),
            "steps of ": sensor.quantum,
            "backlash of ±": weight.get(Term("backlash", Source("signal", place)), 0),
        }
        flaws = [
            w + _in_unit(identified, name, abs(size / scale)) for w, size in sizes.items() if size
        ]
        stops = (stop for stop in (sensor.lowest, sensor.highest) if stop is not None)
        flaws += [f"a stop at {_in_unit(identified, name, (x - offset) / scale)}" for x in stops]
        if Source("load", place) in sources:
            flaws.append("a load that drifts")
        if flaws:
            yield f"{name}: {', '.join(flaws)}"


def _mode(mode: Mode) -> str:
    real, imaginary = mode.pole
    pole = f"pole {real:.5g}" + f" ± {imaginary:.4g}i" * bool(imaginary)
    if mode.frequency is not None:
        return f"{pole}: a mode of {mode.frequency:.4g} Hz, with damping {mode.damping:.3g}"
    if mode.time_constant is None:
        return f"{pole}: an integrator"
    what = "a time constant of" if mode.time_constant > 0 else "unstable, growing e-fold in"
    return f"{pole}: {what} {abs(mode.time_constant):.4g} s"


def _gain(identified: Identification, gain: Gain) -> str:
    action = identified.task.action
    part = action.names.index(gain.command)
    unit = action.units[part] or "unit"
    # A tick more is only the way through another state.
    later = gain.delay > (identified.model.delays[part] or 0) + 1
    after = f", after {_ticks(gain.delay, identified.task.period)}" * later
    rate = {0: "", 1: " a second"}.get(gain.integrators, f" per s^{gain.integrators}")
    size = _in_unit(identified, gain.signal, gain.gain)
    return f"gain from {gain.command} to {gain.signal}: {size}{rate} for each {unit}{after}"


def _in_unit(identified: Identification, name: str, size: float) -> str:
    return f"{size:.4g} {identified.task.measured[name].unit}".rstrip()


def _ticks(count: int, period: float) -> str:
    return f"{count} tick{'s' * (count != 1)} ({count * period:.4g} s)"
