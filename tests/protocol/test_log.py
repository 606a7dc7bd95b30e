import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mcap.reader import make_reader
from mcap.writer import Writer

import rigloop
from helpers import task_of, write_log
from rigloop.logs.export import export_log
from rigloop_protocol.log.container import MAGIC
from rigloop_protocol.log.reader import Log
from rigloop_protocol.wire import messages


@pytest.fixture(scope="module")
def recording(pendulum):
    return rigloop.collect(pendulum, episodes=4, seed=0).recordings[0]


@pytest.fixture
def log(tmp_path, pendulum, recording):
    return write_log(tmp_path / "log.mcap", pendulum, recording, ticks_per_flush=16)


def test_a_log_reads_back_exactly_and_opens_in_the_mcap_library(log, recording, pendulum):
    opened = Log(log)
    assert opened.task == pendulum
    np.testing.assert_array_equal(opened.columns()["reading.angle"], recording.rows[0])
    with log.open("rb") as file:
        topics = [channel.topic for _, channel, _ in make_reader(file).iter_messages()]
    assert (topics[0], topics[1], topics[-1]) == ("/run", "/ticks", "/end")


@pytest.mark.parametrize("options", [{"enable_crcs": False}, {"use_chunking": False}])
def test_a_log_that_another_tool_has_copied_still_opens(log, recording, tmp_path, options):
    with log.open("rb") as source, (tmp_path / "copy.mcap").open("wb") as copy:
        (writer := Writer(copy, **options)).start(profile="rigloop")
        for _, channel, message in make_reader(source).iter_messages(log_time_order=False):
            topic = writer.register_channel(channel.topic, "msgpack", 0)
            writer.add_message(topic, 0, message.data, 0, message.sequence)
        writer.finish()
    np.testing.assert_array_equal(Log(copy.name).columns()["reading.angle"], recording.rows[0])


@pytest.mark.parametrize("column", ["file", "allow_pickle"])
def test_an_npz_export_takes_any_column_name(tmp_path, recording, column):
    task = task_of({"angle": {"column": column}, "angle_rate": {}})
    export_log(Log(write_log(tmp_path / "log.mcap", task, recording)), tmp_path / "log.npz")
    with np.load(tmp_path / "log.npz") as arrays:
        np.testing.assert_array_equal(arrays[column], recording.rows[0])


def test_a_flipped_bit_is_reported_wherever_it_is(log):
    whole = log.read_bytes()
    for place in range(0, len(whole), 7):
        damaged = bytearray(whole)
        damaged[place] ^= 1 << place % 8
        log.write_bytes(damaged)
        with pytest.raises(rigloop.InputError, match=r"log\.mcap"):
            Log(log).columns()


def test_a_log_cut_anywhere_gives_its_first_ticks_or_an_error(log, recording):
    whole, lengths = log.read_bytes(), set()
    for cut in range(len(MAGIC), len(whole), 13):
        log.write_bytes(whole[:cut])
        try:
            angles = Log(log).columns()["reading.angle"]
        except rigloop.InputError as error:
            assert not lengths
            assert "cut off" in str(error)
        else:
            np.testing.assert_array_equal(angles, recording.rows[0, : len(angles)])
            lengths.add(len(angles))
    assert lengths == {*range(16, len(recording), 16), len(recording)}


def test_an_old_log_retrains_with_another_reward_and_other_units(log, pendulum, recording):
    changes = {"state.angle.unit": "deg", "episode.reward": "-angle ** 2 - abs(action)"}
    data = rigloop.read_logs(rigloop.load_task("pendulum", changes), log)
    once = rigloop.read_logs(pendulum, log)
    assert len(data) == len(once)
    np.testing.assert_allclose(data.states[: len(once)], once.states, rtol=1e-14)
    force = np.array([50, 0, 50])[data.actions]
    np.testing.assert_allclose(data.rewards, -(data.next_states[:, 0] ** 2) - force)


@given(st.integers(0, 200), st.binary(max_size=4))
def test_a_damaged_message_decodes_or_is_none(place, junk):
    frame = messages.encode(messages.Command("run", 1, 2, (3.0,)))
    place %= len(frame)
    decoded = messages.decode(frame[:place] + junk + frame[place + len(junk) :])
    assert decoded is None or messages.decode(messages.encode(decoded)) == decoded
