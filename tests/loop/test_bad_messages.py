import json
import math

import msgpack
import numpy as np
import pytest
import zmq

from helpers import cli_json
from nodes import Peer, finish, wait_until
from rigloop.logs.overview import overview_of
from rigloop_controller.exploration import GREEDY
from rigloop_controller.node.agent import PolicyAgent
from rigloop_controller.node.loop import ControllerLoop
from rigloop_protocol.log.format import column_names
from rigloop_protocol.log.reader import Log
from rigloop_protocol.realtime.interrupts import StopRequest
from rigloop_protocol.task.file import task_tables
from rigloop_protocol.wire.address import Address
from rigloop_protocol.wire.link import Link
from rigloop_protocol.wire.messages import MAX_MESSAGE_BYTES, Info
from rigloop_protocol.wire.reasons import Reason

JUNK = [
    b"",
    b"\xc1",
    b"\x93\x01",
    b"\xdf\xff\xff\xff\xff",
    b"\x91" * 5000,
    msgpack.packb({"type": 1}),
]


def test_nothing_bad_reaches_the_actuator(bench):
    (bench.folder / "spy.py").write_text("""
import rigloop
class Spy(rigloop.Plant):
    columns = ["angle", "angle_rate"]
    def reset(self, seed): return [0, 0]
    def step(self, command): return [0, 0]
    def apply(self, command): print(command[0], file=open("applied", "a"), flush=True)
""")
    spy = '--set=plant={kind="python", file="spy.py", class="Spy", hardware=false}'
    plant = bench.start("node", "plant", "pendulum", spy, "--lockstep", "--duration=0.6", "--json")
    controller = bench.peer().join()
    state = controller.next("state")

    rival = bench.peer("operator").join()
    rival.answer(state, [11])
    rival.socket.send(bytes(MAX_MESSAGE_BYTES + 1))
    for frame in JUNK:
        controller.socket.send(frame)
    whole = {"type": "command", "run": controller.run, "episode": 0, "tick": 0, "command": [12]}
    controller.socket.send_multipart([msgpack.packb(whole), b"more"])
    controller.answer(state, [13], run="another")
    controller.answer(state, [14], tick=1)
    controller.answer(state, [15], version=2)
    controller.answer(state, [16, 16])
    controller.answer(state, ["17"])
    controller.answer(state, [50])
    controller.answer(state, [18])  # a second answer to the same state
    for tick, command in enumerate([math.nan, -math.inf, 50.001, -25], start=1):
        controller.answer(controller.next("state", lambda s, t=tick: s["tick"] == t), [command])
    controller.answer(controller.next("state", lambda s: s["tick"] == 5), [19], reason=8)

    result = json.loads(finish(plant)[0])
    applied = [float(line) for line in (bench.folder / "applied").read_text().split()]
    assert [force for force in applied if force] == [50, -25]
    assert applied[-1] == 0
    assert result["reasons"] == {"not_finite": 2, "out_of_range": 1, "failure_condition": 1}
    counts = [result["events"][kind] for kind in ("malformed", "other_run", "stale")]
    assert counts == [len(JUNK) + 4, 1, 2]


class MockPlant:
    def __init__(self, bench, task):
        self.socket = bench.socket(zmq.ROUTER)
        self.socket.router_handover = 1
        self.socket.bind(Address().endpoint("control"))
        self.next("hello")
        self.send("info", task=task_tables(task), seed=0, real_time=True)
        while not self.next("hello")["run"]:
            pass

    def next(self, type):
        while True:
            self.node, frame = self.socket.recv_multipart()
            if (message := msgpack.unpackb(frame))["type"] == type:
                return message

    def send(self, type, **fields):
        self.socket.send_multipart([self.node, msgpack.packb({"type": type, "run": "r", **fields})])

    def state(self, tick, reading, **changes):
        rest = {"time": 0, "extra": [], "last_command": [0], "reward": 0, "ending": 0}
        self.send("state", episode=0, tick=tick, reading=reading, **rest | changes)

    def answer_to(self, tick, reading):
        self.state(tick, reading)
        answer = self.next("command")
        assert answer["tick"] == tick
        return answer["command"], answer["reason"]


@pytest.fixture
def controlled(bench, pendulum, pendulum_policy_file):
    controller = bench.start("node", "controller", pendulum_policy_file, "--patience=60")
    return controller, MockPlant(bench, pendulum)


def test_a_controller_is_safe_on_bad_readings_and_survives_bad_messages(controlled):
    controller, plant = controlled
    assert plant.answer_to(0, [0.5, 1]) == ([50], Reason.NONE)
    assert plant.answer_to(1, [math.nan, 1]) == ([0], Reason.BAD_READING)
    assert plant.answer_to(2, [1.6, 1]) == ([0], Reason.FAILURE_CONDITION)
    for frame in JUNK:
        plant.socket.send_multipart([plant.node, frame])
    plant.state(1, [0.5, 1])
    plant.state(9, [0.5])
    plant.state(9, [0.5, 1], run="another")
    assert plant.answer_to(3, [-0.5, -1]) == ([-50], Reason.NONE)

    plant.socket.send_multipart([plant.node, bytes(MAX_MESSAGE_BYTES + 1)])
    while not plant.socket.poll(50) or b"command" not in plant.socket.recv_multipart()[1]:
        plant.state(4, [0.5, 1])
    plant.send("end", records=0, summary={})
    finish(controller)


def test_a_controller_that_wakes_to_a_backlog_answers_the_newest_state(bench, pendulum_policy):
    link = Link(Address(), "controller")
    link.join("r")
    link.join("r")
    plant = MockPlant(bench, pendulum_policy.task)
    for tick in range(6):
        plant.state(tick, [0.1, 0])
    seen = []

    class Slow(PolicyAgent):
        def decide(self, state, follows):
            seen.append(state.tick)
            if state.tick < 5:
                wait_until(link.more_waiting)
            else:
                stop.asked = True
            return super().decide(state, follows)

    stop = StopRequest()
    info = Info("r", task_tables(pendulum_policy.task), 0, True)
    ControllerLoop(link, info, lambda t, p: Slow(t, p, GREEDY, 0), pendulum_policy).run(stop, None)
    assert plant.next("command")["tick"] == 5
    assert seen == [0, 1, 2, 3, 4, 5]
    link.close()


def test_a_stop_is_sent_without_waiting_for_a_busy_plant_to_answer(bench):
    plant = bench.socket(zmq.ROUTER)
    plant.bind(Address().endpoint("control"))
    bench.start("stop", "--address=default")
    Peer(plant, None).next("stop")


def test_a_logger_counts_a_gap_and_ignores_what_it_already_has(bench, pendulum):
    log = bench.folder / "log.mcap"
    logger, plant = bench.start("node", "logger", log, "--patience=60"), MockPlant(bench, pendulum)

    def send(first, count):
        records = np.zeros((count, len(column_names(pendulum))))
        records[:, 1] = np.arange(first, first + count)
        plant.send("ticks", first=first, data=records.tobytes())

    for first, count in ((0, 10), (0, 10), (25, 5), (10, 5)):
        send(first, count)
    plant.send("ticks", first=30, data=b"torn")
    plant.send("end", records=30, summary={})
    finish(logger)
    info = cli_json("log", "info", log)
    assert (info["rows"], info["transitions"], info["gaps"], info["lost_ticks"]) == (15, 13, 1, 15)
    assert "1 where the logger lost 15 ticks" in overview_of(Log(log)).describe()
