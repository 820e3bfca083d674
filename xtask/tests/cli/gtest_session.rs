//! GoogleTest with `isolation = "session"`: few processes, and the verdicts that a process for each test gives.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use fastrand::Rng;

use crate::sandbox::{Outcome, Sandbox, send_signal, wait_until};

const SESSION: &str = "isolation = 'session'\n";
const DEFAULT_SEEDS: u64 = 12;

/// `gtest_session.cc`, compiled once.
fn program() -> &'static Path {
    static PROGRAM: OnceLock<PathBuf> = OnceLock::new();
    PROGRAM.get_or_init(|| {
        let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cli/gtest_session.cc");
        let program = Path::new(env!("CARGO_TARGET_TMPDIR")).join("gtest_session");
        let draft = program.with_extension(std::process::id().to_string());
        Outcome::of(Command::new("c++").arg(source).arg("-o").arg(&draft).args(["-lgtest", "-pthread"])).exits(0);
        std::fs::rename(draft, &program).unwrap();
        program
    })
}

fn project(manifest: &str, plan: &str, keys: &str) -> Sandbox {
    let suite = format!("[[test]]\nname = 'g'\ngtest = '{}'\nenv.PLAN = '{plan}'\n{keys}", program().display());
    Sandbox::project(manifest, &suite)
}

fn processes(sandbox: &Sandbox) -> usize {
    sandbox.read("tests/processes").lines().count()
}

/// Runs the plan both ways, and returns the run that shared processes.
#[track_caller]
fn compare(plan: &str, keys: &str, line: &str, variables: &[(&str, &str)]) -> (Sandbox, Outcome) {
    let line = format!("test --json {line}");
    let alone = project("", plan, keys).run_with(&line, variables);
    let sandbox = project("", plan, &format!("{SESSION}{keys}"));
    let shared = sandbox.run_with(&line, variables);
    assert_eq!(shared.ids(), alone.ids());
    for (ours, right) in shared.cases().iter().zip(alone.cases()) {
        assert_eq!(ours["status"], right["status"], "{ours}\n{plan}\n{line} {variables:?}");
    }
    assert_eq!(shared.code, alone.code);
    (sandbox, shared)
}

#[test]
#[ignore = "needs GoogleTest, from Debian's libgtest-dev"]
fn one_process_gives_each_test_its_own_log_and_verdict() {
    let plan =
        "A.pass_0 A.fail_1 A.no_newline_2 A.skip_3 A.DISABLED_pass_4 B.dies_5 B.survives_6 B.imitate_fail_7 B.pass_8";
    let keys = "expect.contains = ['<opening>', '<closing>']";
    for flags in ["", "-- --gtest_brief=1 --gtest_color=no --gtest_fail_fast", "--shuffle=3 -- --gtest_print_time=0"] {
        let (sandbox, outcome) = compare(plan, keys, &format!("-j1 {flags}"), &[("GTEST_BRIEF", "1")]);
        assert_eq!((processes(&sandbox), sandbox.read("tests/ran").lines().count()), (1, 8));
        outcome.never_says("run again");
        assert_eq!(outcome.reason("g::A.skip_3"), "GTEST_SKIP: no NPU");
        assert!(outcome.reason("g::A.fail_1").contains("wrong sum"));
        let log = outcome.log("g::B.pass_8");
        let lines: Vec<&str> = log.lines().filter_map(|line| line.split(" (").next()).collect();
        let own = ["[ RUN      ] B.pass_8", "<in B.pass_8>", "[       OK ] B.pass_8"];
        assert_eq!(lines, [&["<opening>", "<set-up of B>"][..], &own, &["<teardown of B>", "<closing>"]].concat());
    }
}

