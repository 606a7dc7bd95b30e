"""Fuzz the parsers that we wrote. Bad input may raise InputError, and nothing else.

This is not part of the test suite. It needs `pip install atheris`:

    python tests/fuzz.py (messages|logs|tasks|launch|expressions|policies|frames) SECONDS
"""

import copy
import datetime
import math
import sys
import tempfile
import traceback
from contextlib import suppress
from pathlib import Path

import atheris
import msgpack
import msgspec
from mcap.writer import Writer

import rigloop
from helpers import write_log
from rigloop.launching.file import launch_path, read_launch
from rigloop.launching.programs import address_of, programs_of
from rigloop.logs.overview import overview_of
from rigloop_protocol.log.container import read_messages
from rigloop_protocol.log.reader import Log
from rigloop_protocol.program.compiler import compile_program
from rigloop_protocol.program.graph import inputs
from rigloop_protocol.program.runner import Runner
from rigloop_protocol.task.expressions import FUNCTIONS, evaluate
from rigloop_protocol.task.file import builtin_tasks, task_path
from rigloop_protocol.wire import messages
from rigloop_simulator.bridges.description import described_columns
from rigloop_simulator.bridges.frames import Frame, FrameReader

ROOT = Path(__file__).parents[1]
FILE = Path(tempfile.mkdtemp(), "input.toml")
NUMBERS = [0, 1, -1, 2, 101, 0.5, 1e-320, 1e-200, 1e300, -1e300, 2**63 - 1, math.nan, math.inf]
ODD = [*NUMBERS, "", " ", "\0", "a.b", "${x}", "é", True, [], [[]], {}, [0], datetime.date.min]
SYNTAX = "x y pi ( ) , + - * / % ** ^ < == not and or if else before 0 1 2.5 1e308"
WORDS = [*FUNCTIONS, *SYNTAX.split()]


def places(tree):
    for key in list(tree) if isinstance(tree, dict) else range(min(len(tree), 12)):
        yield tree, key
        if isinstance(tree[key], dict | list):
            yield from places(tree[key])


def mutated(data, trees):
    """Return one of the trees with a few values replaced, moved or removed."""
    tree = copy.deepcopy(data.PickValueInList(trees))
    for _ in range(data.ConsumeIntInRange(1, 3)):
        if not (found := list(places(tree))):
            break
        parent, key = data.PickValueInList(found)
        donor, its_key = data.PickValueInList(list(places(data.PickValueInList(trees))))
        how = data.ConsumeIntInRange(0, 4)
        if how == 0:
            del parent[key]
        elif how == 1 and isinstance(parent, dict):
            parent[str(its_key)] = copy.deepcopy(donor[its_key])
        else:
            parent[key] = copy.deepcopy(donor[its_key] if how == 2 else data.PickValueInList(ODD))
    return tree


def spliced(data, whole):
    if data.ConsumeIntInRange(0, 3):
        return whole
    place = data.ConsumeIntInRange(0, len(whole))
    return whole[:place] + data.ConsumeBytes(3) + whole[place + data.ConsumeIntInRange(0, 4) :]


def packed(tree):
    return msgpack.packb(tree, default=str)


def fuzz_messages():
    samples = [
        messages.Hello("logger"),
        messages.Command("r", 0, 1, (2.0,)),
        messages.State("r", 0, 1, 0.1, (1.0, 2.0), (), (0.0,), 0.0, 0),
        messages.End("r", 1, messages.Summary()),
        messages.Ticks("r", 0, bytes(8)),
    ]
    trees = [msgpack.unpackb(messages.encode(sample)) for sample in samples]
    return lambda data: messages.decode(spliced(data, packed(mutated(data, trees))))


def fuzz_logs():
    task = rigloop.load_task("pendulum")
    whole = write_log(FILE, task, rigloop.collect(task, 3).recordings[0], 16).read_bytes()
    records = [list(record) for record in read_messages(FILE)]
    records.insert(2, ["/event", {"kind": "stop", "count": 1}])

    def one(data):
        if data.ConsumeBool():
            FILE.write_bytes(spliced(data, whole))
        else:  # With sound checksums, so that what they guard is reached too.
            with FILE.open("wb") as file:
                (writer := Writer(file)).start(profile="rigloop")
                for number, record in enumerate(mutated(data, [records])):
                    if isinstance(record, list) and len(record) == 2:
                        channel = writer.register_channel(str(record[0]), "msgpack", 0)
                        writer.add_message(channel, 0, packed(record[1]), 0, number)
                writer.finish()
        overview_of(Log(FILE)).describe()
        rigloop.read_logs(task, FILE)

    return one


