import math
import random
import struct
import termios
from contextlib import ExitStack, closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

import rigloop
from compilers import needs_c
from rigloop_protocol.task.outcome import Ending
from rigloop_simulator.bridges import frames
from rigloop_simulator.bridges.frames import Frame, FrameReader
from rigloop_simulator.bridges.rig import LOST_AFTER
from rigloop_simulator.stepper import Stepper
from rigs.emulated_board import TIMEOUT_MS, Board, Wire, compile_link

pytestmark = needs_c

PATIENT = 20  # Seconds. A test that expects silence shortens it.


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return compile_link(tmp_path_factory.mktemp("board"))


@pytest.fixture
def connect(library, tmp_path):
    """Return a function that wires a new board to a stepper."""
    with ExitStack() as opened:

        def connect(changes=(), before=lambda wire: None, **board):
            wire = opened.enter_context(closing(Wire(Board(library, **board), tmp_path / "tty")))
            before(wire)
            plant = {"kind": "serial", "port": str(wire.path), "timeout": PATIENT}
            task = rigloop.load_task("pendulum", {"plant": plant, **dict(changes)})
            return wire, opened.enter_context(closing(Stepper(task, seed=0)))

        yield connect


def start(stepper):
    return next(step for _ in range(100) if (step := stepper.reset()))


def starts_only_when_released(stepper):
    unasked = any(stepper.reset() for _ in range(30))
    stepper.plant.release()
    return not unasked and stepper.reset()


def tick(stepper, force):
    stepper.accept([force])
    return stepper.step()


def command(force, kind=frames.COMMAND, tick=1):
    return Frame(kind, tick, struct.pack("<f", force)).encoded()


def flipped(sent):
    return bytes(byte ^ 0x10 if place % 5 == 2 else byte for place, byte in enumerate(sent))


@given(st.floats(width=32, allow_nan=False), st.integers(0, 0xFFFF), st.binary(), st.integers(1, 9))
def test_frames_get_through_noise_and_tearing(library, force, number, noise, piece):
    board, reader, found = Board(library), FrameReader(), []
    board.receive(command(0.0))
    stream = noise + command(7.0)[:-3] + command(force) + noise + command(force, b"R", number)
    for first in range(0, len(stream), piece):
        if answer := board.receive(stream[first : first + piece]):
            for byte in noise + answer:
                found += reader.feed(bytes([byte]))
    assert board.plant.force == force
    payload = struct.pack("<3f?", force, board.plant.angle, board.plant.rate, True)
    assert found[-1] == Frame(frames.STATE, number, payload)


def test_bytes_that_need_escapes(library):
    board, payload = Board(library), b"\xdb\xdc\xc0\x41"
    board.receive(command(0.0) + Frame(frames.COMMAND, 0xC0DB, payload).encoded())
    answer = board.receive(Frame(frames.READ, 0xDDDB, payload).encoded())
    (frame,) = FrameReader().feed(answer)
    assert (frame.tick, frame.payload[:4]) == (0xDDDB, payload)


def test_no_flipped_bit_is_obeyed(library):
    board, sound = Board(library), command(50.0)
    board.receive(command(0.0))
    for bit in range(8, 8 * len(sound) - 8):
        board.receive((int.from_bytes(sound, "big") ^ 1 << bit).to_bytes(len(sound), "big"))
        assert board.plant.force == 0


@pytest.mark.parametrize("heard_ms", [0, 2**32 - 100])
def test_the_board_times_out_through_a_flood_of_noise(library, heard_ms):
    board, noise = Board(library), random.Random(0).randbytes
    board.now_ms = heard_ms
    board.receive(command(0.0) + command(50.0))
    for elapsed in range(1, TIMEOUT_MS + 1):
        board.now_ms = (heard_ms + elapsed) % 2**32
        board.receive(noise(50) + flipped(command(50.0)))
        assert board.plant.force == (50 if elapsed < TIMEOUT_MS else 0)


