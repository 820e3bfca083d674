"""100 verdicts each of `max_ratio = 1.05` on the sample matmul: as fast, 10% and 20% slower."""

import json
import subprocess
from collections import Counter

from measure import ROOT, Bench, BenchError, Count, environment, prepare

COMPARISONS, ROUNDS, ROWS = 100, 15, 100
MANIFEST = f"""
backend.host.source = "{ROOT}/resources/host"
backend.simd.source = "{ROOT}/backends/simd"
target.base = {{ backend = "simd", vars.rows = {ROWS} }}
target.same = {{ extends = "base" }}
target.slower-10 = {{ backend = "simd", vars.rows = {ROWS * 11 // 10} }}
target.slower-20 = {{ backend = "simd", vars.rows = {ROWS * 12 // 10} }}
"""
TEST = """
[[test]]
name = "{target}"
targets = ["{target}"]
uses = ["host"]
params.number = {numbers}
run = "%{{exe.host}} matmul %{{var.rows}}.npy b.npy --plugin %{{plugin}} --time 10"
rounds = {rounds}
metrics.ms = {{ regex = 'runs: ([0-9.]+) ms', against = "base", max_ratio = 1.05 }}
"""


def verdicts(bench: Bench, target: str) -> Counter[str]:
    numbers = list(range(COMPARISONS))
    bench.write("tests/noise.test.toml", TEST.format(target=target, numbers=numbers, rounds=ROUNDS))
    words = [str(bench.xtask), "test", "--release", "--json"]
    done = subprocess.run(
        words, cwd=bench.folder, env=environment(), capture_output=True, text=True, check=False
    )
    cases = json.loads(done.stdout)["cases"] if done.stdout else []
    judged = [case for case in cases if case["target"] == target and case.get("metrics")]
    if len(judged) != COMPARISONS:
        raise BenchError(f"{len(judged)} cases of {target} were measured:\n{done.stderr}")
    return Counter(case["status"] for case in judged)


def run(bench: Bench) -> list[Count]:
    bench.write("xtask.toml", MANIFEST)
    (bench.folder / "tests").mkdir()
    shapes = {"b": "256x256"} | {str(rows): f"{rows}x256" for rows in (100, 110, 120)}
    steps = [f'"$XTASK_EXE_HOST" gen --shape {it} --out {name}.npy' for name, it in shapes.items()]
    script = " && ".join(steps)
    prepare([bench.xtask, "exec", "--release", "--", "sh", "-c", script], bench.folder / "tests")
    same, by_10, by_20 = (verdicts(bench, name) for name in ("same", "slower-10", "slower-20"))
    return [
        Count("As fast: failed or error", COMPARISONS - same["passed"], at_most=2),
        Count("10% slower: failed", by_10["failed"], at_least=80),
        Count("10% slower: error", by_10["error"]),
        Count("20% slower: failed", by_20["failed"], at_least=95),
        Count("20% slower: error", by_20["error"]),
    ]
