"""Building for an Uno and a Cortex-M4 with Debian's tools, and running on an emulated Uno."""

import ctypes
import struct
from pathlib import Path

from compilers import STRICT, build

ARDUINO = Path("/usr/share/arduino/hardware/arduino/avr")
SMALL = ["-Os", "-ffunction-sections", "-fdata-sections", "-Wl,--gc-sections"]
UNO = ["avr-gcc", "-mmcu=atmega328p", *SMALL]
CORTEX_M4 = ["arm-none-eabi-gcc", "-mcpu=cortex-m4", "-mthumb", "-mfloat-abi=hard", *SMALL]
CORTEX_M4 += ["-mfpu=fpv4-sp-d16", "--specs=nano.specs", "--specs=nosys.specs"]
CYCLES_PER_MS = 16_000
RAM_END = 0x8FF
PINS = {
    "{UNWIRED, UNWIRED}": "{A0, A1}",
    "PWM_PIN = UNWIRED": "PWM_PIN = 9",
    "DIRECTION_PIN = UNWIRED": "DIRECTION_PIN = 8",
    "ALONE_PIN = UNWIRED": "ALONE_PIN = 7",
}

# Acts whenever `go` is set. Compiled without ACT, it shows what the rest of a program takes.
ACTOR = """
#include "policy.h"
float reading[policy_READING_SIZE], command[policy_COMMAND_SIZE];
policy_state state;
#ifdef policy_REFERENCE_SIZE
float reference[policy_REFERENCE_SIZE];
#define GIVEN reading, reference
#else
#define GIVEN reading
#endif
volatile char go;
int main(void) {
    for (;; go = 0) {
        while (!go) {}
        __asm__ volatile("" ::: "memory");
#ifdef ACT
        policy_act(&state, GIVEN, command);
#endif
        __asm__ volatile("" ::: "memory");
    }
}
"""


def build_sketch(folder, wired=True):
    """Build a sketch with the flags of the Arduino IDE, and strictly. Return the ELF file."""
    core, (sketch,) = ARDUINO / "cores/arduino", folder.glob("*.ino")
    for unwired, pins in PINS.items() if wired else ():
        sketch.write_text(sketch.read_text().replace(unwired, pins))
    flags = [*UNO, "-DF_CPU=16000000L", "-DARDUINO=10819", "-DARDUINO_ARCH_AVR", "-flto"]
    flags += ["-I", core, "-I", ARDUINO / "variants/standard"]
    cpp = ["-std=gnu++11", "-fno-exceptions", "-fno-threadsafe-statics", "-x", "c++"]
    jobs = {sketch: [*cpp, "-Wall", "-Wextra", "-Werror", "-include", "Arduino.h"]}
    for name in ("wiring", "wiring_analog", "wiring_digital", "hooks"):
        jobs[core / f"{name}.c"] = ["-std=gnu11"]
    for name in ("main", "HardwareSerial", "HardwareSerial0", "Print", "abi"):
        jobs[core / f"{name}.cpp"] = cpp
    for source, own in jobs.items():
        build(*flags, *own, "-c", source, "-o", folder / f"{source.stem}.o")
    build(*flags, *folder.glob("*.o"), "-o", folder / "sketch.elf", "-lm")
    return folder / "sketch.elf"


def build_actor(compiler, folder, acting=True):
    """Build a program around the folder's policy.h. Return the ELF file."""
    source, elf = folder / "actor.c", folder / f"{compiler[0]}-{acting}.elf"
    source.write_text(ACTOR)
    build(*compiler, "-std=c99", *STRICT, *["-DACT"] * acting, source, "-o", elf, "-lm")
    return elf


def flash_and_ram(compiler, elf):
    """Return the bytes that a program takes, apart from its stack."""
    figures = build(compiler[0].replace("gcc", "size"), elf).splitlines()[1].split()
    text, data, bss = map(int, figures[:3])
    return text + data, data + bss


class Uno:
    def __init__(self, elf, closed_switch=None):
        library = elf.with_name("uno.so")
        source = Path(__file__).with_name("uno.c")
        if not library.exists():
            build("cc", "-O2", "-shared", "-fPIC", source, "-o", library, "-lsimavr")
        self.chip, self.sent = ctypes.CDLL(str(library)), bytearray()
        self.chip.power_on.restype = ctypes.POINTER(ctypes.c_uint8 * (RAM_END + 1))
        self._listener = ctypes.CFUNCTYPE(None, ctypes.c_uint8)(self.sent.append)
        self.memory = self.chip.power_on(bytes(elf), self._listener).contents
        symbols = (line.split() for line in build("avr-nm", "--defined-only", elf).splitlines())
        self._address = {name: int(address, 16) & 0xFFFF for address, _, name in symbols}
        if closed_switch is not None:
            self.chip.ground(closed_switch)
        self.run(5)

    @property
    def stack(self):
        return RAM_END - ctypes.c_int.in_dll(self.chip, "lowest_stack").value

    @property
    def drive(self):
        """The sketch's motor, from -1 to 1: the PWM of pin 9, and the sign of pin 8."""
        port, timer_mode, duty = (self.memory[address] for address in (0x25, 0x80, 0x88))
        share = duty / 255 if timer_mode & 0x80 else port >> 1 & 1
        return -share if port & 1 else share

    def run(self, milliseconds, received=b""):
        for byte in received:
            self.chip.send(byte)
        assert self.chip.run(ctypes.c_long(round(milliseconds * CYCLES_PER_MS)), 0) > 0

    def act(self, reading, parts, reference=()):
        """Have `build_actor`'s program act. Return the command, and the cycles that it took."""
        struct.pack_into(f"<{len(reading)}f", self.memory, self._address["reading"], *reading)
        if reference:
            struct.pack_into(
                f"<{len(reference)}f", self.memory, self._address["reference"], *reference
            )
        self.memory[self._address["go"]] = 1
        cycles = self.chip.run(ctypes.c_long(1000 * CYCLES_PER_MS), self._address["go"])
        return struct.unpack_from(f"<{parts}f", self.memory, self._address["command"]), cycles