#[test]
#[ignore = "needs GoogleTest, from Debian's libgtest-dev"]
fn a_death_is_blamed_on_the_running_test_and_the_passes_before_it_run_again() {
    let plan = "A.fail_0 A.imitate_crash_1 A.skip_2 A.exit0_3 B.hang_4 B.loud_5 B.loud_6 B.loud_7 B.flood_8 B.pass_9";
    let sandbox = project("", plan, &format!("{SESSION}[[test.case]]\nmatch = '*hang*'\ntimeout = 2"));
    let outcome = sandbox.run("test --json -j1 --max-log-mib 1");
    outcome.has(&[
        "g::A.fail_0 failed",
        "g::A.imitate_crash_1 crashed",
        "g::A.skip_2 skipped",
        "g::A.exit0_3 failed",
        "g::B.hang_4 timeout",
        "g::B.loud_5 passed",
        "g::B.loud_6 passed",
        "g::B.loud_7 passed",
        "g::B.flood_8 failed",
        "g::B.pass_9 passed",
    ]);
    let runs = |id| sandbox.read("tests/ran").lines().filter(|line| *line == id).count();
    assert_eq!(Vec::from_iter(plan.split(' ').map(runs)), [1, 1, 2, 1, 1, 2, 2, 2, 1, 1]);
    assert!(outcome.reason("g::A.fail_0").ends_with("wrong sum"));
    assert_eq!(outcome.reason("g::A.skip_2"), "GTEST_SKIP: no NPU");
    assert_eq!(outcome.reason("g::A.exit0_3"), "it exited with code 0 before GoogleTest had finished");
    assert_eq!(outcome.reason("g::B.hang_4"), "timed out after 2s");
}

#[test]
#[ignore = "needs GoogleTest, from Debian's libgtest-dev"]
fn generated_programs_get_the_verdicts_of_a_process_for_each_test() {
    const SUITES: &str = "A A A A A ADeathTest SetUpFails SetUpSkips SetUpCrashes TeardownFails TeardownExits";
    const ACTIONS: &str = "pass pass pass pass fail skip bare_skip throw crash exit0 exit3 no_newline leak dies survives \
                           reexecutes imitate imitate_fail imitate_crash imitate_exit forge forge_fail DISABLED_pass a-b";
    const GLOBALS: &str = "none none none none skips set-up-fails teardown-fails silent fails-fast";
    let seeds = std::env::var("XTASK_TEST_SEEDS").map_or(DEFAULT_SEEDS, |count| count.parse().unwrap());
    for seed in 0..seeds {
        let mut random = Rng::with_seed(seed);
        let mut pick = |words: &'static str| random.choice(Vec::from_iter(words.split_whitespace())).unwrap();
        let global = pick(GLOBALS);
        let mut plan = String::new();
        for suite in 0..4 {
            let name = pick(SUITES);
            for test in 0..4 {
                plan += &format!("{}.{}_{test} ", name.replace("A", &format!("S{suite}")), pick(ACTIONS));
            }
        }
        // One name for two suites would make them one.
        let ids = std::collections::BTreeSet::from_iter(plan.split_whitespace());
        let plan = Vec::from_iter(ids).join(" ") + " Z.pass_0 Z.pass_1";
        compare(&plan, "", ["-j1", "-j2", "-j1 --shuffle=1"][seed as usize % 3], &[("GLOBAL", global)]);
    }
}

#[test]
#[ignore = "needs GoogleTest, from Debian's libgtest-dev"]
fn a_failure_outside_the_tests_is_traced_to_those_that_cause_it() {
    let (sandbox, outcome) = compare("A.pass*80 A.leak_0 A.fail_0", "", "-j1", &[]);
    outcome.says("tests that shared a process run again in smaller groups: it ended with exit code 1");
    assert_eq!(outcome.json()["summary"]["failed"], 2);
    assert!(processes(&sandbox) < 30);

    let plan = "A.pass_0 A.crash_1 A.pass_2 A.pass_3";
    let (_, outcome) = compare(plan, "", "-j1", &[("GLOBAL", "teardown-fails")]);
    assert_eq!(outcome.says("a shared teardown failed").case("g::A.pass_0")["status"], "failed");
    compare(plan, "", "-j1", &[("GLOBAL", "skips")]).1.says("GTEST_SKIP: no board");
    let plan = "A.pass_0 A.fail_1 A.pass_2 A.pass_3";
    compare(plan, "", "-j1", &[("GLOBAL", "silent")]).1.says("does not show where tests start and end");
    compare(plan, "", "-j1", &[("GLOBAL", "fails-fast")]);
    compare(plan, "", "-j1 -- --gtest_repeat=2", &[]);
    compare("A.pass_0 A.mute_1 A.fail_2 A.skip_3 A.pass_4", "", "-j1", &[]);
}

