//! What the known files make of a run.

use std::process::Command;

use crate::sandbox::{Outcome, Sandbox};
use crate::tools::{path_with_cmake, python_with_lit, python_with_pytest};

pub const MANIFEST: &str = "known = 'known'\n";

/// A test for each of `ends`, which is its name and its script.
pub fn project(manifest: &str, ends: &[(&str, &str)]) -> Sandbox {
    let sandbox = Sandbox::project(&format!("{MANIFEST}{manifest}"), "");
    set_tests(&sandbox, ends);
    sandbox
}

pub fn set_tests(sandbox: &Sandbox, ends: &[(&str, &str)]) {
    let test = |(name, script): &(&str, &str)| {
        let timeout = if script.contains("sleep") { "timeout = '50ms'" } else { "" };
        format!("[[test]]\nname = '{name}'\nscript = '''{script} '''\n{timeout}\n")
    };
    sandbox.write("tests/s.test.toml", ends.iter().map(test).collect::<String>());
}

/// `entries` are ids less `tests/s::`, with their statuses.
pub fn know(sandbox: &Sandbox, target: &str, entries: &[(&str, &str)]) {
    let lines: String = entries.iter().map(|(id, status)| format!("'tests/s::{id}' = '{status}'\n")).collect();
    sandbox.write(&format!("known/{target}.toml"), format!("[status]\n{lines}"));
}

#[test]
fn every_entry_meets_every_end() {
    let ends = [("pass", "true"), ("fail", "false"), ("crash", "kill -SEGV $$"), ("hang", "sleep 600")];
    let sandbox = project("", &ends);
    for (known, expected) in [
        ("failed", ["xpassed", "xfailed", "crashed", "timeout"]),
        ("crashed", ["xpassed", "failed", "xfailed", "timeout"]),
        ("timeout", ["xpassed", "failed", "crashed", "xfailed"]),
        ("flaky", ["passed", "xfailed", "xfailed", "xfailed"]),
        ("passed", ["passed", "failed", "crashed", "timeout"]),
        ("skipped", ["skipped"; 4]),
    ] {
        know(&sandbox, "@none", &[("*", known)]);
        let cases = sandbox.run("test --json").cases();
        assert_eq!(Vec::from_iter(cases.iter().map(|case| &case["status"])), expected, "known as {known}");
        assert!(cases.iter().all(|case| case["known"] == known));
    }
    sandbox.run("list").says("known as skipped in @none.toml");
}

#[test]
fn a_whole_id_wins_then_the_longest_pattern_and_each_target_has_its_own_file() {
    let suite = "[[test]]\nname = 'p'\nparams.k = ['1', '2', '21', '3']\nrun = 'false %{target}'";
    let sandbox = Sandbox::project(&format!("{MANIFEST}target = {{ a = {{}}, b = {{}} }}"), suite);
    know(&sandbox, "a", &[("p[a,k:2*]", "skipped"), ("p[a,k:2]", "passed"), ("p[*", "failed")]);
    let outcome = sandbox.run("test --json k:1] k:2");
    outcome.exits(1).has(&[
        "p[a,k:1] xfailed",
        "p[a,k:2] failed",
        "p[a,k:21] skipped",
        "p[b,k:1] failed",
        "p[b,k:2] failed",
        "p[b,k:21] failed",
    ]);
    assert_eq!(outcome.case("p[a,k:1]")["ended"], "failed");
}

