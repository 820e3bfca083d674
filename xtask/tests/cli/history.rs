//! `report --history`, over real commits.

use serde_json::{Value, json};

use crate::audit::shell;
use crate::browser::Browser;
use crate::sandbox::{Outcome, Sandbox};

/// `tests/state` says how `op` ends, and `tests/ms` what `speed` measures.
const SUITE: &str = r#"
    [[test]]
    name = "op"
    script = 'source ./state'
    [[test]]
    name = "speed"
    script = 'echo "took $(cat ms)"'
    metrics.ms = { regex = 'took ([0-9.]+)', max = 100 }"#;
const FAILS_ONCE: &str = "[ -e tried ] || { touch tried; exit 1; }";

fn git(sandbox: &Sandbox, words: &str) -> String {
    // All commits have one date, as after a rebase.
    let line = format!("GIT_COMMITTER_DATE='2020-01-01 00:00 +0000' git -c user.name=t -c user.email=t@t {words}");
    shell(sandbox, &line).stdout.trim().to_owned()
}

fn project() -> Sandbox {
    let sandbox = Sandbox::project("", SUITE);
    git(&sandbox, "init -q -b main");
    sandbox
}

/// Returns the commit's name in a history.
fn commit(sandbox: &Sandbox, state: &str, ms: u32) -> String {
    sandbox.write("tests/state", state).write("tests/ms", ms.to_string());
    git(sandbox, "add xtask.toml tests/s.test.toml tests/state tests/ms");
    git(sandbox, "commit -q --allow-empty -m change");
    git(sandbox, "rev-parse HEAD")[..8].to_owned()
}

fn series(sandbox: &Sandbox, words: &str) -> Vec<Value> {
    sandbox.run(&format!("report --json {words}")).exits(0).json()["series"].as_array().unwrap().clone()
}

fn marks_of_op(sandbox: &Sandbox) -> Value {
    series(sandbox, "--history=::op")[0]["cases"][0]["marks"].clone()
}

fn values(series: &Value) -> Vec<f64> {
    series["metrics"][0]["values"].as_array().unwrap().iter().map(|it| it["value"].as_f64().unwrap()).collect()
}

fn entries(sandbox: &Sandbox) -> Vec<std::path::PathBuf> {
    let mut paths =
        Vec::from_iter(sandbox.path("target/xtask/ledger").read_dir().unwrap().map(|it| it.unwrap().path()));
    paths.sort();
    paths
}

#[test]
fn a_run_records_what_it_tested_and_shards_merge_that() {
    let sandbox = project();
    commit(&sandbox, "true", 1);
    let run = sandbox.run_with("test --json --seed 7 --release", &[("XTASK_MACHINE", "lab")]).json()["run"].take();
    assert_eq!(run["commit"], git(&sandbox, "rev-parse HEAD"));
    assert_eq!(json!([run["dirty"], run["machine"], run["variant"], run["seed"]]), json!([false, "lab", "release", 7]));
    assert_eq!(sandbox.run("report --json").json()["run"], run);

    sandbox.write("tests/ms", "2");
    for (shard, machine, name) in [(1, "a", "one"), (2, "a", "two"), (2, "b", "other")] {
        sandbox.run_with(&format!("test --shard {shard}/2 --run-dir {name}"), &[("XTASK_MACHINE", machine)]).exits(0);
    }
    assert_eq!(sandbox.run("report --json one two").json()["run"]["dirty"], true);
    assert_eq!(sandbox.run("report --json one other").json()["run"], Value::Null);
    let both = &series(&sandbox, "--history one two")[0];
    assert_eq!(json!([both["points"].as_array().unwrap().len(), both["always_passed"]]), json!([1, 2]));
}

