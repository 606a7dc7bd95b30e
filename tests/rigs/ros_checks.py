"""Checks that run inside ROS 2's own Python, which has no pytest: `python ros_checks.py NAME`."""

import math
import sys
import threading
import time
from contextlib import closing

import rclpy
from bench import BenchPendulum
from geometry_msgs.msg import Pose, PoseArray, Transform, TwistStamped
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import JointState, MultiDOFJointState
from std_msgs.msg import Bool, Byte, Float64, Float64MultiArray, Int8, String

import rigloop
from rigloop_simulator.stepper import Stepper


class Driver:
    """The other side of the topics. It repeats `messages` for as long as they are there."""

    def __init__(self, messages, commands):
        self.node = rclpy.create_node("driver")
        self.messages, self.heard = dict(messages), {topic: [] for topic in commands}
        self.publishers = {
            t: self.node.create_publisher(type(m), t, 1) for t, m in messages.items()
        }
        self.subscriptions = [
            self.node.create_subscription(
                kind, topic, lambda m, t=topic: self.heard[t].append(m), 99
            )
            for topic, kind in commands.items()
        ]
        self.lock = threading.Lock()
        threading.Thread(target=self._serve).start()

    def _serve(self):
        # Not a daemon: one that is inside rclpy when Python exits aborts the process.
        while threading.main_thread().is_alive():
            with self.lock:
                rclpy.spin_once(self.node, timeout_sec=0)
                for topic, message in self.messages.items():
                    self.publishers[topic].publish(message)
            time.sleep(0.005)


def connect(task="pendulum", changes=(), live=False, **plant):
    plant = {"kind": "ros2", "timeout": 20, "startup": 60} | plant
    return closing(
        Stepper(rigloop.load_task(task, {"plant": plant, **dict(changes)}), 0, live=live)
    )


def eventually(holds):
    give_up = time.monotonic() + 30
    while not holds():
        assert time.monotonic() < give_up
        time.sleep(0.01)


def plain_topics():
    messages = {"/angle": Float64(data=0.1), "/angle_rate": Float64(data=-0.15)}
    driver = Driver(messages, {"/force": Float64})
    heard = driver.heard["/force"]
    with connect() as stepper:
        assert stepper.reset().row == (0.1, -0.15)
        stepper.accept([50])
        stepper.step()
        eventually(lambda: heard and heard[-1].data == 50)
        stepper.accept(None)  # A late command: the last one is sent again, as a heartbeat.
        stepper.step()
        eventually(lambda: [message.data for message in heard].count(50) == 2)
        stepper.accept([-50])
    eventually(lambda: heard[-1].data == 0)


def references():
    driver = Driver({"/angle": Float64(data=0.1), "/angle_rate": Float64()}, {"/force": Float64})
    changes = {"reference.target": {"tracks": "angle", "range": [-0.5, 0.5]}}
    with connect(changes=changes, live=True) as stepper:
        assert stepper.reset().reference == (0.1,)
        with driver.lock:  # It appears only after the run has begun.
            publisher = driver.node.create_publisher(Float64, "/target", 10)
        eventually(publisher.get_subscription_count)
        for sent, in_force in ((-0.25, -0.25), (0.6, -0.25), (0.5, 0.5)):
            publisher.publish(Float64(data=sent))
            eventually(lambda: stepper.plant.asked)
            stepper.accept([0])
            assert stepper.step().reference == (in_force,)


def arrays_and_joints():
    names = ["steer", "steer_rate", "lean", "lean_rate", "lean_accel", "bearing", "distance"]
    signals = {name: {"topic": "all", "field": f"data[{i}]"} for i, name in enumerate(names)}
    signals["x"] = {"topic": "/joints", "field": "position[east]"}
    signals["y"] = {"topic": "/joints", "field": "velocity[north]"}
    commands = {
        "displacement": {"topic": "/efforts", "field": "effort[rider]"},
        "torque": {"topic": "/efforts", "field": "effort[bar]"},
    }
    joints = JointState(name=["north", "east"], position=[0.0, 7.0], velocity=[8.0, 0.0])
    row = Float64MultiArray(data=[0.0, 0.1, 0.02, 0.3, 0.4, 0.5, 600.0])
    driver = Driver({"/all": row, "/joints": joints}, {"/efforts": JointState})
    with connect("bicycle", signals=signals, commands=commands) as stepper:
        assert stepper.reset() is None  # The bicycle's task has no [start].
        stepper.plant.release()
        assert stepper.reset().row == (*row.data, 7, 8)
        stepper.accept([2, 0])
        heard = driver.heard["/efforts"]
        eventually(lambda: heard and any(heard[-1].effort))
        assert dict(zip(heard[-1].name, heard[-1].effort, strict=True)) == {"bar": 2, "rider": 0}


