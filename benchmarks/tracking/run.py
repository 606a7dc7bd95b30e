"""Following references on sixteen rigs, beside two PIDs.

    python benchmarks/tracking/run.py [--held-out] [--cache DIR] [--seed N] [RIG...]

Each controller meets three steps, a ramp and a load on the true plant. The figure is the mean
absolute error, in tolerances. A † marks one that is not calm, or not robust.
"""

import argparse
import json
import time
from functools import partial
from pathlib import Path

import numpy as np
from cases import CASES, HELD_OUT, TUNED_ON, log_of, parts_of, task_of
from course import run_policy, score_of
from peers import best_pid, pid_runner, simc

import rigloop

SEEDS = [1, 2, 3]  # The search for the best PID sees only seed 0.


def peers_of(name, cache):
    """Return the gains of SIMC, if it applies, and of the best PID."""
    case, path = CASES[name], cache and cache / f"{name}.json"
    if path and path.exists():
        return json.loads(path.read_text())
    log = log_of(case, 0)
    textbook = simc(case, log, np.transpose([log[part] for part in parts_of(case)]))
    best = best_pid(case, [loop.guess for loop in case.loops] if textbook is None else textbook)
    gains = [None if textbook is None else textbook.tolist(), best.tolist()]
    if path:
        path.write_text(json.dumps(gains))
    return gains


def cell(score):
    if score is None:
        return "–"
    kinds = ", ".join(f"{error:.2g}" for error in score.by_kind.values())
    return f"{score.error:.3g}{'' if score.admissible else '†'} ({kinds})"


def row(name, cache, seed):
    case, task = CASES[name], task_of(CASES[name])
    run = pid_runner(case)
    textbook, best = (
        gains and score_of(case, partial(run, np.array(gains)), SEEDS)
        for gains in peers_of(name, cache)
    )
    data, began = rigloop.read_logs(task, log_of(case, seed)), time.process_time()
    try:
        policy = rigloop.train(task, data)
    except (rigloop.InputError, rigloop.RunError) as error:
        return [name, f"refused: {error}", cell(textbook), cell(best)]
    seconds, ours = (
        time.process_time() - began,
        score_of(case, partial(run_policy, case, policy), SEEDS),
    )
    ratios = [f"{ours.error / peer.error:.2f}" if peer else "–" for peer in (textbook, best)]
    return [name, *map(cell, (ours, textbook, best)), *ratios, f"{seconds:.1f}"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rigs", nargs="*", metavar="RIG")
    parser.add_argument("--held-out", action="store_true", help="the rigs kept out of tuning")
    parser.add_argument("--cache", type=Path, help="keep the PIDs' gains in this folder")
    parser.add_argument("--seed", type=int, default=0, help="of the log that rigloop is given")
    options = parser.parse_args()
    print("| rig | rigloop (steps, ramp, load) | SIMC | best PID | ÷ SIMC | ÷ best | CPU s |")
    print("|---" * 7 + "|")
    for rig_name in options.rigs or (HELD_OUT if options.held_out else TUNED_ON):
        print("|", " | ".join(row(rig_name, options.cache, options.seed)), "|", flush=True)
