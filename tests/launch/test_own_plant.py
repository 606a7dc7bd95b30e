"""Users' plants run when the user names them, and never otherwise; ours run in Gymnasium."""

import json
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import rigloop
from helpers import cli, in_process, task_of
from rigloop.gym import Environment
from rigloop_protocol.task.file import builtin_tasks
from rigloop_protocol.wire.reasons import Reason
from rigloop_simulator.stepper import Stepper

TASK = """
period = 0.01
discount = 0.9
state = { x = {} }
action = { column = "u", values = [-1, 1], safe = 0 }
episode = { reward = "-x ** 2", max_steps = 20 }
basis = { kind = "polynomial", degree = 2 }
"""
SLIDER = """
import pathlib
import rigloop

pathlib.Path(__file__).with_name("imported").touch()

class Slider(rigloop.Plant):
    def __init__(self, gain=1):
        self.gain = gain

    def reset(self, seed):
        print("chatter")
        self.x = 0.5
        return [self.x]

    def step(self, command):
        self.x += self.gain * command[0]
        return [self.x]
"""
ENVIRONMENT = """
import numpy as np
from gymnasium import Env, spaces

class Slider(Env):
    observation_space, action_space = spaces.Box(-99, 99, (1,)), spaces.Discrete(2)

    def reset(self, seed=None):
        self.x = np.array([0.5])
        return self.x, {}

    def step(self, action):
        self.x = self.x + 2 * action - 1
        return self.x, 0, False, False, {}
"""


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "task.toml").write_text(TASK)
    (tmp_path / "slider.py").write_text(SLIDER)
    return tmp_path


@pytest.mark.parametrize("code", [SLIDER, ENVIRONMENT], ids=["class", "gymnasium"])
def test_a_users_plant_is_collected_from_and_evaluated(folder, code):
    (folder / "slider.py").write_text(code)
    task = rigloop.load_task(folder / "task.toml", plant=folder / "slider.py")
    data = rigloop.collect(task, 20)
    np.testing.assert_array_equal(data.next_states - data.states, 2 * data.actions[:, None] - 1)
    assert rigloop.evaluate(rigloop.train(task, data, "lspi"), 1).mean_return == -20 * 0.25


def test_no_file_runs_code_but_the_command_line_does(folder, capsys):
    plant = {"kind": "python", "file": str(folder / "slider.py")}
    (folder / "task.toml").write_text(f"{TASK}\n[plant]\nkind = 'python'\nfile = '{plant['file']}'")
    task = rigloop.load_task(folder / "task.toml")
    rigloop.Policy(task, [[0, 1, 0], [0, -1, 0]]).save(policy := folder / "policy.json")
    stored = json.loads(policy.read_text())
    stored["task"]["plant"] = plant
    policy.write_text(json.dumps(stored))
    for each in (task, rigloop.load_policy(policy).task):
        with pytest.raises(rigloop.InputError, match=r"--plant FILE\.py"):
            rigloop.collect(each, 1)
    with pytest.raises(rigloop.InputError, match="--plant"):
        in_process("run", policy, "--no-plot", "--duration=0.1", "--set=discount=0.5", cwd=folder)
    assert not (folder / "imported").exists()

    named = ["--plant", "slider.py:Slider", "--set", "plant.options.gain=0.25"]
    in_process("evaluate", policy, *named, "--json", cwd=folder)
    assert json.loads(capsys.readouterr().out)["mean_return"] == -0.625


@pytest.mark.parametrize(
    ("old", "new", "error", "message"),
    [
        ("import pathlib", "import pathlib +", rigloop.InputError, "SyntaxError.*line 2"),
        ("(rigloop.Plant)", "", rigloop.InputError, "must have one subclass"),
        ("def step", "def stop", rigloop.InputError, "abstract.*step"),
        ("command[0]", "command[1]", rigloop.RunError, r"slider\.py, line 17: IndexError"),
        ("command[0]", "__import__('sys').exit('no port')", rigloop.RunError, "no port"),
        ("return [self.x]", "return self.x", rigloop.InputError, "reset returned 0.5.*each of: x"),
        ("return [self.x]", "return [1, 2]", rigloop.InputError, "one for each of: x"),
    ],
)
def test_a_mistake_in_the_class_is_pointed_at(folder, old, new, error, message):
    (folder / "slider.py").write_text(SLIDER.replace(old, new))
    with pytest.raises(error, match=message):
        rigloop.collect(rigloop.load_task(folder / "task.toml", plant=folder / "slider.py"), 1)


def test_a_class_that_drives_hardware_is_never_run_flat_out(folder):
    task = rigloop.load_task(folder / "task.toml", {"plant.hardware": True}, plant="slider.py")
    with pytest.raises(rigloop.InputError, match="only in real time"):
        rigloop.collect(task, 1)


