//! `health`, `reset` and lost connections. A device here is a name, and it is dead while the file `NAME.dead` exists.

use crate::sandbox::{Outcome, Sandbox, await_file, is_running, wait_until};

const HEALTH: &str = "health = ['sh', '-c', 'echo $0 >> checked; ! test -e $0.dead', '%{slot}']";
const RESET: &str = "reset = ['sh', '-c', 'echo $0 >> reset; rm -f $0.dead', '%{slot}']";
/// A case's script, which fails on a dead device.
const WORKS: &str = "! test -e ../$XTASK_SLOT.dead";
const KILLS: &str = "touch ../$XTASK_SLOT.dead; false";

fn project(slots: &str, keys: &str, tests: &str) -> Sandbox {
    let suite = format!("defaults.pool = 'p'\ntest = [{tests}]").replace("WORKS", WORKS).replace("KILLS", KILLS);
    Sandbox::project(&format!("[pool.p]\nslots = {slots}\n{HEALTH}\n{keys}"), &suite)
}

fn device_of(outcome: &Outcome, id: &str) -> String {
    outcome.case(id)["ran"]["devices"][0].as_str().unwrap_or_default().to_owned()
}

#[test]
fn a_dead_device_is_set_aside_and_named_in_every_report() {
    let sandbox = project("['a<1>', 'b']", "", "{ name = 't', params.n = [1, 2, 3, 4], script = 'WORKS' }");
    sandbox.write("xtask.toml", sandbox.read("xtask.toml").replace("$0.dead", "\"$0.dead\"")).write("a<1>.dead", "");
    let outcome = sandbox.run("test --json -j1 --junit j.xml --html h.html");
    assert_eq!(outcome.exits(0).says("a<1> was set aside").json()["set_aside"][0]["device"], "a<1>");
    assert_eq!(sandbox.read("checked"), "a<1>\nb\n");
    assert!(sandbox.read("j.xml").contains("the device a&lt;1&gt; of the pool p was set aside"));
    assert!(sandbox.read("h.html").contains(r"the device a\u003c1> of the pool p was set aside"));
    sandbox.run("report").exits(0).says("the device a<1> of the pool p was set aside");
    sandbox.write("run.json", &outcome.stdout);
    assert_eq!(sandbox.run("report run.json --json").json()["set_aside"][0]["pool"], "p");
    let summary = sandbox.path("summary.md").display().to_string();
    let github = sandbox.run_with("ci", &[("GITHUB_ACTIONS", "true"), ("GITHUB_STEP_SUMMARY", &summary)]);
    github.exits(0).says("::warning::the device a<1>");
    assert!(sandbox.read("summary.md").contains("a&lt;1&gt; of the pool p was set aside"));
}

#[test]
fn a_case_whose_device_dies_runs_elsewhere_without_a_retry() {
    let tests = "{ name = 'once', script = '[ $XTASK_SLOT = b ] || { KILLS; }' }, { name = 'fails', run = 'false' }";
    let outcome = project("['a', 'b']", "", tests).run("test --json -j1");
    outcome.has(&["once passed", "fails failed"]).says("the device a failed under it");
    assert_eq!((device_of(&outcome, "once").as_str(), &outcome.case("once")["attempts"]), ("b", &1.into()));
}

#[test]
fn a_case_that_takes_down_two_devices_is_not_tried_on_a_third() {
    let tests = "{ name = 'killer', script = 'KILLS', xfail_if = 'os(linux)', xfail_on = ['crashed'] }, \
                 { name = 'next', script = 'WORKS' }";
    let sandbox = project("['a', 'b', 'c']", "", tests);
    sandbox.run("test --json -j1 --retries 3").has(&["killer crashed", "next passed"]).says("a, and then b");
    assert!(!sandbox.path("c.dead").exists());

    let sandbox = project("['a']", RESET, tests);
    sandbox.run("test --json -j1").has(&["killer crashed", "next passed"]).says("is back").never_says("set aside");
    assert_eq!(sandbox.read("reset"), "a\na\n");
}

#[test]
fn with_no_device_left_nothing_is_expected_or_skipped() {
    for keys in ["xfail_if = 'os(linux)'", "expect.skip_exit = 1", "expect.exit = 1"] {
        let tests = format!(
            "{{ name = 'first', run = 'true' }}, {{ name = 'during', script = 'touch ../b.dead; KILLS', {keys} }}, \
             {{ name = 'after', run = 'false %{{slot}}', {keys} }}, {{ name = 'two', cards = 2, run = 'true' }}"
        );
        let sandbox = project("['a', 'b']", "reset = ['sh', '-c', 'echo no power switch; false']", &tests);
        let outcome = sandbox.run("test --json -j1");
        outcome.exits(1).has(&["first passed", "during error", "after error", "two error"]);
        assert!(outcome.reason("after").contains("no power switch"), "{}", outcome.reason("after"));
    }
}

#[test]
fn a_case_that_shared_a_device_with_its_killer_is_not_blamed() {
    let bystander = format!("[ -e ../reset ] || {{ touch begun; {}; false; }}", await_file("../reset"));
    let tests = format!(
        "{{ name = 'killer', script = '{}; KILLS' }}, {{ name = 'bystander', script = '{bystander}' }}",
        await_file("begun")
    );
    let sandbox = project("['a', 'a']", RESET, &tests);
    sandbox.run("test --json -j2").has(&["killer crashed", "bystander passed"]);
    assert_eq!(sandbox.read("reset"), "a\na\n");
}

