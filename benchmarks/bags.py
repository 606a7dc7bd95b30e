"""Time reading a ROS 2 bag, beside `rosbags` decoding the same messages and doing nothing else.

python benchmarks/bags.py [MESSAGES...]
"""

import multiprocessing
import struct
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from rosbags import rosbag1, rosbag2
from rosbags.highlevel import AnyReader
from rosbags.typesys import Stores, get_typestore

TASK = """
period = 0.01
state = { angle = {}, angle_rate = {} }
action = { column = "force", values = [-10, 10], safe = 0 }
episode = { reward = "-angle ** 2" }

[plant]
kind = "ros2"
signals.angle = { topic = "/joint_states", field = "position[pole]" }
signals.angle_rate = { topic = "/joint_states", field = "velocity[pole]" }
commands.force = { topic = "/force" }
"""
TOPICS = {
    "/joint_states": "sensor_msgs/msg/JointState",
    "/force": "std_msgs/msg/Float64",
    "/camera": "std_msgs/msg/String",
}
KINDS = {"MCAP": "mcap", "SQLite": "sqlite", "ROS 1": "ros1.bag"}


def write_bag(path: Path, messages: int) -> None:
    """Half are readings and half commands. Each 100th tick has 30 kB on a third topic."""
    ros1 = path.suffix == ".bag"
    store = get_typestore(Stores.ROS1_NOETIC if ros1 else Stores.ROS2_HUMBLE)
    types, pack = store.types, store.serialize_ros1 if ros1 else store.serialize_cdr
    storage = rosbag2.StoragePlugin["MCAP" if path.name == "mcap" else "SQLITE3"]
    writer = (
        rosbag1.Writer(path) if ros1 else rosbag2.Writer(path, version=8, storage_plugin=storage)
    )
    random = np.random.default_rng(0)
    with writer:
        joints, force, camera = (writer.add_connection(*t, typestore=store) for t in TOPICS.items())
        picture = pack(types[camera.msgtype]("x" * 30_000), camera.msgtype)
        forces = [pack(types[force.msgtype](value), force.msgtype) for value in (-10.0, 10.0)]
        # One message is packed, and its stamp and numbers are then changed in place.
        marks, stamp = np.array([[0, 1.5], [0, 2.5]]), types["builtin_interfaces/msg/Time"](7, 7)
        header = types["std_msgs/msg/Header"](*[0][:ros1], stamp, "")
        state = types[joints.msgtype](header, ["cart", "pole"], *marks, np.empty(0))
        data = bytearray(pack(state, joints.msgtype))
        places = [data.index(struct.pack("<d", mark)) for mark in marks[:, 1]]
        for n, values in enumerate(random.normal(size=(messages // 2, 2)).tolist()):
            now = 1_700_000_000 * 10**9 + n * 10**7
            struct.pack_into("<II", data, 4, *divmod(now, 10**9))
            for place, value in zip(places, values, strict=True):
                struct.pack_into("<d", data, place, value)
            writer.write(joints, now + 300_000, bytes(data))
            writer.write(force, now + 900_000, forces[values[0] > 0])
            if n % 100 == 0:
                writer.write(camera, now + 950_000, picture)


def measure(path: Path, ours: bool) -> tuple[float, float]:
    """Return the CPU seconds of all threads, imports left out, and the peak memory in MB."""
    if ours:
        import rigloop

        task = rigloop.load_task(path.with_name("task.toml"))
        rigloop.read_logs(task, path.with_name("short"))
    began = time.process_time()
    if ours:
        (source,) = rigloop.read_logs(task, path).sources
        assert source.transitions >= 0.49 * source.rows
    else:
        with AnyReader([path]) as bag:
            named = [each for each in bag.connections if each.topic != "/camera"]
            for connection, _, data in bag.messages(named):
                bag.deserialize(data, connection.msgtype)
    seconds = time.process_time() - began
    peak = Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]
    return seconds, int(peak) / 1000


def main(sizes: list[int]) -> None:
    fresh = multiprocessing.get_context("spawn")
    print("| bag | messages | rosbags, decoding only | rigloop, to transitions | speed |")
    print("|---|---|---|---|---|")
    for messages in sizes:
        for kind, name in KINDS.items():
            with tempfile.TemporaryDirectory() as folder:
                Path(folder, "task.toml").write_text(TASK)
                write_bag(Path(folder, "short"), 200)
                write_bag(path := Path(folder, name), messages)
                results = []
                for ours in (False, True):
                    with ProcessPoolExecutor(1, fresh) as process:
                        results.append(process.submit(measure, path, ours).result())
            cells = " | ".join(f"{seconds:.1f} s, {peak:.0f} MB" for seconds, peak in results)
            print(f"| {kind} | {messages:,} | {cells} | {results[0][0] / results[1][0]:.2f} |")


if __name__ == "__main__":
    main([int(word) for word in sys.argv[1:]] or [1_000_000])