def nested_fields():
    poses, joints = PoseArray(poses=[Pose()]), MultiDOFJointState(transforms=[Transform()])
    poses.poses[0].position.x, joints.transforms[0].translation.x = 0.1, -0.15
    messages = {"/poses": poses, "/joints": joints, "/on": Bool(data=True), "/b": Byte(data=b"\7")}
    driver = Driver(messages, {"/goal": PoseArray, "/relay": Bool, "/level": Byte})
    signals = {
        "angle": {"topic": "/poses", "field": "poses[0].position.x"},
        "angle_rate": {"topic": "/joints", "field": "transforms[0].translation.x"},
        "on": {"topic": "/on"},
        "b": {"topic": "/b"},
    }
    changes = {"extra": {"on": {}, "b": {}}, "action.values": [0, 1]}
    for topic, field, is_one in [
        ("/goal", "poses[0].position.y", lambda message: message.poses[0].position.y == 1),
        ("/relay", "data", lambda message: message.data is True),
        ("/level", "data", lambda message: message.data == b"\1"),
    ]:
        commands = {"force": {"topic": topic, "field": field}}
        with connect(changes=changes, signals=signals, commands=commands) as stepper:
            assert stepper.reset().row == (0.1, -0.15, 1, 7)
            stepper.accept([1])
            eventually(lambda t=topic, is_one=is_one: any(map(is_one, driver.heard[t])))


def clocks():
    """Commands are stamped with the driver's time, from its readings or from /clock."""
    joints, clock = JointState(name=["pole"], position=[0.1], velocity=[0.0]), Clock()
    joints.header.stamp.sec, clock.clock.sec = 12, 77
    messages = {"/joints": joints, "/angle": Float64(), "/angle_rate": Float64(), "/clock": clock}
    driver = Driver(messages, {"/base/cmd_vel": TwistStamped})
    stamp = joints.header.stamp  # A reading is fresh only if its stamp is new.
    driver.node.create_timer(0.005, lambda: setattr(stamp, "nanosec", stamp.nanosec + 1))
    heard = driver.heard["/base/cmd_vel"]
    fields = {"angle": "position[pole]", "angle_rate": "velocity[pole]"}
    stamped = {name: {"topic": "/joints", "field": field} for name, field in fields.items()}
    plant = {"commands": {"force": {"topic": "cmd_vel", "field": "twist.linear.x"}}}
    remap = ["-r", "cmd_vel:=/base/cmd_vel"]
    for seconds, keys in [
        (12, {"signals": stamped, "ros_args": remap}),
        (77, {"ros_args": [*remap, "-p", "use_sim_time:=true"]}),
    ]:
        with connect(**plant, **keys) as stepper:
            stepper.make_safe()
            eventually(lambda seconds=seconds: heard and heard[-1].header.stamp.sec == seconds)
    assert "use_sim_time" in refusal("pendulum", plant | {"ros_args": remap})
    assert "plant.ros_args" in refusal("pendulum", plant | {"ros_args": ["-r", "nonsense"]})


