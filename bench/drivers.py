"""Existing suites at `-j2`: 100 pytest tests that import SciPy and pandas, and 2,000 CTest tests."""

import sys

from measure import VENV, Bench, Command, Row, measure, prepare, system_program, time_once

FILES = 10
TESTS_A_FILE = 10
TESTS = FILES * TESTS_A_FILE
CTEST_TESTS = 2_000

PYTEST_FILE = f"""\
import pandas
import pytest
import scipy.stats


@pytest.mark.parametrize("n", range({TESTS_A_FILE}))
def test_standardised(n):
    column = pandas.Series(range(n + 2), dtype="float64")
    assert scipy.stats.zscore(column).mean() == pytest.approx(0)
"""


def pytest_project(bench: Bench, name: str) -> str:
    """Each command has a copy, so that none gains or loses by another's caches."""
    bench.write(f"{name}/pytest.ini", "[pytest]\n")
    for number in range(FILES):
        bench.write(f"{name}/tests/test_{number}.py", PYTEST_FILE)
    return name


def xtask_pytest(bench: Bench, isolation: str, *, is_first: bool) -> Command:
    kind = "first" if is_first else "repeated"
    name = pytest_project(bench, f"{isolation}-{kind}")
    bench.write(f"{name}/xtask.toml", "version = 1\n")
    bench.write(
        f"{name}/tests/stats.test.toml",
        f"""\
[[test]]
name = "stats"
pytest = "."
python = "{VENV / "bin" / "python"}"
isolation = "{isolation}"
""",
    )
    forget = ["sh", "-c", 'rm -rf target/xtask/listings && exec "$@"', "sh"] if is_first else []
    words = [*forget, str(bench.xtask), "test", "-j2"]
    return Command(f"xtask {isolation}, {kind} run", words, bench.folder / name, "PASS [", TESTS)


def xdist(bench: Bench, *flags: str) -> Command:
    words = ["pytest", "-n2", *flags]
    folder = bench.folder / pytest_project(bench, "".join(words))
    return Command(" ".join(words), [*words, "-q"], folder, f"{TESTS} passed")


def process_a_test(bench: Bench) -> Command:
    folder = bench.folder / pytest_project(bench, "process-a-test")
    listed = prepare(["pytest", "--collect-only", "-q"], folder).splitlines()
    ids = bench.write("ids", "".join(f"{line}\n" for line in listed if "::" in line))
    words = ["xargs", "-a", str(ids), "-P2", "-n1", "pytest", "-q"]
    return Command("one pytest process a test", words, folder, "1 passed", TESTS)


def ctest_commands(bench: Bench) -> list[Command]:
    """Ours and CTest, on one build tree."""
    bench.write("ctest/xtask.toml", 'version = 1\n[backend.echo]\nsource = "echo"\n')
    bench.write("ctest/tests/echo.test.toml", '[[test]]\nname = "echo"\nctest = "echo"\n')
    bench.write(
        "ctest/echo/CMakeLists.txt",
        f"""\
cmake_minimum_required(VERSION 3.20)
project(echo NONE)
enable_testing()
foreach(n RANGE 1 {CTEST_TESTS})
  add_test(NAME echo${{n}} COMMAND "{system_program("echo", "coreutils")}" case ${{n}})
  set_tests_properties(echo${{n}} PROPERTIES PASS_REGULAR_EXPRESSION "case ${{n}}")
endforeach()
""",
    )
    project = bench.folder / "ctest"
    prepare([bench.xtask, "build"], project)
    tree = project / "target/xtask/backends/debug/echo/build"
    return [
        Command("xtask ctest", [bench.xtask, "test", "-j2"], project, "PASS [", CTEST_TESTS),
        Command("ctest -j2", ["ctest", "-j2"], tree, " Passed ", CTEST_TESTS),
    ]


def run(bench: Bench) -> list[Row]:
    commands = [
        xdist(bench),
        xdist(bench, "--forked"),
        xtask_pytest(bench, "session", is_first=True),
        xtask_pytest(bench, "session", is_first=False),
        xtask_pytest(bench, "fork", is_first=True),
        xtask_pytest(bench, "fork", is_first=False),
        *ctest_commands(bench),
    ]
    plain, forked, first_session, session, first_fork, fork, ours, ctest = measure(bench, commands)
    print("  one pytest process a test, once", file=sys.stderr)
    separate = time_once(process_a_test(bench), bench.folder / "output-process-a-test.log")
    return [
        Row(plain),
        Row(first_session, against=plain, at_most=1),
        Row(session, against=plain, at_most=1),
        Row(forked),
        Row(first_fork, against=forked, at_most=1),
        Row(fork, against=forked, at_most=1),
        Row(separate, against=first_fork, at_least=10),
        Row(separate, against=fork, at_least=10),
        Row(ctest),
        Row(ours, against=ctest, at_most=1),
    ]
