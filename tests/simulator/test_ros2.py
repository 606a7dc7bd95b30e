"""The ROS 2 bridge against real rclpy nodes, in a network of their own."""

import json
import os
import subprocess
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

from helpers import refusal
from rigloop_simulator.bridges.ros_fields import parse_path
from rigloop_simulator.bridges.ros_inbox import Inbox

TESTS = Path(__file__).parents[1]
EXAMPLES = TESTS.parent / "examples"


@pytest.fixture
def ros(monkeypatch):
    """Return the start of a command that runs ROS 2's Python where DDS can reach nothing else."""
    monkeypatch.setenv("ROS_AUTOMATIC_DISCOVERY_RANGE", "LOCALHOST")
    holder = ["unshare", "-n", "sh", "-c", "ip link set lo up && echo up && exec cat"]
    with subprocess.Popen(holder, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as network:
        assert network.stdout.readline() == b"up\n"
        yield ["nsenter", "-n", "-t", str(network.pid), os.environ["RIGLOOP_ROS_PYTHON"]]


def succeed(*command):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.system
@pytest.mark.parametrize(
    "check",
    [
        *("plain_topics", "references", "arrays_and_joints", "nested_fields"),
        *("clocks", "balance", "stale_readings", "refusals"),
    ],
)
def test_against_a_driver(ros, check):
    succeed(*ros, TESTS / "rigs/ros_checks.py", check)


@pytest.mark.system
def test_the_example_runs_through_the_nodes(ros, pendulum_policy_file):
    arguments = [f"policy:={pendulum_policy_file}", "duration:=6", "plot:=false", "--untested"]
    patient = ["--set=plant.timeout=20", "--set=plant.startup=100"]
    with subprocess.Popen([*ros, EXAMPLES / "ros2_pendulum.py"]) as node:
        try:
            launch = ["-m", "rigloop", "launch", EXAMPLES / "ros2_pendulum.toml", "--json"]
            run = json.loads(succeed(*ros, *launch, *arguments, *patient))
        finally:
            node.kill()
    assert run["complete"]
    assert run["ticks"] > sum(run["reasons"].values())  # The policy drove some of them.


def test_a_topic_sets_the_pace_only_if_it_comes_once_a_tick():
    inbox, paths = Inbox(["x"]), {"x": parse_path("data")}
    before = time.monotonic()
    inbox.hear(paths, SimpleNamespace(data=1.0))
    values, pace = inbox.take(before, until=0)
    assert values == {"x": 1.0}
    assert before <= pace <= time.monotonic()
    assert inbox.take(before, until=0) == ({}, None)  # A value is read once.

    for value in (2.0, 3.0):
        inbox.hear(paths, SimpleNamespace(data=value))
    assert inbox.take(before, until=0) == ({"x": 3.0}, None)
    inbox.hear(paths, SimpleNamespace(data=4.0))
    assert inbox.take(time.monotonic() + 1, until=0) == ({}, None)  # Unread, but too old.


@pytest.mark.parametrize(
    ("path", "number"),
    [("poses[1].x", 2), ("poses[b].x", 2), ("poses[2].x", None), ("on", 1), ("byte", 200)],
)
def test_a_path_leads_through_arrays_of_messages_to_any_number(path, number):
    poses = [SimpleNamespace(x=1.0), SimpleNamespace(x=2.0)]
    message = SimpleNamespace(joint_names=["a", "b"], poses=poses, on=True, byte=b"\xc8")
    assert parse_path(path).read(message) == number


def test_an_rclpy_that_lacks_one_of_its_own_packages(tmp_path):
    (tmp_path / "rclpy.py").write_text("import some_dependency")
    words = ["collect", "pendulum", "--set", "plant.kind=ros2", "-o", tmp_path / "a.mcap"]
    error = refusal(*words, env=os.environ | {"PYTHONPATH": str(tmp_path)})
    assert "some_dependency" in error
    assert "Source your ROS 2 setup file" in error
