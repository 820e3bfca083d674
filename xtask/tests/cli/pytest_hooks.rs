//! What a suite's hooks see, and how long its fixtures and processes live.

use crate::pytest::{ISOLATIONS, id, project};
use crate::sandbox::is_running;

#[test]
fn hooks_get_the_next_item_or_none_and_fixtures_live_as_long_as_under_pytest() {
    let hooks = r#"
import pytest
def note(*words): print(*words, file=open("events", "a"), flush=True)
def pytest_runtest_teardown(item, nextitem): note(item.name, "then", nextitem and nextitem.function.__name__)
@pytest.fixture(scope="session", autouse=True)
def device(): note("+session"); yield; note("-session")
"#;
    let package = r#"
import pytest
from conftest import note
@pytest.fixture(scope="package", autouse=True)
def model(): note("+package"); yield; note("-package")
"#;
    for keys in ["", "serial = true"] {
        // pytest 7 would run a file before the folders beside it.
        let sandbox = project("", keys, "");
        sandbox
            .write("tests/z/test_z.py", "def test_a(): pass")
            .write("tests/conftest.py", hooks)
            .write("tests/ops/__init__.py", "")
            .write("tests/ops/conftest.py", package)
            .write("tests/ops/test_b.py", "def test_b(): pass")
            .write("tests/ops/test_c.py", "def test_c(): pass\ndef test_left_out(): pass");
        sandbox.run("test -j1 ::test_a ::test_b ::test_c").exits(0);
        assert_eq!(
            sandbox.read("tests/events"),
            "+session\n+package\ntest_b then test_c\ntest_c then test_a\n-package\ntest_a then None\n-session\n"
        );
    }
}

#[test]
fn a_closing_hook_sees_that_tests_failed_and_can_fail_the_run_itself() {
    let hook = "def pytest_sessionfinish(session, exitstatus): print(int(exitstatus), file=open('status', 'a'))";
    for isolation in ISOLATIONS {
        let sandbox = project("", &format!("isolation = '{isolation}'\nxfail_if = true"), "def test_a(): assert False");
        sandbox.write("tests/conftest.py", hook).run("test").exits(0);
        assert!(sandbox.read("tests/status").ends_with("1\n"), "{isolation}");
    }
    for isolation in ISOLATIONS {
        let sandbox = project("", &format!("isolation = '{isolation}'\nxfail_if = true"), "def test_a(): assert False");
        sandbox.write("tests/conftest.py", "def pytest_sessionfinish(session): session.exitstatus = 1");
        sandbox.run("test").exits(1).says("pytest ended badly");
    }
}

#[test]
fn a_summary_hook_sees_the_reports_of_set_ups_and_teardowns_too() {
    let hook = r#"
def pytest_terminal_summary(terminalreporter):
    print(sorted(report.when for kind in ("", "passed") for report in terminalreporter.stats[kind]), file=open("seen", "w"))
"#;
    let sandbox = project("", "", "def test_a(): pass");
    sandbox.write("tests/conftest.py", hook).run("test").exits(0);
    assert_eq!(sandbox.read("tests/seen"), "['call', 'setup', 'teardown']\n");
}

#[test]
fn a_tests_variables_reach_neither_the_next_test_nor_the_sessions_teardown() {
    let source = r#"
def own(): return {name: value for name, value in os.environ.items() if name.startswith("XTASK_PARAM_")}
@pytest.fixture(scope="session", autouse=True)
def device(): yield; assert own() == {}
@pytest.mark.parametrize("n", [1, 2])
def test_a(n): assert own() == {"XTASK_PARAM_N": str(n)}; del os.environ["XTASK_PARAM_N"]
@pytest.mark.parametrize("m", [3])
def test_b(m): assert own() == {"XTASK_PARAM_M": "3"}
def test_c(): assert own() == {}
@pytest.mark.parametrize("k", [4])
def test_d(k): assert own() == {"XTASK_PARAM_K": "4"}
"#;
    project("", "", source).run("test -j1").exits(0).says("5 passed");
}

#[test]
fn a_tests_child_lives_as_long_as_the_tests_process() {
    let source = r#"
def test_starts(): open("pid", "w").write(str(subprocess.Popen(["sleep", "600"]).pid))
def test_finds(): assert os.path.exists("/proc/" + open("pid").read())
"#;
    for (isolation, status) in [("session", "passed"), ("fork", "failed"), ("process", "failed")] {
        let sandbox = project("", &format!("isolation = '{isolation}'"), source);
        let outcome = sandbox.run("test --json -j1");
        assert_eq!(outcome.says("left running: sleep").case(&id("test_finds"))["status"], status);
        assert!(!is_running(&sandbox.read("tests/pid")));
    }
}

#[test]
fn the_temporary_folders_of_forked_tests_are_pruned() {
    let source = r#"
@pytest.fixture(scope="session")
def data(tmp_path_factory): return tmp_path_factory.mktemp("data", numbered=False)
@pytest.mark.parametrize("n", range(5))
def test_n(n, data, tmp_path): (tmp_path / "output").touch()
"#;
    // pytest keeps the folders of three runs.
    let sandbox = project("", "isolation = 'fork'", source);
    sandbox.write("scratch/.keep", "");
    for _run in 0..4 {
        sandbox.run_with("test -j1", &[("TMPDIR", sandbox.path("scratch").to_str().unwrap())]).exits(0);
    }
    let count = |name| crate::audit::shell(&sandbox, &format!("find scratch -name {name}")).stdout.lines().count();
    assert_eq!((count("output"), count(".lock")), (3 * 5, 0));
}
