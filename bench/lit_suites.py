"""lit suites at `-j2`: 2,000 tests of one `RUN:` line, and xDSL's own suite, timed in slices.
A second lit runs that too, and its ratio shows how much of a difference is noise."""

import json
import shutil
import sys
import tarfile
from pathlib import Path

from measure import VENV, WORK, Bench, BenchError, Command, Figures, Row, measure, prepare, summary
from slices import time_in_slices

TESTS = 2_000
XDSL = "xdsl==0.75.0"
# What xDSL's tests start, kept apart from the other peers.
XDSL_PACKAGES = [XDSL, "filecheck==1.0.6", "lit==23.1.8", "psutil==7.2.2", "pytest", "ruff"]

CONFIG = """\
import lit.formats

config.name = "trivial"
config.suffixes = [".test"]
config.test_format = lit.formats.ShTest()
"""

# The suite's own limit is 20 seconds, which the others' slices would turn into a verdict.
PATIENCE = "--timeout=300"

STATUSES = {"PASS": "passed", "XFAIL": "xfailed", "UNSUPPORTED": "skipped"}


def write_project(bench: Bench, name: str, suite: Path, python: Path) -> Path:
    bench.write(f"{name}/xtask.toml", "version = 1\n")
    test = f'[[test]]\nname = "lit"\nlit = "{suite}"\npython = "{python}"\n'
    bench.write(f"{name}/tests/s.test.toml", test)
    return bench.folder / name


def trivial(bench: Bench) -> list[Row]:
    suite = bench.write("trivial/suite/lit.cfg", CONFIG).parent
    for number in range(TESTS):
        bench.write(f"trivial/suite/{number}.test", "RUN: grep -q RUN %s\n")
    project = write_project(bench, "trivial", suite, VENV / "bin" / "python")
    commands = [
        Command("lit, 2,000", ["lit", "-j2", suite], project, "PASS: ", TESTS),
        Command("xtask lit, 2,000", [bench.xtask, "test", "-j2"], project, "PASS [", TESTS),
    ]
    theirs, ours = measure(bench, commands)
    return [Row(theirs), Row(ours, against=theirs, at_most=1)]


def install_xdsl(bench: Bench) -> tuple[Path, Path]:
    """The programs' folder, and that of the sources, since only their archive has the suite."""
    programs = WORK / "xdsl-venv" / "bin"
    prepare([sys.executable, "-m", "venv", programs.parent])
    prepare([programs / "pip", "install", "--quiet", *XDSL_PACKAGES])
    download = ["download", "--quiet", "--no-deps", "--no-binary=xdsl", XDSL]
    prepare([programs / "pip", *download], bench.folder)
    with tarfile.open(next(bench.folder.glob("xdsl-*.tar.gz"))) as archive:
        archive.extractall(bench.folder, filter="data")
    return programs, next(bench.folder.glob("xdsl-*/tests")).parent


def xdsl_round(bench: Bench, programs: Path, sources: Path, name: str) -> list[Figures]:
    """Tests write beside themselves, and both runners remember times, so each has a new copy."""
    folder = bench.folder / name
    first, second, third = (
        shutil.copytree(sources, folder / copy) / "tests" / "filecheck" for copy in "abc"
    )
    project = write_project(bench, f"{name}/project", second, programs / "python")
    lit = ["sh", "-c", 'PATH="$0:$PATH" exec "$@"', str(programs), "lit", "-j2", PATIENCE]
    xtask = ["sh", "-c", 'exec "$@" >xtask.json', "sh", str(bench.xtask), "test", "-j2", "--json"]
    commands = [
        Command("lit, xDSL", [*lit, first, "-o", "lit.json"], project, "Testing Time"),
        Command("xtask lit, xDSL", [*xtask, "--", PATIENCE], project, "Starting"),
        Command("lit again, xDSL", [*lit, third, "-o", "again.json"], project, "Testing Time"),
    ]
    figures = time_in_slices(commands, [folder / f"{copy}.log" for copy in "abc"])

    tests = json.loads((project / "lit.json").read_text())["tests"]
    wanted = {test["name"].split(" :: ")[1]: STATUSES.get(test["code"]) for test in tests}
    cases = json.loads((project / "xtask.json").read_text())["cases"]
    seen = {case["id"].removeprefix("tests/s::lit::"): case["status"] for case in cases}
    if seen != wanted:
        raise BenchError(f"the verdicts differ: {seen.items() ^ wanted.items()}")
    return figures


def xdsl(bench: Bench) -> list[Row]:
    programs, sources = install_xdsl(bench)
    rounds = []
    for number in range(1, 1 + bench.with_few_rounds().repetitions):
        rounds.append(xdsl_round(bench, programs, sources, f"round-{number}"))
        times = "; ".join(f"{it.label}: {it.wall:.2f} s" for it in rounds[-1])
        print(f"  round {number}: {times}", file=sys.stderr)
    theirs, ours, again = (summary(runs) for runs in zip(*rounds, strict=True))
    return [Row(theirs), Row(ours, against=theirs, at_most=1), Row(again, against=theirs)]


def run(bench: Bench) -> list[Row]:
    return trivial(bench) + xdsl(bench)
