//! Existing GoogleTest, CTest and cargo suites. Each is also given to its own runner, whose verdicts we must match.

use std::collections::BTreeMap;
use std::process::Command;

use crate::sandbox::{Outcome, Sandbox};
use crate::tools::{path_with_cmake, program};

/// Each test's own id, and whether it passed, failed or was skipped.
fn verdicts(outcome: &Outcome) -> BTreeMap<String, &'static str> {
    let verdict = |case: &serde_json::Value| {
        let id = case["id"].as_str().unwrap().splitn(3, "::").nth(2).unwrap().to_owned();
        (id, ["passed", "skipped"].into_iter().find(|status| case["status"] == *status).unwrap_or("failed"))
    };
    outcome.cases().iter().map(verdict).collect()
}

const CTEST_PROJECT: &str = r#"
cmake_minimum_required(VERSION 3.20)
project(p NONE)
enable_testing()
macro(t name script)
  add_test(NAME ${name} COMMAND sh -c "${script}")
  set_tests_properties(${name} PROPERTIES LABELS all ${ARGN})
endmacro()
t(pass "true" LABELS quick)
t(fail "exit 3")
t(will_fail "false" WILL_FAIL ON)
t(wont_fail "true" WILL_FAIL ON)
t(crash_will_fail "kill -SEGV $$" WILL_FAIL ON)
t(pass_expression "echo all fine && false" PASS_REGULAR_EXPRESSION "^all.*fine")
t(lacks_expression "echo fine" PASS_REGULAR_EXPRESSION good)
t(fail_expression "echo ERROR" FAIL_REGULAR_EXPRESSION "ERR(OR)?")
t(skip_expression "echo no gpu && false" SKIP_REGULAR_EXPRESSION "no gpu")
t(skip_code "exit 77" SKIP_RETURN_CODE 77)
t(disabled "false" DISABLED ON)
t(slow "sleep 600" TIMEOUT 0.3)
t(surroundings "test $A$B = 1x2 -a -f CMakeLists.txt" ENVIRONMENT A=1 ENVIRONMENT_MODIFICATION A=string_append:x2 WORKING_DIRECTORY ${CMAKE_SOURCE_DIR})
t(needs_file "true" REQUIRED_FILES absent)
add_test(NAME absent_program COMMAND surely-absent)
t(second "rm first" DEPENDS first)
t(first "sleep 0.1 && touch first")
t(stop "rm server" FIXTURES_CLEANUP server)
t(client "sleep 0.1 && test -f server" FIXTURES_REQUIRED server)
t(start "sleep 0.1 && touch server" FIXTURES_SETUP server)
t(spawn "sleep 60 >/dev/null 2>&1 & echo $! > pid" FIXTURES_SETUP daemon)
t(connect "kill -0 $(cat pid)" FIXTURES_REQUIRED daemon)
t(end "kill $(cat pid)" FIXTURES_CLEANUP daemon)
t(crlf "printf 'a\\r\\nb'" FAIL_REGULAR_EXPRESSION "a.b")
t(range "echo x.y" FAIL_REGULAR_EXPRESSION "[+--.]")
t(unset "test x$HOME$CTEST_INTERACTIVE_DEBUG_MODE = x1" ENVIRONMENT HOME)
t(bad_start "false" FIXTURES_SETUP bad)
t(bad_client "true" FIXTURES_REQUIRED bad)
t(bad_stop "true" FIXTURES_CLEANUP bad)
foreach(n 1 2 3)
  t(locked_${n} "mkdir held && sleep 0.05 && rmdir held" RESOURCE_LOCK gpu)
endforeach()
t(alone "mkdir held && sleep 0.05 && rmdir held" RUN_SERIAL ON)
"#;

#[test]
fn ctest_tests_get_ctests_verdicts() {
    let sandbox = Sandbox::project("backend.p.source = 'p'", "[[test]]\nname = 'c'\nctest = 'p'");
    let path = path_with_cmake();
    let run = |line: &str| sandbox.run_with(line, &[("PATH", &path)]);
    sandbox.write("p/CMakeLists.txt", CTEST_PROJECT);
    let ours = verdicts(&run("test --json -j4"));

    let theirs = Outcome::of(
        Command::new(program("ctest")).arg("-j4").current_dir(sandbox.path("target/xtask/backends/debug/p/build")),
    );
    let verdict = |line: &str| {
        let (name, result) = line.split_once(" Test ")?.1.split_once(": ")?.1.split_once(' ')?;
        let known = [("Passed", "passed"), ("Skipped", "skipped"), ("Disabled", "skipped")];
        Some((
            name.to_owned(),
            known.iter().find(|(word, _)| result.contains(word)).map_or("failed", |(_, verdict)| verdict),
        ))
    };
    assert_eq!(ours, theirs.stdout.lines().filter_map(verdict).collect());
    assert_eq!((ours.len(), ours["client"], ours["bad_client"]), (33, "passed", "failed"));

    run("test --json --exact tests/s::c::client").has(&["c::stop passed", "c::client passed", "c::start passed"]);
    assert_eq!(run("list --json -E 'mark(quick)'").ids(), ["c::pass"]);
    sandbox
        .write("p/CMakeLists.txt", format!("{CTEST_PROJECT}add_subdirectory(more)"))
        .write("p/more/CMakeLists.txt", "add_test(pass false)");
    run("test --json c::pass -E '!name(*_*)'").has(&["c::pass passed", "c::pass#2 failed"]);
    sandbox.write("p/CMakeLists.txt", format!("{CTEST_PROJECT}set_tests_properties(first PROPERTIES DEPENDS second)"));
    run("test").exits(2).says("in a cycle");
}

