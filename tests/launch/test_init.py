"""A draft has each column in its true role, whatever the names and their order."""

import math
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rosbags.rosbag2 import Writer
from rosbags.typesys import Stores, get_typestore
from scipy.signal import lfilter

import rigloop
from helpers import in_process
from rigloop.drafting.draft import draft
from rigloop.drafting.evidence import influence
from rigloop.drafting.spelling import inward
from rigloop.drafting.survey import survey_of
from rigloop.plots.training import training_figure
from rigloop_protocol.task.schema import TableOptions

ROWS = np.arange(400)
TIME = ROWS / 50


def held(seed, levels=None, hold=5):
    random = np.random.default_rng(seed)
    draws = random.choice(levels, len(ROWS)) if levels else random.uniform(-5.6, 8, len(ROWS))
    return draws.repeat(hold)[: len(ROWS)]


def lagged(command, pole=0.85, delay=0, noise=0.01):
    """A first-order plant of gain 2, which shows a command from the next row on."""
    answer = lfilter([0] * (1 + delay) + [2 * (1 - pole)], [1, -pole], command)
    return answer + np.random.default_rng(delay).normal(0, noise, len(command))


VOLTS, STEPS = held(0), held(1, [-3, 0, 3])
SPEED = lagged(VOLTS)
ANGLE = np.cumsum(lagged(VOLTS - 1.2)) / 50


def text_of(folder, header, *columns, above=""):
    rows = [",".join(map(str, row)) for row in zip(*columns, strict=True)]
    (folder / "bench.csv").write_text(above + "\n".join([header, *rows, ""]), encoding="utf-8")
    return draft(survey_of([folder / "bench.csv"], TableOptions()), "bench", TableOptions())


def loaded(folder, text):
    blanks = {"reward": '"1"', "period": "0.02"}
    for key, value in blanks.items():
        text = text.replace(f'{key} = ""', f"{key} = {value}")
    (folder / "bench.toml").write_text(text, encoding="utf-8")
    return rigloop.load_task(folder / "bench.toml")


def drafted(folder, header, *columns):
    """Return the task drafted from some columns, and its transitions."""
    task = loaded(folder, text_of(folder, header, *columns))
    return task, rigloop.read_logs(task, folder / "bench.csv")


def test_a_servos_log_needs_no_edit(tmp_path):
    columns = 20 * ROWS, ROWS // 200, np.degrees(ANGLE).round(1), VOLTS, ROWS * 0 + 12
    text = text_of(tmp_path, "millis,Trial,angle_deg,pwm,battery", *columns)
    assert '""' not in text
    assert "# DECIDE: The" not in text
    task = loaded(tmp_path, text)
    assert (task.period, task.episode.column) == (0.02, "Trial")
    assert list(task.state) == ["angle", "angle_rate"]
    assert task.action.range == pytest.approx([VOLTS.min(), VOLTS.max()], abs=0.01)
    target = task.reference["target"]
    assert target.tracks == "angle"
    assert columns[2].min() < target.range[0] < target.range[1] < columns[2].max()
    assert 0.1 < target.tolerance < np.ptp(target.range) / 9
    assert len(rigloop.read_logs(task, tmp_path / "bench.csv")) == 396
    limited = loaded(tmp_path, text.replace("# fails_when", "fails_when"))
    assert limited.episode.fails_when.count(" deg") == 2
    assert 300 < len(rigloop.read_logs(limited, tmp_path / "bench.csv")) <= 396


@settings(max_examples=15, derandomize=True, deadline=None)
@given(
    st.permutations(range(5)),
    st.integers(0, 99),
    st.integers(1, 12),
    st.integers(0, 6),
    st.sampled_from([0.5, 0.85, 0.95]),
)
def test_roles_are_found_with_no_names_in_any_order(
    tmp_path_factory, order, seed, hold, delay, pole
):
    folder, command = tmp_path_factory.getbasetemp(), held(seed, hold=hold) - 1.2
    speed = lagged(command, pole, delay)
    columns = [TIME, command, speed, np.cumsum(speed) / 50, -(speed**2) - 0.1 * command**2]
    task = loaded(folder, text_of(folder, "", *(columns[n] for n in order)))
    time, command, speed, angle, _ = (order.index(n) + 1 for n in range(5))
    assert (task.episode.time_column, task.action.columns) == (time, (command,))
    assert {signal.column for signal in task.measured.values()} == {speed, angle}
    assert task.reference["target"].tracks == f"column_{angle}"