def fuzz_tasks():
    trees = [msgspec.toml.decode(task_path(name).read_text()) for name in builtin_tasks()]
    rough = msgspec.toml.decode(launch_path("rough-actuator").read_text())["task"]
    rough["defects"] |= {"push": {"size": 1, "every": 1, "lasts": 1}, "noise": {"angle": 1}}
    derived = {"rate": {"rate_of": "angle", "window": 2}, "last": {"past": "force", "ticks": 2}}
    pendulum = trees[builtin_tasks().index("pendulum")]
    trees.append(pendulum | rough | {"state": pendulum["state"] | derived})

    def one(data):
        FILE.write_bytes(spliced(data, msgspec.toml.encode(mutated(data, trees))))
        rigloop.collect(rigloop.load_task(FILE, {"collect.max_steps": 3}), episodes=2)

    return one


def fuzz_launch():
    files = [*launch_path("run").parent.glob("*.toml"), ROOT / "examples/wire_controller.toml"]
    trees = [msgspec.toml.decode(path.read_text()) for path in files]
    for tree in trees:
        for argument in tree["arguments"].values():
            if isinstance(argument, dict):
                argument.setdefault("default", "given")

    def one(data):
        FILE.write_bytes(spliced(data, msgspec.toml.encode(mutated(data, trees))))
        launch = read_launch(FILE, {})
        programs_of(launch, address_of(launch), {})

    return one


def fuzz_expressions():
    def one(data):
        words = [data.PickValueInList(WORDS) for _ in range(data.ConsumeIntInRange(1, 12))]
        scope = dict(zip("xy", symbols := inputs(2), strict=True))
        value = evaluate(spliced(data, " ".join(words).encode()).decode("latin1"), scope, scope)
        Runner(compile_program(symbols, [value]))(1.0, -2.0)

    return one


def fuzz_policies():
    trees = []
    for name in ("pendulum", "bicycle", "queue", "mountain-car", "pendulum"):
        task = rigloop.load_task(name, {"collect.max_steps": 20})
        auto = len(trees) == 4
        rigloop.train(task, rigloop.collect(task, 50), auto=auto, check=False).save(FILE)
        trees.append(msgspec.json.decode(FILE.read_bytes()))

    def one(data):
        FILE.write_bytes(spliced(data, msgspec.json.encode(mutated(data, trees))))
        policy = rigloop.load_policy(FILE)
        policy.act([0.1] * policy.task.reading_size)
        if policy.fitted_plant is not None:
            changes = {"plant.kind": "fitted", "episode.max_steps": 3}
            rigloop.evaluate(policy, 1, task=rigloop.tasks.task_to_run(FILE, policy, None, changes))

    return one


def fuzz_frames():
    task = rigloop.load_task("pendulum")

    def one(data):
        sent = Frame(b"B", data.ConsumeUInt(2), data.ConsumeBytes(data.ConsumeIntInRange(0, 60)))
        stream, reader = data.ConsumeBytes(20) + sent.encoded(), FrameReader()
        cut = data.ConsumeIntInRange(0, len(stream))
        assert (reader.feed(stream[:cut]) + reader.feed(stream[cut:]))[-1] == sent
        described_columns(b"\1" + sent.payload, task)

    return one


def main(target, seconds):
    one, seen = globals()[f"fuzz_{target}"](), set()

    def attempt(raw):
        try:
            with suppress(rigloop.InputError):
                one(atheris.FuzzedDataProvider(raw))
        except Exception as error:
            frame = traceback.extract_tb(error.__traceback__)[-1]
            if (place := (frame.filename, frame.lineno)) not in seen:
                seen.add(place)
                print(f"FAULT: {error!r:.200} at {frame.filename}:{frame.lineno}", flush=True)

    for name, module in list(sys.modules.items()):
        for function in vars(module).values() if name.startswith("rigloop") else ():
            if type(function) is type(main) and function.__module__ == name:
                atheris.instrument_func(function)
    limits = [f"-max_total_time={seconds}", "-len_control=0", "-max_len=96", "-timeout=10"]
    atheris.Setup([sys.argv[0], *limits, "-verbosity=0", "-print_final_stats=1"], attempt)
    atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