#[test]
fn a_failure_and_a_step_are_placed_by_commit_whenever_that_was_tested() {
    let sandbox = project();
    let states = [("true", 10), ("true", 10), ("exit 1", 15), ("kill -SEGV $$", 16)];
    let names = states.map(|(state, ms)| commit(&sandbox, state, ms));
    for number in [3, 0, 2, 1] {
        git(&sandbox, &format!("checkout -q {}", names[number]));
        sandbox.write(&format!("{number}.json"), &sandbox.run("test --json").stdout);
    }
    git(&sandbox, "checkout -q -b side");
    commit(&sandbox, "exit 2", 99);
    sandbox.run("test").exits(1);
    git(&sandbox, "checkout -q main");
    git(&sandbox, "merge -q -s ours side -m merge");
    sandbox.run("clean").exits(0);

    for (parts, left_out) in [("", "of other branches"), ("3.json 0.json 2.json 1.json 1.json", "given twice")] {
        let outcome = sandbox.run(&format!("report --history {parts}"));
        outcome.exits(0).says("FAILING tests/s::op").says(" ..xx\n").says(left_out);
        outcome.says(&format!("fails since {}; last passed at {}", names[2], names[1]));
        outcome.says(&format!("cause since {}: SIGSEGV", names[3]));
        outcome.says(&format!("from 10 to 16 (+60.0%); largest step +50.0%, from {} to {}", names[1], names[2]));
    }
    sandbox.run("report --history=nothing").exits(5).says("`nothing`");
    sandbox.run("report --history --junit j.xml").exits(2);
}

#[test]
fn only_both_ends_with_one_commit_and_seed_are_a_flake() {
    let sandbox = project();
    let first = commit(&sandbox, FAILS_ONCE, 1);
    sandbox.run("test").exits(1);
    sandbox.run("test --repeat 3").exits(0);
    sandbox.run("report --history").says("FLAKY").says(&format!("flaked in 1 of 4 attempts (25%), first at {first}"));
    std::fs::remove_file(sandbox.path("tests/tried")).unwrap();
    sandbox.run("test --retries 1").exits(0);
    sandbox.run("report --history").says("2 of 6 attempts");

    commit(&sandbox, "[ $XTASK_SEED != 5 ]", 1);
    sandbox.run("test --seed 5").exits(1);
    sandbox.run("test").exits(0);
    sandbox.run("report --history").says("FAILING").says("it failed with --seed 5").says("2 of 7 attempts");

    commit(&sandbox, "true", 1);
    sandbox.run("test").exits(0);
    sandbox.run("report --history").says("it may still fail with --seed 5");
    sandbox.run("test --seed 5").exits(0);
    sandbox.run("report --history").never_says("may still fail");
}

#[test]
fn edits_cached_passes_and_debugged_runs_say_nothing_of_a_commit() {
    let sandbox = project();
    let first = commit(&sandbox, "true", 1);
    sandbox.run("test --changed").exits(0);
    sandbox.run("test --changed").exits(0).says("unchanged");
    sandbox.run("test ::op --debug false").exits(1);
    sandbox.run("test --bless").exits(0);
    sandbox.run("report --history=::op").says("PASSING").says("passed in 1 attempt(s)");

    sandbox.write("tests/state", "false").run("test").exits(1);
    let outcome = sandbox.run("report --history");
    outcome.says(&format!("fails with uncommitted changes; last passed at {first}")).never_says("flaked in");
    sandbox.write("tests/state", ": mended").run("test").exits(0);
    assert_eq!(marks_of_op(&sandbox), json!(["passed", "passed"]));

    commit(&sandbox, "exit 3", 1);
    sandbox.run("test").exits(1);
    sandbox.write("tests/state", "true").run("test").exits(0);
    sandbox
        .run("report --history")
        .says("FAILING")
        .says("passes with uncommitted changes")
        .says("2 run(s) with uncomm");
}

#[test]
fn failures_that_come_and_go_have_a_rate_and_blame_no_commit() {
    let sandbox = project();
    for state in ["false", "true", "false", "true", "true", "false"] {
        commit(&sandbox, state, 10);
        sandbox.run("test");
    }
    sandbox.write("tests/ms", "5").run("test speed").exits(0);
    let outcome = sandbox.run("report --history");
    outcome.says(" x.x..x+_\n").says("failed in 2 of 5 attempts (40%)").says("that may be a flake");
    outcome.says("from 10 to 10 (+0.0%); 5 (-50.0%) with uncommitted changes");
}

#[test]
fn accepting_a_failure_does_not_move_its_start() {
    let sandbox = project();
    sandbox.write("xtask.toml", "known = 'known'");
    commit(&sandbox, "true", 1);
    sandbox.run("test").exits(0);
    let culprit = commit(&sandbox, "false", 1);
    sandbox.run("test").exits(1);
    sandbox.run("report --update-known").exits(0);
    commit(&sandbox, "false", 1);
    sandbox.run("test").exits(0);
    sandbox.run("report --history").says("KNOWN").says(" .xk\n").says(&format!("fails since {culprit}"));
}

