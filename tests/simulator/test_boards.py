"""The sketch and exported policies, built for real chips and run on an emulated Uno."""

import math
import struct

import numpy as np
import pytest

import rigloop
from helpers import cli, refusal
from rigloop.sketches import write_sketch
from rigloop_simulator.bridges import frames
from rigloop_simulator.bridges.description import described_columns, packed
from rigloop_simulator.bridges.frames import Frame, FrameReader
from rigs.boards import CORTEX_M4, UNO, Uno, build_actor, build_sketch, flash_and_ram
from tanks import follower, tank


@pytest.fixture(scope="module")
def sketch(pendulum_policy_file, tmp_path_factory):
    folder = tmp_path_factory.mktemp("arduino") / "rig"
    cli("sketch", "pendulum", "-o", folder)
    cli("export", pendulum_policy_file, "-o", folder / "policy.h")
    return build_sketch(folder)


def test_a_sketch_is_never_overwritten(tmp_path):
    cli("sketch", "bicycle", "-o", tmp_path / "bike")
    (tmp_path / "bike/bike.ino").write_text("// mine")
    assert "would be lost" in refusal("sketch", "bicycle", "-o", tmp_path / "bike")
    assert (tmp_path / "bike/bike.ino").read_text() == "// mine"


@pytest.mark.system
def test_a_sketch_with_no_policy_and_odd_names_builds(tmp_path):
    name = 'name="a\\n#error out \\\\"'
    cli("sketch", "bicycle", "--set", name, "--set", 'action.unit=["\\\\", "\\n!"]', "-o", tmp_path)
    assert flash_and_ram(UNO, build_sketch(tmp_path))[0] < 32_256


@pytest.mark.system
def test_no_pin_is_touched_until_it_is_named(tmp_path):
    cli("sketch", "pendulum", "-o", tmp_path)
    uno = Uno(build_sketch(tmp_path, wired=False))
    uno.run(10, Frame(frames.COMMAND, 1, packed((0,))).encoded())
    uno.run(10, Frame(frames.READ, 2, packed((-50,))).encoded())
    state = FrameReader().feed(bytes(uno.sent))[-1]
    assert np.isnan(struct.unpack("<3fB", state.payload)[1:3]).all()
    directions_and_levels = (0x24, 0x25, 0x27, 0x28, 0x2A, 0x2B)
    assert not any(uno.memory[register] for register in directions_and_levels)


@pytest.mark.system
def test_a_switch_that_was_left_closed_starts_nothing(sketch):
    uno = Uno(sketch, closed_switch=7)
    for pin in (0, 1):
        uno.chip.set_analog(pin, 4200)
    uno.run(150)
    assert uno.drive == 0


@pytest.mark.system
def test_the_sketch_obeys_and_times_out(sketch, pendulum):
    uno, reader = Uno(sketch), FrameReader()
    uno.chip.set_analog(0, 3750)
    uno.run(10)
    (boot,) = reader.feed(bytes(uno.sent))
    assert described_columns(boot.payload, pendulum) == ("angle", "angle_rate")

    uno.sent.clear()
    uno.run(5, Frame(frames.COMMAND, 6, packed((0,))).encoded())
    uno.run(10, Frame(frames.READ, 7, packed((-50,))).encoded())
    (state,) = reader.feed(bytes(uno.sent))
    assert struct.unpack("<3fB", state.payload) == pytest.approx((0, 0.5, -1, 1), abs=0.01)
    uno.run(289)
    assert uno.drive == -1
    uno.run(6)
    assert uno.drive == 0


@pytest.mark.system
def test_the_sketch_runs_its_policy_while_the_pin_is_held(sketch, pendulum_policy):
    uno = Uno(sketch)
    uno.chip.set_digital(7, 0)
    for reading in [(0.6, 0.8), (-0.6, -0.8), (0.6, 0.8)]:
        for pin, value in enumerate(reading):
            uno.chip.set_analog(pin, round(2500 * (1 + value)))
        uno.run(150)
        assert uno.drive == pendulum_policy.act(reading) / 50 != 0
    uno.chip.set_digital(7, 1)
    uno.run(10)
    assert uno.drive == 0
    flash, ram = flash_and_ram(UNO, sketch)
    assert flash < 32_256
    assert ram + uno.stack < 2048


@pytest.mark.system
@pytest.mark.parametrize("name", ["pendulum", "bicycle"])
def test_an_uno_gives_pythons_command_and_a_cortex_builds(name, request, tmp_path):
    policy = request.getfixturevalue(f"{name}_policy")
    rigloop.export(policy, tmp_path / "policy.h")
    build_actor(CORTEX_M4, tmp_path)
    uno = Uno(build_actor(UNO, tmp_path))
    readings = rigloop.collect(policy.task, episodes=200, seed=1).states[:1000].tolist()
    readings[0][0], readings[1][1] = math.nan, math.inf
    given = [uno.act(reading, len(policy.task.action.names))[0] for reading in readings]
    wanted = [np.atleast_1d(policy.act(reading)) for reading in readings]
    assert np.isclose(given, wanted).all(axis=1).mean() >= 0.999
    assert given[0] == given[1] == policy.task.action.safe_command


@pytest.mark.system
def test_a_board_alone_follows_the_knob_that_it_reads(tmp_path):
    policy = follower(tank(None, **{"reference.target.column": "knob"}), gain=1000)
    write_sketch(policy.task, tmp_path)
    rigloop.export(policy, tmp_path / "policy.h")
    uno = Uno(build_sketch(tmp_path))
    uno.chip.set_digital(7, 0)
    for level, knob, sign in ((2000, 3000, 1), (3000, 2000, -1)):
        uno.chip.set_analog(0, level)
        uno.chip.set_analog(1, knob)
        uno.run(60)
        assert uno.drive * sign > 0.1
