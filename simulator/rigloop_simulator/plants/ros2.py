"""A rig whose signals and commands are fields of ROS 2 messages."""

from collections.abc import Iterable
from typing import ClassVar

from rigloop_protocol.common.errors import InputError, choices
from rigloop_protocol.common.validation import Positive
from rigloop_protocol.task.schema import Task
from rigloop_simulator.bridges.ros_fields import Field
from rigloop_simulator.plant import Adapter, Plant


class Topics(Adapter, frozen=True):
    """Unless its table says otherwise, each is the `data` of the topic that has its name."""

    hardware: ClassVar[bool] = True

    signals: dict[str, Field] = {}  # noqa: RUF012
    commands: dict[str, Field] = {}  # noqa: RUF012
    references: dict[str, Field] = {}  # noqa: RUF012
    timeout: Positive | None = None
    """How far a reading may be from its tick, in seconds; half a period if not given."""
    startup: Positive = 10.0
    """Seconds to wait for the topics."""
    ros_args: list[str] = []  # noqa: RUF012
    """What would follow `--ros-args`, such as `-p use_sim_time:=true` or `-r FROM:=TO`."""

    def open(self, task: Task) -> Plant:
        signals = self.signals or _own_topics(task.measured)
        commands = self.commands or _own_topics(task.action.names)
        if commands.keys() != set(task.action.names):
            raise InputError(
                f"plant.commands has {', '.join(commands)}. "
                f"Give it one entry for each part of the command: {', '.join(task.action.names)}."
            )
        if len(set(commands.values())) < len(commands):
            raise InputError("plant.commands puts two parts in one field. Give each its own.")
        for name in self.references.keys() - task.reference.keys():
            listing = choices(name, task.reference, "The references are")
            raise InputError(f'plant.references has "{name}", which is not a reference. {listing}')
        unwired = (name for name, each in task.reference.items() if each.column is None)
        references = _own_topics(unwired) | self.references
        try:
            from rigloop_simulator.bridges.ros_rig import RosRig
        except ImportError as error:
            raise InputError(
                f"a ROS 2 rig needs rclpy, which does not load ({error}). Source your ROS 2 setup "
                "file, and install rigloop for the Python that ROS 2 uses, in an environment made "
                "with --system-site-packages."
            ) from None
        timeout = self.timeout or task.period / 2
        return RosRig(task, signals, commands, references, timeout, self.startup, self.ros_args)


def _own_topics(names: Iterable[str]) -> dict[str, Field]:
    return {name: Field(f"/{name}") for name in names}


KIND = Topics
