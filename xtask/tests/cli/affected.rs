//! `test --affected`: which cases an edit reaches, and why.

use crate::audit::shell;
use crate::coverage::{CLANG, CMAKE, OPS, SUITE, commit, edit, project, run_with};
use crate::dist::run;
use crate::packages;
use crate::sandbox::{Outcome, Sandbox};
use crate::tools::{path_with_cmake, python_with_lit, python_with_pytest};

/// The last part of each selected id, with spaces between them.
fn names(outcome: &Outcome) -> String {
    let ids = outcome.exits(0).ids();
    Vec::from_iter(ids.iter().map(|id| id.rsplit("::").next().unwrap())).join(" ")
}

fn affected(sandbox: &Sandbox) -> String {
    names(&run(sandbox, "list --affected --json"))
}

/// Makes an edit, checks whom it affects and why, and takes it back.
fn check(sandbox: &Sandbox, (path, from, to): (&str, &str, &str), expected: &str, reason: &str) {
    let before = sandbox.read(path);
    edit(sandbox, path, from, to);
    let outcome = run(sandbox, "list --affected --json");
    assert_eq!(names(&outcome), expected, "{to}\n{}", outcome.stdout);
    outcome.says(reason);
    sandbox.write(path, before);
}

#[test]
fn an_edit_reaches_the_cases_that_ran_its_function_or_used_its_file() {
    let others = "[[test]]\nname = 'symbols'\nrun = 'nm %{lib.ops}'\n[[test]]\nname = 'plain'\nrun = 'true'\n\
                  [[test]]\nname = 'data'\nrun = 'true'\ninputs = ['../data.txt']";
    let sandbox = project("backend.ops.defines.UNUSED = 1", &format!("{SUITE}{others}"));
    let sandbox = &sandbox;
    sandbox.write("data.txt", "1").write("notes.txt", "1");
    let unmapped = run(sandbox, "test --affected");
    unmapped.exits(0).says("5 passed").says("there is no coverage map").says("test --coverage");
    run(sandbox, "test --coverage --timeout-scale 3").exits(0);
    let nothing = run_with(sandbox, "test --affected --json", &[("UNRELATED", "1")]);
    nothing.exits(0).says("no case of 5, so there is nothing to run").never_says("NOTHING WAS TESTED");
    assert_eq!(nothing.json()["deselected"]["--affected"], 5);
    run(sandbox, "report").exits(0);

    let all = "add mul symbols";
    check(sandbox, ("src/ops.cpp", "a + one", "one + a"), "add symbols", "add in src/ops.cpp changed");
    check(sandbox, ("src/ops.h", "value * SCALE", "SCALE * value"), "mul symbols", "twice in src/ops.h changed");
    check(sandbox, ("src/ops.cpp", "return 1;", "return 2;"), all, "first in src/ops.cpp changed");
    check(sandbox, ("src/ops.h", "SCALE 2", "SCALE 3"), all, "src/ops.h changed outside the bodies");
    check(sandbox, ("src/ops.cpp", "int add", "// Adds.\r\n\r\nint add"), "", "");
    check(sandbox, ("src/unused.c", "int unused", "int n; int unused"), "symbols", "src/unused.c");
    let undefined = ("src/unused.c", "return 0;", "int absent(void); return absent();");
    check(sandbox, undefined, all, "ops now needs the symbol absent");
    check(sandbox, ("notes.txt", "1", "2"), "add mul symbols plain", "notes.txt changed, and the test has no `inputs`");
    check(sandbox, ("data.txt", "1", "2"), "add mul symbols plain data", "\"data.txt changed\"");
    run_with(sandbox, "list --affected --release", &[]).says("5 selected").says("the map is of the debug build");
    let with_flags = run_with(sandbox, "list --affected --json", &[("CXXFLAGS", "-DNDEBUG")]);
    assert_eq!(names(with_flags.says("the compiler, flags or targets of ops changed")), all);

    edit(sandbox, "src/ops.cpp", "a + one", "a - one");
    let outcome = run(sandbox, "test --affected --json");
    outcome.exits(1).has(&["add failed", "symbols passed"]).says("because add in src/ops.cpp changed");
    assert_eq!(outcome.case("add")["affected_by"][0], "add in src/ops.cpp changed");
}

