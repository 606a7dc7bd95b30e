import ctypes
import math
import subprocess

import numpy as np
import pytest

import rigloop
from compilers import STRICT, build, needs_c
from helpers import cli, cli_json, refusal
from laws import example_policy
from rigloop.tasks import changed
from rigloop_controller.basis import basis_of
from rigloop_controller.report import Report
from rigloop_protocol.common.catalogue import names_in
from rigloop_protocol.task.expressions import FUNCTIONS
from rigloop_protocol.task.file import task_from_tables
from rigloop_protocol.task.outcome import Ending
from rigloop_simulator.stepper import Stepper

pytestmark = needs_c

WRAPPER = """
#include "exported.h"
static exported_state state;
float unset[] = {NAN};
void reset(void) { exported_reset(&state); }
void act(const float *readings, float *commands, int count) {
    for (int i = 0; i < count; i++)
        exported_act(&state, readings + i * exported_READING_SIZE,
#ifdef exported_REFERENCE_SIZE
                     unset,
#endif
                     commands + i * exported_COMMAND_SIZE);
}
"""
BASES = {
    "fourier": {"count": 60, "angles": ["angle"], "scale": {"angle_rate": 3}},
    "gaussian": {"centres": {"angle": [-0.8, 0, 0.8], "angle_rate": [-2, -1, 0, 1, 2]}},
    "polynomial": {"degree": 4},
    "switched": {
        "inside_when": "abs(angle) < 0.35",
        "inside": {"kind": "polynomial", "degree": 2},
        "outside": {"kind": "fourier", "count": 20},
    },
    "tabular": {"values": {"angle": [-0.9, -0.3, 0, 0.3, 0.9], "angle_rate": [-2, 0, 2]}},
    "terms": {"terms": ["1", "angle", "angle_rate", "angle * angle_rate", "cos(angle)"]},
    "tiles": {"ranges": {"angle": [-1.5, 1.5], "angle_rate": [-5, 5]}, "tiles": 6, "tilings": 5},
}


class Compiled:
    """An exported policy, compiled strictly as C++ and as C, and loaded."""

    def __init__(self, policy, folder):
        self.policy, self.result = policy, rigloop.export(policy, folder / "exported.h")
        self.source = (folder / "exported.h").read_text()
        (folder / "wrapper.c").write_text(WRAPPER)
        flags = [*STRICT, "-Wconversion", "-Wdouble-promotion", "-Wshadow", folder / "wrapper.c"]
        build("c++", "-x", "c++", "-fsyntax-only", *flags)
        build("cc", "-std=c99", "-O0", "-shared", "-fPIC", *flags, "-o", folder / "lib.so", "-lm")
        self.library = ctypes.CDLL(str(folder / "lib.so"))
        self.library.reset()

    def act(self, readings):
        readings = np.ascontiguousarray(readings, np.float32)
        commands = np.empty((len(readings), len(self.policy.task.action.names)), np.float32)
        self.library.act(readings.ctypes, commands.ctypes, len(readings))
        return commands

    def differences(self, readings):
        """Return, for each reading of one episode, whether C and Python disagree."""
        self.library.reset()
        self.policy.reset()
        wanted = [np.atleast_1d(self.policy.act(reading)) for reading in readings.tolist()]
        assert len(np.unique(wanted, axis=0)) > 1
        tolerance = 1e-3 * np.diff(self.policy.task.action.ranges).T
        return ~(np.abs(self.act(readings) - wanted) <= tolerance).all(axis=1)


def random_policy(state, basis, spans=(), name="rig", **action):
    tables = {"name": name, "period": 0.02, "discount": 0.9, "state": state, "basis": basis}
    tables |= {"action": {"column": "u", "values": [-1, 0, 1], "safe": 0.5} | action}
    task = task_from_tables(tables | {"episode": {"reward": "0"}})
    shape = len(task.action.values), basis_of(task).size(list(state))
    weights = np.random.default_rng(0).normal(size=shape)
    return rigloop.Policy(task, weights, Report(spans=dict(spans)))


@pytest.fixture(scope="module")
def poked(pendulum):
    return rigloop.collect(pendulum, episodes=500, seed=0)


@pytest.mark.parametrize("kind", names_in("rigloop_controller.bases"))
def test_every_basis_gives_pythons_command(kind, poked, tmp_path):
    basis = {"kind": kind, "ridge": 1e-3, **BASES[kind]}
    task = rigloop.load_task("pendulum", {"basis": basis})
    policy = rigloop.train(task, poked, method="lspi")
    compiled = Compiled(policy, tmp_path)
    assert compiled.result.arithmetic == "float"

    readings = np.random.default_rng(1).uniform([-1.5, -5], [1.5, 5], (20_000, 2))
    readings[::2] = readings[::2].round(1)  # As encoders give, and on the edges of tiles.
    differ = compiled.differences(readings)
    q = np.sort(policy.q_values(readings))
    lead = (q[:, -1] - q[:, -2]) / np.abs(q).max()
    assert np.mean(differ & (lead > 1e-12)) <= 0.001  # Below that, rounding decides in Python too.
    assert (lead[differ] < 1e-4).all()


