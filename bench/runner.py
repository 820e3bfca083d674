"""Cases of `echo` with one log assertion each, two at a time; 2,000 unless the row says more."""

from measure import Bench, Command, Row, measure, system_program

CASES = 2_000

PYTEST_FILE = f"""\
import subprocess

import pytest


@pytest.mark.parametrize("n", range({CASES}))
def test_echo(n):
    done = subprocess.run(["echo", "case", str(n)], capture_output=True, text=True, check=True)
    assert f"case {{n}}" in done.stdout
"""

LIT_CONFIG = """\
import lit.formats

config.name = "echo"
config.suffixes = [".test"]
config.test_format = lit.formats.ShTest()
"""


def xtask_project(bench: Bench, cases: int) -> str:
    name = f"xtask-{cases}"
    bench.write(f"{name}/xtask.toml", "version = 1\n")
    bench.write(
        f"{name}/tests/echo.test.toml",
        f"""\
[[test]]
name = "echo"
params.n = {list(range(cases))}
run = "echo case %{{param.n}}"
expect.contains = ["case %{{param.n}}"]
""",
    )
    return name


def xtask_test(bench: Bench, label: str, cases: int) -> Command:
    project = bench.folder / xtask_project(bench, cases)
    return Command(label, [bench.xtask, "test", "-j2"], project, "PASS [", cases)


def xtask_list(bench: Bench, cases: int) -> Command:
    project = bench.folder / xtask_project(bench, cases)
    return Command(f"xtask list, {cases:,}", [bench.xtask, "list"], project, "::echo[n:", cases)


def xargs(bench: Bench) -> Command:
    numbers = bench.write("numbers", "".join(f"{n}\n" for n in range(CASES)))
    words = ["xargs", "-a", str(numbers), "-P2", "-n1", "echo", "case"]
    return Command("xargs -P2", words, bench.folder, "case ", CASES)


def ctest(bench: Bench) -> Command:
    echo = system_program("echo", "coreutils")
    tests = (
        f'add_test(echo{n} "{echo}" case {n})\n'
        f'set_tests_properties(echo{n} PROPERTIES PASS_REGULAR_EXPRESSION "case {n}")\n'
        for n in range(CASES)
    )
    folder = bench.write("ctest/CTestTestfile.cmake", "".join(tests)).parent
    return Command("CTest", ["ctest", "-j2"], folder, " Passed ", CASES)


def pytest(bench: Bench) -> Command:
    bench.write("pytest/pytest.ini", "[pytest]\n")
    folder = bench.write("pytest/test_echo.py", PYTEST_FILE).parent
    return Command("pytest-xdist", ["pytest", "-q", "-n2"], folder, f"{CASES} passed in")


def lit(bench: Bench) -> Command:
    filecheck = system_program("FileCheck-19", "llvm-19-tools")
    # By its path, so that lit starts it as the others do, instead of using its own built-in.
    echo = system_program("echo", "coreutils")
    for n in range(CASES):
        bench.write(f"lit/{n}.test", f"RUN: {echo} case {n} | {filecheck} %s\nCHECK: case {n}\n")
    folder = bench.write("lit/lit.cfg", LIT_CONFIG).parent
    return Command("lit with FileCheck", ["lit", "-j2", "."], folder, "PASS: echo ::", CASES)


def run(bench: Bench) -> list[Row]:
    commands = [
        xargs(bench),
        xtask_test(bench, "xtask test", CASES),
        ctest(bench),
        pytest(bench),
        lit(bench),
        xtask_test(bench, "xtask test, 20,000", 20_000),
        xtask_list(bench, 100_000),
    ]
    floor, ours, by_ctest, by_pytest, by_lit, tenfold, listing = measure(bench, commands)
    return [
        Row(floor),
        Row(ours, against=floor, at_most=1),
        Row(by_ctest, against=ours, at_least=2),
        Row(by_pytest, against=ours, at_least=4),
        Row(by_lit, against=ours, at_least=4),
        Row(tenfold, against=ours, at_most=11),
        Row(listing, against=ours, at_most=1, under_mb=200),
    ]
