//! pytest goes from one silent pass to the next without waiting for xtask. Nothing but the speed may show that.

use crate::pytest::{id, project};
use crate::sandbox::{Outcome, Sandbox, is_running, send_signal};

/// Each test notes that it ran, and whether its process has a streak's file open, and then does its deed.
const TESTS: &str = r#"
import glob, pathlib, threading
ran = open("ran", "a", buffering=1)
def is_in_streak():
    return any("/streak-" in str(pathlib.Path(link).resolve()) for link in glob.glob("/proc/self/fd/*"))
@pytest.mark.parametrize("n", range(len(DEEDS)))
def test_it(n):
    print(n, is_in_streak(), file=ran)
    exec(DEEDS[n], {**globals(), "mark": f"<{n}>"})
"#;

fn doing(manifest: &str, keys: &str, deeds: &[&str]) -> Sandbox {
    project(manifest, keys, &format!("DEEDS = {}{TESTS}", serde_json::json!(deeds)))
}

/// Forty tests that pass without output, but for one in the middle.
fn with_deed(manifest: &str, keys: &str, deed: &str) -> Sandbox {
    let mut deeds = ["pass"; 40];
    deeds[20] = deed;
    doing(manifest, keys, &deeds)
}

fn numbers_that_ran(sandbox: &Sandbox) -> Vec<usize> {
    sandbox.read("tests/ran").lines().map(|line| line.split(' ').next().unwrap().parse().unwrap()).collect()
}

fn had_streaks(sandbox: &Sandbox) -> bool {
    sandbox.read("tests/ran").contains("True")
}

#[test]
fn each_test_runs_once_and_has_its_own_status_and_log() {
    // Each with its status, and whether its log gets its mark.
    let unusual = [
        ("print(mark)", "passed", true),
        ("os.write(2, mark.encode())", "passed", true),
        ("ctypes.CDLL(None).printf(mark.encode())", "passed", true),
        ("subprocess.run(['echo', mark])", "passed", true),
        ("print('x' * 300_000, mark)", "passed", true),
        ("print(mark); time.sleep(0.01)", "passed", true),
        ("time.sleep(0.12)", "passed", false),
        ("time.sleep(0.12); print(mark)", "passed", true),
        ("time.sleep(0.09)", "passed", false),
        ("assert False, mark", "failed", true),
        ("pytest.skip()", "skipped", false),
        ("pytest.xfail()", "xfailed", false),
        ("os._exit(0)", "failed", false),
        ("print(mark); os.kill(os.getpid(), 9)", "crashed", true),
    ];
    let seeds = std::env::var("XTASK_TEST_SEEDS").map_or(2, |count| count.parse().unwrap());
    for seed in 0..seeds {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut tests = Vec::new();
        for test in unusual {
            tests.extend(std::iter::repeat_n(("pass", "passed", false), 30));
            tests.push(test);
        }
        random.shuffle(&mut tests);
        let keys = ["", "preload = ['json']"][seed as usize % 2];
        let sandbox = doing("", keys, &Vec::from_iter(tests.iter().map(|test| test.0)));
        let cases = sandbox.run("test --json").exits(1).cases();
        assert_eq!(cases.len(), tests.len());
        for (n, (case, (deed, status, has_mark))) in cases.iter().zip(&tests).enumerate() {
            let log = sandbox.read(case["log"].as_str().unwrap());
            assert_eq!(case["status"], *status, "seed {seed}: {n} does {deed}");
            let is_right = if *has_mark { log.contains(&format!("<{n}>")) } else { log.is_empty() };
            assert!(is_right, "seed {seed}: {n} does {deed}, and its log is {log:?}");
        }
        assert_eq!(numbers_that_ran(&sandbox), Vec::from_iter(0..tests.len()), "seed {seed}");
        assert!(had_streaks(&sandbox));
    }
}

