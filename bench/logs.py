"""Assertions on a 250 MB log with aligned columns, and on ten times that for memory."""

import random
import shutil
from pathlib import Path

from measure import Bench, Command, Row, measure, system_program

MEGABYTES = 250
PHASES = 10
LITERAL = "CHECK: phase {phase} begins, backend name: simd\nCHECK-NEXT: weights loaded\n"
REGEX = (
    "CHECK: phase {phase} begins, backend name: {{{{[a-z]+}}}}\n"
    "CHECK-NOT: {{{{(ERROR|FATAL)}}}}\n"
    "CHECK: phase {phase} took {{{{[0-9]+}}}} ms\n"
)
TEXTS = ["phase 9 took", "falling back", "FATAL"]
PATTERN = "phase 9 took [0-9]+ ms"


def write_log(path: Path) -> None:
    """Marker lines are rare, and each word of them is common in the lines between."""
    chance = random.Random(0)
    with path.open("w") as log:
        for phase in range(PHASES):
            filler = "".join(
                f"[{chance.choice(['INFO ', 'DEBUG'])}] {chance.random() * 1e4:10.4f} "
                f"{chance.choice(['conv2d', 'matmul', 'add', 'mean']):8} phase step {step} "
                f"took {chance.randrange(999)} us, backend name: simd, weights 0x{step * 64:08x}\n"
                for step in range(10_000)
            )
            log.write(f"phase {phase} begins, backend name: simd\nweights loaded\n")
            while log.tell() < (phase + 1) * MEGABYTES * 10**6 / PHASES:
                log.write(filler)
            log.write(f"phase {phase} took {phase + 100} ms\n")


def shell(label: str, bench: Bench, line: str) -> Command:
    """These programs say nothing when they succeed."""
    return Command(label, ["sh", "-c", f"{line} && echo held"], bench.folder, "held")


def run(bench: Bench) -> list[Row]:
    llvm = system_program("FileCheck-19", "llvm-19-tools")
    ripgrep = system_program("rg", "ripgrep")
    log, large = bench.folder / "run.log", bench.folder / "large.log"
    write_log(log)
    rows = []
    for name, directives, factor in [("literal", LITERAL, 10), ("regex", REGEX, 100)]:
        bench.write(name, "".join(directives.format(phase=phase) for phase in range(PHASES)))
        flags = f"{name} --input-file run.log"
        ours, theirs = measure(
            bench,
            [
                shell(f"xtask filecheck, {name}", bench, f"'{bench.xtask}' filecheck {flags}"),
                shell(f"FileCheck 19, {name}", bench, f"{llvm} {flags}"),
            ],
        )
        rows += [Row(ours), Row(theirs, against=ours, at_least=factor)]

    wanted, *unwanted = TEXTS
    assertions = f"--contains '{wanted}' --matches '{PATTERN}'"
    assertions += "".join(f" --absent '{text}'" for text in unwanted)
    patterns = "".join(f" -e '{text}'" for text in [*TEXTS, PATTERN])
    check = f"'{bench.xtask}' check {assertions}"
    ours, theirs = measure(
        bench,
        [
            shell("xtask check", bench, f"{check} run.log"),
            shell("ripgrep", bench, f"{ripgrep} --count {patterns} run.log"),
        ],
    )
    rows += [Row(theirs), Row(ours, against=theirs, at_most=1.3)]

    with large.open("wb") as copies:
        for _ in range(10):
            with log.open("rb") as original:
                shutil.copyfileobj(original, copies)
    sources = [
        shell("xtask check, 2.5 GB file", bench, f"{check} large.log"),
        shell("xtask check, 2.5 GB pipe", bench, f"cat large.log | {check} -"),
    ]
    rows += [Row(figures, under_mb=64) for figures in measure(bench, sources)]
    large.unlink()
    return rows
