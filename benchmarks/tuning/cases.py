"""The benchmark's tasks, each with its mark, its budget of data, and its plant's own judgement."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from pid import PID

import rigloop
from rigloop_protocol.program.compiler import compile_program
from rigloop_protocol.program.graph import inputs
from rigloop_protocol.program.runner import Runner
from rigloop_protocol.task.expressions import condition
from rigloop_simulator.plant import plant_of
from rigloop_simulator.simulation.tick import pick_row

HERE = Path(__file__).parent


def own_targets(task, columns, tick):
    return [columns[name] for name in task.reference]


def circle(task, columns, tick):
    """1 m in radius, at 1 rad/s."""
    return [math.cos(tick * task.period), math.sin(tick * task.period), 0.0]


def own_return(episode):
    return episode["reward"].sum()


def swung_up(episode):
    """Within 0.1 m and 10 degrees throughout the last second."""
    near = (abs(episode["true_x"]) < 0.1) & (np.cos(episode["true_angle"]) > math.cos(math.pi / 18))
    return float(near[-20:].all())


def upright(episode):
    """Within 0.2 rad of upright for the last 2 s."""
    return float((np.cos(episode["pend"][-200:]) > math.cos(0.2)).all())


def closeness(episode):
    """Minus the mean distance from the circle's target, after 2 s to reach it."""
    return -np.linalg.norm([episode[name] for name in "xyz"], axis=0)[100:].mean()


def closeness_by_reference(episode):
    return closeness({name: episode[name] - episode[f"target_{name}"] for name in "xyz"})


class Case(NamedTuple):
    """A policy passes if its `score` is at least `mark`, from at most so many `transitions`."""

    name: str
    file: str
    mark: float
    transitions: int
    episodes: int = 10
    judge: Callable = own_return
    reference: Callable = own_targets
    controller: str | None = None

    @property
    def task(self):
        changes = {"plant.file": str(HERE / self.file)}
        return rigloop.load_task(HERE / "tasks" / f"{self.name}.toml", changes)

    def score(self, policy, seed=0):
        """Return the mean over whole episodes in the true plant, which only the plant may end.

        Once `succeeds_when` has held, the plant gets the safe command, as it would from a node.
        """
        task, scores = self.task, []
        plant = plant_of(task).open(task)
        given = inputs(len(plant.columns))
        row = pick_row(task, dict(zip(plant.columns, given, strict=True)))
        reading = Runner(compile_program(given, row[: task.reading_size]))
        done = condition(
            task.episode.succeeds_when or "0", dict(zip(task.state, row, strict=False))
        )
        succeeded = Runner(compile_program(given, [done]))
        for episode in range(self.episodes):
            policy.reset()
            plant.finished = False
            rows, over, values = [], False, plant.reset(10**6 + 1000 * seed + episode)
            for tick in range(task.episode.max_steps + 1):
                columns = dict(zip(plant.columns, values, strict=True))
                reference = self.reference(task, columns, tick)
                rows.append(columns | dict(zip(task.reference, reference, strict=True)))
                if plant.finished:
                    break
                command = np.ravel(policy.act(reading(*values), reference or None))
                over = over or succeeded(*values)[0]
                values = plant.step(task.action.safe_command if over else command)
            scores.append(self.judge({key: np.array([r[key] for r in rows]) for key in rows[0]}))
        plant.close()
        return float(np.mean(scores))


class Balancing(Case):
    def score(self, policy, seed=0):
        """Return the PID's cost over the policy's, or 0 if a tick more of delay topples that."""
        seeds = [10**6 + 1000 * seed + episode for episode in range(self.episodes)]
        ours, theirs, delayed = (
            np.mean([self._cost(controller, each, delay) for each in seeds])
            for controller, delay in ((policy, 1), (PID(), 1), (policy, 2))
        )
        return float(theirs / ours * math.isfinite(delayed))

    def _cost(self, controller, seed, delay):
        """Over 10 s, with a push at 5 s."""
        plant, cost = plant_of(self.task).open(self.task), 0.0
        robot = plant._plant
        robot.delay = delay
        reading = plant.reset(seed)
        controller.reset()
        for tick in range(1000):
            robot.push(1.5 * (tick == 500))
            volts = np.clip(controller.act(reading), -12, 12)
            tilt, _, x = reading = plant.step([volts])
            cost += (tilt / 0.2) ** 2 + (x / 0.3) ** 2 + 0.01 * volts**2
            if abs(tilt) > 0.6:
                return math.inf
        return cost


CASES = {
    case.name: case
    for case in [
        Case("furuta", "../rigs/furuta.py", 0.9, 2000, judge=upright),
        Case("mc-pilco", "rigs.py", 0.9, 360, judge=swung_up),
        Case("cartpole", "suites.py", 800, 625, episodes=3),
        Case("pendulum", "suites.py", 800, 2500, episodes=100),
        Case("reacher", "suites.py", 800, 2500),
        Case("double-pendulum", "suites.py", 9100, 1500),
        Case("reacher-v5", "suites.py", -3.75, 1500, episodes=1000),
        Case("quadrotor", "rigs.py", -0.02, 2000, 10, closeness),
        Case("quadrotor-references", "rigs.py", -0.02, 2000, 10, closeness_by_reference, circle),
        Balancing("balancer", "../rigs/balancer.py", 5, 6000, 5, controller="pid.py"),
        Case("ball-in-cup", "suites.py", 800, 15_000),
        Case("finger", "suites.py", 800, 15_000, episodes=3),
        Case("lander", "suites.py", 200, 15_000, episodes=50),
        # Held out: nothing in rigloop was chosen with these in view.
        Case("reacher-hard", "suites.py", 800, 2500),
        Case("point-mass", "suites.py", 800, 2500),
        Case("inverted-pendulum", "suites.py", 950, 1500),
    ]
}
