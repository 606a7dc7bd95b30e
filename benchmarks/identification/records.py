"""Free-run errors on five public records: python benchmarks/identification/records.py FOLDER

FOLDER holds NAME_train.csv and NAME_test*.csv, with columns u and y. Each method sees the training
record, the whole test input, and the first `window` test outputs. With --peers, ARX, output error
and SysIdentPy are run in rigloop's place; that needs only NumPy, SciPy and `sysidentpy`.
"""

import sys
import time
from pathlib import Path

import numpy as np

RECORDS = {  # the window, and what takes an error to the unit in which it is published
    "tanks": (50, 1),
    "emps": (20, 1000),
    "silverbox": (50, 1000),
    "disk": (50, 1),
    "arm": (50, 1),
}


def read(path):
    """An input may show in the output of its own row, so it is moved a row earlier."""
    u, y = np.loadtxt(path, delimiter=",", skiprows=1).T
    return np.append(u[1:], u[-1]), y


def by_rigloop(u, y, window):
    import rigloop
    from rigloop_protocol.task.file import task_from_tables

    ends = [float(u.min()), float(u.max())]
    action = {"column": "u", "range": ends, "safe": float(np.clip(0, *ends))}
    task = task_from_tables({"name": "record", "period": 1, "state": {"y": {}}, "action": action})
    model = rigloop.identify(task, {"u": u, "y": y})
    return lambda u, first: model.simulate(u, first)[:, 0]


def main(folder, methods):
    print("| Record | Method | Error | CPU seconds |\n|---|---|---|---|")
    for name, (window, unit) in RECORDS.items():
        tests = [read(path) for path in sorted(folder.glob(f"{name}_test*.csv"), reverse=True)]
        for label, method in methods.items():
            began = time.process_time()
            simulate = method(*read(folder / f"{name}_train.csv"), window)
            seconds = time.process_time() - began
            errors = [(simulate(u, y[:window]) - y)[window:] for u, y in tests]
            cells = " / ".join(f"{unit * np.sqrt(np.mean(error**2)):.3g}" for error in errors)
            print(f"| {name} | {label} | {cells} | {seconds:.1f} |", flush=True)


if __name__ == "__main__":
    if "--peers" in sys.argv:
        from peers import METHODS
    else:
        METHODS = {"rigloop": by_rigloop}
    main(Path(sys.argv[1]), METHODS)
