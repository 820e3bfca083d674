//! A known entry excuses one cause, and goes when its test does.

use crate::known::{MANIFEST, project};
use crate::sandbox::Sandbox;

const FILE: &str = "known/@none.toml";

/// Its one test prints `says` and then runs `end`.
fn fail(sandbox: &Sandbox, says: &str, end: &str) -> crate::sandbox::Outcome {
    sandbox.write("tests/says", says).write("tests/end", end).run("test --json")
}

#[test]
fn an_entry_survives_moved_lines_and_figures_but_no_other_cause() {
    let sandbox = project("", &[("a", "cat says; . ./end")]);
    let (assertion, abort) = ("/src/ops.c:12: assertion failed: 3 rows at 0x7ff0\n", "kill -ABRT $$");
    fail(&sandbox, assertion, abort).exits(1);
    sandbox.run("report --update-known").exits(0);
    let entry = r#""tests/s::a" = { status = "crashed", cause = "SIGABRT: assertion failed: # rows at #" }"#;
    assert!(sandbox.read(FILE).contains(entry), "{}", sandbox.read(FILE));

    let frames = "#1 0x4011 in fail_hard () at util.c:9\n".repeat(80);
    fail(&sandbox, &format!("noise\n/ci/kernels.c:90: assertion failed: 17 rows at 0x55aa\n{frames}"), abort).exits(0);
    fail(&sandbox, assertion, "kill -SEGV $$").exits(1).says("known: SIGABRT: assertion").says("now: SIGSEGV");
    fail(&sandbox, "ops.c:12: assertion failed: contiguous\n", abort).exits(1).has(&["a crashed"]);
    for log in [format!("b.c:1: error: null\n{assertion}"), format!("{assertion}b.c:1: error: null\n")] {
        fail(&sandbox, &log, abort).exits(1).says("2 faults");
    }
    sandbox.run("report --update-known").says("Changed tests/s::a = crashed (was crashed): SIGABRT: 2 faults");
    sandbox.run("test").exits(0);
}

#[test]
fn an_entry_may_be_shortened_or_be_only_a_status_and_an_update_keeps_it_so() {
    let sandbox = project("", &[("a", "cat says; . ./end")]);
    for (value, other_code) in [("{ status = 'failed', cause = 'no kernel' }", 1), ("'failed'", 0)] {
        let text = format!("[status]\n'tests/s::a' = {value}\n");
        fail(sandbox.write(FILE, &text), "error: no kernel for erf\n", "exit 2").exits(0);
        sandbox.run("report --update-known").says("change no known file");
        fail(&sandbox, "HardFault at pc=0x412\n", "exit 2").exits(other_code);
    }
    for (value, why) in [
        ("{ status = 'failed', couse = 'x' }", "did you mean `cause`"),
        ("{ cause = 'x' }", "`status` is missing"),
        ("{ status = 'failed', cause = ' ' }", "has no word"),
        ("{ status = 'skipped', cause = 'x' }", "has no cause"),
    ] {
        sandbox
            .write(FILE, format!("[status]\n'tests/s::a' = {value}\n"))
            .run("test")
            .exits(2)
            .says(why)
            .says(".toml:2");
    }
}

#[test]
fn a_further_broken_expectation_or_another_exit_code_is_new() {
    let sandbox = Sandbox::project(
        MANIFEST,
        "[[test]]\nname = 'a'\nscript = 'cat says; . ./end'\nexpect.contains = ['one', 'two']",
    );
    fail(&sandbox, "two\n", "").exits(1);
    sandbox.run("report --update-known").exits(0);
    fail(&sandbox, "two!\n", "").exits(0);
    fail(&sandbox, "", "").exits(1);
    fail(&sandbox, "one\n", "").exits(1);
    fail(&sandbox, "two\n", "exit 3").exits(1);
}

#[test]
fn a_known_pytest_failure_excuses_no_other_assertion_subtest_teardown_or_forbidden_line() {
    let tests = r#"
import os, numpy, pytest
is_new = "NEW" in os.environ
@pytest.fixture
def device():
    yield
    assert not is_new
def test_statement():
    status = 5 * is_new
    assert status == 0
    assert 1.5 == 1.25
def test_shape(): numpy.testing.assert_allclose([1, 2], [1, 2, 3] if is_new else [1, 3])
def test_word(): raise NotImplementedError("no kernel for conv" + "_transpose" * is_new)
def test_teardown(device): raise ValueError("known")
def test_absent():
    print("fall" + "back" * is_new)
    raise ValueError("known")
def test_sub(subtests):
    with subtests.test("a"): raise ValueError("known")
    with subtests.test("b"): assert not is_new
"#;
    let sandbox = crate::pytest::project(MANIFEST, "expect.absent = 'fallback'", tests);
    sandbox.run("test").says("0 passed, 6 failed");
    sandbox.run("report --update-known").exits(0);
    sandbox.run("test").exits(0);
    sandbox.run_with("test", &[("NEW", "1")]).says("0 passed, 6 failed").says("1 failure(s) that no entry can excuse");
}