def test_the_exported_bicycle_rides_to_its_goal(bicycle, bicycle_policy, tmp_path):
    compiled, plant = Compiled(bicycle_policy, tmp_path), Stepper(bicycle, seed=3)
    step = plant.reset()
    while not step.ending:
        assert not plant.accept(compiled.act([step.row[:6]])[0].tolist())
        step = plant.step()
    assert step.ending == Ending.SUCCEEDED


def test_units_rates_wrapping_and_past_commands(tmp_path):
    state = {
        "angle": {"unit": "deg", "wrap": True},
        "x": {"scale": 1e-3, "offset": -8000.0004},
        "spin": {"rate_of": "angle", "window": 7},
        "speed": {"rate_of": "x"},
        "was": {"past": "x", "ticks": 3},
        "pushed": {"past": "u", "ticks": 2},
    }
    policy = random_policy(state, {"kind": "polynomial", "degree": 2})
    compiled = Compiled(policy, tmp_path)
    assert compiled.result.arithmetic == "float"
    steps = np.random.default_rng(2).integers(-5, 6, (10_000, 2))
    walk = np.add([170.25, 8e6], steps.cumsum(axis=0))
    for episode in np.split(walk, 2):
        assert compiled.differences(episode).mean() <= 0.001


@pytest.mark.parametrize(
    "limit",
    [
        "abs(x) >= {0}",
        "x > {0}",
        "not x < {0}",
        "y > 9 or (x - 0.1 >= {0} - 0.1 and y < 9)",
        "x * x >= {0} ** 2",
    ],
)
def test_c_is_never_bolder_than_python_at_a_limit(limit, tmp_path):
    level = 35 if limit == "x > {0}" else 30  # where doubles round up, and floats down
    policy = random_policy({"x": {"unit": "cm"}, "y": {}}, {"kind": "polynomial", "degree": 1})
    task = changed(policy.task, {"episode.fails_when": limit.format(level / 100)})
    compiled = Compiled(policy := rigloop.Policy(task, policy.weights), tmp_path)
    near = np.float32(level) + np.arange(-3, 4) * np.spacing(np.float32(level))
    readings = np.column_stack([[*near, level - 1e-3], np.zeros(8)])
    safe_in_python = np.array([policy.act(reading) == 0.5 for reading in readings])
    safe_in_c = compiled.act(readings)[:, 0] == 0.5
    assert safe_in_python.any()
    assert safe_in_c[safe_in_python].all()
    assert not safe_in_c[-1]


def test_a_limit_that_floats_judge_exactly_is_left_as_it_is(tmp_path):
    basis, allowed = {"kind": "polynomial", "degree": 0}, ["n >= 1", "0", "0"]
    policy = random_policy({"n": {}}, basis, allowed_when=allowed)
    task = changed(policy.task, {"episode.fails_when": "n > 10"})
    compiled = Compiled(rigloop.Policy(task, policy.weights), tmp_path)
    assert compiled.act([[0], [1], [10], [11]])[:, 0].tolist() == [0.5, -1, -1, 0.5]


@pytest.mark.parametrize("kind", names_in("rigloop_controller.laws"))
def test_every_law_gives_pythons_command(kind, tmp_path):
    compiled = Compiled(example_policy(kind), tmp_path)
    assert compiled.result.arithmetic == "float"
    steps = np.random.default_rng(2).normal(0, 0.05, (2000, 2))
    assert compiled.differences(4 * np.sin(steps.cumsum(axis=0))).mean() <= 0.002


def test_smooth_commands(tmp_path):
    basis = {"kind": "polynomial", "degree": 2}
    policy = random_policy({"x": {}, "y": {}}, basis, smooth=True)
    readings = np.random.default_rng(3).uniform(-1, 1, (5000, 2))
    assert Compiled(policy, tmp_path).differences(readings).mean() <= 0.001


def test_every_function_and_operator(tmp_path):
    arguments = ["x / 2 + 0.5", "y", "x - (y - -x)"]
    terms = [f"{name}({', '.join(arguments[: n or 3])})" for name, (_, n) in FUNCTIONS.items()]
    terms += ["x % 0.3", "(x + 2) ** y", "x / (2 * (y + 2))", "-x - -2 * y", "1e60 > x", "not x"]
    terms += ["x > 0 and y > 0 or x != y and y <= -0.5", "(x < 0) - (y < 0)", "(x < 0) == (y < 0)"]
    policy = random_policy({"x": {}, "y": {}}, {"kind": "terms", "terms": terms})
    # Terms with no mean, so that each of them sways the choice.
    readings = np.random.default_rng(4).uniform(-1, 1, (5000, 2))
    single = np.eye(len(terms))
    means = [rigloop.Policy(policy.task, [row] * 3).q_values(readings).mean() for row in single]
    weights = policy.weights.copy()
    weights[:, terms.index("1e60 > x")] -= weights @ means
    compiled = Compiled(rigloop.Policy(policy.task, weights), tmp_path)
    assert compiled.result.arithmetic == "float"
    assert compiled.differences(readings).mean() <= 0.001


