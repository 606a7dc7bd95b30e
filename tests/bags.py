"""Write ROS 2 bags with MCAP's own libraries, which rigloop does not read them with."""

import sqlite3
from contextlib import closing

from mcap.reader import make_reader
from mcap_ros2.writer import Writer

EPOCH = 1_700_000_000
_LINE = "\n" + "=" * 80 + "\nMSG: "
_HEADER = (
    f"{_LINE}std_msgs/Header\nbuiltin_interfaces/Time stamp\nstring frame_id"
    f"{_LINE}builtin_interfaces/Time\nint32 sec\nuint32 nanosec"
)
NUMBER, JOINTS = "std_msgs/msg/Float64", "sensor_msgs/msg/JointState"
IMAGE, TRACK = "rig/msg/Image", "rig/msg/Track"
DEFINITIONS = {
    NUMBER: "float64 data",
    JOINTS: "std_msgs/Header header\nstring[] name\nfloat64[] position\nfloat64[] velocity\n"
    f"float64[] effort{_HEADER}",
    IMAGE: "uint32 width\nuint8[] data",
    TRACK: f"uint8 LOST=1\nbool seen\nrig/Point[] points{_LINE}rig/Point\nfloat32 x",
}


def number(topic, seconds, value):
    return topic, NUMBER, seconds, {"data": float(value)}


def joints(seconds, stamp, **positions):
    """`stamp` is in seconds since 1970, where `seconds` are since `EPOCH`."""
    sec, nanosec = divmod(round(stamp * 1e6) * 1000, 10**9)
    message = {"header": {"stamp": {"sec": sec, "nanosec": nanosec}}, "name": list(positions)}
    return (
        "/joint_states",
        JOINTS,
        seconds,
        message | {"position": [*map(float, positions.values())]},
    )


def write_mcap(path, messages, in_order=False, **options):
    """Each message is a topic, a type, the seconds after `EPOCH` when it came, and its fields."""
    with path.open("wb") as file, Writer(file, **options) as writer:
        schemas = {}
        for topic, kind, seconds, fields in messages if in_order else sorted(messages, key=_came):
            if kind not in schemas:
                schemas[kind] = writer.register_msgdef(kind, DEFINITIONS[kind])
            writer.write_message(topic, schemas[kind], fields, EPOCH * 10**9 + round(seconds * 1e9))
    return path


def write_sqlite(path, messages, pack=bytes):
    """Write the tables of ROS 2 Humble, which do not define the types."""
    with write_mcap(path.with_suffix(".tmp"), messages).open("rb") as file:
        rows = list(make_reader(file).iter_messages())
    with closing(sqlite3.connect(path)) as bag, bag:
        bag.executescript(
            "CREATE TABLE schema(schema_version INTEGER PRIMARY KEY, ros_distro TEXT NOT NULL);"
            "INSERT INTO schema VALUES (3, 'humble');"
            "CREATE TABLE topics(id INTEGER PRIMARY KEY, name TEXT, type TEXT,"
            " serialization_format TEXT, offered_qos_profiles TEXT);"
            "CREATE TABLE messages(id INTEGER PRIMARY KEY, topic_id INTEGER, timestamp INTEGER,"
            " data BLOB);"
            "CREATE INDEX timestamp_idx ON messages (timestamp ASC);"
        )
        topics = {(channel.id, channel.topic, schema.name) for schema, channel, _ in rows}
        bag.executemany("INSERT INTO topics VALUES (?, ?, ?, 'cdr', '')", topics)
        stored = [(m.channel_id, m.log_time, pack(m.data)) for _, _, m in rows]
        bag.executemany("INSERT INTO messages VALUES (NULL, ?, ?, ?)", stored)
    path.with_suffix(".tmp").unlink()
    return path


def _came(message):
    return message[2]
