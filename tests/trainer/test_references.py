"""References in one process: the task's checks and defaults, evaluation, and LSPI."""

import math

import numpy as np
import pytest

import rigloop
from helpers import in_process, task_of
from rigloop.gym import Environment
from rigloop_protocol.log.reader import Log
from rigloop_protocol.program.compiler import compile_program
from rigloop_protocol.program.graph import FALSE, inputs
from rigloop_protocol.program.runner import Runner
from rigloop_protocol.task.outcome import judge
from rigloop_protocol.task.references import references_in_si
from rigloop_simulator.stepper import Stepper
from rigloop_trainer.data.relabelling import with_references
from tanks import follower, tank

STEPS = {"action.range": None, "action.values": [-1, 0, 1], "collect.max_steps": 20}
ERROR = "tanh((level - target) / 30 mm)"  # bounded, so that Q does not run away beyond the log
BASIS = {"kind": "terms", "terms": ["1", "e", "abs(e)", "sign(e)"], "let": {"e": ERROR}}


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"target.tracks": "levle"}, 'tracks names "levle"'),
        ({"target.range": [5, 5]}, "range is empty"),
        ({"target.initial": 81}, "from -80 to 80"),
        ({"target.unit": "m"}, 'in the unit of "level"'),
        ({"level": {"range": [0, 1]}}, "has this name"),
        ({"other": {"range": [0, 1], "tracks": "level"}}, "another reference tracks"),
        ({"other": {"range": [0, 1], "tolerance": 1}}, "only to a tracked signal"),
        ({"other": {"range": [0, 1], "unit": "furlong"}}, "not a known unit"),
    ],
)
def test_a_reference_that_contradicts_its_task_is_refused(changes, words):
    with pytest.raises(rigloop.InputError, match=f"reference.*{words}"):
        tank(None, reference=changes)


def reward_of(task, signal, reference):
    (x,), asked = inputs(1), inputs(1)
    scope = {next(iter(task.state)): x} | references_in_si(task, asked)
    reward = judge(task, scope, [FALSE], scope).reward
    return Runner(compile_program([x, *asked], [reward]))(signal, reference)[0]


def test_the_default_reward_has_no_unit_and_goes_the_short_way_round():
    assert reward_of(tank(None), 0.05, 10) == pytest.approx(-0.2)  # a quarter of the range
    dial = task_of(
        {"angle": {"unit": "deg", "wrap": True}},
        episode={"reward": None},
        reference={"target": {"tracks": "angle", "range": [0, 360]}},
    )
    assert reward_of(dial, math.radians(30), 300) == pytest.approx(-0.2)


@pytest.mark.parametrize("arrives", [None, "level == 5"])
def test_failing_never_pays(arrives):
    task = tank(None, episode={"fails_when": "level < -70 mm", "succeeds_when": arrives})
    worst, failing = reward_of(task, 1e6, -80), reward_of(task, -0.08, -80)
    assert failing < min(worst, worst * task.episode.max_steps)


@pytest.mark.parametrize(("noise", "offset", "rate"), [(2.5, 0, 1), (0, 0.2, 1), (0, 0.6, 0)])
def test_success_sees_through_noise_but_not_past_an_offset(tmp_path, noise, offset, rate):
    task = tank(tmp_path, defects={"noise": {"level": noise}, "offset": offset})
    result = rigloop.evaluate(follower(task), 10)  # The offset leaves 10 mm for each unit.
    assert result.success_rate == rate
    assert result.tracking["target"].within_tolerance < 0.9