#[test]
fn a_retry_prefers_another_device_in_any_pool() {
    let suite = "test = [{ name = 't', pool = 'p', run = 'test %{slot} = b' }]";
    let outcome = Sandbox::project("pool.p.slots = ['a', 'a', 'b']", suite).run("test --json --retries 1");
    assert_eq!(device_of(outcome.has(&["t flaky"]), "t"), "b");
}

/// `connect` gives this machine's shell, which notes its pid in `NAME.pid`.
fn connected(slots: &str, keys: &str, tests: &str) -> Sandbox {
    let pool = format!("[pool.p]\nslots = {slots}\nconnect = './connect %{{slot}}'\ndir = '../%{{slot}}'\n{keys}");
    let suite = format!("defaults.targets = ['d']\ntest = [{tests}]");
    let sandbox = Sandbox::project(&format!("{pool}\n[target.d]\npool = 'p'"), &suite);
    let body = r#"[ -e $1.dead ] && { echo "no route to $1" >&2; exit 255; }; export HERE=$PWD; exec ./relay "$@""#;
    sandbox.write_script("connect", body);
    // The connection is a process of its own, as ssh is.
    sandbox.write_script("relay", "echo $$ > $1.pid; exec 7<&0; exec cat < <(exec $2 <&7 7<&-)");
    sandbox
}

#[test]
fn a_lost_connection_is_the_devices_failure() {
    let cuts =
        r#"[ $XTASK_SLOT = b ] || { echo last words; touch "$HERE/a.dead"; kill -9 $(cat "$HERE/a.pid"); sleep 600; }"#;
    let tests = format!("{{ name = 'cut', script = '{cuts}' }}, {{ name = 'next', run = 'true' }}");
    let outcome = connected("['a', 'b']", "", &tests).run("test --json -j1");
    outcome
        .exits(0)
        .has(&["cut[d] passed", "next[d] passed"])
        .says("the connection was lost; then")
        .says("no route to a");

    let sandbox = connected("['a', 'b']", RESET, &tests);
    let outcome = sandbox.run("test --json -j1");
    assert_eq!(device_of(outcome.exits(0).says("is back"), "next[d]"), "a");
}

#[test]
fn a_device_that_falls_silent_is_lost_and_no_timeout_of_its_case() {
    let freezes = r#"[ $XTASK_SLOT = b ] || { touch "$HERE/a.dead"; kill -STOP $(cat "$HERE/a.pid"); sleep 600; }"#;
    let sandbox = connected("['a', 'b']", "", &format!("{{ name = 't', timeout = 10, script = '{freezes}' }}"));
    sandbox.run("test --json").has(&["t[d] passed"]).says("the device does not answer");
}

/// A script that leaves three daemons, each harder to find than the last, and adds their pids to `NAME.pids`.
fn write_daemons(sandbox: &Sandbox) {
    let body =
        r#"for prefix in "" setsid "env -i setsid"; do $prefix sleep 600 & echo $! >> $1.pids; done; shift; "$@""#;
    sandbox.write_script("daemons", body);
}

fn running_daemons(sandbox: &Sandbox, name: &str) -> usize {
    sandbox.read(format!("{name}.pids")).lines().filter(|pid| is_running(pid)).count()
}

#[test]
fn what_helper_commands_leave_running_lives_until_the_tool_ends_and_what_reset_starts_beyond() {
    let manifest = "[pool.p]
        slots = { run = './daemons slots echo a' }
        connect = './daemons connect env'
        dir = '../a'
        health = './daemons health test -e reset.pids'
        reset = './daemons reset true'
        [target.d]
        pool = 'p'
        requires = 'probe(./daemons probe true)'";
    let suite = r#"test = [{ name = "t", targets = ["d"], script = 'kill -0 $(cat "$ROOT"/*.pids)' }]"#;
    let sandbox = Sandbox::project(manifest, suite);
    write_daemons(&sandbox);
    for command in ["test", "doctor"] {
        sandbox.run_with(command, &[("ROOT", sandbox.root.to_str().unwrap())]).exits(0).never_says("left running");
        for name in ["slots", "connect", "health", "probe"] {
            assert_eq!(running_daemons(&sandbox, name), 0, "of {name}, after {command}");
        }
    }
    assert_eq!(running_daemons(&sandbox, "reset"), 3);
    crate::audit::shell(&sandbox, "kill $(cat reset.pids)");
}

#[test]
fn a_killed_run_leaves_no_daemon_of_health() {
    let manifest = "pool.p = { slots = ['a'], health = ['sh', '-c', 'setsid sleep 600 & echo $! > health.pids'] }";
    let sandbox = Sandbox::project(manifest, "test = [{ name = 't', pool = 'p', script = 'echo > begun; sleep 600' }]");
    let mut run = sandbox.start("test");
    sandbox.wait_for("tests/begun");
    assert_eq!(running_daemons(&sandbox, "health"), 1);
    run.kill().and_then(|()| run.wait()).unwrap();
    wait_until("the daemon is gone", || running_daemons(&sandbox, "health") == 0);
}
