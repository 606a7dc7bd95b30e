"""The tuning loop, in one process."""

import json
from dataclasses import replace

import numpy as np
import pytest

import rigloop
from helpers import in_process, write_log
from rigloop_controller.coordinates import Coordinate
from rigloop_controller.laws.linear import Linear
from rigloop_controller.theirs import controller_from
from rigloop_protocol.log.reader import Log
from rigloop_simulator.node.plan import Quota
from rigloop_trainer.identification import Cause, Finding, identify
from rigloop_trainer.tuning import bench, loop, words
from rigloop_trainer.tuning.journal import Journal, Kind, Round
from rigloop_trainer.tuning.loop import Tuning
from rigloop_trainer.tuning.measurement import Episode, Record, read_round, standing_of
from rigloop_trainer.tuning.progress import Progress
from tuned import RIG, write_rig


@pytest.fixture
def hasty(monkeypatch):
    monkeypatch.setattr("rigloop_trainer.synthesis.tracking.tuning.MAX_GENERATIONS", 5)


def steps_taken(folder):
    return len((folder / "steps").read_text().splitlines())


def test_it_counts_every_step_and_an_interruption_changes_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(write_rig(tmp_path))
    task = rigloop.load_task("lag.toml", {"plant.hardware": False}, plant="lag.py")
    whole = rigloop.tune(task, 400, 1)
    account = whole.report.details["tuning"]
    assert (account["outcome"], whole.exploration_only) == ("met", False)
    assert account["transitions"] == steps_taken(tmp_path) < 400

    def interrupt(line):
        if line.startswith("Round 3"):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        rigloop.tune(task, 400, 1, folder="rounds", progress=interrupt)
    news = []
    resumed = rigloop.tune(task, 400, 1, folder="rounds", progress=news.append)
    assert news[0].startswith("Carrying on after round 2")
    assert (resumed.law, resumed.report.details["tuning"]) == (whole.law, account)
    assert steps_taken(tmp_path) == 2 * account["transitions"]
    assert len(list(tmp_path.glob("rounds/*.mcap"))) == account["rounds"]
    assert rigloop.evaluate(whole, 5, 9).success_rate == 1
    whole.save("whole.json")
    assert rigloop.load_policy("whole.json").report.forecast  # So hardware takes it.


def test_a_plant_whose_code_has_changed_is_tuned_afresh(tmp_path, monkeypatch):
    monkeypatch.chdir(write_rig(tmp_path))

    def until_training(line):
        if line.startswith("Training"):
            raise KeyboardInterrupt

    for code in (RIG, RIG, RIG.replace("0.2 *", "-0.2 *")):
        (tmp_path / "lag.py").write_text(code)
        task = rigloop.load_task("lag.toml", {"plant.hardware": False}, plant="lag.py")
        with pytest.raises(KeyboardInterrupt):
            rigloop.tune(task, 400, folder="rounds", progress=until_training)
    assert sorted(each.name for each in tmp_path.glob("rounds*")) == ["rounds", "rounds-2"]


@pytest.mark.parametrize("fatal", [1, 80])
def test_a_round_that_breaks_off_is_counted_and_not_judged(tmp_path, monkeypatch, hasty, fatal):
    monkeypatch.chdir(write_rig(tmp_path))
    breaks = f"        assert len(open('steps').readlines()) != {fatal}\n        self.x +="
    (tmp_path / "lag.py").write_text(RIG.replace("        self.x +=", breaks))
    task = rigloop.load_task("lag.toml", {"plant.hardware": False}, plant="lag.py")
    with pytest.raises(rigloop.RunError, match="AssertionError"):
        rigloop.tune(task, 180, folder="rounds")
    account = rigloop.tune(task, 180, folder="rounds").report.details["tuning"]
    assert account["transitions"] == steps_taken(tmp_path) <= 180
    assert account["history"][fatal > 60]["episodes"] == 0


@pytest.mark.parametrize(("reward", "fit"), [("x > 99", False), ("-abs(x - 0.5)", True)])
def test_with_no_goal_a_policy_must_beat_random_commands_in_the_plant(
    tmp_path, monkeypatch, reward, fit
):
    monkeypatch.chdir(write_rig(tmp_path))
    changes = {"plant.hardware": False, "reference": None, "episode.reward": reward}
    task = rigloop.load_task("lag.toml", changes, plant="lag.py")
    journal = Journal.at(tmp_path / "rounds", "", 240)
    # Its forecast passed, as one may in a model that is wrong.
    policy = rigloop.Policy(task, Linear({"x": Coordinate(0.5)}, [0.0], [[2.0]]))
    policy.save(journal.policy(2))
    for round_, follows in (
        (Round(1, Kind.POKE, 0, 60, Quota(120)), None),
        (Round(2, Kind.TRIAL, 0, 60, Quota(120), policy=2), journal.policy(2)),
    ):
        journal.enter(round_)
        bench.in_process(task, None, round_, follows, journal.log(round_.number))
    progress = Progress(task, journal)
    assert progress.best.success_rate == 1
    assert progress.is_fit(progress.best) == fit