@pytest.mark.parametrize("compiled", [False, True])
def test_tracking_figures_are_those_of_the_log(tmp_path, compiled):
    task, name = tank(tmp_path), "level"
    if compiled:
        target = {"tracks": "angle", "range": [-20, 20], "tolerance": 4}
        changes = {"state.angle.unit": "deg", "reference.target": target, "basis": None}
        task, name = rigloop.load_task("pendulum", changes), "angle"
    policy = follower(task, signal=name)
    figures = rigloop.evaluate(policy, 4, 7, record=tmp_path / "a.mcap").tracking["target"]
    log = Log(tmp_path / "a.mcap").columns()
    errors = np.abs(log[f"reading.{name}"] - log["reference.target"])
    assert figures.mean_absolute_error == pytest.approx(errors.mean())
    assert figures.rms_error == pytest.approx(np.sqrt(np.mean(errors**2)))
    assert figures.within_tolerance == pytest.approx(np.mean(errors <= 4))

    stepper = Stepper(task, seed=7)
    drawn = [stepper.reset().reference[0] for _ in range(4)]
    assert len(set(drawn)) == 4
    assert log["reference.target"].tolist() == [drawn[int(n)] for n in log["episode"]]
    held = rigloop.evaluate(policy, 2, reference={"target": -7}, record=True)
    assert set(held.each.recording.references[0]) == {-7}
    with pytest.raises(rigloop.InputError, match='"target" cannot be 99'):
        rigloop.evaluate(policy, reference={"target": 99})


def test_an_exported_log_replays_and_trains(tmp_path, capsys):
    policy = follower(tank(tmp_path))
    policy.save(tmp_path / "p.json")
    rigloop.evaluate(policy, 2, record=tmp_path / "a.mcap")
    for name in ("a.csv", "bag.mcap"):
        in_process("log", "export", "a.mcap", "-o", name, cwd=tmp_path)
        in_process("log", "replay", name, "p.json", cwd=tmp_path)
        assert "differs on 0 of 240" in capsys.readouterr().out
        assert len(rigloop.read_logs(policy.task, tmp_path / name)) == 240
    (tmp_path / "a.csv").write_text((tmp_path / "a.csv").read_text().replace("target", "other"))
    assert len(rigloop.read_logs(policy.task, tmp_path / "a.csv")) == 240
    with pytest.raises(rigloop.InputError, match="target"):
        in_process("log", "replay", "a.csv", "p.json", cwd=tmp_path)


def test_act_keeps_the_last_reference_and_moves_nothing_unasked():
    policy = follower(tank(None))
    assert [policy.act([math.nan]), policy.act([95]), policy.act([93])] == pytest.approx(
        [0, 0, 0.2]
    )
    policy.reset()
    assert policy.act([10]) == 0
    assert policy.act([10], [15]) == pytest.approx(0.5)
    for wrong in ([81], [math.nan], [1, 2], {"targte": 1}, "a"):
        with pytest.raises(rigloop.InputError, match="target"):
            policy.act([10], wrong)
    policy.reset()
    assert policy.act([12]) == pytest.approx(0.3)
    assert policy.act([12], {"target": 11}) == pytest.approx(-0.1)
    assert follower(tank(None, **{"reference.target.initial": 3})).act([0]) == pytest.approx(0.3)
    free = {"tracks": None, "tolerance": None, "unit": "mm"}
    with pytest.raises(rigloop.InputError, match="has no value"):
        follower(tank(None, **{"reference.target": free})).act([0])


@pytest.mark.parametrize("level", [{"unit": "mm"}, {"scale": 0.001, "offset": 5}])
def test_a_reference_for_a_derived_signal_is_in_the_unit_of_its_source(level):
    def policy(**derived):
        changes = {"state": {"level": level, "other": derived}, "reference.target.tracks": "other"}
        return follower(tank(None, **changes), gain=10, signal="other")

    speed, before = policy(rate_of="level"), policy(past="level")
    assert [speed.act([7], [60]), speed.act([8])] == pytest.approx([0.6, 0.1])  # at 50 mm/s
    assert [before.act([7]), before.act([8], [27])] == pytest.approx([0, 0.2])


