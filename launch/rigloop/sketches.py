"""An Arduino sketch for a task, ready for the user's own sensors and motors."""

from importlib.resources import files
from pathlib import Path
from string import Template

from rigloop_controller.export.references import described
from rigloop_controller.export.syntax import braced, comment, labelled, literal, unit_of
from rigloop_protocol.common.errors import InputError
from rigloop_protocol.common.files import make_folder, replacing
from rigloop_protocol.task.references import signal_of
from rigloop_protocol.task.schema import Task
from rigloop_simulator.gate import MAX_HELD_TICKS
from rigloop_simulator.plants.serial import BAUD

_BOARD = files("rigloop_simulator.bridges") / "board"
_LINK = "rigloop_link.h"
_SHORTEST_TIMEOUT_MS = 20  # USB and a busy computer can be this late.
_ASK = """\
static_assert(policy_REFERENCE_SIZE == {count}, "policy.h is for another task");

// What to ask of the policy when it runs alone. NAN, or a value out of range, leaves the last.
void ask(const float *readings, float *reference) {{
  (void)readings;
{lines}
}}
"""
_ACT_ON_REFERENCES = """\
float reference[policy_REFERENCE_SIZE];
    ask(readings, reference);
    policy_act(&state, readings, reference, command);"""


def write_sketch(task: Task, folder: Path) -> Path:
    """Write a sketch and the link's header into a folder. Return the sketch's path."""
    sketch = folder / f"{folder.resolve().name}.ino"  # Arduino's tools insist on this name.
    if sketch.exists():
        raise InputError(f"{sketch} exists, and your changes would be lost. Choose another folder.")
    make_folder(folder, parents=False)
    link = (_BOARD / _LINK).read_text("utf-8")
    for path, text in ((folder / _LINK, link), (sketch, _sketch(task))):
        with replacing(path) as draft:
            draft.write_text(text, encoding="utf-8")
    return sketch


def _sketch(task: Task) -> str:
    action, plant = task.action, task.plant or {}
    sensed = dict(task.measured)
    sensed |= {name: signal_of(task, name) for name, each in task.reference.items() if each.column}
    sense = [
        f"  readings[{place}] = analog(SENSOR_PINS[{place}]);  // "
        + labelled(name, unit_of(signal))
        for place, (name, signal) in enumerate(sensed.items())
    ]
    drive = [
        f"  // command[{place}] is {labelled(name, unit)}, from {low:g} to {high:g}."
        for place, (name, unit, (low, high)) in enumerate(
            zip(action.names, action.units, action.ranges, strict=True)
        )
    ]
    held_ms = round((1 + MAX_HELD_TICKS) * task.period * 1000)
    return Template((_BOARD / "sketch.ino").read_text("utf-8")).substitute(
        task=comment(task.name),
        names=",".join(sensed),  # They are identifiers.
        reading_count=len(sensed),
        sensor_pins=braced(["UNWIRED"] * len(sensed)),
        command_count=len(action.names),
        safe=braced(map(literal, action.safe_command)),
        largest=literal(max(map(abs, action.ranges[0])) or 1),
        timeout_ms=max(held_ms, _SHORTEST_TIMEOUT_MS),
        baud=int(plant.get("baud", BAUD)) if plant.get("kind") == "serial" else BAUD,
        sense="\n".join(sense),
        drive="\n".join(drive),
        references=_references(task, list(sensed)),
        act=_ACT_ON_REFERENCES if task.reference else "policy_act(&state, readings, command);",
    )


def _references(task: Task, sensed: list[str]) -> str:
    """Return the function that gives the references of a policy that runs alone."""
    lines = [
        f"  reference[{place}] = {f'readings[{sensed.index(name)}]' if name in sensed else 'NAN'};"
        f"  // {labelled(name, described(task, name))}"
        for place, name in enumerate(task.reference)
    ]
    return _ASK.format(count=len(lines), lines="\n".join(lines)) if lines else ""
