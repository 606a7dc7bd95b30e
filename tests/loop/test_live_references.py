"""References and `max_rate` between real nodes."""

import json
import signal

import msgspec
import numpy as np
import pytest

import rigloop
from helpers import in_process
from nodes import finish
from rigloop.logs.replay import replay
from rigloop_controller.law import law_from
from rigloop_protocol.log.reader import Log
from rigloop_protocol.task.file import task_tables
from rigloop_protocol.wire.reasons import Reason
from tanks import follower, tank

# An integrator with next to no guard against wind-up, so that only starting afresh clears it.
LOOP = {"reference": "target", "part": 0, "kp": 3, "ki": 5, "kd": 0, "filter": 0, "tracking": 1e6}


def test_a_run_follows_what_is_set_and_starts_afresh_after_a_stop(bench):
    law = law_from({"kind": "pid", "loops": [LOOP], "command": [0]})
    policy = rigloop.Policy(tank(bench.folder, **{"episode.max_steps": 10**6}), law)
    policy.save(bench.folder / "p.json")
    plant = ["node", "plant", "--policy=p.json", "--plant=tank.py", "--reference=target=-30"]
    nodes = [bench.start(*plant, "--logged", "--json"), bench.start("node", "controller", "p.json")]
    nodes.append(bench.start("node", "logger", "a.mcap"))
    states = bench.listener(b"/state")
    assert states.next("state")["reference"] == [-30]
    for wrong, words in (("target=81", "from -80 to 80, in mm"), ("targte=1", '"target"')):
        with pytest.raises(rigloop.InputError, match=words):
            in_process("set", wrong, cwd=bench.folder)
    in_process("stop", "--address=default", cwd=bench.folder)
    in_process("set", "target=40.5", cwd=bench.folder)
    states.next("state", lambda state: state["reference"] == [40.5] and state["stopped"])
    in_process("release", cwd=bench.folder)
    tick = states.next("state", lambda state: not state["stopped"])["tick"]
    states.next("state", lambda state: state["tick"] > tick + 5)
    nodes[0].send_signal(signal.SIGINT)
    printed = [finish(node)[0] for node in nodes]
    figures = json.loads(printed[0])["tracking"]["target"]

    log = Log(bench.folder / "a.mcap")
    columns = log.columns()
    level, target = columns["reading.level"], columns["reference.target"]
    assert set(target) == {-30, 40.5}
    assert figures["mean_absolute_error"] == pytest.approx(np.abs(level - target).mean())
    assert figures["unit"] == "mm"
    assert replay(log, policy).differing == 0
    released = np.flatnonzero(columns["reason"] == Reason.STOPPED)[-1] + 1
    asked, fresh = columns["requested.u"][released], policy.act([level[released]], [40.5])
    assert np.isnan(asked) or asked == pytest.approx(fresh)  # A busy machine may make it late.


def test_the_plant_slows_any_controller_but_never_the_safe_command(bench):
    task = tank(bench.folder, **{"action.max_rate": 12.5, "episode.max_steps": 10})
    tables = task_tables(task) | {"plant": {"kind": "python"}}
    (bench.folder / "t.toml").write_bytes(msgspec.toml.encode(tables))
    plant = bench.start("node", "plant", "t.toml", "--plant=tank.py", "--lockstep", "--episodes=1")
    controller = bench.peer().join()
    first = state = controller.next("state")
    accepted = []
    for command, reason in [
        *[(1, 0)] * 3,
        (0, 0),
        (1, 7),
        (-1, 0),
        (-0.4, 0),
        (2, 0),
        (1, 0),
        (1, 0),
    ]:
        controller.answer(state, [command], reason=reason)
        state = controller.next("state", lambda new, old=state: new["tick"] > old["tick"])
        accepted += state["last_command"]
    assert accepted == pytest.approx([0.25, 0.5, 0.75, 0.5, 0, -0.25, -0.4, 0, 0.25, 0.5])
    assert state["reference"] == first["reading"]  # Nobody asked for a move.
    output, _ = finish(plant)
    assert "max_rate: 7." in output
    assert "Error of level from target: mean absolute" in output


def test_a_run_does_not_begin_without_its_references_in_range(bench):
    free = {"tracks": None, "tolerance": None, "unit": "mm"}
    follower(tank(bench.folder, **{"reference.target": free})).save(bench.folder / "p.json")
    plant = ["node", "plant", "--policy=p.json", "--plant=tank.py"]
    for more, words in (([], "Add --reference"), (["--reference=target=nan"], "cannot be nan")):
        with pytest.raises(rigloop.InputError, match=words):
            in_process(*plant, *more, cwd=bench.folder)