@pytest.mark.parametrize("header", ["ts,flow,temp", "t,Output,Input", "t,q,force", "X_Value,a,b"])
def test_the_numbers_outweigh_a_name(tmp_path, header):
    task, _ = drafted(tmp_path, header, TIME, VOLTS, SPEED)
    assert [task.episode.time_column, *task.action.columns, *task.state] == [
        *header.split(",")[:2],
        header.split(",")[2].lower(),
    ]


def test_granger_causality_is_the_share_of_variance_removed():
    x, noise = np.random.default_rng(0).normal(size=(2, 20_000))
    shares = influence([x, np.roll(x, 1) + 2 * noise], np.ones(19_999, bool))
    np.testing.assert_allclose(shares, [[0, 1 / 5], [0, 0]], atol=0.015)


def test_a_guess_is_marked_as_one(tmp_path):
    text = text_of(tmp_path, "t,a,b", TIME, SPEED, lagged(held(7), delay=1))
    assert "# DECIDE: The command may be" in text
    assert "do not show that pwm drives" in text_of(tmp_path, "t,pwm,b", TIME, held(9), SPEED)


def test_two_commands_and_a_signal_that_is_only_noise(tmp_path):
    noise = np.random.default_rng(5).normal(size=400)
    task, _ = drafted(tmp_path, "", TIME, noise, VOLTS, SPEED, STEPS, lagged(STEPS, delay=1))
    assert task.action.columns == (3, 5)
    assert task.action.range[1] == [-3, 3]


@pytest.mark.parametrize("header", ["t,a,b,c,d", "t,Set Point,speed,error,volts"])
def test_a_controllers_log_has_a_set_point_and_an_error(tmp_path, header):
    target, speed, volts = held(2, hold=40), np.zeros(401), np.zeros(400)
    for n, dither in enumerate(np.random.default_rng(3).normal(0, 0.5, 400)):
        volts[n] = target[n] / 2 + target[n] - speed[n] + dither
        speed[n + 1] = 0.85 * speed[n] + 0.3 * volts[n]
    task, _ = drafted(tmp_path, header, TIME, target, speed[:-1], target - speed[:-1], volts)
    names = header.split(",")
    assert (list(task.state), task.action.columns) == ([names[2]], (names[4],))


def test_a_set_point_is_the_command_if_there_is_no_other(tmp_path):
    task, _ = drafted(tmp_path, "t,target,angle,current", TIME, VOLTS, SPEED / 2, lagged(SPEED))
    assert task.action.columns == ("target",)


def test_indices_in_brackets_and_a_loop_counter(tmp_path):
    header, loops = "loopIteration,time (us),gyro[0],gyro[1],motor[0]", 2 * ROWS + ROWS % 2
    task, _ = drafted(tmp_path, header, loops, 20_000 * ROWS, SPEED, lagged(SPEED), VOLTS)
    assert {name: signal.unit for name, signal in task.state.items()} == {
        "gyro_0": "",
        "gyro_1": "",
    }
    assert (task.period, task.action.names) == (0.02, ("motor_0",))


def test_lists_and_the_next_observation(tmp_path):
    obs = [f'"[{a}, {b}]"' for a, b in zip(ANGLE, SPEED, strict=True)]
    columns = obs[1:], obs[:-1], VOLTS[:-1], -np.abs(SPEED[:-1])
    task, _ = drafted(tmp_path, "new_obs,obs,actions,rewards", *columns)
    assert list(task.measured) == ["obs_1", "obs_2"]


