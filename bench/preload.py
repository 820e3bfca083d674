"""`preload`: eight workers on 32 tests that import torch and wait, and one ExecuTorch test after an edit."""

import json
import shutil
import signal
import subprocess
import time
from pathlib import Path
from typing import IO

import frameworks
from measure import (
    Bench,
    BenchError,
    Command,
    Figures,
    Row,
    environment,
    measure,
    summary,
    time_once,
)
from real_suites import PIPELINES

TESTS = 32
ONE_TEST = "test_abs_tosa_INT[randn_1d]"

WAITING_TESTS = f"""\
import time

import pytest
import torch


@pytest.mark.parametrize("n", range({TESTS}))
def test_on_a_device(n):
    time.sleep(0.25)
    assert torch.tensor(n).item() == n
"""


def write_project(bench: Bench, name: str, python: Path, module: str) -> Path:
    bench.write(f"{name}/pytest.ini", "[pytest]\n")
    bench.write(
        f"{name}/tests/s.test.toml",
        f"""\
[[test]]
name = "suite"
pytest = "."
python = "{python}"
spread = "test"
preload = {json.dumps([module])}
""",
    )
    return bench.write(f"{name}/xtask.toml", "version = 1\n").parent


def waiting(bench: Bench, python: Path) -> list[Row]:
    project = write_project(bench, "waiting", python, "torch")
    bench.write("waiting/tests/test_waiting.py", WAITING_TESTS)
    forget = ["sh", "-c", 'rm -rf target/xtask/listings && exec "$@"', "sh"]
    commands = [
        Command("pytest -n8", [python, "-m", "pytest", "-q", "-n8"], project, f"{TESTS} passed"),
        Command("xtask -j8", [*forget, bench.xtask, "test", "-j8"], project, "PASS [", TESTS),
    ]
    theirs, ours = measure(bench, commands)
    return [Row(theirs), Row(ours, against=theirs, at_most=0.4)]


def await_pass(output: IO[str]) -> None:
    """Reads one run of `--watch`, in which the test must really have run."""
    lines = []
    for line in output:
        lines.append(line)
        if " Watching " in line:
            break
    if sum("PASS [" in line for line in lines) != 1:
        raise BenchError(f"the test did not pass under --watch:\n{''.join(lines)}")


def edited(bench: Bench, python: Path) -> list[Row]:
    """Ours is timed from the edit until the run is over."""
    project = write_project(bench, "edited", python, PIPELINES)
    tests = frameworks.arm_tests(python)
    shutil.copy(tests / "conftest.py", project / "tests")
    file = Path(shutil.copy(tests / "ops" / "test_abs.py", project / "tests"))
    on_path = frameworks.with_programs_of(python)
    words = [*on_path, python, "-m", "pytest", "-q", "-p", "no:cacheprovider"]
    words += [f"{file}::{ONE_TEST}"]
    plain = Command("pytest, one test", words, project, "1 passed")
    theirs, ours = [], []
    with subprocess.Popen(
        [*on_path, bench.xtask, "test", "--watch", ONE_TEST],
        cwd=project,
        env=environment(),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as watching:
        assert watching.stdout is not None
        try:
            await_pass(watching.stdout)
            for number in range(bench.repetitions):
                theirs.append(time_once(plain, bench.log_of(0)))
                start = time.perf_counter()
                file.write_text(f"{file.read_text()}\nEDIT = {number}\n")
                await_pass(watching.stdout)
                ours.append(Figures("xtask --watch", time.perf_counter() - start))
        finally:
            watching.send_signal(signal.SIGTERM)
    return [Row(summary(ours)), Row(summary(theirs), against=summary(ours), at_least=3)]


def run(bench: Bench) -> list[Row]:
    python = frameworks.executorch()
    return waiting(bench, python) + edited(bench, python)
