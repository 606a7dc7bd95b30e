"""`train(method="lspi")` beside NumPy and MushroomRL, and how it grows with the log."""

import json
from pathlib import Path

import baseline
import numpy as np
import threadpoolctl
from logs import pendulum_log
from measure import duration, fastest, megabytes, process, table, times

import rigloop
from rigloop_trainer.data.transitions import FIELDS
from rigloop_trainer.parallel.threads import thread_count

FINE_GRID = {"angle": np.linspace(-1.5, 1.5, 18).tolist(), "angle_rate": list(range(-9, 10))}
FINE = {"basis": {"centres": FINE_GRID, "width": 0.5, "ridge": 1e-3}}
MILLION = 1_000_000


def samples(task, count):
    episodes = count // (5 if task.name == "pendulum" else 19)
    data = rigloop.collect(task, episodes, seed=0)[:count]
    assert len(data) == count
    return data


def numpy_fit(task, features, data, policy):
    """Return the baseline's time for the solutions that `policy` took, and its error in Q."""
    # A converged run's last iteration only finds that nothing changes. NumPy is spared it.
    solutions = policy.report.iterations - policy.report.converged
    settings = (len(task.action.values), task.discount, policy.basis.ridge, solutions)
    seconds = []
    for threads in (thread_count(), 1):  # whichever suits it
        with threadpoolctl.threadpool_limits(threads):
            seconds.append(fastest(lambda: baseline.lspi(features, data, *settings)))
    q = features(data.states[:10_000]) @ baseline.lspi(features, data, *settings).T
    error = np.abs(policy.q_values(data.states[:10_000]) - q).max() / np.abs(q).max()
    assert error < 1e-6, "the two fits differ"
    return solutions, min(seconds), error


def mushroom(options, data, iterations):
    """Return MushroomRL's seconds for a fit and for an action, and its peak memory."""
    np.savez(file := options.folder / "samples.npz", *(getattr(data, name) for name in FIELDS))
    run = process(Path(__file__).with_name("mushroom.py"), file, iterations, python=options.peers)
    return *map(float, run.output.split()[-2:]), run.peak_bytes


def fit(options):
    pendulum, bicycle = rigloop.load_task("pendulum"), rigloop.load_task("bicycle")
    fine = rigloop.load_task("pendulum", FINE)

    def row(task, features, count):
        data = samples(task, count)
        policy = rigloop.train(task, data, "lspi", max_iterations=10)
        ours = fastest(lambda: rigloop.train(task, data, "lspi", max_iterations=10))
        solutions, theirs, error = numpy_fit(task, features, data, policy)
        peer = ["", "", ""]
        if options.peers and task is pendulum and count < MILLION:
            seconds, _, peak = mushroom(options, data, solutions)
            peer = [duration(seconds), times(seconds / ours), megabytes(peak)]
        size = [task.name, f"{policy.weights.size:,}", f"{count:,}", solutions]
        return [
            *size,
            duration(ours),
            duration(theirs),
            times(theirs / ours),
            f"{error:.0e}",
            *peer,
        ]

    cases = [
        *((pendulum, baseline.pendulum_features, count) for count in (6000, 60_000, MILLION)),
        (bicycle, baseline.bicycle_features, 100_000),
        (fine, baseline.gaussian_features(FINE_GRID.values(), 0.5), 60_000),
    ]
    header = [
        "task",
        "weights",
        "samples",
        "iterations",
        "rigloop",
        "NumPy",
        "ratio",
        "Q differs by",
    ]
    table("LSPI", [*header, "MushroomRL", "ratio", "its memory"], (row(*case) for case in cases))


def train_command(options, log, *more, repeats):
    output = ["-o", options.folder / "policy.json", "--json"]
    return process("-m", "rigloop", "train", "pendulum", log, *output, *more, repeats=repeats)


def scale(options):
    task = rigloop.load_task("pendulum")
    million = samples(task, MILLION)

    def in_memory(copies):  # Copies take the same iterations, so only the size differs.
        data = rigloop.Transitions.joined([million] * copies)
        seconds = fastest(lambda: rigloop.train(task, data, "lspi"))
        return [f"{len(data):,}", duration(seconds), f"{seconds / len(data) * 1e9:.0f} ns"]

    table("Arrays in memory", ["samples", "`train`", "a sample"], map(in_memory, (1, 3, 10)))

    def row(count, method):
        log, repeats = pendulum_log(options.folder, count), 2 if count <= 10 * MILLION else 1
        run = train_command(options, log, "--method", method, repeats=repeats)
        report = json.loads(run.output)
        assert report["transitions"] == count
        training = [report["iterations"], duration(report["seconds"])]
        return [f"{count:,}", method, *training, duration(run.seconds), megabytes(run.peak_bytes)]

    counts = [count for count in (MILLION, 10 * MILLION, 100 * MILLION) if count <= options.most]
    header = ["transitions", "method", "iterations", "training", "whole command", "peak memory"]
    table("Long logs", header, (row(n, method) for method in ("lspi", "recipe") for n in counts))
