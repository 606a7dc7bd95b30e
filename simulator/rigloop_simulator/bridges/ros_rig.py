"""A rig behind ROS 2 topics, on the user's own rclpy."""

import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import rclpy
from builtin_interfaces.msg import Time
from rclpy.duration import Duration
from rclpy.executors import SingleThreadedExecutor
from rclpy.expand_topic_name import expand_topic_name
from rclpy.qos import qos_profile_sensor_data
from rclpy.serialization import deserialize_message, serialize_message
from rclpy.signals import SignalHandlerOptions

from rigloop_protocol.common.errors import InputError, RunError, choices
from rigloop_protocol.common.validation import located
from rigloop_protocol.task.schema import Command, Task
from rigloop_simulator.bridges.rig import Rig
from rigloop_simulator.bridges.ros_fields import (
    Field,
    FieldPath,
    checked_path,
    filled,
    message_class,
)
from rigloop_simulator.bridges.ros_inbox import Inbox

_POLL = 0.05
_OBSERVERS = ("_ros2cli", "rosbag2_recorder")  # how `ros2 topic` and `ros2 bag` name their nodes
_NUMBER = "std_msgs/msg/Float64"
_REFERENCES_KEPT = 10  # A depth alone asks for reliable delivery, which a single message needs.


class _Outlet(NamedTuple):
    publisher: Any
    paths: dict[str, FieldPath]


