//! `metrics`: finding them, judging them, storing them and showing them. Every figure here is made up, not timed.

use serde_json::json;

use crate::sandbox::Sandbox;

const PRINTS: &str = "
    [[test]]
    name = 'op'
    run = 'cat out.txt'
    [test.metrics.ms]
    regex = 'took ([^ ]+)(ms| ms)'
";

#[test]
fn a_metric_is_the_group_of_the_last_line_that_matches() {
    let sandbox = Sandbox::project("", &format!("{PRINTS}min = 2\nmax = 20"));
    let run = |log: &str| sandbox.write("tests/out.txt", log).run("test --json");
    let outcome = run("took 99 ms\r\n\x1b[1mtook 1.25e1 ms\x1b[0m\r\nbye");
    let ms = &outcome.exits(0).says("ms 12.5").case("op")["metrics"]["ms"];
    assert_eq!((&ms["value"], ms.get("reference")), (&json!(12.5), Some(&json!(null))));
    run("took 20 ms").exits(0);
    run("took 20.5 ms").has(&["op failed"]).says("ms is 20.5, above `max` 20");
    run("took 1 ms").has(&["op failed"]).says("below `min` 2");
    run("").has(&["op failed"]).says("the metric ms was not found: no line matches");
    run("took nan ms").has(&["op failed"]).says("`nan` is no finite number");
    run("took 1,234 ms").has(&["op failed"]).says("comma");
}

#[test]
fn no_earlier_value_stands_in_for_one_that_is_not_finite() {
    let suite = "[[test]]\nname = 'op'\nrun = 'cat out.txt'\nmetrics.m = { regex = 'loss: ([0-9.]+)', max = 1 }";
    let sandbox = Sandbox::project("", suite);
    for last in ["nan", "-nan", " NaN", "+Infinity", "infms", "inf, val_loss: 0.1"] {
        let outcome = sandbox.write("tests/out.txt", format!("loss: 0.1\nloss: {last}\nbye")).run("test --json");
        outcome.has(&["op failed"]).says("is no finite number");
    }
}

#[test]
fn a_number_that_the_pattern_cuts_short_is_refused_and_the_last_update_counts() {
    let table = [
        ("took ([0-9.]+)", "took 1.2e+06 us", None),
        ("took ([0-9.]+)", "took 1,234.5 ms", None),
        ("took ([0-9.]+)", "took 1:05.2", None),
        ("took ([0-9.]+)", "took 0x1f", None),
        ("took ([0-9.]+)", "took 1\x0899", None),
        ("took ([0-9.]+).* ms", "took 1_000 ms", None),
        ("took ([0-9]+)", "took 1.9", None),
        ("([0-9.]+) ms", "1.2e+06 ms", None),
        ("([-+0-9.]+) ms", "1.2e-06 ms", None),
        ("([0-9.]+) ms", "1,234.5 ms", None),
        ("([0-9.]+) ms", "took -5 ms", None),
        ("([0-9]+) ms", "took .5 ms", None),
        (".*([0-9]+) ms", "took 105 ms", None),
        ("err ([0-9.]+)", "err 0.1\nerr -5", None),
        ("took ([0-9.]+) ms", "took 1 ms\ntook 1e+06 ms", None),
        ("took ([0-9.]+) ms", "took 1 ms\ntook 1,234.5 ms", None),
        ("real ([0-9.]+)s", "real 9s\nreal 1m3.5s", None),
        ("([0-9.]+)s", "real 1m3.5s", None),
        ("([0-9.]+)s", "real 1h0m3s", None),
        ("real ([0-9.]+)", "real 1min 3s", None),
        ("took ([0-9.]+)", "took 1.2D+06", None),
        ("([0-9.]+) ms", "1.2D+06 ms", None),
        ("took ([0-9]+)", "took 1 234 567", None),
        ("took ([0-9]+)", "took 1 234 ms", None),
        ("([0-9]+) ms", "took 1 234 567 ms", None),
        ("([0-9.]+)s", "real 0m3.5s\nno NaNs", Some(3.5)),
        ("took ([0-9.]+)", "took 3 ms\ntook information", Some(3.0)),
        ("size ([0-9]+)", "size 4x4", Some(4.0)),
        ("conv ([0-9]+)", "conv 3 120 45", Some(3.0)),
        ("conv ([0-9]+) ", "conv 64 128 256", Some(64.0)),
        ("([0-9]+) ms", "batch 8 120 ms", Some(120.0)),
        ("([0-9]+) ms", "conv2d-5 ms", Some(5.0)),
        ("loss ([0-9.]+)", "loss nan\nloss 2", Some(2.0)),
        ("took ([0-9.]+)", "took 5, and 6 more", Some(5.0)),
        ("took ([0-9]+)", "took 5epochs.", Some(5.0)),
        ("([0-9]+) ms", "run-5 ms", Some(5.0)),
        ("([0-9]+) ms", "running...5 ms", Some(5.0)),
        ("([0-9]+) ms", "fp32:5 ms", Some(5.0)),
        ("^conv,[0-9]+,([0-9]+)", "conv,1,234,567", Some(234.0)),
        ("^took ([0-9]+)", "took 1\rtook 50\rtook 99\r\n", Some(99.0)),
        ("([0-9]+)", "1\r50", Some(50.0)),
        ("took ([0-9]+)", "took 1\x1b[2K\x1b[1Gtook 99", Some(99.0)),
    ];
    let sandbox = Sandbox::project("", "");
    let mut suite = String::new();
    for (row, (regex, log, _)) in table.iter().enumerate() {
        sandbox.write(&format!("tests/{row}.txt"), log);
        suite += &format!("[[test]]\nname = '{row}'\nrun = 'cat {row}.txt'\nmetrics.m.regex = '{regex}'\n");
    }
    let outcome = sandbox.write("tests/s.test.toml", suite).run("test --json");
    outcome.says("the metric m is cut short: the pattern takes `1.2` of `took 1.2e+06 us`");
    for (row, (regex, log, value)) in table.into_iter().enumerate() {
        let case = outcome.case(&row.to_string());
        let status = if value.is_some() { "passed" } else { "error" };
        assert_eq!((case["metrics"]["m"]["value"].as_f64(), &case["status"]), (value, &json!(status)), "{regex} {log}");
    }
}