const GTEST_SOURCE: &str = r#"
#include <gtest/gtest.h>
TEST(Plain, Passes) { puts("kernel ran"); }
TEST(Plain, Fails) { EXPECT_EQ(1, 2); }
TEST(Plain, Skips) { GTEST_SKIP() << "no GPU"; }
TEST(Plain, DISABLED_Off) { FAIL(); }
TEST(PlainDeathTest, Dies) { EXPECT_DEATH(abort(), ""); }
struct Sized : testing::TestWithParam<int> {};
TEST_P(Sized, IsEven) { EXPECT_EQ(GetParam() % 2, 0); }
INSTANTIATE_TEST_SUITE_P(Small, Sized, testing::Values(2, 3));
template <class T> struct Typed : testing::Test {};
using Types = testing::Types<int, char>;
TYPED_TEST_SUITE(Typed, Types);
TYPED_TEST(Typed, IsWide) { EXPECT_GT(sizeof(TypeParam), 1u); }
struct Model : testing::Test { void TestBody() override {} };
auto *registered = testing::RegisterTest("Model", "resnet-50", nullptr, std::string(200000, 'x').c_str(), __FILE__, __LINE__, []() -> Model * { return new Model; });
TEST(Abrupt, Exits) { exit(0); }
TEST(Abrupt, Crashes) { abort(); }
"#;

#[test]
#[ignore = "needs GoogleTest, from Debian's libgtest-dev"]
fn gtest_tests_get_googletests_verdicts() {
    let suite = "[[test]]\nname = 'g'\ngtest = '../unit'\n[[test.case]]\nmatch = 'Plain.Passes'\nexpect.contains = 'kernel ran'";
    let sandbox = Sandbox::project("", suite);
    sandbox.write("unit.cc", GTEST_SOURCE);
    Outcome::of(
        Command::new("c++")
            .args(["unit.cc", "-o", "unit", "-lgtest", "-lgtest_main", "-pthread"])
            .current_dir(&sandbox.root),
    )
    .exits(0);
    let outcome = sandbox.run_with(
        "test --json",
        &[("GTEST_FILTER", "Nothing"), ("GTEST_TOTAL_SHARDS", "9"), ("GTEST_SHARD_INDEX", "8")],
    );
    let mut ours = verdicts(&outcome);
    assert_eq!(
        ["Abrupt.Exits", "Abrupt.Crashes", "Plain.DISABLED_Off"].map(|id| ours.remove(id).unwrap()),
        ["failed", "failed", "skipped"]
    );

    let theirs = Outcome::of(Command::new(sandbox.path("unit")).arg("--gtest_filter=-Abrupt.*"));
    let verdict = |line: &str| {
        let known = [("[       OK ] ", "passed"), ("[  FAILED  ] ", "failed"), ("[  SKIPPED ] ", "skipped")];
        let (rest, verdict) =
            known.into_iter().find_map(|(label, verdict)| Some((line.strip_prefix(label)?, verdict)))?;
        line.ends_with("ms)").then(|| (rest.split([' ', ',']).next().unwrap().to_owned(), verdict))
    };
    assert_eq!(ours, theirs.stdout.lines().filter_map(verdict).collect());
    assert_eq!((ours.len(), outcome.reason("g::Plain.Skips").as_str()), (9, "GTEST_SKIP: no GPU"));
    assert_eq!(
        sandbox.run("list --json -E 'param(value=3) | param(type=char)'").ids(),
        ["g::Typed/1.IsWide", "g::Small/Sized.IsEven/1"]
    );
    sandbox
        .write("tests/s.test.toml", "[[test]]\nname = 'g'\ngtest = '../unit'\nargs = '--gtest_filter=Nothing'")
        .run("test")
        .exits(1)
        .says("no tests");
}

