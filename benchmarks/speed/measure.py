"""Clocks and tables for the benchmark."""

import os
import subprocess
import sys
import time
from typing import NamedTuple

# A child's peak memory starts from its parent's, so a small process stands in between.
_LAUNCHER = """
import resource, subprocess, sys, time
began = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024)
"""


class Process(NamedTuple):
    seconds: float
    peak_bytes: float
    output: str


def fastest(function, seconds=1.0):
    """Return the shortest time of a call, in two calls or as many more as fit in `seconds`."""
    times = []
    while len(times) < 2 or sum(times) < seconds:
        began = time.perf_counter()
        function()
        times.append(time.perf_counter() - began)
    return min(times)


def process(*arguments, python=sys.executable, repeats=1, cwd=None, **environment):
    """Run Python with these arguments, and return the quickest of the runs."""
    command, runs = [sys.executable, "-S", "-c", _LAUNCHER, python, *map(str, arguments)], []
    environment = os.environ | environment
    for _ in range(repeats):
        done = subprocess.run(command, capture_output=True, text=True, cwd=cwd, env=environment)
        if done.returncode:
            sys.exit(done.stderr)
        *output, figures = done.stdout.splitlines()
        runs.append(Process(*map(float, figures.split()), "\n".join(output)))
    return min(runs)


def duration(seconds):
    unit, scale = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-4 else ("µs", 1e6)
    return f"{float(f'{seconds * scale:.3g}'):g} {unit}"


def megabytes(size):
    return f"{size / 1e6:,.0f} MB"


def times(ratio):
    return f"{ratio:,.{0 if ratio > 30 else 1}f}×"


def table(title, header, rows):
    """Print a Markdown table, each row as soon as it is measured."""
    print(f"\n## {title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
