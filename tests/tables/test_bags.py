"""Topics, fields and stamps in bags; logs exported as bags; and `rigloop log` on any source."""

import json
import re

import numpy as np
import pytest
import yaml
from mcap.reader import make_reader
from mcap_ros2.decoder import DecoderFactory

import rigloop
from bags import EPOCH, IMAGE, TRACK, joints, number, write_mcap, write_sqlite
from helpers import in_process, task_of, write_log
from rigloop_protocol.log.reader import Log
from rigloop_protocol.task.schema import TableOptions
from rigloop_trainer.data.logs import own_log
from rigloop_trainer.data.readers import bags
from rigloop_trainer.data.readers.opening import open_table

TICKS = np.arange(60)
SWITCHES = np.random.default_rng(0).choice([-1.0, 1.0], 60)


def on_topics(**signals):
    places = {name: {"topic": topic, "field": field} for name, (topic, field) in signals.items()}
    return task_of({name: {} for name in signals}, plant={"kind": "ros2", "signals": places})


POLE = on_topics(x=("/joint_states", "position[pole]"))


@pytest.mark.parametrize(
    ("latency", "stamps", "pace"),
    [
        (0.07, lambda n: EPOCH + n / 10, 1),  # By arrival, each tick would get the next command.
        (0, lambda n: EPOCH + n / 10 + 0.3, 1),
        (0, lambda n: 5 + n / 10, 3),
        (0, lambda n: 0, 1),
        (0, lambda n: EPOCH, 1),
        (0, lambda n: EPOCH + n // 10, 1),
    ],
    ids=["late", "clock ahead", "slow simulation", "no stamps", "set once", "coarse"],
)
def test_stamps_count_on_any_clock(tmp_path, monkeypatch, latency, stamps, pace):
    monkeypatch.setattr(bags, "BLOCK_MESSAGES", 25)
    messages = [joints(pace * n / 10 + latency, stamps(n), pole=n) for n in TICKS]
    messages += [number("/u", pace * n / 10 + 0.002, SWITCHES[n]) for n in TICKS]
    data = rigloop.read_logs(POLE, write_mcap(tmp_path / "a.mcap", messages))
    assert data.states.ravel().tolist() == TICKS[:-1].tolist()
    assert data.actions.tolist() == (SWITCHES[:-1] > 0).tolist()


@pytest.fixture
def busy(tmp_path):
    """Two publishers share a topic, each with its own joint."""
    messages = []
    for n, t in zip(TICKS, TICKS / 10, strict=True):
        messages += [joints(t, EPOCH + t, pole=n), joints(t + 0.001, EPOCH + t, cart=-n)]
        messages += [("/track", TRACK, t, {"seen": True, "points": [{"x": 0.0}, {"x": n / 2}]})]
        messages += [("/camera", IMAGE, t, {"data": bytes(99)}), number("/u", t + 0.002, 1)]
    return messages


def test_fields_are_named_as_for_a_live_rig(tmp_path, busy):
    path = write_mcap(tmp_path / "a.mcap", busy)
    task = on_topics(x=("joint_states", "position[cart]"), y=("/track", "points[1].x"))
    assert rigloop.read_logs(task, path).states[:3].tolist() == [[0, 0], [-1, 0.5], [-2, 1]]
    rules = ["-r", "/arm/cart:=/joint_states", "-r", "__ns:=/arm"]
    task = task_of(base=on_topics(x=("cart", "position[cart]")), plant={"ros_args": rules})
    assert rigloop.read_logs(task, path).states[:3].tolist() == [[0], [-1], [-2]]
    assert [heading.text for heading in open_table(path, TableOptions()).headings] == [
        *("time", "/camera.width", "/joint_states.position[pole]", "/joint_states.position[cart]"),
        *("/track.seen", "/track.points[0].x", "/track.points[1].x", "/u.data"),
    ]
    for topic, field, message in [
        ("/joint_state", "position[pole]", 'no message on /joint_state.*mean "/joint_states"'),
        ("/joint_states", "position[pol]", r'no number "position\[pol\]".*mean "position\[pole\]"'),
        ("/track", "points", r'no number "points" on /track.*points\[0\]\.x'),
        ("/track", "sen", 'mean "seen"'),
    ]:
        with pytest.raises(rigloop.InputError, match=message):
            rigloop.read_logs(on_topics(x=(topic, field)), path)


def test_other_topics_are_not_decoded(tmp_path, busy):
    messages = [*busy, number("/broken", 1, 7.25)]
    path = write_sqlite(tmp_path / "a.db3", messages, lambda d: d[:5] if b"\x1d@" in d else d)
    assert len(rigloop.read_logs(POLE, path)) == 59
    with pytest.raises(rigloop.InputError, match="cannot be read as a ROS bag"):
        rigloop.read_logs(on_topics(x=("/broken", "data")), path)
    with pytest.raises(rigloop.InputError, match="does not say what a rig/msg/Track holds"):
        rigloop.read_logs(on_topics(x=("/track", "seen")), path)


def decoded(path):
    topics = {}
    with path.open("rb") as file:
        reader = make_reader(file, decoder_factories=[DecoderFactory()])
        assert reader.get_header().profile == "ros2"
        for schema, channel, record, message in reader.iter_decoded_messages():
            assert (schema.encoding, channel.message_encoding) == ("ros2msg", "cdr")
            topics.setdefault(channel.topic, {})[record.log_time] = message.data
    return topics


@pytest.mark.parametrize("name", ["out.mcap", "out"])
def test_an_exported_bag_opens_elsewhere_and_gives_the_same_policy(tmp_path, pendulum, name):
    recording = rigloop.collect(pendulum, 30).recordings[0]
    log = write_log(tmp_path / "log.mcap", pendulum, recording)
    in_process("log", "export", log, "-o", name, cwd=tmp_path)
    (file,) = tmp_path.rglob("out.mcap")
    topics = decoded(file)
    assert list(topics["/reading/angle"].values()) == recording.rows[0].tolist()
    np.testing.assert_array_equal([*topics["/command/force"].values()], recording.commands[0])
    np.testing.assert_allclose(list(topics["/reading/angle"]), np.arange(len(recording)) * 1e8)
    if name == "out":
        (about,) = yaml.safe_load((tmp_path / "out/metadata.yaml").read_text()).values()
        assert (about["storage_identifier"], about["relative_file_paths"]) == ("mcap", [file.name])
    ours, theirs = (rigloop.train(pendulum, f, "lspi") for f in (tmp_path / name, log))
    np.testing.assert_array_equal(ours.weights, theirs.weights)
    assert {path.name for path in tmp_path.iterdir()} == {"log.mcap", name}
    with pytest.raises(rigloop.InputError, match=r"would be lost|is a folder"):
        in_process("log", "export", name, "-o", log, "--overwrite", cwd=tmp_path)


def test_any_name_gives_a_topic_that_ros_allows_and_stays_text(tmp_path):
    action = {"column": ["a\nfloat64 b", "2: {c}"], "values": [[0, 0], [1, 2]], "safe": [0, 0]}
    task = task_of({"θ": {}, "φ": {}}, name='a"\n- b', action=action)
    columns = {"θ": [1, 2], "φ": [3, 4], "a float64 b": [1, 0], "2: {c}": [2, 0]}
    log = write_log(tmp_path / "log.mcap", task, rigloop.read_logs(task, columns).recordings[0])
    in_process("log", "export", log, "-o", "out.mcap", cwd=tmp_path)
    for topic in decoded(tmp_path / "out.mcap"):
        assert re.fullmatch(r"(/[a-z](_?[a-z0-9])*)+", topic)
    back = own_log(tmp_path / "out.mcap")
    assert back.task == task
    np.testing.assert_equal(back.columns(), Log(log).columns())


def test_a_plot_has_what_varies_against_the_tables_clock(tmp_path):
    header = ["t_ms", *(f"still{n}" for n in range(30)), "speed"]
    rows = np.column_stack([20 * TICKS, np.zeros((60, 30)), SWITCHES])
    np.savetxt(tmp_path / "a.csv", rows, header=" ".join(header))
    in_process("log", "plot", "a.csv", "-o", "a.svg", cwd=tmp_path)
    drawn = (tmp_path / "a.svg").read_text()
    assert [text in drawn for text in ("speed", "time (ms)", "still", "t_ms")] == [1, 1, 0, 0]


def test_log_commands_take_a_bag(tmp_path, capsys):
    messages = [number("/x", n / 10, n % 7 - 3) for n in TICKS if n != 30]
    messages += [number("/u", n / 10 + 0.001, SWITCHES[n]) for n in TICKS]
    write_mcap(tmp_path / "a.mcap", messages)
    task = task_of({"x": {}}, basis={"kind": "polynomial", "degree": 1})
    rigloop.Policy(task, [[0, 1], [0.5, 0]]).save(tmp_path / "p.json")  # −1 if x > 0.5, else 1
    (tmp_path / "t.toml").write_text(
        'period = 0.1\nstate.x = {}\naction = { column = "u", values = [-1, 1], safe = 0 }'
    )

    def log(words):
        in_process("log", *words.split(), "--json", cwd=tmp_path)
        return json.loads(capsys.readouterr().out)

    assert log("info a.mcap")["columns"][2] == {
        "name": "/x.data",
        "count": 59,
        "low": -3,
        "high": 3,
    }
    counts = log("info a.mcap --task t.toml")
    assert (counts["rows"], counts["transitions"], counts["episodes"]) == (119, 57, 2)
    differing = sum(SWITCHES[n] != (-1 if n % 7 > 3 else 1) for n in TICKS if n != 30)
    replayed = log("replay a.mcap p.json")
    assert (replayed["ticks"], replayed["differing"]) == (59, differing)
    assert replayed["mean_difference"] == pytest.approx(2 * differing / 59)
    for words, label in ("", "/x.data"), ("--task t.toml --episode 1", "a.mcap, episode 1"):
        log(f"plot a.mcap -o a.svg {words}")
        assert label in (tmp_path / "a.svg").read_text()
