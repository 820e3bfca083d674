use crate::sandbox::{Outcome, Sandbox, send_signal};

const POOL: &str = "[pool.npu]\nslots = ['0', '1', '2']\nenv = 'NPUS'";

/// Fails if another case has one of its devices.
const EXCLUSIVE: &str = r#"
    [defaults]
    pool = "npu"
    script = 'echo $NPUS; for d in ${NPUS//,/ }; do mkdir busy$d; done; sleep 0.02; for d in ${NPUS//,/ }; do rmdir busy$d; done'
    expect.contains = "%{slot}"
    [[test]]
    name = "one"
    params.n = [1, 2, 3, 4, 5, 6]
    [[test]]
    name = "two"
    cards = 2
    params.n = [1, 2, 3, 4, 5, 6]
    expect.matches = '^\d,\d$'
    [[test]]
    name = "four"
    cards = 4"#;

#[test]
fn a_device_has_one_holder_also_across_processes() {
    let sandbox = Sandbox::project(POOL, EXCLUSIVE);
    for run in [(); 3].map(|()| sandbox.start("test -j4")) {
        Outcome::of_child(run)
            .exits(0)
            .says("12 passed, 0 failed, 1 skipped")
            .says("needs 4 slot(s) of the pool npu, which has 3");
    }
}

#[test]
fn the_callers_variable_narrows_the_pool() {
    let outcome = Sandbox::project(POOL, EXCLUSIVE).run_with("test --json n:1", &[("NPUS", "2")]);
    assert_eq!(outcome.has(&["one[n:1] passed", "two[n:1] skipped"]).log("one[n:1]"), "2\n");
}

#[test]
fn a_waiting_case_holds_nobody_back_and_a_killed_holder_frees_its_slot() {
    let suite = r#"test = [
        { name = "holder", pool = "npu", script = "echo > holding; sleep 600" },
        { name = "next_on_device", pool = "npu", run = "true" },
        { name = "next_on_cpu", script = "echo > overtook" },
    ]"#;
    let sandbox = Sandbox::project("pool.npu.slots = ['0']", suite);
    let holder = sandbox.start("test holder");
    sandbox.wait_for("tests/holding");
    let mut waiter = sandbox.start("test -j1 next");
    sandbox.wait_for("tests/overtook");
    assert!(waiter.try_wait().unwrap().is_none());
    send_signal(&holder, "KILL");
    Outcome::of_child(holder);
    Outcome::of_child(waiter).exits(0).says("2 passed");
}

#[test]
fn a_wide_case_has_the_jobs_to_itself_and_serial_cases_keep_their_order() {
    let suite = r#"
        [[test]]
        name = "narrow"
        params.n = [1, 2, 3]
        script = 'test ! -e wide; mkdir narrow$XTASK_PARAM_N; sleep 0.02; rmdir narrow$XTASK_PARAM_N'
        [[test]]
        name = "wide"
        threads = 64
        script = 'mkdir wide; sleep 0.02; test -z "$(compgen -G "narrow*")"; rmdir wide'
        [[test]]
        name = "serial"
        serial = true
        rows = [{ n = 3 }, { n = 2, marks = "hardware" }, { n = 1 }]
        script = 'sleep 0.0$XTASK_PARAM_N; echo $XTASK_PARAM_N >> order'"#;
    let sandbox = Sandbox::project("", suite);
    sandbox.run("test -j4 --shuffle=3").exits(0);
    assert_eq!(sandbox.read("tests/order"), "3\n2\n1\n");
}
