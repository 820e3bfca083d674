"""50,000 trivial pytest tests in 50 files. What counts is CPU time, beside plain pytest's."""

from measure import VENV, Bench, Command, Row, measure

FILES = 50
TESTS_A_FILE = 1_000
TESTS = FILES * TESTS_A_FILE

PYTEST_FILE = f"""\
import pytest


@pytest.mark.parametrize("n", range({TESTS_A_FILE}))
def test_trivial(n):
    assert n >= 0
"""


def run(bench: Bench) -> list[Row]:
    bench = bench.with_few_rounds()
    bench.write("pytest.ini", "[pytest]\n")
    for number in range(FILES):
        bench.write(f"tests/test_{number}.py", PYTEST_FILE)
    bench.write("xtask.toml", "version = 1\n")
    python = VENV / "bin" / "python"
    bench.write("tests/s.test.toml", f'[[test]]\nname = "s"\npytest = "."\npython = "{python}"\n')
    forget = ["sh", "-c", 'rm -rf target/xtask/listings && exec "$@"', "sh"]
    commands = [Command("pytest", ["pytest", "-q", "tests"], bench.folder, f"{TESTS} passed")]
    for jobs in "-j1", "-j2":
        words = [*forget, bench.xtask, "test", jobs]
        commands.append(Command(f"xtask {jobs}", words, bench.folder, "PASS [", TESTS))
    plain, *ours = measure(bench, commands, warms_up=False)
    return [Row(plain), *(Row(it, against=plain) for it in ours)]
