"""lit suites: 2,000 tests of one `RUN:` line at `-j2`, and xDSL's own suite.
That takes minutes, so both runners run it once and at the same time, with one job each."""

import json
import shutil
import sys
import tarfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from measure import VENV, WORK, Bench, BenchError, Command, Row, measure, prepare, time_once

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
    """The programs' folder, and the suite, which only the source archive has."""
    programs = WORK / "xdsl-venv" / "bin"
    prepare([sys.executable, "-m", "venv", programs.parent])
    prepare([programs / "pip", "install", "--quiet", *XDSL_PACKAGES])
    download = ["download", "--quiet", "--no-deps", "--no-binary=xdsl", XDSL]
    prepare([programs / "pip", *download], bench.folder)
    with tarfile.open(next(bench.folder.glob("xdsl-*.tar.gz"))) as archive:
        archive.extractall(bench.folder, filter="data")
    return programs, next(bench.folder.glob("xdsl-*/tests/filecheck"))


def xdsl(bench: Bench) -> list[Row]:
    programs, suite = install_xdsl(bench)
    # Tests write beside themselves, so each runner has a copy.
    copy = shutil.copytree(suite.parents[1], bench.folder / "copy") / "tests" / "filecheck"
    project = write_project(bench, "xdsl", copy, programs / "python")
    print("  xDSL's suite, once", file=sys.stderr)
    on_path = ["sh", "-c", 'PATH="$0:$PATH" exec "$@"', str(programs)]
    # The suite's own limit is 20 seconds, which a busy machine would turn into a verdict.
    patience = "--timeout=300"
    words = [*on_path, "lit", "-j1", str(suite), "-o", "lit.json", patience]
    commands = [Command("lit, xDSL", words, project, "Testing Time")]
    words = ["sh", "-c", 'exec "$@" >xtask.json', "sh", str(bench.xtask), "test", "-j1", "--json"]
    commands.append(Command("xtask lit, xDSL", [*words, "--", patience], project, "Starting"))
    with ThreadPoolExecutor() as threads:
        logs = project / "lit.log", project / "xtask.log"
        theirs, ours = threads.map(time_once, commands, logs)

    tests = json.loads((project / "lit.json").read_text())["tests"]
    wanted = {test["name"].split(" :: ")[1]: STATUSES.get(test["code"]) for test in tests}
    cases = json.loads((project / "xtask.json").read_text())["cases"]
    seen = {case["id"].removeprefix("tests/s::lit::"): case["status"] for case in cases}
    if seen != wanted:
        raise BenchError(f"the verdicts differ: {seen.items() ^ wanted.items()}")
    return [Row(theirs), Row(ours, against=theirs, at_most=1)]


def run(bench: Bench) -> list[Row]:
    return trivial(bench) + xdsl(bench)
