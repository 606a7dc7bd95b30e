"""A limit means what its writer meant, and a task does not change in place."""

import copy
import json
import math
import pickle
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

import rigloop
from helpers import task_of
from rigloop_protocol.program.compiler import compile_program
from rigloop_protocol.program.graph import inputs
from rigloop_protocol.program.runner import Runner
from rigloop_protocol.task.expressions import evaluate
from rigloop_protocol.task.file import for_collecting, task_from_tables, task_tables
from rigloop_simulator.bridges.limits import check_limits
from rigloop_simulator.stepper import Stepper

STATE = {
    "x": {"unit": "mm"},
    "angle": {"unit": "deg"},
    "speed": {"unit": "rpm"},
    "current": {"unit": "mA"},
    "heat": {"unit": "degC"},
    "duty": {"unit": "%"},
    "lean": {"unit": "rad"},
    "plain": {},
    "counts": {"scale": 0.001},
    "kept": {"unit": "deg", "scale": 1},
    "v": {"rate_of": "x"},
    "old_v": {"past": "v"},
    "old_u": {"past": "u"},
}


def rig(limit="0", **changes):
    return task_of(STATE, **{"episode.fails_when": limit, "action.unit": "mV"}, **changes)


def compute(text, h=2.0):
    given = inputs(1)
    return Runner(compile_program(given, [evaluate(text, {"h": given[0]})]))(h)[0]


@pytest.mark.parametrize(
    ("text", "value"),
    [
        *(("180 deg", math.pi), ("180°", math.pi), ("-60rpm", -math.tau), ("1.5e3 mA", 1.5)),
        *(("1 / 4 mm", 250), ("3 mm^2", 3e-6), ("(3 mm)^2", 9e-6), ("5 mm/s²", 0.005)),
        *(("36 km/h", 10), ("36 km / h", 18_000), ("2 m*pi", math.tau), ("1 in - h", -1.9746)),
        *(("2 min", 120), ("min(2 min, 500)", 120), ("6 m/min", 0.1), ("6 m/min(h, 3)", 3)),
        *(("7 % h", 1), ("7 %-h", -1), ("80 percent", 80), ("80 °F", 80), ("0bar + 0x1F", 31)),
        *(("1e-3", 0.001), ("1_000 mV", 1), ("0 or 2 if 1 and h else 3", 1), ("h**2 * 1e2", 400)),
    ],
)
def test_a_number_carries_a_unit(text, value):
    assert compute(text) == pytest.approx(value)


@given(
    st.lists(st.sampled_from([*"x20.e/*^%()[]<-,° ", "mm", "deg", "min", "in", " or "]), max_size=8)
)
def test_any_limit_is_taken_or_refused_in_words(pieces):
    try:
        check_limits(task_of({"x": {"unit": "mm"}}, **{"episode.fails_when": "".join(pieces)}))
    except rigloop.InputError as error:
        assert "episode.fails_when" in str(error)


def test_a_rig_stops_at_a_limit_in_its_own_units(tmp_path):
    (tmp_path / "motor.py").write_text(
        "import rigloop\nclass Motor(rigloop.Plant):\n    hardware = True\n    rpm = 0\n"
        "    def reset(self, seed): return [0]\n    def apply(self, command): pass\n"
        "    def step(self, command):\n        self.rpm += 300\n        return [self.rpm]\n"
    )
    plant = {"kind": "python", "file": str(tmp_path / "motor.py"), "hardware": True}
    motor = task_of({"speed": {"unit": "rpm"}}, plant=plant, start={"speed": ["-5 rpm", "5 rpm"]})
    with pytest.raises(rigloop.InputError, match='"2000 rpm", or "2000 rad/s"'):
        Stepper(task_of(base=motor, **{"episode.fails_when": "speed > 2000"}), 0)
    stepper = Stepper(task_of(base=motor, **{"episode.fails_when": "speed > 2000 rpm"}), 0)
    step = stepper.reset()
    while not step.ending:
        stepper.accept([1.0])
        step = stepper.step()
    stepper.close()
    assert step.row == (2100,)


@pytest.mark.parametrize(
    ("limit", "own", "si"),
    [
        ("speed > 0 and current > 1500", "1500 mA", "1500 A"),
        ("0.2 < abs(angle)", "0.2 deg", "0.2 rad"),
        ("-1 mm < x < 3", "3 mm", "3 m"),
        ("abs(x - 5) > 2 mm", "5 mm", "5 m"),
        ("abs(x - 5 mm) > 2", "2 mm", "2 m"),
        ("x * x > 4", "4 mm^2", "4 m^2"),
        ("sqrt(x ** 2 + x ** 2) > 4", "4 mm", "4 m"),
        ("hypot(plain, x) > 4", "4 mm", "4 m"),
        ("old_v > 7", "7 mm/s", "7 m/s"),
        ("x > where(plain, 1 mm, 9)", "9 mm", "9 m"),
        ("cos(angle - 30) < 0.5", "30 deg", "30 rad"),
        ("x > 1 * 270", "1 mm", "1 m"),
    ],
)
def test_hardware_refuses_a_bare_number_and_takes_either_spelling(limit, own, si):
    with pytest.raises(rigloop.InputError, match=re.escape(f'"{own}", or "{si}"')):
        check_limits(rig(limit))
    for spelling in (own, si):
        check_limits(rig(limit.replace(spelling.split()[0], spelling)))


