//! Device pools. `scheduling` explains how a witness proves that a case had to wait.

use crate::sandbox::{Outcome, Sandbox, await_file, send_signal};

const POOL: &str = "[pool.npu]\nslots = ['0', '1', '2']\nenv = 'NPUS'";

const ONE_TWO_AND_FOUR_CARDS: &str = r#"
    [defaults]
    pool = "npu"
    script = 'echo $NPUS'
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
    let suite = format!(
        r#"test = [
            {{ name = "other_run", pool = "npu", cards = 2, script = 'echo $NPUS > taken; {}' }},
            {{ name = "own_holder", pool = "npu", script = 'echo $NPUS; {}' }},
            {{ name = "own_waiter", pool = "npu", script = 'echo $NPUS; test -e witnessed' }},
            {{ name = "own_witness", run = "touch witnessed" }},
        ]"#,
        await_file("released"),
        await_file("witnessed"),
    );
    let sandbox = Sandbox::project(POOL, &suite);
    let other_run = sandbox.start("test other_run");
    assert_eq!(sandbox.wait_for("tests/taken"), "0,1\n");
    let outcome = sandbox.run("test --json -j2 own_");
    sandbox.write("tests/released", "");
    Outcome::of_child(other_run).exits(0);
    outcome.has(&["own_holder passed", "own_waiter passed", "own_witness passed"]);
    assert_eq!([outcome.log("own_holder"), outcome.log("own_waiter")], ["2\n", "2\n"]);
}

#[test]
fn runs_that_compete_for_several_cards_all_finish() {
    let sandbox = Sandbox::project(POOL, ONE_TWO_AND_FOUR_CARDS);
    for run in [(); 3].map(|()| sandbox.start("test -j4")) {
        Outcome::of_child(run)
            .exits(0)
            .says("12 passed, 0 failed, 1 skipped")
            .says("needs 4 slot(s) of the pool npu, which has 3");
    }
}

#[test]
fn the_callers_variable_narrows_the_pool() {
    let outcome = Sandbox::project(POOL, ONE_TWO_AND_FOUR_CARDS).run_with("test --json n:1", &[("NPUS", "2")]);
    assert_eq!(outcome.has(&["one[n:1] passed", "two[n:1] skipped"]).log("one[n:1]"), "2\n");
}

#[test]
fn two_shares_of_one_card_are_not_two_cards() {
    let suite = "test = [{ name = 'two', pool = 'npu', cards = 2, run = 'true' }]";
    let sandbox = Sandbox::project("pool.npu = { slots = ['0', '0', '1', '1'], env = 'NPUS' }", suite);
    sandbox.run_with("test --json", &[("NPUS", "1")]).has(&["two skipped"]).says("which has 1 that NPUS allows");
    Sandbox::project("pool.npu.slots = ['0', '0']", suite).run("test --json").has(&["two passed"]);
}

#[test]
fn a_waiting_case_holds_nobody_back_and_a_killed_holder_frees_its_slot() {
    let suite = r#"test = [
        { name = "holder", pool = "npu", script = "echo > holding; sleep 600" },
        { name = "next_on_device", pool = "npu", run = "test -e overtook" },
        { name = "next_on_cpu", script = "echo > overtook" },
    ]"#;
    let sandbox = Sandbox::project("pool.npu.slots = ['0']", suite);
    let holder = sandbox.start("test holder");
    sandbox.wait_for("tests/holding");
    let waiter = sandbox.start("test -j1 next");
    sandbox.wait_for("tests/overtook");
    send_signal(&holder, "KILL");
    Outcome::of_child(holder);
    Outcome::of_child(waiter).exits(0).says("2 passed");
}
