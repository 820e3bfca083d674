//! Which cases there are, and which of them are left out or skipped.

use serde_json::json;

use crate::sandbox::Sandbox;

const TARGETS: &str = "
    [target.cpu]
    [target.u55]
    kind = 'npu'
    marks = ['arm']
    [target.u85]
    extends = 'u55'
    requires = 'env(HAVE_U85)'";

#[test]
fn cases_are_targets_times_params_times_rows() {
    let suite = "
        [[test]]
        name = 'once'
        run = 'true'
        [[test]]
        name = 'mean'
        exclude_targets = ['npu']
        params = { size = [2, 1], dtype = ['i8'] }
        rows = [{ id = 'zeros', fill = 0 }, { fill = 1.5, shape = [2, 3] }]
        run = 'true'
        [[test]]
        name = 'script'
        script = 'echo $XTASK_TARGET'";
    let outcome = Sandbox::project(TARGETS, suite).run("list --json");
    outcome.has(&[
        "once selected",
        "mean[cpu,size:2,dtype:i8,zeros] selected",
        "mean[cpu,size:2,dtype:i8,fill:1.5,shape:2,3] selected",
        "mean[cpu,size:1,dtype:i8,zeros] selected",
        "mean[cpu,size:1,dtype:i8,fill:1.5,shape:2,3] selected",
        "script[cpu] selected",
        "script[u55] selected",
        "script[u85] skipped",
    ]);
    assert_eq!(
        outcome.case("mean[cpu,size:2,dtype:i8,zeros]")["params"],
        json!({"size": "2", "dtype": "i8", "fill": "0"})
    );
    assert!(outcome.reason("script[u85]").contains("HAVE_U85"));
}

#[test]
fn filters_conditions_and_targets_narrow_the_run() {
    let sandbox = Sandbox::project(TARGETS, "[[test]]\nname = 'add'\nparams.n = [1, 10]\nrun = 'echo %{target}'");
    let ids = |line: &str| sandbox.run(&format!("list --json {line}")).ids();
    assert_eq!(ids("cpu,n:1"), ["add[cpu,n:1]", "add[cpu,n:10]"]);
    assert_eq!(ids("--exact 'tests/s::add[cpu,n:1]'"), ["add[cpu,n:1]"]);
    assert_eq!(ids("-E 'mark(arm) & !target(u85)' -E 'param(n=10) & name(a*)'"), ["add[u55,n:10]"]);
    assert_eq!(ids("n:10 --target npu"), ["add[u55,n:10]", "add[u85,n:10]"]);
    assert_eq!(
        sandbox.run_with("list --json n:10", &[("XTASK_TARGETS", "cpu;u55")]).ids(),
        ["add[cpu,n:10]", "add[u55,n:10]"]
    );

    sandbox.run("test add adx").exits(5).says("did you mean `add`?");
    sandbox.run("test -E 'name(sub)'").exits(5);
    sandbox.run("test -E 'mark(amr)'").exits(2).says("no case has the mark `amr`").says("did you mean `arm`?");
    sandbox.run("test --target u56").exits(2).says("did you mean `u55`?");
    sandbox.run("test --target u85").exits(4).says("HAVE_U85");
}

const TIERS: &str = "
    [defaults]
    script = 'echo $XTASK_NAME$XTASK_REDUCED >> order'
    [[test]]
    name = 'extended'
    marks = ['extended', 'ipu']
    [[test]]
    name = 'plain'
    rows = [{ id = 'small' }, { id = 'big', marks = ['full_only'] }]
    [[test]]
    name = 'hardware'
    marks = ['ipu']";

