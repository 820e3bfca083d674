//! Only what a test printed meets its assertions, and what its process prints outside the tests is judged too.

use crate::pytest::{ISOLATIONS, id, project};

const FORBIDS: &str = "[expect]\nabsent = ['falling back']";

#[test]
fn a_tests_name_satisfies_no_assertion_whatever_pytest_is_told_to_print() {
    let source = r#"
import logging
@pytest.fixture
def npu(): pass
def test_on_npu(npu): logging.warning("fell back"); return 1
def test_says(request): request.config.get_terminal_writer().line("on the npu")
"#;
    let ini =
        "[pytest]\nlog_cli = true\nlog_cli_format = %(funcName)s\nverbosity_test_cases = 2\naddopts = --setup-show";
    for isolation in ISOLATIONS {
        let sandbox = project("", &format!("isolation = '{isolation}'\nexpect.contains = 'npu'"), source);
        let outcome = sandbox.write("tests/pytest.ini", ini).run("test --json");
        outcome.has(&["py::test_a.py::test_on_npu failed", "py::test_a.py::test_says passed"]);
        assert_eq!(outcome.log(&id("test_on_npu")), "WARNING:root:fell back\n");
    }
}

#[test]
fn pytests_own_summary_breaks_no_assertion_and_is_kept() {
    let keys = "args = '-rA --durations=0 -vv'\nexpect.absent = ['fallback', 'passed']";
    let sandbox = project("", keys, "def test_fallback(): print('ok')");
    sandbox.run("test --run-dir run").exits(0);
    assert!(sandbox.read("run/pytest-0.log").contains("PASSED test_a.py::test_fallback"));
}

#[test]
fn a_forbidden_line_outside_the_tests_fails_the_run() {
    let conftest = r#"
import atexit, framework, logging, pytest, warnings
print("falling back 1")
warnings.warn("falling back 2")
def pytest_collection_modifyitems(): logging.getLogger("ops").warning("falling back 3")
@pytest.fixture(scope="session", autouse=True)
def device(): yield; print("falling back 4")
def pytest_terminal_summary(terminalreporter): terminalreporter.write_line("falling back 5")
atexit.register(print, "falling back 6")
"#;
    let framework = "import atexit\nprint('falling back 7')\natexit.register(print, 'falling back 8')";
    let texts = Vec::from_iter((1..=8).map(|number| format!("falling back {number}")));
    for keys in ["", "isolation = 'fork'", "isolation = 'process'", "spread = 'test'\npreload = ['framework']"] {
        let keys = format!("env.PYTHONPATH = '%{{root}}/site'\n{keys}");
        let sandbox = project(&format!("expect.absent = {texts:?}"), &keys, "def test_a(): pass");
        let outcome = sandbox.write("tests/conftest.py", conftest).write("site/framework.py", framework).run("test");
        for text in &texts {
            outcome.exits(1).says(&format!("`{text}` must be absent"));
        }
    }
}

#[test]
fn a_tests_own_absent_sees_the_import_even_if_the_process_then_crashes_as_expected() {
    let keys = "expect.absent = 'falling back'\nxfail_if = true\nxfail_on = 'crashed'";
    let outcome = project("", keys, "print('falling back')\ndef test_a(): os.abort()").run("test --json");
    outcome.exits(1).has(&["py::test_a.py::test_a xfailed"]).says("tests/s::py, outside its tests");
}

#[test]
fn a_forked_test_runs_the_exit_handlers_that_it_registers() {
    let source = "import atexit\ndef test_a(): atexit.register(print, 'falling back')\ndef test_b(): pass";
    let outcome = project(FORBIDS, "isolation = 'fork'", source).run("test --json");
    outcome.has(&["py::test_a.py::test_a failed", "py::test_a.py::test_b passed"]);
}

#[test]
fn an_expected_crash_hides_no_teardown_of_the_tests_before_it() {
    let source = r#"
@pytest.fixture(scope="session")
def buffers(): live = []; yield live; assert not live, "device memory leaked"
def test_leaks(buffers): buffers.append(1)
def test_crashes(buffers): os.abort()
"#;
    let marked = project("", "[[test.case]]\nmatch = '*crashes'\nxfail_if = true\nxfail_on = 'crashed'", source);
    let known = project("known = 'known'", "", source);
    known.write("known/@none.toml", format!("[status]\n'tests/s::{}' = 'crashed'\n", id("test_crashes")));
    for sandbox in [marked, known] {
        let outcome = sandbox.run("test --json -j1");
        outcome.has(&["py::test_a.py::test_leaks passed", "py::test_a.py::test_crashes xfailed"]);
        outcome.exits(1).says("device memory leaked");
    }
}
