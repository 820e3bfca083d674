//! Retries, repeats, order and debugging.

use crate::sandbox::Sandbox;

#[test]
fn retries_make_a_flaky_case_and_can_be_limited_to_a_cause() {
    let suite = r#"
        defaults.script = 'test ! -e "$XTASK_TMP/stale"; touch "$XTASK_TMP/stale"; [ -e $XTASK_NAME ] || { touch $XTASK_NAME; echo device busy; false; }'
        test = [{ name = "any" }, { name = "busy", retry_matches = "busy" }, { name = "other", retry_matches = "reset" }, { name = "never", run = "false" }]"#;
    let outcome = Sandbox::project("", suite).run("test --json --retries 2");
    outcome.has(&["any flaky", "busy flaky", "other failed", "never failed"]);
    assert_eq!(outcome.cases().iter().map(|case| case["attempts"].as_u64().unwrap()).collect::<Vec<_>>(), [2, 2, 1, 3]);
}

#[test]
fn a_failure_stands_when_the_retry_skips_itself() {
    let suite =
        "[[test]]\nname = 'a'\nscript = 'test -e down && exit 77; touch down; kill -SEGV $$'\nexpect.skip_exit = 77";
    Sandbox::project("", suite).run("test --json --retries 1").exits(1).has(&["a crashed"]);
}

#[test]
fn repeat_makes_all_runs_and_shows_the_first_failure_with_a_rate() {
    let suite = r#"
        [[test]]
        name = 'a'
        script = '''
            echo >> runs; n=$(wc -l < runs); echo "run $n" | tee "$XTASK_TMP/left"
            case $n in 3|5) exit 1;; 6) kill -SEGV $$;; esac'''"#;
    let outcome = Sandbox::project("", suite).run("test --json --repeat 8");
    outcome.exits(1).has(&["a failed"]).says("it failed in 3 of 8 attempts (37.5%), first in attempt 3");
    outcome.says("attempt 6 failed in another way (SIGSEGV");
    let case = outcome.case("a");
    assert_eq!(case["rate"], serde_json::json!({"attempts": 8, "failures": 3, "first_failure": 3}));
    assert_eq!(outcome.log("a"), "run 3\n");
    assert_eq!(std::fs::read_to_string(format!("{}/left", case["dir"].as_str().unwrap())).unwrap(), "run 3\n");
}

#[test]
fn each_found_case_has_a_rate_of_its_own() {
    let suite = r#"
        [[test]]
        name = 't'
        cases_from = 'tap'
        script = 'echo >> runs; echo 1..2; echo ok a; if [ $(wc -l < runs) = 2 ]; then echo not ok b; else echo ok b; fi'"#;
    let outcome = Sandbox::project("", suite).run("test --json --repeat 4");
    outcome.exits(1).has(&["t passed", "t::a passed", "t::b failed"]).says("1 of 4 attempts (25%), first in attempt 2");
    assert_eq!(outcome.case("t::a")["rate"]["failures"], 0);
}

#[test]
fn repeat_stops_at_the_failure_that_reaches_max_fail() {
    let suite = "test = [{ name = 'steady', run = 'true' }, { name = 'third', script = 'echo >> runs; test $(wc -l < runs) != 3' }]";
    let outcome = Sandbox::project("", suite).run("test --json -j1 --repeat 5 --max-fail 1");
    outcome.has(&["steady passed", "third failed"]);
    assert_eq!([&outcome.case("steady")["attempts"], &outcome.case("third")["attempts"]], [5, 3]);
}

#[test]
fn max_fail_stops_the_run_and_rerun_failed_picks_it_up() {
    let sandbox = Sandbox::project("", "[[test]]\nname = 'a'\nparams.n = [1, 2, 3, 4]\nrun = 'test -e ok%{param.n}'");
    sandbox.run("test --rerun-failed").exits(5);
    sandbox.write("tests/ok1", "").run("test --json -j1 --max-fail 2").exits(1).has(&[
        "a[n:1] passed",
        "a[n:2] failed",
        "a[n:3] failed",
        "a[n:4] skipped",
    ]);
    sandbox.write("tests/ok2", "").run("test --json --rerun-failed").has(&["a[n:2] passed", "a[n:3] failed"]);
    sandbox.write("tests/ok3", "").run("test --json --rerun-failed").has(&["a[n:3] passed"]);
    sandbox.run("test --json --rerun-failed").exits(0).has(&[]);
}

#[test]
fn a_shuffle_is_repeatable() {
    let sandbox = Sandbox::project(
        "",
        "[[test]]\nname = 'a'\nparams.n = [1, 2, 3, 4, 5, 6, 7, 8]\nscript = 'printf $XTASK_PARAM_N >> order'",
    );
    let order = |line: &str| {
        sandbox.write("tests/order", "").run(line).exits(0);
        sandbox.read("tests/order")
    };
    assert_eq!(order("test -j1 --shuffle=1"), order("test -j1 --shuffle --seed 1"));
    assert_ne!(order("test -j1 --shuffle=1"), order("test -j1 --shuffle=2"));
}

#[test]
fn a_case_known_to_be_long_starts_first() {
    let sandbox = Sandbox::project(
        "",
        "defaults.script = 'echo $XTASK_NAME >> order'\ntest = [{ name = 'short' }, { name = 'long' }]",
    );
    sandbox
        .write("target/xtask/history.json", r#"{"failed": [], "seconds": {"tests/s::long": 5.0}}"#)
        .run("test -j1")
        .exits(0);
    assert_eq!(sandbox.read("tests/order"), "long\nshort\n");
    sandbox.write("tests/s.test.toml", "test = [{ name = 'slept', run = 'sleep 0.2' }]").run("test").exits(0);
    assert!(sandbox.read("target/xtask/history.json").contains("tests/s::slept"));
}

#[test]
fn no_capture_shows_output_and_still_judges_it() {
    let sandbox =
        Sandbox::project("", "[[test]]\nname = 'a'\nrun = 'printf %s-%s\\\\n live output'\nexpect.absent = 'live'");
    assert!(sandbox.run("test --no-capture").exits(1).stdout.contains("\nlive-output\n"));
    sandbox.run("test --no-capture --json").has(&["a failed"]);
}

#[test]
fn debug_wraps_one_case_in_its_exact_environment() {
    let suite = "
        fixture.input.run = 'touch %{tmp}/x'
        [[test]]
        name = 'a'
        env.MODE = 'debug'
        run = 'ls %{fixture.input}'
        [[test]]
        name = 'ab'
        run = 'false'";
    let sandbox = Sandbox::project("", suite);
    // The pause gives the tool time to interrupt the debugger, which it must not.
    sandbox.write_script("tests/gdb", "echo \"$MODE $1 $2 $3\"; sleep 0.2; \"${@:3}\"");
    sandbox.run("test --debug ./gdb tests/s::a").exits(0).says("debug -return-child-result --args ls\nx\n");
    sandbox.run("test --debug ./gdb s::a").exits(2).says("2 are selected");
}

#[test]
fn a_case_whose_assertions_were_not_judged_does_not_pass_under_debug() {
    let sandbox = Sandbox::project("", "[[test]]\nname = 'a'\nrun = 'true'\nexpect.contains = 'never'");
    sandbox.run("test --debug env").exits(1).says("its assertions cannot be judged under --debug");
}