@pytest.mark.parametrize(
    "changes",
    [
        {"start.speed": [-5, 5]},
        {"start.x": 3},
        {"collect.start.v": ["-1 mm/s", "1"]},
        {"action.allowed_when": ["x < 300", "1"]},
        {"episode.succeeds_when": "counts > 300"},
    ],
)
def test_whatever_else_starts_or_stops_the_drive_needs_a_unit(changes):
    with pytest.raises(rigloop.InputError, match=f"{next(iter(changes))} sets"):
        check_limits(rig(**changes))


def test_what_has_one_meaning_needs_no_unit():
    limits = [
        "x < 0 or lean > 0.2 or plain > 9 or heat > 80 or duty > 90 or old_u > 500 or kept > 12",
        "angle > radians(12) or angle > pi / 2 or degrees(angle) > 12 or sin(angle) > 0.5",
        "x / 20 mm > 1 or counts > 3 mm or counts / 3 mm > 1 or plain > 3 psi or heat > 80 °C",
        "x + 0.3 m * angle > 1 m or x + 0.5 * v > 1 m or (x > 0) + (v > 0) > 1",
    ]
    reward = "-(x - 5 mm) ** 2 - abs(angle) - 0.1"
    check_limits(rig(" or ".join(limits), **{"episode.reward": reward, "start.x": [0, "1 cm"]}))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"limit": "angle > 5 mm"}, "mm and the other deg"),
        ({"limit": "v > 5 mm"}, "mm and the other mm/s"),
        ({"limit": "speed > 50 Hz"}, "Hz and the other rpm"),
        ({"limit": "heat > 176 degF"}, "degF and the other degC"),
        ({"limit": "radians(angle) > 12 deg"}, "converted already"),
        ({"limit": "angle > radians(12 deg)"}, "converted already"),
        ({"limit": "degrees(angle) > 12 deg"}, "converted already"),
        ({"limit": "x > where(plain, 1 mm, 2 deg)"}, "same kind"),
        ({"limit": "kept > 12 deg"}, "takes it out of deg"),
        ({"limit": "old_u > 500 mV"}, "never converted"),
        ({"limit": "duty > 80 %"}, "80 percent"),
        ({"limit": "x > 5 furlongs"}, "not a unit"),
        ({"episode.reward": "-abs(u / 500 mV)"}, "never converted"),
        ({"state.plain.expression": "raw - 5 mm"}, "not converted"),
        ({"start.x": ["-5 deg", "5 deg"]}, "start.x: -5 deg is set against"),
        ({"state.x.limits": [0, "5 s"]}, "same kind"),
        ({"start.x": ["1 m", "5 mm"]}, "backwards"),
        ({"start.x": "five"}, "not a number with a unit"),
    ],
)
def test_a_unit_that_does_not_fit_is_refused_on_loading(changes, message):
    with pytest.raises(rigloop.InputError, match=message):
        rig(**changes)


def test_bounds_are_si_and_are_stored_as_they_were_written():
    bounds = {"start.duty": "80%", "collect.start.x": ["-5 mm", "1 in"]}
    task = for_collecting(rig(**bounds, **{"state.angle.limits": [0, "90°"]}))
    stored = task_from_tables(json.loads(json.dumps(task_tables(task))))
    for each in (task, stored, pickle.loads(pickle.dumps(task)), copy.deepcopy(task)):
        assert each.start == {"duty": 80, "x": [-0.005, 0.0254]}
        assert each.state["angle"].limits == [0, math.pi / 2]
        assert task_tables(each)["start"]["x"] == ["-5 mm", "1 in"]


def test_a_task_does_not_change_in_place():
    centres = {"angle": [0.0], "angle_rate": [1.0]}
    task = rigloop.load_task("pendulum", {"basis.centres": centres})
    centres["angle"][0] = 5.0
    assert task.basis["centres"]["angle"] == [0]
    for each in (task, pickle.loads(pickle.dumps(task)), replace(task, state=dict(task.state))):
        tables = [each.state, each.signals, each.measured, each.extra, each.defects.noise]
        for table in (*tables, each.plant):
            with pytest.raises(TypeError, match="in place"):
                table["angle"] = None
        for items in (each.action.values, each.start["angle"], each.basis["centres"]["angle"]):
            with pytest.raises(TypeError, match="in place"):
                items.reverse()


def test_numpy_numbers_change_a_task():
    changes = {"discount": np.float32(0.5), "episode": {"max_steps": np.int64(7)}}
    task = rigloop.load_task("pendulum", changes | {"action.values": np.linspace(-1, 1, 3)})
    assert (task.discount, task.episode.max_steps, task.action.values) == (0.5, 7, [-1, 0, 1])
