"""What one round of a tuning hands on to the next: a stop, and doubt about the rig's zero."""

import signal
import time
from contextlib import closing

import pytest

from compilers import needs_c
from helpers import in_process
from rigloop_protocol.wire.address import Address
from rigloop_protocol.wire.stops import post_stop
from rigs.emulated_board import Board, Wire, compile_link


def begins_stopped(bench, *options, then=None):
    node = bench.start("node", "plant", "pendulum", *options)
    listener = bench.listener(b"/status")
    phase = listener.next("status")["phase"]
    if then:
        in_process(then, cwd=bench.folder)
    node.send_signal(signal.SIGINT)
    node.communicate()
    return phase == "stopped"


def test_a_stop_holds_for_every_round_until_it_is_released(bench):
    began = ("--began", time.time())
    post_stop(None)
    assert begins_stopped(bench, *began, then="release")
    assert not begins_stopped(bench, *began)
    post_stop(Address("default"))
    assert begins_stopped(bench, *began)


@needs_c
@pytest.mark.parametrize("restarts", [True, False])
def test_a_board_that_restarts_between_rounds_waits_for_a_release(bench, restarts):
    with closing(Wire(Board(compile_link(bench.folder)), bench.folder / "tty")) as wire:

        def boot(_):
            wire.to_board = bytes
            wire.board.boot()
            return b""

        wire.let_pass(0)
        wire.to_board = boot if restarts else bytes
        serial = ("--set", "plant.kind=serial", "--set", f"plant.port={wire.path}")
        assert begins_stopped(bench, "--reopened", *serial) == restarts