fn two_machines_and_two_variants() -> Sandbox {
    let sandbox = project();
    for state in ["true", "false"] {
        for (machine, flags, ms) in [("slow", "", 40), ("fast", "", 20), ("fast", "--release", 10)] {
            commit(&sandbox, state, ms);
            sandbox.run_with(&format!("test {flags}"), &[("XTASK_MACHINE", machine)]);
        }
    }
    sandbox
}

#[test]
fn unlike_machines_and_variants_are_series_of_their_own() {
    let all = series(&two_machines_and_two_variants(), "--history");
    let seen = Vec::from_iter(all.iter().map(|it| json!([it["machine"], it["variant"], values(it)])));
    let expected =
        json!([["fast", "release", [10.0, 10.0]], ["fast", "debug", [20.0, 20.0]], ["slow", "debug", [40.0, 40.0]]]);
    assert_eq!(json!(seen), expected);
}

#[test]
#[ignore = "needs Chromium"]
fn the_page_has_a_strip_and_a_plot_for_each_series() {
    let sandbox = two_machines_and_two_variants();
    sandbox.run("report --history --html h.html").exits(0);
    let mut page = Browser::start(&sandbox);
    assert_eq!(page.open("h.html").texts(".card h2"), ["release on fast", "debug on fast", "debug on slow"]);
    page.shows(".trend", "fails since");
    assert_eq!(page.texts(".strip path.failed").len(), 3);
    assert_eq!(page.click("nav a:nth-child(2)").texts("figure path.curve").len(), 3);
    page.open("h.html#view=metrics&text=nothing").shows("main", "No case matches");
}

#[test]
fn runs_at_once_all_count_and_a_damaged_entry_costs_one_run() {
    let sandbox = project();
    commit(&sandbox, "true", 1);
    for child in [(); 4].map(|()| sandbox.start("test")) {
        Outcome::of_child(child).exits(0);
    }
    let paths = entries(&sandbox);
    let whole = std::fs::read(&paths[0]).unwrap();
    std::fs::write(&paths[0], &whole[..whole.len() - 5]).unwrap();
    shell(&sandbox, &format!(r#"echo '{{"format": 2}}' | gzip > '{}'"#, paths[1].display()));
    sandbox.write("target/xtask/ledger/.killed-1.tmp", &whole[..20]);
    sandbox.run("report --history").exits(0).says("it is damaged").says("its format is 2").says("2 run(s) of");

    shell(&sandbox, "rm -r target/xtask/ledger; touch target/xtask/ledger");
    sandbox.run("test").exits(0).says("`report --history` will lack this run");
}

#[test]
fn the_ledger_is_bounded_and_edits_do_not_push_commits_out() {
    let sandbox = project();
    commit(&sandbox, "true", 1);
    for number in 0..1010 {
        sandbox.write(&format!("target/xtask/ledger/2000-{number:04}-clean.json.gz"), "");
        sandbox.write(&format!("target/xtask/ledger/2001-{number:04}-dirty.json.gz"), "");
    }
    sandbox.write("tests/ms", "2").run("test").exits(0);
    assert_eq!(entries(&sandbox).len(), 1010 + 20);
    commit(&sandbox, "true", 2);
    sandbox.run("test").exits(0);
    assert_eq!(entries(&sandbox).len(), 1000 + 20);
    shell(&sandbox, "truncate -s 33M target/xtask/ledger/2000-1005-clean.json.gz");
    sandbox.run("test").exits(0);
    assert_eq!(entries(&sandbox).len(), 4 + 2 + 20);
}

#[test]
fn the_ledger_has_no_secret() {
    let suite = "[[test]]\nname = 't'\ncases_from = 'tap'\nscript = 'echo 1..1; echo not ok $API_TOKEN; echo error: $API_TOKEN; exit 9'";
    let sandbox = Sandbox::project("", suite);
    let variables = [("API_TOKEN", "hunter2hunter"), ("XTASK_MACHINE", "hunter2hunter")];
    sandbox.run_with("test -- hunter2hunter", &variables).exits(1);
    shell(&sandbox, "gzip -dc target/xtask/ledger/*").says("$API_TOKEN").never_says("hunter2hunter");
}