@pytest.mark.parametrize(("episodes", "fit", "in_doubt"), [(1, True, True), (3, False, False)])
def test_a_lucky_start_is_tried_again_and_then_counts_for_nothing(
    tmp_path, monkeypatch, episodes, fit, in_doubt
):
    monkeypatch.chdir(write_rig(tmp_path))
    changes = {"plant.hardware": False, "reference": None, "episode.reward": "x > 9"}
    changes |= {"episode.fails_when": None}
    journal = Journal.at(tmp_path / "rounds", "", 999)
    lucky = RIG.replace("seed), 0.0,", "seed), 1e9,")
    (tmp_path / "lucky.py").write_text(lucky)
    kinds = [Kind.POKE, Kind.TRIAL, Kind.TRIAL, *[Kind.AGAIN] * (episodes - 1)]
    for number, (kind, follows) in enumerate(zip(kinds, [None, 2, 3, 2, 2], strict=False), 1):
        task = rigloop.load_task("lag.toml", changes, plant="lucky.py" if number == 2 else "lag.py")
        rigloop.Policy(task, Linear({"x": Coordinate()}, [0], [[0]])).save(journal.policy(number))
        journal.enter(round_ := Round(number, kind, 0, 60, Quota(60), follows))
        policy = follows and journal.policy(follows)
        bench.in_process(task, None, round_, policy, journal.log(number))
    progress = Progress(task, journal)
    assert progress.best.first.number == 2
    assert (progress.is_fit(progress.best), progress.is_in_doubt) == (fit, in_doubt)


def test_commands_that_a_dead_zone_swallows_grow_before_any_policy_is_tried(
    tmp_path, monkeypatch, hasty
):
    monkeypatch.chdir(write_rig(tmp_path))
    # It sinks to its limit, which keeps the commands small, unless they are strong enough.
    sinking = RIG.replace("(command[0] - self.x)", "(command[0] * (abs(command[0]) > 1.5) - 0.9)")
    (tmp_path / "lag.py").write_text(sinking)
    task = rigloop.load_task("lag.toml", {"plant.hardware": False}, plant="lag.py")

    def until_a_policy(line):
        if "in the model" in line:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        rigloop.tune(task, 2000, progress=until_a_policy)
    assert np.abs(np.loadtxt("steps")).max() > 1.5


def test_random_commands_stay_in_range_when_a_dither_has_been_too_small(
    tmp_path, monkeypatch, hasty
):
    monkeypatch.chdir(write_rig(tmp_path))
    task = rigloop.load_task("lag.toml", {"plant.hardware": False}, plant="lag.py")
    x, u = [0.0], []
    for push, jolt in np.random.default_rng(0).normal(0, [0.002, 0.05], (300, 2)):
        u.append(push - 2 * x[-1])
        x.append(x[-1] + 0.2 * (u[-1] - x[-1]) + jolt)
    journal, log = Journal.at(tmp_path / "rounds", "", 999), {"x": x[:-1], "u": u}
    tuning = Tuning(task, None, journal, 999, 0, [log], False, print)
    findings = [Finding(Cause.SMALL_DITHER, "")]
    monkeypatch.setattr(
        loop, "identify", lambda *given: replace(identify(*given), findings=findings)
    )
    tuning._with_new_policy()
    assert tuning._excitation().excitation["amplitude"][-1] == 1


def test_a_policy_that_has_only_failed_is_not_run_again(tmp_path, monkeypatch, hasty):
    monkeypatch.chdir(write_rig(tmp_path))
    changes = {"plant.hardware": False, "episode.fails_when": "abs(x) > 3"}
    task = rigloop.load_task("lag.toml", changes, plant="lag.py")
    poke = Round(1, Kind.POKE, 0, 60, Quota(200, 200, 200))
    bench.in_process(task, None, poke, None, earlier := tmp_path / "old.mcap")
    (tmp_path / "reversed.py").write_text(RIG.replace("(command[0] -", "(-command[0] -"))

    def until_round_2(line):
        if line.startswith("Round 2"):
            raise KeyboardInterrupt(line)

    rewired = rigloop.load_task("lag.toml", changes, plant="reversed.py")
    with pytest.raises(KeyboardInterrupt, match="random commands"):
        rigloop.tune(rewired, 600, logs=earlier, progress=until_round_2)


