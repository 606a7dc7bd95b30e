"""`rigloop identify`, and a model in its user's hands: in the task's own names and units."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from scipy.signal import dlsim, lfilter

import rigloop
from helpers import in_process
from rigloop.tasks import task_to_run
from rigloop_protocol.program.compiler import compile_program
from rigloop_protocol.program.graph import inputs
from rigloop_protocol.program.runner import Runner

TASK = """
period = 0.5
state = { level = { unit = "cm" } }
action = { column = "flow", range = [0, 4], safe = 0 }
"""
FLOWS = np.repeat(np.random.default_rng(0).uniform(0, 4, 60), 10)
# A gain of 5, a time constant of 0.5 / ln(1 / 0.9) = 4.746 s, a delay of 3 ticks, and an offset.
LEVELS = 7 + lfilter([0, 0, 0, 0, 0.5], [1, -0.9], FLOWS)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("identify")
    (folder / "tank.toml").write_text(TASK)
    noisy = LEVELS + 0.01 * np.random.default_rng(1).normal(size=len(LEVELS))
    np.savez(folder / "log.npz", level=noisy, flow=FLOWS)
    rigloop.identify(folder / "tank.toml", folder / "log.npz").save(folder / "model.json")
    return folder


def test_it_prints_and_draws_the_model_in_the_declared_units(folder, capsys):
    in_process("identify", "tank.toml", "log.npz", "--json", "--report", "model.png", cwd=folder)
    found = json.loads(capsys.readouterr().out)
    assert found["delay"] == 3
    assert found["errors"]["level"]["error"] == pytest.approx(0.01, rel=0.3)
    assert found["modes"][0]["time_constant"] == pytest.approx(4.746, rel=0.01)
    assert found["gains"][0]["gain"] == pytest.approx(5, rel=0.01)
    equation = r"level\[k\+1\] − level = −(\S+) level \+ (\S+) flow\[k−3\] \+ (\S+)"
    numbers = re.fullmatch(equation, found["equations"][0]).groups()
    assert list(map(float, numbers)) == pytest.approx([0.1, 0.5, 0.7], rel=0.01)
    assert (folder / "model.png").stat().st_size > 10_000


def test_a_signal_that_answers_later_than_another_has_its_own_delay(folder, capsys):
    far = lfilter([0] * 21 + [0.4], [1, -0.8], FLOWS)
    noise = 0.01 * np.random.default_rng(1).normal(size=(2, len(far)))
    np.savez(folder / "two.npz", level=LEVELS + noise[0], far=far + noise[1], flow=FLOWS)
    in_process("identify", "tank.toml", "two.npz", "--set=state.far.unit=cm", cwd=folder)
    said = capsys.readouterr().out
    assert re.search(r"to level: \S+ cm for each unit\n", said)
    assert re.search(r"to far: \S+ cm for each unit, after 20 ticks \(10 s\)", said)


def test_a_model_serves_other_units_only_if_they_convert(folder):
    plant = folder / "model.json"
    rigloop.load_task(folder / "tank.toml", {"state.level.unit": "in"}, plant=plant)
    with pytest.raises(rigloop.InputError, match=r'"level" in cm, and .* in degC'):
        rigloop.load_task(folder / "tank.toml", {"state.level.unit": "degC"}, plant=plant)


def test_response_takes_one_z_and_a_pole_and_linearize_only_one_state(folder):
    model = rigloop.load_model(folder / "model.json")
    assert model.response(1)[0, 0, 0] == pytest.approx(5, rel=0.01)
    assert np.isnan(model.response([model.linearize().A[0, 0], 1])).ravel().tolist() == [
        True,
        False,
    ]
    with pytest.raises(rigloop.InputError, match="2 readings"):
        model.linearize([7, 8])
    with pytest.raises(rigloop.InputError, match=r"member is 1\.0"):
        model.linearize(member=1.0)


def test_a_log_that_supports_no_model_writes_none(folder):
    np.savez(folder / "idle.npz", level=np.random.default_rng(0).normal(size=600), flow=FLOWS)
    with pytest.raises(rigloop.InputError, match="no signal answers"):
        in_process("identify", "tank.toml", "idle.npz", "-o", "idle.json", cwd=folder)
    assert not (folder / "idle.json").exists()


def test_simulate_and_linearize_agree_with_the_true_plant(folder):
    model = rigloop.load_model(folder / "model.json")
    np.testing.assert_allclose(model.simulate(FLOWS, LEVELS[:1])[:, 0], LEVELS, atol=0.03)
    np.testing.assert_allclose(dlsim(model.linearize(), FLOWS)[1][:, 0], LEVELS - 7, atol=0.05)
    z = np.exp([0.01j, 1j])
    np.testing.assert_allclose(model.response(z)[:, 0, 0], 0.5 / z**3 / (z - 0.9), rtol=0.01)


@pytest.mark.parametrize(
    ("commands", "readings", "message"),
    [
        (np.ones((5, 2)), [7], r"commands have the shape \(5, 2\)"),
        ([1, np.nan], [7], "row 1 of the commands is not finite"),
        ([1], [7, 7], "2 rows of readings for 1 of commands"),
        ("log.csv", [7], "not a table"),
    ],
)
def test_simulate_names_what_is_wrong_with_its_input(folder, commands, readings, message):
    with pytest.raises(rigloop.InputError, match=message):
        rigloop.load_model(folder / "model.json").simulate(commands, readings)


def test_a_state_at_rest_stays_there(folder):
    model = rigloop.load_model(folder / "model.json").model
    level, flow = inputs(1), inputs(1)
    after = model.advance(model.at_rest(level, flow), flow, model.weights(), None)
    assert Runner(compile_program(level + flow, after))(0.17, 2) == pytest.approx(
        [0.17, 2, 2, 2], 1e-3
    )


def test_the_file_is_a_plant_and_trains_a_policy_with_no_log(folder):
    task = rigloop.load_task(folder / "tank.toml", plant=folder / "model.json")
    rows = rigloop.collect(task, 1).recordings[0]
    true = 7 + lfilter([0, 0, 0, 0, 0.5], [1, -0.9], rows.commands[0, :-1])
    np.testing.assert_allclose(rows.rows[0, :-1], true, atol=0.1)
    goal = ["episode.reward=-(level - 0.17) ** 2", "episode.max_steps=60"]
    goal = [f"--set={key}" for key in [*goal, "episode.holds_when=abs(level - 0.17) < 0.005"]]
    in_process("train", "tank.toml", "--model", "model.json", "-o", "p.json", *goal, cwd=folder)
    assert rigloop.load_policy(folder / "p.json").report.forecast.success_rate.mean == 1
    with pytest.raises(rigloop.InputError, match=r"period 0\.5, and the task"):
        rigloop.load_task(folder / "tank.toml", {"period": 1}, plant=folder / "model.json")


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda file: file.update(format=2), "format 2.*Upgrade rigloop"),
        (lambda file: file.pop("format"), "lost its format number"),
        (lambda file: file.update(kind="rigloop policy"), "not a model file"),
        (lambda file: file["plant"]["scales"].clear(), "do not agree"),
        (lambda file: file["plant"]["ensemble"].pop(), "a row for each term"),
        (lambda file: file["states"][0].pop(), "do not agree"),
    ],
)
def test_a_spoilt_file_is_refused_by_name(folder, tmp_path, spoil, message):
    file = json.loads((folder / "model.json").read_text())
    spoil(file)
    (tmp_path / "bad.json").write_text(json.dumps(file))
    with pytest.raises(rigloop.InputError, match=f"bad.json.*{message}"):
        rigloop.load_model(tmp_path / "bad.json")


def test_a_fitted_plant_of_format_1_gives_the_readings_that_its_release_gave():
    path = Path(__file__).parents[1] / "fixtures" / "format-1" / "automatic.json"
    task = task_to_run(path, rigloop.load_policy(path), None, {"plant.kind": "fitted"})
    states = rigloop.collect(task, 3, 1).next_states[[0, -1]]
    expected = [[0.014351775081672, -0.936108167305520], [-2.040259316507708, -6.598826195069600]]
    np.testing.assert_allclose(states, expected, rtol=1e-9)
