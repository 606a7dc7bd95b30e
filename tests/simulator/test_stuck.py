"""Frozen readings stop a rig. Rest, dead time and a steady hold do not. All of it is in ticks."""

import collections
import math
import random
from pathlib import Path

import msgspec
import pytest

import rigloop
from helpers import task_of
from rigloop_controller.node.evidence import expectation_of
from rigloop_protocol.wire.messages import Expectation
from rigloop_simulator.bridges.rig import Rig
from rigloop_simulator.bridges.stuck import StuckDetector

RANDOM, UNTESTED = expectation_of(None, hold=1), 60


class Mock(Rig):
    def __init__(self, advance, values, expectation=None, **changes):
        task = task_of({"y": {}}, **{"action.values": values, "start.y": [-99, 99]}, **changes)
        super().__init__(task, ["y"])
        self.advance, self.stuck.expectation = advance, expectation or self.stuck.expectation

    def read(self, command, starting):
        return [self.advance(command[0])]

    def stopped_at(self, control, ticks=5000):
        (reading,) = self.reset(0)
        for tick in range(1, ticks + 1):
            (reading,) = self.step((control(reading, tick),))
            if self.finished:
                return tick
        return None


def heater(noise):
    """0.6 K for each %, lags of 120 and 15 ticks, 35 of dead time, and a sensor of 1/16 K."""
    dice, pipe, block, probe = random.Random(0), collections.deque([0] * 35), 22, 22

    def advance(power):
        nonlocal block, probe
        pipe.append(power)
        block += (0.6 * pipe.popleft() + 22 - block) / 120
        probe += (block - probe) / 15
        return round(16 * (probe + dice.gauss(0, noise))) / 16

    return advance


def servo(load):
    """It takes 6 V, sticks within 0.25 V of its load, and has 2,048 counts."""
    angle, speed = 0, 0

    def advance(volts):
        nonlocal angle, speed
        free = speed + (20 * (volts - load) - speed) / 12
        speed = math.copysign(max(0, abs(free) - 20 * 0.25 / 12), free)
        angle += speed / 100
        return round(angle * 326) / 326

    return advance


def poke(values):
    dice = random.Random(1)
    return lambda reading, tick: dice.choice(values)


@pytest.mark.parametrize("noise", [0, 0.05])
@pytest.mark.parametrize(
    ("control", "expectation"),
    [
        (lambda y, tick: 0, None),
        (lambda y, tick: 80, None),
        (lambda y, tick: 100 * (tick % 10 < 7), None),
        (lambda y, tick: 100 * (tick > 500 and y < 60), None),
        (poke([0, 100]), RANDOM),
    ],
    ids=["at rest", "held", "held by pulses", "from rest through its dead time", "poked"],
)
def test_a_heater_is_not_stuck(noise, control, expectation):
    assert Mock(heater(noise), [0, 100], expectation).stopped_at(control) is None


@pytest.mark.parametrize("load", [0, 4])
def test_a_servo_that_friction_holds_off_its_target_is_not_stuck(load):
    rig = Mock(advance := servo(load), [-6, 6], Expectation(moves_within=10))
    assert rig.stopped_at(lambda y, tick: max(-6, min(6, load + 0.4 * (1 - y)))) is None
    assert advance(load) == advance(load + 0.2) != 1


@pytest.mark.parametrize(
    ("control", "expectation", "changes", "tick"),
    [
        (lambda y, tick: 6, None, {}, 1 + UNTESTED),
        (lambda y, tick: 6 * (-1) ** tick, None, {}, 1 + UNTESTED),
        (lambda y, tick: 6 * (tick % 2 == 0), RANDOM, {}, 2 * UNTESTED),
        (lambda y, tick: 6, None, {"stuck.after": 0.5}, 1 + 5),
        (lambda y, tick: 6, None, {"stuck.after": False}, None),
        (lambda y, tick: 2, None, {"stuck.drive": 0.3}, 1 + UNTESTED),
    ],
)
def test_frozen_readings_stop_the_rig_until_release(control, expectation, changes, tick, caplog):
    rig = Mock(lambda command: 0.5, [-6, 6], expectation, **changes)
    assert rig.stopped_at(control) == tick
    if tick is not None:
        assert "The rig is stuck" in caplog.text
        assert [rig.reset(0) for _ in range(3)] == [None] * 3  # though it is inside [start]
        rig.release()
        assert rig.reset(0)


def test_one_frozen_signal_is_noticed_while_another_changes():
    policy = rigloop.load_policy(Path(__file__).parents[1] / "fixtures/format-1/automatic.json")

    def stuck_at(reading, command, task=policy.task):
        detector = StuckDetector(task)
        detector.expectation = expectation_of(policy, hold=1)
        return next((tick for tick in range(99) if detector.update(reading(tick), command)), None)

    assert stuck_at(lambda tick: (0.1, tick), (50,)) == 10
    assert stuck_at(lambda tick: (0.1, tick), (20,)) is None
    assert stuck_at(lambda tick: (tick, tick), (50,)) is None
    detector = StuckDetector(policy.task)
    detector.expectation = Expectation(signals_move_within=((1, 3),))
    symptoms = [detector.update((tick, 0.1), (50,)) for tick in range(4)]
    assert symptoms == [None] * 3 + ['"angle_rate" did not change in 3 ticks']
    axes = {"column": ["u", "v"], "values": [[1, 0], [0, 1]], "safe": [0, 0]}
    assert stuck_at(lambda tick: (0.1, tick), (0, 1), task_of({"y": {}}, action=axes)) is None


def test_patience_comes_from_the_forecast():
    policy = rigloop.load_policy(Path(__file__).parents[1] / "fixtures/format-1/automatic.json")
    forecast = policy.report.forecast

    def patience(delay, logged):
        each = {
            n: msgspec.structs.replace(p, logged=logged) for n, p in forecast.predictions.items()
        }
        changed = msgspec.structs.replace(forecast, delay=delay, predictions=each)
        policy.report = msgspec.structs.replace(policy.report, forecast=changed)
        return expectation_of(policy, hold=1).moves_within

    assert patience(0, [1, 2, 3]) == 10
    assert patience(35, [1, 2, 2, 2, 3]) == 10 + 3 * (35 + 2)
