//! pytest's own flags: each has its effect, or is named.

use crate::pytest::project;

const SOURCE: &str = r#"
def test_fails(): print("loud"); assert False
@pytest.mark.npu
def test_marked(): pass
@pytest.mark.xfail
def test_known(): assert False
"#;

fn statuses(keys: &str, ini: &str) -> (String, String) {
    let sandbox = project("", keys, SOURCE);
    let outcome = sandbox.write("tests/pytest.ini", format!("[pytest]\nmarkers = npu\n{ini}")).run("test --json");
    let cases = outcome.cases();
    (cases.iter().map(|case| case["status"].as_str().unwrap()).collect::<Vec<_>>().join(" "), outcome.stderr)
}

#[test]
fn flags_that_select_and_judge_have_their_effect() {
    for (flags, expected) in [
        ("-k marked", "passed"),
        ("-m \"not npu\"", "failed xfailed"),
        ("--deselect test_a.py::test_fails", "passed xfailed"),
        ("--runxfail", "failed passed failed"),
        ("-p no:skipping -W ignore", "failed passed failed"),
        ("-p no:cacheprovider --strict-config", "failed passed xfailed"),
        ("-p no:terminal -p no:capture -p no:logging -p no:tmpdir -p no:xdist", "failed passed xfailed"),
    ] {
        for (keys, ini) in [(format!("args = '{flags}'"), String::new()), (String::new(), format!("addopts = {flags}"))]
        {
            let (statuses, stderr) = statuses(&keys, &ini);
            assert_eq!(statuses, expected, "{flags}\n{stderr}");
            assert!(!stderr.contains("has no effect"), "{stderr}");
        }
    }
}

#[test]
fn capturing_cannot_be_turned_on() {
    let sandbox = project("", "args = '--capture=fd -vv'", "def test_a(): print('loud')");
    assert_eq!(sandbox.run("test --json").log("py::test_a.py::test_a"), "loud\n");
}

#[test]
fn flags_without_effect_are_named_in_every_run() {
    let sandbox = project("", "args = '--maxfail=1 --sw-skip --pdb'", SOURCE);
    sandbox.write("tests/pytest.ini", "[pytest]\naddopts = -n2 --lf --cov");
    for _listed_and_remembered in 0..2 {
        let outcome = sandbox.run("test");
        outcome.exits(1).says("2 passed, 1 failed");
        for flag in ["-x or --maxfail", "--sw-skip", "--pdb", "-n", "--lf", "--cov"] {
            outcome.says(&format!("pytest's {flag} has no effect"));
        }
    }
}

#[test]
fn a_limit_that_cannot_be_judged_fails_the_run() {
    let sandbox = project("", "", "def test_a(): pass");
    sandbox.write("tests/pytest.ini", "[pytest]\naddopts = --cov --cov-fail-under=100");
    sandbox.run("test").exits(1).says("1 passed").says("--cov-fail-under cannot be judged; set `coverage = true`");
    sandbox.run("test -- --no-cov").exits(0);
}

#[test]
fn flags_with_which_pytest_runs_no_test_are_refused() {
    for flag in ["--collect-only", "--setup-only", "--fixtures"] {
        let outcome = project("", "", SOURCE).run(&format!("test --json -- {flag}"));
        assert!(outcome.exits(1).has(&["py error"]).reason("py").contains(&format!("runs no test with {flag}")));
    }
}

#[test]
fn a_suites_own_loop_is_named_and_never_runs() {
    let sandbox = project("", "", "def test_a(): pass");
    let hook = "import pytest\n@pytest.hookimpl(tryfirst=True)\ndef pytest_runtestloop(): return True";
    sandbox.write("tests/conftest.py", hook);
    sandbox.run("test").exits(0).says("1 passed").says("pytest_runtestloop of conftest is never called");
}
