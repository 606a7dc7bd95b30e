"""The time that the servo's exported law takes on an Arduino Uno, in cycles counted by simavr."""

import sys
import tempfile
from pathlib import Path

import rigloop

sys.path.insert(0, str(Path(__file__).parents[2] / "tests"))
from rigs import boards

task = rigloop.load_task("servo")
data = rigloop.collect(task)
print("| law | flash | first tick, ms | slowest later tick, ms | largest gap to Python, V |")
print("|---" * 5 + "|")
for law in ("lqg", "pid"):
    policy = rigloop.train(task, data, law=law)
    run = rigloop.evaluate(policy, 1, record=True, reference={"target": 60.0}).each.recording
    with tempfile.TemporaryDirectory() as scratch:
        rigloop.export(policy, Path(scratch, "policy.h"))
        elf = boards.build_actor(boards.UNO, Path(scratch))
        uno, times, gaps = boards.Uno(elf), [], []
        for reading in run.rows.T[:40].tolist():
            (volts,), cycles = uno.act(reading, 1, [60.0])
            times.append(cycles / boards.CYCLES_PER_MS)
            gaps.append(abs(volts - policy.act(reading, [60.0])))
        flash = boards.flash_and_ram(boards.UNO, elf)[0]
    print(f"| {law} | {flash:,} | {times[0]:.2f} | {max(times[1:]):.2f} | {max(gaps):.1g} |")