#[test]
fn no_entry_excuses_a_case_that_proved_nothing() {
    let suite = "fixture.f.run = 'false'\ntest = [
        { name = 'absent', run = 'surely-absent' },
        { name = 'in_script', script = 'surely-absent' },
        { name = 'fixture', run = 'false', uses = 'f' },
        { name = 'forbidden', script = 'echo device lost; false' },
        { name = 'lacking', run = 'false', requires = 'env(SURELY_UNSET)' },
    ]";
    let sandbox = Sandbox::project(&format!("{MANIFEST}expect.absent = ['device lost']"), suite);
    for status in ["failed", "flaky"] {
        know(&sandbox, "@none", &[("*", status)]);
        let outcome = sandbox.run("test --json --no-skips");
        outcome.exits(1).has(&[
            "absent error",
            "in_script error",
            "fixture error",
            "forbidden failed",
            "lacking failed",
        ]);
    }
    know(&sandbox, "@none", &[("*", "error")]);
    sandbox.run("test").exits(2).says("no entry excuses it");

    sandbox.write("known/@none.toml", "").run("test --no-skips").exits(1).never_says("--update-known");
    let update = sandbox.run("report --update-known --json").exits(0).json();
    assert_eq!((update["unrecorded"].as_array().unwrap().len(), sandbox.read("known/@none.toml")), (5, String::new()));
}

#[test]
fn a_flaky_case_is_retried_and_a_known_failure_is_not() {
    let third_time = "echo >> tries; [ $(wc -l < tries) = 3 ]";
    let sandbox = project("", &[("third", third_time), ("never", "false"), ("known", "false")]);
    know(&sandbox, "@none", &[("third", "flaky"), ("never", "flaky"), ("known", "failed")]);
    let outcome = sandbox.run("test --json --retries 1");
    outcome.exits(0).has(&["third flaky", "never xfailed", "known xfailed"]);
    assert_eq!(["third", "never", "known"].map(|id| outcome.case(id)["attempts"].clone()), [3, 3, 1]);
    outcome.says("1 known as flaky, and never passed:\n      XFAIL tests/s::never\n");
}

#[test]
fn a_case_whose_reference_fails_as_known_is_skipped() {
    let suite =
        "[[test]]\nname = 'c'\nscript = '[ $XTASK_TARGET = npu ]'\ntargets = ['cpu', 'npu']\ncompare.against = 'cpu'";
    let sandbox = Sandbox::project(&format!("{MANIFEST}target = {{ cpu = {{}}, npu = {{}} }}"), suite);
    know(&sandbox, "cpu", &[("c[cpu]", "failed")]);
    let outcome = sandbox.run("test --json");
    assert!(outcome.exits(0).has(&["c[cpu] xfailed", "c[npu] skipped"]).reason("c[npu]").contains("tests/s::c[cpu]"));
    know(&sandbox, "cpu", &[("c[cpu]", "skipped")]);
    let outcome = sandbox.run("test --json");
    assert!(
        outcome
            .exits(5)
            .has(&["c[cpu] skipped", "c[npu] skipped"])
            .reason("c[npu]")
            .contains("known as skipped in cpu.toml")
    );
}

#[test]
fn changed_serves_no_pass_that_an_entry_contradicts() {
    let sandbox = project("", &[("a", "true"), ("b", "false")]);
    know(&sandbox, "@none", &[("b", "failed")]);
    sandbox.run("test --changed").exits(0);
    let outcome = sandbox.run("test --changed --json");
    outcome.has(&["a passed", "b xfailed"]);
    assert_eq!(["a", "b"].map(|id| outcome.case(id)["cached"].clone()), [true, true]);
    know(&sandbox, "@none", &[("a", "failed")]);
    sandbox.run("test --changed --json").has(&["a xpassed", "b failed"]);
}

#[test]
fn an_entry_for_no_case_is_a_warning_unless_its_suite_was_not_listed() {
    let suite = "test = [{ name = 'a', run = 'true' }, { name = 'b', run = 'false' }]";
    let sandbox = Sandbox::project(&format!("{MANIFEST}target.npu = {{}}"), suite);
    sandbox.write("tests/other.test.toml", "[[test]]\nname = 'g'\ngtest = 'unbuilt'");
    let entries = "[status]\n'tests/s::b' = 'failed'\n'tests/s::gone' = 'failed'\n'tests/other::g::A.b' = 'failed'\n";
    sandbox.write("known/@none.toml", entries).write("known/NPU.toml", "");
    let outcome = sandbox.run("test tests/s::a");
    outcome.exits(0).says("@none.toml:3:1").says("did you mean npu.toml?");
    assert_eq!(outcome.stderr.matches("matches no case").count(), 1, "{}", outcome.stderr);
}

