"""A log as a ROS 2 bag, with a `std_msgs/Float64` topic for each column."""

import json
import struct
import tempfile
from pathlib import Path

import msgspec
import numpy as np
from rosbags.rosbag2 import CompressionFormat, CompressionMode, StoragePlugin, Writer
from rosbags.typesys import Stores, get_typestore

from rigloop_protocol.common.errors import InputError
from rigloop_protocol.common.files import replacing
from rigloop_protocol.log.format import END, EVENT, RUN
from rigloop_protocol.log.reader import Log
from rigloop_trainer.data.readers.exported import TEXT_TOPICS, column_topics

_NUMBER, _TEXT = "std_msgs/msg/Float64", "std_msgs/msg/String"
_CDR_FLOAT64 = struct.Struct("<xBxxd")  # Its second byte, 1, says little-endian.


def export_bag(log: Log, path: Path) -> int:
    """Write one .mcap file, or else a new folder with metadata.yaml. Return the number of ticks."""
    try:
        with tempfile.TemporaryDirectory(prefix=".", dir=path.parent) as scratch:
            rows = _write(log, folder := Path(scratch, path.stem))
            if not path.suffix:
                folder.rename(path)
                return rows
            with replacing(path) as draft:
                (folder / f"{folder.name}.mcap").rename(draft)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}. Nothing was changed.") from None
    return rows


def _write(log: Log, folder: Path) -> int:
    types = get_typestore(Stores.ROS2_HUMBLE)
    writer = Writer(folder, version=8, storage_plugin=StoragePlugin.MCAP)
    writer.set_compression(CompressionMode.STORAGE, CompressionFormat.ZSTD)
    with writer:
        topics = column_topics(log.task)
        numbers = [writer.add_connection(t, _NUMBER, typestore=types) for t in topics.values()]
        texts = {
            k: writer.add_connection(t, _TEXT, typestore=types) for k, t in TEXT_TOPICS.items()
        }

        def write_json(topic: str, stamp: int, payload: object) -> None:
            message = types.types[_TEXT](json.dumps(msgspec.to_builtins(payload)))
            writer.write(texts[topic], stamp, types.serialize_cdr(message, _TEXT))

        write_json(RUN, stamp := 0, log.header)
        rows, period, last = 0, round(log.task.period * 1e9), None
        for batch in log.batches():
            times = np.nan_to_num(batch["time"] * 1e9).round().astype(np.int64).tolist()
            ticks = np.column_stack([batch[column] for column in topics]).tolist()
            for time, tick in zip(times, ticks, strict=True):
                # A simulated reset takes no time, but each tick needs a stamp of its own.
                stamp += time if last is None else time - last if time > last else period
                last = time
                for connection, value in zip(numbers, tick, strict=True):
                    writer.write(connection, stamp, _CDR_FLOAT64.pack(1, value))
            rows += len(ticks)
        for event in log.events:
            write_json(EVENT, stamp, event)
        if log.summary is not None:
            write_json(END, stamp, log.summary)
    return rows
