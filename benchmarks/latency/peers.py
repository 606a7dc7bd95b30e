"""The loops that ours is measured against. Each side runs the same plant and the same policy.

python peers.py (zeromq | rclpy | rclpy-events) (plant | controller) POLICY HZ SECONDS ENDPOINT
"""

import gc
import json
import os
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any

import msgspec

import rigloop
from rigloop.tasks import changed
from rigloop_simulator.stepper import Stepper


class TimedPlant:
    """The task's plant, which notes each round trip and prints them all at the end."""

    def __init__(self, policy: rigloop.Policy, hz: float, seconds: float) -> None:
        self._stepper = Stepper(changed(policy.task, {"period": 1 / hz}), seed=0)
        self._stepper.reset()
        self._ticks, self._sent = round(hz * seconds), 0.0
        self._round_trips: list[float] = []

    def read(self) -> Sequence[float]:
        step = self._stepper.step()
        row = (self._stepper.reset() or step).row if step.ending else step.row
        self._sent = time.monotonic()
        return row

    def receive(self, command: float) -> None:
        self._round_trips.append(time.monotonic() - self._sent)
        self._stepper.accept([command])
        if len(self._round_trips) == self._ticks:
            print(json.dumps(self._round_trips), flush=True)
            os._exit(0)


def zeromq_plant(plant: TimedPlant, hz: float, endpoint: str) -> None:
    """The floor: one frame each way, blocking receives, and no checks at all."""
    import zmq

    socket = zmq.Context().socket(zmq.PAIR)
    socket.bind(endpoint)
    socket.recv()
    deadline = time.monotonic()
    while True:
        socket.send(msgspec.msgpack.encode(plant.read()))
        plant.receive(msgspec.msgpack.decode(socket.recv()))
        deadline += 1 / hz
        time.sleep(max(0, deadline - time.monotonic()))


def zeromq_controller(act: Callable[[Sequence[float]], Any], endpoint: str) -> None:
    import zmq

    socket = zmq.Context().socket(zmq.PAIR)
    socket.connect(endpoint)
    socket.send(b"")
    while True:
        socket.send(msgspec.msgpack.encode(act(msgspec.msgpack.decode(socket.recv()))))


def ros_node(side: str, events: bool, policy: rigloop.Policy, plant: TimedPlant, hz: float) -> None:
    """rclpy at its quickest: best effort, depth 1, messages reused, and no services."""
    import rclpy
    from rclpy.executors import SingleThreadedExecutor
    from rclpy.experimental import EventsExecutor
    from rclpy.qos import QoSProfile, ReliabilityPolicy
    from std_msgs.msg import Float64, Float64MultiArray

    rclpy.init()
    node = rclpy.create_node(side, enable_rosout=False, start_parameter_services=False)
    qos = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)
    state, command = Float64MultiArray(data=[0.0, 0.0]), Float64()

    def tick() -> None:
        state.data[0], state.data[1] = plant.read()
        publisher.publish(state)

    def answer(message: Any) -> None:
        command.data = policy.act(message.data)
        publisher.publish(command)

    if side == "plant":
        publisher = node.create_publisher(Float64MultiArray, "state", qos)
        node.create_subscription(Float64, "command", lambda m: plant.receive(m.data), qos)
        node.create_timer(1 / hz, tick)
    else:
        publisher = node.create_publisher(Float64, "command", qos)
        node.create_subscription(Float64MultiArray, "state", answer, qos)
    executor = EventsExecutor() if events else SingleThreadedExecutor()
    executor.add_node(node)
    gc.freeze()
    # With no timeout, this build of the EventsExecutor spins on its clock and serves nothing.
    executor.spin_until_future_complete(rclpy.Future(), timeout_sec=3600)


def main(peer: str, side: str, policy_file: str, hz: str, seconds: str, endpoint: str) -> None:
    policy = rigloop.load_policy(policy_file)
    policy.act([0.0, 0.0])
    plant = TimedPlant(policy, float(hz), float(seconds))
    gc.freeze()
    if peer != "zeromq":
        ros_node(side, peer == "rclpy-events", policy, plant, float(hz))
    elif side == "plant":
        zeromq_plant(plant, float(hz), endpoint)
    else:
        zeromq_controller(policy.act, endpoint)


if __name__ == "__main__":
    main(*sys.argv[1:])
