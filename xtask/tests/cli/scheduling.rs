//! Which cases may run together.
//!
//! A test that a case has to wait uses two jobs and three cases, in this order: a holder, which runs until the witness
//! has run; the waiter, which passes only after the witness; and the witness. A scheduler that lets the waiter start
//! gives it the second job, so the witness cannot run before it. That fails however fast or slow the machine is.

use crate::sandbox::{Sandbox, WATCH_FOR_COMPANY, await_file};
use crate::tools::path_with_cmake;

#[test]
fn a_serial_case_waits_for_the_one_before_it() {
    let suite = format!(
        r#"[[test]]
        name = "serial"
        serial = true
        rows = [{{ id = "holder", script = '{}' }}, {{ id = "waiter", script = "test -e witnessed" }}]
        script = 'eval "$XTASK_PARAM_SCRIPT"'
        [[test]]
        name = "witness"
        run = "touch witnessed""#,
        await_file("witnessed")
    );
    let outcome = Sandbox::project("", &suite).run("test --json -j2");
    outcome.has(&["serial[holder] passed", "serial[waiter] passed", "witness passed"]);
}

#[test]
fn neither_a_shuffle_nor_a_tier_reorders_serial_cases() {
    let suite = r#"
        [[test]]
        name = "serial"
        serial = true
        rows = [{ n = 3 }, { n = 2, marks = "hardware" }, { n = 1 }]
        script = 'echo $XTASK_PARAM_N >> order'"#;
    let sandbox = Sandbox::project("", suite);
    for seed in 1..=3 {
        sandbox.write("tests/order", "").run(&format!("test -j1 --shuffle={seed}")).exits(0);
        assert_eq!(sandbox.read("tests/order"), "3\n2\n1\n");
    }
}

/// Nothing may overtake a wide case, so there can be no witness.
#[test]
fn a_wide_case_has_the_jobs_to_itself() {
    let suite = format!(
        r#"test = [
            {{ name = "before", script = '{0}' }},
            {{ name = "wide", threads = 64, script = '{0}' }},
            {{ name = "after", script = '{0}' }},
        ]"#,
        WATCH_FOR_COMPANY
    );
    Sandbox::project("", &suite).run("test --json -j4").has(&["before passed", "wide passed", "after passed"]);
}

/// A project with the CTest tests `holder`, `waiter` and `witness`, and with `properties` at its end.
fn ctest_project(holder: &str, waiter: &str, properties: &str) -> Sandbox {
    let sandbox = Sandbox::project("backend.p.source = 'p'", "[[test]]\nname = 'c'\nctest = 'p'");
    let mut cmake = "cmake_minimum_required(VERSION 3.20)\nproject(p NONE)\nenable_testing()\n".to_owned();
    for (name, script) in [("holder", holder), ("waiter", waiter), ("witness", "touch witnessed")] {
        sandbox.write_script(&format!("p/{name}"), script);
        cmake += &format!("add_test(NAME {name} COMMAND ${{CMAKE_SOURCE_DIR}}/{name})\n");
    }
    sandbox.write("p/CMakeLists.txt", cmake + properties);
    sandbox
}

#[track_caller]
fn assert_all_three_pass(sandbox: &Sandbox) {
    let outcome = sandbox.run_with("test --json -j2", &[("PATH", &path_with_cmake())]);
    outcome.has(&["c::holder passed", "c::waiter passed", "c::witness passed"]);
}

#[test]
fn a_ctest_test_waits_for_its_lock_its_dependency_and_its_fixture() {
    for properties in [
        "set_tests_properties(holder waiter PROPERTIES RESOURCE_LOCK gpu)",
        "set_tests_properties(waiter PROPERTIES DEPENDS holder)",
        "set_tests_properties(holder PROPERTIES FIXTURES_SETUP f)
         set_tests_properties(waiter PROPERTIES FIXTURES_REQUIRED f)",
        "set_tests_properties(holder PROPERTIES FIXTURES_REQUIRED f)
         set_tests_properties(waiter PROPERTIES FIXTURES_CLEANUP f)",
    ] {
        assert_all_three_pass(&ctest_project(&await_file("witnessed"), "test -e witnessed", properties));
    }
}

#[test]
fn a_ctest_test_with_run_serial_runs_alone() {
    let properties = "set_tests_properties(holder PROPERTIES RUN_SERIAL ON)";
    assert_all_three_pass(&ctest_project(WATCH_FOR_COMPANY, WATCH_FOR_COMPANY, properties));
}
