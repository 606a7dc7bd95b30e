"""A ROS 2 node that plays the pendulum rig, to try the bridge on. See docs/guides/hardware.md.

It publishes /joint_states and obeys /cart/commands. Like a good driver, it falls back to no force
when commands stop. A moment after a fall, somebody stands the pendulum up again.
"""

import contextlib

import rclpy
from rclpy.executors import ExternalShutdownException
from rclpy.node import Node
from sensor_msgs.msg import JointState
from std_msgs.msg import Float64MultiArray

import rigloop
from rigloop_simulator.stepper import Stepper

TICKS_ON_THE_FLOOR = 2


class PendulumRig(Node):
    def __init__(self):
        super().__init__("pendulum")
        task = rigloop.load_task("pendulum")
        self.plant = Stepper(task, seed=0, max_steps=float("inf"))
        self.step, self.command, self.ticks_down = self.plant.reset(), None, 0
        self.states = self.create_publisher(JointState, "/joint_states", 1)
        self.create_subscription(Float64MultiArray, "/cart/commands", self.obey, 10)
        self.create_timer(task.period, self.advance)

    def obey(self, message):
        self.command = list(message.data)

    def advance(self):
        if not self.step.ending:
            self.plant.accept(self.command)  # With none, its gate times out.
            self.step = self.plant.step()
        elif self.ticks_down < TICKS_ON_THE_FLOOR:
            self.ticks_down += 1
        else:
            self.step, self.ticks_down = self.plant.reset(), 0
        self.command = None
        self.publish()

    def publish(self):
        angle, rate = self.step.row
        message = JointState(name=["pole"], position=[angle], velocity=[rate])
        message.header.stamp = self.get_clock().now().to_msg()
        self.states.publish(message)


if __name__ == "__main__":
    rclpy.init()
    with contextlib.suppress(KeyboardInterrupt, ExternalShutdownException):
        rclpy.spin(PendulumRig())
