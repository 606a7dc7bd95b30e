import importlib

import gymnasium
import numpy as np
import pytest

import rigloop

CART = """
period = 0.02
discount = 0.99
plant = { kind = "gym", id = "CartPole-v1", columns = ["x", "x_rate", "angle", "angle_rate"] }
state = { x = {}, x_rate = {}, angle = {}, angle_rate = {} }
action = { values = [-10, 10], safe = -10 }
episode = { reward = "1", fails_when = "abs(angle) > radians(12) or abs(x) > 2.4" }
"""
SWING = """
period = 0.05
discount = 0.98
plant = { kind = "gym", id = "Pendulum-v1" }
state.angle = { expression = "atan2(observation_2, observation_1)", wrap = true }
state.rate = { column = 3 }
extra.earned = { column = "reward" }
action = { values = [-2, 0, 2], safe = 0 }
episode = { reward = "earned", max_steps = 250 }
"""


def task_of(tmp_path, text, changes=None):
    (tmp_path / "task.toml").write_text(text)
    return rigloop.load_task(tmp_path / "task.toml", changes)


@pytest.mark.parametrize("values", [[-10, 10], [0, 1]])
def test_a_discrete_environment_gives_what_gymnasium_gives(tmp_path, values):
    task = task_of(tmp_path, CART, {"action": {"values": values, "safe": values[0]}})
    data = rigloop.collect(task, episodes=1)
    environment = gymnasium.make("CartPole-v1")
    environment.reset(seed=0)
    steps = [environment.step(action) for action in data.actions]
    np.testing.assert_array_equal(data.next_states, [step[0] for step in steps])
    assert list(data.terminated) == [step[2] for step in steps]


def test_a_box_environment_runs_to_the_tasks_own_time_limit(tmp_path):
    data = rigloop.collect(task_of(tmp_path, SWING), episodes=1)
    environment = gymnasium.make("Pendulum-v1")
    environment.reset(seed=0)
    rewards = [environment.step([2.0 * action - 2])[1] for action in data.actions]
    assert len(data) == 250
    np.testing.assert_allclose(data.rewards, rewards, atol=1e-3)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"plant.id": "CartPol-v1"}, "Did you mean"),
        ({"plant.id": "mine:Rig-v0"}, "would import a module"),
        ({"plant.options.colour": 1}, "colour"),
        ({"plant.columns": ["x"]}, "observes 4 numbers"),
        ({"action.values": [-10, 0, 10]}, r"Discrete\(2\)"),
    ],
)
def test_a_wrong_plant_table_is_explained(tmp_path, changes, message):
    with pytest.raises(rigloop.InputError, match=message):
        rigloop.collect(task_of(tmp_path, CART, changes), episodes=1)


def test_a_task_is_made_with_the_usual_render_mode_of_none():
    importlib.import_module("rigloop.gym")
    environment = gymnasium.make("rigloop/pendulum-v0", render_mode=None)
    assert environment.reset(seed=0)[0] in environment.observation_space


@pytest.mark.parametrize("action", [{"values": [-10, -5, 5, 10]}, {"values": [-2, 2], "safe": 3}])
def test_commands_that_the_environment_would_clip_are_refused(action):
    plant = {"kind": "gym", "id": "Pendulum-v1"}
    task = rigloop.load_task("pendulum", {"plant": plant, "action": action})
    with pytest.raises(rigloop.InputError, match="would act as"):
        rigloop.collect(task, 1)


def test_a_box_goes_both_ways(tmp_path):
    task = task_of(tmp_path, SWING, {"action.values": None, "action.range": [-2, 2]})
    data = rigloop.collect(task, episodes=1)
    assert len(np.unique(data.actions)) > 10
    theirs, ours = (
        gymnasium.make("Pendulum-v1"),
        importlib.import_module("rigloop.gym").Environment(task),
    )
    assert ours.action_space == gymnasium.spaces.Box(-2, 2, (1,), np.float64)
    theirs.reset(seed=0), ours.reset(seed=0)
    for action, reward in zip(data.actions[:50], data.rewards, strict=False):
        assert theirs.step(np.float32(action))[1] == pytest.approx(reward) == ours.step(action)[1]
    for wrong in ([0, 0], None, "left"):
        with pytest.raises(rigloop.InputError, match="is not in"):
            ours.step(wrong)
