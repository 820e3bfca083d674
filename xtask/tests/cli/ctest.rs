//! Where we stand in for CTest, we give its verdict or name what we do not honour.

use crate::sandbox::{Outcome, Sandbox};
use crate::tools::path_with_cmake;

const SUITE: &str = "[[test]]\nname = 'c'\nctest = 'p'\n";

fn project(body: &str) -> Sandbox {
    let sandbox = Sandbox::project("backend.p.source = 'p'", SUITE);
    let head = "cmake_minimum_required(VERSION 3.20)\nproject(p NONE)\nenable_testing()\n";
    let helper = "macro(t name script)\n add_test(NAME ${name} COMMAND sh -c \"${script}\")\n \
                  set_tests_properties(${name} PROPERTIES LABELS all ${ARGN})\nendmacro()\n";
    sandbox.write("p/CMakeLists.txt", [head, helper, body].concat());
    sandbox
}

fn run(sandbox: &Sandbox, line: &str) -> Outcome {
    sandbox.run_with(line, &[("PATH", &path_with_cmake()), ("GONE", "here")])
}

#[test]
fn a_test_without_a_timeout_gets_that_of_the_flag_or_the_build_tree() {
    let sandbox = project(
        r#"
        set(DART_TESTING_TIMEOUT 1 CACHE STRING "")
        include(CTest)
        t(plain "sleep 600")
        t(own "sleep 600" TIMEOUT 0.2)
        t(unlimited "sleep 1.2" TIMEOUT 0)
        "#,
    );
    let outcome = run(&sandbox, "test --json");
    outcome.has(&["c::plain timeout", "c::own timeout", "c::unlimited passed"]);
    assert_eq!(outcome.reason("c::plain"), "timed out after 1s");
    for flag in ["--timeout 0.05", "--timeout=0.05"] {
        let outcome = run(&sandbox, &format!("test --json -- -E unlimited {flag}"));
        outcome.has(&["c::plain timeout", "c::own timeout"]).never_says("warning");
        assert_eq!(
            [outcome.reason("c::plain"), outcome.reason("c::own")],
            ["timed out after 50ms", "timed out after 200ms"]
        );
    }
    sandbox.write("tests/s.test.toml", format!("{SUITE}timeout = 0.1"));
    assert_eq!(run(&sandbox, "test --json plain").reason("c::plain"), "timed out after 100ms");
}

#[test]
fn expressions_see_the_output_as_ctest_does_and_rejected_ones_never_match() {
    let sandbox = project(
        r#"
        t(lazy "echo a x b" PASS_REGULAR_EXPRESSION "a.*?b")
        t(empty_loop "echo ab" FAIL_REGULAR_EXPRESSION "(x*)*ab")
        t(label "echo '<CTestLabel>bad</CTestLabel>'" FAIL_REGULAR_EXPRESSION bad)
        add_test(NAME nul COMMAND printf "x\\0OK")
        set_tests_properties(nul PROPERTIES PASS_REGULAR_EXPRESSION "x\nOK")
        "#,
    );
    // CTestLabel came with CMake 3.22.
    sandbox
        .run_with("test --json", &[("PATH", &crate::tools::path_with_pinned_cmake())])
        .has(&["c::lazy failed", "c::empty_loop passed", "c::label passed", "c::nul passed"])
        .says("PASS_REGULAR_EXPRESSION `a.*?b` of `lazy` never matches")
        .says("FAIL_REGULAR_EXPRESSION `(x*)*ab` of `empty_loop` never matches");
}

#[test]
fn a_program_may_be_built_by_a_set_up_test() {
    let sandbox = project(
        r#"
        enable_language(C)
        add_executable(late EXCLUDE_FROM_ALL late.c)
        add_executable(never EXCLUDE_FROM_ALL late.c)
        add_test(NAME run COMMAND late "" "a\" \"b")
        add_test(NAME build COMMAND ${CMAKE_COMMAND} --build ${CMAKE_BINARY_DIR} --target late)
        add_test(NAME unbuilt COMMAND never)
        set_tests_properties(build PROPERTIES FIXTURES_SETUP built)
        set_tests_properties(run unbuilt PROPERTIES FIXTURES_REQUIRED built)
        set_tests_properties(unbuilt PROPERTIES WILL_FAIL ON)
        "#,
    );
    let source = "#include <stdio.h>\nint main(int n, char **words) { while (*++words) printf(\"<%s>\", *words); }";
    sandbox.write("p/late.c", source);
    let outcome = run(&sandbox, "test --json");
    outcome.has(&["c::run passed", "c::build passed", "c::unbuilt error"]).says("cannot find its executable");
    assert_eq!(outcome.log("c::run"), "<><a\" \"b>");
}

