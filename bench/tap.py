"""A program that prints 20,000 or 200,000 TAP results, each of which becomes a case."""

from measure import Bench, Command, Row, measure, system_program


def commands(bench: Bench, results: int) -> list[Command]:
    """prove, and ours."""
    project = bench.folder / str(results)
    lines = (f"ok {number} - matmul m={number} n=64\n" for number in range(1, results + 1))
    bench.write(f"{results}/tests/results.tap", f"1..{results}\n{''.join(lines)}")
    bench.write(f"{results}/xtask.toml", "version = 1\n")
    bench.write(
        f"{results}/tests/kernels.test.toml",
        '[[test]]\nname = "kernels"\nrun = "cat results.tap"\ncases_from = "tap"\n',
    )
    prove = [str(system_program("prove", "perl")), "--exec", "cat", "tests/results.tap"]
    counted = f"its cases: {results} passed"
    return [
        Command(f"prove, {results:,}", prove, project, f"Tests={results},"),
        Command(f"xtask, {results:,}", [bench.xtask, "test"], project, counted),
    ]


def run(bench: Bench) -> list[Row]:
    prove_few, few, prove_many, many = measure(
        bench, [*commands(bench, 20_000), *commands(bench, 200_000)]
    )
    return [
        Row(prove_few),
        Row(few, against=prove_few),
        Row(prove_many),
        Row(many, against=prove_many, at_most=0.25, under_mb=300),
        Row(many, against=few, at_most=11),
    ]
