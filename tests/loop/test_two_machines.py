import json
import os
import signal
import socket
import subprocess

import msgpack
import pytest
import zmq
import zmq.auth

from helpers import cli, refusal
from nodes import Peer, finish, wait_until
from rigloop_protocol.common.errors import InputError
from rigloop_protocol.wire.address import Address, running_loops


def free_address():
    """Return a loopback address whose two ports are both free."""
    while True:
        with socket.socket() as first, socket.socket() as second:
            first.bind(("127.0.0.1", 0))
            port = first.getsockname()[1]
            try:
                second.bind(("127.0.0.1", port + 1))
            except OSError:
                continue
            return f"tcp://127.0.0.1:{port}", f"tcp://127.0.0.1:{port + 1}"


def test_an_address_beyond_loopback_needs_keys(bench):
    assert "rigloop keys" in refusal("node", "plant", "pendulum", "--address=tcp://0.0.0.0:5555")


@pytest.mark.parametrize(("folder", "cause"), [("no/such", "cannot make"), ("x" * 99, "too long")])
def test_an_unusable_folder_for_sockets_is_named(tmp_path, monkeypatch, folder, cause):
    monkeypatch.setenv("RIGLOOP_SOCKETS", str(tmp_path / folder))
    with pytest.raises(InputError, match=cause):
        Address().endpoint("control")


def test_keys_are_private_and_never_replaced(bench):
    cli("keys", keys := bench.folder / "keys")
    before = (keys / "node.key_secret").read_text()
    assert (keys / "node.key_secret").stat().st_mode & 0o077 == 0
    assert "already holds keys" in refusal("keys", keys)
    assert (keys / "node.key_secret").read_text() == before


def test_a_bare_stop_finds_a_loop_on_tcp_and_its_keys(bench):
    cli("keys", bench.folder / "keys")
    bench.start(
        "node", "plant", "pendulum", "--address", address := free_address()[0], "--keys=keys"
    )
    wait_until(running_loops)
    assert f"Stopped {address}" in cli("stop").stdout


def test_a_client_without_the_key_gets_nothing_in_or_out(bench):
    cli("keys", keys := bench.folder / "keys")
    control, topics = free_address()
    plant = bench.start(
        *("node", "plant", "pendulum", "--lockstep", "--duration=30", "--json"),
        *("--address", control, "--keys", keys),
    )

    def connect(kind, endpoint, pair):
        client = bench.socket(kind)
        if pair is not None:
            client.curve_publickey, client.curve_secretkey = pair
            client.curve_serverkey = zmq.auth.load_certificate(keys / "plant.key")[0]
        client.connect(endpoint)
        return client

    ours = zmq.auth.load_certificate(keys / "node.key_secret")
    controller = Peer(connect(zmq.DEALER, control, ours), "controller").join()
    strangers = []
    for pair in (None, zmq.curve_keypair()):
        dealer, listener = connect(zmq.DEALER, control, pair), connect(zmq.SUB, topics, pair)
        listener.subscribe("")
        strangers += [dealer, listener]
        for message in ({"type": "stop"}, {"type": "hello", "role": "controller"}):
            if dealer.poll(0, zmq.POLLOUT):
                dealer.send(msgpack.packb(message), zmq.NOBLOCK)
    friend = connect(zmq.SUB, topics, ours)  # It came later, so the others have had their chance.
    friend.subscribe("/status")
    Peer(friend, None).next("status")
    for _ in range(300):
        controller.answer(controller.next("state", lambda state: not state["ending"]), [0])
    result = json.loads(finish(plant)[0])
    assert (result["reasons"], result["events"]) == ({}, {})
    assert not any(stranger.poll(0) for stranger in strangers)


@pytest.fixture
def two_hosts():
    """Two network namespaces joined by a cable; yields the prefix that runs a command in each."""
    names = [f"rigloop-{os.getpid()}-{side}" for side in "ab"]

    def ip(words):
        subprocess.run(["ip", *words.split()], check=True)

    try:
        for name in names:
            ip(f"netns add {name}")
        ip(f"link add cable netns {names[0]} type veth peer name cable netns {names[1]}")
        for number, name in enumerate(names, start=1):
            ip(f"-n {name} address add 10.77.0.{number}/24 dev cable")
            ip(f"-n {name} link set cable up")
            ip(f"-n {name} link set lo up")
        yield [("ip", "netns", "exec", name) for name in names]
    finally:
        for name in names:
            subprocess.run(["ip", "netns", "delete", name], check=False)


@pytest.mark.system
def test_a_loop_runs_between_two_hosts(bench, two_hosts, quick_policy):
    rig, desk = two_hosts
    for folder in ("keys", "other"):
        cli("keys", bench.folder / folder)
    (bench.folder / "other/plant.key").write_text((bench.folder / "keys/plant.key").read_text())
    there = ("--address", "tcp://10.77.0.1:5555", "--keys", "keys")
    plant = bench.start(
        "node", "plant", "--policy", quick_policy, "--logged", "--json", *there, prefix=rig
    )
    others = [
        bench.start("node", *words, *there, prefix=desk)
        for words in (["controller", quick_policy], ["logger", "log.mcap"])
    ]
    stranger = bench.start("stop", *there[:3], "other", prefix=desk)
    assert "has not answered" in finish(stranger, status=1)[1]
    echoed = finish(bench.start("topic", "echo", "/command", "-n", 50, *there, prefix=desk))[0]
    assert any(json.loads(line)["reason"] == 0 for line in echoed.splitlines())
    plant.send_signal(signal.SIGINT)
    result = json.loads(finish(plant)[0])
    for node in others:
        finish(node)
    assert "stop" not in result["events"]
    info = json.loads(cli("log", "info", bench.folder / "log.mcap", "--json").stdout)
    assert (info["transitions"] + info["gaps"], info["lost_ticks"]) == (result["ticks"], 0)