def balance():
    """Each reading has a new stamp and is made when its command has come, so no clock matters."""
    task, bench, joints = rigloop.load_task("pendulum"), BenchPendulum(), JointState(name=["pole"])
    policy = rigloop.train(task, rigloop.collect(task), method="lspi")

    def measure():
        with driver.lock:
            joints.position, joints.velocity = [bench.angle], [bench.rate]
            joints.header.stamp.sec += 1

    driver = Driver({"/joints": joints}, {"/force": Float64})
    bench.angle, heard = 0.1, driver.heard["/force"]
    with driver.lock:  # With no stamp yet, every repeat is fresh, however late the bridge looks.
        joints.position, joints.velocity = [bench.angle], [bench.rate]
    fields = {"angle": "position[pole]", "angle_rate": "velocity[pole]"}
    with connect(signals={n: {"topic": "/joints", "field": f} for n, f in fields.items()}) as rig:
        measure()
        eventually(lambda: rig.plant._inbox._latest["angle"].stamp)
        step = rig.reset()
        for _ in range(300):
            force = policy.act(step.row)
            rig.accept([force])
            eventually(lambda force=force: heard and heard[-1].data == force)
            bench.force = heard[-1].data
            bench.advance()
            measure()
            step = rig.step()
            assert (step.row, step.ending) == ((bench.angle, bench.rate), 0)


def stale_readings():
    joints = JointState(name=["pole"], position=[0.1])
    driver = Driver({"/joints": joints, "/angle_rate": Float64()}, {"/force": Float64})
    signals = {"angle": {"topic": "/joints", "field": "position[pole]"}}
    with connect(signals=signals | {"angle_rate": {"topic": "/angle_rate"}}) as stepper:

        def angle(patience):
            stepper.plant._timeout = patience
            stepper.accept([0])
            return stepper.step().row[0]

        def becomes_missing():
            eventually(lambda: all(math.isnan(angle(0.2)) for _ in range(3)))

        assert stepper.reset()
        joints.header.stamp.sec = 1
        becomes_missing()
        joints.header.stamp.sec = 0
        assert angle(20) == 0.1
        driver.messages = {"/joints": joints}
        becomes_missing()
        driver.messages = {"/joints": joints, "/angle_rate": Float64()}
        assert angle(20) == 0.1
        recorder = rclpy.create_node("rosbag2_recorder")  # It listens, but drives nothing.
        recorder.create_subscription(Float64, "/force", lambda _: None, 1)
        eventually(lambda: stepper.plant._outlets[0].publisher.get_subscription_count() == 2)
        with driver.lock:
            driver.node.destroy_subscription(driver.subscriptions[0])
        becomes_missing()


def refusals():
    messages = {"/angle": Float64(), "/angle_rate": Float64(), "/joints": JointState()}
    commands = {"/force": Float64, "/many": Float64MultiArray, "/small": Int8, "/text": String}
    Driver(messages, commands)

    def reading(topic, field="data"):
        rate = {"angle_rate": {"topic": "/angle_rate"}}
        return {"signals": {"angle": {"topic": topic, "field": field}} | rate}

    def commanding(topic, field="data"):
        return {"commands": {"force": {"topic": topic, "field": field}}}

    for plant, cause in [
        (reading("/joints", "postion[pole]"), 'Did you mean "position"?'),
        (reading("/joints", "position"), "not one number"),
        (reading("/joints", "position[pole]"), "no fresh position[pole]"),
        (reading("/angel"), 'Did you mean "/angle"?'),
        (reading("no spaces"), "not a valid topic name"),
        (commanding("/many", "data[1]"), "gaps"),
        (commanding("/many", "data[cart]"), "no joint names"),
        (commanding("/text"), "not one number"),
        ({"commands": {"torque": {"topic": "/force"}}}, "one entry for each part"),
    ]:
        # Some are refused only when time runs out, and a busy machine needs longer to find topics.
        said = (refusal("pendulum", plant | {"startup": seconds}) for seconds in (1, 4, 16, 60))
        assert any(cause in each for each in said), cause
    plant = {"commands": {"torque": {"topic": "/force"}, "displacement": {"topic": "/small"}}}
    plant["signals"] = {name: {"topic": "/angle"} for name in rigloop.load_task("bicycle").measured}
    assert "cannot hold" in refusal("bicycle", plant)


def refusal(task, plant):
    try:
        with connect(task, **plant):
            return "accepted"
    except (rigloop.InputError, rigloop.RunError) as error:
        return str(error)


if __name__ == "__main__":
    rclpy.init()
    globals()[sys.argv[1]]()
