//! What a run as a whole comes to when no case fails: nothing ran, it was cut short, or its parts do not belong together.

use crate::sandbox::{Outcome, Sandbox, send_signal};

const SKIPS: &str = "[[test]]\nname = 'a'\nparams.n = [1, 2, 3, 4]\nscript = 'exit 77'\nexpect.skip_exit = 77\n";

#[test]
fn a_run_of_only_skips_is_red_everywhere_unless_that_is_allowed() {
    let sandbox = Sandbox::project("", SKIPS);
    sandbox.run("test --junit j.xml").exits(5).says("error: NOTHING WAS TESTED").says("--no-tests=pass");
    assert!(sandbox.read("j.xml").contains(r#"errors="1""#));
    sandbox.run("report").exits(5);
    sandbox.run("report --no-tests=pass").exits(0);
    sandbox.run("ci").exits(5);
    sandbox.run("test --no-tests=pass --junit j.xml").exits(0).says("warning: NOTHING WAS TESTED");
    assert!(!sandbox.read("j.xml").contains("<error"));
    sandbox.run("report").exits(0);
    sandbox.run("report --no-tests=fail").exits(5);
    sandbox.run("test --hw-tests-only").exits(0);
}

#[test]
fn shards_leave_that_to_the_merged_report() {
    let sandbox = Sandbox::project("", SKIPS);
    for (flag, code) in [("", 5), ("--no-tests=pass", 0)] {
        sandbox.run(&format!("test --shard 1/2 --run-dir one {flag}")).exits(0);
        sandbox.write("two", &sandbox.run(&format!("test --shard 2/2 --json {flag}")).exits(0).stdout);
        sandbox.run("report one two").exits(code);
    }
}

#[test]
fn a_target_that_no_test_takes_is_not_green() {
    let sandbox =
        Sandbox::project("target = { a = {}, b = {} }", "[[test]]\nname = 't'\ntargets = ['a']\nrun = 'true'");
    sandbox.run("test --target b").exits(5).says("no test has a case");
    sandbox.run("test --target b --no-tests=pass").exits(0);
}

#[test]
fn the_end_of_a_run_names_the_tests_that_ran_on_no_target() {
    let suite = r#"
        defaults = { targets = ["a", "b"], expect.skip_exit = 77, params.n = [1, 2] }
        test = [
            { name = "somewhere", script = '[ $XTASK_TARGET = a ] || exit 77' },
            { name = "nowhere", script = 'exit 77' },
            { name = "one_row", script = '[ $XTASK_PARAM_N = 1 ] || exit 77' },
        ]"#;
    let sandbox = Sandbox::project("target = { a = {}, b = {} }", suite);
    let named = "2 test(s) ran on no target:\n       SKIP tests/s::nowhere\n       SKIP tests/s::one_row[n:2]\n";
    sandbox.run("test").exits(0).says(named);
    sandbox.run("report").says(named);
}

#[test]
fn a_run_that_ends_before_its_first_case_replaces_the_green_one() {
    let (manifest, suite) = ("", "[[test]]\nname = 'a'\nrun = 'true'");
    for (file, broken) in
        [("xtask.toml", "nonsense"), ("tests/s.test.toml", "[[test]]\nname = 'a'\nrun = '%{env.UNSET}'")]
    {
        for (line, report) in
            [("test", "report"), ("ci --run-dir kept", "report kept"), ("test --run-dir kept", "report")]
        {
            let sandbox = Sandbox::project(manifest, suite);
            sandbox.run("test").exits(0);
            sandbox.run(line).exits(0);
            assert_ne!(sandbox.write(file, broken).run(line).code, 0);
            sandbox.write("xtask.toml", manifest);
            sandbox.run(&format!("{report} --junit j.xml")).exits(1).says("the run is incomplete");
            assert!(sandbox.read("j.xml").contains("<error"));
        }
    }
}

#[test]
fn a_mistyped_command_line_replaces_the_green_run_too() {
    let sandbox = Sandbox::project("", "[[test]]\nname = 'a'\nrun = 'true'");
    for mistake in ["--no-such-flag", "--profile absent"] {
        sandbox.run("test --junit j.xml --run-dir kept").exits(0);
        sandbox.run(&format!("test {mistake} --junit=j.xml --run-dir kept")).exits(2);
        assert!(sandbox.read("j.xml").contains("<error"));
        sandbox.run("report kept").exits(1);
    }
    sandbox.run("report kept --junit kept/results.jsonl").exits(2).says("would replace");
    sandbox.run("report kept").exits(1);
}

#[test]
fn a_run_that_is_killed_before_or_after_its_cases_is_not_green() {
    let waits = "sh -c 'if [ -e slow ]; then echo > started; sleep 600; fi; echo row'";
    let before = format!("[[test]]\nname = 'a'\nrun = 'true'\nrows_from.run = \"{waits}\"");
    let fixture = format!(
        "fixture.f = {{ run = 'true', cache = true, teardown = \"sh -c 'cd %{{here}}; \\\"$@\\\"' sh {waits}\" }}"
    );
    for suite in [before, format!("{fixture}\n[[test]]\nname = 'a'\nrun = 'true'\nuses = ['f']")] {
        let sandbox = Sandbox::project("", &suite);
        sandbox.run("test").exits(0);
        let run = sandbox.write("tests/slow", "").start("test");
        sandbox.wait_for("tests/started");
        send_signal(&run, "KILL");
        Outcome::of_child(run);
        sandbox.run("report").exits(1).says("the run was killed");
    }
}

#[test]
fn a_problem_of_the_new_run_is_a_difference() {
    let suite = "fixture.f = { run = 'true', cache = true, teardown = 'test ! -e %{here}/broken' }\n\
                 [[test]]\nname = 'a'\nscript = '[ ! -e absent ] || exit 77'\nuses = ['f']\nexpect.skip_exit = 77";
    let sandbox = Sandbox::project("", suite);
    sandbox.run("test --run-dir good").exits(0);
    sandbox.write("tests/absent", "").run("test --run-dir empty").exits(5);
    std::fs::rename(sandbox.path("tests/absent"), sandbox.path("tests/broken")).unwrap();
    sandbox.run("test --run-dir bad").exits(1);
    sandbox.run("report --diff good bad").exits(1).says("teardown");
    sandbox.run("report --diff good empty").exits(1).says("NOTHING WAS TESTED");
    std::fs::remove_file(sandbox.path("tests/broken")).unwrap();
    for flags in ["--shard 1/2", "--hw-tests-only"] {
        sandbox.run(&format!("test --run-dir part {flags}")).exits(0);
        sandbox.run("report --diff good part").exits(1);
        sandbox.run("report --diff part part").exits(0);
    }
    sandbox.run("report --diff bad bad").exits(0);
    sandbox.run("report --diff bad good").exits(0);
}

#[test]
fn shards_of_different_settings_are_not_one_run() {
    let sandbox = Sandbox::project("option.fast = {}", "[[test]]\nname = 'a'\nparams.n = [1, 2, 3, 4]\nrun = 'true'");
    sandbox.run("test --shard 1/2 --run-dir one").exits(0);
    for (flags, named) in
        [("--release", "the build"), ("--seed 5", "--seed"), ("--fast", "--fast"), ("-- x", "what follows")]
    {
        sandbox.run(&format!("test --shard 2/2 --run-dir two {flags}")).exits(0);
        sandbox.run("report one two").exits(1).says(&format!("not of one run: {named}"));
    }
    sandbox.run("test --shard 2/2 --run-dir two -j1 --timeout-scale 2").exits(0);
    sandbox.run("report one two").exits(0);
}

#[test]
fn rerun_failed_is_red_while_it_cannot_reach_a_failure() {
    let suite = "[[test]]\nname = 'shape'\nrows_from.run = 'echo n%{seed}'\nrun = 'test %{param.line} = n0'\n\
                 [[test]]\nname = 'long'\nmarks = ['extended']\nrun = 'test -e mended'";
    let sandbox = Sandbox::project("", suite);
    sandbox.run("test --seed 3 --extended-tests").exits(1);
    let outcome = sandbox.run("test --rerun-failed");
    outcome.exits(1).says("shape[n3]: there is no such case now").says("long: it is left out by no --extended-tests");
    sandbox.write("tests/mended", "").run("test --rerun-failed --extended-tests long").exits(0).says("1 passed");
    sandbox.run("test --rerun-failed --seed 3").exits(1).says("0 passed, 1 failed");
    sandbox.run("test").exits(0);
    sandbox.run("test --rerun-failed").exits(0).says("0 passed");
}

#[test]
fn rerun_failed_is_red_when_a_failure_now_skips() {
    let suite = "[[test]]\nname = 'a'\nparams.n = [1, 2]\nscript = 'exit $(cat $XTASK_PARAM_N)'\nexpect.skip_exit = 77";
    let sandbox = Sandbox::project("", suite);
    sandbox.write("tests/1", "1").write("tests/2", "1").run("test").exits(1);
    sandbox.write("tests/1", "0").write("tests/2", "77").run("test --rerun-failed").exits(1).says("it is skipped now");
    sandbox.run("test").exits(0);
    sandbox.run("test --rerun-failed").exits(0);
}

#[test]
fn rerun_failed_runs_all_after_a_failure_outside_any_case() {
    let suite = "fixture.f = { run = 'true', cache = true, teardown = 'false' }\n[[test]]\nname = 'a'\nrun = 'true'\nuses = ['f']";
    let sandbox = Sandbox::project("", suite);
    sandbox.run("test").exits(1);
    sandbox.run("test --rerun-failed").exits(1).says("1 passed").says("teardown");
}
