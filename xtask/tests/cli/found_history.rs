//! Found cases over several attempts, machines and runs: known files, retries, `--changed`, shards and devices.

use crate::found_cases::{project, suite};
use crate::sandbox::Sandbox;

/// Prints the file `plan.N` in its Nth attempt, or else `plan`, and dies at a line `crash`.
const BY_ATTEMPT: &str = r#"up=../..; echo >> $up/attempts; file=plan.$(wc -l < $up/attempts); [ -e $file ] || file=plan
while read -r line; do [ "$line" != crash ] || kill -SEGV $$; echo "$line"; done < $file"#;

fn with_plans(plans: &[&str], keys: &str) -> Sandbox {
    let sandbox = project(BY_ATTEMPT, keys);
    for (attempt, plan) in (1..).zip(plans) {
        sandbox.write(&format!("tests/plan.{attempt}"), plan.replace('|', "\n") + "\n");
    }
    sandbox
}

fn set_plan(sandbox: &Sandbox, plan: &str) {
    sandbox.write("tests/plan", plan.replace('|', "\n") + "\n");
}

fn attempts(sandbox: &Sandbox) -> usize {
    sandbox.read("../attempts").len()
}

#[test]
fn a_known_failure_excuses_only_its_own_case_and_cause() {
    let sandbox = with_plans(&[], "");
    set_plan(&sandbox, "1..3|ok a|not ok b|# no kernel|ok c");
    sandbox.run("test").exits(1);
    sandbox.run("report --update-known").exits(0).says("t::b = failed: failed: no kernel");
    sandbox.run("test").exits(0).never_says("matches no case");
    set_plan(&sandbox, "1..3|ok a|not ok b|# no kernel|not ok c|# no kernel");
    sandbox.run("test --json").has(&["t passed", "t::a passed", "t::b xfailed", "t::c failed"]).says("1 new failure");
    set_plan(&sandbox, "1..3|ok a|error: out of memory|not ok b|ok c");
    sandbox.run("test").exits(1).says("now: failed: error: out of memory");
    set_plan(&sandbox, "1..3|ok a|ok b|not ok c");
    sandbox.write("known/@none.toml", sandbox.read("known/@none.toml") + "\"tests/s::t::c\" = \"skipped\"\n");
    sandbox.run("test --json").has(&["t passed", "t::a passed", "t::b xpassed", "t::c skipped"]);
}

#[test]
fn no_known_entry_excuses_missing_results() {
    let sandbox = with_plans(&[], "");
    sandbox.write("known/@none.toml", "[status]\n\"tests/s::t\" = \"failed\"\n");
    set_plan(&sandbox, "1..3|ok a|ok b");
    sandbox.run("test").exits(1).says("its results are not whole");
    sandbox.write("known/@none.toml", "").run("report --update-known");
    sandbox.run("test").exits(1);
}

#[test]
fn shards_that_report_different_found_cases_are_not_merged() {
    let sandbox = with_plans(&[], "");
    set_plan(&sandbox, "1..2|ok a|not ok b");
    sandbox.run("test --shard 1/2 --run-dir ../s1");
    sandbox.run("test --shard 2/2 --run-dir ../s2 tests/s::t::a");
    sandbox.run("report ../s1 ../s2").exits(1).says("the filter of found cases");
}

#[test]
fn words_that_end_every_failure_are_not_its_whole_cause() {
    let suite = "[[test]]\nname = 't'\nrun = 'cat ../plan'\n\
                 cases_from = { passed = '^(?<id>\\w+): same', failed = '^(?<id>\\w+): MISMATCH', done = '^end' }";
    let sandbox = Sandbox::project("known = 'known'", suite);
    sandbox.write("plan", "error: no kernel\nconv: MISMATCH\nend\n").run("test").exits(1);
    sandbox.run("report --update-known").exits(0);
    sandbox.run("test").exits(0);
    sandbox.write("plan", "fatal: out of memory\nconv: MISMATCH\nend\n").run("test").exits(1).says("another cause");
}

#[test]
fn a_known_crash_passes_nothing_that_it_hides_and_excuses_no_earlier_crash() {
    let sandbox = with_plans(&[], "");
    sandbox.write("known/@none.toml", "[status]\n\"tests/s::t::c\" = \"failed\"\n");
    set_plan(&sandbox, "1..3|ok a|ok b|crash");
    sandbox.run("test").exits(1);
    sandbox.run("report --update-known").exits(0);
    sandbox.run("test --json").exits(0).has(&["t xfailed", "t::a passed", "t::b passed"]);
    sandbox.run("report --update-known").exits(0).says("Unchanged");
    assert!(sandbox.read("known/@none.toml").contains("t::c"));
    sandbox.run("test tests/s::t::c").exits(5);
    set_plan(&sandbox, "1..3|ok a|crash");
    sandbox.run("test --json").has(&["t crashed", "t::a passed"]);

    for (known, other) in [("add 499x499", "add 1x1"), ("a/b/resnet", "a/b/llama"), ("add", "ADD")] {
        let sandbox = with_plans(&[], "");
        set_plan(&sandbox, &format!("1..3|ok {known}|crash"));
        sandbox.run("test").exits(1);
        sandbox.run("report --update-known").exits(0);
        sandbox.run("test").exits(0);
        set_plan(&sandbox, &format!("1..3|ok {other}|crash"));
        sandbox.run("test").exits(1);
    }
}

