"""Times the program that `cargo install` gives beside its peers, and prints a Markdown table for each topic.

Exits 1 when a target is missed, and 2 when something could not be measured.
"""

import argparse
import importlib
import json
import os
import platform
import shutil
import sys
from pathlib import Path

from measure import WORK, Bench, BenchError, Count, Row, install_peers, prepare, table

# Each is a module here, with a docstring and `run(bench: Bench) -> list[Row]`.
TOPICS = [
    "runner",
    "builds",
    "tensors",
    "layers",
    "noise",
    "logs",
    "drivers",
    "many_tests",
    "real_suites",
    "preload",
    "lit_suites",
    "gtest",
    "tap",
    "devices",
    "consoles",
    "stacks",
    "changed",
    "line_coverage",
    "packages",
    "known",
    "startup",
]


def build_xtask() -> Path:
    print("building the release binary", file=sys.stderr)
    messages = prepare(["cargo", "build", "--release", "--bin", "xtask", "--message-format=json"])
    executables = (json.loads(line).get("executable") for line in messages.splitlines())
    return Path(next(filter(None, executables)))


def run_topic(name: str, xtask: Path, repetitions: int) -> bool:
    """Says whether every target was met."""
    topic, folder = importlib.import_module(name), WORK / name
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    print(name, file=sys.stderr)
    rows: list[Row | Count] = topic.run(Bench(xtask, folder, repetitions))
    print(f"\n### {name}\n\n{topic.__doc__}\n\n{table(rows)}", flush=True)
    return all(met for row in rows for _, met in row.targets())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(TOPICS)}")
    parser.add_argument("--repetitions", type=int, default=5, metavar="N", help="default: 5")
    parser.add_argument("--program", metavar="XTASK", help="time this one, and build nothing")
    args = parser.parse_args()
    if unknown := [name for name in args.names if name not in TOPICS]:
        parser.error(f"there is no topic {unknown[0]}; there are {', '.join(TOPICS)}")
    if args.repetitions < 1:
        parser.error("--repetitions must be at least 1")
    program = args.program and shutil.which(args.program)
    if args.program and not program:
        parser.error(f"--program: there is no program {args.program}")
    try:
        xtask = Path(program).absolute() if program else build_xtask()
        install_peers()
        machine = f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores"
        print(f"{machine}, load {os.getloadavg()[0]:.1f}; medians of {args.repetitions}.")
        met = [run_topic(name, xtask, args.repetitions) for name in args.names or TOPICS]
    except BenchError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