#[test]
fn a_malformed_file_is_an_error_with_its_place() {
    let sandbox = project("", &[("a", "true")]);
    for (text, place, words) in [
        ("[status]\n\"a\" = failed", ":2:7", "write \"failed\""),
        ("[status]\n\"a\" = 'FAIL'", ":2:7", "write one of failed, crashed"),
        ("[status]\n\"a\" = 1", ":2:7", "a status in quotes"),
        ("[status]\na = 'failed'\na = 'flaky'", ":3:1", "duplicate"),
        ("[status]\n<<<<<<< HEAD\n", ":2:", "error"),
        ("\"tests/s::a\" = 'failed'", ":1:1", "put a line `[status]` above it"),
        ("[stauts]", ":1:2", "`status`"),
        ("version = 2", ":1:11", "version"),
        ("[metrics.release]\na = { n = 'many' }", ":2:11", "number"),
    ] {
        sandbox.write("known/@none.toml", text).run("list").exits(2).says(&format!("@none.toml{place}")).says(words);
    }
}

#[test]
#[ignore = "needs GoogleTest, from Debian's libgtest-dev"]
fn the_tests_of_existing_suites_can_be_known() {
    let (pytest, lit) = (python_with_pytest(), python_with_lit());
    let suite = format!(
        "test = [
            {{ name = 'c', ctest = 'p' }},
            {{ name = 'g', gtest = '../unit' }},
            {{ name = 'gs', gtest = '../unit', isolation = 'session' }},
            {{ name = 'l', lit = 'lit', python = '{lit}' }},
            {{ name = 'p', pytest = 'py', python = '{pytest}' }},
            {{ name = 'pf', pytest = 'py', python = '{pytest}', isolation = 'fork' }},
            {{ name = 'r', rows_from.run = 'printf \"good\\nbad\\nhuge\\n\"', run = 'test %{{param.line}} = good' }},
        ]"
    );
    let sandbox = Sandbox::project(&format!("{MANIFEST}backend.p.source = 'p'"), &suite);
    let cmake = "cmake_minimum_required(VERSION 3.20)\nproject(p NONE)\nenable_testing()\n";
    sandbox.write("p/CMakeLists.txt", format!("{cmake}add_test(good true)\nadd_test(bad false)\nadd_test(huge false)"));
    let gtests = "TEST(T, good) {}\nTEST(T, bad) { FAIL(); }\nTEST(T, huge) { abort(); }";
    sandbox.write("unit.cc", format!("#include <gtest/gtest.h>\n{gtests}"));
    let compile = ["unit.cc", "-o", "unit", "-lgtest", "-lgtest_main", "-pthread"];
    Outcome::of(Command::new("c++").args(compile).current_dir(&sandbox.root)).exits(0);
    let config =
        "import lit.formats\nconfig.name = 'l'\nconfig.suffixes = ['.test']\nconfig.test_format = lit.formats.ShTest()";
    sandbox.write("tests/lit/lit.cfg", config);
    for (name, command) in [("good", "true"), ("bad", "false"), ("huge", "false")] {
        sandbox.write(&format!("tests/lit/{name}.test"), format!("RUN: {command}\n"));
    }
    let pytests = "import os\ndef test_good(): pass\ndef test_bad(): assert 0\ndef test_huge(): os.abort()";
    sandbox.write("tests/py/test_a.py", pytests);
    let run = |line: &str| sandbox.run_with(line, &[("PATH", &path_with_cmake())]);

    know(&sandbox, "@none", &[("*huge*", "skipped")]);
    run("test").exits(1).says("7 new failure(s)").says("7 passed, 7 failed, 7 skipped");
    run("report --update-known").exits(0).says("7 added");
    let outcome = run("test --json");
    assert_eq!(outcome.exits(0).never_says("warning").json()["summary"]["xfailed"], 7);
    know(&sandbox, "@none", &[("*", "failed"), ("*huge*", "skipped")]);
    run("test").exits(1).says("7 new pass(es)").never_says("new failure");
}