#[test]
fn a_thread_that_prints_at_any_moment_moves_no_verdict_and_loses_no_line() {
    let chatter = "def chat():\n  for n in range(200): os.write(1, b'line\\n'); time.sleep(0.003)\n\
                   sys.chat = threading.Thread(target=chat); sys.chat.start()";
    let mut deeds = vec![chatter];
    for n in 1..800 {
        deeds.push(if n % 37 == 0 { "pytest.skip()" } else { "pass" });
    }
    deeds.push("sys.chat.join()");
    let sandbox = doing("", "", &deeds);
    let cases = sandbox.run("test --json").exits(0).cases();
    let mut lines = 0;
    for (case, deed) in cases.iter().zip(&deeds) {
        assert_eq!(case["status"], if *deed == "pytest.skip()" { "skipped" } else { "passed" }, "{case}");
        lines += sandbox.read(case["log"].as_str().unwrap()).matches("line\n").count();
    }
    // What is printed between two tests goes into the process's own log.
    let run = sandbox.path("target/xtask/runs").read_dir().unwrap().next().unwrap().unwrap().path();
    lines += sandbox.read(run.join("pytest-0.log")).matches("line\n").count();
    assert_eq!(lines, 200);
    assert_eq!(numbers_that_ran(&sandbox), Vec::from_iter(0..deeds.len()));
    assert!(had_streaks(&sandbox));
}

#[test]
fn output_stays_with_its_test_when_the_runner_is_slow_to_wake() {
    let deed = "import signal\n\
                os.kill(os.getppid(), signal.SIGSTOP)\n\
                threading.Timer(0.3, os.kill, [os.getppid(), signal.SIGCONT]).start()\n\
                time.sleep(0.05); print(mark)";
    let sandbox = with_deed("", "", deed);
    assert_eq!(sandbox.run("test --json").exits(0).log(&id("test_it[20]")), "<20>\n");
    assert!(had_streaks(&sandbox));
}

#[test]
fn no_test_begins_after_one_that_ends_the_run() {
    let only = "[[test.case]]\nmatch = '*[20]'\n";
    for (manifest, keys, deed) in [
        ("", String::new(), "assert False"),
        ("[expect]\nabsent = ['fallback']", String::new(), "print('fallback')"),
        ("", format!("{only}expect.contains = ['npu']"), "pass"),
        ("", format!("{only}expect.absent = ['cpu']"), "pass"),
        ("", format!("{only}xfail_if = true"), "pass"),
        ("", format!("{only}timeout = '1s'"), "time.sleep(600)"),
        ("known = 'known'", String::new(), "pass"),
    ] {
        let sandbox = with_deed(manifest, &keys, deed);
        sandbox.write("known/@none.toml", format!("[status]\n'tests/s::{}' = 'failed'\n", id("test_it[20]")));
        sandbox.run("test --max-fail 1").exits(1);
        assert_eq!(numbers_that_ran(&sandbox), Vec::from_iter(0..=20), "{manifest}{keys}");
        assert!(had_streaks(&sandbox), "{manifest}{keys}");
    }
}

#[test]
fn a_test_is_given_its_own_time() {
    let sandbox = with_deed("", "", "time.sleep(0.03)");
    let seconds = sandbox.run("test --json").exits(0).case(&id("test_it[20]"))["seconds"].as_f64().unwrap();
    assert!(seconds >= 0.03, "{seconds}");
}

#[test]
fn a_repeated_test_is_repeated_each_time() {
    let sandbox = with_deed("", "", "pass");
    sandbox.run("test --repeat 2").exits(0);
    assert_eq!(numbers_that_ran(&sandbox), Vec::from_iter((0..40).flat_map(|n| [n, n])));
}

#[test]
fn a_fixture_may_mock_what_a_streak_uses() {
    let fixture = r#"
import contextlib, pytest
from unittest import mock
@pytest.fixture(scope="module", autouse=True)
def mocks():
    with contextlib.ExitStack() as stack:
        for name in "os.open", "io.FileIO", "time.monotonic_ns", "fcntl.ioctl":
            stack.enter_context(mock.patch(name))
        yield
"#;
    let sandbox = with_deed("", "", "print(mark)");
    let run = sandbox.write("tests/conftest.py", fixture).run("test --json");
    assert_eq!(run.exits(0).log(&id("test_it[20]")), "<20>\n");
    assert_eq!(numbers_that_ran(&sandbox), Vec::from_iter(0..40));
    assert!(had_streaks(&sandbox));
}

#[test]
fn an_interrupt_keeps_the_passes_before_it() {
    let sandbox = with_deed("", "", "print(os.getpid(), file=open('../pid', 'w'), flush=True); time.sleep(600)");
    let run = sandbox.start("test");
    let pid = sandbox.wait_for("pid");
    send_signal(&run, "INT");
    Outcome::of_child(run).exits(130).says("20 passed, 0 failed");
    assert!(!is_running(&pid));
    assert_eq!(numbers_that_ran(&sandbox), Vec::from_iter(0..=20));
}
