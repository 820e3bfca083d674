//! `preload`: the framework is imported once, and every pytest process is a fork.

use crate::pytest::{id, project};
use crate::sandbox::{Outcome, Sandbox, is_running, send_signal, wait_until};

/// `framework` continues a module that notes the pid of each process that imports it.
fn preloading(manifest: &str, keys: &str, framework: &str, tests: &str) -> Sandbox {
    let keys = format!("preload = ['framework']\nenv.PYTHONPATH = '%{{root}}/.site'\n{keys}");
    let sandbox = project(manifest, &keys, &format!("import framework\n{tests}"));
    // What a run writes elsewhere in the project would count as an edit.
    sandbox.write("../notes/.keep", "");
    write_framework(&sandbox, framework);
    sandbox
}

fn write_framework(sandbox: &Sandbox, body: &str) {
    let note = format!("print(os.getpid(), file=open({:?}, 'a'), flush=True)", sandbox.path("../notes/imports"));
    sandbox.write(".site/framework.py", format!("import os\n{note}\n{body}"));
}

fn imports(sandbox: &Sandbox) -> Vec<String> {
    sandbox.read("../notes/imports").lines().map(str::to_owned).collect()
}

#[test]
fn the_listing_the_workers_and_those_after_a_crash_share_one_import() {
    let tests = r#"
def test_crash(): os.abort()
def test_hang(): time.sleep(600)
def test_exit(): os._exit(3)
def test_leaves(): print(subprocess.Popen(["sleep", "600"], start_new_session=True).pid)
@pytest.mark.parametrize("n", range(4))
def test_pass(n): print("mine"); assert os.path.isdir(framework.kept.name) and sys.argv[-1] == "-x"
"#;
    let framework = "import tempfile\nkept = tempfile.TemporaryDirectory()\nprint('imported', kept.name)";
    for isolation in ["session", "fork"] {
        let keys = format!(
            "isolation = '{isolation}'\nspread = 'test'\nargs = '-x'\n[[test.case]]\nmatch = '*hang'\ntimeout = 1"
        );
        let sandbox = preloading("", &keys, framework, tests);
        let outcome = sandbox.run("test -j3 --json");
        let statuses = Vec::from_iter(outcome.cases().iter().map(|case| case["status"].as_str().unwrap().to_owned()));
        assert_eq!(
            statuses.join(" "),
            "crashed timeout failed passed passed passed passed passed",
            "{}",
            outcome.stderr
        );
        assert_eq!(outcome.log(&id("test_pass[0]")), "mine\n");
        assert!(outcome.log(&id("test_hang")).contains("test_hang"));
        assert!(!is_running(&outcome.log(&id("test_leaves"))));
        let [forker] = &imports(&sandbox)[..] else { panic!("{:?}", imports(&sandbox)) };
        wait_until("the preloading process has ended", || !is_running(forker));

        let run_dir = std::path::PathBuf::from(outcome.case(&id("test_exit"))["log"].as_str().unwrap());
        let printed = sandbox.read(run_dir.with_file_name("pytest-0.log"));
        let kept = printed.lines().next().unwrap().strip_prefix("imported ").unwrap();
        assert!(!std::path::Path::new(kept).exists());
    }
}

const CARDS: &str = "[pool.cards]\nslots = ['a', 'b']\nenv = 'CARD'\n[target.x]\n[target.y]";
const ON_CARDS: &str = "pool = 'cards'\nspread = 'test'\ntargets = ['x', 'y']\nenv.OUT = '%{collate}'";

fn check_cards(outcome: &Outcome) {
    for case in outcome.exits(0).cases() {
        let log = std::fs::read_to_string(case["log"].as_str().unwrap()).unwrap();
        let [card, target] = [&case["ran"]["devices"][0], &case["target"]].map(|it| it.as_str().unwrap());
        assert_eq!(log, format!("{card} {target}\n"));
    }
}

