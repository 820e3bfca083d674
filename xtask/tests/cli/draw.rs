//! `rows_from.draw`, and the shrinking of its failures.

use serde_json::{Value, json};

use crate::browser::Browser;
use crate::sandbox::{Outcome, Sandbox, send_signal};

const SHAPES: &str = "rows_from = { draw = { m = '1..300', n = '1..64', dtype = ['f32', 'i8'] }, count = 12 }";
const LINE: &str = "rows_from = { draw = { m = '1..40' }, count = 6 }";
const NEEDS_39_BY_3: &str =
    "if [ $m -ge 39 -a $XTASK_PARAM_N -ge 3 ]; then echo \"error: wrong sum of $m\"; exit 1; fi";

fn suite(keys: &str, script: &str) -> String {
    format!("[[test]]\nname = 't'\nscript = '''\nm=$XTASK_PARAM_M\n{script}'''\n{keys}")
}

fn project(manifest: &str, keys: &str, script: &str) -> Sandbox {
    Sandbox::project(manifest, &suite(keys, script))
}

fn smallest(outcome: &Outcome) -> Vec<Value> {
    outcome.cases().iter().filter_map(|case| case.get("smallest").cloned()).collect()
}

fn smallest_ids(outcome: &Outcome) -> Vec<String> {
    let id = |smallest: &Value| smallest["id"].as_str().unwrap().replace("tests/s::", "");
    let mut ids = Vec::from_iter(smallest(outcome).iter().map(id));
    ids.sort();
    ids
}

#[test]
fn a_failure_shrinks_to_a_case_that_can_be_run_and_kept_and_no_trial_is_a_case() {
    let sandbox = project("", SHAPES, &format!("echo >> runs\n{NEEDS_39_BY_3}"));
    let outcome = sandbox.run("test --json --seed 4 --junit j.xml --run-dir out");
    let [found] = &smallest(outcome.exits(1))[..] else { panic!("{}", outcome.stdout) };
    let id = "tests/s::t[m:39,n:3,dtype:f32]";
    assert_eq!((&found["id"], &found["params"]), (&json!(id), &json!({ "m": "39", "n": "3", "dtype": "f32" })));
    let runs = found["runs"].as_u64().unwrap() as usize;
    assert!(runs <= 60 && sandbox.read("tests/runs").len() == 12 + runs && found.get("caveat").is_none());
    assert_eq!(sandbox.read(found["log"].as_str().unwrap()), "error: wrong sum of 39\n");
    assert_eq!(outcome.ids(), sandbox.run("list --json --seed 4").ids());
    assert_ne!(outcome.ids(), sandbox.run("list --json").ids());
    assert_eq!(sandbox.read("out/results.jsonl").lines().count(), 12 + 2);
    let row = "rows = [{ m = 39, n = 3, dtype = 'f32' }]";
    outcome.says(&format!("Smallest {id}")).says(row);
    assert!(sandbox.read("j.xml").contains(&format!("Smallest {id}")));
    sandbox.run("report").exits(1).says(&format!("Smallest {id}")).says(row);
    assert_eq!(smallest(&sandbox.run("report --json")), smallest(&outcome));

    // Without the seed, and after a run of another seed, the same cases are the failed ones.
    let failed = outcome.cases().iter().filter(|case| case["status"] == "failed").count();
    sandbox.run("test --shrink-runs 0 --seed 5 -E 'param(m=1)'").exits(0);
    assert_eq!(sandbox.run("test --json --rerun-failed --shrink-runs 0 --run-dir out").exits(1).ids().len(), failed);

    let command = found["command"].as_str().unwrap().strip_prefix("cargo xtask ").unwrap();
    sandbox.run(&format!("{command} --json")).exits(1).has(&["t[m:39,n:3,dtype:f32] failed"]).never_says("Shrinking");
    sandbox.run("test --exact tests/s::t[m:38,n:3,dtype:i8]").exits(0);
    sandbox.run("test --exact tests/s::t[m:301,n:3,dtype:i8]").exits(5);
    sandbox.write("tests/s.test.toml", suite(&format!("{SHAPES}\n{row}"), NEEDS_39_BY_3));
    let ids = sandbox.run("list --json").ids();
    assert_eq!((ids.len(), ids[0].as_str()), (13, "t[m:39,n:3,dtype:f32]"));
}