#[test]
fn a_test_that_may_compile_a_header_is_affected_by_its_functions() {
    let others = "[[test]]\nname = 'compiles'\nscript = 'cc --version; \"$XTASK_EXE_HOST\" add'\n\
                  [[test]]\nname = 'helped'\nrun = 'sh helper.sh %{exe.host}'\n\
                  [[test]]\nname = 'plain'\nscript = '\"$XTASK_EXE_HOST\" add | cat'";
    let sandbox = project("", &format!("{SUITE}{others}"));
    sandbox.write("tests/helper.sh", "\"$1\" add");
    run(&sandbox, "test --coverage").exits(0);
    check(&sandbox, ("src/ops.h", "value * SCALE", "SCALE * value"), "mul compiles helped", "twice in src/ops.h");
}

#[test]
fn a_nightly_map_serves_another_checkout_of_a_later_commit() {
    let fixture = "[fixture.made]\nrun = '%{exe.host} mul'\n[[test]]\nname = 'fixed'\nrun = 'ls %{fixture.made} %{tmp}'\n\
                   inputs = []";
    let nightly = project("", &format!("{SUITE}{fixture}"));
    let version = "execute_process(COMMAND git describe --always --dirty OUTPUT_VARIABLE V \
                   WORKING_DIRECTORY ${CMAKE_SOURCE_DIR} OUTPUT_STRIP_TRAILING_WHITESPACE)\n\
                   target_compile_definitions(ops PRIVATE V=\"${V}\" HERE=\"${CMAKE_BINARY_DIR}\")\n\
                   target_precompile_headers(ops PRIVATE <stdio.h>)";
    nightly.write("CMakeLists.txt", format!("{CMAKE}{version}"));
    commit(&nightly);
    let other = Sandbox::empty();
    for shard in 1..=2 {
        run(&nightly, &format!("test --coverage --shard {shard}/2 --run-dir ../maps/{shard}")).exits(0);
    }
    let from = nightly.root.display();
    shell(&other, &format!("git clone -q '{from}' . && cp -r '{from}/../maps' . && rm maps/*/.gitignore"));
    drop(nightly);
    other.write("src/ops.cpp", format!("// Moved.\n\n{}", OPS.replace("twice(a)", "twice(a + 0)")));
    shell(&other, "git -c user.name=t -c user.email=t@t commit -qam later");
    let path = format!("{}:/elsewhere", path_with_cmake());
    assert_eq!(names(&other.run_with("test --affected=maps --json", &[("PATH", &path)])), "mul fixed");
    shell(&other, "mv maps ..");
    assert_eq!(names(&run(&other, "list --affected=../maps/1 --affected=../maps/2 --json")), "mul fixed");
    run(&other, "list --affected=../maps/1").says("the map lacks it");
    for shard in 1..=2 {
        run(&other, &format!("test --affected=../maps --shard {shard}/2 --run-dir ../s{shard}")).exits(0);
    }
    run(&other, "report ../s1 ../s2").exits(0).says("2 passed");
    other.write("../maps/1/coverage-map.json", "{\"format\": 2}");
    run(&other, "test --affected=../maps").exits(2).says("its format is 2");
    other.write("../maps/1/coverage-map.json", "{\"form");
    run(&other, "test --affected=../maps").exits(2).says("coverage-map.json is no coverage map");
}

const LOSSES: &str = "#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>
#include \"ops.h\"
int main(int, char **words) {
    if (words[1][0] == 'f' && fork() > 0) return wait(0) < 0;
    mul(1);
    if (words[1][0] == 'a') abort();
    if (words[1][0] != 'r') _exit(0);
}
";

#[test]
fn a_case_whose_counts_are_in_doubt_always_runs() {
    let suite = "test = [
        { name = 'returns', run = '%{exe.host} r' },
        { name = 'exits', run = '%{exe.host} e' },
        { name = 'forks', run = '%{exe.host} f' },
        { name = 'survives', script = '! \"$XTASK_EXE_HOST\" a', uses = ['ops'], env.X = '%{exe.host}' },
        { name = 'fails', run = '%{exe.host} r', expect.exit = 3 },
    ]";
    let sandbox = project("", suite);
    sandbox.write("src/host.cpp", LOSSES);
    run(&sandbox, "test --coverage").exits(1);
    let outcome = run(&sandbox, "list --affected --json");
    assert_eq!(names(&outcome), "exits forks survives fails");
    outcome.says("did not write all its counts").says("did not end as expected");
}

