"""Failures in 40 s of random commands, with the default amplitudes and with the whole range."""

from cases import CASES

import rigloop

TASKS = {"furuta": CASES["furuta"].task, "quadrotor": CASES["quadrotor"].task}

print("| plant | whole range | default |\n|---|---|---|")
for name, task in TASKS.items():
    ticks, failures = round(40 / task.period), []
    for changes in ({"collect.amplitude": [1, 1]}, {}):
        changed, episodes = rigloop.load_task(task, changes), 8
        while len(data := rigloop.collect(changed, episodes)) < ticks:
            episodes *= 2
        failures.append(data.terminated[:ticks].sum())
    print(f"| {name} | {failures[0]} | {failures[1]} |")
