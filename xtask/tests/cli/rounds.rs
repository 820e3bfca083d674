//! `rounds`: taking turns alone, and verdicts that allow for spread. Each round's figure is read from a list.

use serde_json::json;

use crate::sandbox::{Outcome, Sandbox};

const TARGETS: &str = "target.new = {}\ntarget.old = {}\n";
const SUITE: &str = r#"
    [[test]]
    name = 'op'
    targets = ['new']
    rounds = 5
    script = '''
        test ! -e "$XTASK_TMP/left"; touch "$XTASK_TMP/left"
        echo $XTASK_TARGET$SLOT >> order
        value=$(sed -n "$(grep -c $XTASK_TARGET order)p" $XTASK_TARGET.txt)
        test $value != dies
        echo took $value
    '''
    metrics.ms = { regex = 'took (.*)', against = 'old', max_ratio = 1.05 }
"#;

fn run(sandbox: &Sandbox, old: &str, new: &str, flags: &str) -> Outcome {
    sandbox.write("tests/old.txt", old.replace(' ', "\n")).write("tests/new.txt", new.replace(' ', "\n"));
    sandbox.write("tests/order", "").run(&format!("test --json -j4 {flags}"))
}

#[test]
fn a_case_and_its_reference_take_turns_so_that_a_drift_cancels() {
    let sandbox = Sandbox::project(TARGETS, SUITE);
    let outcome = run(&sandbox, "10 20 30 40 50", "10 20.2 29.7 40 500", "");
    outcome.has(&["op[new] passed", "op[old] passed"]).says("ms 29.7, 1.000× old's 30 (1.000× to 1.010× in 5 rounds)");
    assert_eq!(sandbox.read("tests/order"), "old\nnew\n".repeat(5));
    let ms = &outcome.case("op[new]")["metrics"]["ms"];
    assert_eq!((&ms["value"], &ms["reference"], &ms["rounds"][4]), (&json!(29.7), &json!(30.0), &json!(500.0)));
}

#[test]
fn a_slowdown_fails_and_too_much_spread_is_an_error() {
    let sandbox = Sandbox::project(TARGETS, SUITE);
    let old = "10 10 10 10 10";
    run(&sandbox, old, "11 9 11.2 10.9 30", "").has(&["op[new] failed", "op[old] passed"]).says("above `max_ratio`");
    run(&sandbox, old, "5 7 10 14 20", "").has(&["op[new] error", "op[old] passed"]).says("too much spread to tell");
}

#[test]
fn every_repeat_is_a_round_and_counts() {
    let sandbox = Sandbox::project(TARGETS, SUITE);
    let (old, new) = ("10 ".repeat(10), "30 10 ".repeat(5));
    let outcome = run(&sandbox, &old, &new, "--repeat 2");
    outcome.has(&["op[new] error", "op[old] passed"]).says("in 10 rounds");
    assert_eq!(sandbox.read("tests/order"), "old\nnew\n".repeat(10));
}

#[test]
fn a_round_that_goes_wrong_ends_its_case_and_those_that_need_it() {
    let sandbox = Sandbox::project(TARGETS, SUITE);
    run(&sandbox, "1 1 1 1 1", "1 dies", "").has(&["op[new] failed", "op[old] passed"]);
    assert_eq!(sandbox.read("tests/order").matches("new").count(), 2);
    run(&sandbox, "1 1 dies", "1 1 1 1 1", "").has(&["op[new] error", "op[old] failed"]).says("which failed");
    run(&sandbox, "1 1 1 1 1", "1 dies 1 1 1 1", "--retries 1").has(&["op[new] flaky", "op[old] passed"]);
    sandbox.write("tests/s.test.toml", format!("{SUITE}known_failing_targets = ['new']"));
    run(&sandbox, "1 1 1 1 1", "2 2 2 2 2", "").has(&["op[new] xfailed", "op[old] passed"]);
    run(&sandbox, "1 1 1 1 1", "1 1 1 1 1", "").has(&["op[new] xpassed", "op[old] passed"]);
}

#[test]
fn nothing_else_runs_meanwhile() {
    let others = "[[test]]\nname = 'other'\nparams.n = [1, 2, 3, 4, 5, 6]\nscript = 'echo in >> order; sleep 0.1; echo out >> order'";
    let sandbox = Sandbox::project(TARGETS, &format!("{others}\n{SUITE}\n{}", others.replace("other", "later")));
    run(&sandbox, "1 1 1 1 1", "1 1 1 1 1", "").exits(0);
    let order = sandbox.read("tests/order");
    let (before, _) = order.split_once(&"old\nnew\n".repeat(5)).unwrap();
    assert_eq!(before.matches("in").count(), before.matches("out").count());
}

#[test]
fn targets_of_one_pool_share_a_device_and_those_of_two_each_have_theirs() {
    let manifest = |old: &str| {
        format!(
            "target.new.pool = 'a'\ntarget.old = {{ {old} }}\npool.a = {{ slots = ['A', 'A2'], env = 'SLOT' }}\npool.b = {{ slots = ['B'], env = 'SLOT' }}"
        )
    };
    for (old, turns) in [("pool = 'a'", "oldA\nnewA\n"), ("pool = 'b'", "oldB\nnewA\n"), ("", "old\nnewA\n")] {
        let sandbox = Sandbox::project(&manifest(old), SUITE);
        run(&sandbox, "1 1 1 1 1", "1 1 1 1 1", "").exits(0);
        assert_eq!(sandbox.read("tests/order"), turns.repeat(5));
    }
}
