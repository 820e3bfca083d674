//! `test --coverage`, with the real compilers and gcov, held to gcovr.

use std::collections::BTreeMap;

use serde_json::json;

use crate::audit::shell;
use crate::browser::Browser;
use crate::dist::run;
use crate::sandbox::{Outcome, Sandbox};
use crate::tools::{path_with_cmake, python_with_gcovr};

pub const CMAKE: &str = "cmake_minimum_required(VERSION 3.20)
project(ops C CXX)
add_compile_options(-Wall -Wextra -Wpedantic -Werror)
add_library(ops SHARED src/ops.cpp)
add_library(unused MODULE src/unused.c)
add_executable(host src/host.cpp)
target_link_libraries(host ops)
";
pub const HEADER: &str = "#define SCALE 2
template <class T> T twice(T value) {
    return value * SCALE;
}
extern \"C\" int add(int a);
extern \"C\" int mul(int a);
";
pub const OPS: &str = "#include \"ops.h\"
static int first() {
    return 1;
}
static int one = first();
int add(int a) {
    return a + one;
}
int mul(int a) {
    if (a < 0) {
        return (int)twice(1.5);
    }
    if (a > 99) return 0; // LCOV_EXCL_LINE
    return twice(a);
}
";
const HOST: &str = "#include <stdio.h>
#include \"ops.h\"
int main(int, char **words) {
    printf(\"=%d\\n\", words[1][0] == 'a' ? add(3) : mul(3));
}
";
pub const MANIFEST: &str = "backend.ops.source = '.'\n";
pub const SUITE: &str = "[[test]]\nname = 'add'\nrun = '%{exe.host} add'\nexpect.contains = '=4'\n\
                         [[test]]\nname = 'mul'\nrun = '%{exe.host} mul'\nexpect.contains = '=6'\n";

/// A repository with one commit on `main`.
pub fn project(manifest: &str, suite: &str) -> Sandbox {
    let sandbox = Sandbox::project(&format!("{MANIFEST}{manifest}"), suite);
    sandbox.write("CMakeLists.txt", CMAKE).write("src/ops.h", HEADER).write("src/ops.cpp", OPS);
    sandbox.write("src/host.cpp", HOST).write("src/unused.c", "int unused(void) {\n    return 0;\n}\n");
    shell(&sandbox, "git init -q -b main");
    commit(&sandbox);
    sandbox
}

pub fn commit(sandbox: &Sandbox) {
    shell(sandbox, "git add -A && git -c user.name=t -c user.email=t@t commit -qm edit");
}

pub fn edit(sandbox: &Sandbox, path: &str, from: &str, to: &str) {
    let text = sandbox.read(path);
    assert!(text.contains(from), "{path} lacks {from}");
    sandbox.write(path, text.replacen(from, to, 1));
}

pub fn run_with(sandbox: &Sandbox, line: &str, variables: &[(&str, &str)]) -> Outcome {
    sandbox.run_with(line, &[&[("PATH", &*path_with_cmake())], variables].concat())
}

/// By file and line.
fn counts_in(lcov: &str) -> BTreeMap<(String, u64), u64> {
    let (mut counts, mut file) = (BTreeMap::new(), "");
    for line in lcov.lines() {
        file = line.strip_prefix("SF:").unwrap_or(file);
        if let Some((line, count)) = line.strip_prefix("DA:").and_then(|rest| rest.split_once(',')) {
            counts.insert((file.to_owned(), line.parse().unwrap()), count.parse().unwrap());
        }
    }
    counts
}

fn agrees_with_gcovr(variables: &[(&str, &str)], gcov: &str) {
    let sandbox = project("", SUITE);
    let outcome = run_with(&sandbox, "test --coverage=../ours.info --json -j2", variables);
    let ours = counts_in(&sandbox.read("../ours.info"));
    let covered = ours.values().filter(|count| **count > 0).count();
    let totals = &outcome.exits(0).json()["coverage"];
    assert_eq!([&totals["lines"], &totals["covered"]], [ours.len(), covered]);
    let count_at = |file: &str, line: u64| ours[&(file.to_owned(), line)];
    assert_eq!([count_at("src/unused.c", 2), count_at("src/ops.cpp", 3), count_at("src/ops.cpp", 11)], [0, 2, 0]);

    let (tree, python) = ("target/xtask/backends/debug-coverage/ops/build", python_with_gcovr());
    let gcovr = format!("'{python}' -m gcovr -f src --gcov-executable '{gcov}' --json - {tree}");
    let report = shell(&sandbox, &format!("({tree}/host add && {tree}/host mul) >&2 && {gcovr}")).json();
    let mut theirs = BTreeMap::new();
    for file in report["files"].as_array().unwrap() {
        for line in file["lines"].as_array().unwrap().iter().filter(|line| line["gcovr/excluded"] != true) {
            let place = (file["file"].as_str().unwrap().to_owned(), line["line_number"].as_u64().unwrap());
            *theirs.entry(place).or_default() += line["count"].as_u64().unwrap();
        }
    }
    assert_eq!(ours, theirs);
    // What was just run by hand has left counts beside the objects.
    run_with(&sandbox, "test --coverage=../ours.info", variables).exits(0);
    assert_eq!(counts_in(&sandbox.read("../ours.info")), theirs);
}

#[test]
fn every_line_and_count_is_gcovrs() {
    agrees_with_gcovr(&[], "gcov");
}

pub const CLANG: [(&str, &str); 2] = [("CC", "clang-19"), ("CXX", "clang++-19")];

#[test]
#[ignore = "needs clang-19"]
fn every_line_and_count_is_gcovrs_under_clang() {
    agrees_with_gcovr(&CLANG, "llvm-cov-19 gcov");
}

fn with_untested_change(manifest: &str) -> Sandbox {
    let sandbox = project(manifest, SUITE);
    shell(&sandbox, "git checkout -qb work && git mv src/ops.cpp 'src/o<p>s,.cpp'");
    edit(&sandbox, "CMakeLists.txt", "src/ops.cpp", "src/o<p>s,.cpp");
    edit(
        &sandbox,
        "src/o<p>s,.cpp",
        "return a + one;",
        "if (a == 7) {\n        a++;\n        a++;\n    }\n    return one + a;",
    );
    commit(&sandbox);
    edit(&sandbox, "src/unused.c", "return 0", "return 1");
    sandbox.write("src/stray.c", "int stray(void) { return 1; }\n");
    sandbox
}

#[test]
fn changed_lines_that_no_case_ran_are_listed_annotated_and_gated() {
    let sandbox = with_untested_change("coverage = { base = 'main', min_changed = 40.1 }");
    let outcome = run_with(&sandbox, "test --coverage=../c.xml --junit ../j.xml", &[("GITHUB_ACTIONS", "true")]);
    outcome.exits(1).says("Untested src/o<p>s,.cpp:8-9 in add  a++;").says("Untested src/unused.c:2 in unused");
    outcome.says("cases ran 40.0% of the changed lines (2 of 5), but `min_changed` is 40.1");
    outcome.says("src/stray.c has changed, but was not compiled with counters");
    outcome.says("::warning file=src/o<p>s%2C.cpp,line=8,endLine=9,title=Untested::");
    assert!(sandbox.read("../j.xml").contains("min_changed") && sandbox.read("../c.xml").contains("o&lt;p&gt;s"));
    run(&sandbox, "report").exits(1).says("Untested src/unused.c:2");

    edit(&sandbox, "xtask.toml", "40.1", "40");
    let uncovered = &run(&sandbox, "test --coverage --json").exits(0).json()["coverage"]["uncovered_changes"];
    assert_eq!(
        (uncovered.as_array().unwrap().len(), &uncovered[2]),
        (3, &json!({ "file": "src/unused.c", "line": 2 }))
    );
    edit(&sandbox, "xtask.toml", "'main'", "'origin/main'");
    run(&sandbox, "test --coverage").exits(4).says("no merge base with `origin/main`").says("fetch-depth");
}

#[test]
fn an_untested_change_is_seen_wherever_its_source_is_compiled_from() {
    let layouts = [
        ("k.c", "add_library(k k.c)\ntarget_compile_options(k PRIVATE -ffile-prefix-map=${CMAKE_SOURCE_DIR}=.)", ""),
        ("k.c", "configure_file(k.c avx2.c COPYONLY)\nadd_library(k ${CMAKE_BINARY_DIR}/avx2.c)", ""),
        ("k.c", "add_library(k link.c)", "ln -s k.c link.c"),
        ("k.def", "add_library(k all.c)", "echo '#include \"k.def\"' > all.c"),
        (
            "sub/k.c",
            "add_library(k sub/k.c)",
            "cd sub; git init -q; git add .; git -c user.name=t -c user.email=t@t commit -qm k",
        ),
    ];
    for (file, cmake, script) in layouts {
        let sandbox = project("coverage.min_changed = 1", SUITE);
        sandbox.write("CMakeLists.txt", format!("{CMAKE}{cmake}")).write(file, "int k(void) {\n    return 1;\n}\n");
        shell(&sandbox, script);
        commit(&sandbox);
        edit(&sandbox, file, "1", "2");
        run(&sandbox, "test --coverage").exits(1).says(&format!("Untested {file}:2 in k"));
    }
}

#[test]
#[ignore = "needs lcov"]
fn genhtml_and_diff_cover_read_the_files() {
    let sandbox = with_untested_change("");
    run(&sandbox, "test --coverage=../c.info").exits(0);
    run(&sandbox, "report --coverage=../c.xml").exits(0);
    shell(&sandbox, "genhtml -o ../html ../c.info").says("lines.").never_says("WARNING");
    for file in ["c.info", "c.xml"] {
        let program = format!("'{}' -m diff_cover.diff_cover_tool", python_with_gcovr());
        shell(&sandbox, &format!("{program} --compare-branch main ../{file}")).says("Missing lines 8-9");
    }
}

#[test]
fn shards_merge_and_only_together_meet_the_minimum() {
    let sandbox = project("coverage.sources = 'src/ops.*'\ncoverage.min = 85", SUITE);
    edit(&sandbox, "src/ops.cpp", "(int)twice(1.5)", "0");
    let whole = run(&sandbox, "test --coverage=../whole.info --json --run-dir ../whole").exits(0).json();
    for shard in 1..=2 {
        let printed = run(
            &sandbox,
            &format!("test --coverage --shard {shard}/2 --timings ../whole --run-dir ../s{shard} --json"),
        );
        assert!(printed.exits(0).json()["coverage"]["covered"].as_u64() < whole["coverage"]["covered"].as_u64());
        sandbox.write(&format!("../{shard}.json"), &printed.stdout);
    }
    let merged = run(&sandbox, "report ../s1 ../s2 --coverage=../merged.info --json");
    assert_eq!(merged.exits(0).json()["coverage"], whole["coverage"]);
    assert_eq!(sandbox.read("../merged.info"), sandbox.read("../whole.info"));
    run(&sandbox, "report ../1.json ../2.json").exits(1).says("the coverage of shard 1 is missing");

    edit(&sandbox, "xtask.toml", "85", "99");
    run(&sandbox, "test --coverage --shard 1/2 --timings ../whole --run-dir ../s1").exits(0);
    run(&sandbox, "report ../s1 ../s2").exits(1).says("but `min` is 99");
    edit(&sandbox, "src/ops.cpp", "a + one", "one + a");
    run(&sandbox, "test --coverage --shard 1/2 --timings ../whole --run-dir ../s1").exits(0);
    run(&sandbox, "report ../s1 ../s2").exits(1).says("src/ops.cpp is not the same file in all runs");
}

#[test]
fn a_backend_without_tests_is_not_covered_and_nothing_to_count_is_not_green() {
    let sandbox = project("backend.lonely.source = 'lonely'", "[[test]]\nname = 't'\nrun = '%{exe.ops:host} add'");
    let cmake = "cmake_minimum_required(VERSION 3.20)\nproject(lonely C)\nadd_library(lonely l.c)";
    sandbox.write("lonely/CMakeLists.txt", cmake).write("lonely/l.c", "int l(void) { return 1; }\n");
    run(&sandbox, "test --coverage=../c.info").exits(0);
    assert_eq!(counts_in(&sandbox.read("../c.info"))[&("lonely/l.c".to_owned(), 1)], 0);

    run_with(&sandbox, "test --coverage", &[("GCOV", "absent")]).exits(4).says("needs `absent`");
    run_with(&sandbox, "test --coverage", &[("GCOV", "true")]).exits(4).says("gcov cannot read");
    run(&sandbox, "test --coverage --changed").exits(2).says("takes no --changed");
    sandbox.write("xtask.toml", format!("{MANIFEST}coverage.sources = 'scr/**'"));
    run(&sandbox, "test --coverage").exits(2).says("this glob matches no file");
    sandbox.write("xtask.toml", format!("{MANIFEST}coverage.min = 101"));
    run(&sandbox, "test --coverage").exits(2).says("from 0 to 100");
    let empty = Sandbox::project("", "[[test]]\nname = 't'\nrun = 'true'");
    empty.run("test --coverage").exits(1).says("no line of C or C++ to count");
    empty.run("test").exits(0);
    empty.run("report --coverage=c.info").exits(2).says("these results have no coverage");
}

#[test]
#[ignore = "needs qemu-user and the cross compilers"]
fn emulators_and_boards_count_and_firmware_says_that_it_does_not() {
    let manifest = "
        backend.ops.source = '.'
        platform.arm64 = { toolchain = 'arm64.cmake', launcher = 'qemu-aarch64 -L /usr/aarch64-linux-gnu' }
        platform.m55.toolchain = 'm55.cmake'
        pool.boards = { slots = ['b'], connect = 'env -i PATH=/usr/bin:/bin', dir = '../board' }
        target.emulated = { backend = 'ops', platform = 'arm64' }
        target.board = { backend = 'ops', pool = 'boards' }
        target.firmware = { backend = 'ops', platform = 'm55' }";
    let suite = "[[test]]\nname = 'run'\ntargets = ['emulated', 'board']\nrun = '%{exe.host} %{target}'\n\
                 [[test]]\nname = 'image'\ntargets = ['firmware']\nrun = 'test -f %{image.host}'";
    let sandbox = Sandbox::project(manifest, suite);
    let toolchain = "set(CMAKE_SYSTEM_NAME Linux)\nset(CMAKE_C_COMPILER aarch64-linux-gnu-gcc)";
    let firmware = "set(CMAKE_SYSTEM_NAME Generic)\nset(CMAKE_C_COMPILER arm-none-eabi-gcc)\n\
                    set(CMAKE_EXE_LINKER_FLAGS_INIT --specs=nosys.specs)";
    sandbox.write("arm64.cmake", toolchain).write("m55.cmake", firmware);
    sandbox
        .write("CMakeLists.txt", "cmake_minimum_required(VERSION 3.20)\nproject(ops C)\nadd_executable(host host.c)");
    let source = "int e(void) { return 0; }\nint b(void) { return 0; }\n\
                  int main(int n, char **words) { return words[1][0] == 'e' ? e() : b(); }\n";
    sandbox.write("host.c", source);
    let outcome = run(&sandbox, "test --coverage=../c.info");
    outcome.exits(0).says("counts nothing in the backend ops for m55").says("firmware has none");
    assert_eq!(Vec::from_iter(counts_in(&sandbox.read("../c.info")).into_values()), [1, 1, 2]);
    run(&sandbox, "list --affected").exits(0).says("0 selected");
    edit(&sandbox, "host.c", "b(void) { return 0", "b(void) { return 1");
    run(&sandbox, "test --affected --json").exits(1).has(&["run[board] failed", "image[firmware] passed"]);
}

#[test]
#[ignore = "needs Chromium"]
fn the_report_shows_files_lines_and_who_runs_a_function() {
    let sandbox = with_untested_change("");
    run(&sandbox, "test --coverage --html report.html").exits(0);
    let mut browser = Browser::start(&sandbox);
    browser.open("report.html#view=coverage").shows(".card", "40% of 5 changed lines ran");
    assert_eq!(browser.texts(".files a")[..2], ["src/o<p>s,.cpp", "src/unused.c"]);
    browser.click(".cases a").shows(".line.wanted.failed", "a++;").shows(".function", "first is run by 2 cases");
    browser.eval("document.querySelectorAll('details.function')[1].open = true");
    browser.eval("new Promise(done => setTimeout(done))");
    browser.click(".function a").shows("dialog h2", "tests/s::add");
}
