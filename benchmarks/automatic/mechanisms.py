"""Mechanisms in MuJoCo, with dry friction in their joints. Each column is a joint's position."""

import mujoco
import numpy as np

import rigloop

STEP = 0.002  # s
BODIES = {
    "lift": """
        <body>
          <joint name="shoulder" axis="0 1 0" damping="0.15" frictionloss="0.15" armature="0.02"/>
          <geom type="capsule" fromto="0 0 0 0 0 -0.4" size="0.02" mass="1.5"/>
        </body>""",
    "gimbal": """
        <body>
          <joint name="pan" axis="0 0 1" damping="0.08" frictionloss="0.02" armature="0.01"/>
          <geom type="cylinder" size="0.05 0.02" mass="0.4"/>
          <body>
            <joint name="tilt" axis="0 1 0" damping="0.06" frictionloss="0.02" armature="0.005"/>
            <geom type="box" pos="0.01 0 -0.03" size="0.12 0.04 0.04" mass="0.8"/>
          </body>
        </body>""",
    "whip": """
        <body>
          <joint name="hub" axis="0 0 1" damping="0.1" frictionloss="0.02" armature="0.01"/>
          <geom type="capsule" fromto="0 0 0 0.15 0 0" size="0.01" mass="0.1"/>
          <body pos="0.15 0 0">
            <joint name="bend" axis="0 0 1" stiffness="1.2" damping="0.003"/>
            <geom type="capsule" fromto="0 0 0 0.3 0 0" size="0.01" mass="0.15"/>
          </body>
        </body>""",
}


class Mechanism(rigloop.Plant):
    """One of the above at 100 Hz. The command's parts are torques on its first joints."""

    def __init__(self, name):
        self._model = mujoco.MjModel.from_xml_string(
            f'<mujoco><option timestep="{STEP}"/><default><geom contype="0"/></default>'
            f"<worldbody>{BODIES[name]}</worldbody></mujoco>"
        )
        self._data = mujoco.MjData(self._model)
        self.columns = [self._model.joint(place).name for place in range(self._model.njnt)]

    def reset(self, seed):
        mujoco.mj_resetData(self._model, self._data)
        self._data.qpos[0] = np.random.default_rng(seed).uniform(-0.3, 0.3)
        return self._data.qpos

    def step(self, command):
        self._data.qfrc_applied[: len(command)] = command
        mujoco.mj_step(self._model, self._data, round(0.01 / STEP))
        return self._data.qpos
