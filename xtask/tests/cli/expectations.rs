//! From exit codes and logs to statuses.

use crate::sandbox::Sandbox;

#[test]
fn exit_codes_and_skips() {
    let suite = r#"test = [
        { name = "zero", run = "false" },
        { name = "listed", script = "exit 3", expect.exit = [2, 3] },
        { name = "nonzero", run = "true", expect.exit = "nonzero" },
        { name = "signal", run = "sh -c 'kill -ABRT $$'", expect.exit = "nonzero" },
        { name = "shell_signal", script = "sh -c 'kill -SEGV $$'; true" },
        { name = "skip_exit", script = "exit 77", expect.skip_exit = 77 },
        { name = "skip_line", script = "echo no NPU found; exit 1", expect.skip_matches = 'no \w+ found' },
        { name = "good_log_bad_exit", script = "echo done; exit 1", expect.contains = "done" },
    ]"#;
    let outcome = Sandbox::project("", suite).run("test --json");
    outcome.exits(1).has(&[
        "zero failed",
        "listed passed",
        "nonzero failed",
        "signal crashed",
        "shell_signal crashed",
        "skip_exit skipped",
        "skip_line skipped",
        "good_log_bad_exit failed",
    ]);
    assert_eq!([outcome.reason("signal"), outcome.reason("shell_signal")], ["killed by SIGABRT", "killed by SIGSEGV"]);
    let summary = &outcome.json()["summary"];
    assert_eq!([&summary["passed"], &summary["failed"], &summary["skipped"], &summary["crashed"]], [1, 5, 2, 2]);
}

#[test]
fn only_the_failure_that_was_expected_is_xfailed() {
    let suite = r#"defaults.xfail_if = "true"
    test = [
        { name = "fails", run = "false" },
        { name = "passes", run = "true" },
        { name = "matches", script = "echo unsupported dtype; false", xfail_matches = "unsupported" },
        { name = "other", script = "echo out of memory; false", xfail_matches = "unsupported" },
        { name = "crashes", script = "kill -SEGV $$" },
        { name = "may_crash", script = "kill -SEGV $$", xfail_on = "crashed" },
        { name = "hangs", run = "sleep 600", timeout = "50ms" },
        { name = "may_hang", run = "sleep 600", timeout = "50ms", xfail_on = "timeout" },
        { name = "absent", run = "surely-absent" },
        { name = "known", run = "test %{target} = cpu", xfail_if = "false", known_failing_targets = "npu" },
    ]"#;
    Sandbox::project("target.cpu = {}\ntarget.u55.kind = 'npu'", suite).run("test --json").has(&[
        "fails xfailed",
        "passes xpassed",
        "matches xfailed",
        "other failed",
        "crashes crashed",
        "may_crash xfailed",
        "hangs timeout",
        "may_hang xfailed",
        "absent error",
        "known[cpu] passed",
        "known[u55] xfailed",
    ]);
}

#[test]
fn log_assertions_see_through_binary_noise_and_logs_stay_raw() {
    let suite = r#"
        [defaults]
        run = '''printf '\033[31mbuild\033[0m \377\000 graph\r\nrun graph\r\nnoise\n' '''
        [[test]]
        name = "holds"
        expect = { grep = "graph$", matches = "^build .* graph$", ordered = ["build", "run"], count = { graph = 2, noise = 0 } }
        [[test]]
        name = "absent_sees_all"
        expect = { grep = "graph", absent = "noise" }"#;
    let outcome = Sandbox::project("", suite).run("test --json");
    outcome.has(&["holds passed", "absent_sees_all failed"]).never_says("\x1b").never_says("\0").never_says("\r");
    assert!(outcome.log("holds").starts_with("\x1b[31mbuild"));
}

#[test]
fn an_empty_log_proves_no_absence_but_the_projects_rule_allows_it() {
    let suite = r#"test = [
        { name = "silent", run = "true" },
        { name = "proves_nothing", run = "true", expect.absent = "error" },
        { name = "leaks", run = "echo ERROR: LeakSanitizer" },
    ]"#;
    let sandbox = Sandbox::project("expect.absent = ['LeakSanitizer']", suite);
    sandbox.run("test --json").has(&["silent passed", "proves_nothing failed", "leaks failed"]);
}

#[test]
fn nothing_excuses_what_the_manifest_forbids() {
    let suite = r#"
        defaults.script = "echo no device; echo ERROR: heap overflow; exit 1"
        test = [{ name = "expected", xfail_if = "true" }, { name = "skips", expect.skip_matches = "no device" }]"#;
    Sandbox::project("expect.absent = 'ERROR:'", suite).run("test --json").has(&["expected failed", "skips failed"]);
}

#[test]
fn a_missing_program_is_not_the_wanted_failure_and_silence_proves_no_absence() {
    let suite = r#"test = [
        { name = "missing", script = "surely-absent", expect.exit = "nonzero" },
        { name = "silent", run = "true", expect = { exit = [0, 1], absent = "error" } },
    ]"#;
    Sandbox::project("", suite).run("test --json").has(&["missing error", "silent failed"]);
}