#[test]
#[ignore = "needs GoogleTest, from Debian's libgtest-dev"]
fn a_retry_a_poisoned_context_and_max_fail_each_leave_the_shared_process() {
    let sandbox = project("", "A.pass_0 A.once_1", SESSION);
    let outcome = sandbox.run("test --json -j1 --retries 1");
    outcome.has(&["g::A.pass_0 passed", "g::A.once_1 flaky"]);
    assert_eq!((processes(&sandbox), outcome.case("g::A.once_1")["attempts"].as_u64()), (2, Some(2)));

    compare("A.pass_0 A.poison_1 A.pass_2 A.pass_3", "", "-j1", &[]).1.says("3 passed, 1 failed");

    let sandbox = project("", "A.pass_0 A.fail_1 A.hang_2 A.pass_3", SESSION);
    let outcome = sandbox.run("test --json -j1 --max-fail 1");
    outcome.has(&["g::A.pass_0 passed", "g::A.fail_1 failed", "g::A.hang_2 skipped", "g::A.pass_3 skipped"]);
}

#[test]
#[ignore = "needs GoogleTest, from Debian's libgtest-dev"]
fn ctrl_c_keeps_the_verdicts_of_the_tests_that_had_ended() {
    let sandbox = project("", "A.pass_0 A.hang_1 A.pass_2", SESSION);
    let child = sandbox.start("test --json -j1");
    let ran = sandbox.path("tests/ran");
    wait_until("the test hangs", || std::fs::read_to_string(&ran).is_ok_and(|ran| ran.contains("hang")));
    send_signal(&child, "TERM");
    Outcome::of_child(child).has(&["g::A.pass_0 passed", "g::A.hang_1 skipped", "g::A.pass_2 skipped"]);
    assert_eq!(processes(&sandbox), 1);
}

#[test]
#[ignore = "needs GoogleTest, from Debian's libgtest-dev"]
fn tests_share_a_process_only_if_they_would_start_it_alike() {
    let count = |keys: &str, line: &str| {
        let sandbox = project("", "A.pass*6", &format!("{SESSION}{keys}"));
        sandbox.run(line).exits(0).says("6 passed");
        processes(&sandbox)
    };
    assert_eq!(count("env.SCRATCH = '%{tmp}'", "test -j1"), 1);
    assert_eq!(count("serial = true", "test -j3"), 1);
    assert_eq!(count("", "test -j2"), 2);
    assert_eq!(count("[[test.case]]\nmatch = '*_3'\nenv.MODE = 'other'", "test -j1"), 2);
    assert_eq!(count("env.OUT = '%{collate}'", "test -j1"), 6);

    let fixture = "uses = ['server']\n[fixture.server]\nscript = 'echo >> \"$XTASK_HERE/served\"'";
    let sandbox = project("", "A.pass*6", &format!("{SESSION}{fixture}"));
    sandbox.run("test -j1").exits(0);
    assert_eq!((processes(&sandbox), sandbox.read("tests/served").as_str()), (1, "\n"));
}

#[test]
#[ignore = "needs GoogleTest and qemu-user"]
fn a_launcher_runs_the_shared_process() {
    let manifest = format!("[target.emulated]\nlauncher = 'qemu-{}'", std::env::consts::ARCH);
    let sandbox = project(
        &manifest,
        "A.pass_0 A.dies_1 A.crash_2 A.fail_3 A.pass_4",
        &format!("{SESSION}targets = ['emulated']"),
    );
    let outcome = sandbox.run("test --json -j1");
    let found: Vec<_> = outcome.cases().iter().map(|case| case["status"].clone()).collect();
    assert_eq!(found, ["passed", "passed", "crashed", "failed", "passed"]);
    assert_eq!(processes(&sandbox), 3);
}

/// The board is this machine behind `connect`. The tests run in a folder outside the project, so their notes stay.
fn on_board(plan: &str, keys: &str) -> Sandbox {
    let manifest = "[pool.p]\nslots = ['b']\nconnect = 'env -i PATH=/usr/bin:/bin'\ndir = '../board'\n\
                    [target.board]\npool = 'p'";
    let sandbox = project(manifest, plan, &format!("{SESSION}targets = ['board']\ncwd = '../../notes'\n{keys}"));
    sandbox.write("../notes/processes", "");
    sandbox
}

