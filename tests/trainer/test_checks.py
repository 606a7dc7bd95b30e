"""The data check refuses what cannot work, and does not cry wolf."""

import numpy as np
import pytest

import rigloop
from helpers import in_process, task_of
from linear_plants import LinearPlant
from rigloop_protocol.task.file import builtin_tasks
from rigloop_trainer.data.checks.checking import check_data

CART = task_of({"x": {}, "v": {}}, episode={"reward": "-x ** 2"})


def cart_log(controller, rows=1500, push=0.1, noise=0.0, delay=0):
    """Return the log of a lightly damped spring, pushed by `controller(x, v, random)`."""
    random, x, v = np.random.default_rng(0), 0.0, 0.0
    log = [(0.0, 0.0, 0.0)] * delay
    for _ in range(rows):
        seen = (x + noise * random.normal(), v + noise * random.normal())
        log.append((*seen, controller(*seen, random)))
        x, v = x + 0.1 * v, 0.95 * v - 0.1 * x + push * log[-1 - delay][2] + 0.02 * random.normal()
    return dict(zip("xvu", np.array(log).T, strict=True))


def at_random(x, v, random):
    return random.choice([-1, 1])


def feedback(x, v, random):
    return float(np.clip(-8 * x - 8 * v, -1, 1))


def holding(ticks):
    """Return a controller that keeps each random command for about so many ticks."""
    kept = [1]

    def controller(x, v, random):
        if random.random() < 1 / ticks:
            kept[0] = at_random(x, v, random)
        return kept[0]

    return controller


def excited_feedback(x, v, random):
    return 0.6 * feedback(x, v, random) + 0.4 * at_random(x, v, random)


def check(task, columns, **options):
    return check_data(task, rigloop.read_logs(task, columns), **options)


@pytest.mark.parametrize("name", builtin_tasks())
def test_the_built_in_tasks_pass_without_a_word(name):
    task = rigloop.load_task(name)
    assert check_data(task, rigloop.collect(task)) == []


@pytest.mark.parametrize("seed", range(5))
def test_small_experiments_pass(pendulum, pendulum_policy, seed):
    check_data(pendulum, rigloop.collect(pendulum, 20, seed))
    check_data(pendulum, rigloop.collect(pendulum, 50, seed, hold=10))
    chain = rigloop.load_task("chain-4")
    check_data(chain, rigloop.collect(chain, seed=seed)[:50])
    explored = rigloop.collect(pendulum, 1, seed, policy=pendulum_policy, epsilon=0.1)
    check_data(pendulum, explored, coverage=False)


@pytest.mark.parametrize(
    ("message", "columns"),
    [
        ("never varies: it is 1 throughout", cart_log(lambda *_: 1)),
        ("follows from the state", cart_log(feedback)),
        ("follows from the state", cart_log(feedback, noise=0.02)),
        ("follows from the state", cart_log(lambda x, v, _: -np.sign(x + v) or 1)),
    ],
)
def test_a_command_whose_effect_cannot_be_told_is_refused(message, columns):
    with pytest.raises(rigloop.InputError, match=message):
        check(CART, columns, coverage=False)


def test_a_method_asks_a_model_before_it_refuses_a_command_as_having_no_effect(monkeypatch):
    task = task_of(base=CART, basis={"kind": "polynomial", "degree": 2})
    with pytest.raises(rigloop.InputError, match="no signal shows a lasting answer"):
        rigloop.train(task, rigloop.read_logs(task, cart_log(at_random, push=0)), "lspi")
    monkeypatch.setattr("rigloop_trainer.identification.identify", None)
    for controller in at_random, holding(10), excited_feedback:  # These need no model.
        assert rigloop.train(task, rigloop.read_logs(task, cart_log(controller)), "lspi")


