"""How the whole loop holds up: its rate, its deadlines and its memory. Run it on a quiet machine.

python benchmarks/loop.py [demo] [lockstep] [real-time] [kilohertz] [swap] [memory] [lspi]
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

import numpy as np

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


def timing(run: dict[str, Any]) -> str:
    return (
        f"{run['ticks']:,} ticks, {run['missed_deadlines']} missed, {run['failures']} failures; "
        f"round trip {run['latency_us']} µs; jitter {run['jitter_us']} µs"
    )


def demo() -> None:
    """From the command to the first tick under the policy, with nothing compiled and again."""
    environment = os.environ | {"NUMBA_CACHE_DIR": "numba", "MPLCONFIGDIR": str(Path.cwd())}
    for state in ("cold", "warm"):
        began = time.monotonic()
        command = [*RIGLOOP, "demo", "--duration=0.1"]
        subprocess.run(command, env=environment, capture_output=True, check=True)
        print(f"demo, {state}: one tick controlled and drawn in {time.monotonic() - began:.1f} s")


def lockstep() -> None:
    began = time.monotonic()
    run = result(start("collect bicycle -o lockstep.mcap"))
    whole, log = time.monotonic() - began, result(start("log info lockstep.mcap"))
    print(
        f"lockstep: {log['transitions']:,} of {run['transitions']:,} logged, "
        f"{run['ticks'] / run['seconds']:,.0f} a second; {whole:.1f} s for the whole command"
    )


def real_time() -> None:
    for name in ("pendulum", "bicycle"):
        print(f"{name}: {timing(result(start(f'run {saved_policy(name)} --duration=30')))}")


def kilohertz() -> None:
    policy = saved_policy("pendulum", period=0.001)
    run = result(start(f"run {policy} --duration=60 --no-plot --record=kilohertz.mcap"))
    log = result(start("log info kilohertz.mcap"))
    print(f"1 kHz: {timing(run)}; {log['transitions']:,} logged, {log['lost_ticks']} lost")


def swap() -> None:
    policy = saved_policy("pendulum", period=0.001)
    run = start(f"run {policy} --duration=8 --no-plot")
    time.sleep(2.5)
    for _ in range(10):
        subprocess.run([*RIGLOOP, "swap", policy], capture_output=True, check=True)
    summary = result(run)
    print(f"swap at 1 kHz: {timing(summary)}; {summary['events']}")


def memory() -> None:
    launcher = start("collect bicycle --episodes=50000 -o memory.mcap")
    resident: dict[str, list[float]] = {}
    while launcher.poll() is None:
        time.sleep(0.5)
        with suppress(OSError, IndexError):
            for pid in (
                Path(f"/proc/{launcher.pid}/task/{launcher.pid}/children").read_text().split()
            ):
                words = Path(f"/proc/{pid}/cmdline").read_text().split("\0")
                pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
                if "node" in words:
                    megabytes = pages * os.sysconf("SC_PAGESIZE") / 1e6
                    resident.setdefault(words[words.index("node") + 1], []).append(megabytes)
    print(f"memory over {result(launcher)['ticks']:,} ticks, at 10%, 50% and 95% of the way:")
    for node, sizes in resident.items():
        print(f"  {node}: {[round(sizes[int(s * len(sizes))], 1) for s in (0.1, 0.5, 0.95)]} MB")


def lspi() -> None:
    for name, seeds, figure in (("pendulum", 100, "mean_steps"), ("bicycle", 40, "success_rate")):
        task, scores = rigloop.load_task(name), []
        for seed in range(1000, 1000 + seeds):
            policy = rigloop.train(task, rigloop.collect(task, seed=seed), method="lspi")
            scores.append(getattr(rigloop.evaluate(policy, episodes=10, seed=seed + seeds), figure))
        error = np.std(scores, ddof=1) / np.sqrt(seeds)
        print(f"lspi, {name}, {seeds} seeds: {figure} {np.mean(scores):.4g} ± {error:.2g}")


if __name__ == "__main__":
    parts = [demo, lockstep, real_time, kilohertz, swap, memory, lspi]
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ["RIGLOOP_SOCKETS"] = folder
        for part in parts:
            if part.__name__.replace("_", "-") in sys.argv[1:] or len(sys.argv) == 1:
                part()
