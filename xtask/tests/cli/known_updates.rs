//! `report --update-known`.

use serde_json::json;

use crate::known::{MANIFEST, know, project, set_tests};
use crate::sandbox::{Outcome, Sandbox, send_signal, wait_until};

const FILE: &str = "known/@none.toml";

#[test]
fn one_command_makes_a_run_green_and_the_next_change_shows_alone() {
    let sandbox = project("", &[("z", "false"), ("a", "true"), ("m*\"", "kill -ABRT $$")]);
    let outcome = sandbox.run("test");
    let command = outcome.exits(1).stdout.lines().find_map(|line| line.split_once("To accept cargo xtask ")).unwrap().1;
    sandbox.run(command).exits(0).says("Added tests/s::z = failed").says("2 added, 0 changed, 0 removed");
    let expected = r#"version = 1

[status]
"tests/s::m\\*\"" = { status = "crashed", cause = "SIGABRT: no message" }
"tests/s::z" = { status = "failed", cause = "exit code 1: no message" }
"#;
    assert_eq!(sandbox.read(FILE), expected);
    sandbox.run("test").exits(0).never_says("To accept");
    sandbox.run("report --update-known").exits(0).says("change no known file");

    set_tests(&sandbox, &[("z", "true"), ("a", "false"), ("m*\"", "kill -ABRT $$")]);
    let ending = "1 new failure(s):\n       FAIL tests/s::a\n1 new pass(es):\n      XPASS tests/s::z\n  To accept";
    sandbox.run("test").exits(1).says(ending);
    sandbox.run("report").exits(1).says(ending);
    let changes = json!([
        { "id": "tests/s::a", "from": null, "to": "failed", "cause": "exit code 1: no message" },
        { "id": "tests/s::z", "from": "failed", "to": null },
    ]);
    assert_eq!(sandbox.run("report --update-known --json").exits(0).json()["files"][0]["changes"], changes);
    sandbox.run("test").exits(0);
}

#[test]
fn comments_patterns_metrics_and_the_entries_of_cases_that_did_not_run_stay() {
    let ends = [("x_fixed", "true"), ("x_new", "false"), ("x_p1", "true"), ("x_p2", "false"), ("x_shaky", "true")];
    let sandbox = project("", &[&ends[..], &[("other", "true")]].concat());
    let metrics = "\n# From the simulator\n[metrics.release]\n\"tests/s::other\" = { cycles = 1_000, ms = 1.50 }\n";
    let file = |entries: &str| format!("# Board 3\nversion = 1\n\n[status]\n{entries}{metrics}");
    let old = "\"tests/s::x_shaky\" = \"flaky\"  # the driver\n\
               # No kernel yet\n\"tests/s::x_p*\" = \"failed\"\n\
               \"tests/s::x_fixed\" = \"failed\"\n\
               \"tests/s::other\" = \"timeout\"\n";
    let new = "\"tests/s::other\" = \"timeout\"\n\
               \"tests/s::x_new\" = { status = \"failed\", cause = \"exit code 1: no message\" }\n\
               # No kernel yet\n\"tests/s::x_p*\" = \"failed\"\n\
               \"tests/s::x_p1\" = \"passed\"\n\
               \"tests/s::x_shaky\" = \"flaky\"  # the driver\n";
    let as_on_windows = |text: String| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    for save in [|text| text, as_on_windows] {
        sandbox.write(FILE, save(file(old))).run("test x_").exits(1);
        sandbox.run("report --update-known").exits(0);
        assert_eq!(sandbox.read(FILE), save(file(new)));
        sandbox.run("test x_").exits(0);
    }
    // The exception goes when the pattern is right again.
    set_tests(&sandbox, &[("x_p1", "false")]);
    sandbox.run("test").exits(1);
    sandbox.run("report --update-known").says("Removed tests/s::x_p1 (was passed)");
}

#[test]
fn results_from_elsewhere_are_taken_only_with_all_their_shards() {
    let suite = "[[test]]\nname = 't'\nparams.n = [1, 2, 3, 4, 5, 6]\nscript = '[ $XTASK_TARGET$XTASK_PARAM_N = a1 ]'\ntargets = ['a', 'b']";
    let manifest = format!("{MANIFEST}target = {{ a = {{}}, b = {{}} }}");
    let (ci, desk) = (Sandbox::project(&manifest, suite), Sandbox::project(&manifest, suite));
    for (name, flags) in [("a1", "a --shard 1/2"), ("a2", "a --shard 2/2"), ("b", "b")] {
        desk.write(name, ci.run(&format!("test --json --target {flags}")).stdout);
    }
    desk.run("report a1 b --update-known").exits(2).says("shard 2/2 is missing");
    assert!(!desk.path("known").exists());
    desk.run("report a1 a2 b --update-known").exits(0).says("a.toml: 5 added").says("b.toml: 6 added");
    for shard in ["1/2", "2/2"] {
        desk.run(&format!("test --shard {shard}")).exits(0).never_says("warning");
    }

    let stranger = Sandbox::project(MANIFEST, "");
    stranger.write("b", desk.read("b")).run("report b --update-known").exits(2).says("another project's");
    stranger.write("xtask.toml", "").run("report b --update-known").exits(2).says("add `known = ");
}

#[test]
fn a_run_that_was_interrupted_or_killed_is_refused() {
    for signal in ["TERM", "KILL"] {
        let suite = "test = [{ name = 'a', run = 'false' }, { name = 'b', script = 'echo > started; sleep 600' }]";
        let sandbox = Sandbox::project(MANIFEST, suite);
        let run = sandbox.start("test -j1");
        sandbox.wait_for("tests/started");
        wait_until("the first result is stored", || sandbox.run("report").stdout.contains("exit code 1"));
        send_signal(&run, signal);
        Outcome::of_child(run).never_says("To accept");
        sandbox.run("report").never_says("To accept");
        sandbox.run("report --update-known").exits(2).says("the run is incomplete");
        assert!(!sandbox.path("known").exists());
    }
}

#[test]
fn runs_that_disagree_change_nothing_and_a_malformed_file_is_left_alone() {
    let sandbox = project("", &[("a", "mkdir once")]);
    sandbox.run("test --run-dir first").exits(0);
    sandbox.run("test --run-dir second").exits(1).says("/second' --update-known");
    sandbox.run("report first second --update-known").exits(0).says("the runs disagree");
    assert!(!sandbox.path(FILE).exists());
    know(&sandbox, "@none", &[("a", "broken")]);
    let before = sandbox.read(FILE);
    sandbox.run("report second --update-known").exits(2).says("@none.toml:2");
    assert_eq!(sandbox.read(FILE), before);
}
