"""One of rigloop's logs as a ROS 2 bag, and back. docs/reference/formats.md describes it."""

import json
import re
from collections.abc import Iterator
from itertools import groupby, islice
from pathlib import Path
from typing import Any

import numpy as np

from rigloop_protocol.common.errors import InputError
from rigloop_protocol.common.validation import located
from rigloop_protocol.log.format import END, EVENT, RUN, TICKS, column_names
from rigloop_protocol.log.reader import BATCH_TICKS
from rigloop_protocol.task.file import task_from_tables
from rigloop_protocol.task.schema import Task
from rigloop_trainer.data.readers.bag_files import Bag
from rigloop_trainer.data.readers.files import reading

TEXT_TOPICS = {topic: f"/rigloop{topic}" for topic in (RUN, EVENT, END)}


def column_topics(task: Task) -> dict[str, str]:
    """Return each column's topic: `reading.angle` has `/reading/angle`.

    ROS allows only ASCII letters, digits and single `_` in a name. And no topic is one that a rig
    listens to by default, so playing the bag does not drive it.
    """
    topics: dict[str, str] = {}
    for column in column_names(task):
        group, name = column.split(".", 1) if "." in column else ("rigloop", column)
        name = re.sub(r"[\W_]+", "_", name, flags=re.ASCII).strip("_")
        topic = f"/{group}/{name if name[:1].isalpha() else f'signal_{name}'.strip('_')}"
        topics[column] = f"{topic}_{len(topics)}" if topic in topics.values() else topic
    return topics


def is_exported(bag: Bag) -> bool:
    return bag.path.suffix != ".bag" and bag.topics().get(TEXT_TOPICS[RUN], ("", 0))[1] > 0


def exported_messages(bag: Bag, path: Path) -> Iterator[tuple[str, Any]]:
    """Yield the topics and payloads of the log that the bag was made from."""
    with reading(path, "an exported log"):
        texts = [(t, json.loads(m.data)) for t, _, m in bag.messages(TEXT_TOPICS.values())]
        header = dict(texts)[TEXT_TOPICS[RUN]]
        yield RUN, header
        with located(path):
            topics = column_topics(task_from_tables(header["task"]))
        by_time = groupby(bag.messages({*topics.values()}), key=lambda message: message[1])
        ticks, first = ({t: m.data for t, _, m in tick} for _, tick in by_time), 0
        while batch := list(islice(ticks, BATCH_TICKS)):
            if any(len(tick) < len(topics) for tick in batch):
                raise InputError(f"{path} has lost some of its messages. Export the log again.")
            columns = {c: np.array([tick[t] for tick in batch], "<f8") for c, t in topics.items()}
            yield TICKS, {"first": first, "columns": {c: v.tobytes() for c, v in columns.items()}}
            first += len(batch)
        yield from ((k, v) for t, v in texts for k in (EVENT, END) if TEXT_TOPICS[k] == t)
