//! `preload`: the framework is imported once, and every pytest process is a fork.

use crate::pytest::{id, project};
use crate::sandbox::{Outcome, Sandbox, is_running, send_signal, wait_until};

/// `framework` continues a module that notes the pid of each process that imports it.
fn preloading(manifest: &str, keys: &str, framework: &str, tests: &str) -> Sandbox {
    let keys = format!("preload = ['framework']\nenv.PYTHONPATH = '%{{root}}/.site'\n{keys}");
    let sandbox = project(manifest, &keys, &format!("import framework\n{tests}"));
    write_framework(&sandbox, framework);
    sandbox
}

fn write_framework(sandbox: &Sandbox, body: &str) {
    let note = format!("print(os.getpid(), file=open({:?}, 'a'), flush=True)", sandbox.path(".imports"));
    sandbox.write(".site/framework.py", format!("import os\n{note}\n{body}"));
}

fn imports(sandbox: &Sandbox) -> Vec<String> {
    sandbox.read(".imports").lines().map(str::to_owned).collect()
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
copy = dict(os.environ), os.environ.copy()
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
    assert_eq!(imports(&sandbox).len(), 1);
}

#[test]
fn a_framework_that_looks_on_import_is_imported_for_each_value() {
    let tests = "@pytest.mark.parametrize('n', range(6))\ndef test_a(n): print(*framework.seen)";
    let sandbox = preloading(CARDS, ON_CARDS, "seen = os.getenv('CARD'), os.environ['XTASK_TARGET']", tests);
    check_cards(&sandbox.run("test -j2 --json"));
    assert!((2..=4).contains(&imports(&sandbox).len()));
}

#[test]
fn an_import_that_fails_or_cannot_be_forked_is_an_error_with_its_cause() {
    let cuda = "import sys, types\nsys.modules['torch.cuda'] = types.SimpleNamespace(is_initialized=lambda: True)";
    let thread = "import threading, time\nthreading.Thread(target=time.sleep, args=[600], name='poller').start()";
    for (framework, reason) in [
        (cuda, "importing framework has initialised CUDA (torch.cuda), so forking is unsafe"),
        ("device = open('/dev/full')", "has opened the device /dev/full"),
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
    for (signal, framework, file) in [("INT", waits, ".imports"), ("INT", "", "pid"), ("KILL", "", "pid")] {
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
            "import framework\ndef test_a(): print('{mark}', framework.value, file=open('../.ran', 'a'), flush=True)\n"
        )
    };
    // Hidden files start no run, so only the write to the test does.
    let reads = |offset: u8| format!("value = {offset} + int(open(os.path.dirname(__file__) + '/../.data').read())");
    let sandbox = preloading("", "", &reads(0), "");
    sandbox.write(".data", "1").write("tests/test_a.py", test("first"));
    // A file that is as new as the import might have changed after it was read.
    std::thread::sleep(std::time::Duration::from_millis(100));
    let output = std::fs::File::create(sandbox.path(".output")).unwrap();
    let run = sandbox.command("test --watch").stdout(output.try_clone().unwrap()).stderr(output).spawn().unwrap();
    let expect = |line: &str, count: usize| {
        wait_until(line, || std::fs::read_to_string(sandbox.path(".ran")).is_ok_and(|ran| ran.contains(line)));
        wait_until("it watches", || sandbox.read(".output").ends_with("Ctrl-C ends this\n"));
        assert_eq!(imports(&sandbox).len(), count, "{line}");
    };
    expect("first 1", 1);
    sandbox.write("tests/test_a.py", test("second"));
    expect("second 1", 1);
    sandbox.write(".data", "2").write("tests/test_a.py", test("third"));
    expect("third 2", 2);
    write_framework(&sandbox, &reads(10));
    sandbox.write("tests/test_a.py", test("fourth"));
    expect("fourth 12", 3);
    send_signal(&run, "INT");
    Outcome::of_child(run).exits(130);
    wait_until("all have ended", || !imports(&sandbox).iter().any(|pid| is_running(pid)));
}
