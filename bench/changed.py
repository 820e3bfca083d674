"""2,000 cases of `echo`, when nothing has changed since they passed."""

from measure import Bench, Command, Row, measure
from runner import CASES, xtask_project


def run(bench: Bench) -> list[Row]:
    folder = bench.folder / xtask_project(bench, CASES)
    test = [str(bench.xtask), "test", "-j2"]
    commands = [
        Command("xtask test", test, folder, "PASS", CASES),
        Command("xtask test --changed", [*test, "--changed"], folder, "cached]", CASES),
    ]
    whole, unchanged = measure(bench, commands)
    return [Row(unchanged), Row(whole, against=unchanged, at_least=10)]