#[test]
fn counts_of_a_cleared_environment_and_of_a_reference_reach_those_who_may_depend_on_them() {
    let suite = "[[test]]\nname = 'cleared'\nscript = '\"$HOST\" add; env -i \"$HOST\" mul'\nenv.HOST = '%{exe.host}'";
    let sandbox = project("", suite);
    run(&sandbox, "test --coverage").exits(0);
    assert_eq!(affected(&sandbox), "");
    check(&sandbox, ("src/ops.cpp", "twice(a)", "a + a"), "cleared", "mul in src/ops.cpp");

    let manifest = "target.a = { backend = 'ops', vars.op = 'add' }\ntarget.m = { backend = 'ops', vars.op = 'mul' }";
    let suite = "[[test]]\nname = 't'\ntargets = ['a', 'm']\nrun = '%{exe.host} %{var.op}'\n\
                 metrics.n = { regex = '=(\\d+)', against = 'a', max_ratio = 2 }";
    let sandbox = project(manifest, suite);
    run(&sandbox, "test --coverage").exits(0);
    edit(&sandbox, "src/ops.cpp", "a + one", "a - one");
    run(&sandbox, "test --affected --json").exits(1).has(&["t[a] passed", "t[m] failed"]);
}

#[test]
fn a_plugin_under_pytest_or_lit_is_counted_for_each_process() {
    let test = "import ctypes, os\nops = ctypes.CDLL(os.environ['OPS'])\n\
                def test_add(): assert ops.add(3) == 4\ndef test_mul(): assert ops.mul(3) == 6\n";
    let mut suite = String::new();
    for isolation in ["session", "fork", "process"] {
        suite += &format!(
            "[[test]]\nname = '{isolation}'\npytest = 'test_a.py'\npython = '{}'\nisolation = '{isolation}'\n\
             env.OPS = '%{{lib.ops}}'\n",
            python_with_pytest()
        );
        suite += if isolation == "fork" { "preload = ['json']\n" } else { "" };
    }
    suite += &format!("[[test]]\nname = 'lit'\nlit = 'lit'\npython = '{}'\nuses = ['ops']\n", python_with_lit());
    let sandbox = project("", &suite);
    let config = "import lit.formats\nconfig.name = 'l'\nconfig.suffixes = ['.t']\n\
                  config.test_format = lit.formats.ShTest()";
    sandbox.write("tests/test_a.py", test).write("tests/lit/lit.cfg.py", config);
    for op in ["add", "mul"] {
        sandbox.write(&format!("tests/lit/{op}.t"), format!("RUN: sh -c '\"$XTASK_EXE_HOST\" {op}'"));
    }
    run(&sandbox, "test --coverage").exits(0).says("8 passed");
    run(&sandbox, "list --affected").says("0 selected");
    check(&sandbox, ("src/ops.cpp", "twice(a)", "a + a"), "test_add test_mul test_mul test_mul mul.t", "mul in");
}

#[test]
#[ignore = "needs GoogleTest"]
fn googletest_and_ctest_are_counted_for_each_process() {
    let suite = "[[test]]\nname = 'each'\ngtest = '%{exe.unit}'\n[[test]]\nname = 'ctest'\nctest = 'ops'\n\
                 [[test]]\nname = 'shared'\ngtest = '%{exe.unit}'\nisolation = 'session'";
    let sandbox = project("", suite);
    let cmake = "find_package(GTest REQUIRED)\nadd_executable(unit src/unit.cpp)\nenable_testing()\n\
                 target_link_libraries(unit ops GTest::gtest_main)\nadd_test(NAME a COMMAND host add)\n\
                 add_test(NAME m COMMAND host mul)";
    let unit = "#include <gtest/gtest.h>\n#include \"ops.h\"\nTEST(Ops, Add) {\n    EXPECT_EQ(add(3), 4);\n}\n\
                TEST(Ops, Mul) {\n    EXPECT_EQ(mul(3), 6);\n}\n";
    sandbox.write("CMakeLists.txt", format!("{CMAKE}{cmake}")).write("src/unit.cpp", unit);
    run(&sandbox, "test --coverage -j1").exits(0).says("6 passed");
    assert_eq!(affected(&sandbox), "");
    check(&sandbox, ("src/ops.cpp", "twice(a)", "a + a"), "Ops.Mul m Ops.Add Ops.Mul", "mul in");
}

#[test]
fn a_packages_extension_is_counted_in_the_files_that_the_user_edits() {
    for system in [packages::SCIKIT_BUILD, packages::SETUPTOOLS] {
        let sandbox = packages::project(system, "");
        let import = "[[test]]\nname = 'import'\nuses = ['ops']\nrun = 'python -c \"import ops\"'";
        sandbox.write("tests/s.test.toml", format!("{}{import}", packages::SUITE));
        packages::run(&sandbox, "test --coverage=../c.info").exits(0);
        assert!(sandbox.read("../c.info").contains("SF:src/answer.c\nFN:1,answer\nFNDA:1,answer"), "{system}");
        let affected = || names(&packages::run(&sandbox, "list --affected --json"));
        assert_eq!(affected(), "", "{system}");
        edit(&sandbox, "src/answer.c", "42", "43");
        assert_eq!(affected(), "answer", "{system}");
        edit(&sandbox, "src/ops/__init__.py", "from", "X = 1\nfrom");
        assert_eq!(affected(), "answer import", "{system}");
    }
}