#[test]
fn a_framework_that_looks_later_sees_the_device_the_target_and_the_collate_folder() {
    let framework = r#"
import ctypes
getenv = ctypes.CDLL(None).getenv
getenv.restype = ctypes.c_char_p
"#;
    let tests = r#"
@pytest.mark.parametrize("n", range(6))
def test_a(n):
    print(framework.getenv(b"CARD").decode(), os.environ["XTASK_TARGET"])
    assert f"test_a[{n}]" in framework.getenv(b"OUT").decode()
"#;
    let sandbox = preloading(CARDS, ON_CARDS, framework, tests);
    check_cards(&sandbox.run_with("test -j2 --json", &[("TOSA_TESTCASES_BASE_PATH", "collated")]));
}

#[test]
fn a_framework_that_looks_on_import_is_imported_for_each_value() {
    let tests = "@pytest.mark.parametrize('n', range(6))\ndef test_a(n): print(*framework.seen)";
    let native = "import ctypes\ngetenv = ctypes.CDLL(None).getenv\ngetenv.restype = ctypes.c_char_p\n\
                  seen = getenv(b'CARD').decode(), getenv(b'XTASK_TARGET').decode()";
    for framework in ["seen = os.getenv('CARD'), os.environ['XTASK_TARGET']", native] {
        let sandbox = preloading(CARDS, ON_CARDS, framework, tests);
        check_cards(&sandbox.run("test -j2 --json"));
        assert!((2..=4).contains(&imports(&sandbox).len()));
    }
}

#[test]
fn a_copy_of_the_environment_has_each_processs_own_values() {
    let tests = r#"
@pytest.mark.parametrize("n", range(4))
def test_a(n):
    for name in "XTASK_TARGET", "PYTEST_XDIST_WORKER", "PYTEST_XDIST_TESTRUNUID":
        assert framework.settings[name] == os.environ[name]
"#;
    let keys = "spread = 'test'\ntargets = ['x', 'y']";
    for copy in [
        "dict(os.environ)",
        "{k: v + '' for k, v in os.environ.items() if k.startswith(('XTASK', 'PYTEST'))}",
        "{k.upper(): v for k, v in os.environ.items() if not k.startswith('_')}",
    ] {
        preloading(CARDS, keys, &format!("settings = {copy}"), tests).run("test -j2").exits(0).says("8 passed");
    }
}

#[test]
fn an_import_that_only_picks_its_own_variables_is_shared() {
    let framework = "own = {k: v for k, v in os.environ.items() if k.startswith('FRAMEWORK_')}";
    let sandbox = preloading("", "spread = 'test'", framework, "def test_a(): pass\ndef test_b(): pass");
    sandbox.run("test -j2").exits(0);
    assert_eq!(imports(&sandbox).len(), 1);
}

#[test]
fn each_fork_reads_all_of_a_file_that_the_import_left_open() {
    let framework = "vectors = open(os.path.dirname(__file__) + '/vectors', 'rb', 0)\nvectors.read(2)";
    let tests = "@pytest.mark.parametrize('n', [1, 2])\ndef test_a(n): assert framework.vectors.read() == b'rest'";
    let sandbox = preloading("", "isolation = 'fork'", framework, tests);
    sandbox.write(".site/vectors", "1 rest").run("test -j1").exits(0).says("2 passed");
    let sandbox = preloading(
        "",
        "",
        framework,
        "data = framework.vectors.read()\ndef test_a(): os.abort()\ndef test_b(): assert data == b'rest'",
    );
    sandbox
        .write(".site/vectors", "1 rest")
        .run("test --json")
        .has(&["py::test_a.py::test_a crashed", "py::test_a.py::test_b passed"]);
}

