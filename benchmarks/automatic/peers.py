"""Automatic training and other methods, on the same log of each plant of `measure.py classics`.

    python benchmarks/automatic/peers.py PYTHON_WITH_D3RLPY [NAME...]

Each peer is favoured. It is given the rates and past commands that the encoder task lacks, a log of
one piece with as many transitions, and, of several settings, whichever does best in the true plant.
"""

import subprocess
import sys
import tempfile
from contextlib import suppress

import cases
import numpy as np
from msgspec.structs import replace
from scipy.linalg import solve_discrete_are

import rigloop
from rigloop.tasks import changed
from rigloop_controller.coordinates import Coordinate
from rigloop_controller.exploration import GREEDY
from rigloop_controller.law import Proposal
from rigloop_controller.laws.greedy import Greedy
from rigloop_controller.laws.linear import Linear
from rigloop_protocol.common.arrays import wrapped
from rigloop_protocol.program.maths import dot, maximum
from rigloop_protocol.task.spaces import argmax
from rigloop_trainer.data.conversion import transitions_from
from rigloop_trainer.evaluation.episodes import run_episodes

SEED = 100
HELP_FOR_ENCODERS = {
    "state.x_rate.rate_of": "x",
    "state.angle_rate.rate_of": "angle",
    "state.last.past": "action",
    "state.before_last": {"past": "action", "ticks": 2},
}


def lqr(task, data):
    """Fit s′ = A s + B u + c, regulate to the log's zero, and snap to the nearest command."""
    commands = np.array(task.action.commands)[:, 0]
    centred, size = commands - commands.mean(), len(task.state)
    rest = np.array([commands.mean() * bool(signal.past) for signal in task.state.values()])
    changes = data.next_states - data.states
    wraps = [signal.wrap for signal in task.state.values()]
    changes[:, wraps] = wrapped(changes[:, wraps])
    causes = np.column_stack([data.states, centred[data.actions], np.ones(len(data))])
    slopes = np.linalg.lstsq(causes, changes, rcond=None)[0].T
    a, b = np.eye(size) + slopes[:, :size], slopes[:, size : size + 1]
    for effort in np.array([0.01, 1, 100]) / centred.var():
        with suppress(np.linalg.LinAlgError):
            p = solve_discrete_are(a, b, np.diag(1 / data.states.var(axis=0)), [[effort]])
            gain = -(b.T @ p @ a)[0] / (effort + b.T @ p @ b).item()
            signals = dict(zip(task.state, map(Coordinate, rest), strict=True))
            yield Linear(signals, [commands.mean()], [(-gain).tolist()]).control


def lspi(task, data):
    scale = dict(zip(task.state, data.states.std(axis=0).tolist(), strict=True))
    angles = [name for name, signal in task.state.items() if signal.wrap]
    fourier = {"kind": "fourier", "count": 50, "scale": scale, "angles": angles, "ridge": 1e-3}
    for basis in ({"kind": "polynomial", "degree": 2}, fourier, fourier | {"width": 2.5}):
        weights = rigloop.train(replace(task, basis=basis), data, "lspi", check=False).weights
        yield Greedy(weights.tolist(), basis).control


def dqn(task, data):
    mean, spread = data.states.mean(axis=0), data.states.std(axis=0)
    arrays = {name: (getattr(data, name) - mean) / spread for name in ("states", "next_states")}
    arrays |= {name: getattr(data, name) for name in ("actions", "rewards", "terminated")}
    with tempfile.TemporaryDirectory() as folder:
        files = [f"{folder}/log.npz", f"{folder}/layers.npz"]
        np.savez(files[0], **arrays, seed=SEED, action_count=len(task.action.values))
        subprocess.run(
            [sys.argv[1], cases.HERE / "dqn.py", *files], check=True, capture_output=True
        )
        layers = list(np.load(files[1]).values())

    def control(now):
        state = [now.signals[name] for name in task.state]
        units = [(x - m) / s for x, m, s in zip(state, mean, spread, strict=True)]
        for layer in layers:
            sums = [dot(row[:-1], units, float(row[-1])) for row in layer]
            units = [maximum(x, 0) for x in sums]
        return Proposal(task.action.space.command_of(argmax(sums, now.allowed)), sums)

    yield control


def result(case, true, control):
    each = run_episodes(true, control, GREEDY, min(case.episodes, 20), 10**6 + SEED)
    return (each.steps if case.logged_episodes else each.returns).mean()


cases.heading("Plant", "Automatic", "Linear fit and LQR", "LSPI", "DQN")
for name, case in cases.classics().items():
    if name in (sys.argv[2:] or [name]):
        true = changed(case.true, HELP_FOR_ENCODERS if name == "cart-pole-encoders" else {})
        data = transitions_from(true, case.log(SEED).recordings[0])
        policy, _ = case.train(SEED)
        results = [result(case, policy.task_on(case.true), policy.law.control)]
        for peer in (lqr, lspi, dqn):
            results.append(max(result(case, true, control) for control in peer(true, data)))
        cases.row(case.label, *(f"{each:,.0f}" for each in results))
