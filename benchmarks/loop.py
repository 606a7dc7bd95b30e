"""How the whole loop holds up: its rate, its deadlines and its memory. Run it on a quiet machine.

python benchmarks/loop.py [lockstep] [real-time] [kilohertz] [swap] [memory]
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import rigloop
from rigloop.tasks import changed

RIGLOOP = [sys.executable, "-m", "rigloop"]


def start(words: str) -> "subprocess.Popen[bytes]":
    return subprocess.Popen([*RIGLOOP, *words.split(), "--json"], stdout=subprocess.PIPE)


def result(process: "subprocess.Popen[bytes]") -> Any:
    return json.loads(process.communicate()[0])


def saved_policy(name: str, **changes: float) -> str:
    task = rigloop.load_task(name)
    weights = rigloop.train(task, rigloop.collect(task), method="lspi").weights
    rigloop.Policy(changed(task, changes), weights).save(f"{name}.json")
    return f"{name}.json"


def missed(run: dict[str, Any]) -> str:
    return f"{run['missed_deadlines']:,} of {run['ticks']:,}"


def lockstep() -> tuple[str, str]:
    run = result(start("collect bicycle -o lockstep.mcap"))
    lost = run["transitions"] - result(start("log info lockstep.mcap"))["transitions"]
    return (
        f"Collecting {run['transitions']:,} bicycle transitions",
        f"{round(run['ticks'] / run['seconds'], -2):,.0f} a second, and {lost} lost",
    )


def real_time() -> tuple[str, str]:
    runs = [result(start(f"run {saved_policy(n)} --duration=30")) for n in ("pendulum", "bicycle")]
    return (
        "30 s of the pendulum and of the bicycle, with the plot node",
        "Deadlines missed: " + ", and ".join(map(missed, runs)),
    )


def kilohertz() -> tuple[str, str]:
    policy = saved_policy("pendulum", period=0.001)
    run = result(start(f"run {policy} --duration=60 --no-plot --record=kilohertz.mcap"))
    lost = result(start("log info kilohertz.mcap"))["lost_ticks"]
    return (
        "60 s at 1 kHz, with the logger",
        f"Deadlines missed: {missed(run)}. Records lost: {lost}",
    )


def swap() -> tuple[str, str]:
    policy = saved_policy("pendulum", period=0.001)
    launcher = start(f"run {policy} --duration=8 --no-plot")
    time.sleep(2.5)
    for _ in range(10):
        subprocess.run([*RIGLOOP, "swap", policy], capture_output=True, check=True)
    run = result(launcher)
    return (
        f"{run['events']['policy_changed']} changes of policy in 8 s at 1 kHz",
        f"Deadlines missed: {missed(run)}. Longest round trip: {run['latency_us']['max']:,.0f} µs",
    )


def memory() -> tuple[str, str]:
    launcher = start("collect bicycle --episodes=50000 -o memory.mcap")
    children = Path(f"/proc/{launcher.pid}/task/{launcher.pid}/children")
    resident: dict[str, list[float]] = {}
    while launcher.poll() is None:
        time.sleep(0.5)
        with suppress(OSError, IndexError):
            for pid in children.read_text().split():
                words = Path(f"/proc/{pid}/cmdline").read_text().split("\0")
                pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
                if "node" in words:
                    megabytes = pages * os.sysconf("SC_PAGESIZE") / 1e6
                    resident.setdefault(words[words.index("node") + 1], []).append(megabytes)
    spans = (
        f"{node} {sizes[len(sizes) // 10]:.0f} to {sizes[len(sizes) * 19 // 20]:.0f}"
        for node, sizes in resident.items()
    )
    ticks = round(result(launcher)["ticks"], -4)
    return f"From 10% to 95% of {ticks:,} ticks in lockstep", f"MB: {', '.join(spans)}"


if __name__ == "__main__":
    timed = (lockstep, real_time, kilohertz, swap, memory)
    parts = {part.__name__.replace("_", "-"): part for part in timed}
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ["RIGLOOP_SOCKETS"] = folder
        print("| `PART` | what | result |\n|---|---|---|")
        for name in sys.argv[1:] or parts:
            print("| `{}` | {} | {} |".format(name, *parts[name]()), flush=True)