#[test]
fn each_fork_has_its_own_copy_of_a_temporary_file() {
    let framework = "import multiprocessing, tempfile\nlock = multiprocessing.Lock()\n\
                     out = tempfile.TemporaryFile(buffering=0)\nout.write(b'import ')";
    let tests = "framework.out.write(b'own')\ndef test_a(): framework.out.write(b' and more'); os.abort()\n\
                 def test_b(): framework.out.seek(0); assert framework.out.read() == b'import own'";
    let outcome = preloading("", "", framework, tests).run("test --json");
    outcome.has(&["py::test_a.py::test_a crashed", "py::test_a.py::test_b passed"]);
}

#[test]
fn an_exit_handler_of_the_import_can_fail_the_run() {
    let native = "import ctypes\nc = ctypes.CDLL(None)\nc['__cxa_atexit'](c._exit, 4, None)";
    for (framework, end) in [("import atexit\natexit.register(os._exit, 3)", "exit code 3"), (native, "exit code 4")] {
        let sandbox = preloading("", "", framework, "def test_a(): pass");
        sandbox.run("test").exits(1).says(&format!("`preload` failed as it ended: {end}"));
    }
}

#[test]
fn an_import_that_the_suite_would_have_prepared_for_is_refused() {
    let sandbox = preloading("", "", "", "def test_a(): pass");
    sandbox.write("tests/conftest.py", "import os\nos.environ['BACKEND'] = 'npu'");
    sandbox.run("test").exits(1).says("before the suite changed the variable BACKEND");
    sandbox.run_with("test", &[("BACKEND", "npu")]).exits(0);
    sandbox.write("tests/conftest.py", "import framework, os\nos.environ['BACKEND'] = 'npu'").run("test").exits(0);
    sandbox.write("src/framework.py", "").write("tests/pytest.ini", "[pytest]\npythonpath = ../src");
    sandbox.run("test").exits(1).says("src/framework.py on the path");
}

#[test]
fn threads_that_the_import_started_are_ended_or_named() {
    let source = r#"
#include <pthread.h>
#include <unistd.h>
int count(void) {
    int threads = 0;
#pragma omp parallel num_threads(2) reduction(+ : threads)
    threads++;
    return threads;
}
static void *idle(void *unused) { for (;;) pause(); }
void start(void) { pthread_t thread; pthread_create(&thread, 0, idle, 0); }
"#;
    let load = "import ctypes\nops = ctypes.CDLL(os.path.dirname(__file__) + '/ops.so')";
    let sandbox =
        preloading("", "", &format!("{load}\nops.count()"), "def test_a(): assert framework.ops.count() == 2");
    crate::audit::shell(sandbox.write("ops.c", source), "cc -shared -fPIC -fopenmp ops.c -o .site/ops.so");
    sandbox.run("test").exits(0).says("has run OpenMP code");

    let hangs = preloading("", "timeout = 1", &format!("{load}\nops.start()"), "def test_a(): time.sleep(600)");
    std::fs::copy(sandbox.path(".site/ops.so"), hangs.path(".site/ops.so")).unwrap();
    hangs.run("test").exits(1).says("lacks the 1 native thread(s)");
}

#[test]
fn a_warning_about_forking_with_threads_fails_no_test() {
    // Python 3.15 raises it where warnings are errors.
    let source = r#"
import warnings
fork = os.fork
os.fork = lambda: warnings.warn("this process is multi-threaded", DeprecationWarning) or fork()
def test_a(): pass
"#;
    let sandbox = project("", "isolation = 'fork'\nenv.PYTHONWARNINGS = 'error'", source);
    sandbox.run("test").exits(0).says("1 passed");
}