#[test]
fn a_retry_runs_the_program_again_and_no_attempt_hides_anything() {
    let (good, bad) = ("1..2|ok a|ok b", "1..2|ok a|not ok b");
    for (flags, plans, expected) in [
        ("--retries 2", &[good][..], ["passed", "passed", "passed"]),
        ("--retries 2", &[bad, good], ["passed", "passed", "flaky"]),
        ("--retries 2", &[bad, bad, bad], ["passed", "passed", "failed"]),
        ("--retries 1", &[bad, "1..2|not ok a|ok b"], ["passed", "flaky", "flaky"]),
        ("--retries 1", &[bad, "1..2|ok a|ok b|crash"], ["crashed", "passed", "flaky"]),
        ("--retries 1", &[bad, "1..2|ok a|crash"], ["crashed", "passed", "failed"]),
        ("--retries 1", &[bad, "1..1|ok a"], ["passed", "passed", "failed"]),
        ("--retries 1", &[bad, "1..2|ok a|ok b # SKIP"], ["passed", "passed", "failed"]),
        ("--retries 1", &["1..2|ok a|crash", good], ["flaky", "passed", "passed"]),
        ("--repeat 3", &[good, bad, good], ["passed", "passed", "failed"]),
        ("--repeat 2", &[good, "1..1|ok a"], ["passed", "passed", "error"]),
    ] {
        let sandbox = with_plans(plans, "");
        let outcome = sandbox.run(&format!("test --json {flags}"));
        assert_eq!(["t", "t::a", "t::b"].map(|id| outcome.case(id)["status"].clone()), expected, "{flags} {plans:?}");
        assert_eq!(attempts(&sandbox), plans.len(), "{flags} {plans:?}");
    }
    let sandbox = with_plans(&[bad, bad, good], "");
    sandbox.write("known/@none.toml", "[status]\n\"*::b\" = \"flaky\"\n");
    sandbox.run("test --json").has(&["t passed", "t::a passed", "t::b flaky"]);
    let sandbox = with_plans(&["1..2|ok a|not ok b|# usb", "1..2|not ok a|# wrong|ok b"], "retry_matches = 'usb'");
    sandbox.run("test --json --retries 1").has(&["t passed", "t::a failed", "t::b flaky"]);
    project("echo 1..1; echo not ok $$", "").run("test --retries 1").exits(1);
}

#[test]
fn rerun_failed_runs_the_program_and_is_not_green_while_the_case_is_missing() {
    let sandbox =
        with_plans(&["1..2|ok a|not ok b", "1..1|ok a", "1..2|ok a|ok b"], "[[test]]\nname = 'other'\nrun = 'true'");
    sandbox.run("test").exits(1);
    sandbox.run("test --rerun-failed").exits(1).says("t::b: its program gave no result for it");
    sandbox.run("test --json --rerun-failed").exits(0).has(&["t passed", "t::a passed", "t::b passed"]);
    sandbox.run("test --rerun-failed");
    assert_eq!(attempts(&sandbox), 3);
}

#[test]
fn changed_serves_a_programs_cases_only_while_all_are_as_expected() {
    let sandbox = with_plans(&[], "inputs = ['plan']");
    set_plan(&sandbox, "1..3|ok a|not ok b|ok c # SKIP");
    sandbox.run("test --changed").exits(1);
    sandbox.run("test --changed tests/s::t::a").exits(0);
    sandbox.run("test --changed").exits(1);
    sandbox.run("report --update-known").exits(0);
    sandbox.run("test --changed").exits(0);
    let served = sandbox.run("test --json --changed");
    served.exits(0).has(&["t passed", "t::a passed", "t::b xfailed", "t::c skipped"]);
    assert_eq!((attempts(&sandbox), &served.case("t::a")["cached"]), (4, &true.into()));
    sandbox.write("known/@none.toml", "");
    sandbox.run("test --changed").exits(1);
}

#[test]
fn shards_merge_with_each_programs_cases_behind_it() {
    let sandbox = project(
        "echo 1..2; echo ok a; [ $XTASK_PARAM_N = 3 ] && echo not ok b || echo ok b",
        "params.n = [1, 2, 3, 4, 5]",
    );
    let whole = sandbox.run("test --json");
    for part in 1..=2 {
        sandbox.run(&format!("test --shard {part}/2 --run-dir ../shard-{part}"));
    }
    assert_eq!(sandbox.run("report ../shard-2 ../shard-1 --json").exits(1).ids(), whole.ids());
}

#[test]
fn a_failure_on_a_device_that_then_proves_dead_is_no_verdict() {
    let pool = "[pool.p]\nslots = ['x', 'y']\nconnect = 'env -i PATH=/usr/bin:/bin'\ndir = '../board'\n\
                health = 'test ! -e ../%{slot}.dead'\n[target.board]\npool = 'p'";
    let sandbox = Sandbox::project(pool, "");
    let run = |first: &str, second: &str| {
        let dead = sandbox.root.with_file_name("x.dead");
        let _ = std::fs::remove_file(&dead);
        let script = format!("echo 1..2; if [ $XTASK_SLOT = x ]; then touch {dead:?}; {first}; else {second}; fi");
        sandbox.write("tests/s.test.toml", suite(&script, "targets = ['board']")).run("test --json -j1")
    };
    let outcome = run("echo ok a; echo not ok b", "echo ok a; echo ok b");
    outcome.exits(0).has(&["t[board] passed", "t[board]::a passed", "t[board]::b passed"]).says("failed under it");
    run("echo ok a; echo not ok b", "echo not ok a; echo ok b").exits(1).says("but fails now");
}