@pytest.mark.parametrize("rows", [np.minimum(np.arange(1500), 150), np.arange(1500) // 10 * 10])
def test_a_log_that_is_mostly_frozen_is_refused(rows):
    sound = cart_log(at_random)
    frozen = {"x": sound["x"][rows], "v": sound["v"][rows], "u": sound["u"]}
    for logs in frozen, [sound, frozen]:
        with pytest.raises(rigloop.InputError, match=r"frozen: on (8[5-9]|9[0-5])% of ticks"):
            check(CART, logs, coverage=False)


def test_a_coarse_sensor_and_an_end_stop_are_not_frozen():
    random, task = np.random.default_rng(0), task_of({"x": {}}, episode={"reward": "x"})
    u = np.repeat(random.choice([-1, 1], 300), 5)
    check(task, {"x": np.round(0.1 * np.cumsum(np.roll(u, 1))), "u": u})
    u, x = np.where(random.random(1500) < 0.85, -1, 1), [0.0]
    for push in u[:-1]:
        x.append(max(0, x[-1] + push * random.uniform(0.1, 1)))
    check(task, {"x": np.array(x), "u": u})


@pytest.mark.parametrize("delay", [0, 3])
def test_logs_that_answer_in_opposite_directions_are_refused(tmp_path, delay):
    for day, push in ("monday", 0.1), ("tuesday", -0.1):
        np.savez(tmp_path / day, **cart_log(at_random, 300, push, delay=delay))
    with pytest.raises(
        rigloop.InputError, match=r"monday.npz and .*tuesday.npz answer the command in opp"
    ):
        check(CART, sorted(tmp_path.iterdir()), coverage=False)
    check(CART, [tmp_path / "monday.npz", cart_log(excited_feedback, delay=delay)], coverage=False)


def test_a_gain_may_change_its_sign_from_one_region_to_another():
    here, there = cart_log(at_random, 300), cart_log(at_random, 300, push=-0.1)
    check(CART, [here, there | {"x": there["x"] + 10}], coverage=False)


@pytest.mark.parametrize("controller", [at_random, holding(4)])
def test_commands_a_row_late_are_refused_in_a_short_log(controller):
    columns = cart_log(controller, rows=90, noise=0.005)
    assert not check(CART, columns)
    with pytest.raises(rigloop.InputError, match="commands_late"):
        check(CART, columns | {"u": np.roll(columns["u"], 1)})


def test_a_ripple_that_only_passes_for_an_effect_is_refused():
    """A measured torque picks up the vibration that the speed sensor does."""
    random, shake = np.random.default_rng(0), np.arange(3000) * np.pi / 4
    resting_at = np.repeat(random.uniform(-1, 1, 15), 200)
    speed = 0.05 * np.sin(shake) + random.normal(0, 0.02, 3000)
    columns = {"x": resting_at, "v": speed, "u": 0.5 * np.cos(shake) - 0.5 * resting_at}
    with pytest.raises(rigloop.InputError, match="lasting answer"):
        check(CART, columns, coverage=False)


def test_narrow_values_do_not_hide_that_a_command_is_feedback():
    """The commands near the values are mostly the controller's rounding and noise."""
    random = np.random.default_rng(0)
    x, v = np.cumsum(random.normal(0, 0.1, (2, 6000)), axis=1) % 4 - 2
    columns = {"x": x, "v": v, "u": 3 * v + random.normal(0, 0.2, 6000)}
    for reach in (0.5, 6):
        with pytest.raises(rigloop.InputError, match="follows from the state"):
            check(task_of(base=CART, action={"values": [-reach, reach]}), columns, coverage=False)


@pytest.mark.parametrize(
    "controller",
    [
        lambda x, v, random: (
            at_random(x, v, random) if random.random() < 0.2 else feedback(x, v, 0)
        ),
        excited_feedback,
    ],
)
def test_a_closed_loop_with_excitation_passes(controller):
    (note,) = check(CART, cart_log(controller, noise=0.005))
    assert "stand for the nearest" in note


def test_a_delay_is_named_until_the_state_allows_for_it():
    columns = cart_log(at_random, delay=1)
    assert 'last = { past = "u" }' in check(CART, columns)[0]
    assert check(task_of({"x": {}, "v": {}, "last": {"past": "u"}}), columns, coverage=False) == []


def test_a_short_log_shows_a_delayed_command():
    columns = cart_log(at_random, rows=150, push=0.02, delay=3)
    assert "until about 4 ticks on" in check(CART, columns)[0]


def test_doublets_on_a_plant_whose_rate_is_not_measured_are_not_taken_for_late_commands():
    """Each reversal comes at the top of the speed that the first half built."""
    random = np.random.default_rng(0)
    halves = [random.uniform(-1, 1) * np.ones(random.integers(1, 12)) for _ in range(166)]
    commands = np.hstack([np.append(half, -half) for half in halves])
    x, v, force, log = 0.0, 0.0, 0.0, []
    for u in commands:
        log.append(x)
        force += 0.3 * (u - force)
        x, v = x + v, 0.99 * v + 0.1 * force
    task = task_of({"x": {}}, action={"values": None, "range": [-1, 1]})
    assert check(task, {"x": np.array(log), "u": commands}, coverage=False) == []


@pytest.mark.parametrize("derivative", [0, 2])
def test_feedback_on_a_delayed_plant_is_not_taken_for_late_commands(derivative):
    """The controller answers each change at once, and the plant answers only later."""
    last = [0.0]

    def controller(x, v, random):
        change, last[0] = v - last[0], v
        return np.clip(-v - derivative * change + 0.6 * at_random(x, v, random), -1, 1)

    columns = cart_log(controller, rows=4000, push=0.04, noise=0.08, delay=3)
    assert check(CART, columns, coverage=False) == []


@pytest.mark.parametrize(
    ("controller", "noise"),
    [(at_random, 0), (at_random, 0.05), (holding(10), 0.05), (excited_feedback, 0.005)],
)
def test_commands_logged_a_row_late_are_refused_until_the_task_says_so(controller, noise):
    columns = cart_log(controller, noise=noise)
    late = columns | {"u": np.roll(columns["u"], 1)}
    with pytest.raises(rigloop.InputError, match="commands_late"):
        check(CART, late)
    data = rigloop.read_logs(task_of(base=CART, table={"commands_late": True}), late)
    np.testing.assert_array_equal(data.actions, rigloop.read_logs(CART, columns).actions)
    check_data(CART, data)


def test_late_commands_that_the_state_gives_away_are_named_beside_feedback():
    u = np.random.default_rng(0).choice([-1, 1], 500)
    x = np.cumsum(u)
    with pytest.raises(rigloop.InputError, match="commands_late"):
        check(task_of({"x": {}, "v": {"rate_of": "x"}}), {"x": x, "u": u}, coverage=False)


def test_values_on_another_scale_than_the_log_are_refused():
    for values, message in [([-10, 10], 'never tries a "u" near -10'), ([-0.1, 0.1], "nor near")]:
        with pytest.raises(rigloop.InputError, match=message):
            check(task_of(base=CART, action={"values": values}), cart_log(at_random))


def test_a_bare_number_that_says_what_is_good_is_pointed_out():
    def notes(reward, holds_when):
        episode = {"reward": reward, "holds_when": holds_when}
        return check(task_of({"x": {"unit": "mm"}, "v": {}}, episode=episode), cart_log(at_random))

    assert notes("-abs(x - 2 mm) - v ** 2", "abs(x) < 5 mm") == []
    bare = [note.split()[0] for note in notes("-abs(x - 2)", "abs(x) < 5")]
    assert bare == ["episode.reward", "episode.holds_when"]


def test_reward_is_judged_only_with_coverage():
    flat, columns = task_of(base=CART, episode={"reward": "1"}), cart_log(at_random)
    with pytest.raises(rigloop.InputError, match=r"the reward is 1 on all .* and no episode ends"):
        check(flat, columns)
    assert check(flat, columns, coverage=False) == []
    assert check(task_of(base=flat, episode={"fails_when": "x > 0.8"}), columns) == []
    costly = task_of(base=CART, episode={"reward": "-1", "fails_when": "x > 0.5"})
    assert "may learn to fail" in check(costly, columns)[0]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({}, "already failed.*degrees"),
        ({"episode.fails_when": "abs(angle) > 90"}, '"angle" is mostly outside its limits'),
        ({"episode.fails_when": "abs(angle) > 90", "state.angle.limits": None}, "beyond the reach"),
        (
            {"episode.fails_when": None, "state.angle.limits": None, "state.angle.wrap": True},
            "jumps",
        ),
    ],
)
def test_degrees_taken_for_radians_are_refused(pendulum, changes, message):
    recording = rigloop.collect(pendulum, 300).recordings[0]
    angle, angle_rate = np.degrees(recording.rows)
    columns = {"angle": angle, "angle_rate": angle_rate, "force": recording.commands[0]}
    with pytest.raises(rigloop.InputError, match=message):
        check(task_of(base=pendulum, **changes), columns)