LENGTHS = [31, 52, 17, 44, 60, 25, 38, 49, 23, 61]
AGES = np.concatenate([np.arange(length) for length in LENGTHS])
LAST = np.append(AGES[1:] == 0, True)
RESTARTING = np.concatenate(
    [
        lagged(part) + 9 * 0.85 ** np.arange(len(part))
        for part in np.split(VOLTS, np.cumsum(LENGTHS)[:-1])
    ]
)


@pytest.mark.parametrize(
    ("name", "marks", "terminal"),
    [
        ("terminated", LAST, True),
        ("crashed", LAST * 1, True),
        ("fresh", (AGES == 0) * 1, False),
        ("age", AGES, False),
        ("go", np.cumsum(AGES == 0), False),
        ("name", [f"r{n}" for n in np.cumsum(AGES == 0)], False),
    ],
)
def test_no_transition_crosses_a_reset_that_a_column_shows(tmp_path, name, marks, terminal):
    text = text_of(tmp_path, f"y,q,{name}", RESTARTING, VOLTS, marks)
    assert (f"{name} ==" in text or f'\ncolumn = "{name}"' in text) == (name != "terminated")
    task = loaded(tmp_path, text)
    data = rigloop.read_logs(task, tmp_path / "bench.csv")
    assert (list(task.state), task.action.columns) == (["y"], ("q",))
    assert (len(data) - data.terminated.sum(), data.terminated.any()) == (390, terminal)