class RosRig(Rig):
    """Publishes the command at least once a tick, so that a driver can time out on its absence."""

    def __init__(
        self,
        task: Task,
        signals: Mapping[str, Field],
        commands: Mapping[str, Field],
        references: Mapping[str, Field],
        timeout: float,
        startup: float,
        ros_args: Sequence[str],
    ) -> None:
        super().__init__(task, list(signals))
        self._signals, self._timeout, self._startup = signals, timeout, startup
        self._give_up = time.monotonic() + startup
        self._inbox, self._published = Inbox(signals), False
        self._opened = ExitStack()
        with self._opened:
            context = rclpy.Context()
            try:
                # rclpy's own handlers would shut it down before the safe command went out.
                rclpy.init(
                    args=["--ros-args", *ros_args],
                    context=context,
                    signal_handler_options=SignalHandlerOptions.NO,
                )
                self._opened.callback(context.try_shutdown)
                self._node = rclpy.create_node("rigloop", context=context)
            except Exception as error:  # rclpy's have no base class in common.
                raise InputError(f"ROS 2 says: {error}. Check plant.ros_args.") from None
            self._sim_time = self._node.get_parameter("use_sim_time").value
            self._opened.callback(self._node.destroy_node)
            for topic, kind, paths in self._resolved("signals", signals):
                hear = partial(self._inbox.hear, paths)
                self._node.create_subscription(
                    kind, topic, lambda message, hear=hear: hear(message), qos_profile_sensor_data
                )
            for topic, kind, paths in self._resolved("references", references):
                hear = partial(self._hear_references, paths)
                self._node.create_subscription(
                    kind, topic, lambda message, hear=hear: hear(message), _REFERENCES_KEPT
                )
            self._outlets = [
                _Outlet(self._node.create_publisher(kind, topic, 1), paths)
                for topic, kind, paths in self._resolved("commands", commands)
            ]
            self._check_commands()
            self._spin(SingleThreadedExecutor(context=context))
            self._await_rig()
            self._check_clock()
            self._opened = self._opened.pop_all()

    def apply(self, command: Command) -> None:
        for outlet in self._outlets:
            outlet.publisher.publish(self._message(outlet, command))
        self._published = True

    def read(self, command: Command, starting: bool) -> Sequence[float] | str:
        now = time.monotonic()
        patience = self._timeout + starting * self.task.period
        values, self.sampled_at = self._inbox.take(now - self._timeout, now + patience)
        if not self._published:
            self.apply(command)
        self._published = False
        return self._trouble(values) or [values[column] for column in self.columns]

    def close(self) -> None:
        with self._opened:
            for outlet in self._outlets:
                outlet.publisher.wait_for_all_acked(Duration(seconds=1))

    def _hear_references(self, paths: Mapping[str, FieldPath], message: Any) -> None:
        values = ((name, path.read(message)) for name, path in paths.items())
        self.asked.extend((name, value) for name, value in values if value is not None)

    def _resolved(
        self, table: str, fields: Mapping[str, Field]
    ) -> list[tuple[str, Any, dict[str, FieldPath]]]:
        """Return each topic, with its class of message and the paths in it."""
        topics: dict[str, tuple[Any, dict[str, FieldPath]]] = {}
        for name, place in fields.items():
            with located(f"plant.{table}.{name}"):
                node = self._node
                try:
                    topic = expand_topic_name(place.topic, node.get_name(), node.get_namespace())
                except ValueError:
                    raise InputError(f'"{place.topic}" is not a valid topic name.') from None
                # Nobody need publish a reference until it is to change.
                usual = _NUMBER if table == "references" and place.field == "data" else None
                kind = self._class_on(node.resolve_topic_name(topic), usual)  # as it is remapped
                paths = topics.setdefault(topic, (kind, {}))[1]
                paths[name] = checked_path(place.field, kind())
        return [(topic, kind, paths) for topic, (kind, paths) in topics.items()]

    def _class_on(self, topic: str, usual: str | None) -> Any:
        while topic not in (known := dict(self._node.get_topic_names_and_types())):
            if usual is not None:
                return message_class(usual)
            if time.monotonic() > self._give_up:
                raise RunError(
                    f"no node has used the topic {topic} in {self._startup:g} s. Start the rig's "
                    "driver, with the same ROS_DOMAIN_ID. "
                    + choices(topic, known, "The topics are")
                )
            time.sleep(_POLL)
        if len(known[topic]) > 1:
            raise InputError(f"{topic} has the types {' and '.join(known[topic])}. Keep to one.")
        return message_class(known[topic][0])

    def _message(self, outlet: _Outlet, command: Command) -> Any:
        parts = dict(zip(self.task.action.names, command, strict=True))
        numbers = {path: parts[name] for name, path in outlet.paths.items()}
        message = filled(outlet.publisher.msg_type, numbers)
        if hasattr(message, "header"):
            message.header.stamp = self._stamp()
        return message

    def _stamp(self) -> Any:
        """Return the time on the driver's clock, by which it may judge a command's age.

        A reading's stamp is never ahead of that clock, however it is set and however fast it runs.
        """
        if self._sim_time or (stamp := self._inbox.oldest_stamp()) is None:
            return self._node.get_clock().now().to_msg()
        return Time(sec=stamp[0], nanosec=stamp[1])

    def _check_clock(self) -> None:
        stamped = any(hasattr(outlet.publisher.msg_type, "header") for outlet in self._outlets)
        known = self._sim_time or self._inbox.oldest_stamp() is not None
        if stamped and not known and self._node.count_publishers("/clock"):
            raise InputError(
                "a node publishes /clock, and no reading has a stamp that shows the driver's time. "
                'Add plant.ros_args = ["-p", "use_sim_time:=true"], or stamp the readings.'
            )

    def _check_commands(self) -> None:
        """Find out now, and not with the rig moving, whether every command fits its message."""
        action = self.task.action
        ends = tuple(zip(*action.ranges, strict=True))
        commands = ends if action.values is None else action.commands
        for outlet in self._outlets:
            with located(outlet.publisher.topic_name):
                for command in (*commands, action.safe_command):
                    self._check_fit(outlet, command)

    def _check_fit(self, outlet: _Outlet, command: Command) -> None:
        sent = [command[self.task.action.names.index(name)] for name in outlet.paths]
        try:
            message = deserialize_message(
                serialize_message(self._message(outlet, command)), outlet.publisher.msg_type
            )
            held = [path.read(message) for path in outlet.paths.values()]
        except (AssertionError, OverflowError):
            held = []
        if len(held) != len(sent) or not np.allclose(np.array(held, float), sent, 1e-6, 0):
            raise InputError(f"its fields cannot hold the command {sent}. Choose other fields.")

    def _spin(self, executor: Any) -> None:
        executor.add_node(self._node)
        closing = threading.Event()

        def spin() -> None:
            while not closing.is_set():
                executor.spin_once(_POLL)

        thread = threading.Thread(target=spin, daemon=True)
        thread.start()
        self._opened.callback(thread.join)
        self._opened.callback(closing.set)

    def _await_rig(self) -> None:
        began = time.monotonic()
        heard: dict[str, float] = {}
        while trouble := self._trouble(heard):
            if time.monotonic() > began + self._startup:
                raise RunError(f"after {self._startup:g} s, {trouble}. Check the rig's driver.")
            time.sleep(_POLL)
            heard |= self._inbox.take(began, 0)[0]

    def _trouble(self, values: Mapping[str, float]) -> str | None:
        for column, place in self._signals.items():
            if column not in values:
                return f"{place.topic} brings no fresh {place.field}"
        if self._sim_time and not self._node.get_clock().now().nanoseconds:
            return "no time has come on /clock"
        for outlet in self._outlets:
            topic = outlet.publisher.topic_name
            nodes = (each.node_name for each in self._node.get_subscriptions_info_by_topic(topic))
            driven = not all(name.startswith(_OBSERVERS) for name in nodes)
            if not (driven and outlet.publisher.get_subscription_count()):
                return f"no node listens to {topic}"
        return None