const CRATE_SOURCE: &str = r#"
#[test] fn sees_cargos_environment() {
    assert_eq!(std::env::var("FROM_BUILD_SCRIPT").unwrap(), "yes");
    assert_eq!(std::env::current_dir().unwrap().to_str().unwrap(), std::env::var("CARGO_MANIFEST_DIR").unwrap());
}
#[test] fn fails() { assert_eq!(1, 2) }
#[test] #[ignore] fn ignored() {}
#[test] #[should_panic] fn panics() { panic!() }
"#;

#[test]
fn cargo_tests_get_cargos_verdicts_and_environment() {
    let sandbox = Sandbox::project("", "[[test]]\nname = 'r'\ncargo = 'ops'");
    let manifest =
        "[package]\nname = 'ops'\nedition = '2021'\n[[test]]\nname = 'own_main'\nharness = false\n[workspace]";
    sandbox.write("tests/ops/Cargo.toml", manifest).write("tests/ops/src/lib.rs", CRATE_SOURCE);
    sandbox.write("tests/ops/build.rs", r#"fn main() { println!("cargo:rustc-env=FROM_BUILD_SCRIPT=yes") }"#);
    sandbox.write(
        "tests/ops/tests/own_main.rs",
        r#"fn main() { assert!(std::env::var("XTASK_NAME").or(std::env::var("RUST_TEST_THREADS")).is_ok()) }"#,
    );
    let mut ours = verdicts(&sandbox.run("test --json"));
    assert_eq!(ours.remove("own_main"), Some("passed"));
    assert!(!sandbox.path("tests/ops/target").exists());

    let theirs = Outcome::of(Command::new("cargo").args(["test", "--lib"]).current_dir(sandbox.path("tests/ops")));
    let verdict = |line: &str| {
        let (name, result) = line.strip_prefix("test ")?.split_once(" ... ")?;
        let verdict = [("ok", "passed"), ("ignored", "skipped"), ("FAILED", "failed")]
            .into_iter()
            .find(|(word, _)| result == *word)?
            .1;
        Some((format!("ops::{}", name.split(' ').next()?), verdict))
    };
    assert_eq!(ours, theirs.stdout.lines().filter_map(verdict).collect());
    assert_eq!(ours.len(), 4);
    sandbox.run("test --json -- -- --ignored").has(&["r::ops::ignored passed", "r::own_main passed"]);
    sandbox.write("tests/ops/src/lib.rs", r#"#[test] fn silent() {} #[test] fn loud() { println!("took 9s") }"#);
    for check in ["expect.matches = ['\\S']", "metrics.m = { regex = '([0-9.]+)s', min = 5 }"] {
        sandbox.write("tests/s.test.toml", format!("[[test]]\nname = 'r'\ncargo = 'ops'\n{check}"));
        sandbox.run("test --json silent loud").has(&["r::ops::loud passed", "r::ops::silent failed"]);
    }
    sandbox.write("tests/ops/src/lib.rs", "fn broken(").run("test").exits(3).says("unclosed delimiter");
}

#[test]
fn doctests_run_where_plain_cargo_would_run_them() {
    let sandbox = Sandbox::project("", "[[test]]\nname = 'r'\ncargo = '.'");
    let manifest = "[package]\nname = 'ops'\nedition = '2021'\n[workspace]\n";
    let source = "/// ```\n/// assert!(false);\n/// ```\npub fn f() {}\n#[test] fn unit() {}";
    sandbox.write("tests/Cargo.toml", manifest).write("tests/src/lib.rs", source);
    sandbox.run("test --json").has(&["r::ops::unit passed", "r::doctests failed"]).says("assertion failed");
    sandbox.run("test --json -- --tests").has(&["r::ops::unit passed"]);
    sandbox.write("tests/src/lib.rs", source.replace("false", "true"));
    sandbox.run("test --json doctests").has(&["r::doctests passed"]);
    sandbox.write("tests/Cargo.toml", format!("{manifest}[lib]\ndoctest = false"));
    sandbox.run("test --json").has(&["r::ops::unit passed"]);
    assert!(!sandbox.path("tests/target").exists());
}

#[test]
fn packages_whose_test_files_have_one_name_are_told_apart() {
    let sandbox = Sandbox::project("", "[[test]]\nname = 'r'\ncargo = '.'");
    sandbox.write("tests/Cargo.toml", "[workspace]\nmembers = ['a', 'b']\nresolver = '2'");
    for name in ["a", "b"] {
        sandbox
            .write(&format!("tests/{name}/Cargo.toml"), format!("[package]\nname = '{name}'\nedition = '2021'"))
            .write(&format!("tests/{name}/tests/it.rs"), "#[test] fn smoke() {}");
    }
    sandbox.run("test --json").has(&["r::a/it::smoke passed", "r::b/it::smoke passed"]);
}
