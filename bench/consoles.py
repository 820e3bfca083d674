"""40 images on Cortex-M55 boards in QEMU, which gdb flashes and whose ports are terminals.

The peer is a bare loop on one board: it flashes, reads to the last line, and waits as long for silence.
"""

import json
import os
import select
import subprocess
import sys

from measure import ROOT, Bench, Command, Row, measure, prepare, system_program

IMAGES = 40
SILENCE_SECONDS = 0.25
PATIENCE_SECONDS = 60
LAST_LINE = "exit code 0"
BOARD = ROOT / ".ci" / "m55_board.py"
PACK = ROOT / "resources" / "firmware" / "pack.sh"
FIRMWARE = "target/xtask/backends/debug-m55/helium/build/firmware/firmware.elf"

SUITE = f"""[[test]]
name = "t"
targets = ["one", "two"]
params.n = {list(range(IMAGES))}
run = "%{{root}}/images/%{{param.n}}.elf"
until = '^{LAST_LINE}'
expect.contains = ["wrote %{{param.n}}.npy"]
"""


def flash(image: str, board: str) -> list[str]:
    words = ["gdb-multiarch", "-batch", "-nx", image]
    for command in (f"target remote {board}/gdb", "load", "monitor system_reset", "detach"):
        words += ["-ex", command]
    return words


def manifest() -> str:
    text = f"""backend.helium.source = "{ROOT}/backends/helium"
platform.m55 = {{ toolchain = "{ROOT}/resources/cmake/cortex-m55.cmake", arch = "arm" }}
target.one.pool = "one"
target.two.pool = "two"
"""
    for pool, boards in (("one", ["b0"]), ("two", ["b0", "b1"])):
        text += f"""[pool.{pool}]
slots = {json.dumps(boards)}
console = {{ port = "%{{slot}}/port", baud = 115200 }}
flash = {json.dumps(flash("%{program}", "%{slot}"))}
"""
    return text


def bare_loop() -> None:
    port = os.open("b0/port", os.O_RDONLY | os.O_NOCTTY)
    for n in range(IMAGES):
        subprocess.run(flash(f"images/{n}.elf", "b0"), capture_output=True, check=True)
        output, wait = b"", float(PATIENCE_SECONDS)
        while select.select([port], [], [], wait)[0] and (block := os.read(port, 1 << 16)):
            output += block
            if LAST_LINE.encode() in output:
                wait = SILENCE_SECONDS
        print("PASS" if f"wrote {n}.npy".encode() in output else "FAIL")


def compare(bench: Bench) -> list[Row]:
    folder, test = bench.folder, [str(bench.xtask), "test", "-j2", "--target"]
    commands = [
        Command("a bare loop, one board", [sys.executable, __file__], folder, "PASS", IMAGES),
        Command("xtask test, one board", [*test, "one"], folder, "PASS", IMAGES),
        Command("xtask test, two boards", [*test, "two"], folder, "PASS", IMAGES),
    ]
    loop, one, two = measure(bench.with_few_rounds(), commands)
    return [Row(loop), Row(one, against=loop, at_most=1.1), Row(two, against=loop, at_most=0.65)]


def run(bench: Bench) -> list[Row]:
    system_program("arm-none-eabi-gcc", "gcc-arm-none-eabi")
    system_program("qemu-system-arm", "qemu-system-arm")
    system_program("gdb-multiarch", "gdb-multiarch")
    folder = bench.folder
    bench.write("xtask.toml", manifest())
    bench.write("tests/s.test.toml", SUITE)
    prepare([bench.xtask, "build", "--platform", "m55"], folder)
    (folder / "images").mkdir()
    for n in range(IMAGES):
        command = ["gen", "--dtype", "i8", "--seed", str(n), "--out", f"{n}.npy"]
        prepare([PACK, FIRMWARE, f"images/{n}.elf", *command], folder)
    try:
        prepare([BOARD, "start", "b0", "b1"], folder)
        return compare(bench)
    finally:
        prepare([BOARD, "stop", "b0", "b1"], folder)


if __name__ == "__main__":
    bare_loop()