#[test]
fn a_script_needs_no_interpreter_line_but_what_never_starts_is_an_error() {
    let sandbox = project(
        r#"
        file(COPY bare foreign DESTINATION . FILE_PERMISSIONS OWNER_READ OWNER_EXECUTE)
        add_test(NAME bare COMMAND ./bare)
        add_test(NAME foreign COMMAND ./foreign)
        add_test(NAME wrapped COMMAND ${CMAKE_COMMAND} -E env A=1 surely-absent)
        set_tests_properties(foreign wrapped PROPERTIES WILL_FAIL ON)
        t(will_fail "surely-absent" WILL_FAIL ON)
        t(passes "surely-absent" PASS_REGULAR_EXPRESSION absent)
        t(skips "surely-absent" SKIP_REGULAR_EXPRESSION "not found")
        t(unloadable "echo 'a: error while loading shared libraries: libb.so' && exit 127" SKIP_RETURN_CODE 127)
        t(own_code "exit 127" WILL_FAIL ON)
        t(own_words "echo Permission denied && exit 1" WILL_FAIL ON)
        "#,
    );
    sandbox.write("p/bare", "exit 0\n").write("p/foreign", b"\x7fELF\0\0\0\0");
    run(&sandbox, "test --json").has(&[
        "c::bare passed",
        "c::foreign error",
        "c::wrapped error",
        "c::will_fail error",
        "c::passes error",
        "c::skips error",
        "c::unloadable error",
        "c::own_code passed",
        "c::own_words passed",
    ]);
}

#[test]
fn properties_and_flags_that_are_not_honoured_are_named() {
    let sandbox = project(
        r#"
        t(a true RESOURCE_GROUPS gpus:1 PROCESSOR_AFFINITY ON)
        t(b true RESOURCE_GROUPS gpus:2)
        set_tests_properties(b PROPERTIES TIMEOUT_AFTER_MATCH "1;go")
        "#,
    );
    run(&sandbox, "test -- -j4 --repeat until-fail:3 -T Test --stop-time 23:59:59 --output-on-failure -L all")
        .exits(0)
        .says("warning: tests/s::c: RESOURCE_GROUPS of `a` and 1 more is not honoured")
        .says("PROCESSOR_AFFINITY of `a` is not honoured")
        .says("TIMEOUT_AFTER_MATCH of `b` is not honoured")
        .says("CTest's -j is not honoured; use xtask's -j")
        .says("CTest's --repeat is not honoured")
        .says("CTest's -T is not honoured")
        .says("CTest's --stop-time is not honoured")
        .never_says("--output-on-failure")
        .never_says("-L");
    run(&sandbox, "test --json -- -S script.cmake").has(&["c error"]).says("CTest's -S does not list tests");
}

#[test]
fn variables_that_ctests_scripts_set_reach_the_tests_and_custom_commands_are_named() {
    let sandbox = project(
        r#"
        set_property(DIRECTORY PROPERTY TEST_INCLUDE_FILES ${CMAKE_SOURCE_DIR}/included.cmake)
        t(sees "echo $INCLUDED-$CUSTOM-$GONE-$CMAKE_CONFIG_TYPE")
        t(ignored false)
        "#,
    );
    sandbox.write("p/included.cmake", "set(ENV{INCLUDED} i)\nunset(ENV{GONE})");
    assert_eq!(run(&sandbox, "test --json").never_says("warning").log("c::sees"), "i---\n");

    let custom =
        "set(ENV{CUSTOM} c)\nset(CTEST_CUSTOM_TESTS_IGNORE ignored)\nset(CTEST_CUSTOM_PRE_TEST \"echo first\")";
    sandbox.write("target/xtask/backends/debug/p/build/CTestCustom.cmake", custom);
    let outcome = run(&sandbox, "test --json -- -C Debug");
    outcome.has(&["c::sees passed"]).never_says("POST_TEST");
    outcome.says("CTEST_CUSTOM_PRE_TEST is not honoured, so this does not run: echo first");
    assert_eq!(outcome.log("c::sees"), "i-c--Debug\n");
}

#[test]
fn order_holds_through_a_disabled_test_and_excluded_fixtures_are_not_brought() {
    let sandbox = project(
        r#"
        t(last "rm first" DEPENDS off)
        t(off false DISABLED ON DEPENDS first)
        t(first "sleep 0.1 && touch first" FIXTURES_SETUP f)
        t(user true FIXTURES_REQUIRED f)
        t(malformed true ENVIRONMENT_MODIFICATION A=add:1)
        "#,
    );
    let all = ["c::last passed", "c::off skipped", "c::first passed", "c::user passed", "c::malformed error"];
    // ENVIRONMENT_MODIFICATION came with CMake 3.22.
    let run = |line| sandbox.run_with(line, &[("PATH", &crate::tools::path_with_pinned_cmake())]);
    run("test --json -j4").has(&all);
    run("test --json user -- -FS ^f$").has(&["c::user passed"]);
}

#[test]
fn a_repeated_name_does_not_take_the_id_of_another_test() {
    let sandbox = project("add_test(NAME a COMMAND true)\nadd_test(NAME \"a#2\" COMMAND true)\nadd_subdirectory(more)");
    sandbox.write("p/more/CMakeLists.txt", "add_test(NAME a COMMAND false)");
    run(&sandbox, "test --json").has(&["c::a passed", "c::a#2 passed", "c::a#3 failed"]);
}