def test_the_command_and_python_refuse_alike_unless_told_not_to(tmp_path, pendulum, capsys):
    x, v, u = cart_log(at_random).values()
    np.savez(tmp_path / "log.npz", angle=x / 10, angle_rate=v, force=50 * u)
    arguments = ["train", "pendulum", "log.npz", "-o", "policy.json"]
    with pytest.raises(rigloop.InputError, match="never tries the command 0"):
        in_process(*arguments, cwd=tmp_path)
    assert not (tmp_path / "policy.json").exists()
    data = rigloop.read_logs(pendulum, tmp_path / "log.npz")
    with pytest.raises(rigloop.InputError, match="never tries the command 0"):
        rigloop.train(pendulum, data)
    in_process(*arguments, "--no-check", "--method=lspi", cwd=tmp_path)
    assert "1,499 transitions" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("logged", "words"),
    [
        (lambda log: 0 * log["u2"] + 0.3, '"u2" never varies: it is 0.3'),
        (lambda log: np.round(log["u0"] - 2 * log["u1"] + 1, 2), '"u2" moves only .* u0, u1'),
    ],
)
def test_a_part_of_a_range_that_was_never_varied_by_itself_is_refused(logged, words):
    plant = LinearPlant(2, 3)
    task, log = plant.task(), plant.table(600)
    with pytest.raises(rigloop.InputError, match=words):
        rigloop.train(task, log | {"u2": logged(log)})
    partly = log | {"u2": np.append(logged(log)[:500], log["u2"][500:])}
    assert check_data(task, rigloop.read_logs(task, partly), coverage=False) == []
