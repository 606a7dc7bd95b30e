"""The CPU time to solve Pendulum-v1, beside that of RLtools' SAC.

    OMP_NUM_THREADS=1 NUMBA_NUM_THREADS=1 python benchmarks/automatic/race.py PYTHON_WITH_RLTOOLS

That Python needs `pip install rltools mkl mkl-include gymnasium`. The two take turns, on one thread
each. Stepping the plant is timed; importing and compiling are not. Both are judged from the same
starts. Rigloop is given the reward's formula and three commands, and SAC its values and a range.
"""

import math
import subprocess
import sys
import time

import cases
import numpy as np
import sac

SEEDS = range(100, 110)
CASE = cases.classics()["swing-up"]


def ours(seed):
    began = time.process_time()
    policy, _ = CASE.train(seed)
    seconds = time.process_time() - began
    return seconds, sac.mean_return(lambda y: [policy.act([math.atan2(y[1], y[0]), y[2]]) / 2])


def theirs(seed):
    said = subprocess.check_output([sys.argv[1], sac.__file__, str(seed)], text=True)
    return tuple(map(float, said.splitlines()[-1].split()))


CASE.train(0)
results = np.array([[ours(seed), theirs(seed)] for seed in SEEDS]).transpose(1, 2, 0)
cases.heading("Learner", "Steps", f"Seeds that reach {CASE.mark}", "Median return", "CPU seconds")
for name, steps, (seconds, returns) in zip(
    ("Rigloop", "RLtools' SAC"), (CASE.transitions, sac.STEPS), results, strict=True
):
    spread = f"{np.median(seconds):.2f} ({seconds.min():.2f} to {seconds.max():.2f})"
    cases.row(name, f"{steps:,}", np.sum(returns >= CASE.mark), f"{np.median(returns):.0f}", spread)
print(f"\nThe ratio of median times is {np.divide(*np.median(results[:, 0], axis=1)):.2f}.")