def test_bad_readings_and_forbidden_actions_give_the_safe_command(tmp_path):
    state = {"x": {}, "speed": {"rate_of": "x"}}
    basis = {"kind": "tiles", "ranges": {"x": [0, 1]}}
    policy = random_policy(state, basis, allowed_when=["x < 1", "0 < x < 1", "x < 0"])
    compiled = Compiled(policy, tmp_path)
    readings = np.array([[0.5, math.nan, 0.5, 0.4, math.inf, -math.inf, 0.2, 0.2, 2, -3]]).T
    assert not compiled.differences(readings).any()
    compiled.library.reset()
    assert np.flatnonzero(compiled.act(readings) == 0.5).tolist() == [1, 2, 4, 5, 6, 8]


def test_an_overloaded_reading_gives_the_safe_command_whatever_the_basis_makes_of_it(tmp_path):
    policy = random_policy({"x": {"unit": "deg", "wrap": True}}, {"kind": "fourier", "count": 9})
    compiled, readings = Compiled(policy, tmp_path), np.array([[3e38], [-9.9e37], [10]])
    assert not compiled.differences(readings).any()
    assert np.flatnonzero(compiled.act(readings) == 0.5).tolist() == [0, 1]


def test_a_failure_that_the_board_could_not_see_is_refused(bicycle_policy, tmp_path):
    task = changed(bicycle_policy.task, {"episode.fails_when": "abs(lean) > 0.2 or abs(y) > 5"})
    with pytest.raises(rigloop.InputError, match=r'fails_when uses "y".*\[state\]'):
        rigloop.export(rigloop.Policy(task, bicycle_policy.weights), tmp_path / "blind.h")
    assert not list(tmp_path.iterdir())


def test_weights_that_cancel_get_doubles(tmp_path):
    basis = {"kind": "polynomial", "degree": 3}
    task = random_policy({"kelvin": {}}, basis, values=[0, 1]).task
    cubic = np.polynomial.polynomial.polyfromroots([299.5, 300, 300.5])
    policy = rigloop.Policy(task, [0 * cubic, cubic], Report(spans={"kelvin": [299, 301]}))
    compiled = Compiled(policy, tmp_path)
    assert compiled.result.arithmetic == "double"
    assert compiled.differences(np.linspace([299], [301], 5000)).mean() <= 0.001
    policy.save(tmp_path / "oven.json")
    assert "doubles" in cli("export", tmp_path / "oven.json", "-o", tmp_path / "oven.h").stdout


def test_ties_do_not_cost_an_uno_its_floats(pendulum, tmp_path):
    task = changed(pendulum, {"basis": {"kind": "tiles", **BASES["tiles"]}})
    # In tiles that one fall has visited, several actions' weights add up to the same Q.
    weights = np.random.default_rng(6).choice([-0.1, -0.2, -0.3], (3, basis_of(task).size([])))
    assert rigloop.export(rigloop.Policy(task, weights), tmp_path / "a.h").arithmetic == "float"


def test_names_stay_text(tmp_path):
    breakout = "*/\n#error out /* ??/\n\\\n$name \u202e"
    state = {"int": {}, "θ": {"unit": breakout, "scale": 1}, "state": {}, "v1": {}, "NAN": {}}
    basis = {"kind": "polynomial", "degree": 1}
    compiled = Compiled(
        random_policy(state, basis, name=breakout, column=breakout, unit=breakout), tmp_path
    )
    assert not compiled.differences(np.random.default_rng(5).normal(size=(200, 5))).any()
    assert compiled.source.count("#include") == 1


def test_the_command_and_its_refusals(pendulum_policy, pendulum_policy_file, tmp_path):
    for name in ("my-rig.h", "other.h"):
        rigloop.export(pendulum_policy, tmp_path / name)
    result = cli_json("export", pendulum_policy_file, "-o", tmp_path / "other.h")  # Replaces it.
    expected = {"name": "other", "arithmetic": "float", "agreement_in_floats": 1.0}
    assert result == expected | {"untested": True}
    both = tmp_path / "both.c"
    both.write_text('#include "my-rig.h"\n#include "other.h"\nmy_rig_state a; other_state b;\n')
    build("cc", *STRICT, "-fsyntax-only", both)
    fast = subprocess.run(["cc", "-ffast-math", "-fsyntax-only", both], capture_output=True)
    assert b"Bad readings would go unnoticed" in fast.stderr

    mine = tmp_path / "mine.h"
    mine.write_text("int mine;\n")
    assert "would be lost" in refusal("export", pendulum_policy_file, "-o", mine)
    assert mine.read_text() == "int mine;\n"
    with pytest.raises(rigloop.InputError, match="letter first"):
        rigloop.export(pendulum_policy, tmp_path / "2nd.h")