@pytest.mark.parametrize("kind", [frames.COMMAND, frames.READ])
def test_commands_that_outlast_a_timeout_or_a_restart_move_nothing(library, kind):
    board = Board(library)
    for mishap in (board.boot, lambda: setattr(board, "now_ms", TIMEOUT_MS)):
        board.receive(command(0.0, kind) + command(50.0, kind))
        assert board.plant.force == 50
        mishap()
        board.receive(command(50.0, kind) + command(-50.0, kind))
        assert board.plant.force == 0


def test_balancing_needs_no_simulated_defects(connect, pendulum_policy):
    wire, stepper = connect({"defects": {"gain": 3, "noise": {"angle": 1}, "drop": 0.5}})
    step = start(stepper)
    for _ in range(100):
        force = pendulum_policy.act(step.row)
        step = tick(stepper, force)
        assert wire.board.plant.force == force
        assert step.row[0] == pytest.approx(wire.board.plant.angle)
        assert not step.ending


def test_an_episode_waits_for_the_start_region_or_the_word(connect):
    wire, stepper = connect()
    start(stepper)
    wire.board.plant.helped = False
    while not tick(stepper, 50).ending:
        pass
    wire.board.plant.angle, wire.board.plant.rate = 0.5, 0
    assert [stepper.reset() for _ in range(2)] == [None, None]
    assert wire.board.plant.force == 0
    stepper.plant.release()
    assert stepper.reset().row[0] > 0.5


def test_with_no_start_region_only_the_word_starts_an_episode(connect, caplog):
    _, stepper = connect({"start": None})
    assert starts_only_when_released(stepper)
    assert caplog.text.count("rigloop release") == 1


def test_a_derived_rate_is_known_before_it_is_judged(connect):
    changes = {"state.angle_rate": {"unit": None, "rate_of": "angle"}}
    wire, stepper = connect(changes)
    wire.board.plant.angle, wire.board.plant.rate = -0.2, 2  # Swinging through upright.
    assert [stepper.reset() for _ in range(2)] == [None, None]


def test_a_pulled_cable(connect, caplog):
    wire, stepper = connect()
    start(stepper)
    tick(stepper, 50)
    wire.pull()
    assert (wire.let_pass(TIMEOUT_MS - 1), wire.let_pass(1)) == (50, 0)
    steps = [tick(stepper, 50) for _ in range(LOST_AFTER)]
    assert all(math.isnan(value) for step in steps for value in step.row)
    assert steps[-1].ending == Ending.TRUNCATED
    assert "is unplugged" in caplog.text

    stepper.plant.release()  # Not kept for a rig that is not there.
    assert stepper.reset() is None
    wire.plug()
    assert starts_only_when_released(stepper)


def test_a_quick_replug_ends_the_episode_too(connect):
    wire, stepper = connect()
    start(stepper)
    wire.pull()
    wire.plug()
    assert tick(stepper, 0).ending == Ending.TRUNCATED


def test_a_port_that_vanishes_as_it_opens(connect, monkeypatch):
    def vanish(*_):
        raise termios.error(5, "Input/output error")

    wire, stepper = connect()
    wire.pull()
    wire.plug()
    monkeypatch.setattr(termios, "tcflush", vanish)
    assert [stepper.reset() for _ in range(2)] == [None, None]
    monkeypatch.undo()
    assert starts_only_when_released(stepper)


def test_corrupted_commands(connect):
    wire, stepper = connect()
    start(stepper)
    tick(stepper, 50)
    wire.to_board, stepper.plant._timeout = flipped, 0.01
    assert math.isnan(tick(stepper, -50).row[0])
    assert (wire.let_pass(TIMEOUT_MS - 1), wire.let_pass(1)) == (50, 0)


def test_a_tick_that_the_command_did_not_drive_is_missing(connect):
    wire, stepper = connect()
    start(stepper)
    wire.to_board = flipped
    stepper.accept([50])
    wire.let_pass(0)
    wire.to_board = bytes
    assert math.isnan(stepper.step().row[0])

    stepper.accept([50])
    wire.let_pass(TIMEOUT_MS)
    assert math.isnan(stepper.step().row[0])
    assert math.isfinite(tick(stepper, 0).row[0])


