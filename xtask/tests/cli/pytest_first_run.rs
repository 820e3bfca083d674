//! The processes that list a pytest suite go on to run it, where that changes no verdict.

use std::collections::BTreeSet;

use crate::pytest::project;
use crate::sandbox::{Sandbox, is_running};

const NOTES_IMPORT: &str = "print(os.getpid(), file=open('importers', 'a'), flush=True)";

/// Two files, of which the first notes who imports it.
fn two_files(keys: &str, first: &str, second: &str) -> Sandbox {
    let sandbox = project("", keys, &format!("{NOTES_IMPORT}\nprint('importing')\n{first}"));
    sandbox.write("tests/test_b.py", format!("import os, sys\n{second}"));
    sandbox
}

fn importers(sandbox: &Sandbox) -> BTreeSet<String> {
    sandbox.read("tests/importers").lines().map(str::to_owned).collect()
}

fn survivors(sandbox: &Sandbox) -> usize {
    importers(sandbox).iter().filter(|pid| is_running(pid)).count()
}

#[test]
fn a_first_run_imports_once_for_each_process_that_it_can_use() {
    for (keys, line, imports) in [
        ("", "test -j1", 1),
        ("", "test -j2", 2),
        ("", "test -j9", 2),
        ("isolation = 'fork'", "test -j2", 2),
        ("isolation = 'fork'", "test -j1 py::", 1),
        ("", "list -j2", 1),
    ] {
        let sandbox = two_files(keys, "def test_a(): pass", "def test_b(): pass");
        sandbox.run(line).exits(0);
        assert_eq!((importers(&sandbox).len(), survivors(&sandbox)), (imports, 0), "{keys} {line}");
    }
}

#[test]
fn what_the_import_printed_is_kept_with_the_run() {
    let sandbox = two_files("", "def test_a(): print('testing')", "def test_b(): pass");
    let outcome = sandbox.run("test --json -j1 --run-dir run");
    assert_eq!(outcome.exits(0).log("py::test_a.py::test_a"), "testing\n");
    assert!(sandbox.read("run/pytest-0.log").starts_with("importing\n"));
}

#[test]
fn a_serial_suite_is_never_imported_twice_at_once() {
    let source = "import fcntl\nheld = open('device', 'w')\nfcntl.flock(held, fcntl.LOCK_EX | fcntl.LOCK_NB)\ndef test_a(): pass";
    let sandbox = two_files("serial = true", source, "");
    sandbox.run("test -j2").exits(0);
    assert_eq!(importers(&sandbox).len(), 1);
}

#[test]
fn a_test_meets_the_same_process_in_a_first_run_as_in_a_later_one() {
    let filtered = two_files("", "def test_a(): pass", "def test_b(): assert 'test_a' not in sys.modules");
    let with_env = two_files(
        "[[test.case]]\nmatch = '*test_b'\nenv.MODE = 'fast'",
        "def test_a(): pass",
        "MODE = os.environ.get('MODE')\ndef test_b(): assert MODE == 'fast'",
    );
    for _first_and_repeated_run in 0..2 {
        filtered.run("test -j2 test_b").exits(0).says("1 passed");
        with_env.run("test -j2").exits(0).says("2 passed");
    }
    assert_eq!(survivors(&filtered) + survivors(&with_env), 0);
}

#[test]
fn a_suite_imports_what_the_cases_and_builds_before_it_have_left() {
    let reads = "MODEL = open('../model').read()\ndef test_a(): assert MODEL == 'new'";
    let writer = "[[test]]\nname = 'first'\nmarks = 'hardware'\nscript = 'printf new > ../model'";
    project("", writer, reads).write("model", "old").run("test -j1").exits(0);

    let sandbox = project("backend.b.source = 'b'", "[[test.case]]\nmatch = '*'\nuses = 'b'", reads);
    let cmake = "cmake_minimum_required(VERSION 3.20)\nproject(b NONE)\nfile(WRITE ../model new)";
    sandbox.write("model", "old").write("b/CMakeLists.txt", cmake);
    crate::dist::run(&sandbox, "test -j1").exits(0);
}

#[test]
fn an_unused_spare_clears_nothing_away_under_the_tests() {
    let sandbox = two_files("", "def test_a(): assert os.path.exists('scratch')", "");
    let hooks = "import os, shutil\ndef pytest_sessionstart(): os.makedirs('scratch', exist_ok=True)\n\
                 def pytest_sessionfinish(): shutil.rmtree('scratch', ignore_errors=True)";
    sandbox.write("tests/conftest.py", hooks).run("test -j2").exits(0);
    assert_eq!(survivors(&sandbox), 0);
}

#[test]
fn a_spare_cannot_break_the_listing() {
    let sandbox = two_files("", "def test_a(): pass", "");
    let exclusive = "import fcntl\nheld = open('device', 'w')\nfcntl.flock(held, fcntl.LOCK_EX | fcntl.LOCK_NB)";
    for _either_may_win in 0..3 {
        sandbox.write("tests/conftest.py", exclusive).run("test -j2").exits(0);
    }
}

#[test]
fn waiting_processes_end_with_a_run_that_never_starts() {
    let refused = two_files("[[test.case]]\nmatch = 'nothing'\nlevel = 1", "def test_a(): pass", "def test_b(): pass");
    refused.run("test -j2").exits(2);
    assert_eq!((importers(&refused).len(), survivors(&refused)), (2, 0));
}
