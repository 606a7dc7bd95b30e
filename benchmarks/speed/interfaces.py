"""Each feature through the command line and through Python: small and large, cold and warm."""

import shutil
import tempfile
from importlib.util import find_spec
from pathlib import Path

from logs import pendulum_log
from measure import duration, megabytes, process, table

PARTS = ("protocol", "simulator", "controller", "trainer")

# The first call pays for imports and for loading the kernels. Later ones do not.
_SCRIPT = """
import time, rigloop
{call}
began = time.perf_counter()
{call}
print(time.perf_counter() - began)
"""

# A name, the command, and the Python that does the same. A name that begins with a dash carries on
# from the installation of the row above, so it has no cold run. Later rows use earlier rows' files.
CASES = [
    ("demo, with 0.5 s of control", "demo --duration 0.5", None),
    ("collect, 100 episodes", "collect pendulum --episodes 100 -o {new}.mcap", "'pendulum', 100"),
    ("- 2,000 episodes", "collect pendulum --episodes 2000 -o {new}.mcap", "'pendulum', 2000"),
    ("- the servo", "collect servo -o servo.mcap", None),
    ("train, 6,000", "train pendulum {small} -o p.json", "'pendulum', {small!r}"),
    ("- 1,000,000", "train pendulum {large} -o p.json", None),
    *(
        (
            f"- {method}, {size}",
            f"train pendulum {{{log}}} --method {method} -o {{new}}.json",
            f"'pendulum', {{{log}!r}}, {method!r}",
        )
        for method in ("lspi", "recipe")
        for size, log in (("6,000", "small"), ("1,000,000", "large"))
    ),
    ("log info, 6,000", "log info {small}", None),
    ("- 1,000,000", "log info {large}", None),
    ("log export to CSV, the servo", "log export servo.mcap -o servo.csv --overwrite", None),
    ("- 1,000,000", "log export {large} -o large.csv", None),
    ("- log info on that CSV", "log info large.csv", None),
    ("- log plot, 1,000,000", "log plot {large} -o plot.png", None),
    ("log replay, 6,000", "log replay {small} p.json", None),
    ("- 1,000,000", "log replay {large} p.json", None),
    ("init, the servo's CSV", "init servo.csv", None),
    ("- 1,000,000", "init large.csv", None),
    ("identify, the servo's CSV", "identify servo servo.csv", "'servo', 'servo.csv'"),
    ("- 1,000,000", "identify pendulum {large}", None),
    ("train, the servo's CSV", "train servo servo.csv -o s.json", None),
    ("- inspect", "inspect s.json", "'s.json'"),
    ("tune, 300 steps of the Furuta", "tune furuta --transitions 300 -o {new}.json", None),
    ("evaluate, 10 episodes", "evaluate p.json --episodes 10", "'p.json', 10"),
    ("- 10,000 episodes", "evaluate p.json --episodes 10000", "'p.json', 10000"),
    (
        "learn, 20 episodes",
        "learn pendulum --method lspi --episodes 20 -o {new}.json",
        "'pendulum', 'lspi', episodes=20",
    ),
    ("export", "export p.json -o p.h", "'p.json', 'p.h'"),
    ("- run, one tick", "run p.json --duration 0.1 --no-plot", None),
    ("--help", "--help", None),
]


def installed(folder):
    """Return the environment of a copy of rigloop that has neither bytecode nor kernels."""
    for name in ["rigloop", *(f"rigloop_{part}" for part in PARTS)]:
        source = Path(find_spec(name).origin).parent
        shutil.copytree(source, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    return {"PYTHONPATH": folder, "NUMBA_CACHE_DIR": folder, "PYTHONDONTWRITEBYTECODE": ""}


def rows(work, **logs):
    for number, (name, command, given) in enumerate(CASES):
        words = command.split()
        if fresh := not name.startswith("- "):
            place = installed(work / str(number)) | {"cwd": work}
        *cold, warm = (
            process("-m", "rigloop", *(w.format(new=new, **logs) for w in words), **place)
            for new in [f"cold{number}"] * fresh + [f"warm{number}"]
        )
        row = [name, duration(cold[0].seconds) if cold else ""]
        row += [duration(warm.seconds), megabytes(warm.peak_bytes)]
        if given is None:
            yield [*row, "", ""]
            continue
        call = f"rigloop.{words[0]}({given.format(**logs)})"
        python = process("-c", _SCRIPT.format(call=call), **place)
        yield [*row, duration(float(python.output)), megabytes(python.peak_bytes)]


def interfaces(options):
    small, large = (str(pendulum_log(options.folder, n).resolve()) for n in (6000, 1_000_000))
    header = ["", "command, cold", "command, warm", "peak memory", "Python call", "peak memory"]
    with tempfile.TemporaryDirectory() as work:
        table("Commands and calls", header, rows(Path(work), small=small, large=large))
    print(f"\nImporting NumPy takes {duration(process('-c', 'import numpy', repeats=5).seconds)}.")
