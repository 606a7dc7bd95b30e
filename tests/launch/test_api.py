"""Python's calls take names and paths, and refuse anything else in words."""

import inspect
import os
import pickle
import subprocess
import sys

import numpy as np
import pytest

import rigloop
from helpers import cli
from rigloop_protocol.log.reader import Log

LOOP = {}
LOOP["a"] = LOOP


@pytest.fixture
def saved(tmp_path, monkeypatch, pendulum_policy):
    monkeypatch.chdir(tmp_path)
    pendulum_policy.save("policy.json")
    return pendulum_policy


def test_names_and_paths_give_what_the_things_themselves_do(saved, tmp_path):
    noisy = rigloop.load_task(saved.task, {"episode.max_steps": 50, "defects.noise.angle": 0.5})
    result = rigloop.evaluate("policy.json", np.int64(20), task=noisy, record="log.mcap")
    assert result == rigloop.evaluate(saved, 20, task=noisy)
    data = rigloop.read_logs("pendulum", "log.mcap")
    by_name = rigloop.train("pendulum", ["log.mcap"], "lspi", start="policy.json", check=False)
    direct = rigloop.train(saved.task, data, "lspi", start=saved, check=False)
    assert np.array_equal(by_name.weights, direct.weights)
    followed = (rigloop.collect("pendulum", 2, policy=p) for p in (tmp_path / "policy.json", saved))
    assert np.array_equal(*(each.states for each in followed))
    assert rigloop.export("policy.json", "balance.h").name == "balance"
    assert len(rigloop.doubled("pendulum", data="log.mcap")) == len(data)


def test_an_evaluation_is_logged_whole_and_replaces_no_log_unasked(saved, tmp_path):
    changes = {"episode.max_steps": 30, "episode.reward": "force * angle - before(angle)"}
    task = rigloop.load_task("pendulum", changes | {"defects.delay": 1})
    each = rigloop.evaluate(saved, 5, task=task, record="a.mcap").each
    log = Log(tmp_path / "a.mcap").columns(["episode", "reward", "ending", "reading.angle"])
    assert np.bincount(log["episode"].astype(int), log["reward"]) == pytest.approx(each.returns)
    assert np.array_equal(log["ending"][log["ending"] > 0], each.endings)
    assert np.array_equal(log["reading.angle"], each.recording.rows[0])
    with pytest.raises(rigloop.InputError, match="overwrite=True"):
        rigloop.evaluate(saved, 1, record="a.mcap")
    with pytest.raises(rigloop.InputError, match="is a policy"):
        rigloop.evaluate(saved, 1, record="policy.json", overwrite=True)


def test_any_argument_of_a_wrong_type_is_refused_in_words(saved):
    data = rigloop.collect("pendulum", 5)
    sound = {"task": "pendulum", "name": "pendulum", "policy": saved, "data": data, "path": "a.h"}
    calls = [call for name in dir(rigloop) if inspect.isfunction(call := getattr(rigloop, name))]
    assert len(calls) >= 10
    for call in calls:
        parameters = inspect.signature(call).parameters
        named = {name: p for name, p in parameters.items() if p.kind is not p.VAR_KEYWORD}
        needed = {
            name: sound.get(name, "a.csv") for name, p in named.items() if p.default is p.empty
        }
        for name in named:
            for wrong in (object(), 2.5j, [[None]], b"bytes", "a\0b"):
                with pytest.raises(rigloop.InputError):
                    call(**needed | {name: wrong})
        assert call.__doc__
        assert pickle.loads(pickle.dumps(call)) is call


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: rigloop.collect("pendulum", 2.5), "episodes is 2.5. Give a whole number, or None"),
        (
            lambda: rigloop.evaluate(rigloop.load_task("pendulum")),
            "policy is a Task. Give a policy",
        ),
        (lambda: rigloop.evaluate("pendulum"), "cannot read the policy file"),
        (lambda: rigloop.load_task("pendulum", {"period": {1}}), "period has a wrong value"),
        (lambda: rigloop.load_task("pendulum", {"period": len}), "cannot hold a builtin"),
        (lambda: rigloop.load_task("pendulum", {(1, 2): 3}), "has no key"),
        (lambda: rigloop.load_task("pendulum", {"name": "caf\udce9"}), "not UTF-8"),
        (lambda: rigloop.load_task("pendulum", {"start.angle": "1_ deg"}), "start.angle"),
        (lambda: rigloop.load_task("pendulum", {"plant": LOOP}), "holds itself"),
        (lambda: rigloop.Transitions(*"abcde"), "arrays of numbers"),
        (lambda: rigloop.learn("pendulum", episodes=object()), "cannot hold|wrong value"),
    ],
)
def test_a_slip_is_named(call, message):
    with pytest.raises(rigloop.InputError, match=message):
        call()


def test_a_policy_refuses_wrong_types_too(saved):
    for call in (saved.save, saved.q_values, lambda task: rigloop.Policy(task, saved.weights)):
        with pytest.raises(rigloop.InputError):
            call(object())


def test_numpy_numbers_are_numbers():
    task = rigloop.load_task("pendulum", {"discount": np.longdouble(0.5)})
    policy = rigloop.learn(task, episodes=np.int64(2), seed=np.uint8(1))
    assert (policy.task.discount, policy.report.details["episodes"]) == (0.5, 2)


def test_output_that_the_terminal_cannot_spell_is_escaped(saved):
    words = ["evaluate", "policy.json", "--episodes", 1, "--set", "name=θ"]
    assert "\\u03b8" in cli(*words, env=os.environ | {"PYTHONIOENCODING": "cp1252"}).stdout


def test_a_processor_without_avx2_gets_the_remedy(tmp_path):
    (tmp_path / "a.csv").write_text("x,u\n1,2\n")
    # Polars' own check runs, and is told that the processor has none of the features.
    script = """
import importlib.util, sys
folder = importlib.util.find_spec("polars").submodule_search_locations[0]
spec = importlib.util.spec_from_file_location("polars._cpu_check", folder + "/_cpu_check.py")
spec.loader.exec_module(check := sys.modules.setdefault(spec.name, importlib.util.module_from_spec(spec)))
flags, real = {"avx2": False}, check.check_cpu_flags
check._read_cpu_flags, check.check_cpu_flags = lambda: flags, lambda *_: real("+avx2")
import rigloop.__main__
"""  # noqa: E501
    command = [sys.executable, "-c", script, "init", tmp_path / "a.csv"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert "polars[rtcompat]" in done.stderr