#[test]
fn an_import_that_fails_or_cannot_be_forked_is_an_error_with_its_cause() {
    let cuda = "import sys, types\nsys.modules['torch.cuda'] = types.SimpleNamespace(is_initialized=lambda: True)";
    let thread = "import threading, time\nthreading.Thread(target=time.sleep, args=[600], name='poller').start()";
    for (framework, reason) in [
        (cuda, "importing framework has initialised CUDA (torch.cuda), so forking is unsafe"),
        ("device = open('/dev/full')", "has opened the device /dev/full"),
        ("import subprocess\nlines = subprocess.Popen(['echo'], stdout=-1).stdout", "open for reading"),
        ("import tempfile\nout = tempfile.NamedTemporaryFile(dir=os.getenv('XTASK_TMP'))", "the temporary file"),
        ("import mmap\nout = mmap.mmap(-1, 2)", "has mapped shared memory"),
        (thread, "has started the thread poller"),
        ("import nothing", "cannot import framework: ModuleNotFoundError: No module named 'nothing'"),
        ("os.abort()", "Fatal Python error: Aborted"),
    ] {
        let sandbox = preloading("", "spread = 'test'", framework, "def test_a(): pass");
        let outcome = sandbox.run("test -j4 --json");
        assert!(outcome.exits(1).has(&["py error"]).reason("py").contains(reason), "{}", outcome.reason("py"));
        assert_eq!(imports(&sandbox).len(), 1);
    }
    let daemon = thread.replace("name=", "daemon=True, name=");
    preloading("", "", &daemon, "def test_a(): pass").run("test").exits(0).says("poller, which its forks do not have");
}

#[test]
fn keys_that_cannot_work_are_refused() {
    project("", "preload = ['torch; x']", "").run("test").exits(2).says("is not the name of a module");
    project("", "preload = 'torch'\nisolation = 'process'", "").run("test").exits(2).says("isolation = \"fork\"");
}

#[test]
fn no_end_of_the_run_leaves_the_preloading_process() {
    let waits = "import time; time.sleep(600)";
    let tests = "def test_a(): print(os.getpid(), file=open('../pid', 'w'), flush=True); time.sleep(600)";
    for (signal, framework, file) in [("INT", waits, "../notes/imports"), ("INT", "", "pid"), ("KILL", "", "pid")] {
        let sandbox = preloading("", "", framework, tests);
        let run = sandbox.start("test");
        let busy = sandbox.wait_for(file);
        send_signal(&run, signal);
        Outcome::of_child(run).exits(if signal == "INT" { 130 } else { -1 });
        wait_until("all have ended", || !is_running(&busy) && !is_running(&imports(&sandbox)[0]));
    }
}

#[test]
fn under_watch_it_stays_until_a_file_that_it_read_changes() {
    let test = |mark: &str| {
        format!(
            "import framework\ndef test_a(): print('{mark}', framework.value, file=open('../../notes/ran', 'a'), flush=True)\n"
        )
    };
    let reads = |offset: u8| format!("value = {offset} + int(open(os.path.dirname(__file__) + '/../.data').read())");
    let sandbox = preloading("", "", &reads(0), "");
    sandbox.write(".data", "1").write("tests/test_a.py", test("first"));
    // A file that is as new as the import might have changed after it was read.
    std::thread::sleep(std::time::Duration::from_millis(100));
    let output = std::fs::File::create(sandbox.path(".output")).unwrap();
    let run = sandbox.command("test --watch").stdout(output.try_clone().unwrap()).stderr(output).spawn().unwrap();
    let expect = |line: &str| {
        wait_until(line, || std::fs::read_to_string(sandbox.path("../notes/ran")).is_ok_and(|ran| ran.contains(line)));
        wait_until("it watches", || sandbox.read(".output").ends_with("Ctrl-C ends this\n"));
    };
    expect("first 1");
    sandbox.write("tests/test_a.py", test("second"));
    expect("second 1");
    assert_eq!(imports(&sandbox).len(), 1);
    sandbox.write(".data", "2");
    expect("second 2");
    write_framework(&sandbox, &reads(10));
    expect("second 12");
    // Python does not see what a child reads.
    write_framework(&sandbox, "value = 'read ' + os.popen('cat ../.data').read()");
    expect("second read 2");
    sandbox.write(".data", "3");
    expect("second read 3");
    send_signal(&run, "INT");
    Outcome::of_child(run).exits(130);
    wait_until("all have ended", || !imports(&sandbox).iter().any(|pid| is_running(pid)));
}
