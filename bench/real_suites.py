"""ExecuTorch's `ops/test_abs.py` and ONNX's node tests at `-j2`, each one file, with `spread = "test"`.

Every run of xtask is a first one, with no listing and no times from before.
"""

import dataclasses
import json
import re
from pathlib import Path

import frameworks
from measure import Bench, BenchError, Command, Row, measure, prepare

PIPELINES = "executorch.backends.arm.test.tester.test_pipeline"

ONNX_TESTS = """\
import onnx.backend.test
import onnxruntime.backend

suite = onnx.backend.test.BackendTest(onnxruntime.backend, __name__)
OnnxBackendNodeModelTest = suite.test_cases["OnnxBackendNodeModelTest"]
"""

XDIST_LINE = re.compile(r"^\[gw\d\] \[ *\d+%\] ([A-Z]+) \S*?\.py::(\S+)", re.MULTILINE)
STATUSES = {"PASSED": "passed", "FAILED": "failed", "SKIPPED": "skipped", "XFAIL": "xfailed"}


@dataclasses.dataclass(frozen=True)
class Suite:
    name: str
    python: Path
    file: Path
    preload: list[str]
    exit_code: int


def xdist(bench: Bench, suite: Suite) -> Command:
    words = [*frameworks.with_programs_of(suite.python), suite.python, "-m", "pytest", suite.file]
    words += ["--tb=short", "-p", "no:cacheprovider"]
    prepare([*words, "--collect-only"], bench.folder)  # to warm up
    label = f"{suite.name}, pytest -n2"
    return Command(label, [*words, "-n2", "-v"], bench.folder, " items]", 1, suite.exit_code)


def ours(bench: Bench, suite: Suite, preload: list[str]) -> Command:
    name = f"{suite.name}-{len(preload)}"
    project = bench.write(f"{name}/xtask.toml", "version = 1\n").parent
    bench.write(
        f"{name}/tests/s.test.toml",
        f"""\
[[test]]
name = "suite"
pytest = "{suite.file}"
python = "{suite.python}"
args = ["-p", "no:cacheprovider"]
timeout = "300s"
spread = "test"
preload = {json.dumps(preload)}
""",
    )
    forget = ["sh", "-c", 'rm -rf target && exec "$@"', "sh"]
    words = [*frameworks.with_programs_of(suite.python), *forget, bench.xtask, "test", "-j2"]
    label = f"{suite.name}, xtask{' with preload' if preload else ''}"
    return Command(label, words, project, " Starting ", 1, suite.exit_code)


def compare_verdicts(bench: Bench, theirs: Path, command: Command) -> None:
    wanted = {name: STATUSES.get(word) for word, name in XDIST_LINE.findall(theirs.read_text())}
    report = prepare(["sh", "-c", '"$0" report --json || true', bench.xtask], command.cwd)
    cases = json.loads(report)["cases"]
    seen = {case["id"].partition(".py::")[2]: case["status"] for case in cases}
    if seen != wanted or not seen:
        raise BenchError(f"{command.label}: the verdicts differ: {seen.items() ^ wanted.items()}")


def rows_of(bench: Bench, suite: Suite) -> list[Row]:
    own = [ours(bench, suite, [])]
    if suite.preload:
        own.append(ours(bench, suite, suite.preload))
    theirs, *figures = measure(bench, [xdist(bench, suite), *own], warms_up=False)
    for command in own:
        compare_verdicts(bench, bench.log_of(0), command)
    return [Row(theirs), *(Row(it, against=theirs, at_most=0.85) for it in figures)]


def run(bench: Bench) -> list[Row]:
    bench = bench.with_few_rounds()
    python = frameworks.executorch()
    abs_tests = frameworks.arm_tests(python) / "ops" / "test_abs.py"
    bench.write("nodes/pytest.ini", "[pytest]\n")
    nodes = bench.write("nodes/test_nodes.py", ONNX_TESTS)
    suites = [
        Suite("ExecuTorch", python, abs_tests, [PIPELINES], exit_code=0),
        Suite("ONNX", frameworks.onnx(), nodes, [], exit_code=1),
    ]
    return [row for suite in suites for row in rows_of(bench, suite)]
