"""Swing the Furuta pendulum up with an exported policy, on an emulated Cortex-M4.

    rigloop tune furuta -o furuta.json && python benchmarks/furuta_board.py furuta.json

Needs arm-none-eabi-gcc, and `pip install unicorn capstone`. The emulator keeps no time, so cycles
are added up by kind of instruction: each at its slowest, with no wait for flash.
"""

import functools
import math
import struct
import sys
import tempfile
from pathlib import Path

import capstone
import unicorn
from unicorn import arm_const

import rigloop

ROOT = Path(__file__).parents[1]
sys.path[:0] = [str(ROOT / "tests"), str(ROOT / "benchmarks/rigs")]
from furuta import Furuta  # noqa: E402

from compilers import build  # noqa: E402
from rigs import boards  # noqa: E402

EPISODES, TICKS, MEGAHERTZ = 10, 600, 168
FIRST, STACK, RETURN = 0x8000, 0xF0000, 0x100  # addresses
CYCLES = {
    ("vdiv", "vsqrt"): 14,
    ("sdiv", "udiv"): 12,
    ("vml", "vnml", "vf"): 3,
    ("ldrd", "strd"): 3,
}
CYCLES |= {("ldr", "str", "vldr", "vstr"): 2}
REFILL = 3  # cycles, after a jump
PROGRAM = """
#include "policy.h"
float reading[policy_READING_SIZE], command[policy_COMMAND_SIZE];
policy_state state;
void reset(void) { policy_reset(&state); }
void act(void) { policy_act(&state, reading, command); }
int main(void) { reset(); act(); return 0; }
"""


class Board:
    def __init__(self, folder):
        (folder / "board.c").write_text(PROGRAM)
        elf, image = folder / "board.elf", folder / "board.bin"
        kept = "-Wl,--undefined=reset,--undefined=act"
        build(*boards.CORTEX_M4, kept, folder / "board.c", "-o", elf, "-lm")
        build("arm-none-eabi-objcopy", "-O", "binary", elf, image)
        symbols = map(str.split, build("arm-none-eabi-nm", "--defined-only", elf).splitlines())
        self.address = {name: int(address, 16) for address, _, name in symbols}
        self.flash, self.ram = boards.flash_and_ram(boards.CORTEX_M4, elf)
        self.chip = unicorn.Uc(unicorn.UC_ARCH_ARM, unicorn.UC_MODE_THUMB | unicorn.UC_MODE_MCLASS)
        self.chip.ctl_set_cpu_model(arm_const.UC_CPU_ARM_CORTEX_M4)
        self.chip.mem_map(0, 1 << 20)
        self.chip.mem_write(FIRST, image.read_bytes())
        self.cycles_of = functools.cache(self._cycles_of)

    def call(self, name):
        self.chip.reg_write(arm_const.UC_ARM_REG_SP, STACK)
        self.chip.reg_write(arm_const.UC_ARM_REG_LR, RETURN | 1)
        self.chip.emu_start(self.address[name] | 1, RETURN)

    def act(self, reading):
        self.chip.mem_write(self.address["reading"], struct.pack("<2f", *reading))
        self.call("act")
        return struct.unpack("<f", self.chip.mem_read(self.address["command"], 4))

    def cycles(self, reading):
        blocks = []
        hook = self.chip.hook_add(unicorn.UC_HOOK_BLOCK, lambda _, *block: blocks.append(block[:2]))
        self.chip.ctl_flush_tb()
        self.act(reading)
        self.chip.hook_del(hook)
        return sum(self.cycles_of(*block) for block in blocks)

    def _cycles_of(self, address, size):
        decoder = capstone.Cs(capstone.CS_ARCH_ARM, capstone.CS_MODE_THUMB)
        total = REFILL
        for each in decoder.disasm(bytes(self.chip.mem_read(address, size)), address):
            usual = 1 + (each.op_str.count(",") + 1) * ("{" in each.op_str)  # a list of registers
            total += next(
                (n for kind, n in CYCLES.items() if each.mnemonic.startswith(kind)), usual
            )
        return total


with tempfile.TemporaryDirectory() as scratch:
    rigloop.export(sys.argv[1], Path(scratch, "policy.h"))
    board, plant, upright, readings = Board(Path(scratch)), Furuta(), 0, []
for episode in range(EPISODES):
    board.call("reset")
    readings = [plant.reset(episode)]
    for _ in range(TICKS):
        readings.append(plant.step(board.act(readings[-1])))
    upright += all(math.cos(angle) > math.cos(0.2) for _, angle in readings[-200:])
cycles = max(map(board.cycles, readings[::20]))
print(f"Upright for the last 2 s of 6 in {upright} of {EPISODES} episodes.")
print(f"{board.flash:,} bytes of flash and {board.ram:,} of RAM, beside the stack.")
print(f"A tick takes up to {cycles:,} cycles: {cycles / MEGAHERTZ:.0f} µs at {MEGAHERTZ} MHz.")
