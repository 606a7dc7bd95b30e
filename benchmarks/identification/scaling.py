"""CPU seconds to identify a random linear plant: python benchmarks/identification/scaling.py"""

import time

import numpy as np
from scipy.signal import lfilter

import rigloop
from rigloop_protocol.task.file import task_from_tables

SIZES = [(300, 2), (3000, 2), (100_000, 2), (1_000_000, 2), (10_000, 20)]  # rows, signals


def log(rows, signals):
    random = np.random.default_rng(0)
    a = random.normal(size=(signals, signals))
    poles, modes = np.linalg.eig(a)
    poles *= 0.95 / np.abs(poles).max()
    pushes = np.repeat(random.uniform(-1, 1, rows // 5), 5)
    shares = np.linalg.solve(modes, random.normal(size=signals))
    paths = [lfilter([0, share], [1, -z], pushes) for share, z in zip(shares, poles, strict=True)]
    readings = (modes @ paths).real + 0.02 * random.normal(size=(signals, rows))
    columns = {f"x{place}": row for place, row in enumerate(readings)}
    tables = {"name": "linear", "period": 1, "state": {name: {} for name in columns}}
    task = task_from_tables(tables | {"action": {"range": [-1, 1], "safe": 0}})
    return task, rigloop.read_logs(task, columns | {"action": pushes})


rigloop.identify(*log(3000, 2))  # Loads the kernels.
print("| Rows | Signals | CPU seconds |\n|---|---|---|")
for rows, signals in SIZES:
    task, data = log(rows, signals)
    began = time.process_time()
    rigloop.identify(task, data)
    print(f"| {rows:,} | {signals} | {time.process_time() - began:.2g} |", flush=True)
