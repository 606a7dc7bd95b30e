import copy
import pickle
from dataclasses import replace

import numpy as np
import pytest

import rigloop
from helpers import write_log
from rigloop.tasks import changed
from rigloop_protocol.log import reader
from rigloop_trainer.data import cleaning, spool, streaming, transitions
from rigloop_trainer.data.conversion import transitions_from
from rigloop_trainer.data.transitions import FIELDS


def assert_same(one, other):
    for name in FIELDS:
        np.testing.assert_array_equal(getattr(one, name), getattr(other, name))


@pytest.fixture(scope="module")
def rows(pendulum):
    """Episodes, with a few readings and commands that cannot be used."""
    recording = rigloop.collect(pendulum, 60, seed=2).recordings[0]
    recording.rows[1, 17::53] = np.nan
    recording.commands[0, 5::41] = np.nan
    return recording


@pytest.fixture
def tiny_memory(monkeypatch, tmp_path):
    monkeypatch.setattr(spool, "user_cache_dir", tmp_path.joinpath)
    monkeypatch.setattr(streaming, "PIECE_NUMBERS", 300)
    monkeypatch.setattr(cleaning, "PIECE_ROWS", 50)
    monkeypatch.setattr(streaming, "KEPT_NUMBERS", 300)
    monkeypatch.setattr(transitions, "PIECE_BYTES", 3000)
    monkeypatch.setattr(spool, "MEMORY_BYTES", 1000)
    monkeypatch.setattr(spool, "NEAR_ROWS", 50)
    monkeypatch.setattr(reader, "BATCH_TICKS", 50)


@pytest.mark.parametrize("length", [1, 3, 64])
def test_pieces_of_any_length_give_what_the_whole_does(monkeypatch, pendulum, rows, length):
    derived = {
        "state.slope": {"rate_of": "angle", "window": 3},
        "state.old_slope": {"past": "slope", "ticks": 2},
        "state.old_force": {"past": "force", "ticks": 2},
    }
    task, rows = changed(pendulum, derived), rows[:150]
    monkeypatch.setattr(streaming, "PIECE_NUMBERS", 1)
    pieces = [
        replace(rows[i : i + length], starts=rows.starts[i : i + length])
        for i in range(0, len(rows), length)
    ]
    streamed, whole = streaming.transitions_in(task, [pieces]), transitions_from(task, rows)
    assert_same(streamed, whole)
    assert streamed.sources == whole.sources
    np.testing.assert_array_equal(streamed.recordings[0].rows, rows.rows)


def test_logs_too_large_for_memory_give_the_same_policy(request, pendulum, rows, tmp_path):
    log = write_log(tmp_path / "log.mcap", pendulum, rows, ticks_per_flush=37)
    logs = [log, write_log(tmp_path / "other.mcap", pendulum, rows[30:])]
    in_memory = rigloop.read_logs(pendulum, logs)
    request.getfixturevalue("tiny_memory")
    on_disk = rigloop.read_logs(pendulum, logs)

    assert isinstance(on_disk, spool.Spooled)
    assert sum(map(len, on_disk.recordings)) < 200
    assert on_disk.sources == in_memory.sources
    for copied in (on_disk, pickle.loads(pickle.dumps(on_disk)), copy.deepcopy(on_disk)):
        assert_same(copied, in_memory)
    stretches = [slice(70, 300), slice(-5, None), slice(0, None, 7), slice(9, 3), slice(9, 3, -2)]
    for some in (*stretches, np.array([9, -2, 9]), [4, 1], [], on_disk.terminated):
        assert_same(on_disk[some], in_memory[some])
    np.testing.assert_array_equal(
        rigloop.train(pendulum, on_disk, "lspi").weights,
        rigloop.train(pendulum, in_memory, "lspi").weights,
    )
    assert not list((tmp_path / "rigloop").iterdir())


@pytest.fixture
def both_ways(pendulum, tiny_memory):
    data = rigloop.collect(pendulum, 60)
    return data, spool.Spooled(data.pieces())


def test_changes_to_transitions_on_disk_are_trained_on(pendulum, both_ways):
    for data in both_ways:
        data.rewards = data.rewards - data.states[:, 0] ** 2
        data.terminated[::50] = True
    in_memory, on_disk = (rigloop.train(pendulum, data, "lspi").weights for data in both_ways)
    np.testing.assert_array_equal(on_disk, in_memory)


def test_rows_that_are_not_there_are_refused(both_ways):
    for data in both_ways:
        for rows in ([len(data)], [-len(data) - 2], [True, False]):
            with pytest.raises(IndexError):
                data[np.array(rows)]


def test_a_sample_has_one_transition_from_each_stretch(tiny_memory):
    index = np.arange(1000)
    data = rigloop.Transitions(index, index % 2, index, index + 1, index % 3 == 0)
    sample = data.sample(100)
    np.testing.assert_array_equal(sample.rewards // 10, np.arange(100))
    assert_same(sample, data[sample.rewards.astype(int)])
    assert len(set(sample.actions)) == 2


def test_a_bad_value_is_found_in_any_piece(pendulum, tiny_memory):
    data = rigloop.collect(pendulum, 60)
    data.rewards[333] = np.inf
    with pytest.raises(rigloop.InputError, match=r"rewards\[333\] is not finite"):
        rigloop.train(pendulum, data, "lspi")


@pytest.mark.parametrize("count", [1, 511, 512, 3000])
def test_spans_cover_every_piece(monkeypatch, count):
    monkeypatch.setattr(transitions, "PIECE_BYTES", 55_000)
    states = np.random.default_rng(count).normal(size=(count, 1)) * [1, -3] + [9, 0]
    data = rigloop.Transitions(states, *np.zeros((2, count)), states, np.zeros(count))
    np.testing.assert_array_equal(data.spans().T, [states.min(axis=0), states.max(axis=0)])


def test_a_cut_log_is_read_and_still_shows_damage(pendulum, rows, tmp_path):
    whole = write_log(tmp_path / "log.mcap", pendulum, rows, ticks_per_flush=37).read_bytes()
    (cut := tmp_path / "cut.mcap").write_bytes(whole[: len(whole) // 2])
    half = rigloop.read_logs(pendulum, cut)
    assert len(half) > 100
    assert_same(half, rigloop.read_logs(pendulum, tmp_path / "log.mcap")[: len(half)])
    place = whole.index(b"zstd", len(whole) // 4) + 400
    cut.write_bytes(whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 : len(whole) // 2])
    with pytest.raises(rigloop.InputError, match="is damaged"):
        rigloop.read_logs(pendulum, cut)
