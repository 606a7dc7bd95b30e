"""Long logs, made by repeating a real one: the logger itself would take hours to write them."""

import subprocess
import sys
from itertools import count

import numpy as np

from rigloop_protocol.log.format import column_names
from rigloop_protocol.log.reader import Log
from rigloop_protocol.log.writer import TICKS_PER_RECORD, LogWriter

EPISODES = 7000  # about 60,000 transitions


def pendulum_log(folder, transitions):
    """Return the path of a log of at least this many transitions. It is made only once."""
    real, path = folder / "real.mcap", folder / f"{transitions}.mcap"
    if not real.exists():
        collect = ["collect", "pendulum", "--episodes", str(EPISODES), "-o", real]
        subprocess.run([sys.executable, "-m", "rigloop", *collect], check=True, capture_output=True)
    if not path.exists():
        _repeat(Log(real), transitions, path.with_suffix(".part"))
        path.with_suffix(".part").rename(path)
    return path


def _repeat(log, transitions, path):
    names = column_names(log.task)
    records = np.column_stack(list(log.columns(names).values()))
    begun = np.cumsum(records[:, names.index("tick")] != 0)
    with path.open("wb") as file:
        writer, written = LogWriter(file, log.header, names), 0
        for lap in count():
            rows = np.searchsorted(begun, transitions - lap * begun[-1]) + 1
            for batch in np.split(records[:rows], range(0, len(records), TICKS_PER_RECORD)[1:]):
                writer.add_ticks(written, batch.copy())
                written += len(batch)
            if rows <= len(records):
                break
            records[:, names.index("episode")] += EPISODES
        writer.finish({"records": written})
