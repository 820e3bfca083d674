"""2,000 passing cases of a C program of the project, one at a time, with and without the library that takes stacks."""

from measure import Bench, Command, Row, measure, prepare

CASES = 2_000

SUITE = f"""[[test]]
name = "t"
params.n = {list(range(CASES))}
run = "./program"
"""


def run(bench: Bench) -> list[Row]:
    folder, test = bench.folder, [str(bench.xtask), "test", "-j1"]
    bench.write("xtask.toml", "version = 1\n")
    bench.write("tests/s.test.toml", SUITE)
    bench.write("program.c", "int main(void) { return 0; }\n")
    prepare(["cc", "program.c", "-o", "tests/program"], folder)
    commands = [
        Command("XTASK_STACKS=0", ["env", "XTASK_STACKS=0", *test], folder, "PASS", CASES),
        Command("xtask test", ["env", "XTASK_STACKS=1", *test], folder, "PASS", CASES),
    ]
    without, with_stacks = measure(bench, commands)
    return [Row(without), Row(with_stacks, against=without)]