@pytest.mark.filterwarnings("error", "ignore:.*normalized space")  # Commands keep their units.
@pytest.mark.parametrize("name", builtin_tasks())
def test_our_plants_pass_gymnasiums_checker(name):
    check_env(gymnasium.make(f"rigloop.gym:rigloop/{name}-v0").unwrapped)


def test_an_environment_gives_the_transitions_that_collect_does(pendulum):
    task = task_of(base=pendulum, **{"state.last": {"past": "force"}})
    data, environment = rigloop.collect(task, 1, seed=3), Environment(task)
    assert environment.reset(seed=3)[0].tolist() == data.states[0].tolist()
    states, rewards, terminated, _, _ = zip(*map(environment.step, data.actions), strict=True)
    np.testing.assert_array_equal(states, data.next_states)
    assert (list(rewards), list(terminated)) == (list(data.rewards), list(data.terminated))


def test_the_example_goes_through_the_nodes_and_a_launch_file(tmp_path):
    example = Path(__file__).parents[2] / "examples" / "own-plant"
    task, plant = example / "tank.toml", example / "tank.py"
    cli("collect", task, "--plant", plant, "-o", "tank.mcap", cwd=tmp_path)
    own = rigloop.load_task(task, plant=plant)
    policy = rigloop.train(own, rigloop.read_logs(own, tmp_path / "tank.mcap"))
    assert rigloop.evaluate(policy, 10).success_rate == 1
    policy.save(tmp_path / "tank.json")
    assert "2 ticks" in cli("launch", example / "launch.toml", "duration:=0.4", cwd=tmp_path).stdout


def test_a_plant_may_give_its_seed_to_any_generator(tmp_path):
    seeded = "import numpy; numpy.random.seed(seed); self.x = numpy.random.rand()"
    (tmp_path / "slider.py").write_text(SLIDER.replace("self.x = 0.5", seeded))
    (tmp_path / "slider.toml").write_text(TASK)
    task = rigloop.load_task(tmp_path / "slider.toml", plant=tmp_path / "slider.py")
    runs = [rigloop.collect(task, 5, seed) for seed in (0, 1, 2**53 - 1)]
    assert len({run.states[20 * episode, 0] for run in runs for episode in range(5)}) == 15


def test_a_users_hardware_keeps_to_the_tasks_start_and_limit(tmp_path, caplog):
    (tmp_path / "rig.py").write_text(SLIDER + "    def apply(self, command): pass")
    (tmp_path / "rig.toml").write_text(TASK)

    def rig(**changes):  # It always starts at x = 0.5.
        changes["plant.hardware"] = True
        task = rigloop.load_task(tmp_path / "rig.toml", changes, plant=tmp_path / "rig.py")
        return Stepper(task, seed=0)

    ready = rig(start={"x": [0, 1]})
    assert ready.reset().row == (0.5,)
    assert (ready.accept([1]), ready.command) == (Reason.NONE, (1,))
    elsewhere, past_limit = rig(start={"x": [2, 3]}), rig(episode={"fails_when": "x > 0.2"})
    for waiting in (rig(), rig(start={"xx": [0, 1]}), elsewhere, past_limit):
        assert waiting.reset() is None
        waiting.plant.release()
        assert waiting.reset().row == (0.5,)
    assert (past_limit.accept([1]), past_limit.command) == (Reason.FAILURE_CONDITION, (0,))
    assert '"xx", which is not a signal' in caplog.text


def test_a_policy_does_not_vouch_that_the_next_class_is_no_hardware(tmp_path):
    (tmp_path / "rig.py").write_text(SLIDER + "    def apply(self, command): pass")
    (tmp_path / "rig.toml").write_text(TASK)
    words = "learn rig.toml --plant rig.py --set plant.hardware=false --episodes 1 -o mock.json"
    in_process(*words.split(), cwd=tmp_path)
    with pytest.raises(rigloop.InputError, match="as a real machine does"):
        in_process("evaluate", "mock.json", "--plant", "rig.py", cwd=tmp_path)


@pytest.mark.parametrize("more", ["", "--record=learned.mcap"], ids=["alone", "nodes"])
def test_a_missing_reading_earns_nothing(tmp_path, more):
    glitching = "[float('nan') if self.x == 1.5 else self.x]".join(SLIDER.rsplit("[self.x]", 1))
    (tmp_path / "rig.py").write_text(glitching)
    (tmp_path / "rig.toml").write_text(TASK.replace("safe = 0", "safe = -1"))
    words = f"learn rig.toml --plant rig.py --episodes 3 --epsilon 1 -o out.json {more}"
    in_process(*words.split(), cwd=tmp_path)
    policy = rigloop.load_policy(tmp_path / "out.json")
    assert policy.report.transitions < 60
    assert np.isfinite(policy.report.details["returns"]).all()
    task = rigloop.load_task(tmp_path / "rig.toml", plant=tmp_path / "rig.py")
    rising = rigloop.Policy(task, [[0, 0, 0], [1, 0, 0]])
    assert rigloop.evaluate(rising, 1).mean_return == -10 * 0.5**2
