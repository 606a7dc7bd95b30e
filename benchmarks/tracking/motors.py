"""Current and speed control in gym-electric-motor 3.0.3, beside that package's own PI controllers.

    pip install gym-electric-motor
    python benchmarks/tracking/motors.py [ENVIRONMENT...]

The PI controllers are tuned from the motor's true parameters. rigloop has only a log of them,
with random steps added to their command. Both then follow the environment's own references, which
are random walks. The figure is the mean absolute error, as a share of the signal's limit, over
the episodes in which neither broke a limit.
"""

import sys
import time
import warnings
from unittest.mock import MagicMock

import gym_electric_motor as gem
import numpy as np

import rigloop
from rigloop_protocol.task.file import task_from_tables

for module in ("", ".components", ".predefined_components"):  # It only draws, and needs Qt.
    sys.modules[f"control_block_diagram{module}"] = MagicMock()
from gem_controllers import GemController  # noqa: E402
from gem_controllers.stages.operation_point_selection import permex_dc_ops  # noqa: E402

# This limit is an empty array, which NumPy used to compare as false, and now refuses.
permex_dc_ops.PermExDcOperationPointSelection._max_current_per_speed = lambda *_: np.inf

ROWS, STEPS, SEEDS = 8000, 5000, range(100, 106)
# What is read, each reference's range, and the dither's size.
CASES = {
    "Cont-CC-PermExDc-v0": (["i"], {"i": [-0.5, 0.5]}, 0.05),
    "Cont-CC-SeriesDc-v0": (["i"], {"i": [-0.5, 0.5]}, 0.5),
    "Cont-CC-PMSM-v0": (["i_sd", "i_sq"], {"i_sd": [-0.6, 0.6], "i_sq": [-0.6, 0.6]}, 0.15),
    "Cont-SC-PermExDc-v0": (["omega", "i"], {"omega": [-0.75, 0.75]}, 0.05),
    "Cont-SC-SeriesDc-v0": (["omega", "i"], {"omega": [0, 0.75]}, 0.5),
}


class Motor:
    """An environment, whose three phases, if it has them, are commanded in the rotor's frame."""

    def __init__(self, name):
        self.name, self.env = name, gem.make(name, visualization=()).unwrapped
        self.system, self.names = self.env.physical_system, list(self.env.state_names)
        self.rotating = "epsilon" in self.names
        self.parts = ["u_d", "u_q"] if self.rotating else ["volts"]

    def pi(self):
        controller = GemController.make(self.env, self.name, block_diagram=False)

        def act(state, reference):
            action = np.clip(controller.control(state, reference), -1, 1)
            return (
                self.system.abc_to_dq_space(action, self.angle(state)) if self.rotating else action
            )

        return controller.reset, act

    def angle(self, state):
        return np.pi * state[self.names.index("epsilon")]

    def read(self, state, names):
        return [state[self.names.index(name)] for name in names]

    def run(self, reset, act, seed, steps):
        """Yield each state, its reference and the command, until a limit is broken."""
        (state, reference), _ = self.env.reset(seed=seed)
        reset()
        for _ in range(steps):
            command = np.clip(np.atleast_1d(act(state, reference)), -1, 1)
            yield state, reference, command
            if self.rotating:
                command = np.clip(self.system.dq_to_abc_space(command, self.angle(state)), -1, 1)
            (state, reference), _, broken, _, _ = self.env.step(command)
            if broken:
                return


def log_of(motor, signals, dither):
    (reset, act), random, rows = motor.pi(), np.random.default_rng(0), []
    added = np.repeat(random.uniform(-dither, dither, (ROWS, len(motor.parts))), 4, axis=0)

    def dithered(state, reference):
        return (1 - dither) * np.array(act(state, reference)) + added[len(rows)]

    for episode in range(ROWS):
        for state, _, command in motor.run(
            reset, dithered, episode, min(ROWS // 2, ROWS - len(rows))
        ):
            rows.append([episode, *motor.read(state, signals), *command])
        if len(rows) == ROWS:
            break
    return dict(zip(["episode", *signals, *motor.parts], np.transpose(rows), strict=True))


def scored(motor, reset, act, tracked):
    """Return each episode's error from the reference before, or NaN if it broke a limit."""
    errors = []
    for seed in SEEDS:
        states, references, _ = zip(*motor.run(reset, act, seed, STEPS), strict=True)
        readings = np.array([motor.read(state, tracked) for state in states])
        whole = len(states) == STEPS
        errors.append(np.abs(readings[1:] - references[:-1]).mean() if whole else np.nan)
    return np.array(errors)


def row(name):
    (signals, ranges, dither), motor = CASES[name], Motor(name)
    currents = " + ".join(f"{signal} ** 2" for signal in signals if signal != "omega")
    lowest = 0 if name == "Cont-SC-SeriesDc-v0" else -1  # Reversed current would not brake it.
    task = task_from_tables(
        {
            "name": name,
            "period": motor.system.tau,
            "state": {signal: {} for signal in signals},
            "action": {"column": motor.parts, "range": [lowest, 1], "safe": [0] * len(motor.parts)},
            "reference": {
                f"{k}_target": {"tracks": k, "range": span} for k, span in ranges.items()
            },
            "episode": {"fails_when": f"{currents} > 1", "column": "episode"},
        }
    )
    theirs = scored(motor, *motor.pi(), ranges)
    data, began = rigloop.read_logs(task, log_of(motor, signals, dither)), time.process_time()
    policy = rigloop.train(task, data, law="lqg", explore=True)
    seconds, unfit = time.process_time() - began, " (failed its forecast)" * policy.exploration_only

    def act(state, reference):
        return policy.act(
            motor.read(state, signals), reference.clip(*np.transpose([*ranges.values()]))
        )

    both = np.array([scored(motor, policy.reset, act, ranges), theirs])
    errors = [f"{error:.4f}" for error in both[:, ~np.isnan(both).any(axis=0)].mean(axis=1)]
    broken = " and ".join(map(str, np.isnan(both).sum(axis=1)))
    return [name, errors[0] + unfit, errors[1], f"{broken} of {len(SEEDS)}", f"{seconds:.1f}"]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print("| environment | rigloop | the package's PI | broke a limit | CPU s |")
    print("|---" * 5 + "|")
    for environment in sys.argv[1:] or CASES:
        print("|", " | ".join(row(environment)), "|", flush=True)