def test_a_column_of_the_plant_sets_a_reference_unless_out_of_range(tmp_path, caplog):
    task = tank(tmp_path, **{"reference.target.column": "knob"})
    plant = Stepper(task, seed=0, live=True)
    first = plant.reset()
    assert first.reference == first.row
    assert [plant.step().reference[0] for _ in range(4)] == [20, 20, 20, -80]
    assert "cannot be 500" in caplog.text
    with pytest.raises(rigloop.InputError, match='column "knob"'):
        plant.set_references({"target": 0})


def test_gymnasium_observes_references(tmp_path):
    environment = Environment(tank(tmp_path))
    seen, info = environment.reset(seed=1)
    assert seen in environment.observation_space
    assert seen * 1000 == pytest.approx([*info["reading"], *info["reference"]])


def test_a_policy_and_a_plant_must_agree_on_references(tmp_path):
    policy = follower(tank(tmp_path))
    assert rigloop.evaluate(policy, 2, task=tank(tmp_path, reference=None)).success_rate == 1
    other = tank(tmp_path, reference={"target": {"tracks": None, "tolerance": None}})
    with pytest.raises(rigloop.InputError, match="target for level"):
        rigloop.evaluate(policy, task=other)


def test_relabelled_transitions_are_judged_under_their_own_references(tmp_path):
    episode = {"reward": "-abs(spill - target)", "succeeds_when": "abs(level - target) < 10 mm"}
    task = tank(tmp_path, **STEPS, episode=episode, extra={"spill": {"unit": "mm"}})
    data = with_references(task, rigloop.collect(task, 10))
    (level, target), (reached, held) = data.states.T, data.next_states.T
    assert (held == target).all()
    assert np.histogram(target, 4, (-0.08, 0.08))[0].min() > len(data) / 6
    assert data.rewards == pytest.approx(-np.abs(2 * reached - target))
    assert data.terminated.any()
    assert (data.terminated == (np.abs(reached - target) < 0.01)).all()
    assert np.abs(level - target).min() >= 0.01


def test_lspi_follows_references_from_a_log_without_any_and_on_line(tmp_path):
    plain = tank(tmp_path, **STEPS, reference=None)
    task = tank(tmp_path, **STEPS, basis=BASIS, symmetry={"negate": ["level", "u"]})
    batch = rigloop.train(task, rigloop.collect(plain, 30), "recipe")
    assert batch.report.details["mirrored"]
    for policy in (batch, rigloop.learn(task, episodes=30)):
        assert rigloop.evaluate(policy, 10).success_rate == 1
        assert [policy.act([0], [30]), policy.act([0], [-30])] == [1, -1]


def test_methods_that_ask_the_plant_hold_references_too():
    changes = {"reference.goal": {"tracks": "position", "range": [1, 20]}, "episode.reward": None}
    basis = {"kind": "terms", "terms": ["1", "abs(position - goal)", "sign(position - goal)"]}
    task = rigloop.load_task("chain-20", changes | {"basis": basis, "collect.max_steps": 1000})
    data = rigloop.doubled(task, rigloop.collect(task))
    policies = [rigloop.train(task, data, method) for method in ("lspi-model", "brm")]
    for policy in (*policies, rigloop.learn(task, episodes=30)):
        assert [policy.act([10], [15]), policy.act([10], [5])] == [1, -1]


def test_a_range_that_cannot_be_held_is_named_as_the_cause(monkeypatch):
    monkeypatch.setattr("rigloop_trainer.synthesis.tracking.tuning.MAX_GENERATIONS", 4)
    changes = {"state.speed": {"rate_of": "angle"}, "episode.max_steps": 200}
    changes["reference.target"] = {"tracks": "speed", "range": [-1e5, 1e5], "tolerance": 500}
    task = rigloop.load_task("servo", changes)
    with pytest.raises(rigloop.RunError, match=r"^the commands can hold the model only from") as e:
        rigloop.train(task, rigloop.collect(task), law="lqg")
    assert "volts from speed in SI units (1 = 57.3 deg/s): kp" in " ".join(e.value.report.notes)