def test_it_says_why_a_plant_teaches_nothing(tmp_path, monkeypatch, hasty):
    monkeypatch.chdir(write_rig(tmp_path))
    (tmp_path / "lag.py").write_text(RIG.replace("(command[0] -", "(0 -"))
    news, changes = [], {"plant.hardware": False, "action.range": None, "action.values": [-1, 0, 1]}
    task = rigloop.load_task("lag.toml", changes, plant="lag.py")
    policy = rigloop.tune(task, 120, controller=lambda _: 0, progress=news.append)
    for told in (policy.report.details["tuning"]["summary"], "".join(news)):
        assert "no signal answers the command" in told
    fallen = rigloop.load_task(
        "lag.toml", changes | {"episode.fails_when": "x < 1"}, plant="lag.py"
    )
    with pytest.raises(rigloop.RunError, match="fails_when is false where it starts"):
        rigloop.tune(fallen, 120)


@pytest.mark.parametrize(("earned", "verdict"), [(-99.5, "no better"), (-90, "better")])
def test_a_policy_beats_their_controller_only_by_a_margin(
    tmp_path, pendulum_policy, earned, verdict
):
    journal = Journal.at(tmp_path, "", 100)
    ours, theirs = record(1, [earned]), record(2, [-100])
    report = words.reported(pendulum_policy, journal, words.Outcome.MET, ours, theirs, fit=True)
    assert f"it did {verdict} than" in report.details["tuning"]["summary"]


def test_a_task_with_only_a_reward_stops_when_rounds_no_longer_improve():
    task = rigloop.load_task("pendulum", {"episode.max_steps": 300})
    earlier = iter([rigloop.collect(task, 300)])
    account = rigloop.tune(task, 10**6, logs=earlier).report.details["tuning"]
    assert (account["outcome"], account["fit"]) == ("level", True)
    # The best policy has had one start, which may have been a lucky one.
    assert [each["kind"] for each in account["history"]] == ["trial"] * 3 + ["again"] * 2


@pytest.mark.parametrize(
    ("logged", "budget", "policies"), [(50, 999, 2), (300, 999, 1), (50, 200, 1)]
)
def test_a_policy_whose_trials_double_the_data_is_trained_anew_if_there_is_room(
    tmp_path, monkeypatch, hasty, logged, budget, policies
):
    monkeypatch.chdir(write_rig(tmp_path))
    task = rigloop.load_task("lag.toml", {"plant.hardware": False}, plant="lag.py")
    poke = Round(1, Kind.POKE, 0, 50, Quota(logged, logged, logged))
    bench.in_process(task, None, poke, None, earlier := tmp_path / "old.mcap")
    account = rigloop.tune(task, budget, logs=earlier).report.details["tuning"]
    kinds = [each["kind"] for each in account["history"]]
    assert (account["outcome"], kinds.count("trial")) == ("met", policies)


def test_an_outgrown_policy_is_trained_anew_under_their_controller_too(
    tmp_path, monkeypatch, hasty
):
    monkeypatch.chdir(write_rig(tmp_path))
    task = rigloop.load_task("lag.toml", {"plant.hardware": False}, plant="lag.py")
    poke = Round(1, Kind.POKE, 0, 50, Quota(50, 50, 50))
    bench.in_process(task, None, poke, None, earlier := tmp_path / "old.mcap")
    policy = rigloop.tune(task, 600, logs=earlier, controller=lambda _: 0)
    kinds = [each["kind"] for each in policy.report.details["tuning"]["history"]]
    assert kinds[:3] == ["trial", "dither", "trial"]