#[test]
fn a_cause_is_the_same_in_a_checkout_whose_path_has_no_space() {
    let sandbox = project("", &[("a", "echo \"$XTASK_ROOT/a.c:3: error: cannot open $XTASK_ROOT/data\"; false")]);
    sandbox.run("test").exits(1);
    sandbox.run("report --update-known").exits(0);
    crate::audit::shell(&sandbox, "cp -r . ../elsewhere");
    sandbox.run("-C ../elsewhere test").exits(0);
}

#[test]
fn a_retry_that_fails_as_known_does_not_make_up_for_a_new_crash() {
    let sandbox = project("", &[("a", "if rm once 2>/dev/null; then kill -SEGV $$; fi; false")]);
    sandbox.run("test").exits(1);
    sandbox.run("report --update-known").exits(0);
    sandbox.write("tests/once", "").run("test --retries 1 --json").exits(1).has(&["a crashed"]);
}

#[test]
fn checks_with_one_closing_line_are_two_causes() {
    let ending = "echo '[doctest] assertions: 1 | 0 passed | 1 failed |'; echo 'Status: FAILURE!'; false";
    let script = |check: &str| format!("echo '{check}'; {ending}");
    let (sum, null) = (script("a.cpp:1: ERROR: the sum is 3"), script("b.cpp:9: ERROR: the pointer is null"));
    project("", &[("a", &sum), ("b", &null)]).run("test").exits(1).never_says("same cause").says("pointer is null");
}

#[test]
fn an_update_removes_only_the_entries_whose_tests_are_surely_gone() {
    let suite = r#"
        [[test]]
        name = "fixed"
        params.n = [1]
        run = "false"
        [[test]]
        name = "conditional"
        params.n = [1, { if = "option(more)", value = 2 }]
        run = "true"
        [[test]]
        name = "found"
        rows_from.run = "echo today"
        run = "true"
    "#;
    let sandbox = Sandbox::project(&format!("{MANIFEST}option.more = {{}}"), suite);
    let gone = ["tests/s::fixed[n:2]", "tests/s::removed", "tests/removed::a"];
    let kept = ["tests/s::fixed[n:1]", "tests/s::conditional[n:2]", "tests/s::found[x]", "aside/s::a", "tests/old::*"];
    let entries: String = gone.iter().chain(&kept).map(|id| format!("'{id}' = 'failed'\n")).collect();
    sandbox.write("aside/s.test.toml", "").write(FILE, format!("[status]\n{entries}"));
    sandbox.write("results.json", &sandbox.run("test --json").exits(0).stdout);
    sandbox.run("report results.json --update-known").exits(0).says("3 removed").says("there is no such case now");
    let left = sandbox.read(FILE);
    assert!(kept.iter().all(|id| left.contains(id)) && !gone.iter().any(|id| left.contains(id)), "{left}");
}

#[test]
fn the_entries_of_a_pytest_file_that_skips_itself_stay() {
    let sandbox = crate::pytest::project(MANIFEST, "", "def test_here(): pass");
    sandbox.write("tests/test_b.py", "import pytest\npytest.importorskip('no_such_module')\ndef test_away(): assert 0");
    let suite = sandbox.run("list --json test_here").ids().remove(0).replace("test_a.py::test_here", "");
    let entries =
        format!("'tests/s::{suite}test_a.py::test_gone' = 'failed'\n'tests/s::{suite}test_b.py::test_away' = 'failed'");
    sandbox.write(FILE, format!("[status]\n{entries}\n")).run("test").exits(0);
    sandbox.run("report --update-known").exits(0).says("test_gone").never_says("test_away");
}

#[test]
fn targets_that_share_a_file_through_a_link_both_keep_their_entries() {
    let suite = "[[test]]\nname = 'a'\ntargets = ['x', 'y']\nrun = 'false'\n\
                 [[test]]\nname = 'm'\ntargets = ['x', 'y']\nrun = 'echo took 3 ms'\nmetrics.ms.regex = 'took (.) ms'";
    let sandbox = Sandbox::project(&format!("{MANIFEST}target = {{ x = {{}}, y = {{}} }}"), suite);
    sandbox.write("known/x.toml", "version = 1\n");
    std::os::unix::fs::symlink("x.toml", sandbox.path("known/y.toml")).unwrap();
    for _ in 0..2 {
        sandbox.run("test").never_says("warning");
        sandbox.run("report --update-known").exits(0);
        sandbox.run("report --update-known=metrics").exits(0);
        assert_eq!(sandbox.read("known/x.toml").matches("tests/s::").count(), 4);
    }
    sandbox.run("test").exits(0);
}