def test_a_staircase_is_a_command_and_no_label(tmp_path):
    task, _ = drafted(tmp_path, "", TIME, ROWS // 80, lagged(ROWS // 80))
    assert (task.action.values, task.episode.column) == ([0, 1, 2, 3, 4], None)


def test_a_clock_is_never_the_command(tmp_path):
    with pytest.raises(rigloop.InputError, match=r"1: the clock; 2: the only signal.*no header"):
        text_of(tmp_path, "", 100 + 0.3 * ROWS, SPEED, above="pwm:,100.000,1.000")


def test_a_table_with_its_newest_row_first_is_refused(tmp_path):
    with pytest.raises(rigloop.InputError, match="oldest first"):
        text_of(tmp_path, "time,y,u", TIME[::-1], SPEED[::-1], VOLTS[::-1])


def test_the_reference_is_on_a_reading_that_answers_the_command(tmp_path):
    noise = np.random.default_rng(5).normal(size=400)
    task, _ = drafted(tmp_path, "t,x,speed,u", TIME, noise, SPEED, VOLTS)
    assert task.reference["target"].tracks == "speed"


def test_a_twist_is_a_rate_and_nanosec_a_unit(tmp_path):
    header, stamps = "stamp.sec,stamp.nanosec,pose.x,twist.x,u", np.divmod(ROWS * 2 * 10**7, 10**9)
    task, _ = drafted(tmp_path, header, *stamps, np.cumsum(SPEED) / 50, SPEED, VOLTS)
    assert (task.period, list(task.state)) == (0.02, ["pose_x", "twist_x"])


def test_an_unnamed_clock_may_count_nanoseconds(tmp_path):
    assert drafted(tmp_path, "", ROWS * 2 * 10**7 % 10**9, SPEED, VOLTS)[0].period == 0.02


def test_a_spreadsheets_days_are_not_taken_for_seconds_unasked(tmp_path):
    text = text_of(tmp_path, "time,y,u", 46_000 + ROWS / 86_400, SPEED, VOLTS)
    assert re.search(r"period = .* DECIDE.*time_unit", text)


def test_a_header_that_does_not_fit_is_reported(tmp_path):
    text = text_of(tmp_path, "t,speed,current,volts", TIME, SPEED, VOLTS)
    assert "# DECIDE: The table has no header: line 1 has 4 cells where the rows have 3" in text


def test_a_date_beside_the_time(tmp_path):
    times = [f"10:11:{t:06.3f}" for t in TIME]
    task, data = drafted(tmp_path, "Date,Time,y,u", ["2024-03-04"] * 400, times, SPEED, VOLTS)
    assert (task.period, task.episode.time_column, len(data)) == (0.02, "Time", 399)


def test_a_rising_temperature_and_a_coarse_clock(tmp_path):
    step = 50.0 * (ROWS > 20)
    columns = ROWS // 50, lagged(step, 0.995, noise=0), lagged(step, 0.999, noise=0), step
    task, _ = drafted(tmp_path, "time,T1,T2,Q1", *columns)
    assert (list(task.measured), task.action.columns) == (["t1", "t2"], ("Q1",))
    assert task.episode.time_column == "time"


def test_stamps_that_come_in_bursts_give_the_mean_period(tmp_path):
    text = text_of(tmp_path, "time,y,u", np.ceil(TIME * 30) / 30 + ROWS * 1e-6, SPEED, VOLTS)
    assert re.search(r"period = 0.02 +# DECIDE", text)


def test_topics_on_rows_of_their_own_and_a_slow_one(tmp_path):
    rows = [(t, "", y, "") for t, y in zip(TIME, SPEED, strict=True)]
    rows += [(t + 0.0005, u, "", "") for t, u in zip(TIME, VOLTS, strict=True)]
    rows += [(t + 0.001, "", "", 12 + np.sin(t)) for t in TIME[::10]]
    header = "__time,/motor/a/data,/motor/b/data,/battery/data"
    task, data = drafted(tmp_path, header, *zip(*sorted(rows), strict=True))
    assert (task.period, list(task.state), task.action.names) == (0.02, ["motor_b"], ("motor_a",))
    np.testing.assert_allclose(data.states.ravel(), SPEED[:-1])


@pytest.mark.parametrize("topics", [True, False])
def test_several_files_are_topics_or_runs(tmp_path, topics):
    stamps, files = 1_700_000_000 * 10**9 + 20_000_000 * ROWS, ["a.csv", "b.csv"]
    for file, late, values in zip(files, (500_000, 0), (VOLTS, SPEED), strict=True):
        columns = [stamps + late, values] if topics else [TIME + late, SPEED, VOLTS]
        header = "%time,field.data" if topics else "time,b,a"
        np.savetxt(tmp_path / file, np.array(columns).T, "%.20g", ",", header=header, comments="")
    in_process("init", *files, "-o", "rig.toml", cwd=tmp_path)
    task = rigloop.load_task(tmp_path / "rig.toml")
    assert (task.period, list(task.state), task.action.names) == (0.02, ["b"], ("a",))
    data = rigloop.read_logs(task, [tmp_path / file for file in files])
    np.testing.assert_allclose(data.actions[:399, 0], VOLTS[:-1])


def test_a_bags_draft_names_topics_and_fields(tmp_path):
    store = get_typestore(Stores.LATEST)
    vector, twist = (store.types[f"geometry_msgs/msg/{name}"] for name in ("Vector3", "Twist"))
    with Writer(tmp_path / "bag", version=9) as bag:
        for topic, late, values in [("/wheels", 500_000, VOLTS), ("/odometry", 0, SPEED)]:
            connection = bag.add_connection(topic, twist.__msgtype__, typestore=store)
            for n, value in enumerate(values):
                message = twist(vector(value, 0.0, 0.0), vector(0.0, 0.0, 0.0))
                raw = store.serialize_cdr(message, twist.__msgtype__)
                bag.write(connection, 10**18 + 20_000_000 * n + late, raw)
    in_process("init", "bag", "-o", "rig.toml", cwd=tmp_path)
    task = rigloop.load_task(tmp_path / "rig.toml")
    assert task.plant == {
        "kind": "ros2",
        "signals": {"odometry_linear_x": {"topic": "/odometry", "field": "linear.x"}},
        "commands": {"wheels_linear_x": {"topic": "/wheels", "field": "linear.x"}},
    }
    data = rigloop.read_logs(task, tmp_path / "bag")
    np.testing.assert_allclose(data.actions[:, 0], VOLTS[-len(data) - 1 : -1])
    assert len(data) >= 398


def test_a_step_that_shares_its_timestamp_is_named(tmp_path):
    step = 6.0 * (ROWS > 0)
    text = text_of(tmp_path, "time,speed,volts", np.maximum(0, TIME - 0.02), lagged(step), step)
    assert "volts is 6 throughout, but for rows that last no time" in text


def test_an_error_code_is_not_drafted_as_a_command(tmp_path):
    text = text_of(tmp_path, "t,y,u", TIME, SPEED, np.where(ROWS == 77, 65535, VOLTS))
    assert loaded(tmp_path, text).action.range[1] == pytest.approx(VOLTS.max(), abs=0.01)


@given(st.floats(-1e6, 1e6), st.floats(1e-3, 1e6), st.integers(2, 4))
def test_rounding_never_widens_a_range(low, width, digits):
    inner = inward(low, low + width, digits)
    assert low <= inner[0] <= inner[1] <= low + width
    assert inner[1] - inner[0] > 0.79 * width


def test_an_angle_that_wraps(tmp_path):
    turning = np.degrees(np.cumsum(lagged(VOLTS)) / 20) % 360
    task, data = drafted(tmp_path, "t,pole_deg,q", TIME, turning, VOLTS)
    assert (task.state["pole"].wrap, task.action.columns) == (True, ("q",))
    assert np.abs(data.states[:, 1]).max() < math.pi / 0.04


def test_degrees_that_move_by_six_in_a_tick_are_not_radians_that_wrap(tmp_path):
    angle = np.cumsum(SPEED) * 6 / np.abs(SPEED[1:]).max()
    task, _ = drafted(tmp_path, "t,angle,u", TIME, angle, VOLTS)
    assert not task.state["angle"].wrap


def test_a_motor_that_wanders_is_asked_for_half_a_turn(tmp_path):
    task, _ = drafted(tmp_path, "t,angle_deg,u", TIME, 20 * np.cumsum(SPEED) - 500, VOLTS)
    assert task.reference["target"].range == [-90, 90]


def test_a_servos_safe_command_is_not_guessed(tmp_path):
    with pytest.raises(rigloop.InputError, match=r"action\.safe"):
        drafted(tmp_path, "t,angle,pwm", TIME, lagged(STEPS), 1500 + 100 * STEPS)


@pytest.mark.parametrize("name", ["θ", "if", "2nd", "a\\b = {", "action", "pi", "u", "#", "target"])
def test_any_heading_stays_text(tmp_path, name):
    _, data = drafted(tmp_path, f"t,u,{name}", TIME, VOLTS, SPEED)
    assert len(data) == 399


def test_the_command_never_replaces_a_task_unasked(tmp_path):
    (tmp_path / "bench.csv").write_text("t;x;u\n0;1,200;1\n1;950;2\n2;900;1\n")
    arguments = ["init", "bench.csv", "-o", "rig.toml"]
    with pytest.raises(rigloop.InputError, match=r"table\.decimal"):
        in_process(*arguments, cwd=tmp_path)
    in_process(*arguments, "--set", "table.decimal=,", cwd=tmp_path)
    assert '[table]\ndecimal = ","' in (tmp_path / "rig.toml").read_text()
    with pytest.raises(rigloop.InputError, match="would be lost"):
        in_process(*arguments, cwd=tmp_path)


@pytest.mark.parametrize("name", ["pendulum", "chain-4"])
def test_the_report_shows_coverage_convergence_and_the_policy(name):
    task = rigloop.load_task(name)
    policy = rigloop.train(task, data := rigloop.collect(task), "lspi")
    coverage, choice, convergence, *histograms = training_figure(policy, data).axes
    assert len(coverage.collections[0].get_offsets()) == min(len(data), 5000)
    assert choice.get_xlabel().startswith(next(iter(task.state)))
    assert convergence.lines[0].get_ydata().tolist() == policy.report.changes
    assert len(histograms) == len(task.state)