#[test]
fn a_metric_comes_from_json_and_a_wrong_pointer_says_what_is_there() {
    let suite = "[[test]]\nname = 'op'\nscript = 'cp b.json \"$XTASK_TMP\" || true'
        metrics.ns = { json = { file = 'b.json', pointer = '/benchmarks/0/real_time' }, max = 10 }";
    let sandbox = Sandbox::project("", suite);
    sandbox.run("test").exits(1).says("b.json was not written");
    let run = |text: &str| sandbox.write("tests/b.json", text).run("test --json");
    let outcome = run("\u{feff}{\"benchmarks\": [{\"real_time\": 7.5}]}\r\n");
    assert_eq!(outcome.exits(0).case("op")["metrics"]["ns"]["value"], 7.5);
    run(r#"{"benchmarks": [{"cpu_time": 1, "name": 2}]}"#)
        .exits(1)
        .says("`/benchmarks/0` is an object with cpu_time, name");
    run(r#"{"benchmarks": [{"real_time": null}]}"#).exits(1).says("is null, not a number");
    run(&"[".repeat(100_000)).exits(1).says("is not JSON");
}

#[test]
fn a_mistake_in_a_metric_is_an_error_with_its_place() {
    for (keys, message) in [
        ("metrics.m.regex = 'took [0-9]+'", "no group"),
        ("metrics.m.max = 1", "one of `regex`, `json` and `size`"),
        ("metrics.m.json = { file = 'f', pointer = 'a.b' }", "starts with `/`"),
        ("metrics.m = { regex = '(1)', max_ratio = -1 }", "at least 0"),
        ("metrics.m = { regex = '(1)', against = 'nowhere' }", "nowhere"),
        ("metrics.m = { regex = '(1)', max_raito = 1 }", "max_ratio"),
        ("rounds = 0", "from 1 to 1000"),
    ] {
        let suite = format!("[[test]]\nname = 'op'\nrun = 'true'\n{keys}");
        Sandbox::project("target.any = {}", &suite).run("list").exits(2).says(message).says("s.test.toml:4");
    }
}

#[test]
fn a_ratio_is_to_the_known_value_which_only_its_own_command_stores() {
    let sandbox = Sandbox::project("known = 'known'", &format!("{PRINTS}max_ratio = 1.05"));
    let run =
        |ms: &str, flags: &str| sandbox.write("tests/out.txt", format!("took {ms} ms")).run(&format!("test {flags}"));
    run("100", "").exits(1).says("no known value").says("report --update-known=metrics");
    sandbox.run("report --update-known").exits(0).says("Left out");
    assert!(!sandbox.path("known/@none.toml").exists());
    sandbox.run("report --update-known=metrics").exits(0).says("tests/s::op: ms = 100");
    let stored = "version = 1\n\n[metrics.debug]\n\"tests/s::op\" = { ms = 100 }\n";
    assert_eq!(sandbox.read("known/@none.toml"), stored);
    assert_eq!(run("105", "--json").exits(0).case("op")["metrics"]["ms"]["reference"], 100.0);
    sandbox.run("report --update-known").exits(0);
    assert_eq!(sandbox.read("known/@none.toml"), stored);
    run("106", "").exits(1).says("1.060× the known 100, above `max_ratio` 1.05");

    sandbox.write("known/@none.toml", stored.replace(" }", ", other = 1 } # mine").replace('\n', "\r\n"));
    sandbox.run("report --update-known=metrics").exits(0).says("ms = 106 (was 100)");
    run("0.5", "--release").exits(1).says("only in [metrics.debug], for runs without --release");
    sandbox.run("report --update-known=metrics").exits(0);
    let both = "{ ms = 106, other = 1 } # mine\r\n\r\n[metrics.release]\r\n\"tests/s::op\" = { ms = 0.5 }\r\n";
    assert!(sandbox.read("known/@none.toml").ends_with(both), "{}", sandbox.read("known/@none.toml"));

    run("106", "--changed").exits(0);
    sandbox.write("known/@none.toml", stored).run("test --changed").exits(1);
    sandbox
        .write("known/@none.toml", format!("{stored}[status]\n'*' = 'failed'"))
        .run("test")
        .exits(1)
        .says("does not excuse");
}

#[test]
fn what_a_reference_measured_is_not_stored() {
    let suite = "[[test]]\nname = 'op'\ntargets = ['new']\nrun = 'echo took 1'
        metrics.ms = { regex = 'took (.*)', against = 'old', max_ratio = 2 }";
    let sandbox = Sandbox::project("known = 'known'\ntarget.new = {}\ntarget.old = {}", suite);
    sandbox.run("test").exits(0);
    sandbox.run("report --update-known=metrics").exits(2).says("no metric to store");
}

#[test]
fn a_case_that_went_wrong_has_no_metrics_to_store() {
    let suite = "[[test]]\nname = 'op'\nscript = 'echo took 1; exit 3'\nmetrics.ms.regex = 'took (.*)'";
    let sandbox = Sandbox::project("known = 'known'", suite);
    assert_eq!(sandbox.run("test --json").exits(1).case("op").get("metrics"), None);
    sandbox.run("report --update-known=metrics").exits(2).says("no metric to store");
}

#[test]
fn a_reference_runs_whenever_it_is_needed_and_is_held_to_no_bound_of_the_others() {
    let manifest =
        "target.fast.vars.ms = 2\ntarget.slow.vars.ms = 9\ntarget.scalar.vars.ms = 10\ntarget.old.vars.ms = 2";
    let suite = "[[test]]\nname = 'op'\ntargets = ['fast', 'slow']\nrun = 'echo took %{var.ms}'
        metrics.gain = { regex = 'took (.*)', max = 9, against = 'scalar', max_ratio = 0.5 }
        metrics.loss = { regex = 'took (.*)', against = 'old', max_ratio = 5 }";
    let sandbox = Sandbox::project(manifest, suite);
    let outcome = sandbox.run("test --json");
    outcome.has(&["op[fast] passed", "op[slow] failed", "op[scalar] passed", "op[old] passed"]);
    outcome.says("gain is 9, 0.900× scalar's 10, above `max_ratio` 0.5");
    sandbox.run("test --json --target fast").has(&["op[fast] passed", "op[scalar] passed", "op[old] passed"]);
    sandbox.write("tests/s.test.toml", format!("{suite}\nknown_failing_targets = ['slow']"));
    assert_eq!(sandbox.run("test --json").exits(0).case("op[slow]")["metrics"]["gain"]["ratio"], 0.9);
}

#[test]
fn reports_have_the_metrics() {
    let sandbox = Sandbox::project("", &PRINTS.replace("metrics.ms", "metrics.'a<b'"));
    for (name, ms) in [("old.json", 10), ("new.json", 12)] {
        sandbox.write(name, sandbox.write("tests/out.txt", format!("took {ms} ms")).run("test --json").stdout);
    }
    sandbox.run("report new.json --junit j.xml").exits(0);
    assert!(sandbox.read("j.xml").contains(r#"<property name="a&lt;b" value="12"/>"#), "{}", sandbox.read("j.xml"));
    sandbox.run("report --diff old.json new.json").exits(0).says("tests/s::op: a<b from 10 to 12 (+20.0%)");
    let changes = sandbox.run("report --json --diff old.json new.json").json()["metrics"].clone();
    assert_eq!(changes, json!([{"id": "tests/s::op", "name": "a<b", "old": 10.0, "new": 12.0}]));
    sandbox.run("report --diff old.json old.json").says("no outcome differs");
}

#[test]
fn pytests_tests_have_metrics_and_take_turns() {
    let suite = format!(
        "[[test]]\nname = 'py'\npytest = '.'\npython = '{}'\ntargets = ['new']\nrounds = 3
        metrics.ms = {{ regex = 'took (.*)', against = 'old', max_ratio = 1.05 }}",
        crate::tools::python_with_pytest()
    );
    let sandbox = Sandbox::project("target.old = {}\ntarget.new = {}", &suite);
    let tests = "import os\nT = os.environ.get('XTASK_TARGET')\ndef note(ms):\n    print('took', ms)\n    \
        open(os.environ['XTASK_ROOT'] + '/order', 'a').write(T[0])\n\
        def test_same(): note(5)\ndef test_slower(): note(7 if T == 'new' else 5)\n";
    let outcome = sandbox.write("tests/test_it.py", tests).run("test --json");
    outcome.exits(1).says("3 passed, 1 failed").says("ms is 7, 1.400× old's 5");
    assert_eq!(sandbox.read("order"), "on".repeat(6));
}