#[test]
fn an_edit_reaches_cases_through_generators_external_projects_and_tests_that_read_code() {
    let suite = format!(
        "{SUITE}inputs = []\n[[test]]\nname = 'mixed'\nscript = '\"$XTASK_EXE_HOST\" add; nm \"$XTASK_LIB_OPS\"'\n\
         [[test]]\nname = 'py'\npytest = 'test_a.py'\npython = '{}'",
        python_with_pytest()
    );
    let sandbox = project("", &suite);
    let cmake = "add_executable(gen gen.c)\nadd_custom_command(OUTPUT k.o COMMAND gen DEPENDS gen)\n\
                 target_sources(host PRIVATE k.o)\ninclude(ExternalProject)\nExternalProject_Add(e BUILD_ALWAYS 1 \
                 SOURCE_DIR ${CMAKE_SOURCE_DIR}/e CONFIGURE_COMMAND \"\" BUILD_COMMAND true INSTALL_COMMAND \"\")";
    let generator =
        "#include <stdlib.h>\nint main(void) {\n    return system(\"echo 'int k = 1;' | cc -xc -c - -o k.o\");\n}";
    sandbox.write("CMakeLists.txt", format!("{CMAKE}{cmake}")).write("gen.c", generator).write("e/e.c", "int e = 1;");
    sandbox.write("tests/test_a.py", "def test_lint(): assert 'goto' not in open('../src/ops.cpp').read()");
    run(&sandbox, "test --coverage").exits(0);
    assert_eq!(affected(&sandbox), "");
    check(&sandbox, ("src/ops.cpp", "twice(a)", "a + a"), "mul mixed test_lint", "mul in");
    check(&sandbox, ("gen.c", "k = 1", "k = 2"), "add mul mixed test_lint", "main in gen.c");
    check(&sandbox, ("e/e.c", "1", "2"), "add mul mixed test_lint", "e/e.c changed, which the build of ops reads");
}

#[test]
fn profiles_take_both_flags_as_switches_and_as_paths_from_the_root() {
    let profiles = "profile.night = { coverage = true, run-dir = 'night' }\nprofile.last.affected = true\n\
                    profile.pull = { affected = 'night', coverage = false }";
    let sandbox = project(profiles, SUITE);
    run(&sandbox, "-C tests test --profile night").exits(0).says("Covered");
    assert!(!sandbox.path("true").exists());
    for profile in ["last", "pull"] {
        run(&sandbox, &format!("-C tests test --profile {profile}"))
            .exits(0)
            .says("no case of 2")
            .never_says("Covered");
    }
    run(&sandbox, "bisect HEAD --affected").exits(2).says("bisect cannot take --affected");
}

#[test]
fn changed_starts_the_affected_cases_first_and_still_runs_all() {
    let sandbox = project("", SUITE);
    run(&sandbox, "test --coverage").exits(0);
    edit(&sandbox, "src/ops.cpp", "twice(a)", "a + a");
    let outcome = run(&sandbox, "test --changed -j1 --json");
    outcome.exits(0).has(&["add passed", "mul passed"]).never_says("affected_by");
    let [add, mul] = ["add", "mul"].map(|id| outcome.case(id)["ran"]["start"].as_f64().unwrap());
    assert!(mul < add);
}

#[test]
#[ignore = "needs clang-19"]
fn a_function_that_a_case_left_by_an_exception_is_one_that_it_ran() {
    let host = "static void check(int n) {\n    if (n == 2) throw n;\n}\n\
                static int op(int n) {\n    check(n);\n    if (n > 5) {\n        return 1;\n    }\n    return 2;\n}\n\
                int main(int n, char **) {\n    try { return op(n); } catch (int) { return 0; }\n}\n";
    for compilers in [&[][..], &CLANG] {
        let sandbox = project("", "[[test]]\nname = 'throws'\nrun = '%{exe.host} x'");
        sandbox.write("src/host.cpp", host);
        run_with(&sandbox, "test --coverage", compilers).exits(0);
        edit(&sandbox, "src/host.cpp", "    check(n);", "    check(n + 1);");
        run_with(&sandbox, "test --affected", compilers).exits(1);
    }
}