#[test]
fn each_cause_is_shrunk_once_and_never_into_another() {
    let script = "[ $m -lt 30 ] || kill -SEGV $$\n[ $m -lt 20 ] || exit 3\n[ $m -lt 10 ] || exit 4";
    let keys = "params.mode = ['a', 'b']\nrows_from = { draw = { m = '1..40' }, count = 20 }";
    let outcome = project("", keys, script).run("test --json");
    assert_eq!(smallest_ids(outcome.exits(1)), ["t[mode:a,m:10]", "t[mode:a,m:20]", "t[mode:a,m:30]"]);
}

#[test]
fn a_compared_case_is_shrunk_with_its_reference_its_fixture_and_its_device() {
    let manifest =
        "pool.board.slots = ['b0']\ntarget.cpu.env.BAD = '99'\ntarget.npu = { env.BAD = '17', pool = 'board' }";
    let keys = format!(
        "{LINE}\ntargets = ['npu']\ncompare = {{ against = 'cpu', dtype = 'uint8', files = ['out.bin'] }}\n\
         env = {{ IN = '%{{fixture.input}}', OUT = '%{{tmp}}' }}\n\
         [fixture.input]\nscript = 'head -c $XTASK_PARAM_M /dev/zero > \"$XTASK_TMP/in\"'"
    );
    let script = "cp \"$IN/in\" \"$OUT/out.bin\"\n[ $m -lt $BAD ] || tr '\\0' x < \"$IN/in\" > \"$OUT/out.bin\"";
    let outcome = project(manifest, &keys, script).run("test --json --target npu");
    assert_eq!(smallest_ids(outcome.exits(1)), ["t[npu,m:17]"], "{}", outcome.stderr);

    // A reference that fails is shrunk too, though --target does not name it.
    let outcome =
        project(manifest, &keys, &format!("[ $m -lt 5 ] || exit 1\n{script}")).run("test --json --target npu");
    assert_eq!(smallest_ids(outcome.exits(1)), ["t[cpu,m:5]"]);
}

#[test]
fn a_found_case_is_shrunk_through_its_program() {
    let keys = format!("{LINE}\ncases_from = 'tap'");
    let script = "echo 1..2; echo ok 1 - add; [ $m -lt 9 ] || printf 'not '; echo ok 2 - mul";
    let outcome = project("", &keys, script).run("test --json");
    assert_eq!(smallest_ids(outcome.exits(1)), ["t[m:9]::mul"]);
}

#[test]
fn a_flaky_failure_stays_red_and_the_number_of_runs_is_a_limit() {
    let sandbox = project("", LINE, "[ $m -lt 40 ] || ! mkdir once 2>/dev/null");
    let outcome = sandbox.run("test --json");
    assert!(smallest(outcome.exits(1))[0]["caveat"].as_str().unwrap().contains("flaky"));
    assert_eq!(outcome.case("t[m:40]")["status"], "failed");
    assert_eq!(sandbox.run("test --json --changed").case("t[m:40]")["cached"], false);

    let sandbox = project("", LINE, "echo >> runs; [ $m -lt 7 ]");
    let outcome = sandbox.run("test --json --shrink-runs 3 --retries 1 --max-fail 1 -j1");
    outcome.exits(1).says("--shrink-runs was reached");
    // The lowest row, the highest twice, and three trials.
    assert_eq!((sandbox.read("tests/runs").len(), smallest(&outcome).len()), (6, 1));
}

#[test]
fn ctrl_c_keeps_the_failure_and_the_smallest_case_so_far() {
    let sandbox = project("", LINE, "[ $m != 4 ] || { echo > waits; sleep 600; }\n[ $m -lt 8 ]");
    let child = sandbox.start("test --json --exact tests/s::t[m:40]");
    sandbox.wait_for("tests/waits");
    send_signal(&child, "INT");
    let outcome = Outcome::of_child(child);
    outcome.exits(130).has(&["t[m:40] failed"]).says("stopped early: interrupted");
    assert_eq!(smallest_ids(&outcome), ["t[m:8]"]);
}

