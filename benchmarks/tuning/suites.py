"""Plants that other people wrote: DeepMind's Control Suite, and Gymnasium's MuJoCo and Box2D tasks.

They need `pip install dm_control "gymnasium[mujoco,box2d]"`. Each has its own reward as the column
`reward`, which no task reads, and its own target, if it has one, as `target_x` and `target_y`.
"""

import math
import os

import numpy as np

import rigloop

os.environ.setdefault("MUJOCO_GL", "disable")


class ControlSuite(rigloop.Plant):
    """Columns are each joint's position by its name, and its speed as NAME_rate.

    A command is held for `repeat` steps of the simulator, which all count as data.
    """

    def __init__(self, domain, task, repeat=1):
        from dm_control import suite

        self.environment = suite.load(domain, task, task_kwargs={"time_limit": math.inf})
        self.repeat, self.has_target = repeat, domain == "reacher"
        joints = self.environment.physics.named.data.qpos.axes.row.names
        self.columns = [*joints, *(f"{joint}_rate" for joint in joints), "reward"]
        self.columns += ["target_x", "target_y"] * self.has_target

    def reset(self, seed):
        self.environment.task.random.seed(seed % 2**32)
        self.environment.reset()
        return self.read(0.0)

    def step(self, command):
        return self.read(sum(self.environment.step(command).reward for _ in range(self.repeat)))

    def read(self, reward):
        physics = self.environment.physics
        target = physics.named.data.geom_xpos["target", :2] if self.has_target else ()
        return [*physics.data.qpos, *physics.data.qvel, reward, *target]


class Gymnasium(rigloop.Plant):
    """Columns are the observation, then `reward`, and `crashed` and `landed` for the end."""

    def __init__(self, id, columns, **options):
        import gymnasium

        self.environment = gymnasium.make(id, max_episode_steps=-1, **options)
        self.columns = [*columns, "reward", "crashed", "landed"]

    def reset(self, seed):
        return [*self.environment.reset(seed=seed)[0], 0.0, 0.0, 0.0]

    def step(self, command):
        action = np.array(command, self.environment.action_space.dtype)
        observation, reward, self.finished, _, _ = self.environment.step(action)
        return [
            *observation,
            reward,
            self.finished and reward < 100,
            self.finished and reward >= 100,
        ]
