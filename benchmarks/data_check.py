"""Count the data check's mistakes: sound logs refused, and unsound ones let through.

python benchmarks/data_check.py [SEEDS]
"""

import sys
from itertools import product

import numpy as np

import rigloop
from rigloop_protocol.task.file import task_from_tables

FIRST_SEED = 3000
NOISES = (0.005, 0.05)
SPRING = task_from_tables(
    {
        "name": "spring",
        "period": 0.1,
        "discount": 0.9,
        "state": {"x": {}, "v": {}},
        "action": {"column": "u", "values": [-1, 1], "safe": 0},
        "episode": {"reward": "-x ** 2"},
        "basis": {"kind": "polynomial", "degree": 1},
    }
)
# The longest that a random command is held, and the gain of the feedback added to it.
COMMANDS = {"random": (1, 0), "random, held up to 10 ticks": (10, 0), "with feedback": (1, 2)}


def spring_log(seed, rows, hold, gain, noise, push=0.1, delay=0, late=0):
    """Return the log of a lightly damped spring with noisy sensors."""
    random, x, v, ticks_left = np.random.default_rng([seed, round(1000 * noise)]), 0.0, 0.0, 0
    log = [(0.0, 0.0, 0.0)] * delay
    for _ in range(rows):
        if not ticks_left:
            poke, ticks_left = random.choice([-0.7, 0.7]), random.integers(hold) + 1
        ticks_left -= 1
        seen = (x + noise * random.normal(), v + noise * random.normal())
        log.append((*seen, min(1, max(-1, poke - gain * seen[1]))))
        x, v = x + 0.1 * v, 0.95 * v - 0.1 * x + push * log[-1 - delay][2] + 0.02 * random.normal()
    x, v, u = np.array(log[delay:]).T
    return {"x": x, "v": v, "u": np.roll(u, late)}


def refused(columns):
    try:
        rigloop.train(SPRING, rigloop.read_logs(SPRING, columns), "lspi", max_iterations=1)
    except rigloop.InputError:
        return True
    return False


def main(seeds):
    cases = list(product(range(FIRST_SEED, FIRST_SEED + seeds), NOISES))
    print("| commands | rows | sound | sound, delayed 3 ticks | a row late | no effect |")
    print("|---|---|---|---|---|---|")
    for (name, (hold, gain)), rows in product(COMMANDS.items(), (90, 150, 1000)):
        counts = [
            sum(refused(spring_log(seed, rows, hold, gain, noise, **how)) for seed, noise in cases)
            for how in ({}, {"delay": 3}, {"late": 1}, {"push": 0})
        ]
        print(f"| {name} | {rows:,} | {' | '.join(map(str, counts))} |")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 25)
