"""300 cases of a library of 100 kernels in 20 files: `--coverage`, and `--affected` after one kernel's edit.

The peer runs the same instrumented program for each case and then gcovr, which gives no map.
"""

from measure import Bench, Command, Row, measure, prepare

FILES, KERNELS, SIZES = 20, 100, [1, 2, 3]
CASES = KERNELS * len(SIZES)
TREE = "target/xtask/backends/debug-coverage/ops/build"

CMAKE = """cmake_minimum_required(VERSION 3.20)
project(ops CXX)
file(GLOB sources kernels*.cpp)
add_library(ops SHARED ${sources})
add_executable(host host.cpp)
target_link_libraries(host ops)
"""
KERNEL = """float kernel{0}(int size) {{
    std::vector<float> values(size * 100000, {0});
    float sum = 0;
    for (float value : values) sum += value > 50 ? value : -value;
    return sum;
}}
"""
SUITE = f"""[[test]]
name = "t"
params = {{ kernel = {list(range(KERNELS))}, size = {SIZES} }}
run = "%{{exe.host}} %{{param.kernel}} %{{param.size}}"
inputs = []
"""


def write_project(bench: Bench) -> None:
    bench.write("xtask.toml", '[backend.ops]\nsource = "."\n')
    bench.write("tests/s.test.toml", SUITE)
    bench.write("CMakeLists.txt", CMAKE)
    for file in range(FILES):
        kernels = "".join(map(KERNEL.format, range(file, KERNELS, FILES)))
        bench.write(f"kernels{file}.cpp", f"#include <vector>\n{kernels}")
    names = [f"kernel{number}" for number in range(KERNELS)]
    bench.write(
        "host.cpp",
        "#include <cstdio>\n#include <cstdlib>\n"
        f"float {'(int), '.join(names)}(int);\n"
        f"float (*kernels[])(int) = {{{', '.join(names)}}};\n"
        "int main(int, char **words) {\n"
        '    printf("sum %f\\n", kernels[atoi(words[1])](atoi(words[2])));\n}\n',
    )
    bench.write("cases", "".join(f"{n} {size}\n" for n in range(KERNELS) for size in SIZES))


def run(bench: Bench) -> list[Row]:
    write_project(bench)
    folder, test = bench.folder, [str(bench.xtask), "test", "-j2"]
    by_hand = f"xargs -P2 -n2 {TREE}/host < cases && gcovr -j2 --lcov theirs.info {TREE}"
    ours, theirs = measure(
        bench,
        [
            Command(
                "xtask test --coverage", [*test, "--coverage=ours.info"], folder, "PASS", CASES
            ),
            Command("xargs -P2, then gcovr", ["sh", "-c", by_hand], folder, "sum ", CASES),
        ],
    )
    source = (folder / "kernels0.cpp").read_text()
    bench.write("kernels0.cpp", source.replace("sum = 0", "sum = 1", 1))
    prepare([bench.xtask, "build"], folder)
    whole, affected = measure(
        bench,
        [
            Command("xtask test", test, folder, "PASS", CASES),
            Command("xtask test --affected", [*test, "--affected"], folder, "PASS", len(SIZES)),
        ],
    )
    return [
        Row(theirs),
        Row(ours, against=theirs),
        Row(whole),
        Row(affected, against=whole),
    ]
