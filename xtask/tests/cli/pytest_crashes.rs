//! Tests and imports that end their interpreter.

use crate::pytest::{ISOLATIONS, id, project};
use crate::sandbox::Sandbox;
use crate::tools::python_with_pytest;

#[test]
fn a_crash_shows_the_innermost_frames_of_its_own_thread() {
    let source = r#"
import threading
def launch_kernel(): ctypes.string_at(0)
def descend(depth): descend(depth - 1) if depth else launch_kernel()
def test_deep(): descend(200)
def test_shallow(): print("last words"); launch_kernel()
def test_thread():
    thread = threading.Thread(target=launch_kernel)
    thread.start()
    thread.join()
"#;
    for keys in ["", "isolation = 'fork'\nargs = '-p no:faulthandler'"] {
        let sandbox = project("", keys, source);
        // One at a time, since a run shows only the first failure of a cause in full.
        for name in ["test_deep", "test_thread"] {
            sandbox.run(&format!("test {name}")).exits(1).says("in launch_kernel").never_says("pluggy");
        }
        let shallow = sandbox.run("test test_shallow");
        shallow.exits(1).says("last words").says("in launch_kernel").says("in test_shallow").never_says("pluggy");
    }
}

#[test]
fn crashes_in_different_functions_have_different_causes() {
    let source = "
def conv(): os.abort()
def pool(): os.abort()
def test_a(): conv()
def test_b(): conv()
def test_c(): pool()";
    let outcome = project("", "", source).run("test");
    outcome.exits(1).says("2 × killed by SIGABRT; in conv").says("killed by SIGABRT; in pool");
}

#[test]
fn a_crash_or_hang_before_the_tests_are_collected_shows_where_it_was() {
    let sandbox = project("", "", "def test_a(): pass");
    sandbox.write("tests/conftest.py", "import ctypes\ndef load_plugin(): ctypes.string_at(0)\nload_plugin()");
    sandbox.run("test").exits(1).says("SIGSEGV").says("conftest.py\", line 2 in load_plugin");

    // As xtask would at the timeout.
    let sandbox = project("", "", "def open_device(): os.kill(os.getpid(), 15)\nopen_device()");
    sandbox.run("test").exits(1).says("test_a.py\", line 2 in open_device");
}

#[test]
fn a_handler_that_an_import_has_set_runs_after_the_stack_is_printed() {
    let source =
        "import signal\nsignal.signal(15, lambda *_: print('handled'))\ndef test_a(): os.kill(os.getpid(), 15)";
    let log = project("", "", source).run("test --json").exits(0).log(&id("test_a"));
    assert!(log.contains("in test_a") && log.ends_with("handled\n"), "{log}");
}

#[test]
fn a_file_that_ends_python_on_import_is_one_error_and_the_others_run() {
    // pytest 7.0 takes `sys.exit` on import for any other exception.
    let exits = if crate::tools::tests_oldest() { "import os\nos._exit(3)" } else { "import sys\nsys.exit(3)" };
    for isolation in ISOLATIONS {
        let sandbox = project("", &format!("isolation = '{isolation}'"), "def load(): ctypes.string_at(0)\nload()");
        sandbox
            .write("tests/test_b.py", "def test_b(): pass")
            .write("tests/test_c.py", "import os\nos._exit(0)")
            .write("tests/test_d.py", exits);
        let outcome = sandbox.run("test --json");
        outcome.exits(1).says("test_a.py\", line 2 in load").has(&[
            "py::test_b.py::test_b passed",
            "py::test_a.py error",
            "py::test_c.py error",
            "py::test_d.py error",
        ]);
        assert_eq!(outcome.reason("py::test_a.py"), "Python ended while it collected test_a.py: killed by SIGSEGV");
    }
}

#[test]
fn a_file_that_crashed_is_not_lost_to_a_mark_and_runs_again_once_it_is_mended() {
    let suite =
        format!("[[test]]\nname = 'py'\npytest = ['test_a.py', 'test_b.py']\npython = '{}'", python_with_pytest());
    let sandbox = Sandbox::project("", &suite);
    sandbox
        .write("tests/test_a.py", "import os\nos.abort()")
        .write("tests/test_b.py", "import pytest\n@pytest.mark.npu\ndef test_b(): pass");
    sandbox.run("test --debug=env --exact tests/s::py::test_b.py::test_b").exits(0).says("1 passed");
    sandbox.run("list").exits(1).says("collected test_a.py: killed by SIGABRT");
    sandbox.run("test --json -E 'mark(npu)'").has(&["py::test_b.py::test_b passed", "py::test_a.py error"]);
    sandbox.write("tests/test_a.py", "def test_a(): pass");
    sandbox.run("test --json --rerun-failed").has(&["py::test_a.py::test_a passed"]);
}

#[test]
fn an_error_on_import_stops_the_suite_unless_pytest_is_told_to_go_on() {
    for (keys, cases) in [
        ("", &["py error"][..]),
        ("args = '--continue-on-collection-errors'", &["py::test_b.py::test_b passed", "py::test_a.py error"]),
    ] {
        let sandbox = project("", keys, "import surely_absent");
        sandbox.write("tests/test_b.py", "def test_b(): pass");
        sandbox.run("test --json").exits(1).has(cases).says("No module named 'surely_absent'");
    }
}

#[test]
fn a_test_that_was_never_called_is_no_expected_failure() {
    let source = r#"
@pytest.fixture
def device(request): request.param()
ENDS = dict(gives_up=lambda: pytest.exit("no device"), exits=lambda: os._exit(1), crashes=os.abort, raises=lambda: 1 / 0)
@pytest.mark.parametrize("device", ENDS.values(), ids=ENDS.keys(), indirect=True)
def test_set_up(device): pass
def test_called(): os.abort()
"#;
    for isolation in ISOLATIONS {
        let keys = format!("isolation = '{isolation}'\nxfail_if = true\nxfail_on = 'crashed'");
        let outcome = project("", &keys, source).run("test --json");
        outcome.has(&[
            "py::test_a.py::test_set_up[gives_up] error",
            "py::test_a.py::test_set_up[exits] error",
            "py::test_a.py::test_set_up[crashes] error",
            "py::test_a.py::test_set_up[raises] error",
            "py::test_a.py::test_called xfailed",
        ]);
        assert!(outcome.reason(&id("test_set_up[crashes]")).contains("never started"));
    }
}

#[test]
fn a_framework_that_crashes_in_every_file_is_not_started_for_each() {
    let source = "import os\nprint(file=open('../starts', 'a'), flush=True)\nos.abort()";
    let sandbox = project("", "", source);
    for number in 0..20 {
        sandbox.write(&format!("tests/test_{number}.py"), source);
    }
    sandbox.run("test --json -j1").exits(1).has(&["py error"]).says("SIGABRT");
    assert_eq!(sandbox.read("starts").len(), 11);
}
