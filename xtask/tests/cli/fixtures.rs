use std::process::{Command, Stdio};

use crate::sandbox::{Outcome, Sandbox, XTASK, is_running, send_signal, wait_until};

const COUNTED: &str = r#"
    [fixture.weights]
    cache = true
    script = 'echo $XTASK_PARAM_DTYPE >> cached; echo $XTASK_PARAM_DTYPE > "$XTASK_TMP/w"; ln -s "$XTASK_TMP/w" "$XTASK_TMP/link"'
    [fixture.input]
    script = 'echo x >> uncached; cp "$XTASK_FIXTURE_WEIGHTS/w" "$XTASK_TMP"'
    [[test]]
    name = "a"
    params = { dtype = ["f32", "i8"], n = [1, 2, 3] }
    script = 'cat "$XTASK_FIXTURE_WEIGHTS/w" "$XTASK_FIXTURE_INPUT/w"; echo spoilt > "$XTASK_FIXTURE_WEIGHTS/link"'
    expect.count = { "%{param.dtype}" = 2 }"#;

#[test]
fn a_cached_fixture_runs_once_for_each_value_it_uses_and_cases_get_copies() {
    let runs = |line: &str, variables: &[(&str, &str)]| {
        let sandbox = Sandbox::project("", COUNTED);
        sandbox.run_with(line, variables).exits(0).says("6 passed");
        ["tests/cached", "tests/uncached"].map(|file| sandbox.read(file).lines().count())
    };
    assert_eq!(runs("test -j4", &[]), [2, 6]);
    assert_eq!(runs("test --no-fixture-cache", &[]), [6, 6]);
    assert_eq!(runs("test", &[("XTASK_DISABLE_CACHE", "1")]), [6, 6]);
}

#[test]
fn a_broken_fixture_is_an_error_and_the_test_does_not_run() {
    let suite = r#"
        fixture.cached = { script = "echo tried | tee -a tries; exit 3", cache = true }
        fixture.uncached.run = "false"
        fixture.fifo = { run = "mkfifo %{tmp}/pipe", cache = true }
        fixture.messy = { run = "true", teardown = "false" }
        defaults = { run = "touch ran", xfail_if = "true" }
        test = [
            { name = "cached", uses = "cached", params.n = [1, 2] },
            { name = "uncached", uses = "uncached" },
            { name = "fifo", uses = "fifo" },
            { name = "messy", uses = "messy", run = "false" },
        ]"#;
    let sandbox = Sandbox::project("", suite);
    let outcome = sandbox.run("test --json");
    outcome.has(&["cached[n:1] error", "cached[n:2] error", "uncached error", "fifo error", "messy error"]);
    assert_eq!([outcome.log("cached[n:2]"), sandbox.read("tests/tries")], ["tried\n", "tried\n"]);
    assert!(outcome.reason("fifo").contains("cannot be copied") && outcome.reason("messy").contains("teardown"));
    assert!(!sandbox.path("tests/ran").exists());
}

const SERVER: &str = r#"
    [fixture.server]
    cache = true
    script = '(head -c 1000000 /dev/zero; echo > talked; exec sleep 600) & echo $! > server'
    teardown = "bash -c 'kill -0 $(cat server) && echo alive >> teardown'"
    [[test]]
    name = "a"
    uses = "server"
    params.n = [1, 2]
    script = 'until [ -e talked ]; do sleep 0.01; done; kill -0 $(cat server); echo > started; sleep ${LINGER:-0}'"#;

#[test]
fn a_fixtures_children_live_until_its_teardown() {
    let sandbox = Sandbox::project("", SERVER);
    sandbox.run("test -j1").exits(0).never_says("left running");
    assert_eq!(sandbox.read("tests/teardown"), "alive\n");
    assert!(!is_running(&sandbox.read("tests/server")));
}

#[test]
fn teardown_runs_after_ctrl_c() {
    let sandbox = Sandbox::project("", &format!("{SERVER}\nenv.LINGER = 600"));
    let run = sandbox.start("test");
    sandbox.wait_for("tests/started");
    send_signal(&run, "INT");
    Outcome::of_child(run).exits(130);
    assert_eq!(sandbox.read("tests/teardown"), "alive\n");
    assert!(!is_running(&sandbox.read("tests/server")));
}

#[test]
fn a_link_from_one_cached_fixture_to_another_leads_to_the_cases_own_copy() {
    let suite = r#"
        fixture.weights = { run = "touch %{tmp}/w", cache = true }
        fixture.model = { run = "ln -s %{fixture.weights}/w %{tmp}/w", cache = true }
        [[test]]
        name = "a"
        params.n = [1, 2]
        script = 'test ! -s "$XTASK_FIXTURE_MODEL/w"; echo changed > "$XTASK_FIXTURE_MODEL/w"'"#;
    Sandbox::project("", suite).run("test -j1").exits(0).says("2 passed");
}

#[test]
fn a_hang_up_tears_down_and_a_second_interrupt_ends_a_stuck_teardown() {
    let suite = r#"
        fixture.device = { run = "true", teardown = "bash -c 'echo > releasing; sleep 600'" }
        test = [{ name = "a", uses = "device", script = "echo > started; sleep 600" }]"#;
    let sandbox = Sandbox::project("", suite);
    // Whatever started these tests may ignore the signal.
    let mut command = Command::new("env");
    command.args(["--default-signal=HUP", XTASK, "test"]).current_dir(&sandbox.root).env_remove("XTASK_OUT_DIR");
    let mut run = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    sandbox.wait_for("tests/started");
    send_signal(&run, "HUP");
    sandbox.wait_for("tests/releasing");
    wait_until("the teardown is given up", || {
        send_signal(&run, "INT");
        run.try_wait().unwrap().is_some()
    });
    Outcome::of_child(run).exits(130).says("Ctrl-C again");
}