def test_with_no_goal_trials_begin_a_few_falls_long_and_double_while_none_fails():
    task = rigloop.load_task("pendulum", {"collect.max_steps": None})
    poke, *trials = rigloop.tune(task, 3000).report.details["tuning"]["history"]
    assert [each["failures"] for each in trials[:3]] == [0, 0, 0]
    assert trials[0]["steps"] == pytest.approx(5 * poke["transitions"] / poke["episodes"], rel=0.3)
    assert [each["steps"] // trials[0]["steps"] for each in trials[:3]] == [1, 2, 4]


def test_a_policy_that_is_not_fit_replaces_nothing(tmp_path, pendulum_policy, capsys):
    write_rig(tmp_path)
    pendulum_policy.save(good := tmp_path / "good.json")
    before = good.read_bytes()
    impossible = "episode.holds_when=x > 100"
    options = ["--plant", "lag.py", "--set", "plant.hardware=false", "--set", impossible, "--json"]
    with pytest.raises(rigloop.RunError, match="gave no policy"):
        in_process("tune", "lag.toml", "-o", good, "--transitions", 12, *options, cwd=tmp_path)
    assert steps_taken(tmp_path) <= 12
    with pytest.raises(rigloop.RunError, match="is not fit to run"):
        in_process("tune", "lag.toml", "-o", good, "--transitions", 48, *options, cwd=tmp_path)
    account = json.loads(capsys.readouterr().out)
    assert account["transitions"] == steps_taken(tmp_path) <= 48
    assert (account["outcome"], account["fit"]) == ("spent", False)
    assert account["output"] == str(tmp_path / "good-2.json")
    assert rigloop.load_policy(account["output"]).exploration_only
    assert good.read_bytes() == before


def test_their_controller_takes_over_from_a_policy_that_would_fall(tmp_path):
    changes = {"action.values": None, "action.range": [-50, 50], "basis": None, "symmetry": None}
    task = rigloop.load_task(
        "pendulum", changes | {"period": 0.02, "episode.fails_when": "abs(angle) > 0.6"}
    )
    idle = Linear({"angle": Coordinate()}, [0], [[0]])
    rigloop.Policy(task, idle).save(policy := tmp_path / "idle.json")
    theirs = controller_from(lambda reading: 300 * reading[0] + 70 * reading[1])
    for guard, ticks in ((0.1, 600), (None, 300)):
        round_ = Round(1, Kind.TRIAL, 0, 200, Quota(ticks, ticks, ticks), guard=guard)
        bench.in_process(task, theirs, round_, policy, log := tmp_path / "round.mcap")
        driven, episodes = read_round(round_, log, hardware=False)
        assert driven == ticks
        assert episodes and all(each.failed for each in episodes)
        assert (1 in Log(log).columns()["ending"]) == (guard is None)


def test_a_log_that_was_cut_off_is_charged_its_whole_quota(tmp_path, pendulum):
    round_, log = Round(1, Kind.POKE, 0, 5, Quota(5000, 3000, 3000)), tmp_path / "round.mcap"
    bench.in_process(pendulum, None, round_, None, log)
    assert 3000 <= read_round(round_, log, hardware=False)[0] < 3005
    recording = rigloop.read_logs(pendulum, log).recordings[0]
    whole = write_log(log, pendulum, recording, ticks_per_flush=500).read_bytes()
    log.write_bytes(whole[: len(whole) // 2])
    assert read_round(round_, log, hardware=True)[0] == 5000


def test_successes_under_a_dither_do_not_meet_the_task(tmp_path, pendulum_policy):
    task = rigloop.load_task("pendulum", {"episode": {"holds_when": "angle < 9", "max_steps": 5}})
    journal = Journal.at(tmp_path / "rounds", "", 100)
    pendulum_policy.save(policy := journal.policy(1))
    met = []
    for number, excitation in ((1, {"amplitude": 0.1}), (2, {})):
        journal.enter(round_ := Round(number, Kind.AGAIN, 0, 5, Quota(99, 20, 99), 1, excitation))
        bench.in_process(task, None, round_, policy, journal.log(number))
        met.append(Progress(task, journal).has_met_task)
    assert [each.successes for each in journal.rounds] == [4, 4]
    assert met == [False, True]


def record(number, returns, spread=0.0, succeeded=True, steps=10, expected=0.0):
    first = Round(number, Kind.TRIAL, 0, steps, Quota(), number, expected=expected, spread=spread)
    episodes = [Episode(np.linspace(0, each, steps + 1), succeeded, False) for each in returns]
    return Record(first, episodes, steps)


@pytest.mark.parametrize(
    ("later", "best", "stale"),
    [
        (record(2, [9]), 2, 0),
        (record(2, [7]), 1, 1),
        (record(2, [7], spread=0.1), 2, 1),  # Its start may have been a worse one.
        (record(2, [6], spread=0.1), 2, 1),
        (record(2, [6], spread=0.1, expected=-1), 1, 1),  # Its model thinks less of it too.
        (record(2, [99], succeeded=False), 1, 1),
        (record(2, [12], steps=20), 1, 1),  # It earned 6 in the first ten ticks.
    ],
)
def test_the_best_policy_stays_unless_a_later_one_is_measured_no_worse(later, best, stale):
    standing = standing_of([record(1, [8], spread=0.1), later])
    assert (standing.best.first.number, standing.stale) == (best, stale)


@pytest.mark.parametrize(
    ("changes", "settings", "message"),
    [
        ({"episode.reward": None}, {}, "does not say what is good"),
        ({}, {"transitions": 3}, "transitions is 3"),
        ({}, {"controller": abs, "real_time": True}, "Name its Python file"),
        ({}, {"logs": "missing.mcap"}, "missing.mcap"),
        ({}, {"folder": "."}, "a folder of their own"),
    ],
)
def test_bad_input_is_refused_before_anything_is_driven(tmp_path, changes, settings, message):
    with pytest.raises(rigloop.InputError, match=message):
        rigloop.tune(rigloop.load_task("furuta", changes), **{"folder": tmp_path / "a"} | settings)
    assert not list(tmp_path.iterdir())
