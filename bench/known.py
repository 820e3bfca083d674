"""`list` of 100,000 cases, without known results and with an entry for each.
1,000 of the entries are patterns, and the cases that they match are known as skipped."""

from measure import Bench, Command, Row, measure

OPERATORS, SHAPES = 1000, 100
CASES = OPERATORS * SHAPES
SUITE = f"""\
[[test]]
name = "op"
params = {{ name = {[f"op{number}" for number in range(OPERATORS)]}, shape = {list(range(SHAPES))} }}
run = "echo %{{target}}"
"""


def known_file() -> str:
    lines = ["[status]"]
    for operator in range(OPERATORS):
        # Half of the patterns start with the wildcard, which no index by prefix would help.
        start = "*" if operator % 2 else "tests/ops::op[npu"
        lines.append(f'"{start},name:op{operator},*]" = "skipped"')
        for shape in range(1, SHAPES):
            lines.append(f'"tests/ops::op[npu,name:op{operator},shape:{shape}]" = "failed"')
    return "\n".join(lines) + "\n"


def run(bench: Bench) -> list[Row]:
    for name, key in {"plain": "", "known": 'known = "known"\n'}.items():
        bench.write(f"{name}/xtask.toml", f"{key}[target.npu]\n")
        bench.write(f"{name}/tests/ops.test.toml", SUITE)
    bench.write("known/known/npu.toml", known_file())
    words = [str(bench.xtask), "list"]
    commands = [
        Command("xtask list", words, bench.folder / "plain", "tests/ops::op[", CASES),
        Command("with 100,000 entries", words, bench.folder / "known", "known as", OPERATORS),
    ]
    plain, known = measure(bench, commands)
    return [Row(plain), Row(known, against=plain, at_most_ms_more=1000)]
