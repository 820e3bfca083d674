"""GoogleTest binaries of 2,000 and 20,000 trivial tests, with `isolation = "session"` at `-j2`."""

from measure import Bench, Command, Row, measure, prepare, system_program

SOURCE = """\
#include <gtest/gtest.h>
struct Kernel : testing::TestWithParam<int> {};
TEST_P(Kernel, Works) { EXPECT_GE(GetParam(), 0); }
INSTANTIATE_TEST_SUITE_P(Sizes, Kernel, testing::Range(0, TESTS));
"""


def commands(bench: Bench, tests: int) -> list[Command]:
    """The bare binary, and ours."""
    project = bench.folder / str(tests)
    bench.write(f"{tests}/unit.cc", SOURCE)
    bench.write(f"{tests}/xtask.toml", "version = 1\n")
    bench.write(
        f"{tests}/tests/unit.test.toml",
        '[[test]]\nname = "unit"\ngtest = "../unit"\nisolation = "session"\n',
    )
    libraries = ["-lgtest", "-lgtest_main", "-pthread"]
    compiler = system_program("c++", "g++")
    prepare([compiler, f"-DTESTS={tests}", "unit.cc", "-o", "unit", *libraries], project)
    return [
        Command(f"the binary, {tests:,} tests", [project / "unit"], project, " OK ]", tests),
        Command(f"xtask, {tests:,} tests", [bench.xtask, "test", "-j2"], project, "PASS [", tests),
    ]


def run(bench: Bench) -> list[Row]:
    bare_few, few, bare_many, many = measure(
        bench, [*commands(bench, 2_000), *commands(bench, 20_000)]
    )
    return [
        Row(bare_few),
        Row(few, against=bare_few),
        Row(bare_many),
        Row(many, against=bare_many, at_most=10),
        Row(many, against=few, at_most=11),
    ]
