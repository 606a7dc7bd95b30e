"""Each rig's task, how it is logged, and what it is put through."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rigloop_protocol.task.file import task_from_tables

sys.path.append(str(Path(__file__).parents[1] / "rigs"))
import machines
import processes
from balancer import Balancer
from furuta import Furuta
from heater import Heater
from quadrotor import Quadrotor
from quadtank import QuadTank
from servo import Servo


class Loop(NamedTuple):
    """A PID on one signal, which drives the command's parts in the proportions of `mix`."""

    signal: int
    mix: tuple
    guess: tuple = ()
    """kp, ki and kd that keep an unstable rig up while it is logged."""


class Case(NamedTuple):
    """A rig, with ranges and tolerances in its own units.

    Attributes:
        references: for each tracked signal, its range and tolerance.
        phase: ticks for each step, for the ramp and for the load.
        excite: the lowest and highest command in the log; with feedback, what is added to it.
        hold: the mean ticks for which the log holds a command.
        loops: the PID's structure. Those on tracked signals come first.
        trim: the command that a PID's integral starts from.
    """

    rig: Callable
    references: dict
    phase: int
    load: float
    excite: tuple
    hold: int
    rows: int = 3000
    loops: tuple = (Loop(0, (1,)),)
    trim: tuple = (0.0,)
    fails_when: str | None = None


PAIRED = (Loop(0, (1, 0)), Loop(1, (0, 1)))
TUNED_ON = {
    "servo": Case(Servo, {"angle": (-1.57, 1.57, 0.009)}, 150, 1.0, (-4, 4), 8),
    "heater": Case(Heater, {"temp": (30, 60, 0.5)}, 700, 6.0, (0, 100), 80, 3600),
    "quadruple tank": Case(
        lambda: QuadTank(nmp=True),
        {"h1": (11, 14, 0.15), "h2": (11.5, 14.5, 0.15)},
        *(400, 1.0, (1.8, 4.2), 20, 2000),
        (Loop(0, (0, 1)), Loop(1, (1, 0))),
        (3.0, 3.0),
    ),
    "quadrotor": Case(
        Quadrotor,
        {"y": (-1, 1, 0.03), "z": (-1, 1, 0.03)},
        *(250, 0.05, (-0.3, 0.3), 4, 3000),
        (
            Loop(0, (1, -1), (0.2, 0.02, 0.16)),
            Loop(1, (1, 1), (2, 1, 1.2)),
            Loop(2, (-1, 1), (0.8, 0, 0)),
            Loop(3, (-1, 1), (0.13, 0, 0)),
        ),
        (2.45, 2.45),
        "abs(roll) > 1",
    ),
    "balancer": Case(
        Balancer,
        {"x": (-0.3, 0.3, 0.01)},
        *(400, 0.5, (-1.5, 1.5), 3, 6000),
        (Loop(2, (-1,), (2, 0.1, 10)), Loop(0, (-1,), (20, 0, 0)), Loop(1, (-1,), (1.2, 0, 0))),
        fails_when="abs(tilt) > 0.6",
    ),
    "Furuta pendulum": Case(
        lambda: Furuta(start=0.0),
        {"arm": (-0.8, 0.8, 0.04)},
        *(300, 0.5, (-1, 1), 3, 4000),
        (Loop(0, (-1,), (2, 0.2, 1.2)), Loop(1, (-1,), (30, 0, 2.5))),
        fails_when="abs(pend) > 0.5 or abs(arm) > 2",
    ),
    "arm": Case(machines.Arm, {"angle": (-1.3, 1.3, 0.01)}, 200, 0.3, (-1.3, 1.3), 25),
    "conical tank": Case(processes.Cone, {"level": (8, 35, 0.2)}, 500, 10.0, (10, 70), 90, 4000),
}
HELD_OUT = {
    "belt": Case(machines.Belt, {"angle": (-1.5, 1.5, 0.01)}, 200, 0.25, (-1, 1), 6),
    "fan": Case(machines.Fan, {"speed": (60, 260, 2)}, 200, 0.25, (0, 0.9), 30),
    "cylinder": Case(machines.Cylinder, {"position": (-50, 50, 0.3)}, 150, 15.0, (-0.7, 0.7), 10),
    "levitator": Case(
        machines.Levitator,
        {"gap": (9, 15, 0.05)},
        *(250, 0.15, (-0.06, 0.06), 5, 4000),
        (Loop(0, (-1,), (0.25, 1.5, 0.005)),),
        (1.0,),
        "gap < 4 or gap > 22",
    ),
    "boiler": Case(processes.Boiler, {"level": (-50, 50, 1.5)}, 250, 8.0, (-25, 25), 12, 2000),
    "conveyor": Case(processes.Conveyor, {"flow": (4, 14, 0.15)}, 1200, 0.12, (1, 9), 60, 5000),
    "column": Case(
        processes.Column,
        {"top": (-0.5, 0.5, 0.03), "bottom": (-0.5, 0.5, 0.03)},
        *(200, 0.3, (-0.2, 0.2), 12, 2000),
        (Loop(0, (1, 0)), Loop(1, (0, -1))),
        (0.0, 0.0),
    ),
    "kiln": Case(processes.Kiln, {"temp": (120, 300, 1.5)}, 250, 8.0, (10, 90), 30, 2000),
}
CASES = TUNED_ON | HELD_OUT


def parts_of(case):
    return [f"u{part + 1}" for part in range(len(case.trim))]


def task_of(case):
    rig = case.rig()
    references = {
        f"{name}_target": {"tracks": name, "range": [low, high], "tolerance": tolerance}
        for name, (low, high, tolerance) in case.references.items()
    }
    limits = [list(each) for each in rig.limits]
    tables = {
        "name": type(rig).__name__,
        "period": rig.period,
        "state": {name: {} for name in rig.columns},
        "action": {"column": parts_of(case), "range": limits, "safe": [0] * len(limits)},
        "reference": references,
        "episode": {"fails_when": case.fails_when} if case.fails_when else {},
    }
    return task_from_tables(tables)


def log_of(case, seed):
    """Return columns of random steps. An unstable rig has them added to a mild PID's command."""
    rig, random, rows = case.rig(), np.random.default_rng([seed, 1]), []
    reading = last = np.array(rig.reset(seed))
    ranges = {rig.columns.index(name): each[:2] for name, each in case.references.items()}
    target, aim, added = reading * 0, reading * 0, 0
    target[list(ranges)] = aim[list(ranges)] = reading[list(ranges)]
    sums, rates = reading * 0, reading * 0
    for row in range(case.rows):
        if row == 0 or random.random() < 1 / case.hold:
            added = random.uniform(*case.excite, len(case.trim))
        if random.random() < 1 / case.phase:
            aim[list(ranges)] = [random.uniform(*ends) for ends in ranges.values()]
        target += (aim - target) * 5 / case.phase
        sums += (target - reading) * rig.period
        rates += 0.6 * ((reading - last) / rig.period - rates)
        command = added + (case.trim if case.loops[0].guess else 0)
        for signal, mix, guess in case.loops if case.loops[0].guess else ():
            terms = target[signal] - reading[signal], sums[signal], -rates[signal]
            command = command + np.multiply(mix, np.dot(guess, terms))
        command = np.clip(command, *np.transpose(rig.limits))
        rows.append([*reading, *command])
        last, reading = reading, np.array(rig.step(tuple(command)))
    return dict(zip([*rig.columns, *parts_of(case)], np.transpose(rows), strict=True))
