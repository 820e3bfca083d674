//! Generated suites under pytest and under xtask: the same verdicts, and the same fixtures and hooks in the same order.
//!
//! XTASK_TEST_SEEDS says how many suites. `pytest_suites.py` writes them.

use std::collections::BTreeMap;
use std::process::Command;

use crate::sandbox::{Outcome, Sandbox};
use crate::tools::python_with_pytest;

const DEFAULT_SEEDS: usize = 10;
/// The suites that share one start of pytest.
const SEEDS_IN_A_BATCH: usize = 25;
/// Under `process` each test costs a start, so only so many of a batch run.
const TESTS_IN_OWN_PROCESSES: usize = 5;
const LAST_TEST: &str = "z/test_last.py::test_last";

struct Run {
    /// By node id.
    statuses: BTreeMap<String, String>,
    events: String,
}

fn python(sandbox: &Sandbox) -> Command {
    let mut command = Command::new(python_with_pytest());
    command.current_dir(sandbox.path("tests")).env("PYTHONDONTWRITEBYTECODE", "1").env_remove("PYTEST_ADDOPTS");
    command
}

fn generate(first: usize, count: usize) -> Sandbox {
    let sandbox = Sandbox::project("", "");
    sandbox.write("suites.py", include_str!("pytest_suites.py")).write("oracle.py", include_str!("pytest_oracle.py"));
    Outcome::of(python(&sandbox).args(["../suites.py", ".", &first.to_string(), &count.to_string()])).exits(0);
    sandbox
}

fn under_pytest(sandbox: &Sandbox, each_alone: bool) -> Run {
    sandbox.write("events", "");
    let mut command = python(sandbox);
    command.args(["-m", "pytest", "-p", "oracle", "-p", "no:cacheprovider", "--tb=no"]);
    command.env("PYTHONPATH", &sandbox.root).env("ALONE", if each_alone { "1" } else { "" });
    let outcome = Outcome::of(command.env("EVENTS", sandbox.path("events")).env("STATUSES", sandbox.path("statuses")));
    assert!(outcome.code <= 1, "{}{}", outcome.stdout, outcome.stderr);
    Run { statuses: serde_json::from_str(&sandbox.read("statuses")).unwrap(), events: sandbox.read("events") }
}

/// Also says whether something failed outside the tests.
fn under_xtask(sandbox: &Sandbox, isolation: &str, only: &[&String]) -> (Run, bool) {
    let python = python_with_pytest();
    let suite = format!("[[test]]\nname = 'py'\npytest = '.'\npython = '{python}'\nisolation = '{isolation}'");
    sandbox.write("tests/s.test.toml", suite).write("events", "");
    // Without a history of times, files run in pytest's order.
    let _ = std::fs::remove_file(sandbox.path("target/xtask/history.json"));
    let mut command = sandbox.command(if only.is_empty() { "test --json -j1" } else { "test --json -j1 --exact" });
    command.args(only.iter().map(|id| format!("tests/s::py::{id}"))).env("EVENTS", sandbox.path("events"));
    let document = Outcome::of(&mut command).json();
    let mut statuses = BTreeMap::new();
    for case in document["cases"].as_array().unwrap() {
        let id = case["id"].as_str().unwrap().trim_start_matches("tests/s::py::");
        statuses.insert(id.to_owned(), case["status"].as_str().unwrap().to_owned());
    }
    (Run { statuses, events: sandbox.read("events") }, !document["problems"].as_array().unwrap().is_empty())
}

/// An id starts with its seed's folder.
fn assert_same(ours: &Run, theirs: &Run, isolation: &str) {
    for id in theirs.statuses.keys().chain(ours.statuses.keys()) {
        assert_eq!(ours.statuses.get(id), theirs.statuses.get(id), "{id} under {isolation}");
    }
    let mut before = "";
    for (our_event, their_event) in ours.events.lines().zip(theirs.events.lines()) {
        assert_eq!(our_event, their_event, "under {isolation}, after {before}");
        before = our_event;
    }
    assert_eq!(ours.events.len(), theirs.events.len(), "under {isolation}, after {before}");
}

/// Returns the number of tests.
fn compare_batch(sandbox: &Sandbox) -> usize {
    let mut together = under_pytest(sandbox, false);
    let (session, has_problems) = under_xtask(sandbox, "session", &[]);
    // The teardown of session-wide fixtures is an error of our run, and of pytest's last test.
    let last_status = together.statuses.insert(LAST_TEST.to_owned(), "passed".to_owned()).unwrap();
    assert_same(&session, &together, "session");
    assert_eq!(has_problems, last_status == "error");

    let alone = under_pytest(sandbox, true);
    let (fork, has_problems) = under_xtask(sandbox, "fork", &[]);
    assert_same(&fork, &alone, "fork");
    assert!(!has_problems);

    let sample = Vec::from_iter(alone.statuses.keys().step_by(alone.statuses.len().div_ceil(TESTS_IN_OWN_PROCESSES)));
    let (process, has_problems) = under_xtask(sandbox, "process", &sample);
    for id in sample {
        assert_eq!(process.statuses.get(id), alone.statuses.get(id), "{id} under process");
    }
    assert!(!has_problems);
    alone.statuses.len()
}

#[test]
fn generated_suites_end_as_under_pytest() {
    let seeds = std::env::var("XTASK_TEST_SEEDS")
        .map_or(DEFAULT_SEEDS, |seeds| seeds.parse().expect("XTASK_TEST_SEEDS must be a number"));
    let mut tests = 0;
    for first in (0..seeds).step_by(SEEDS_IN_A_BATCH) {
        tests += compare_batch(&generate(first, SEEDS_IN_A_BATCH.min(seeds - first)));
    }
    assert!(tests > seeds, "{seeds} suites have only {tests} tests");
    println!("{tests} tests of {seeds} suites agree");
}
