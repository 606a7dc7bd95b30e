"""A script that runs, in an empty folder, everything that must work on Windows.

    python offline.py [--no-posix]

With --no-posix it first takes away what Windows lacks, and forbids what Windows forbids.
"""

import contextlib
import io
import json
import os
import re
import shutil
import signal
import sys
import warnings
from pathlib import Path

FOLDER = Path("régulateur θ")  # in neither ASCII nor one Windows code page
PLANT = """
import random
import rigloop

class Oven(rigloop.Plant):
    columns = ("θ",)

    def reset(self, seed):
        self.dice, self.θ = random.Random(seed), 0.0
        return [self.θ]

    def step(self, command):
        self.θ += 0.2 * (command[0] - self.θ) + self.dice.gauss(0, 0.002)
        return [self.θ]
"""
TASK = """
period = 0.1
state."θ" = {}
action = { column = "u", range = [-1, 1], safe = 0 }
reference.target = { tracks = "θ", range = [-0.5, 0.5], tolerance = 0.05 }
episode.max_steps = 60
"""
OFFLINE = [
    "tune oven.toml --plant {plant}:Oven --transitions 300 -o tuned.json",
    "identify oven.toml run.mcap -o model.json",
    "train oven.toml run.mcap --model model.json -o policy.json",
    "evaluate policy.json --plant {plant} --episodes 2",
    "inspect policy.json -o inspected.png",
    "export policy.json -o policy.h",
    "sketch oven.toml -o board",
    "log info run.mcap",
    "log replay run.mcap policy.json",
    "log plot run.mcap",
    "log export run.mcap -o run.npy",
    "log export run.mcap -o bag.mcap",
    "log info bag.mcap",
    "learn pendulum --episodes 2 -o learned.json",
    "keys keys",
]
WITH_POLARS = ["log export run.mcap -o run.csv", "init run.csv -o drafted.toml"]
LIVE = [
    "demo",
    "collect pendulum -o new.mcap",
    "run policy.json",
    "launch run",
    "learn pendulum --real-time -o new.json",
    "tune pendulum --real-time -o new.json",
    "stop",
    "release",
    "set target=1",
    "swap policy.json",
    "topic list",
    "topic echo state",
    "node plant pendulum",
    "node controller policy.json",
    "node learner -o new.json",
    "node logger new.mcap",
    "node plot",
]


def take_posix_away():
    import platformdirs  # noqa: F401 - These two ask which system it is, and believe the answer.
    import threadpoolctl  # noqa: F401

    sys.modules.update(dict.fromkeys(["fcntl", "grp", "pty", "pwd", "resource", "termios", "tty"]))
    lacking = {
        os: r"fork.*|get(e?[ug]id|pgid|loadavg)|sched_.*|p(read|write)v?|killpg|nice|set(sid|pgid)"
        r"|sysconf|mkfifo|f?statvfs|[gs]et_blocking|lockf|sync|fdatasync|fchmod|O_NONBLOCK",
        signal: r"SIG(HUP|KILL|QUIT|TSTP|CONT|STOP|PIPE|ALRM|CHLD|USR.)|pthread_.*|alarm|setitimer",
    }
    for module, names in lacking.items():
        for name in filter(re.compile(names).fullmatch, dir(module)):
            delattr(module, name)
    # The standard library chose between its two ways to do these while it still had POSIX.
    shutil._rmtree_impl, os.process_cpu_count = shutil._rmtree_unsafe, os.cpu_count
    sys.addaudithook(spare_open_files)


def spare_open_files(event, arguments):
    """Windows neither moves, replaces nor removes a file that is open."""
    if event in ("os.rename", "os.remove") and Path("/proc/self/fd").exists():
        in_use = {os.path.realpath(link) for link in Path("/proc/self/fd").iterdir()}
        for path in arguments[: 1 + (event == "os.rename")]:
            if os.path.realpath(path) in in_use:
                raise PermissionError(13, "The file is in use", path)


def run(line):
    """Return the exit status, and what was written to pipes as Windows encodes them."""
    from rigloop.cli.main import main

    plant = Path("oven.py").absolute()
    sys.argv[1:] = [word.format(plant=plant) for word in line.split()]
    out, err = (io.TextIOWrapper(io.BytesIO(), "cp1252", "backslashreplace") for _ in range(2))
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        try:
            main()
        except SystemExit as end:
            return end.code or 0, *(pipe.buffer.getvalue() for pipe in (out, err))


def works(line):
    status, out, err = run(f"{line} --json")
    assert status == 0, (line, err)
    return json.loads(out.decode("utf-8"))


def tour():
    import rigloop

    FOLDER.mkdir()
    os.chdir(FOLDER)
    Path("oven.py").write_text(PLANT, "utf-8")
    Path("oven.toml").write_text(TASK, "utf-8", newline="\r\n")
    results = {OFFLINE[0]: works(OFFLINE[0])}
    min(Path("tuned-tuning").glob("*.mcap")).rename("run.mcap")
    results |= {line: works(line) for line in OFFLINE[1:]}
    assert results[OFFLINE[3]]["success_rate"] == 1
    assert works("log export run.mcap -o é.npz") == results["log export run.mcap -o run.npy"]
    assert works("sketch oven.toml -o é")["output"] == str(Path("é", "é.ino"))

    policy = rigloop.train("pendulum", rigloop.collect("pendulum", 300), method="lspi")
    assert rigloop.evaluate(policy, 2, record="pendulum.mcap").mean_steps > 100
    assert "polars" not in sys.modules
    for line in WITH_POLARS:
        works(line)

    before = sorted(Path().iterdir())
    for line in LIVE:
        status, _, err = run(line)
        assert (status, err.count(b"\n"), b"WSL" in err) == (1, 1, True), (line, err)
    assert sorted(Path().iterdir()) == before


if __name__ == "__main__":
    warnings.filterwarnings("error", category=EncodingWarning, module="rigloop")
    if "--no-posix" in sys.argv:
        take_posix_away()
    tour()
    print("All of it works.")