#[test]
fn known_failures_are_not_shrunk_and_their_entries_last_as_long_as_the_ranges_hold_them() {
    let sandbox = project("known = 'known'", LINE, "[ $m -lt 20 ]");
    sandbox.run("test --shrink-runs 0 --exact tests/s::t[m:20] tests/s::t[m:27]").exits(1);
    sandbox.run("report --update-known").exits(0).says("2 added");
    sandbox.run("test --exact tests/s::t[m:27]").exits(0).never_says("Shrinking");
    let outcome = sandbox.run("test --json");
    assert_eq!(smallest_ids(outcome.exits(1).never_says("matches no case")), ["t[m:21]"]);
    sandbox.run("report --update-known").exits(0).says("0 removed");
    sandbox.write("tests/s.test.toml", suite(&LINE.replace("40", "26"), "[ $m -lt 20 ]"));
    sandbox.run("test --shrink-runs 0").says("matches no case");
    sandbox.run("report --update-known").exits(0);
    let known = sandbox.read("known/@none.toml");
    assert!(known.contains("m:20") && !known.contains("m:27") && !known.contains("m:40"), "{known}");
}

#[test]
fn a_green_run_of_another_seed_forgets_no_failure() {
    let sandbox = project("", "rows_from = { draw = { m = '1..9999' }, count = 3 }", "[ $m != 1234 ]");
    sandbox.run("test --shrink-runs 0 --exact tests/s::t[m:1234]").exits(1);
    sandbox.run("test").exits(0);
    sandbox.run("test --json --rerun-failed --shrink-runs 0").exits(1).has(&["t[m:1234] failed"]);
}

#[test]
fn shards_share_the_rows_and_their_report_has_one_smallest_case() {
    let sandbox = project("", "rows_from = { draw = { m = '1..40' }, count = 12 }", "[ $m -lt 2 ]");
    for shard in 1..=2 {
        sandbox.run(&format!("test --shard {shard}/2 --run-dir s{shard}")).exits(1).says("Smallest");
    }
    let merged = sandbox.run("report --json s1 s2");
    assert_eq!((merged.exits(1).ids().len(), smallest_ids(&merged)), (12, vec!["t[m:2]".to_owned()]));
}

#[test]
fn a_table_may_wait_for_another_seed_but_not_match_nothing_in_the_ranges() {
    let with_table = |glob| project("", &format!("{SHAPES}\n[[test.case]]\nmatch = '{glob}'\nexpect.exit = 1"), "true");
    let sandbox = with_table("m:177,*dtype:i8");
    sandbox.run("list").exits(0);
    sandbox.run("test --shrink-runs 0 --exact tests/s::t[m:177,n:5,dtype:i8]").exits(1);
    for glob in ["dtype:i8", "m:301,*", "*dtype:i9"] {
        with_table(glob).run("list").exits(2).says("matches none");
    }
}

#[test]
fn bad_ranges_are_errors_at_their_place() {
    for (keys, message) in [
        ("rows_from.draw.m = '9..1'", "the range `9..1` is empty"),
        ("rows_from.draw.m = '1..=9'", "is not a range"),
        ("rows_from.draw.m = '0.5..2'", "is not a range"),
        ("rows_from.draw.m = '0..9999999999999999999'", "goes beyond"),
        ("rows_from.draw.m = 5", "expected a range or a list"),
        ("rows_from.draw.m = []", "has no values"),
        ("rows_from.draw.m = [1, '1']", "twice"),
        ("rows_from.draw = {}", "has no parameter"),
        ("rows_from.draw.id = '1..2'", "a row's own key"),
        ("rows_from = { draw.m = '1..2', count = 0 }", "from 1 to 100000"),
        ("rows_from = { glob = '*', count = 3 }", "number of rows to `draw`"),
        ("rows_from = { glob = '*', draw.m = '1..2' }", "takes either"),
        ("rows_from.draw.m = '1..2'\nparams.m = [1]", "both in `params` and in `draw`"),
    ] {
        project("", keys, "true").run("list").exits(2).says(message).says("s.test.toml:6");
    }
}

#[test]
#[ignore = "needs Chromium"]
fn the_page_shows_the_smallest_case() {
    let sandbox = project("", LINE, "[ $m -lt 7 ]");
    sandbox.run("test --html r.html").exits(1);
    let mut page = Browser::start(&sandbox);
    page.open("r.html#case=tests/s::t[m:40]").shows("dialog", "rows = [{ m = 7 }]");
}