#[test]
fn tiers_select_and_order_cases() {
    let sandbox = Sandbox::project("[marks]\nhardware = ['ipu']\nhardware_present = '!env(NO_IPU)'", TIERS);
    let ids = |line: &str| sandbox.run(&format!("list --json {line}")).ids();
    assert_eq!(ids(""), ["hardware", "plain[small]", "plain[big]"]);
    assert_eq!(ids("--hw-tests-only --extended-tests"), ["hardware", "extended"]);
    assert_eq!(ids("--no-hw-tests --reduced-testing"), ["plain[small]"]);
    sandbox.run("list --reduced-testing").says("2 deselected (1 by --reduced-testing, 1 by no --extended-tests)");
    sandbox.run("test --hw-tests-only --no-hw-tests").exits(2);
    assert!(sandbox.run("test plain --hw-tests-only").exits(0).stdout.ends_with("0 passed, 0 failed, 0 skipped\n"));
    sandbox.run_with("list --json --hw-tests-only", &[("NO_IPU", "1")]).has(&["hardware skipped"]);

    sandbox.run("test -j1 --extended-tests --reduced-testing --shuffle").exits(0);
    assert_eq!(sandbox.read("tests/order"), "hardware1\nplain1\nextended1\n");
}

#[test]
fn a_test_level_skips_and_a_problem_level_deselects() {
    let suite = "
        [[test]]
        name = 'deep'
        level = 3
        rows = [{ id = 'tens', problem_level = 2 }, { id = 'hundreds', problem_level = 3 }, { id = 'off', select = 'false' }]
        run = 'echo %{test_level} %{problem_level}'";
    let sandbox = Sandbox::project("", suite);
    assert_eq!(
        sandbox.run("test --json").has(&["deep[tens] skipped"]).reason("deep[tens]"),
        "level 3 is above --test-level 2"
    );
    let deepest = sandbox.run("test --json --test-level 3 --problem-level 3");
    assert_eq!(deepest.has(&["deep[tens] passed", "deep[hundreds] passed"]).log("deep[tens]"), "3 3\n");
    sandbox.run("test --test-level 4").exits(2);
}

#[test]
fn no_skips_fails_what_is_missing_but_not_what_was_chosen() {
    let suite = "
        [defaults]
        run = 'true'
        [[test]]
        name = 'tool'
        requires = 'tool(surely-absent)'
        [[test]]
        name = 'sdk'
        uses = ['big']
        [[test]]
        name = 'chosen'
        params.dtype = ['f32', 'i8']
        skip_if = 'param(dtype=i8)'";
    let sandbox = Sandbox::project("[sdk.big]\nsearch = ['nowhere']", suite);
    sandbox.run("test --json").exits(0).has(&[
        "tool skipped",
        "sdk skipped",
        "chosen[dtype:f32] passed",
        "chosen[dtype:i8] skipped",
    ]);
    let strict = sandbox.run("test --json --no-skips");
    strict.exits(1).has(&["tool failed", "sdk failed", "chosen[dtype:f32] passed", "chosen[dtype:i8] skipped"]);
    assert!(strict.reason("tool").contains("surely-absent"));
}

#[test]
fn a_probe_runs_once_a_run() {
    let suite =
        "[[test]]\nname = 'a'\nparams.n = [1, 2, 3]\nrequires = \"probe(sh -c 'echo asked >> probes')\"\nrun = 'true'";
    let sandbox = Sandbox::project("", suite);
    sandbox.run("test").exits(0).says("3 passed");
    assert_eq!(sandbox.read("probes"), "asked\n");
}

#[test]
fn a_look_alike_of_a_tier_mark_is_refused_unless_it_is_an_alias() {
    let suite = |mark: &str| format!("[[test]]\nname = 'a'\nrun = 'true'\nrows = [{{ id = 'r', marks = ['{mark}'] }}]");
    for (mark, meant) in [("Extended", "extended"), ("full-only", "full_only"), (" hardware ", "hardware")] {
        Sandbox::project("", &suite(mark)).run("list").exits(2).says(&format!("looks like `{meant}`"));
    }
    let aliased = Sandbox::project("marks.full_only = ['full-only']", &suite("full-only"));
    aliased.run("list --reduced-testing").exits(0).says("1 by --reduced-testing");
}