def test_a_late_reading_is_not_taken_for_the_next(connect):
    wire, stepper = connect()
    start(stepper)
    held_up = []
    wire.to_computer, stepper.plant._timeout = lambda sent: held_up.append(sent) or b"", 0.01
    assert math.isnan(tick(stepper, 0).row[0])
    wire.let_pass(0)
    wire.to_computer, stepper.plant._timeout = lambda sent: held_up[0] + sent, PATIENT
    assert tick(stepper, 0).row[0] == pytest.approx(wire.board.plant.angle)


@pytest.mark.parametrize("heard", [True, False], ids=["boot frame heard", "boot frame lost"])
def test_a_board_that_restarts_ends_the_episode_and_its_zero_is_not_trusted(connect, heard):
    wire, stepper = connect()
    start(stepper)
    wire.restart_board(heard)
    assert tick(stepper, 0).ending == Ending.TRUNCATED
    assert starts_only_when_released(stepper)
    while not tick(stepper, 50).ending:
        pass
    assert start(stepper)


def test_a_failed_sensor_ends_the_episode_and_a_release_does_not_outlast_it(connect):
    wire, stepper = connect()
    start(stepper)
    plant = wire.board.plant
    plant.angle = math.nan
    assert [tick(stepper, 0).ending for _ in range(LOST_AFTER)] == [0, 0, Ending.TRUNCATED]
    stepper.plant.release()
    assert stepper.reset() is None
    plant.angle, plant.rate, plant.helped = 0.5, 0, False
    assert stepper.reset() is None


def test_a_board_that_resets_when_its_port_opens(connect):
    def in_bootloader(wire):
        def swallow(_):
            wire.to_board = bytes
            wire.board.sent += b"\x14\x10 booting\r\n\xdb"
            wire.board.boot()
            return b""

        wire.let_pass(0)  # What it said at power-on is over before the port opens.
        wire.to_board = swallow

    _, stepper = connect({"plant.startup": 2.9}, in_bootloader)  # Too short to ask twice.
    assert start(stepper)


def test_readings_are_matched_by_name(connect):
    wire, stepper = connect({"start": None}, names="angle_rate, angle")
    stepper.plant.release()
    assert stepper.reset().row == pytest.approx((wire.board.plant.rate, wire.board.plant.angle))


@pytest.mark.parametrize(
    ("changes", "board", "cause"),
    [
        ({}, {"safe": 1.0}, "safe command is 1"),
        ({}, {"names": "angle,speed"}, 'no column "angle_rate"'),
        ({}, {"names": "angle"}, "sends 2 readings"),
        ({"state.angle.expression": "angle - 0.3"}, {}, "a name of its own"),
        ({}, {"timeout_ms": 100}, "timeout is 100 ms"),
        ({}, {"timeout_ms": 300_000}, "driven for that long"),
        ({"plant.baud": 1200, "plant.timeout": None}, {}, "Raise the baud rate"),
        ({"plant.port": "no-such-port"}, {}, "cannot use the serial port no-such-port"),
    ],
)
def test_a_board_that_does_not_fit_is_refused(connect, changes, board, cause):
    with pytest.raises(rigloop.InputError, match=cause):
        connect(changes, **board)


def test_old_firmware_is_refused_with_the_upgrade_step(connect):
    def first_version(sent):
        found = FrameReader().feed(sent)
        return b"".join(f._replace(payload=b"\1" + f.payload[1:]).encoded() for f in found)

    with pytest.raises(rigloop.InputError, match=r"copy NEW/rigloop_link\.h"):
        connect(before=lambda wire: setattr(wire, "to_computer", first_version))


def test_a_silent_board_and_a_port_in_use(connect):
    wire, stepper = connect()
    with pytest.raises(rigloop.InputError, match="temporarily unavailable"):
        Stepper(stepper.task, seed=0)
    stepper.close()
    wire.to_computer = lambda sent: b"hello\r\n"
    plant = stepper.task.plant | {"startup": 0.1}
    with pytest.raises(rigloop.RunError, match="no board has answered"):
        Stepper(rigloop.load_task("pendulum", {"plant": plant}), seed=0)