#[test]
#[ignore = "needs GoogleTest, from Debian's libgtest-dev"]
fn a_board_shares_processes_as_this_machine_does() {
    let plan = "A.fail_0 A.pass_1 A.imitate_crash_2 A.skip_3 A.exit0_4 B.hang_5 B.loud_6 B.loud_7 B.flood_8 B.pass_9";
    let keys = "expect.contains = ['<opening>', '<closing>']\n[[test.case]]\nmatch = '*hang*'\ntimeout = 2";
    let (board, host) = (on_board(plan, keys), project("", plan, &format!("{SESSION}{keys}")));
    let [there, here] = [&board, &host].map(|sandbox| sandbox.run("test --json -j1 --max-log-mib 1"));
    for (ours, right) in there.cases().iter().zip(here.cases()) {
        assert_eq!((&ours["status"], &ours["reason"]), (&right["status"], &right["reason"]), "{ours}");
        assert_eq!(ours["ran"]["devices"][0], "b");
    }
    assert_eq!(there.cases().len(), 10);
    assert_eq!(board.read("../notes/ran"), host.read("tests/ran"));
    assert!(there.log("g[board]::B.loud_6").starts_with("<opening>\n<set-up of B>\n[ RUN      ] B.loud_6\n"));

    let board = on_board(&format!("{}.pass*1000", "Long".repeat(20)), "");
    board.run("test -j1").exits(0).says("1000 passed").never_says("warning");
    assert!(board.read("../notes/processes").lines().count() < 100);

    let board = on_board("A.pass_0 A.fail_1 A.hang_2 A.pass_3", "");
    board.run("test -j1 --max-fail 1").exits(1).says("1 passed, 1 failed").says("2 not run");
}

#[test]
#[ignore = "needs GoogleTest, from Debian's libgtest-dev"]
fn a_device_that_fails_under_a_shared_process_excuses_no_test_and_blames_one() {
    let manifest = "[pool.p]\nslots = ['d']\nhealth = 'test ! -e tests/unplugged'\nreset = 'rm tests/unplugged'";
    let keys = format!("{SESSION}pool = 'p'\n[[test.case]]\nmatch = '*_3'\nxfail_if = 'os(linux)'");
    let outcome = project(manifest, "A.pass_0 A.unplug_1 A.pass_2 A.pass_3 A.fail_4", &keys).run("test --json -j1");
    outcome.says("it took down a device twice").has(&[
        "g::A.pass_0 passed",
        "g::A.unplug_1 crashed",
        "g::A.pass_2 passed",
        "g::A.pass_3 xpassed",
        "g::A.fail_4 failed",
    ]);
}

#[test]
#[ignore = "needs GoogleTest, from Debian's libgtest-dev"]
fn a_crash_hides_nothing_that_the_tests_before_it_leave_for_the_teardown() {
    let (_, outcome) = compare("A.pass_0 A.leak_1 B.crash_2", "", "-j1", &[]);
    outcome.has(&["g::A.pass_0 passed", "g::A.leak_1 failed", "g::B.crash_2 crashed"]);
    let (_, outcome) = compare("A.pass_0 A.pass_1 B.crash_2", "expect.absent = '<closing>'", "-j1", &[]);
    outcome.has(&["g::A.pass_0 failed", "g::A.pass_1 failed", "g::B.crash_2 crashed"]);
}

#[test]
#[ignore = "needs GoogleTest, from Debian's libgtest-dev"]
fn a_name_in_googletests_own_lines_meets_no_assertion() {
    // Each test prints its name once itself.
    let keys = "expect.count = { 'Npu.' = 1, 'from Npu' = 0, OK = 0, PASSED = 0, ' ms' = 0 }";
    compare("Npu.pass_0 Npu.no_newline_1", keys, "-j1", &[]).1.exits(0);
}

#[test]
#[ignore = "needs GoogleTest, from Debian's libgtest-dev"]
fn a_large_binary_gets_a_hint_and_its_long_filter_travels_in_a_file() {
    let plan = format!("{}.pass*1000", "Long".repeat(20));
    project("", &plan, "").run("test pass_999").exits(0).says("1000 tests").says("`isolation = \"session\"`");
    project("", &plan, "isolation = 'process'").run("test pass_999").exits(0).never_says("warning");
    project("", &plan, SESSION).run("test -j1").exits(0).says("1000 passed").never_says("warning");
    project("", &plan, "isolation = 'fork'").run("test").exits(2).says("session");
}
