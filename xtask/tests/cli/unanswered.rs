//! An answer that could not be had is an error, and never a skip, an expected failure or an old success.

use crate::sandbox::{Outcome, Sandbox, send_signal};
use crate::tools::path_with_cmake;

fn with_probe(probe: &str) -> Sandbox {
    Sandbox::project("", &format!("[[test]]\nname = 't'\nrequires = \"probe({probe})\"\nrun = 'false'"))
}

#[test]
fn a_probe_says_no_only_by_exiting_or_by_being_absent() {
    for probe in ["false", "no-such-program", "sh -c 'exit 127'"] {
        with_probe(probe).run("test --json").exits(5).has(&["t skipped"]);
    }
    with_probe("sh -c 'kill -SEGV $$'").run("test").exits(4).says("gave no answer: it was killed by SIGSEGV");
    with_probe("sh -c no-such-program").run("test").exits(4).says("could not start").says("no-such-program");
    with_probe("./look").write("look", "#!/bin/sh\n").run("test").exits(4).says("./look is not executable");
    let sandbox = with_probe("./look");
    sandbox.write_script("look", "").write("look", "#!/bin/sh\r\ntrue\r\n");
    sandbox.run("test").exits(4).says("gave no answer").says("CRLF");
}

#[test]
#[ignore = "takes a minute"]
fn a_probe_that_hangs_is_an_error() {
    with_probe("sleep 1000").run("test").exits(4).says("gave no answer: it did not finish within 60 s");
}

#[test]
fn a_program_that_never_started_is_no_expected_failure() {
    let suite = r#"
        [[test]]
        name = "xfail"
        xfail_if = true
        params.script = ["no-such-fvp", "no-such-fvp | grep -q x", "./s.test.toml", "no-such-fvp 2>/dev/null", "python3 absent.py"]
        run = ["bash", "-c", "%{param.script}"]
        [[test]]
        name = "nonzero"
        expect.exit = "nonzero"
        params.script = ["no-such-fvp", "./s.test.toml", "trap 'echo bye' EXIT; ./absent"]
        run = ["bash", "-c", "%{param.script}"]
        [[test]]
        name = "skip"
        expect.skip_matches = "no device"
        script = "echo no device; no-such-fvp"
    "#;
    let run = Sandbox::project("", suite).run("test --json");
    assert_eq!(run.exits(1).ids().len(), 9);
    for id in run.ids() {
        assert_eq!(run.case(&id)["status"], "error", "{id}");
        assert!(run.reason(&id).contains("could not start"), "{id}");
    }
}

#[test]
fn a_failure_that_is_described_or_ordinary_is_still_expected() {
    let suite = r#"
        [[test]]
        name = "code"
        expect.exit = 127
        script = "no-such-fvp"
        [[test]]
        name = "text"
        expect = { exit = "nonzero", contains = ["command not found"] }
        script = "no-such-fvp || exit 1"
        [[test]]
        name = "ordinary"
        xfail_if = true
        script = "cat absent"
    "#;
    Sandbox::project("", suite).run("test --json").has(&["code passed", "text passed", "ordinary xfailed"]);
}

#[test]
fn a_run_that_only_skipped_says_so() {
    let suite = "[[test]]\nname = 'away'\nrequires = false\nrun = 'true'\n[[test]]\nname = 'here'\nrun = 'true'";
    let sandbox = Sandbox::project("", suite);
    sandbox.run("test").exits(0).never_says("NOTHING WAS TESTED");
    sandbox.run("test away").exits(5).says("error: NOTHING WAS TESTED");
    let on_github = |line: &str| sandbox.run_with(line, &[("GITHUB_ACTIONS", "true")]);
    on_github("ci away").exits(5).says("problem_1::× NOTHING WAS TESTED");
    on_github("ci away --no-tests=pass").exits(0).says("::warning::NOTHING WAS TESTED");
}

#[test]
fn a_killed_run_leaves_neither_an_older_pass_nor_an_older_report() {
    let suite = r#"
        [defaults]
        serial = true
        [[test]]
        name = "first"
        script = "! compgen -G '../brok*'"
        [[test]]
        name = "second"
        script = "if compgen -G '../brok*'; then echo >../waiting; sleep 100; fi"
    "#;
    let sandbox = Sandbox::project("", suite);
    sandbox.run("test --junit j.xml").exits(0);
    assert_eq!(sandbox.run("test first --changed --json").case("first")["cached"], true);
    let run = sandbox.write("broken", "").start("test --junit j.xml");
    sandbox.wait_for("waiting");
    send_signal(&run, "KILL");
    Outcome::of_child(run);
    assert!(!sandbox.path("j.xml").exists());
    sandbox.run("test first --changed --json").has(&["first failed"]);
}

#[test]
fn changed_sees_a_file_however_it_is_named() {
    let suite = r#"
        [[test]]
        name = "list"
        env.MODEL_PATH = "%{here}/d.txt:%{here}/e.txt"
        script = 'grep good "${MODEL_PATH%%:*}"'
        [[test]]
        name = "relative"
        env.MODEL = "d.txt"
        script = 'grep good "$(printenv MODEL)"'
        [[test]]
        name = "glued"
        params.word = ["-fd.txt", "-f./d.txt"]
        run = "grep %{param.word} e.txt"
        [[test]]
        name = "response"
        run = ["bash", "-c", 'grep good "${0#@}"', "@%{here}/d.txt"]
        [[test]]
        name = "config"
        files."c.json" = '{"model": "%{here}/d.txt"}'
        script = 'grep good "$(cut -d\" -f4 "$XTASK_TMP/c.json")"'
        [[test]]
        name = "hidden"
        inputs = ["in/*"]
        script = 'grep -r good i?'
    "#;
    let sandbox = Sandbox::project("", suite);
    sandbox
        .write("tests/d.txt", "good")
        .write("tests/e.txt", "good")
        .write("tests/in/.x", "good")
        .write("tests/in/a", "");
    sandbox.run("test").exits(0);
    sandbox.run("test --changed").says("7 unchanged");
    sandbox.write("tests/d.txt", "bad").write("tests/in/.x", "bad").run("test --changed").says("0 passed, 7 failed");
}

#[test]
fn a_stored_snapshot_past_the_limit_is_refused_by_name() {
    let sandbox = Sandbox::project("", "[[test]]\nname = 't'\nrun = 'true'\nexpect.snapshot = 'big'");
    sandbox
        .write("tests/big", "\n".repeat(17 << 20))
        .run("test")
        .exits(1)
        .says("tests/big is over the limit of 16 MiB");
    sandbox.run("test --bless").exits(0);
    assert_eq!(sandbox.read("tests/big"), "");
}

#[test]
fn a_suite_that_cannot_be_built_stops_only_itself() {
    let sandbox = Sandbox::project("[backend.a]\nsource = 'a'", "[[test]]\nname = 'unit'\nctest = 'a'");
    sandbox
        .write("a/CMakeLists.txt", "cmake_minimum_required(VERSION 3.20)\nproject(a NONE)\nmessage(FATAL_ERROR today)");
    sandbox.write("tests/ops.test.toml", "[[test]]\nname = 'hello'\nrun = 'true'");
    let run = |line| sandbox.run_with(line, &[("PATH", &path_with_cmake())]);
    run("test tests/ops --json").exits(0).never_says("Building").has(&["tests/ops::hello passed"]);
    run("test -E 'name(hello)' --json").exits(3).says("today").has(&["tests/ops::hello passed", "unit error"]);
    run("test unit").exits(3).says("failed to configure").never_says("Starting");
}
